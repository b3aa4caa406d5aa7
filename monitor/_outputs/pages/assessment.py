"""Has the mix moved, and can the estimate be trusted? Each answer is the worst of its findings."""

from collections.abc import Iterator

import numpy as np

from mlquantify.typing import Ints
from monitor._alerts.describing import Describer
from monitor._alerts.tolerances import Tolerances, tolerance_of
from monitor._alerts.unconfirmed import (
    DISAGREEMENT,
    disagreeing_versions,
    may_have_moved,
    unconfirmed_move,
)
from monitor._base.errors import counted, listed
from monitor._base.shares import points_text, share_text, span_text
from monitor._data.alerts import Alert, ChangeFacts, Incident
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._model.methods import AUDITED, BLEND, RECIPES
from monitor._outputs import wording
from monitor._outputs.pages.findings import Finding
from monitor._outputs.pages.focus import Focus

_WIDE = 0.3
_NAMED = 3
_NEEDS_ESTIMATE = "That needs a current estimate."


def alerts_fired(focus: Focus) -> Iterator[Finding]:
    """The findings of alerts. They hold whether or not there is an estimate."""
    for incident in focus.incidents.values():
        yield of_incident(incident, focus.by_clock)
    if misfits := focus.firing("misfit"):
        first = min(misfits, key=lambda alert: (bool(alert.segment), alert.fired.time))
        text = (
            f"No class mix explains the scores{focus.place(first.segment)}, since "
            f"{focus.since(first)}.{_also(first, misfits)}"
        )
        if _rest_on_labels(focus.window, misfits):
            yield Finding("drifted", f"{text} True labels make up for that.")
        else:
            yield Finding(
                "misfit",
                f"{text} True labels, or a refit, would help.",
                f"The scores have drifted{spread(focus, misfits)}",
            )
    if changes := [alert for alert in focus.firing("change") if not focus.has_lapsed(alert)]:
        new = max(changes, key=lambda alert: (alert.fired.time, alert.fired.end))
        _, _, name, direction = new.subject
        assert isinstance(new.facts, ChangeFacts)
        versions = listed(new.facts.moves)
        yield Finding(
            "change",
            f"“{name}” moved {direction} by about {points_text(new.facts.size)} "
            f"points{focus.place(new.segment)}, at {focus.since(new)}."
            + (f" That was seen in model version {versions}." if versions else "")
            + _where_it_stands(focus, new),
        )


def of_incident(incident: Incident, by_clock: bool, *remarks: str) -> Finding:
    paragraphs = [*wording.paragraphs(incident, by_clock), *remarks]
    return Finding(incident.kind, " ".join(paragraphs), wording.headline(incident), paragraphs)


def _where_it_stands(focus: Focus, change: Alert) -> str:
    now = Describer(focus.plan, focus.window).share(change.segment, change.subject.class_name)
    return f" {wording.latest_share(now)}" if now else ""


def spread(focus: Focus, alerts: list[Alert]) -> str:
    segments = {alert.segment for alert in alerts}
    return "" if focus.segment in segments else f" in {counted(len(segments), 'segment')}"


def _also(lead: Alert, alerts: list[Alert]) -> str:
    others = sorted({alert.segment for alert in alerts} - {lead.segment})
    names = [" / ".join(key) or "the whole stream" for key in others]
    more = f" and {counted(len(names) - _NAMED, 'more segment')}" if names[_NAMED:] else ""
    return f" So too in {', '.join(names[:_NAMED])}{more}." if names else ""


def _rest_on_labels(window: Figures | None, alerts: list[Alert]) -> bool:
    rows = zip(window.segments, window.evidence.tolist(), strict=True) if window else ()
    return {a.segment for a in alerts} <= {key for key, kind in rows if EVIDENCE[kind] == "labels"}


def unknown(why: str = _NEEDS_ESTIMATE, headline: str = "") -> list[Finding]:
    return [Finding(name, why, headline) for name in ("move_unknown", "trust_unknown")]


def is_doubted(focus: Focus) -> bool:
    return focus.evidence == "drifted" and focus.primary not in (BLEND, AUDITED)


def moved(focus: Focus, window: Figures) -> Iterator[Finding]:
    config = focus.plan.config
    baseline = focus.headline[3]
    tolerances = Tolerances.by_class(focus.plan)
    if is_doubted(focus):
        yield Finding(
            "confounded", "Until the scores fit again, this method cannot tell.", "Hard to say"
        )
    if "shift" not in config.alerts.kinds or not tolerances.watched.any():
        yield Finding("unwatched", "This stream's shift alerts are turned off.")
    if not window.is_watched(focus.row or WHOLE):
        yield Finding(
            "learning",
            "Without a model, moves are judged only while labels keep coming.",
            "Not known yet",
        )
        return
    if np.isnan(baseline[0]):
        yield Finding("learning", "The usual mix is still being learnt from the stream.")
        return
    rows = np.array([focus.row]) if focus.segment else np.arange(len(window.segments))
    yield from _moving(focus, window, rows, tolerances)
    yield from _unsure(focus, window, rows, tolerances)
    yield Finding("steady", "Every class is near its baseline, and no shift alert is firing.")


