"""``anomaly``: the scores have left the stream's own usual range, and no change of mix is why."""

from collections.abc import Iterable
from functools import reduce

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.state import Parts, State
from monitor._engine.alerts.base import Context, Kind
from monitor._engine.estimate.solving import Reading
from monitor._engine.tally.cells import Table
from monitor._engine.windows import Alert, Solved, Subject
from monitor._model.model import SURENESS, SegmentReference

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
_LEAST_SIZE = 0.1
_LEAST_SURENESS = 0.001
# The range shrinks towards the latest window by this much of the way, with each window.
_SHRINKING = 0.001
# A stream whose sureness has swung widely will do so again, so this part of its range is added.
_PART_OF_RANGE = 0.2
_ORDINARY_TIES = 2
"""Ties that the reference has too may grow by this many times their share."""
_SHARE_OF_BUDGET = 0.05
_CLEARS_BELOW = 0.5
_TAKES_NEXT = np.inf
"""In place of a range: the next window sets it, whatever the reference says."""


class RangeState(State):
    """A row for each slot, and where there is a second axis, a column for each sign."""

    highest: Floats
    windows: Floats
    latest: Floats
    """It is learnt one window later, so that a fault which is just coming in is not."""
    seasons: Table = msgspec.field(default_factory=Table)


class AnomalyState(State):
    firing: Bools
    ranges: Parts


class Range:
    """The usual range of one model's scores."""

    def __init__(self, context: Context) -> None:
        highest, latest = np.full((2, context.slots, len(_SIGNS)), np.nan)
        self._context = context
        self.state = RangeState(highest, np.zeros(context.slots), latest)
        self._season = context.season(self.state.seasons, len(_SIGNS))

    def inherit(self, others: Iterable["Range"], window: Solved, reading: Reading) -> None:
        """A canary may be broken from its first record, so it starts from the others' range."""
        if np.isnan(self.state.highest[window.slots]).any():
            known = (
                np.where(o.state.windows[:, None] > 0, o.state.highest, np.nan) for o in others
            )
            start = reduce(np.fmax, known)[window.slots]
            signs = _signs(window, reading)
            self._highest(window, reading, np.where(np.isnan(start + signs), signs, start))

    def excess(self, window: Solved, reading: Reading, signs: Floats, is_old: Bools) -> Floats:
        """How many of its margins each sign is beyond the range."""
        highest = self._highest(window, reading, signs)
        if self._season:
            expected = self._season.expected(
                self._context.phase(self._season, window), window.slots
            )[0]
            highest = np.fmax(highest, np.where(is_old[:, None], np.nan, expected))
        margins = _MARGINS + _FIRST_MARGINS / np.sqrt(self.state.windows[window.slots, None] + 1)
        margins[:, 0] = np.hypot(margins[:, 0], _PART_OF_RANGE * highest[:, :2].sum(axis=1))
        return np.nan_to_num((signs - highest) / np.hypot(margins, 3 * _noise(reading)))

    def learn(
        self, window: Solved, reading: Reading, signs: Floats, firing: Bools, widens: bool
    ) -> None:
        state = self.state
        slots = window.slots
        if self._season:
            # In the first cycle, what comes again tomorrow cannot be told from a fault.
            phase = self._context.phase(self._season, window)
            calm = ~firing | np.isnan(self._season.expected(phase, slots)[0][:, -1])
            self._season.learn(
                phase, slots[calm], np.nan_to_num(signs[calm]), reading.sizes[calm] + 1e-9
            )
        state.latest[slots[firing]] = np.nan
        if widens:
            at = slots[~firing]
            own = (signs - _noise(reading))[~firing]
            shrunk = state.highest[at] - _SHRINKING * np.nan_to_num(state.highest[at] - own).clip(0)
            state.highest[at] = np.fmax(shrunk, state.latest[at])
            state.latest[at] = own
            state.windows[at] += ~np.isnan(own[:, -1])

    def _highest(self, window: Solved, reading: Reading, signs: Floats) -> Floats:
        """A slot starts from its reference, or where that does not say, from its first window."""
        highest = self.state.highest[window.slots]
        if (is_next := highest == _TAKES_NEXT).any():
            highest = np.where(is_next & ~np.isnan(signs), signs, highest)
            self.state.highest[window.slots] = highest
        if np.isnan(highest).any():
            start = signs.copy()
            for reference, rows in _references(reading):
                drift = reference.past_drift.get("wmm")
                # How a segment differs from the pooled reference is nothing new.
                own = rows[(window.slots[rows] == 0) | (reference is not reading.plan.model.pooled)]
                if (known := reference.sureness) and drift:
                    expected = (reference.known_mix.shares @ known.by_class)[None]
                    sizes = np.full(len(known.by_block), drift.drift)
                    start[own] = _signs_of(known.by_block, expected, sizes).max(axis=0)
            highest = self.state.highest[window.slots] = np.where(np.isnan(highest), start, highest)
        return highest

    def forget(self, slots: list[int]) -> None:
        self.state.windows[slots] = 0
        self.state.highest[slots] = self.state.latest[slots] = np.nan
        self.state.seasons.forget(slots)


