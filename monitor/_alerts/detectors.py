"""The statistics behind ``change``: each signal's recent level, and tests for a step from it.

The Shiryaev-Roberts statistic is the sum, over every possible onset, of the likelihood ratio for a
step there. With no change it grows on average by what is added at each pane. Adding the pane's part
of the false-alarm budget, and firing at 1, therefore keeps to it with no threshold to tune.
"""

from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.arrays import clip
from monitor._base.state import State

# The level is a mean over at most this many records, or panes where that is more.
_MEMORY_RECORDS = 100_000
_MEMORY_PANES = 30
_WARM_UP_RECORDS = 1000
_WARM_UP_PANES = 4
# Records at 0 and at 1 that are imagined, so that a signal which has never varied still may.
_IMAGINED = 1.0
# Burstiness is measured on panes, and on blocks about as long as a detection takes.
_BLOCK_RECORDS = 2000
_BURST_MEMORY = 300
# An excess of variance is ignored below the first of these z-scores, and believed above the other.
_DOUBTFUL = 2.0
_CERTAIN = 3.5
# One step must not pass for burstiness, so a sample counts for at most three standard deviations.
_LARGEST_SAMPLE = 9.0


@dataclass(frozen=True, eq=False)
class PaneAgainstLevel:
    """A pane against the level before it. Arrays are by row and signal."""

    ready: Bools
    records: Floats
    level: Floats
    excess: Floats
    """The pane's mean, less the level."""
    variance: Floats
    third_moment: Floats
    inflation: Floats
    """The variance of ``excess``, over what independent records and a known level would give."""

    @property
    def z(self) -> Floats:
        return self.excess * np.sqrt(self.records / (self.variance * self.inflation))


class Level(State):
    """Learns each signal's recent level, spread, skew and burstiness from the stream itself."""

    stepwise = True

    weight: Floats
    mean: Floats
    panes: Floats
    powers: Floats
    powers_weight: Floats
    block_records: Floats
    block: Floats
    last_block: Floats
    squares: Floats
    samples: Floats
    """For panes, then for blocks: the sum of squared z-scores, and how many there were."""
    burstiness: Floats

    @classmethod
    def fresh(cls, rows: int, signals: int) -> Self:
        def zeros(*shape: int) -> Floats:
            return np.zeros((rows, *shape))

        return cls(
            *(zeros(1), zeros(signals), zeros(1), zeros(3, signals), zeros(1, 1), zeros(1)),
            *(zeros(signals), zeros(signals) + np.nan, zeros(2, signals), zeros(2, 1)),
            zeros(signals) + 1,
        )

    def update(
        self,
        rows: Ints | slice,
        records: Floats,
        sums: Floats,
        cycle: tuple[Floats, Floats] | None,
    ) -> PaneAgainstLevel:
        """Compare a pane with the level, and learn from it.

        ``sums`` holds the pane's sums of each signal's first three powers. With a ``cycle``, of
        what is expected now and the cycles behind that, the level is of the distance from it.
        """
        n = records[:, None]
        weight = self.weight[rows].copy()
        level = self.mean[rows].copy()
        known = weight > 0
        powers = self.powers[rows] + sums
        total = self.powers_weight[rows] + n[..., None]
        # Before the pane is added, for then a large step would hide itself in the variance.
        before = self.powers[rows]
        count = self.powers_weight[rows]
        if not known.all():
            before = np.where(known[..., None], before, powers)
            count = np.where(known[..., None], count, total)
        first, second, third = ((before + _IMAGINED) / (count + 2 * _IMAGINED)).transpose(1, 0, 2)
        variance = second - first**2
        excess = sums[:, 0] / n - level
        own_error = 1 + n / np.maximum(weight, 1e-9)
        expected: Any = 0
        if cycle:
            expected = cycle[0]
            excess = excess - cycle[0]
            own_error = own_error + 1 / cycle[1]
        ready = (weight >= _WARM_UP_RECORDS) & (self.panes[rows] >= _WARM_UP_PANES)
        comparison = PaneAgainstLevel(
            ready[:, 0],
            n,
            level + expected,
            excess,
            variance,
            third - first * (2 * variance + second),
            self.burstiness[rows] * own_error,
        )
        self._learn_bursts(rows, n, known, known * excess * np.sqrt(n / (variance * own_error)))
        memory = np.maximum(_MEMORY_RECORDS, _MEMORY_PANES * n)
        self.mean[rows] = level + excess * n / (weight + n)
        self.weight[rows] = np.minimum(weight + n, memory)
        kept = np.minimum(memory[..., None] / total, 1)
        self.powers[rows] = powers * kept
        self.powers_weight[rows] = total * kept
        self.panes[rows] += 1
        return comparison

    def _learn_bursts(self, rows: Ints | slice, n: Floats, known: Bools, z: Floats) -> None:
        self.block[rows] += z * np.sqrt(n)
        self.block_records[rows] += known * n
        largest = np.where(self.panes[rows] < _WARM_UP_PANES, np.inf, _LARGEST_SAMPLE)
        self.squares[rows, 0] += np.minimum(z**2, largest * self.burstiness[rows])
        self.samples[rows, 0] += known
        full = self.block_records[rows, 0] >= _BLOCK_RECORDS
        if full.all():
            self._close_blocks(rows)  # a slice is much quicker than a list of rows
        elif full.any():
            self._close_blocks(np.arange(len(self.weight))[rows][full])

    def _close_blocks(self, rows: Ints | slice) -> None:
        # A block counts one block late, so that a change which is being detected is not in it.
        waiting = ~np.isnan(self.last_block[rows, :1])
        sample = np.minimum(self.last_block[rows], _LARGEST_SAMPLE * self.burstiness[rows])
        self.squares[rows, 1] += np.where(waiting, sample, 0)
        self.samples[rows, 1] += waiting
        self.last_block[rows] = self.block[rows] ** 2 / self.block_records[rows]
        self.block[rows] = 0
        self.block_records[rows] = 0
        samples = np.maximum(self.samples[rows], 1)
        mean = self.squares[rows] / samples
        kept = np.minimum(_BURST_MEMORY / samples, 1)
        self.squares[rows] *= kept
        self.samples[rows] *= kept
        surprise = (np.cbrt(mean) - 1 + 2 / (9 * samples)) * np.sqrt(
            4.5 * samples
        )  # Wilson-Hilferty
        belief = clip((surprise - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL), 0, 1)
        # A variance from few samples is uncertain, as in Student's t at a z-score of about 4.5.
        doubt = np.minimum(np.expm1(20 / samples) * samples / 20, 4)
        self.burstiness[rows] = (1 + belief * np.maximum(mean * doubt - 1, 0)).max(axis=1)

    def restart(self, rows: Ints) -> None:
        """Learn the level again, after a change. What is known of the spread is kept."""
        self.weight[rows] = 0
        kept = np.minimum(_BLOCK_RECORDS / self.powers_weight[rows], 1)
        self.powers[rows] *= kept
        self.powers_weight[rows] *= kept

    def forget(self, rows: Ints) -> None:
        for name, fresh in msgspec.structs.asdict(Level.fresh(1, self.mean.shape[1])).items():
            getattr(self, name)[rows] = fresh


