"""What to do next, with the command that does it."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor._data.alerts import Incident
from monitor._model.methods import AUDITED, BLEND
from monitor._outputs.pages.focus import Focus

UNKNOWN_DAEMON = ("CONFIG",)
"""Stands for the arguments that name a daemon, where the reader may not see its paths."""
_UNDO = "If it was a mistake, `accept --undo` goes back to the config's baseline."


class NextStep(NamedTuple):
    incident: Incident
    advice: str
    command: str
    effect: str
    """What the command does."""


def next_steps(focus: Focus, daemon: Sequence[str]) -> Iterator[NextStep]:
    """An anomaly comes first, since a shift may be its doing."""
    for kind, incident in sorted(focus.incidents.items()):
        words = ["prevalence-monitor", "accept", *daemon, "--stream", focus.plan.name]
        for field, value in focus.plan.named(focus.segment).items():
            words += ["--segment", f"{field}={value}"]
        options, effect = _scope(focus, incident)
        if kind == "shift" and _is_doubted(focus):
            options.append("--force")
        yield NextStep(incident, _advice(focus, incident), shlex.join(words + options), effect)


def publish_command(daemon: Sequence[str], stream: str, kind: str, start: str) -> str:
    period = ["--period", kind, "--start", start]
    folder = ["-o", f"{stream}-{kind}-{start}"]
    return shlex.join(
        ["prevalence-monitor", "publish", *daemon, "--stream", stream, *period, *folder]
    )


def _scope(focus: Focus, incident: Incident) -> tuple[list[str], str]:
    """The options that say how much is accepted, and the same in words."""
    if incident.kind == "anomaly":
        shift = " The shift stays, to be judged." if "shift" in focus.incidents else ""
        return ["--anomaly"], f"That takes the scores for normal, and changes no baseline.{shift}"
    effect = "That makes the present shares the baseline {}. " + _UNDO
    if focus.segment:
        return [], effect.format("of this segment alone")
    if incident.is_local:
        return ["--incident"], effect.format("only where the alert is firing")
    segments = " and of every segment" if focus.plan.config.segment_by else ""
    return [], effect.format(f"of the stream{segments}")


def _is_doubted(focus: Focus) -> bool:
    """As `accept` judges it: the scores misfit where a method that needs them to fit is used."""
    window = focus.window
    misfits = {alert.segment for alert in focus.firing("misfit")}
    return window is not None and any(
        key in misfits and window.primary_of(row) not in (None, BLEND, AUDITED)
        for row, key in enumerate(window.segments)
    )


def _advice(focus: Focus, incident: Incident) -> str:
    if focus.window is None:
        return (
            "The stream has no current window, so the incident can neither end nor be accepted. "
            "First get its records flowing again; its status page says what is in the way. If "
            "the incident is still there then, and is the new normal, accept it:"
        )
    if incident.kind == "anomaly":
        return (
            "Look for a new deployment, lost features or default scores. Only if the scores are "
            "right as they now are, accept them on the monitor's machine:"
        )
    if "anomaly" in focus.incidents:
        return (
            "Deal with the anomaly first, since this move may be its doing. If the move is still "
            "there afterwards, and is the new normal, accept it:"
        )
    if _is_doubted(focus):
        return (
            "The scores have drifted, and the method in use does not allow for that, so the move "
            "may not be real. Check it with true labels, or refit. Only if the share is right, "
            "and is the new normal, accept it:"
        )
    if incident.version:
        return (
            f"Check model version “{incident.version}” first, and roll it back if it is at "
            "fault. If its records really have another mix, and that will stay, accept it:"
        )
    return (
        "Look for the cause in the traffic. It ends by itself when the share returns. If it is "
        "the new normal, accept it on the monitor's machine:"
    )
