"""The mix that each segment is compared with."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.plan import Plan
from monitor._errors import SettingError, listed
from monitor._model.methods import RECIPES
from monitor._model.model import SegmentReference
from monitor._records import Schema, SegmentKey
from monitor._state import State


def clip(values: Any, low: Any, high: Any) -> Floats:
    """On a pane's tiny arrays, ``np.clip`` takes several times as long as this."""
    return np.minimum(np.maximum(values, low), high)


def class_positions(schema: Schema, names: Iterable[str], setting: str) -> list[int]:
    for name in names:
        if schema.index[name] < 0:
            problem = f"the model has no class {name!r}, only {listed(schema.classes)}"
            raise SettingError(["alerts", setting, name], problem)
    return [schema.index[name] for name in names]


def given_mix(plan: Plan) -> Floats | None:
    """The baseline, where the config spells it out."""
    if not isinstance(given := plan.config.alerts.baseline, dict):
        return None
    mix = np.zeros(len(plan.model.classes))
    mix[class_positions(plan.model.schema, given, "baseline")] = list(given.values())
    return mix


class BaselinesState(State):
    """A row for each slot. A baseline that is still being learnt is NaN."""

    centre: Floats
    variance: Floats
    measured: Bools
    """Whether the baseline is itself an estimate, and so shares the estimates' bias."""
    carried: Bools
    """Whether it was measured by another model or method, whose bias is another."""
    sums: Floats
    steps: Ints
    waiting: dict[SegmentKey, tuple[Floats, Floats]] = {}
    """Carried baselines, with their variances, whose segments have not come again yet."""


class Baselines:
    def __init__(self, plan: Plan, slots: int) -> None:
        model, config, panes = plan.model, plan.config.alerts, plan.config.window.panes
        shape = (slots, len(model.classes))
        self._panes, self._steps_needed = panes, (config.learn_windows - 1) * panes + 1
        self._mix: Floats = np.full(shape[1], np.nan)
        self._variance: Floats = np.zeros(shape[1])
        self._follows_reference = (
            config.baseline == "reference" and RECIPES[plan.ranked[0]].corrects
        )
        if (given := given_mix(plan)) is not None:
            self._mix = given
        elif self._follows_reference:
            self._mix, self._variance = model.mix, model.pooled.known_mix.variance
        flags, sums = np.empty((2, slots), dtype=bool), np.empty((slots, 2, shape[1]))
        self.state = BaselinesState(
            np.empty(shape), np.empty(shape), flags[0], flags[1], sums, np.empty(slots, dtype=int)
        )
        self.forget(list(range(slots)))

    def forget(self, slots: list[int]) -> None:
        self.state.centre[slots], self.state.variance[slots] = self._mix, self._variance
        self.state.measured[slots], self.state.sums[slots], self.state.steps[slots] = False, 0, 0
        self.state.carried[slots] = False

    def carry(self, old: BaselinesState, keys: Mapping[int, SegmentKey], order: list[int]) -> None:
        """Baselines that were set or learnt describe the traffic, so they outlive the model.

        ``keys`` are the old slots' segments, or just the whole stream if they no longer apply.
        """
        slots = [slot for slot in np.flatnonzero(old.measured).tolist() if slot in keys]
        found = {key: pair for key, pair in old.waiting.items() if not key or len(keys) > 1}
        found |= {keys[slot]: (old.centre[slot], old.variance[slot]) for slot in slots}
        for key in sorted(found, key=len)[: len(old.measured)]:
            self.state.waiting[key] = (found[key][0][order], found[key][1][order])

    def claim(self, slots: Ints, segments: list[SegmentKey]) -> None:
        for slot, segment in (
            zip(slots.tolist(), segments, strict=True) if self.state.waiting else ()
        ):
            if found := self.state.waiting.pop(segment, None):
                self.set(np.array([slot]), *found)
                self.state.carried[slot] = True

    def adopt(self, slots: Ints, references: list[SegmentReference | None]) -> None:
        """A segment with its own reference starts from that reference's mix."""
        if not self._follows_reference:
            return
        for slot, reference in zip(slots.tolist(), references, strict=False):
            if reference and not self.state.measured[slot]:
                mix = reference.known_mix
                self.state.centre[slot], self.state.variance[slot] = mix.shares, mix.variance

    def shares(self, slots: Ints) -> Floats:
        clipped = clip(self.state.centre[slots], 0, 1)
        return clipped / clipped.sum(axis=1, keepdims=True)

    def learn(self, slots: Ints, found: Uncertainty) -> None:
        """Averages a segment's first ``learn_windows`` windows that do not overlap."""
        learning = np.isnan(self.state.centre[slots, 0]) & ~np.isnan(found.centre[:, 0])
        if not learning.any():
            return
        slots, found = slots[learning], found[learning]
        apart = self.state.steps[slots] % self._panes == 0
        self.state.sums[slots[apart]] += np.stack([found.centre, rate_variance(found)], axis=1)[
            apart
        ]
        self.state.steps[slots] += 1
        done = slots[self.state.steps[slots] >= self._steps_needed]
        windows = self._steps_needed // self._panes + (self._panes > 1)
        self.set(done, self.state.sums[done, 0] / windows, self.state.sums[done, 1] / windows**2)

    def set(self, slots: Ints, centre: Floats, variance: Floats) -> None:
        self.state.centre[slots], self.state.variance[slots], self.state.measured[slots] = (
            centre,
            variance,
            True,
        )
        self.state.carried[slots] = False


def rate_variance(found: Uncertainty) -> Floats:
    """How much a window's estimate varies around the stream's underlying rate."""
    share = found.shares
    return found.window_variance(share) + share * (1 - share) / found.records
