"""Checked records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._data.basis import Basis

InputName = Literal["pred", "proba", "features", "label", "scores"]
SegmentKey = tuple[str, ...]
"""A segment's value for each field. The whole stream is the empty tuple."""

OTHER = "__other__"
MISSING = "__missing__"


Segment = tuple[tuple[str, ...], SegmentKey]
"""Its fields and their values. The whole stream has none."""


@dataclass(frozen=True, eq=False)
class Segments:
    """Each record's segment, as a position in ``keys``."""

    codes: Ints
    keys: list[SegmentKey]
    fields: tuple[str, ...] = ()
    """What they are by, where that may differ from today's ``segment_by``."""

    def __getitem__(self, rows: Any) -> "Segments":
        return Segments(self.codes[rows], self.keys, self.fields)

    @classmethod
    def joined(cls, parts: Sequence["Segments"]) -> Self:
        places: dict[SegmentKey, int] = {}
        codes = [
            np.array([places.setdefault(key, len(places)) for key in part.keys], int)[part.codes]
            for part in parts
        ]
        return cls(np.concatenate(codes), list(places), parts[0].fields)


@dataclass(frozen=True, eq=False, kw_only=True)
class Records:
    """The columns that records have from input to label row.

    A record that lacks an input has -1 in ``pred``, or a row of NaN in a matrix. In a multi-label
    stream ``pred`` is a matrix too, and each class may be lacking by itself.
    """

    ts: Ints
    """Microseconds since the epoch."""
    pred: Ints
    proba: Floats | None = None
    features: Floats | None = None
    segments: Segments | None = None
    ids: Array | None = None
    """As they came. ``spelt`` gives their text."""
    amount: Floats | None = None
    """The value of ``weight_by``."""
    label: Ints | None = None
    answers: Array | None = None
    """A ``RecordAnswers`` for each record that has more than a lone ``label``, and else None."""

    @property
    def amounts(self) -> Floats:
        return np.ones(len(self)) if self.amount is None else self.amount

    @property
    def is_answered(self) -> Bools:
        is_labelled = np.zeros(len(self), dtype=bool) if self.label is None else self.label >= 0
        return is_labelled if self.answers is None else is_labelled | self.answers.astype(bool)

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        columns = vars(self).items()
        return type(self)(**{name: _part(x, rows) for name, x in columns if x is not None})

    def where(self, wanted: Bools) -> Self:
        return self if wanted.all() else self[wanted]

    def without(self, rows: list[int]) -> Self:
        return self[np.delete(np.arange(len(self)), rows)]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name in vars(parts[0]):
            columns = [getattr(part, name) for part in parts]
            like = next((column for column in columns if column is not None), None)
            if isinstance(like, Segments):
                joined[name] = Segments.joined(columns)
            elif isinstance(like, Basis):
                joined[name] = like
            elif like is not None:
                pairs = zip(parts, columns, strict=True)
                filled = [_absent(like, len(part)) if x is None else x for part, x in pairs]
                joined[name] = np.concatenate(filled)
        return cls(**joined)


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch(Records):
    """Checked input. The stages read it, and return columns of their own."""

    rows: Ints
    """Where each record stood among those that were decoded."""
    count: Ints | None = None
    """How many records each row stands for."""
    weight: Floats | None = None
    """1 over the ``audit_probability`` that a record states. It is NaN where it states none."""
    version: Ints | None = None
    """The position of each record's model among the stream's."""
    version_names: Array | None = None
    """Where the stream has one model for any version: the one that each record names, or None."""
    unanswered: Bools | None = None
    rejected_before: Floats | None = None
    """How many rows were rejected just before each record."""
    carried: Array | None = None
    """A column for each field that the review queue keeps."""
    id_hashes: Array | None = None
    """Those under which ``unique_ids`` has remembered the records."""

    @property
    def counts(self) -> Ints:
        return np.ones(len(self), dtype=np.int64) if self.count is None else self.count

    @property
    def records(self) -> int:
        return len(self) if self.count is None else int(self.count.sum())

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else np.nan_to_num(self.weight, nan=1)

    @property
    def mass(self) -> Floats:
        """How much of the traffic each labelled record stands for."""
        return self.weights * self.amounts

    def scores(self, k: int) -> Floats:
        return scores_of(self.pred, self.proba, k)

    def of_label(self, column: int) -> Self:
        """Multi-label records as two-class ones, stored by column, which is fast to tally."""
        proba = self.proba
        if proba is not None:
            proba = np.stack([1 - proba[:, column], proba[:, column]]).T
        return replace(self, pred=self.pred[:, column], proba=proba)

    def input(self, name: InputName, k: int = 0) -> tuple[Array, Bools]:
        """An input's values, and which records have it."""
        values = self.scores(k) if name == "scores" else getattr(self, name)
        if values is None:
            return np.empty((len(self), 0)), np.zeros(len(self), dtype=bool)
        return values, values >= 0 if values.ndim == 1 else ~np.isnan(values[:, 0])


def scores_of(pred: Ints, proba: Floats | None, k: int) -> Floats:
    """The posteriors, or else the prediction as one, or else zeros."""
    if proba is not None and not np.isnan(proba[..., 0]).any():
        return proba
    hard = (pred[..., None] == np.arange(k)).astype(float)
    return hard if proba is None else np.where(np.isnan(proba), hard, proba)


def _part(column: Any, rows: slice | Bools | Ints) -> Any:
    """Some rows. A matrix that is stored column by column stays so, which is fast to tally."""
    if isinstance(column, Basis):
        return column
    if (
        isinstance(rows, slice)
        or getattr(column, "ndim", 1) == 1
        or column.strides[0] > column.itemsize
    ):
        return column[rows]
    return column.T.take(np.arange(len(column))[rows], axis=1).T


def _absent(like: Array, n: int) -> Array:
    return np.full(
        (n, *like.shape[1:]), {"f": np.nan, "i": -1, "u": 0}.get(like.dtype.kind), like.dtype
    )