# The steps that are looked for, as multiples of the tolerance, and the budget that each gets.
_SIZES = np.array([2.0, 0.7])
_PORTIONS = np.array([0.93, 0.07])
# The statistic overshoots 1 when it fires, which leaves part of the budget unspent (Siegmund's
# correction). Most of that is taken back; the rest is left for shift and misfit.
_OVERSHOOT = 0.583
_MOST_OVERSHOOT = 4.0
_SPENT = 0.8
# A step of more than this tilt is found at once anyway, and its likelihood is less sure.
_STEEPEST = 1.5 * _SIZES / _SIZES[0]


class Detection(NamedTuple):
    signal: int
    onset: float
    level: float
    excess: float


class ShiryaevRoberts(State):
    """Arrays have the axes row, signal, direction and step size."""

    stepwise = True

    statistic: Floats
    cusum: Floats
    """Page's CUSUM of the same ratios. Where it last left 0 is the likeliest onset."""
    onset: Floats
    records: Floats
    excess: Floats

    @classmethod
    def fresh(cls, rows: int, signals: int) -> Self:
        return cls(*np.zeros((5, rows, signals, 2, len(_SIZES))))

    def update(
        self,
        rows: Ints | slice,
        pane: PaneAgainstLevel,
        tolerated: Floats,
        budget: Floats,
        start: int,
    ) -> Floats:
        """Each row's statistic. ``tolerated`` is the signed move of each signal that the
        tolerance amounts to, and ``budget`` is each direction's chance for one record."""
        variance = pane.variance[..., None, None]
        inflation = pane.inflation[..., None, None]
        n = pane.records[..., None, None]
        excess = pane.excess[..., None, None]
        tilt = clip(tolerated[..., None] * _SIZES / variance, -_STEEPEST, _STEEPEST)
        counted = n * pane.ready[:, None, None, None]
        effective = counted / inflation
        log_ratio = effective * (tilt * excess - _cumulant(tilt, pane))
        spread = np.abs(tilt) * np.sqrt(effective * variance)
        overshoot = np.exp(np.minimum(_OVERSHOOT * spread, log(_MOST_OVERSHOOT)))
        added = (_SPENT * budget[..., None] * _PORTIONS) * counted * overshoot
        statistic = (self.statistic[rows] + added) * np.exp(np.minimum(log_ratio, 300))
        self.statistic[rows] = np.minimum(statistic, 1e100)

        running = self.cusum[rows] > 0
        self.onset[rows] = np.where(running, self.onset[rows], start)
        self.records[rows] = running * self.records[rows] + n
        self.excess[rows] = running * self.excess[rows] + n * excess
        self.cusum[rows] = np.maximum(self.cusum[rows] + log_ratio, 0)
        return statistic.sum(axis=(1, 2, 3))

    def detection(self, row: int, level: Floats, signal: int | None = None) -> Detection:
        """The likeliest step, in one signal or in any."""
        evidence = self.cusum[row] + 1e-9 * np.log(self.statistic[row] + 1e-300)
        evidence[self.statistic[row] == 0] -= 1e6
        if signal is not None:
            evidence[np.arange(len(evidence)) != signal] = -np.inf
        at = (row, *np.unravel_index(evidence.argmax(), evidence.shape))
        excess = self.excess[at] / self.records[at]
        return Detection(int(at[1]), float(self.onset[at]), float(level[at[1]]), float(excess))

    def forget(self, rows: Ints) -> None:
        for values in msgspec.structs.astuple(self):
            values[rows] = 0


