"""The mix that each segment is compared with."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import State
from monitor._config.stream import AlertsConfig, ClassAlerts
from monitor._data.batch import SegmentKey
from monitor._data.schema import Schema
from monitor._engine.alerts.season import Phase, Season
from monitor._engine.plan import Plan, class_positions
from monitor._engine.tally.cells import Table
from monitor._model.methods import RECIPES
from monitor._model.model import SegmentReference


def clip(values: Any, low: Any, high: Any) -> Floats:
    """On a pane's tiny arrays, ``np.clip`` takes several times as long as this."""
    return np.minimum(np.maximum(values, low), high)


SIGNS = np.array([1.0, -1.0])
"""Up, then down. The last axis of the arrays here follows it."""


class Tolerances:
    """How far each class may move, and in which directions."""

    def __init__(self, schema: Schema, config: AlertsConfig) -> None:
        positions = class_positions(schema, config.classes, "classes")
        given = dict(zip(positions, config.classes.values(), strict=True))
        own = [given.get(c, ClassAlerts()) for c in range(len(schema.classes))]
        self.of_class = [s.catch or s.tolerance or config.catch or config.tolerance for s in own]
        directions = [settings.direction or config.direction for settings in own]
        self.watched = np.array([[d in ("both", "up"), d in ("both", "down")] for d in directions])
        self._points = np.array([[0.0 if t.is_factor else t.amount] for t in self.of_class])
        factors = np.array([[t.amount if t.is_factor else 1.0] for t in self.of_class])
        self._of_baseline = np.hstack([factors - 1, 1 - 1 / factors])
        self.catches = np.array([[t.is_catch] for t in self.of_class]) & self.watched
        self._part = np.array([[0.5 if t.is_catch else 1] for t in self.of_class])

    def around(self, baseline: Floats) -> Floats:
        """The distance up and down from a baseline that is tolerated: half of one to catch."""
        return (self._points + self._of_baseline * baseline[..., None]) * self._part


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
    weights: Floats
    """The records behind the sums. They are 0 once learning has ended."""
    seasons: Table = msgspec.field(default_factory=Table)
    waiting: dict[SegmentKey, tuple[Floats, Floats]] = {}
    """Carried baselines, with their variances, whose segments have not come again yet."""
    accepted: dict[int, Floats] = {}
    """The shares that were shown as each was accepted. The centre, which is what the test compares
    with, is not kept within 0 and 1, and so differs from them."""


# With `catch`, learning goes on until the baseline's standard error is this part of the move, or
# for this many windows.
PRECISE = 0.1
MOST_WINDOWS = 100


