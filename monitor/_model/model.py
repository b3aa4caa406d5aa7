"""A model: everything that was learnt from a reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from mlquantify import Representation, Solver
from mlquantify.multilabel import ANY
from mlquantify.representations import (
    Exceedances,
    NeighborVote,
    OneHot,
    PositiveDecision,
    Posteriors,
    Recalibration,
    ShareSignals,
    ShiftedPosteriors,
    Sureness,
)
from mlquantify.solvers import (
    AdjustingSolver,
    HistogramSolver,
    LinearSolver,
    MeanSolver,
    Moments,
    PastDrift,
    Rates,
    WeightedSolver,
)
from mlquantify.typing import Floats, Ints
from monitor._base.errors import InputError, listed
from monitor._base.state import State
from monitor._data.batch import Batch, InputName, SegmentKey
from monitor._data.buckets import Buckets
from monitor._data.names import without
from monitor._data.schema import LabelSchema, Schema
from monitor._model import file

# Scores that were rounded to two decimals can seem to be this far on the wrong side.
_ROUNDING = 0.011


@dataclass(frozen=True)
class DecisionRule:
    """With two classes, a threshold on the second's score; with more, the largest posterior.

    GACC corrects for the errors of the reference's rule, so it is wrong under another.
    """

    threshold: tuple[float, float] | None
    """The range in which the threshold lies."""
    departures: float = 0.0
    """The share of the reference's own records that did not follow the rule."""

    @classmethod
    def of(cls, proba: Floats, pred: Ints) -> Self:
        if proba.shape[1] == 2:
            low = float(proba[pred == 0, 1].max(initial=0))
            high = float(proba[pred == 1, 1].min(initial=1))
            if low <= high + _ROUNDING:
                return cls((min(low, high), max(low, high)))
        return cls(None, cls(None).count_departures(proba, pred) / len(pred))

    def count_departures(self, proba: Floats, pred: Ints) -> int:
        """How many predictions the rule would not have made. Rows of NaN never count."""
        if self.threshold is None:
            beaten = proba.max(axis=1) - _ROUNDING > proba.T
            return int(np.count_nonzero(beaten & (pred == np.arange(proba.shape[1])[:, None])))
        low, high = self.threshold
        score = proba[:, 1]
        wrong = np.where(pred == 1, score < low - _ROUNDING, score > high + _ROUNDING)
        return int(np.count_nonzero(wrong))

    def describe(self, classes: tuple[str, ...]) -> str:
        if self.threshold is not None:
            return f"{classes[1]!r} above a score of about {sum(self.threshold) / 2:.2f}"
        if self.departures:
            return f"a class other than the likeliest for {self.departures:.1%} of records"
        return "the likeliest class"


@dataclass(frozen=True, eq=False)
class Method:
    reads: InputName
    representation: Representation
    solver: Solver


@dataclass(frozen=True, eq=False)
class Signal:
    """What ``change`` watches: a number for each class, or one for two classes."""

    reads: InputName
    representation: Representation
    means: Floats
    """Each signal's mean, with a row for each true class."""


@dataclass(frozen=True, eq=False)
class Mix:
    """A reference's class shares, and the variance with which it knows them."""

    shares: Floats
    variance: Floats

    @classmethod
    def counted(cls, counts: tuple[int, ...]) -> Self:
        shares = np.array(counts) / sum(counts)
        return cls(shares, shares * (1 - shares) / sum(counts))


SURENESS = Method("proba", Sureness(), MeanSolver())
"""What ``anomaly`` watches. It is tallied like a method, and needs no reference."""


@dataclass(frozen=True, eq=False)
class SurenessReference:
    by_class: Floats
    by_block: Floats
    """Mean vectors: of each class, and of stretches of the reference, if it is in time order."""


