"""``anomaly``: the scores have left the stream's own usual range, and no change of mix is why."""

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._engine.alerts.base import Context, Kind
from monitor._engine.panes import Table
from monitor._engine.windows import Alert, Solved, Subject
from monitor._model.model import SURENESS, SegmentReference
from monitor._state import State

# Each sign of a fault, and how far beyond its usual range it must go: in the end, and more at
# first. They are the logarithm of the mean logarithm of the doubt, both ways; the share of tied
# scores; and the logarithm of the residual's size, which is about 0.1 where nothing is left over.
_SIGNS = {
    "the classifier is less sure than usual": (0.17, 0.15),
    "the classifier is surer than usual": (0.7, 0.7),
    "many records have the same score for every class": (0.07, 0.0),
    "the scores fit the reference far worse than usual": (1.0, 2.0),
}
_MARGINS, _FIRST_MARGINS = np.array([*_SIGNS.values()]).T
_NOISE = np.array([0.8, 0.8, 0.3, 0])
"""About the most that each varies by chance, for one record."""
_LEAST_SIZE, _LEAST_SURENESS = 0.1, 0.001
# The range shrinks towards the latest window by this much of the way, with each window.
_SHRINKING = 0.001
# A stream whose sureness has swung widely will do so again, so this part of its range is added.
_PART_OF_RANGE = 0.2
_SHARE_OF_BUDGET = 0.05
_CLEARS_BELOW = 0.5


class AnomalyState(State):
    """A row for each slot, and where there is a second axis, a column for each sign."""

    firing: Bools
    highest: Floats
    windows: Floats
    latest: Floats
    """It is learnt one window later, so that a fault which is just coming in is not."""
    seasons: Table = msgspec.field(default_factory=Table)


