"""What ``accept`` prints."""

from collections.abc import Iterator, Sequence
from math import isnan

from monitor._alerts.accepting import BaselineChange, ReplicaOutcome, SegmentChoice
from monitor._base.errors import InputError, counted
from monitor._base.logs import printable
from monitor._base.shares import share_text
from monitor._outputs import wording
from monitor._plan.plan import Plan


def baseline_text(
    change: BaselineChange,
    plan: Plan,
    choice: SegmentChoice,
    replicas: Sequence[ReplicaOutcome] = (),
) -> str:
    if change.reset == 0:
        why = "no incident is open there" if choice.only_incident else "no segment matches"
        raise InputError(
            f"{why}, so nothing was undone. Name the segments with --segment, or leave out both "
            "--segment and --incident to undo the whole stream and all its segments."
        )
    lines = [*_lines(change, plan, choice), *(_of_replica(x, change) for x in replicas)]
    return "\n".join(map(printable, lines))


def _of_replica(replica: ReplicaOutcome, change: BaselineChange) -> str:
    if replica.problem:
        return (
            f"The replica {replica.url} does not have this change, since {replica.problem}. It "
            "takes it by itself once it can."
        )
    line = f"The replica {replica.url} has the same baselines."
    if only_there := set(replica.incidents) - {incident.kind for incident in change.remaining}:
        kinds = " and ".join(sorted(only_there))
        line += f" Its {kinds} is still firing: run this again with --url {replica.url}"
    return line


def _lines(change: BaselineChange, plan: Plan, choice: SegmentChoice) -> Iterator[str]:
    if change.reset:
        is_chosen = choice.values or choice.only_incident
        whose = f" of {counted(change.reset, 'segment')}" if is_chosen else ""
        yield f"{plan.name}: the baseline{whose} is the config's again"
    for segment, mix in change.baselines:
        pairs = zip(plan.model.classes, mix.tolist(), strict=True)
        shares = ", ".join(f"{name} {share_text(x)}" for name, x in pairs if not isnan(x))
        yield f"{'/'.join(segment) or plan.name}: the baseline is now {shares}"
    for segment in change.learning:
        yield (
            f"{'/'.join(segment) or plan.name}: the latest window has no estimate for it, so it "
            "will learn its baseline from its next windows"
        )
    for incident in change.ended:
        yield f"The {incident.kind} incident has ended. {wording.summary(incident)}"
    for incident in change.remaining:
        why = "it has alerts outside the segments that you chose; --incident takes them all"
        if choice.only_anomaly:
            why = "it has alerts in other segments; --anomaly without --segment takes them all"
        if change.reset and incident.kind == "anomaly":
            why = "--undo changes only baselines"
        if choice.only_anomaly and incident.kind == "shift":
            why = "--anomaly changes no baseline"
        summary = wording.summary(incident)
        yield f"The {incident.kind} incident is still open, because {why}. {summary}"
