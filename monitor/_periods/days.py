"""The sums that periods are solved from: by day, and by segment or hour."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.state import State, TrackedDict
from monitor._data.basis import Basis
from monitor._data.batch import Segment
from monitor._data.cells import Cells, Table
from monitor._data.label_rows import LabelRows
from monitor._data.rows import WHOLE, RowIndex
from monitor._labels.sums import BucketSums
from monitor._plan.layout import RECORDS, WEIGHT
from monitor._plan.plan import Version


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
    def columns(rows: LabelRows, is_chosen: Bools, index: RowIndex) -> Floats:
        """What each record adds, for each problem."""
        assert rows.expected is not None
        scores = index.chances(rows.expected).reshape(-1, index.k)
        columns = np.empty((Guesses.width(index.k), len(scores)))
        guesses = Guesses.of(columns.T)
        guesses.records[:] = 1
        guesses.chosen[:] = is_chosen.repeat(index.problems)
        guesses.weight[:] = 1
        guesses.scores[:] = scores
        guesses.score_squares[:] = scores**2
        guesses.predicted[:] = (rows.pred.ravel() == np.arange(index.k)[:, None]).T
        guesses.predicted_scores[:] = guesses.predicted * guesses.scores
        guesses.sureness[:] = guesses.score_squares.sum(axis=1)
        guesses.sureness_square[:] = guesses.sureness**2
        if rows.amount is not None:
            columns[2:] *= rows.amount.repeat(index.problems)
        return columns.T

    @classmethod
    def of(cls, sums: Floats) -> Self:
        return cls(*np.moveaxis(sums[..., :5], -1, 0), *np.split(sums[..., 5:], 4, axis=-1))

    @classmethod
    def of_outcomes(cls, sums: Floats) -> Floats:
        """Sums with twice the classes, in which only the counts and the scores are filled in."""
        guesses = cls.of(sums)
        missed = np.maximum(guesses.scores - guesses.predicted_scores, 0)
        unused = np.zeros_like(sums[..., 5:], shape=(*sums.shape[:-1], 6 * missed.shape[-1]))
        return np.concatenate([sums[..., :5], guesses.predicted_scores, missed, unused], axis=-1)


class ModelTally(msgspec.Struct, frozen=True):
    """What one model made of a day's records. After the records come the blocks, in order."""

    fingerprint: str
    version: str
    blocks: dict[str, int]
    """Each one's width, under the first of the model's methods that reads it."""
    rows: Ints
    sums: Floats

    @property
    def cells(self) -> Cells:
        return Cells(self.rows, self.sums)

    @property
    def starts(self) -> dict[str, int]:
        """The first column of each block."""
        return dict(zip(self.blocks, accumulate(self.blocks.values(), initial=1), strict=False))

    def with_cells(self, cells: Cells) -> "ModelTally":
        return msgspec.structs.replace(self, rows=cells.rows, sums=cells.sums)


class KeptColumns:
    """The columns of a stream's tallies that days keep for one model: those of its methods."""

    def __init__(self, version: Version, start: int) -> None:
        """``start`` is where the model's stretch starts."""
        self._version = version
        stretch = version.stretch
        places: list[dict[str, slice]] = [{} for _ in version.model.problems]
        for problem, model in enumerate(version.model.problems):
            for name, method in model.methods.items():
                place = stretch.columns_of(problem, method)
                if place and place not in places[problem].values():
                    places[problem][name] = place
            if WEIGHT in stretch.blocks:
                places[problem][WEIGHT] = stretch.blocks[WEIGHT]
        self._blocks: dict[str, int] = {}
        for name, place in chain.from_iterable(x.items() for x in places):
            self._blocks[name] = max(self._blocks.get(name, 0), place.stop - place.start)
        edges = list(accumulate(self._blocks.values(), initial=1))
        self._sources = np.full((len(places), edges[-1]), -1)
        """For each problem, where each kept column comes from, if from anywhere."""
        self._sources[:, RECORDS] = start
        for sources, of_problem in zip(self._sources, places, strict=True):
            for name, at in zip(self._blocks, edges, strict=False):
                columns = np.r_[of_problem.get(name, slice(0))]
                sources[at : at + len(columns)] = start + columns

    def added(self, tallies: list[ModelTally], cells: Cells) -> list[ModelTally]:
        """A day's tallies, with this model's part of some more."""
        if not cells.sums[0, self._sources[0, RECORDS]]:
            return tallies
        sources = self._version.index.by_row(self._sources, len(cells.rows))
        new = Cells(cells.rows, np.take_along_axis(cells.sums, sources, axis=1) * (sources >= 0))
        made_by = (self._version.model.fingerprint, self._version.name, self._blocks)
        others = []
        for tally in tallies:
            if (tally.fingerprint, tally.version, tally.blocks) == made_by:
                new += tally.cells
            else:
                others.append(tally)
        return [*others, ModelTally(*made_by, new.rows, new.sums)]


class DaysState(State):
    """Its tables are by day. Their slots are its own, since they outlast the windows'."""

    segments: TrackedDict[Segment] = msgspec.field(default_factory=lambda: TrackedDict(Segment))
    counts: Table = msgspec.field(default_factory=Table)
    """By slot, since they are the same for every problem."""
    tallies: TrackedDict[list[ModelTally]] = msgspec.field(
        default_factory=lambda: TrackedDict(list[ModelTally])
    )
    guesses: Table = msgspec.field(default_factory=Table)
    guesses_by_hour: Table = msgspec.field(default_factory=Table)
    """Of the whole stream, with the hours of the day for slots."""
    folded_by_hour: Table = msgspec.field(default_factory=Table)
    """The count and the weight of the labels that are folded, in the same way."""
    version_slots: dict[str, int] = {}
    """Each model version has one in the guesses and the label sums, after all the segments'."""
    raw: set[tuple[int, int]] = set()
    """The days and problems with records whose scores nothing had calibrated."""
    presolved: Table = msgspec.field(default_factory=Table)
    """The days that have estimates in place of tallies."""


@dataclass(frozen=True, eq=False)
class Days:
    """The sums under one basis, as they stood. It is never changed, so any thread may read it."""

    basis: Basis
    segments: Mapping[int, Segment]
    counts: Mapping[int, Cells]
    tallies: Mapping[int, list[ModelTally]]
    guesses: Mapping[int, Cells]
    guesses_by_hour: Mapping[int, Cells]
    labels: BucketSums
    outcomes: BucketSums
    labels_by_hour: Mapping[int, Cells]
    version_slots: Mapping[str, int]
    raw: frozenset[tuple[int, int]]
    presolved: Mapping[int, Cells]
    doubted: frozenset[int]
    """The problems whose gold labels do not count."""

    @property
    def index(self) -> RowIndex:
        return self.basis.index

    def records(self, span: range) -> int:
        return round(sum(self.counts[day].sums[WHOLE, RECORDS] for day in self.within(span)))

    def within(self, span: range) -> list[int]:
        return [day for day in span if day in self.counts]

    def slots(self, span: range) -> Ints:
        return np.unique(np.concatenate([self.counts[day].rows for day in self.within(span)]))

    def tallies_within(self, span: range) -> list[ModelTally]:
        return [tally for day in self.within(span) for tally in self.tallies.get(day, ())]