class Anomaly(Kind):
    name, pages = "anomaly", True
    state: AnomalyState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._plan, slots = context.plan, context.slots
        highest, latest = np.full((2, slots, len(_SIGNS)), np.nan)
        self.state = AnomalyState(np.zeros(slots, dtype=bool), highest, np.zeros(slots), latest)
        self._season = context.season(self.state.seasons, len(_SIGNS))

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return [("wmm", "", "")] if self._plan.methods.keys() & {"wmm", "blend"} else []

    def spoils(self, method: str) -> bool:
        return True

    def update(self, window: Solved, score: Floats | None) -> None:
        if (residual := window.own_residual) is None or not window.complete:
            return
        state, slots, was = self.state, window.slots, self.state.firing[window.slots]
        learns = (window.pane.number + 1) % self._plan.config.window.panes == 0
        # A pure change of mix, of any size, passes this test only within the budget.
        misfits = residual.statistic > residual.critical(
            _SHARE_OF_BUDGET * self._context.chance(window)
        )
        if not (learns or self._season or was.any() or misfits.any()):
            return
        signs, noise = self._signs(window), _NOISE / np.sqrt(window.records.clip(1))[:, None]
        highest = self._highest(window, signs)
        if self._season:
            phase = self._context.phase(self._season, window)
            expected = self._season.expected(phase, slots)[0]
            highest = np.fmax(highest, np.where(self._is_old(window)[:, None], np.nan, expected))
        margins = _MARGINS + _FIRST_MARGINS / np.sqrt(state.windows[slots, None] + 1)
        margins[:, 0] = np.hypot(margins[:, 0], _PART_OF_RANGE * highest[:, :2].sum(axis=1))
        excess = np.nan_to_num((signs - highest) / np.hypot(margins, 3 * noise))
        fits = residual.statistic < residual.critical(0.05)
        stays = np.isnan(residual.statistic) | ((excess.max(axis=1) > _CLEARS_BELOW) & ~fits)
        now = state.firing[slots] = np.where(was, stays, misfits & (excess.max(axis=1) > 1))
        for row in np.flatnonzero(now != was).tolist():
            if now[row]:
                self._fire(window, row, int(excess[row].argmax()))
            else:
                self._active.clear(Subject(int(slots[row]), self.name))
        if self._season:
            # In the first cycle, what comes again tomorrow cannot be told from a fault.
            calm = ~now | np.isnan(expected[:, -1])
            self._season.learn(phase, slots[calm], np.nan_to_num(signs[calm]), window.records[calm])
        state.latest[slots[now]] = np.nan
        if learns:
            at, own = slots[~now], (signs - noise)[~now]
            shrunk = state.highest[at] - _SHRINKING * np.nan_to_num(state.highest[at] - own).clip(0)
            state.highest[at], state.latest[at] = np.fmax(shrunk, state.latest[at]), own
            state.windows[at] += ~np.isnan(own[:, -1])

    def _signs(self, window: Solved) -> Floats:
        """They are NaN where they cannot be measured, as in tallies from an older client."""
        assert window.own_residual
        tallies, residual = self._plan.layout.tallies(window.tallies, SURENESS), window.own_residual
        counts = np.where(2 * tallies.count >= window.records.clip(1), tallies.count, np.nan)
        expected = np.ones_like(tallies.sums) * [1, 1, 0]
        for reference, rows in self._references(window):
            if reference.sureness:
                # The estimate may itself be the fault's doing, so only half of its move counts.
                mix = (window.uncertainty.shares[rows] + reference.known_mix.shares) / 2
                expected[rows] = mix @ reference.sureness.by_class
        excess = np.maximum(residual.statistic - residual.critical(0.05), 0) * residual.scale
        return _signs_of(tallies.sums / counts[:, None], expected, excess)

    def _highest(self, window: Solved, signs: Floats) -> Floats:
        """A slot starts from its reference, or where that does not say, from its first window."""
        highest = self.state.highest[window.slots]
        if np.isnan(highest).any():
            start = signs.copy()
            for reference, rows in self._references(window):
                drift = reference.past_drift.get("wmm")
                # How a segment differs from the pooled reference is nothing new.
                own = rows[(window.slots[rows] == 0) | (reference is not self._plan.model.pooled)]
                if (known := reference.sureness) and drift:
                    expected = (reference.known_mix.shares @ known.by_class)[None]
                    sizes = np.full(len(known.by_block), drift.drift)
                    start[own] = _signs_of(known.by_block, expected, sizes).max(axis=0)
            highest = self.state.highest[window.slots] = np.where(np.isnan(highest), start, highest)
        return highest

    def _references(self, window: Solved) -> list[tuple[SegmentReference, Ints]]:
        if not window.references:
            return [(self._plan.model.pooled, np.arange(len(window.slots)))]
        rows: dict[SegmentReference, list[int]] = {}
        for row, reference in enumerate(window.references):
            rows.setdefault(reference or self._plan.model.pooled, []).append(row)
        return [(reference, np.array(own)) for reference, own in rows.items()]

    def _is_old(self, window: Solved) -> Bools:
        """Where the alert has fired for a whole cycle, so that the season knows only the fault."""
        before = window.end_time - 0.9 * (self._plan.config.alerts.season or 0)
        own = (a for a in self._active.firing() if a.subject.kind == self.name)
        return np.isin(window.slots, [alert.subject.slot for alert in own if alert.began < before])

    def _fire(self, window: Solved, row: int, sign: int) -> None:
        message = (
            f"The scores{window.place(row)} have left their usual range: {[*_SIGNS][sign]}. Look "
            "for a new deployment, lost features or default scores; if it is the new normal, "
            "accept it."
        )
        subject = Subject(int(window.slots[row]), self.name)
        self._active.fire(Alert(subject, window.segments[row], "wmm", message), window)

    def accept(self, window: Solved, rows: Ints) -> None:
        if window.own_residual:
            slots, signs = window.slots[rows], self._signs(window)[rows]
            self.state.highest[slots] = np.fmax(self.state.highest[slots], signs)
            self.state.firing[slots] = False
            for slot in slots.tolist():
                self._active.clear(Subject(slot, self.name))

    def forget(self, slots: list[int]) -> None:
        self.state.firing[slots], self.state.windows[slots] = False, 0
        self.state.highest[slots] = self.state.latest[slots] = np.nan
        self.state.seasons.forget(slots)


def _signs_of(means: Floats, expected: Floats, sizes: Floats) -> Floats:
    own, usual = ((x[:, 0] + _LEAST_SURENESS) / (x[:, 1] + 0.01) for x in (means, expected))
    doubt, size = np.log(usual / own), np.log(_LEAST_SIZE + np.sqrt(sizes))
    return np.column_stack([doubt, -doubt, means[:, 2] - expected[:, 2], size])
