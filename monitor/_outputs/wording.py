"""Puts alerts and incidents into words. No other module does.

``by_clock`` says whether a moment is told as a time, where it has one. In a replay with count
windows, it is told as a number of records.
"""

from collections.abc import Iterable
from math import isnan

from monitor._base.clock import rfc3339, utc
from monitor._base.errors import listed
from monitor._base.shares import points_text, share_text, span_text
from monitor._data.alerts import (
    NO_MODEL,
    Alert,
    AnomalyFacts,
    ChangeFacts,
    Ending,
    Incident,
    Moment,
    ShareFacts,
    ShiftFacts,
    Subject,
    TrafficMove,
)
from monitor._data.names import assigned, in_segment
from monitor._plan.plan import Plan

_NAMED_SEGMENTS = 3
_NAMES_CHARACTERS = 50
"""Where their names are longer than this together, an open incident names only one."""
_ENDINGS = {
    Ending.ACCEPTED: "was accepted as the new normal",
    Ending.RESET: "was reset, by `accept --undo` or by a change of settings",
    Ending.EXPIRED: "expired without a recovery, because its segment stopped sending",
    Ending.RECOVERED: "recovered",
    Ending.LAPSED: "lapsed, as an early warning does after one window",
}


def message(alert: Alert) -> str:
    """What an alert says as it fires."""
    where = f" in the segment {'/'.join(alert.segment)!r}" if alert.segment else ""
    match alert.facts:
        case ShiftFacts() as facts:
            return _shift(alert.subject, where, facts)
        case ChangeFacts() as facts:
            return _change(alert, where, facts)
        case AnomalyFacts() as facts:
            text = _anomaly(where, facts)
        case None:
            text = _misfit(where)
    label = alert.subject.class_name
    return f"For {label!r}: {text[0].lower()}{text[1:]}" if label else text


def _shift(subject: Subject, where: str, facts: ShiftFacts) -> str:
    share = facts.share
    size = f" by more than the tolerance of {facts.tolerance}" if facts.tolerance else ""
    if facts.is_catch:
        size = f" towards the {facts.tolerance} to catch"
    causes = listed("/".join(segment.values()) for segment in facts.causes)
    mostly = f" Most of it is in {causes}." if causes else ""
    return (
        f"The true share of {subject.class_name!r}{where} reached about "
        f"{share_text(share.estimate)}{_interval(share)}, {subject.direction} from "
        f"{share_text(share.baseline)}{size}.{mostly} Look for the cause in the traffic; if it is "
        "the new normal, accept it as the baseline."
    )


def _change(alert: Alert, where: str, facts: ChangeFacts) -> str:
    origin = "" if facts.before is None else f" from {share_text(facts.before)}"
    onset = rfc3339(facts.onset) if alert.is_time else f"record {facts.onset:,}"
    whose = "".join(
        f" Version {name!r}, with {share_text(facts.traffic.get(name, 0))} of the records, moved "
        f"by about {points_text(move)} points."
        for name, move in facts.moves.items()
    )
    return (
        f"The share of {alert.subject.class_name!r}{where} has just moved "
        f"{alert.subject.direction} by about {points_text(facts.size)} points{origin}, starting "
        f"near {onset}.{whose} This is an early warning: see what changed then."
    )


def _anomaly(where: str, facts: AnomalyFacts) -> str:
    if facts.sign == NO_MODEL:
        return (
            f"The scores{where} have moved with records of version {facts.version!r}, for which "
            "there is no model. The true share need not have moved. Fit a model for that version, "
            "or accept it if this one suits it."
        )
    whose = f" of version {facts.version!r}" if facts.version else ""
    return (
        f"The scores{whose}{where} have left their usual range{_how(facts.sign)}. Look for a new "
        "deployment, lost features or default scores; if it is the new normal, accept it."
    )


def _misfit(where: str) -> str:
    return (
        f"No class mix explains the scores{where}: they have drifted from the reference. The "
        "blend's interval is wider for that, and can still miss. True labels would correct it, and "
        "so may a model that is fitted on newer ones."
    )


def first_sentence(alert: Alert) -> str:
    return f"{message(alert).partition('. ')[0]}."


def how_it_ended(alert: Alert) -> str:
    _, kind, name, direction = alert.subject
    about = f" for “{name}”" if name else ""
    about += f" going {direction}" if direction else ""
    words = _ENDINGS[alert.ending] if alert.ending else "ended"
    return f"The {kind} alert{about}{in_segment(alert.segment)} is over: it {words}."


def moment(at: Moment, by_clock: bool) -> str:
    if at.time and by_clock:
        return utc(at.time)
    return f"record {at.end:,}" if at.end else "an unknown time"


def headline(incident: Incident) -> str:
    where = in_segment(incident.segment)
    if not incident.direction:
        return f"An anomaly{where}"
    return f"“{incident.class_name}” {_verb(incident)} {incident.direction}{where}"


