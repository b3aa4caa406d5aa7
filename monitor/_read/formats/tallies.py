"""The tally message, whose classes here are its format, and its checks.

Its times are epoch milliseconds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from mlquantify.representations import NeighborVote, OneHot, Posteriors
from mlquantify.typing import Array, Floats, Ints
from monitor._base.clock import format_duration
from monitor._base.errors import MODEL_UNKNOWN, Refusal, listed, quoted
from monitor._config.stream import StreamConfig
from monitor._data.batch import SegmentKey, Segments
from monitor._data.faults import Reason
from monitor._data.names import folded
from monitor._model.model import SURENESS, Method, Model, Signal

WITH_WEIGHTS = 2
WITH_PROBLEMS = 3
"""The versions of the format. A message is written in the first that can hold it."""
MILLISECOND = 1000

Time = Annotated[int, Meta(ge=0, lt=10**14)]
Count = Annotated[int, Meta(ge=0, le=10**15)]
ShortText = Annotated[str, Meta(min_length=1, max_length=200)]


class PaneTallies(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    start: Time
    records: Annotated[int, Meta(ge=1, le=10**15)]
    tallies: dict[str, list[float]]
    """By method: the count, and then the sums. See ``tally_name``."""
    segment: tuple[ShortText, ...] = ()
    weights: list[float] = []
    """Each class's sum of weight times score, and then of squared weight times score.
    Several problems have theirs one after another."""


class TallyMessage(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    version: int
    model: str
    sender: ShortText
    seq: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    step: Annotated[int, Meta(ge=1, lt=10**14)]
    panes: list[PaneTallies]
    segment_by: tuple[str, ...] = ()
    watermark: Time | None = None
    """How far the sender has come in event time; by default, the start of its newest pane."""
    final: bool = False
    """Whether the sender is leaving, and so must not be waited for."""
    rejected: dict[Reason, Count] = {}
    weight_by: str | None = None
    """With it, each tally's count and sums are weighted."""

    @property
    def is_report(self) -> bool:
        """Whether it only tells what the sender has left out. Any stream can take that."""
        return not self.panes and self.watermark is None


def sendable(model: Model) -> dict[str, Method | Signal]:
    """What each name in a pane's tallies stands for."""
    change = model.signals.get("proba")
    return {**model.methods, **({"change": change, "anomaly": SURENESS} if change else {})}


def tally_name(problem: int, name: str) -> str:
    return f"{problem}/{name}" if problem else name


_ROUNDING = 1e-6
_MOST_NUMBERS = 5_000_000


class ProblemTallies(NamedTuple):
    version: int
    """The position of its model among the problem's."""
    weights: Floats | None
    blocks: list[tuple[Method | Signal, list[int], Floats]]
    """For each kind of tally: the panes that have it, and their counts and sums."""


@dataclass(frozen=True, eq=False)
class Received:
    message: TallyMessage
    starts: Ints
    segments: Segments | None
    records: Ints
    parts: list[ProblemTallies]

    @property
    def signature(self) -> float:
        """A number that tells messages apart, but not the same sums added in another order."""
        blocks = (x.ravel() for part in self.parts for _, _, x in part.blocks)
        parts = [self.starts % 1_000_003, self.records, *blocks]
        values = np.concatenate(parts)
        return float(values @ (2 + np.sin(np.arange(len(values))))) + 1


class _Versioned(msgspec.Struct):
    version: int


def receive(
    message: TallyMessage, models: Sequence[Sequence[Model]], config: StreamConfig, width: int
) -> Received:
    """Checks a message against a stream.

    Each problem has some ``models``. ``width`` is the numbers that are kept for a pane.
    """
    window = config.window
    known = [[model.fingerprint.partition(".")[0] for model in of_problem] for of_problem in models]
    if not all(message.model in fingerprints for fingerprints in known):
        raise Refusal(
            MODEL_UNKNOWN,
            f"these tallies were made with the model {quoted(message.model)}, and the stream has "
            f"{listed(known[0])}; give both the same model file",
        )
    if folded(message.weight_by or "") != folded(config.weight_by or ""):
        raise Refusal(409, f"the sender's weight_by must be the stream's, {config.weight_by!r}")
    if not window.size.is_time:
        raise Refusal(409, "tallies need time windows, and this stream's windows count records")
    if window.stride.amount % (step := message.step * MILLISECOND):
        sent = format_duration(step)
        raise Refusal(409, f"the sender's step, {sent}, must divide the stream's, {window.stride}")
    starts = np.array([pane.start for pane in message.panes], dtype=np.int64) * MILLISECOND
    if (starts % step).any():
        raise Refusal(422, "each pane's start must be a multiple of step, in epoch milliseconds")
    segments = _segments(message, config)
    if len(starts) * width > _MOST_NUMBERS:
        raise Refusal(413, f"the panes are over the limit of {_MOST_NUMBERS:,} values")
    records = np.array([pane.records for pane in message.panes], dtype=np.int64)
    versions = [fingerprints.index(message.model) for fingerprints in known]
    chosen = [of_problem[version] for of_problem, version in zip(models, versions, strict=True)]
    _check_names(message, chosen)
    k = len(chosen[0].classes)
    weights = _weights(message, k * len(chosen)) if message.weight_by else None
    parts = []
    for i, (version, model) in enumerate(zip(versions, chosen, strict=True)):
        sums = None if weights is None else weights[:, 2 * k * i : 2 * k * (i + 1)]
        totals = records if sums is None else sums[:, :k].sum(axis=1)
        parts.append(ProblemTallies(version, sums, list(_blocks(message, i, model, totals))))
    return Received(message, starts, segments, records, parts)


