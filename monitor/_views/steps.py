"""What to do about an incident, with the command that ends it."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor._engine.incidents.incident import Incident
from monitor._views.scene import Scene

UNKNOWN_DAEMON = ("CONFIG",)
"""Stands for the arguments that name a daemon, where the reader may not see its paths."""


class Step(NamedTuple):
    incident: Incident
    advice: str
    command: str


def next_steps(scene: Scene, daemon: Sequence[str]) -> Iterator[Step]:
    """An anomaly comes first, since a shift may be its doing."""
    for kind, incident in sorted(scene.incidents.items()):
        words = ["prevalence-monitor", "accept", *daemon, "--stream", scene.plan.name]
        for field, value in scene.plan.named(scene.segment).items():
            words += ["--segment", f"{field}={value}"]
        if incident.is_local and not scene.segment:
            words.append("--incident")
        if kind == "anomaly":
            words.append("--force")
        yield Step(incident, _advice(scene, incident), shlex.join(words))


def _advice(scene: Scene, incident: Incident) -> str:
    if incident.kind == "anomaly":
        return (
            "Look for a new deployment, lost features or default scores. Only if the scores are "
            "right as they now are, accept them on the monitor's machine:"
        )
    if "anomaly" in scene.incidents:
        return (
            "Deal with the anomaly first, since this move may be its doing. If the move is still "
            "there afterwards, and is the new normal, accept it:"
        )
    return (
        "Look for the cause in the traffic. It ends by itself when the share returns. If it is "
        "the new normal, accept it on the monitor's machine:"
    )
