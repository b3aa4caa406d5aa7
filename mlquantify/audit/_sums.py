"""All that a correction needs of some labels, as sums that add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from mlquantify.typing import Floats, Ints


class Move(NamedTuple):
    """Weighted sums of a change to each score: alone, and times itself, the score and the
    residual."""

    change: Floats
    square: Floats
    by_score: Floats
    by_residual: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums over labelled records. A residual is the one-hot label less the score, and
    all but ``total`` have a last axis for the classes."""

    total: Floats
    residual: Floats
    score: Floats
    residual_square: Floats
    product: Floats
    score_square: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        k = rows.shape[-1] // 5
        return cls(rows[..., :1], *(rows[..., 1 + i * k : 1 + (i + 1) * k] for i in range(5)))

    @property
    def rows(self) -> Floats:
        return np.concatenate(list(vars(self).values()), axis=-1)

    @property
    def doubt(self) -> Floats:
        """What ``residual_square`` would be on average if the scores were calibrated."""
        return np.maximum(self.score - self.score_square, 0)

    def moved(self, move: Move) -> Self:
        return type(self)(
            total=self.total,
            residual=self.residual - move.change,
            score=self.score + move.change,
            residual_square=self.residual_square - 2 * move.by_residual + move.square,
            product=self.product + move.by_residual - move.by_score - move.square,
            score_square=self.score_square + 2 * move.by_score + move.square,
        )

    def along(self, offset: Floats, slope: Floats) -> Move:
        """The move for a change of ``offset + slope * score``."""
        change = offset * self.total + slope * self.score
        by_score = offset * self.score + slope * self.score_square
        by_residual = offset * self.residual + slope * self.product
        return Move(change, offset * change + slope * by_score, by_score, by_residual)


_COUNTS = 3


@dataclass(frozen=True, eq=False)
class LabelSums:
    """Sums of any number of sets of labels. ``rows`` has the sets in its leading axes, and adds.

    A label's *weight* is 1 over its record's chance of being labelled, and its *mass* is that times
    the record's amount, which is 1 for shares by count.
    """

    rows: Floats

    @staticmethod
    def width(n_classes: int) -> int:
        return _COUNTS + 3 * (1 + 5 * n_classes)

    @classmethod
    def of(
        cls,
        scores: Floats,
        labels: Ints | Floats,
        weights: Floats | None = None,
        amounts: Floats | None = None,
        times: Floats | None = None,
        groups: Ints | None = None,
        n_groups: int = 1,
    ) -> Self:
        """Sums labels into a set for each of ``n_groups``. A label is a position among the scores'
        columns, or a row like the scores'."""
        n, k = scores.shape
        ones = np.ones(n)
        weights = ones if weights is None else weights
        amounts = ones if amounts is None else amounts
        mass = weights * amounts
        score = np.ascontiguousarray(scores.T)
        residual = (labels.T if labels.ndim == 2 else labels == np.arange(k)[:, None]) - score
        terms = np.vstack([ones, residual, score, residual**2, residual * score, score**2])
        counts = np.vstack([ones, weights, mass * (0 if times is None else times)])

        def summed(columns: Floats, factors: Floats) -> Floats:
            if groups is None or n_groups == 1:
                return (columns @ factors)[None]
            return sparse.csc_array((factors, groups, np.arange(n + 1)), (n_groups, n)) @ columns.T

        moments = (
            summed(terms, factors) for factors in (mass, mass * (mass - amounts), mass * amounts)
        )
        return cls(np.hstack([summed(counts, ones), *moments]))

    @classmethod
    def from_parts(
        cls,
        labels: Floats,
        records: Floats,
        time: Floats,
        once: Moments,
        twice: Moments,
        by_amount: Moments,
    ) -> Self:
        parts = [labels, records, time, once.rows, twice.rows - by_amount.rows, by_amount.rows]
        return cls(np.concatenate(parts, axis=-1))

    def __getitem__(self, sets: Any) -> Self:
        return type(self)(self.rows[sets])

    @property
    def labels(self) -> Floats:
        return self.rows[..., 0:1]

    @property
    def records(self) -> Floats:
        """The sum of the weights: how many records the labels stand for."""
        return self.rows[..., 1:2]

    @property
    def time(self) -> Floats:
        """The sum of the times, by mass."""
        return self.rows[..., 2:3]

    @property
    def once(self) -> Moments:
        """The moments weighted by mass."""
        return Moments.of(self._block(0))

    @property
    def twice(self) -> Moments:
        """The moments weighted by the square of the mass."""
        return Moments.of(self._block(1) + self._block(2))

    @property
    def own(self) -> Moments:
        """The moments weighted by mass times amount."""
        return Moments.of(self._block(2))

    @property
    def moments(self) -> tuple[Moments, Moments, Moments]:
        return self.once, self.unlabelled, self.own

    @property
    def unlabelled(self) -> Moments:
        """The moments weighted by ``amount² * weight * (weight - 1)``, a label's part in a total's
        variance. That is 0 for a record that was sure to be labelled. It is summed as such, since
        beside a huge amount a difference would have no digits left."""
        return Moments.of(self._block(1))

    def expanded(self, factors: Floats) -> Self:
        """Multiplies each set's weights by its factor, as where only a part was answered."""
        size = (self.rows.shape[-1] - _COUNTS) // 3
        powers = np.repeat([0, 1, 1, 1, 2, 1], [1, 1, 1, size, size, size])
        factors = np.asarray(factors)[..., None]
        factor_powers = np.concatenate([np.ones_like(factors), factors, factors**2], axis=-1)
        scaled = type(self)(self.rows * factor_powers[..., powers])
        scaled._block(1)[:] += factors * (factors - 1) * self._block(2)
        return scaled

    def moved(self, moves: Sequence[Move]) -> Self:
        """The sums for other scores. There is a move for each of :attr:`moments`."""
        moments = (
            before.moved(move).rows for before, move in zip(self.moments, moves, strict=True)
        )
        return type(self)(np.concatenate([self.rows[..., :_COUNTS], *moments], axis=-1))

    def _block(self, number: int) -> Floats:
        size = (self.rows.shape[-1] - _COUNTS) // 3
        return self.rows[..., _COUNTS + number * size : _COUNTS + (number + 1) * size]
