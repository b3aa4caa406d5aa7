"""The one form in which the monitor holds labels, in memory and on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._data.answers import RecordAnswers
from monitor._data.batch import Batch, Records, scores_of
from monitor._data.names import ABSENT, spelt
from monitor._data.rows import RowIndex

NO_PANE = np.iinfo(np.int64).min
"""The pane of a record from before the windows started afresh."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelRows(Records):
    """Records as they were counted, with any answers. One that waits for a label has none yet."""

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

    @classmethod
    def of(cls, batch: Batch, segment_by: tuple[str, ...], **counted: Any) -> Self:
        """Make rows of a batch, with the columns that counting it gave."""
        return cls(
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
        return self.segment_by, *(x if x is None else x.shape[1:] for x in columns)

    def spelt_ids(self) -> list[str | None]:
        return [None] * len(self) if self.ids is None else spelt(self.ids)

    def all_answers(self) -> list[RecordAnswers]:
        """A copy of each record's answers, whether or not they are a lone label."""
        answers = repeat(None) if self.answers is None else self.answers
        return list(map(RecordAnswers.of, self.label.tolist(), answers))

    def with_answers(self, answers: Sequence[RecordAnswers]) -> Self:
        labels, others = zip(*(each.columns for each in answers), strict=True)
        column = np.fromiter(others, object) if any(others) else None
        return replace(self, label=np.array(labels), answers=column)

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