@dataclass(frozen=True, eq=False)
class SegmentReference:
    """A segment's own solvers. They read the same tallies as the pooled ones."""

    counts: tuple[int, ...]
    solvers: Mapping[str, Solver]
    weighted: Mix | None = None
    """The mix, where the records had different chances of being labelled."""
    past_drift: Mapping[str, PastDrift] = field(default_factory=dict)
    """What the reference shows of drift, by the method whose tallies the blend reads."""
    sureness: SurenessReference | None = None

    @cached_property
    def known_mix(self) -> Mix:
        return self.weighted or Mix.counted(self.counts)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What ``monitor.fit`` gives. ``classes`` and ``save`` are public; printing describes it."""

    schema: Schema
    counts: tuple[int, ...]
    """The reference's records of each class."""
    methods: Mapping[str, Method]
    signals: Mapping[str, Signal]
    """What ``change`` can watch, by the input that it reads, best first."""
    rule: DecisionRule | None = None
    segment_by: tuple[str, ...] = ()
    segments: Mapping[SegmentKey, SegmentReference] = field(default_factory=dict)
    weighted: Mix | None = None
    past_drift: Mapping[str, PastDrift] = field(default_factory=dict)
    sureness: SurenessReference | None = None
    weight_by: str | None = None
    knows_its_mix: bool = True
    """Whether its mix is that of ordinary traffic. Files of versions 1 and 2 do not say."""
    unlike_the_whole: tuple[SegmentKey, ...] = ()
    """Segments without a reference of their own, for which its mix is known to be no baseline."""
    fingerprint: str = field(default="", metadata={"stored": False})
    """A digest of the stored fields."""
    summary: str = field(default="", metadata={"stored": False})

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def predicted_mix(self) -> Floats:
        """How often the reference predicts each class. Without predictions, it is the mix."""
        gacc = self.methods.get("gacc")
        if gacc is None or not isinstance(gacc.solver, LinearSolver):
            return self.mix
        return self.mix @ gacc.solver.moments.means

    @classmethod
    def blank(cls, classes: tuple[str, ...], positive: str | None, weight_by: str | None) -> Self:
        """A model without a reference. It only counts, and takes ``positive`` for rare."""
        k = len(classes)
        shares = 1 - 0.01 * np.array([name == positive for name in classes])
        return cls(
            schema=Schema(classes, positive),
            counts=(0,) * k,
            methods={
                "cc": Method("pred", OneHot(k), MeanSolver()),
                "pcc": Method("proba", Posteriors(k), MeanSolver()),
            },
            signals={},
            weighted=Mix(shares / shares.sum(), np.full(k, 0.25)),
            weight_by=weight_by,
        ).fingerprinted()

    @property
    def has_reference(self) -> bool:
        return any(self.counts)

    @property
    def problems(self) -> tuple["Model", ...]:
        """A model for each of the stream's problems."""
        return (self,)

    @cached_property
    def pooled(self) -> SegmentReference:
        solvers = {key: method.solver for key, method in self.methods.items()}
        return SegmentReference(self.counts, solvers, self.weighted, self.past_drift, self.sureness)

    @property
    def mix(self) -> Floats:
        return self.pooled.known_mix.shares

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file. It replaces another model, but no other kind of file."""
        existing_model(Path(path))
        file.write(self.as_bytes(), Path(path))

    def as_bytes(self) -> bytes:
        return file.packed(file.Packer(self, _KINDS))

    def fingerprinted(self) -> Self:
        return replace(self, fingerprint=file.Packer(self, _KINDS).fingerprint)

    def __repr__(self) -> str:
        return self.summary or f"<model {self.fingerprint} of {listed(self.classes)}>"


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabelModel(Model):
    """A two-class model for ``__any__`` and for each label. Its ``counts`` are of the records that
    have each, and its ``methods`` only say which there are."""

    parts: tuple[Model, ...] = ()

    @classmethod
    def of(cls, schema: LabelSchema, parts: Sequence[Model]) -> Self:
        fullest = max(parts, key=lambda part: len(part.methods))
        return cls(
            schema=schema,
            counts=tuple(part.counts[1] for part in parts),
            methods=fullest.methods,
            signals={},
            segment_by=fullest.segment_by,
            weight_by=fullest.weight_by,
            parts=tuple(parts),
        ).fingerprinted()

    @classmethod
    def without_reference(cls, labels: Sequence[str], weight_by: str | None) -> Self:
        schema = LabelSchema((ANY, *labels))
        parts = [Model.blank((without(x), x), x, weight_by) for x in schema.classes]
        return cls.of(schema, parts)

    @cached_property
    def problems(self) -> tuple[Model, ...]:
        numbered = enumerate(self.parts)
        return tuple(replace(x, fingerprint=f"{self.fingerprint}.{i}") for i, x in numbered)

    @property
    def mix(self) -> Floats:
        return np.array([part.mix[1] for part in self.parts])


# These names, and the field names of these classes, are the file format.
_KINDS: dict[str, type] = {
    "model": Model,
    "multi-label-model": MultiLabelModel,
    "schema": Schema,
    "label-schema": LabelSchema,
    "buckets": Buckets,
    "method": Method,
    "signal": Signal,
    "segment-reference": SegmentReference,
    "share-signals": ShareSignals,
    "decision-rule": DecisionRule,
    "one-hot": OneHot,
    "posteriors": Posteriors,
    "neighbor-vote": NeighborVote,
    "moments": Moments,
    "mean-solver": MeanSolver,
    "linear-solver": LinearSolver,
    "recalibration": Recalibration,
    "shifted-posteriors": ShiftedPosteriors,
    "weighted-solver": WeightedSolver,
    "positive-decision": PositiveDecision,
    "exceedances": Exceedances,
    "rates": Rates,
    "adjusting-solver": AdjustingSolver,
    "histogram-solver": HistogramSolver,
    "mix": Mix,
    "sureness-reference": SurenessReference,
    "past-drift": PastDrift,
}


def load_model(path: Path, content: bytes | None = None) -> Model:
    model, fingerprint = file.read(content or file.content_of(path), path, _KINDS)
    return replace(model, fingerprint=fingerprint)


def existing_model(path: Path) -> Model | None:
    """The model that saving to ``path`` would replace. Any other file must not be overwritten."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    try:
        return load_model(path)
    except InputError as error:
        raise InputError(
            f"{error}. It was left as it is: move it away, or choose another output path."
        ) from None


# A few departures from the rule may be rounding; this many, at this rate, are not.
_LEAST_DEPARTURES = 20
_LEAST_DEPARTURE_RATE = 0.005
_MEMORY = 100_000


class DecisionCheck(State):
    """Checks whether a stream's hard predictions follow the reference's decision rule."""

    rule_differs: bool = False
    decided: int = 0
    departures: int = 0

    def update(self, model: Model, batch: Batch) -> str | None:
        """Counts a batch in. Gives a warning the first time that the rules differ."""
        if model.rule is None or batch.proba is None or self.rule_differs:
            return None
        self.departures += model.rule.count_departures(batch.proba, batch.pred)
        self.decided += len(batch)
        expected = model.rule.departures * self.decided
        least = max(_LEAST_DEPARTURES, _LEAST_DEPARTURE_RATE * self.decided)
        if self.departures > 3 * expected + least or expected > 10 * self.departures + least:
            self.rule_differs = True
            return (
                "this stream's pred follows another decision rule than the reference's, which "
                f"chose {model.rule.describe(model.classes)}. CC and GACC will be biased: send "
                "pred made by the same rule, or refit with the new one."
            )
        if self.decided > _MEMORY:  # forget slowly, so that a later change still shows
            self.decided //= 2
            self.departures //= 2
        return None