class Baselines:
    def __init__(self, plan: Plan, slots: int) -> None:
        self._plan = plan
        model = plan.model
        config = plan.config.alerts
        panes = plan.config.window.panes
        shape = (slots, len(model.classes))
        self.tolerances = Tolerances(model.schema, config)
        # A stream's first time window may hold only a few records, so it is never the only one.
        self._panes = panes
        self._windows = max(config.learn_windows, 1 + plan.config.window.size.is_time)
        self._mix: Floats = np.full(shape[1], np.nan)
        self._variance: Floats = np.zeros(shape[1])
        self._follows_reference = (
            config.baseline == "reference"
            and RECIPES[plan.ranked[0]].corrects
            and model.has_reference
            and not config.season
            and bool(model.weight_by) == bool(plan.config.weight_by)
        )
        if (given := plan.given_baseline) is not None and not config.season:
            self._mix = given
        elif self._follows_reference:
            self._mix = model.mix
            self._variance = model.pooled.known_mix.variance
        flags = np.empty((2, slots), dtype=bool)
        sums = np.empty((slots, 2, shape[1]))
        self.state = BaselinesState(
            np.empty(shape),
            np.empty(shape),
            flags[0],
            flags[1],
            sums,
            np.empty(slots, dtype=int),
            np.empty(slots),
        )
        self.season = Season(plan, self.state.seasons, 2 * shape[1]) if config.season else None
        self.forget(list(range(slots)))

    def forget(self, slots: list[int]) -> None:
        self.state.centre[slots] = self._mix
        self.state.variance[slots] = self._variance
        self.state.measured[slots] = False
        self.state.sums[slots] = 0
        self.state.steps[slots] = 0
        self.state.carried[slots] = False
        self.state.weights[slots] = 0
        self.state.seasons.forget(slots)
        self._unaccept(slots)

    def relearn(self, slots: list[int]) -> None:
        self.forget(slots)
        self.state.centre[slots] = np.nan
        self.state.measured[slots] = True

    def renew(self) -> None:
        """After a change of model, what came from the old reference comes from the new one."""
        given = ~self.state.measured
        self.state.centre[given] = self._mix
        self.state.variance[given] = self._variance

    def carry(self, old: BaselinesState, keys: Mapping[int, SegmentKey], order: list[int]) -> None:
        """Baselines that were set or learnt describe the traffic, so they outlive the model.

        ``keys`` are the old slots' segments, or just the whole stream if they no longer apply.
        """
        slots = [slot for slot in np.flatnonzero(old.measured).tolist() if slot in keys]
        found = {key: pair for key, pair in old.waiting.items() if not key or len(keys) > 1}
        for slot in slots:
            found[keys[slot]] = (old.accepted.get(slot, old.centre[slot]), old.variance[slot])
        for key in sorted(found, key=len)[: len(old.measured)]:
            self.state.waiting[key] = (found[key][0][order], found[key][1][order])

    def claim(self, slots: Ints, segments: list[SegmentKey]) -> None:
        for slot, segment in (
            zip(slots.tolist(), segments, strict=True) if self.state.waiting else ()
        ):
            if (found := self.state.waiting.pop(segment, None)) and not self.season:
                self.set(np.array([slot]), *found)
                self.state.carried[slot] = True

    def adopt(
        self, slots: Ints, segments: list[SegmentKey], references: list[SegmentReference | None]
    ) -> None:
        """A segment with its own reference starts from that reference's mix. One that has none
        learns its mix, if the labels showed that it is not the whole stream's."""
        if not (self._follows_reference and (references or self._plan.model.unlike_the_whole)):
            return
        for slot, segment, reference in zip_longest(slots.tolist(), segments, references):
            if self.state.measured[slot]:
                continue
            if reference:
                self.state.centre[slot] = reference.known_mix.shares
                self.state.variance[slot] = reference.known_mix.variance
            elif self._plan.is_unlike_the_whole(segment):
                self.relearn([slot])

    def shares(self, slots: Ints) -> Floats:
        clipped = clip(self.state.centre[slots], 0, 1)
        for row, slot in enumerate(slots.tolist() if self.state.accepted else ()):
            if slot in self.state.accepted:
                clipped[row] = self.state.accepted[slot]
        return clipped / clipped.sum(axis=1, keepdims=True)

    def turn(self, phase: Phase, slots: Ints) -> None:
        """Takes up the baselines of this time of the season."""
        assert self.season
        expected, cycles = self.season.expected(phase, slots)
        centre, variance = np.split(expected, 2, axis=1)
        self.set(slots, centre / centre.sum(axis=1, keepdims=True), variance / cycles)

    def learn(self, slots: Ints, found: Uncertainty, calm: Bools, phase: Phase | None) -> None:
        """Averages a segment's first windows that do not overlap, by their records. With ``catch``
        or a season, alerts start after the first, and windows count only while they are calm."""
        state = self.state
        calm = calm & ~np.isnan(found.centre[:, 0])
        if self.season and phase:
            values = np.hstack([found.centre, rate_variance(found)])
            self.season.learn(phase, slots[calm], values[calm], found.records[calm, 0])
            return
        if not (
            learning := calm & (np.isnan(state.centre[slots, 0]) | (state.weights[slots] > 0))
        ).any():
            return
        apart = learning & (state.steps[slots] % self._panes == 0)
        state.steps[slots[learning]] += 1
        slots = slots[apart]
        found = found[apart]
        weight = found.records[:, :1]
        windows = state.steps[slots] // self._panes + (self._panes > 1)
        state.sums[slots] += np.stack(
            [weight * found.centre, weight**2 * rate_variance(found)], axis=1
        )
        state.weights[slots] += weight[:, 0]
        total = state.weights[slots, None]
        centre = state.sums[slots, 0] / total
        variance = state.sums[slots, 1] / total**2
        move = 2 * self.tolerances.around(clip(centre, 0, 1))
        vague = (self.tolerances.catches & (variance[..., None] > (PRECISE * move) ** 2)).any(
            axis=(1, 2)
        )
        done = (windows >= self._windows) & (~vague | (windows >= MOST_WINDOWS))
        shown = done | self.tolerances.catches.any()
        self.set(slots[shown], centre[shown], variance[shown])
        state.weights[slots[done]] = 0

    def accept(self, slots: Ints, found: Uncertainty, shown: Floats) -> None:
        if self.season:
            # Every phase moves as this one has, in its odds, so that the cycle keeps its shape.
            factors = clip(found.shares, 1e-4, 1) / clip(self.state.centre[slots], 1e-4, 1)
            self.season.rescale(slots, np.nan_to_num(np.hstack([factors, factors]), nan=1))
        self.set(slots, found.centre, rate_variance(found))
        self.state.weights[slots] = 0
        self.state.accepted.update(zip(slots.tolist(), shown, strict=True))

    def set(self, slots: Ints, centre: Floats, variance: Floats) -> None:
        self.state.centre[slots] = centre
        self.state.variance[slots] = variance
        self.state.measured[slots] = True
        self.state.carried[slots] = False
        self._unaccept(slots.tolist())

    def _unaccept(self, slots: list[int]) -> None:
        for slot in self.state.accepted.keys() & slots:
            del self.state.accepted[slot]


def rate_variance(found: Uncertainty) -> Floats:
    """How much a window's estimate varies around the stream's underlying rate."""
    share = found.shares
    return found.window_variance(share) + share * (1 - share) / found.records
