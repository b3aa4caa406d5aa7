"""The one form in which the monitor holds labels, in memory and on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._data.answers import RecordAnswers
from monitor._data.basis import Basis
from monitor._data.batch import OTHER, Batch, Records, Segments, scores_of
from monitor._data.names import ABSENT, spelt
from monitor._data.rows import RowIndex

NO_PANE = np.iinfo(np.int64).min
"""The pane of a record from before the windows started afresh."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelRows(Records):
    """Records as they were counted, with any answers. One that waits for a label has none yet."""

    basis: Basis
    """The stream's, when the records were counted. Classes are positions among its own."""
    label: Ints
    weight: Floats
    """1 over the chance of being labelled. At 0, a label does not count."""
    pane: Ints
    slot: Ints | None = None
    """Where the windows counted each record."""
    version: Array | None = None
    """The name of each record's model version."""
    expected: Floats | None = None
    """Each class's chance at the stream's own mix. It is NaN for a record that is in no period."""
    labelled_at: Ints | None = None
    """The wall time of the latest answer, once the row is stored."""
    is_detached: Bools | None = None
    """Whether the record is counted nowhere, as after a restore. If it comes again, it takes the
    row's answers and its chance."""

    @classmethod
    def of(cls, batch: Batch, basis: Basis, segment_by: tuple[str, ...], **counted: Any) -> Self:
        """Make rows of a batch, with the columns that counting it gave."""
        return cls(
            basis=basis,
            ts=batch.ts,
            pred=batch.pred,
            proba=batch.proba,
            features=batch.features,
            segments=batch.segments and replace(batch.segments, fields=segment_by),
            ids=batch.ids,
            amount=batch.amount,
            label=np.full(len(batch), ABSENT) if batch.label is None else batch.label,
            answers=batch.answers,
            weight=batch.weights,
            **counted,
        )

    @property
    def segment_by(self) -> tuple[str, ...]:
        return self.segments.fields if self.segments else ()

    @property
    def shape(self) -> tuple[object, ...]:
        """What two sets of rows must have in common to be joined."""
        columns = (self.slot, self.amount, self.proba, self.features, self.expected)
        return self.basis, self.segment_by, *(x if x is None else x.shape[1:] for x in columns)

    def spelt_ids(self) -> list[str | None]:
        return [None] * len(self) if self.ids is None else spelt(self.ids)

    def all_answers(self) -> list[RecordAnswers]:
        """A copy of each record's answers, whether or not they are a lone label."""
        answers = repeat(None) if self.answers is None else self.answers
        times = repeat(0) if self.labelled_at is None else self.labelled_at.tolist()
        return list(map(RecordAnswers.of, self.label.tolist(), answers, times))

    def with_answers(self, answers: Sequence[RecordAnswers]) -> Self:
        labels, others = zip(*(each.columns for each in answers), strict=True)
        column = np.fromiter(others, object) if any(others) else None
        return replace(self, label=np.array(labels), answers=column)

    def detached(self) -> Self:
        """The same rows, counted in no window or period."""
        return replace(
            self,
            pane=np.full(len(self), NO_PANE),
            expected=None if self.expected is None else np.full_like(self.expected, np.nan),
            is_detached=np.ones(len(self), dtype=bool),
        )

    def under(self, basis: Basis) -> Self | None:
        """The same rows with another basis's classes, if those mean the same."""
        if self.basis == basis:
            return self
        if not self.basis.is_like(basis):
            return None
        old = self.basis.index
        sources = np.array(
            [old.classes.index(x) if x in old.classes else -1 for x in basis.classes]
        )

        def columns(matrix: Array | None, absent: float) -> Any:
            return None if matrix is None else np.where(sources >= 0, matrix[:, sources], absent)

        pred = self.pred
        if basis.is_multi_label:
            pred = columns(pred, ABSENT)
        else:
            pred = np.where(pred >= 0, np.argsort(sources)[pred], pred)
        answers: list[Any] = [each.translated(old, basis.index) for each in self.all_answers()]
        return replace(
            self,
            basis=basis,
            pred=pred,
            proba=columns(self.proba, np.nan),
            expected=None,
            amount=self.amount if self.basis.weight_by == basis.weight_by else None,
        ).with_answers(answers)

    def segmented_by(self, fields: tuple[str, ...]) -> Self:
        """The same rows with segments by these fields. One that they lack has the value OTHER."""
        if self.segment_by == fields:
            return self
        old = self.segments or Segments(np.zeros(len(self), dtype=np.int64), [()])
        named = (dict(zip(old.fields, key, strict=True)) for key in old.keys)
        keys = [tuple(values.get(field, OTHER) for field in fields) for values in named]
        return replace(self, segments=Segments(old.codes, keys, fields) if fields else None)

    def in_periods(self) -> Bools:
        if self.expected is None:
            return np.zeros(len(self), dtype=bool)
        return ~np.isnan(self.expected[:, 0])

    def predictions(self, index: RowIndex) -> Ints:
        """By record and problem."""
        return self.pred.reshape(len(self), index.problems)

    def scores(self, index: RowIndex) -> Floats:
        """By record, problem and its class."""
        proba = None if self.proba is None else index.chances(self.proba)
        return scores_of(self.predictions(index), proba, index.k)

    def best_scores(self, index: RowIndex) -> Floats:
        """The ``expected`` chances in that shape, or else the scores."""
        if self.expected is None:
            return self.scores(index)
        expected = index.chances(self.expected)
        return np.where(np.isnan(expected), self.scores(index), expected)