def summary(incident: Incident, by_clock: bool = True) -> str:
    return f"{headline(incident)}. {story(incident, by_clock)}"


def story(incident: Incident, by_clock: bool) -> str:
    """The sentences that follow an incident's headline."""
    return " ".join(paragraphs(incident, by_clock))


def paragraphs(incident: Incident, by_clock: bool) -> list[str]:
    """The same in parts: what has happened, where it comes from, and what goes with it."""
    parts = (_what(incident, by_clock), _where(incident), _besides(incident, by_clock))
    return [" ".join(sentences) for sentences in parts if sentences]


def _what(incident: Incident, by_clock: bool) -> list[str]:
    sentences = [f"It began at {moment(incident.start, by_clock)}."]
    if incident.direction:
        sentences += _of_shares(incident, by_clock)
    elif incident.sign == NO_MODEL:
        sentences.append("The estimate moved with records of a version that has no model.")
    else:
        sentences.append(f"The scores left their usual range{_how(incident.sign)}.")
    return sentences


def _where(incident: Incident) -> list[str]:
    sentences = []
    if incident.traffic:
        sentences.append(traffic_sentence(incident.traffic))
    if elsewhere := [" / ".join(key) for key in incident.segments if key != incident.segment]:
        count = incident.segment_count - bool(incident.segment)
        is_long = len("".join(elsewhere[:_NAMED_SEGMENTS])) > _NAMES_CHARACTERS
        names = _some(elsewhere, count, 1 if is_long and not incident.ending else _NAMED_SEGMENTS)
        if not incident.direction:
            sentences.append(f"They are also unusual in {names}.")
        elif incident.traffic:
            sentences.append(f"It stands out in {names}.")
        elif incident.is_local and not incident.segment:
            sentences.append(f"Most of it is in {names}.")
        else:
            sentences.append(f"So too in {names}.")
    if incident.version:
        sentences.append(f"It comes from model version “{incident.version}”.")
    return sentences


def _besides(incident: Incident, by_clock: bool) -> list[str]:
    sentences = []
    if incident.others:
        sentences.append(_other_moves(incident))
    if incident.ending and incident.end:
        now = incident.now if incident.direction else None
        share = f", at {share_text(now.estimate)}" if now else ""
        when = moment(incident.end, by_clock)
        sentences.append(f"At {when} it {_ENDINGS[incident.ending]}{share}.")
    return sentences


def latest_share(now: ShareFacts) -> str:
    share = f"{share_text(now.estimate)}{_interval(now)}"
    return f"The latest estimate of its share is {share}{_against(now)}."


def traffic_sentence(moves: Iterable[TrafficMove]) -> str:
    each = (f"{' / '.join(x.segment)} went from {span_text(x.usual, x.now)}" for x in moves)
    return f"The mix of traffic is a cause: {', and '.join(each)} of the traffic."


def first_segments(incident: Incident, plan: Plan) -> str:
    """Where an incident is, for a metric's label."""
    return _some([assigned(plan.named(key)) for key in incident.segments], incident.segment_count)


def _of_shares(incident: Incident, by_clock: bool) -> list[str]:
    then = incident.then
    now = None if incident.ending else incident.now
    when = "when the alert fired"
    if incident.fired:
        when = f"at {moment(incident.fired, by_clock)}, when this alert joined the incident"
    sentences = []
    if now:
        sentences = [latest_share(now)]
    elif not incident.ending:
        sentences = ["There is no current estimate of its share."]
    if then and not now:
        sentences += [f"Its share was {share_text(then.estimate)} {when}{_against(then)}."]
    elif then and now and share_text(then.estimate) != share_text(now.estimate):
        sentences += [f"That was {share_text(then.estimate)} {when}."]
    return sentences


def _other_moves(incident: Incident) -> str:
    """It names the largest. The alerts have the rest."""
    first, *rest = incident.others
    where = " / ".join(first.segment) or "the whole stream"
    if any(move[1:] == first[1:] for move in rest):
        where += " and elsewhere"
    text = f"Also, “{first.class_name}” {_verb(incident)} {first.direction} in {where}."
    has_more = any(move[1:] != first[1:] for move in rest)
    return f"{text} The alerts list further moves." if has_more else text


def _verb(incident: Incident) -> str:
    return "was" if incident.ending else "is"


def _how(sign: str) -> str:
    return f": {sign}" if sign else ""


def _interval(share: ShareFacts) -> str:
    return "" if isnan(share.lower) else f" ({span_text(share.lower, share.upper)})"


def _against(share: ShareFacts) -> str:
    return "" if isnan(share.baseline) else f", against a baseline of {share_text(share.baseline)}"


def _some(names: list[str], count: int, most: int = _NAMED_SEGMENTS) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {count - most:,} more" if count > most else shown