def _moving(focus: Focus, window: Figures, rows: Ints, tolerances: Tolerances) -> Iterator[Finding]:
    if not (move := unconfirmed_move(window, rows, tolerances)):
        return
    name = focus.classes[move.c]
    why = "No shift alert has confirmed that."
    if not move.is_watched:
        why = "Moves in that direction are not watched."
    elif move.is_tolerated and (tolerance := tolerance_of(focus.plan, name)):
        why = (
            f"That is inside the tolerance of {tolerance}; a factor, as in "
            "`catch: 2x`, would page for it."
        )
    share = share_text(window.uncertainty.shares[move.row, move.c])
    text = (
        f"“{name}”{focus.place(window.segments[move.row])} is at {share}, against a baseline of "
        f"{share_text(window.baseline[move.row, move.c])}. {why}"
    )
    finding = "moving" if move.is_watched else "unwatched"
    yield Finding(finding, text, f"“{name}” has moved, without an alert")


def _unsure(focus: Focus, window: Figures, rows: Ints, tolerances: Tolerances) -> Iterator[Finding]:
    baseline = window.baseline[rows]
    unsure, bounds = may_have_moved(window, rows, tolerances, focus.plan.config.confidence)
    if unsure[0].any():
        c = next(c for c in focus.order if unsure[0, c])
        span = span_text(*bounds[0, c])
        yield Finding(
            "unsure",
            (
                f"“{focus.classes[c]}” may be anywhere from {span}, against a baseline of "
                f"{share_text(baseline[0, c])}."
            ),
        )
    elif len(small := rows[unsure.any(axis=1)]):
        part = share_text(window.records[small].sum() / window.records[WHOLE])
        yield Finding(
            "unsure_segments",
            (
                f"The stream as a whole is near its baseline. Too little is known of "
                f"{counted(len(small), 'segment')}, with {part} of the records."
            ),
        )


def _span(focus: Focus, c: int) -> str:
    return span_text(*focus.headline[1:3, c])


def trusted(focus: Focus, window: Figures, has_had_labels: bool) -> Iterator[Finding]:
    shares, lower, upper, _ = focus.headline
    if is_doubted(focus):
        yield Finding(
            "doubted",
            f"No class mix explains the scores, and {focus.primary} does not allow for that.",
            f"{focus.primary} no longer suits the scores",
        )
    if (
        has_had_labels
        and focus.primary in (BLEND, AUDITED)
        and focus.evidence not in ("labels", "uncorrected")
        and not focus.segment
    ):
        yield Finding(
            "labels_stopped",
            "The estimate now rests on the scores, and on older labels as they fade.",
        )
    for c in [c for c in focus.order if upper[c] - lower[c] > _WIDE][:1]:
        yield Finding(
            "wide",
            (
                f"“{focus.classes[c]}” may be anywhere from {_span(focus, c)}. True labels, a "
                f"larger window or a larger reference would narrow that."
            ),
        )
    if window.rejections_matter():
        yield Finding(
            "rejections_matter",
            (
                f"{counted(window.rejected, 'record')} of this window could not be counted, "
                f"which is more than the interval allows for."
            ),
        )
    if AUDITED in window.estimates:
        audited = window.estimates[AUDITED].shares[focus.row]
        gaps = np.fmax(audited - np.fmax(upper, shares), np.fmin(lower, shares) - audited)
        for c in [c for c in focus.order if gaps[c] > DISAGREEMENT][:1]:
            yield Finding(
                "labels_disagree",
                (
                    f"They put “{focus.classes[c]}” at {share_text(audited[c])}, far from this "
                    f"estimate."
                ),
            )
    yield from () if focus.segment else _disagreement(focus, window)
    if not RECIPES[str(focus.primary)].corrects:
        yield Finding("uncorrected", "It is not corrected for the classifier's mistakes.")
    elif raw := [x for x, kind in focus.evidence_by_class.items() if kind == "uncorrected"]:
        text = f"No reference or gold label corrects {listed(raw)}."
        yield Finding("uncorrected", text, f"{counted(len(raw), 'share')} uncorrected")
    elif focus.evidence == "uncorrected":
        yield Finding(
            "uncorrected",
            "It rests on fallible reviewers, or on old labels. Gold labels would correct it.",
            "Uncorrected",
        )
    if focus.evidence in _EVIDENCE:
        yield Finding(focus.evidence, _EVIDENCE[focus.evidence])


def _disagreement(focus: Focus, window: Figures) -> Iterator[Finding]:
    versions = [version for version in window.versions if version.name in focus.plan.config.models]
    for c in focus.order:
        if pair := disagreeing_versions(versions, c):
            higher, lower = (share_text(version.estimate.shares[WHOLE, c]) for version in pair)
            yield Finding(
                "versions_disagree",
                f"{pair[0].name} puts “{focus.classes[c]}” at {higher}, and {pair[1].name} at "
                f"{lower}. One is off, unless they get different traffic.",
            )
            return


_EVIDENCE = {
    "labels": "Some are from the last ten windows, and they correct for any drift until then.",
    "scores": (
        "The scores look like a mix of the known classes. Some drift shows only in true labels."
    ),
    "drifted": (
        "The scores have drifted from the reference, so the interval is wider. True labels "
        "would narrow it."
    ),
    "unchecked": (
        "A weak classifier's scores, or hard predictions, would not show most drift. The interval "
        "allows for a typical amount; only true labels can check it."
    ),
}
