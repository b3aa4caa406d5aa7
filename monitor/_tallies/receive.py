"""Checks a tally message against a stream, and lays it out as the stream's own tallies are."""

from dataclasses import dataclass

import msgspec
import numpy as np

from mlquantify._representations import OneHot, Posteriors
from mlquantify.neighbors._vote import NeighborVote
from mlquantify.typing import Floats, Ints
from monitor._engine.layout import RECORDS
from monitor._errors import Refusal, listed, quoted
from monitor._model.model import Method, Signal
from monitor._plan import Plan
from monitor._records.batch import SegmentKey, Segments
from monitor._records.classes import folded
from monitor._records.clock import format_duration
from monitor._tallies.wire import MILLISECOND, VERSION, Message, sendable

_ROUNDING = 1e-6
_MOST_NUMBERS = 5_000_000


@dataclass(frozen=True, eq=False)
class Received:
    message: Message
    starts: Ints
    segments: Segments | None
    rows: Floats


class _Versioned(msgspec.Struct):
    version: int


def receive(body: bytes, plan: Plan) -> Received:
    message, window = _parse(body), plan.config.window
    if message.model != plan.model.fingerprint:
        raise Refusal(
            409,
            f"these tallies were made with the model {quoted(message.model)}, and the stream has "
            f"{plan.model.fingerprint!r}; give the sender the stream's model file",
        )
    if not window.size.is_time:
        raise Refusal(409, "tallies need time windows, and this stream's windows count records")
    if window.stride.amount % (step := message.step * MILLISECOND):
        steps = format_duration(step), window.stride
        raise Refusal(409, "the sender's step, {}, must divide the stream's, {}".format(*steps))
    starts = np.array([pane.start for pane in message.panes], dtype=np.int64) * MILLISECOND
    if (starts % step).any():
        raise Refusal(422, "each pane's start must be a multiple of step, in epoch milliseconds")
    return Received(message, starts, _segments(message, plan), _rows(message, plan))


def _parse(body: bytes) -> Message:
    try:
        if (version := msgspec.json.decode(body, type=_Versioned).version) != VERSION:
            problem = f"these tallies have format version {version}; this release reads {VERSION}"
            raise Refusal(422, problem)
        return msgspec.json.decode(body, type=Message)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Refusal(422, f"this is not a tally message: {str(error)[:200]}") from None


def _segments(message: Message, plan: Plan) -> Segments | None:
    theirs, ours = ([folded(f) for f in x.segment_by] for x in (message, plan.config))
    if any(len(pane.segment) != len(theirs) for pane in message.panes):
        raise Refusal(422, "each pane's segment needs one value for each field of segment_by")
    if not set(ours) <= set(theirs):
        raise Refusal(409, f"the sender's segment_by must have {listed(plan.config.segment_by)}")
    places, codes = [theirs.index(field) for field in ours], dict[SegmentKey, int]()
    keys = (tuple(pane.segment[i] for i in places) for pane in message.panes)
    found = np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.int64)
    return Segments(found, list(codes)) if ours else None


def _rows(message: Message, plan: Plan) -> Floats:
    panes, known = message.panes, sendable(plan.model)
    if len(panes) * plan.layout.width > _MOST_NUMBERS:
        raise Refusal(413, f"the panes are over the limit of {_MOST_NUMBERS:,} values")
    rows = np.zeros((len(panes), plan.layout.width))
    rows[:, RECORDS] = [pane.records for pane in panes]
    if not all(pane.tallies for pane in panes):
        raise Refusal(422, "each pane needs at least one tally")
    for name in sorted({name for pane in panes for name in pane.tallies}):
        if name not in known:
            raise Refusal(422, f"the model has no tally {quoted(name)}, only {listed(known)}")
        width = 1 + known[name].representation.width
        having = [i for i, pane in enumerate(panes) if name in pane.tallies]
        values = [panes[i].tallies[name] for i in having]
        if set(map(len, values)) != {width}:
            raise Refusal(422, f"a {name} tally is a count and {width - 1} sums")
        if not _possible(block := np.array(values), rows[having, RECORDS], known[name]):
            raise Refusal(422, f"no records could give the count and sums of a {name} tally here")
        if place := plan.layout.place_of(known[name]):
            rows[having, place] = block
    return rows


def _possible(block: Floats, records: Floats, method: Method | Signal) -> bool:
    """Every representation gives each record numbers from 0 to 1, and some give shares."""
    count, sums = block[:, :1], block[:, 1:]
    if not ((count >= 0) & (count <= records[:, None]) & (count % 1 == 0)).all():
        return False
    slack = _ROUNDING * count
    if not ((sums >= -slack) & (sums <= count + slack)).all():
        return False
    shares = isinstance(method.representation, OneHot | Posteriors | NeighborVote)
    return not shares or bool((np.abs(sums.sum(axis=1, keepdims=True) - count) <= slack).all())