def _cumulant(tilt: Floats, pane: PaneAgainstLevel) -> Floats:
    """The cumulant function of the two-point distribution with the signal's variance and skew.

    It is exact for hard predictions, and keeps rare classes' bursts from looking impossible.
    """
    lean = clip(pane.third_moment / pane.variance, -1, 1)[..., None, None]
    width = np.sqrt(lean**2 + 4 * pane.variance[..., None, None])
    return tilt * (lean - width) / 2 + np.log1p((1 - lean / width) / 2 * np.expm1(tilt * width))


# river's detectors cannot be stored, so their inputs are, and they are rebuilt from those. To
# bound that, a detector starts again from the later half of its inputs at this many.
_MOST_INPUTS = 1000
# ADWIN's bound has a term that assumes values in [0, 1]. On this scale only its variance counts.
_ADWIN_SCALE = 1000.0


class RiverState(State):
    stepwise = True

    inputs: dict[tuple[int, int], list[float]] = {}
    """The two settings that each detector was made with, and then what it was fed."""


class RiverDetectors:
    """ADWIN or Page-Hinkley for each row and signal, fed each pane's z-score."""

    def __init__(self, name: str, state: RiverState) -> None:
        self._name = name
        self._live: dict[tuple[int, int], Any] = {}
        self.state = state

    def update(self, key: tuple[int, int], z: float, step: float, chance: float) -> bool:
        """Whether a change is found. ``step`` is the move to look for, ``chance`` the budget."""
        inputs = self.state.inputs.setdefault(key, [min(max(step, 0.05), 3), min(chance, 0.01)])
        if len(inputs) >= _MOST_INPUTS:
            del inputs[2 : _MOST_INPUTS // 2]
            self._live.pop(key, None)
        scale = _ADWIN_SCALE if self._name == "adwin" else 1
        if key not in self._live:
            self._live[key] = self._make(*inputs[:2])
            for earlier in inputs[2:]:
                self._live[key].update(scale * earlier)
        inputs.append(z)
        self._live[key].update(scale * z)
        return bool(self._live[key].drift_detected)

    def _make(self, step: float, chance: float) -> Any:
        from river import drift  # slow to import, and most streams do without

        if self._name == "adwin":
            return drift.ADWIN(min(20 * chance, 0.1), clock=1, min_window_length=2, grace_period=4)
        threshold = log(1 + step**2 / chance) / step
        return drift.PageHinkley(min_instances=4, delta=step / 2, threshold=threshold, alpha=1)

    def forget(self, rows: Ints) -> None:
        gone = set(rows.tolist())
        for key in [key for key in self.state.inputs if key[0] in gone]:
            del self.state.inputs[key]
            self._live.pop(key, None)
