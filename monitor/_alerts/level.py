"""Learns each signal's recent level, spread, skew and burstiness from the stream itself."""

from dataclasses import dataclass

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.arrays import clip

# The level is a mean over at most this many records, or panes where that is more.
_MEMORY_RECORDS, _MEMORY_PANES = 100_000, 30
_WARM_UP_RECORDS, _WARM_UP_PANES = 1000, 4
# Records at 0 and at 1 that are imagined, so that a signal which has never varied still may.
_IMAGINED = 1.0
# Burstiness is measured on panes, and on blocks about as long as a detection takes.
_BLOCK_RECORDS = 2000
_BURST_MEMORY = 300
# An excess of variance is ignored below the first of these z-scores, and believed above the other.
_DOUBTFUL, _CERTAIN = 2.0, 3.5
# One step must not pass for burstiness, so a sample counts for at most three standard deviations.
_LARGEST_SAMPLE = 9.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """A pane against the level before it. Arrays have a row a slot and a column a signal."""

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


class Level:
    def __init__(self, slots: int, signals: int) -> None:
        self.weight, self.mean = np.zeros((slots, 1)), np.zeros((slots, signals))
        self.panes = np.zeros((slots, 1))
        self.powers, self.powers_weight = np.zeros((slots, 3, signals)), np.zeros((slots, 1, 1))
        self.block_records = np.zeros((slots, 1))
        self.block, self.last_block = np.zeros((slots, signals)), np.full((slots, signals), np.nan)
        # For panes, then for blocks: the sum of squared z-scores, and how many there were.
        self.squares, self.samples = np.zeros((slots, 2, signals)), np.zeros((slots, 2, 1))
        self.burstiness = np.ones((slots, signals))

    def update(self, slots: Ints | slice, records: Floats, sums: Floats) -> Comparison:
        """``sums`` holds the pane's sums of each signal's first three powers."""
        n, weight, level = records[:, None], self.weight[slots].copy(), self.mean[slots].copy()
        known = weight > 0
        powers, total = self.powers[slots] + sums, self.powers_weight[slots] + n[..., None]
        # Before the pane is added, for then a large step would hide itself in the variance.
        before, count = self.powers[slots], self.powers_weight[slots]
        if not known.all():
            before = np.where(known[..., None], before, powers)
            count = np.where(known[..., None], count, total)
        first, second, third = ((before + _IMAGINED) / (count + 2 * _IMAGINED)).transpose(1, 0, 2)
        variance = second - first**2
        excess, own_error = sums[:, 0] / n - level, 1 + n / np.maximum(weight, 1e-9)
        ready = (weight >= _WARM_UP_RECORDS) & (self.panes[slots] >= _WARM_UP_PANES)
        comparison = Comparison(
            ready[:, 0],
            n,
            level,
            excess,
            variance,
            third - first * (2 * variance + second),
            self.burstiness[slots] * own_error,
        )
        self._learn_bursts(slots, n, known, known * excess * np.sqrt(n / (variance * own_error)))
        memory = np.maximum(_MEMORY_RECORDS, _MEMORY_PANES * n)
        self.mean[slots] = level + excess * n / (weight + n)
        self.weight[slots] = np.minimum(weight + n, memory)
        kept = np.minimum(memory[..., None] / total, 1)
        self.powers[slots], self.powers_weight[slots] = powers * kept, total * kept
        self.panes[slots] += 1
        return comparison

    def _learn_bursts(self, slots: Ints | slice, n: Floats, known: Bools, z: Floats) -> None:
        self.block[slots] += z * np.sqrt(n)
        self.block_records[slots] += known * n
        largest = np.where(self.panes[slots] < _WARM_UP_PANES, np.inf, _LARGEST_SAMPLE)
        self.squares[slots, 0] += np.minimum(z**2, largest * self.burstiness[slots])
        self.samples[slots, 0] += known
        full = self.block_records[slots, 0] >= _BLOCK_RECORDS
        if full.all():
            self._close_blocks(slots)  # a slice is much quicker than a list of rows
        elif full.any():
            self._close_blocks(np.arange(len(self.weight))[slots][full])

    def _close_blocks(self, slots: Ints | slice) -> None:
        # A block counts one block late, so that a change which is being detected is not in it.
        waiting = ~np.isnan(self.last_block[slots, :1])
        sample = np.minimum(self.last_block[slots], _LARGEST_SAMPLE * self.burstiness[slots])
        self.squares[slots, 1] += np.where(waiting, sample, 0)
        self.samples[slots, 1] += waiting
        self.last_block[slots] = self.block[slots] ** 2 / self.block_records[slots]
        self.block[slots], self.block_records[slots] = 0, 0
        samples = np.maximum(self.samples[slots], 1)
        mean, kept = self.squares[slots] / samples, np.minimum(_BURST_MEMORY / samples, 1)
        self.squares[slots] *= kept
        self.samples[slots] *= kept
        surprise = (np.cbrt(mean) - 1 + 2 / (9 * samples)) * np.sqrt(
            4.5 * samples
        )  # Wilson-Hilferty
        belief = clip((surprise - _DOUBTFUL) / (_CERTAIN - _DOUBTFUL), 0, 1)
        # A variance from few samples is uncertain, as in Student's t at a z-score of about 4.5.
        doubt = np.minimum(np.expm1(20 / samples) * samples / 20, 4)
        self.burstiness[slots] = (1 + belief * np.maximum(mean * doubt - 1, 0)).max(axis=1)

    def restart(self, slots: Ints) -> None:
        """After a change the level is learnt again. What is known of the spread is kept."""
        self.weight[slots] = 0
        kept = np.minimum(_BLOCK_RECORDS / self.powers_weight[slots], 1)
        self.powers[slots] *= kept
        self.powers_weight[slots] *= kept

    def forget(self, slots: list[int]) -> None:
        for name, fresh in vars(Level(1, self.mean.shape[1])).items():
            getattr(self, name)[slots] = fresh
