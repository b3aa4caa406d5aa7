"""Checked records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints

NO_PANE = np.iinfo(np.int64).min
"""Of a record from before the windows started afresh."""


InputName = Literal["pred", "proba", "features", "label", "scores", "expected"]
SegmentKey = tuple[str, ...]
"""A segment's value for each field. The whole stream is the empty tuple."""

OTHER = "__other__"
MISSING = "__missing__"


@dataclass(frozen=True, eq=False)
class Segments:
    """Each record's segment, as a position in ``keys``."""

    codes: Ints
    keys: list[SegmentKey]

    def __getitem__(self, rows: Any) -> "Segments":
        return Segments(self.codes[rows], self.keys)

    @classmethod
    def joined(cls, parts: Sequence["Segments"]) -> Self:
        places: dict[SegmentKey, int] = {}
        codes = [
            np.array([places.setdefault(key, len(places)) for key in part.keys], int)[part.codes]
            for part in parts
        ]
        return cls(np.concatenate(codes), list(places))


@dataclass(frozen=True, eq=False)
class Batch:
    """A record that lacks an input has -1 in ``pred``, or a row of NaN in a matrix.

    In a multi-label stream ``pred`` is a matrix too, and each class may be lacking by itself. Only
    the projections that its framing makes go to the engines.
    """

    rows: Ints
    """Where each record stood among those that were decoded."""
    ts: Ints
    """Microseconds since the epoch."""
    pred: Ints
    proba: Floats | None = None
    features: Floats | None = None
    segments: Segments | None = None
    label: Ints | None = None
    weight: Floats | None = None
    """1 over a label's chance of being audited. At 0 the label is only a truth to compare with."""
    ids: Array | None = None
    """As they came. ``spelt`` gives their text."""
    amount: Floats | None = None
    """The value of ``weight_by``."""
    version: Ints | None = None
    """The position of each record's model among the stream's."""
    version_name: Array | None = None
    """Its name, where periods are kept for each."""
    unanswered: Bools | None = None
    skipped: Floats | None = None
    """How many rows were rejected just before each record."""
    expected: Floats | None = None
    """Each class's chance at the stream's own mix, where labels are chosen or surveyed."""
    rank: Floats | None = None
    """A random number below 1 for a record that was chosen for review."""
    pane: Ints | None = None
    slot: Ints | None = None
    """Where the windows counted each record, if labels need to know."""
    truth_weight: Floats | None = None
    """``weight`` as the log gave it, before a replay left some of its labels unused."""
    answers: Array | None = None
    """A ``RecordAnswers`` for each record that has more than a lone ``label``, and else None."""
    votes: Floats | None = None
    first_weight: Floats | None = None
    """Once they are read: the fallible answers for each class, and 1 over the record's chance
    of being judged. It is 0 for one that was not."""
    carried: Array | None = None
    """A column for each field that the review queue keeps."""

    @property
    def amounts(self) -> Floats:
        return np.ones(len(self)) if self.amount is None else self.amount

    @property
    def mass(self) -> Floats:
        """How much of the traffic each labelled record stands for."""
        return self.weights * self.amounts

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else np.nan_to_num(self.weight, nan=1)

    def scores(self, k: int) -> Floats:
        """The posteriors, or else the prediction as one, or else zeros."""
        if self.proba is not None and not np.isnan(self.proba[:, 0]).any():
            return self.proba
        hard = (self.pred[:, None] == np.arange(k)).astype(float)
        return hard if self.proba is None else np.where(np.isnan(self.proba), hard, self.proba)

    def best_scores(self, k: int) -> Floats:
        """The ``expected`` chances, or else the scores."""
        if self.expected is None:
            return self.scores(k)
        return np.where(np.isnan(self.expected), self.scores(k), self.expected)

    @property
    def is_answered(self) -> Bools:
        is_labelled = self.input("label")[1]
        return is_labelled if self.answers is None else is_labelled | self.answers.astype(bool)

    def of_label(self, column: int) -> Self:
        """Multi-label records, as two-class ones."""
        return replace(
            self,
            pred=self.pred[:, column],
            proba=_both(self.proba, column),
            expected=_both(self.expected, column),
        )

    def where(self, wanted: Bools) -> Self:
        return self if wanted.all() else self[wanted]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        columns = (getattr(self, field.name) for field in fields(self))
        parts: list[Any] = [None if column is None else _part(column, rows) for column in columns]
        return type(self)(*parts)

    def without(self, rows: list[int]) -> Self:
        return self[np.delete(np.arange(len(self)), rows)]

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> Self:
        if len(parts) == 1:
            return replace(parts[0])  # type: ignore[return-value]
        columns: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            found = [getattr(part, name) for part in parts]
            like = next((column for column in found if column is not None), None)
            if isinstance(like, Segments):
                columns[name] = Segments.joined(found)
            elif like is not None:
                columns[name] = np.concatenate(
                    [
                        _absent(like, len(part)) if column is None else column
                        for part, column in zip(parts, found, strict=True)
                    ]
                )
        return cls(**columns)

    def input(self, name: InputName, k: int = 0) -> tuple[Array, Bools]:
        """An input's values, and which records have it."""
        values = self.scores(k) if name == "scores" else getattr(self, name)
        if values is None:
            return np.empty((len(self), 0)), np.zeros(len(self), dtype=bool)
        return values, values >= 0 if values.ndim == 1 else ~np.isnan(values[:, 0])


def _both(matrix: Floats | None, column: int) -> Floats | None:
    """The chances without a label and with it, column by column."""
    return None if matrix is None else np.stack([1 - matrix[:, column], matrix[:, column]]).T


def _part(column: Any, rows: slice | Bools | Ints) -> Any:
    """A matrix that is stored column by column stays so. That is the fast layout for tallying."""
    if (
        isinstance(rows, slice)
        or getattr(column, "ndim", 1) == 1
        or column.strides[0] > column.itemsize
    ):
        return column[rows]
    return column.T.take(np.arange(len(column))[rows], axis=1).T


def _absent(like: Array, n: int) -> Array:
    return np.full((n, *like.shape[1:]), {"f": np.nan, "i": -1}.get(like.dtype.kind), like.dtype)


class LabelRows(NamedTuple):
    """Labelled records, with the fields that their segments were by."""

    batch: Batch
    fields: tuple[str, ...]
