"""The tally message. These classes are its format; times are epoch milliseconds."""

from typing import Annotated

import msgspec
from msgspec import Meta

from monitor._model.model import Method, Model, Signal
from monitor._records.batch import Reason

VERSION = 1
MILLISECOND = 1000
CHANGE = "change"
"""The name of the tally that only the ``change`` detector reads."""

Time = Annotated[int, Meta(ge=0, lt=10**14)]
Count = Annotated[int, Meta(ge=0, le=10**15)]
Text = Annotated[str, Meta(min_length=1, max_length=200)]


class Pane(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    start: Time
    records: Annotated[int, Meta(ge=1, le=10**15)]
    tallies: dict[str, list[float]]
    """By method: the count, and then the sums."""
    segment: tuple[Text, ...] = ()


class Message(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    version: int
    model: str
    sender: Text
    seq: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    step: Annotated[int, Meta(ge=1, lt=10**14)]
    panes: list[Pane]
    segment_by: tuple[str, ...] = ()
    watermark: Time | None = None
    """How far the sender has come in event time; by default, the start of its newest pane."""
    final: bool = False
    """Whether the sender is leaving, and so must not be waited for."""
    rejected: dict[Reason, Count] = {}


def sendable(model: Model) -> dict[str, Method | Signal]:
    """What each name in a pane's tallies stands for."""
    change = {CHANGE: model.signals["proba"]} if "proba" in model.signals else {}
    return {**model.methods, **change}