class Anomaly(Kind):
    name = "anomaly"
    pages = True
    state: AnomalyState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._plan = context.plan
        self._ranges = {key: Range(context) for key in context.plan.versions}
        ranges = Parts((key, found.state) for key, found in self._ranges.items())
        self.state = AnomalyState(np.zeros(context.slots, dtype=bool), ranges)

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return [("wmm", "", "")] if self._plan.methods.keys() & {"wmm", "blend"} else []

    def spoils(self, method: str) -> bool:
        return True

    def update(self, window: Solved, score: Floats | None) -> None:
        tested = [(r, found) for r in window.readings if (found := r.diagnosis.own_residual)]
        if not (tested and window.complete):
            return
        was = self.state.firing[window.slots]
        config = self._plan.config
        widens = (window.pane.number + 1) % config.window.panes == 0
        is_due = widens or config.alerts.season or was.any()
        if not (is_due or any((r.statistic > r.degrees_of_freedom).any() for _, r in tested)):
            return
        # A pure change of mix, of any size, passes this test only within the budget.
        chance = _SHARE_OF_BUDGET * self._context.chance(window)
        misfits = np.array(
            [residual.statistic > residual.critical(chance) for _, residual in tested]
        )
        if not (is_due or misfits.any()):
            return
        signs = {r: _signs(window, r) for r, _ in tested}
        is_old = self._is_old(window)
        for reading in signs if len(config.models) > 1 else ():
            self._ranges[reading.key].inherit(self._ranges.values(), window, reading)
        excess = np.array(
            [self._ranges[r.key].excess(window, r, own, is_old) for r, own in signs.items()]
        )
        fit = np.array([residual.statistic / residual.critical(0.05) for _, residual in tested])
        stays = np.isnan(fit).all(axis=0) | ((excess.max(axis=2) > _CLEARS_BELOW) & (fit >= 1)).any(
            axis=0
        )
        excess *= misfits[..., None]
        now = self.state.firing[window.slots] = np.where(was, stays, excess.max(axis=(0, 2)) > 1)
        for row in np.flatnonzero(now != was).tolist():
            if now[row]:
                model, sign = divmod(int(excess[:, row].argmax()), len(_SIGNS))
                self._fire(window, row, tested[model][0].plan.version, sign)
            else:
                self._active.clear(Subject(int(window.slots[row]), self.name))
        for reading, own in signs.items():
            self._ranges[reading.key].learn(window, reading, own, now, widens)

    def _is_old(self, window: Solved) -> Bools:
        """Where the alert has fired for a whole cycle, so that the season knows only the fault."""
        before = window.end_time - 0.9 * (self._plan.config.alerts.season or 0)
        own = (a for a in self._active.firing() if a.subject.kind == self.name)
        return np.isin(window.slots, [alert.subject.slot for alert in own if alert.began < before])

    def _fire(self, window: Solved, row: int, version: str, sign: int) -> None:
        whose = f" of version {version!r}" if version else ""
        message = (
            f"The scores{whose}{window.place(row)} have left their usual range: "
            f"{[*_SIGNS][sign]}. Look for a new deployment, lost features or default scores; if it "
            "is the new normal, accept it."
        )
        subject = Subject(int(window.slots[row]), self.name)
        details = {"sign": [*_SIGNS][sign], **({"version": version} if version else {})}
        self._active.fire(Alert(subject, window.segments[row], "wmm", message, details), window)

    def accept(self, window: Solved, rows: Ints) -> None:
        slots = window.slots[rows]
        for reading in (reading for reading in window.readings if reading.diagnosis.own_residual):
            highest = self._ranges[reading.key].state.highest
            highest[slots] = np.fmax(highest[slots], _signs(window, reading)[rows])
        self.state.firing[slots] = False

    def relearn(self, slots: list[int]) -> None:
        self.forget(slots)
        for found in self._ranges.values():
            found.state.highest[slots] = _TAKES_NEXT

    def forget(self, slots: list[int]) -> None:
        self.state.firing[slots] = False
        for found in self._ranges.values():
            found.forget(slots)


def _noise(reading: Reading) -> Floats:
    return _NOISE / np.sqrt(reading.sizes.clip(1))[:, None]


def _references(reading: Reading) -> list[tuple[SegmentReference, Ints]]:
    pooled = reading.plan.model.pooled
    if not reading.references:
        return [(pooled, np.arange(len(reading.sizes)))]
    rows: dict[SegmentReference, list[int]] = {}
    for row, reference in enumerate(reading.references):
        rows.setdefault(reference or pooled, []).append(row)
    return [(reference, np.array(own)) for reference, own in rows.items()]


def _signs(window: Solved, reading: Reading) -> Floats:
    """They are NaN where they cannot be measured, as in tallies from an older client."""
    tallies = reading.plan.layout.tallies(reading.tallies, SURENESS)
    residual = reading.diagnosis.own_residual
    assert residual
    counts = np.where(2 * tallies.count >= reading.sizes.clip(1), tallies.count, np.nan)
    expected = np.ones_like(tallies.sums) * [1, 1, 0]
    for reference, rows in _references(reading):
        if reference.sureness:
            # The estimate may itself be the fault's doing, so only half of its move counts.
            mix = (window.uncertainty.shares[rows] + reference.known_mix.shares) / 2
            expected[rows] = mix @ reference.sureness.by_class
    # Where scores take few values, a common one that comes or goes moves their mean in one jump,
    # often further than any mix could. That is the traffic changing, so only the rest counts.
    shape = residual.statistic - residual.overshoot
    excess = np.maximum(shape - residual.critical(0.05), 0) * residual.scale
    return _signs_of(tallies.sums / counts[:, None], expected, excess)


def _signs_of(means: Floats, expected: Floats, sizes: Floats) -> Floats:
    own, usual = ((x[:, 0] + _LEAST_SURENESS) / (x[:, 1] + 0.01) for x in (means, expected))
    doubt = np.log(usual / own)
    size = np.log(_LEAST_SIZE + np.sqrt(sizes))
    # Where scores are coarse, a tie is an ordinary score, whose share moves as any other's does.
    ordinary = _ORDINARY_TIES * expected[:, 2] / _MARGINS[2]
    ties = (means[:, 2] - expected[:, 2]) / np.hypot(1, ordinary)
    return np.column_stack([doubt, -doubt, ties, size])
