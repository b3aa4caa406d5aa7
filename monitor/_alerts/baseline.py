"""The mix that each segment is compared with."""

import numpy as np

from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.arrays import clip
from monitor._alerts.tolerances import class_positions
from monitor._config.alerts import AlertsConfig
from monitor._model.model import Model, SegmentReference
from monitor._records.batch import SegmentKey


class Baselines:
    """A row for each slot. A baseline that is still being learnt is NaN."""

    def __init__(self, model: Model, config: AlertsConfig, slots: int, panes: int) -> None:
        shape = (slots, len(model.classes))
        self._panes, self._steps_needed = panes, (config.learn_windows - 1) * panes + 1
        self._mix, self._variance = np.full(shape[1], np.nan), np.zeros(shape[1])
        if isinstance(config.baseline, dict):
            self._mix[:] = 0
            positions = class_positions(model.schema, config.baseline, "baseline")
            self._mix[positions] = list(config.baseline.values())
        elif config.baseline == "reference":
            self._mix, self._variance = model.mix, model.mix * (1 - model.mix) / sum(model.counts)
        self._follows_reference = config.baseline == "reference"
        self.centre, self.variance = np.empty(shape), np.empty(shape)
        self.measured = np.empty(slots, dtype=bool)
        """Whether the baseline is itself an estimate, and so shares the estimates' bias."""
        self.carried = np.empty(slots, dtype=bool)
        """Whether it was measured by another model or method, whose bias is another."""
        self.waiting: dict[SegmentKey, tuple[Floats, Floats]] = {}
        """Carried baselines, with their variances, whose segments have not come again yet."""
        self.sums, self.steps = np.empty((slots, 2, shape[1])), np.empty(slots, dtype=int)
        self.forget(list(range(slots)))

    def forget(self, slots: list[int]) -> None:
        self.centre[slots], self.variance[slots] = self._mix, self._variance
        self.measured[slots], self.sums[slots], self.steps[slots] = False, 0, 0
        self.carried[slots] = False

    def claim(self, slots: Ints, segments: list[SegmentKey]) -> None:
        for slot, segment in zip(slots.tolist(), segments, strict=True) if self.waiting else ():
            if found := self.waiting.pop(segment, None):
                self.set(np.array([slot]), *found)
                self.carried[slot] = True

    def adopt(self, slots: Ints, references: list[SegmentReference | None]) -> None:
        """A segment with its own reference starts from that reference's mix."""
        if not self._follows_reference:
            return
        for slot, reference in zip(slots.tolist(), references, strict=False):
            if reference and not self.measured[slot]:
                mix = np.array(reference.counts) / (labels := sum(reference.counts))
                self.centre[slot], self.variance[slot] = mix, mix * (1 - mix) / labels

    def shares(self, slots: Ints) -> Floats:
        clipped = clip(self.centre[slots], 0, 1)
        return clipped / clipped.sum(axis=1, keepdims=True)

    def learn(self, slots: Ints, found: Uncertainty) -> None:
        """Averages a segment's first ``learn_windows`` windows that do not overlap."""
        learning = np.isnan(self.centre[slots, 0]) & ~np.isnan(found.centre[:, 0])
        if not learning.any():
            return
        slots, found = slots[learning], found[learning]
        apart = self.steps[slots] % self._panes == 0
        self.sums[slots[apart]] += np.stack([found.centre, rate_variance(found)], axis=1)[apart]
        self.steps[slots] += 1
        done = slots[self.steps[slots] >= self._steps_needed]
        windows = self._steps_needed // self._panes + (self._panes > 1)
        self.set(done, self.sums[done, 0] / windows, self.sums[done, 1] / windows**2)

    def set(self, slots: Ints, centre: Floats, variance: Floats) -> None:
        self.centre[slots], self.variance[slots], self.measured[slots] = centre, variance, True
        self.carried[slots] = False


def rate_variance(found: Uncertainty) -> Floats:
    """How much a window's estimate varies around the stream's underlying rate."""
    share = found.shares
    return found.window_variance(share) + share * (1 - share) / found.records