def _check_names(message: TallyMessage, models: Sequence[Model]) -> None:
    if not all(pane.tallies for pane in message.panes):
        raise Refusal(422, "each pane needs at least one tally")
    known = [tally_name(i, name) for i, model in enumerate(models) for name in sendable(model)]
    if unknown := {name for pane in message.panes for name in pane.tallies} - set(known):
        raise Refusal(422, f"the model has no tally {quoted(min(unknown))}, only {listed(known)}")


def _weights(message: TallyMessage, k: int) -> Floats:
    if any(len(pane.weights) != 2 * k for pane in message.panes):
        raise Refusal(422, f"with weight_by, each pane needs {2 * k} weights")
    weights = np.array([pane.weights for pane in message.panes]).reshape(-1, 2 * k)
    slack = _ROUNDING * weights.max(axis=1, initial=0, keepdims=True)
    if not ((weights >= -slack) & (weights < 1e50)).all():
        raise Refusal(422, "no records could give the weights of a pane here")
    return weights


def parse(body: bytes) -> TallyMessage:
    try:
        version = msgspec.json.decode(body, type=_Versioned).version
        if not 1 <= version <= WITH_PROBLEMS:
            problem = f"these tallies have format version {version}; this release reads 1 to 3"
            raise Refusal(422, problem)
        return msgspec.json.decode(body, type=TallyMessage)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Refusal(422, f"this is not a tally message: {str(error)[:200]}") from None


def _segments(message: TallyMessage, config: StreamConfig) -> Segments | None:
    theirs = list(map(folded, message.segment_by))
    ours = list(map(folded, config.segment_by))
    if any(len(pane.segment) != len(theirs) for pane in message.panes):
        raise Refusal(422, "each pane's segment needs one value for each field of segment_by")
    if not set(ours) <= set(theirs):
        raise Refusal(409, f"the sender's segment_by must have {listed(config.segment_by)}")
    positions = [theirs.index(field) for field in ours]
    codes = dict[SegmentKey, int]()
    keys = (tuple(pane.segment[i] for i in positions) for pane in message.panes)
    pane_codes = np.array([codes.setdefault(key, len(codes)) for key in keys], dtype=np.int64)
    return Segments(pane_codes, list(codes)) if ours else None


def _blocks(
    message: TallyMessage, problem: int, model: Model, totals: Array
) -> Iterator[tuple[Method | Signal, list[int], Floats]]:
    panes = message.panes
    known = {tally_name(problem, name): method for name, method in sendable(model).items()}
    for name in sorted(known.keys() & {name for pane in panes for name in pane.tallies}):
        width = 1 + known[name].representation.width
        having = [i for i, pane in enumerate(panes) if name in pane.tallies]
        values = [panes[i].tallies[name] for i in having]
        if set(map(len, values)) != {width}:
            raise Refusal(422, f"a {name} tally is a count and {width - 1} sums")
        if not _possible(block := np.array(values), totals[having], known[name]):
            raise Refusal(422, f"no records could give the count and sums of a {name} tally here")
        yield known[name], having, block


def _possible(block: Floats, totals: Array, method: Method | Signal) -> bool:
    """Whether records could give these tallies: each adds numbers from 0 to 1, or shares."""
    count = block[:, :1]
    sums = block[:, 1:]
    slack = _ROUNDING * count
    is_weighted = totals.dtype.kind == "f"
    most = totals[:, None] + slack if is_weighted else totals[:, None]
    if not ((count >= 0) & (count <= most) & (is_weighted | (count % 1 == 0))).all():
        return False
    if not ((sums >= -slack) & (sums <= count + slack)).all():
        return False
    shares = isinstance(method.representation, OneHot | Posteriors | NeighborVote)
    return not shares or bool((np.abs(sums.sum(axis=1, keepdims=True) - count) <= slack).all())
