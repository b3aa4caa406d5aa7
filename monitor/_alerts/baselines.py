"""The mix that each segment is compared with."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.past import OwnPast, averaged, rate_variance, weighted
from monitor._alerts.season import Phase, Season
from monitor._alerts.tolerances import Tolerances
from monitor._base.arrays import clip
from monitor._base.state import State, States
from monitor._data.batch import SegmentKey
from monitor._data.cells import Table
from monitor._data.rows import RowIndex
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import RECIPES
from monitor._plan.plan import Plan


class BaselinesState(State):
    """Its arrays are by row. A baseline that is still being learnt is NaN."""

    stepwise = True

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
    waiting: dict[tuple[str, SegmentKey], tuple[Floats, Floats]] = {}
    """By problem and segment: carried baselines and their variances, until the segment comes."""
    accepted: dict[int, Floats] = {}
    """The shares that were shown as each was accepted. The centre, which is what the test compares
    with, is not kept within 0 and 1, and so differs from them."""
    adopted: set[int] = set()
    """The rows whose baselines are the mixes of their segments' own references."""


class Baselines:
    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self._index = plan.index
        config = plan.config.alerts
        self.tolerances = Tolerances.by_problem(plan)
        self._panes = plan.config.window.panes
        # A stream's first time window may hold only a few records, so it is never the only one.
        self._windows = max(config.learn_windows, 1 + plan.config.window.size.is_time)
        self._mix, self._variance, self._follows_reference = starting_baselines(plan)
        n = plan.rows
        k = plan.index.k
        fresh = BaselinesState(
            centre=np.empty((n, k)),
            variance=np.empty((n, k)),
            measured=np.empty(n, dtype=bool),
            carried=np.empty(n, dtype=bool),
            sums=np.empty((n, 2, k)),
            steps=np.empty(n, dtype=int),
            weights=np.empty(n),
        )
        self.state = states.keep("baselines", fresh)
        self.past = OwnPast(plan, states)
        self.season = Season(plan, self.state.seasons, 2 * k) if config.season else None
        self.forget(np.arange(n))

    def forget(self, rows: Ints) -> None:
        self._start(rows)
        self.past.forget(rows)
        self.state.adopted.difference_update(rows.tolist())
        self.state.measured[rows] = False
        self.state.sums[rows] = 0
        self.state.steps[rows] = 0
        self.state.carried[rows] = False
        self.state.weights[rows] = 0
        self.state.seasons.forget(rows)
        self._unaccept(rows)

    def relearn(self, rows: Ints) -> None:
        self.forget(rows)
        self.state.centre[rows] = np.nan
        self.state.measured[rows] = True

    def _start(self, rows: Ints) -> None:
        self.state.centre[rows] = self._index.of_rows(self._mix, rows)
        self.state.variance[rows] = self._index.of_rows(self._variance, rows)

    def resume(self) -> None:
        """Keep the mix of the reference with which the stream began, whatever its model is now."""
        state = self.state
        whole = self._index.whole
        is_kept = self._follows_reference & ~state.measured[whole]
        is_kept &= ~np.isnan(state.centre[whole, 0])
        self._mix[is_kept] = state.centre[whole][is_kept]
        self._variance[is_kept] = state.variance[whole][is_kept]
        self._start(np.setdiff1d(np.flatnonzero(~state.measured), list(state.adopted)))

    def follow_the_model(self) -> None:
        """Let the rows that start from now on take today's reference."""
        self._mix, self._variance, _ = starting_baselines(self._plan)

    def carry(
        self, old: BaselinesState, before: RowIndex, problem: str, keys: Mapping[int, SegmentKey]
    ) -> None:
        """Keep a problem's baselines. They describe the traffic, so they outlive the model and the
        windows. ``keys`` are the old slots' segments, as far as they still apply."""
        place = before.names.index(problem)
        classes = self._index.classes_of(self._index.names.index(problem))
        order = list(map(before.classes_of(place).index, classes))
        if not old.measured[place]:
            whole = self._index.names.index(problem)
            self.state.centre[whole] = old.centre[place, order]
            self.state.variance[whole] = old.variance[place, order]
        waiting = ((key, pair) for (name, key), pair in old.waiting.items() if name == problem)
        carried = {key: pair for key, pair in waiting if not key or len(keys) > 1}
        for slot in sorted(keys):
            if old.measured[row := slot * before.problems + place]:
                carried[keys[slot]] = (old.accepted.get(row, old.centre[row]), old.variance[row])
        for key in sorted(carried, key=len)[: len(old.measured) // before.problems]:
            centre, variance = carried[key]
            self.state.waiting[problem, key] = (centre[order], variance[order])

    def drop_waiting(self, is_chosen: Callable[[str, SegmentKey], bool]) -> None:
        waiting = self.state.waiting.items()
        self.state.waiting = {key: pair for key, pair in waiting if not is_chosen(*key)}

    def claim(self, rows: Ints, segments: list[SegmentKey]) -> None:
        """Give the segments that have come again their carried baselines."""
        if not self.state.waiting:
            return
        for row, (segment, name) in zip(rows, product(segments, self._index.names), strict=True):
            if (carried := self.state.waiting.pop((name, segment), None)) and not self.season:
                self.set(np.array([row]), *carried)
                self.state.carried[row] = True

    def adopt(self, window: SolvedWindow) -> None:
        """Start each segment with its own reference from that reference's mix. One that has none
        learns its mix, if the labels showed that it is not the whole stream's."""
        main = self._plan.main
        is_own = window.references >= self._index.problems
        is_open = is_own | any(self._unlike_the_whole)
        if not is_open.any():
            return
        is_open &= self._index.by_row(self._follows_reference, len(window.rows))
        is_open &= ~(self.state.measured[window.rows] | np.isin(window.rows, [*self.state.adopted]))
        for at in np.flatnonzero(is_open).tolist():
            row = int(window.rows[at])
            segment = window.segment_of(at)
            problem, reference = main.references[window.references[at]]
            if is_own[at]:
                self.state.centre[row] = reference.known_mix.shares
                self.state.variance[row] = reference.known_mix.variance
                self.state.adopted.add(row)
            elif segment and main.in_model(segment) in self._unlike_the_whole[problem]:
                self.relearn(np.array([row]))

    @cached_property
    def _unlike_the_whole(self) -> list[frozenset[SegmentKey]]:
        return [frozenset(model.unlike_the_whole) for model in self._plan.model.problems]

    def measure_by(self, measure: str, pane: int) -> None:
        """Note the models of a window. What others measured has another bias."""
        state = self.past.state
        if state.measure != measure:
            self.state.carried |= self.state.measured & bool(state.measure)
            self.past.forget(slice(None))
            state.since = pane if state.measure else None
            state.measure = measure

    def shares(self, rows: Ints) -> Floats:
        clipped = clip(self.state.centre[rows], 0, 1)
        for at, row in enumerate(rows.tolist() if self.state.accepted else ()):
            if row in self.state.accepted:
                clipped[at] = self.state.accepted[row]
        return clipped / clipped.sum(axis=1, keepdims=True)

    def turn(self, phase: Phase, rows: Ints) -> None:
        """Take up the baselines of this time of the season."""
        assert self.season
        expected, cycles = self.season.expected(phase, rows)
        centre, variance = np.split(expected, 2, axis=1)
        self.set(rows, centre / centre.sum(axis=1, keepdims=True), variance / cycles)

    def learn(self, rows: Ints, estimate: Uncertainty, calm: Bools, phase: Phase | None) -> None:
        """Average a segment's first windows that do not overlap, by their records. With ``catch``
        or a season, alerts start after the first, and later ones count only while they are calm."""
        state = self.state
        calm = calm & ~np.isnan(estimate.centre[:, 0])
        if self.season and phase:
            values = np.hstack([estimate.centre, rate_variance(estimate)])
            self.season.learn(phase, rows[calm], values[calm], estimate.records[calm, 0])
            return
        if not (
            learning := calm & (np.isnan(state.centre[rows, 0]) | (state.weights[rows] > 0))
        ).any():
            return
        apart = learning & (state.steps[rows] % self._panes == 0)
        state.steps[rows[learning]] += 1
        rows = rows[apart]
        estimate = estimate[apart]
        windows = state.steps[rows] // self._panes + (self._panes > 1)
        state.sums[rows] += weighted(estimate)
        state.weights[rows] += estimate.records[:, 0]
        centre, variance = averaged(state.sums[rows], state.weights[rows])
        done = windows >= self._windows
        shown = done | self._plan.catches[rows % self._index.problems]
        self.set(rows[shown], centre[shown], variance[shown])
        state.weights[rows[done]] = 0

    def accept(self, rows: Ints, estimate: Uncertainty, shown: Floats) -> None:
        if self.season:
            # Every phase moves as this one has, in its odds, so that the cycle keeps its shape.
            factors = clip(estimate.shares, 1e-4, 1) / clip(self.state.centre[rows], 1e-4, 1)
            self.season.rescale(rows, np.nan_to_num(np.hstack([factors, factors]), nan=1))
        self.set(rows, estimate.centre, rate_variance(estimate))
        self.past.forget(rows)
        self.state.weights[rows] = 0
        self.state.accepted.update(zip(rows.tolist(), shown, strict=True))

    def took(self, rows: Ints, segment: SegmentKey, accepted: Floats, adopted: Bools) -> None:
        """Note that a segment's rows now hold a replica's baselines. ``accepted`` is NaN for those
        that were not."""
        self._unaccept(rows)
        is_accepted = ~np.isnan(accepted[:, 0])
        pairs = zip(rows[is_accepted].tolist(), accepted[is_accepted], strict=True)
        self.state.accepted.update(pairs)
        self.state.adopted.difference_update(rows.tolist())
        self.state.adopted.update(rows[adopted].tolist())
        for name in self._index.names:
            self.state.waiting.pop((name, segment), None)

    def measured_by(self, rows: Ints, measure: str) -> None:
        """Note the models by which a replica measured some rows."""
        self.past.state.measure = self.past.state.measure or measure
        if measure not in ("", self.past.state.measure):
            self.state.carried[rows] |= self.state.measured[rows]
            self.past.forget(rows)

    def set(self, rows: Ints, centre: Floats, variance: Floats) -> None:
        self.state.centre[rows] = centre
        self.state.variance[rows] = variance
        self.state.measured[rows] = True
        self.state.carried[rows] = False
        self._unaccept(rows)

    def _unaccept(self, rows: Ints) -> None:
        for row in self.state.accepted.keys() & rows.tolist():
            del self.state.accepted[row]


def starting_baselines(plan: Plan) -> tuple[Floats, Floats, Bools]:
    """Each problem's baseline before any window, its variance, and whether it is the reference's.
    One that must be learnt is NaN."""
    config = plan.config
    mixes = plan.index.chances(plan.given_baseline).copy()
    variances = np.zeros_like(mixes)
    follows = np.zeros(len(mixes), dtype=bool)
    if config.alerts.season:
        return np.full_like(mixes, np.nan), variances, follows
    for problem, model in enumerate(plan.model.problems):
        follows[problem] = (
            config.alerts.baseline != "learn"
            and np.isnan(mixes[problem, 0])
            and RECIPES[plan.main.best_method(problem)].corrects
            and model.has_reference
            and bool(model.weight_by) == bool(config.weight_by)
        )
        if follows[problem]:
            mixes[problem] = model.mix
            variances[problem] = model.pooled.known_mix.variance
    return mixes, variances, follows
