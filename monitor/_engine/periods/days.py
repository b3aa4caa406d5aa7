"""The sums that periods are solved from: by day, and by segment or hour."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._base.state import State
from monitor._data.batch import Batch, SegmentKey
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import Cells, Shelf, Table
from monitor._engine.tally.layout import RECORDS, WEIGHT

Segment = tuple[tuple[str, ...], SegmentKey]
"""Its fields and their values. The whole stream has none."""


class Counts(NamedTuple):
    records: Floats
    rejected: Floats
    unanswered: Floats
    weight: Floats


class Guesses(NamedTuple):
    """Sums over the records that could have been labelled. Tallies from clients could not."""

    records: Floats
    chosen: Floats
    weight: Floats
    sureness: Floats
    sureness_square: Floats
    """Sureness is the sum of a record's squared scores. These and the rest count by amount."""
    scores: Floats
    """Each record's ``expected`` chances."""
    score_squares: Floats
    predicted: Floats
    predicted_scores: Floats
    """The records that were given each class, and their chances of it."""

    @staticmethod
    def width(k: int) -> int:
        return 5 + 4 * k

    @staticmethod
    def rows(batch: Batch) -> Floats:
        assert batch.expected is not None
        scores = batch.expected.T
        rows = np.empty((Guesses.width(len(scores)), len(batch)))
        own = Guesses.of(rows.T)
        own.records[:] = 1
        own.chosen[:] = 0 if batch.rank is None else batch.rank < 1
        own.weight[:] = 1
        own.scores[:] = scores.T
        own.score_squares[:] = scores.T**2
        own.predicted[:] = (batch.pred == np.arange(len(scores))[:, None]).T
        own.predicted_scores[:] = own.predicted * own.scores
        own.sureness[:] = own.score_squares.sum(axis=1)
        own.sureness_square[:] = own.sureness**2
        if batch.amount is not None:
            rows[2:] *= batch.amount
        return rows.T

    @classmethod
    def of(cls, rows: Floats) -> Self:
        return cls(*np.moveaxis(rows[..., :5], -1, 0), *np.split(rows[..., 5:], 4, axis=-1))

    @classmethod
    def of_outcomes(cls, rows: Floats) -> Floats:
        """Rows with twice the classes, in which only the counts and the scores are filled in."""
        own = cls.of(rows)
        scores = [own.predicted_scores, np.maximum(own.scores - own.predicted_scores, 0)]
        return np.concatenate([rows[..., :5], *scores, *[0 * own.scores] * 6], axis=-1)


class ModelTally(msgspec.Struct, frozen=True):
    """What one model made of a day's records. After the records come the blocks, in order."""

    fingerprint: str
    version: str
    blocks: dict[str, int]
    """Each one's width, under the first of the model's methods that reads it."""
    slots: Ints
    rows: Floats

    def columns(self) -> Iterator[tuple[str, slice]]:
        at = 1
        for name, width in self.blocks.items():
            yield name, slice(at, at := at + width)


class Share(NamedTuple):
    """The columns of a stream's row that periods keep for one model."""

    plan: Plan
    blocks: dict[str, int]
    columns: Ints

    @classmethod
    def of(cls, plan: Plan, stretch: slice) -> Self:
        places: dict[str, slice] = {}
        for name, method in plan.model.methods.items():
            if (place := plan.layout.place_of(method)) and place not in places.values():
                places[name] = place
        if WEIGHT in plan.layout.blocks:
            places[WEIGHT] = plan.layout.blocks[WEIGHT]
        blocks = {name: place.stop - place.start for name, place in places.items()}
        return cls(plan, blocks, stretch.start + np.r_[(RECORDS, *places.values())])

    def added(self, tallies: list[ModelTally], cells: Cells) -> list[ModelTally]:
        own = Cells(cells.slots, cells.rows[:, self.columns])
        if not own.rows[0, RECORDS]:
            return tallies
        source = (self.plan.model.fingerprint, self.plan.version, self.blocks)
        others = []
        for tally in tallies:
            if (tally.fingerprint, tally.version, tally.blocks) == source:
                own += Cells(tally.slots, tally.rows)
            else:
                others.append(tally)
        return [*others, ModelTally(*source, own.slots, own.rows)]


class LabelTables(NamedTuple):
    """Sums of label rows, by day."""

    labels: Table
    by_hour: Table
    answers: Table
    outcomes: Table
    outcome_answers: Table


class DaysState(State):
    """Its tables are by day. Their slots are its own, since they outlast the windows'."""

    segments: dict[int, Segment]
    counts: Table = msgspec.field(default_factory=Table)
    tallies: Shelf[list[ModelTally]] = msgspec.field(
        default_factory=lambda: Shelf(list[ModelTally])
    )
    guesses: Table = msgspec.field(default_factory=Table)
    guesses_by_hour: Table = msgspec.field(default_factory=Table)
    """Of the whole stream, with the hours of the day for slots."""
    folded: Table = msgspec.field(default_factory=Table)
    folded_by_hour: Table = msgspec.field(default_factory=Table)
    folded_answers: Table = msgspec.field(default_factory=Table)
    folded_outcomes: Table = msgspec.field(default_factory=Table)
    folded_outcome_answers: Table = msgspec.field(default_factory=Table)
    """The sums of the label rows that are no longer kept."""
    version_slots: dict[str, int] = {}
    """Each model version has one in the guesses and the label sums, after all the segments'."""
    raw: set[int] = set()
    """The days with records whose scores nothing had calibrated."""
    presolved: Table = msgspec.field(default_factory=Table)
    """Days from a state of version 2, which kept their estimates and not their tallies."""

    @property
    def folded_tables(self) -> LabelTables:
        return LabelTables(
            self.folded,
            self.folded_by_hour,
            self.folded_answers,
            self.folded_outcomes,
            self.folded_outcome_answers,
        )

    @property
    def tables(self) -> list[Shelf[Any]]:
        return [x for x in msgspec.structs.astuple(self) if isinstance(x, Shelf)]


@dataclass(frozen=True, eq=False)
class Days:
    """The sums as they stood. It is never changed, so any thread may read it."""

    segments: Mapping[int, Segment]
    counts: Mapping[int, Cells]
    tallies: Mapping[int, list[ModelTally]]
    guesses: Mapping[int, Cells]
    guesses_by_hour: Mapping[int, Cells]
    labels: Mapping[int, Cells]
    labels_by_hour: Mapping[int, Cells]
    answers: Mapping[int, Cells]
    outcomes: Mapping[int, Cells]
    outcome_answers: Mapping[int, Cells]
    version_slots: Mapping[str, int]
    raw: frozenset[int]
    presolved: Mapping[int, Cells]

    def within(self, span: range) -> list[int]:
        return [day for day in span if day in self.counts]

    def slots(self, span: range) -> Ints:
        return np.unique(np.concatenate([self.counts[day].slots for day in self.within(span)]))


def stacked(table: Mapping[int, Cells], days: list[int], slots: Ints, width: int) -> Floats:
    none = np.zeros((len(slots), width))
    return np.stack([table[day].of(slots) if day in table else none for day in days])
