"""``anomaly``: the scores have left the stream's usual range, and no change of mix is why."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property, reduce

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.kind import Context, Kind
from monitor._alerts.shared import ByRow, by_row_of
from monitor._base.state import State
from monitor._data.alerts import NO_MODEL, AnomalyFacts
from monitor._data.cells import Table
from monitor._estimate.solving import VersionPart
from monitor._estimate.window import SolvedWindow
from monitor._model.model import SegmentReference
from monitor._plan.plan import SURENESS_BLOCK, Version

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
_SUDDEN = 0.5
"""Sureness that fades is only ageing, unless its sign rises by this much within two windows.
Halving every score's log odds raises it by about 0.7."""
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
    """Its arrays are by row, and where there is a second axis, by sign."""

    stepwise = True

    highest: Floats
    windows: Floats
    latest: Floats
    """It is learnt one window later, so that a fault which is just coming in is not."""
    earlier_doubt: Floats
    """The first sign, in the window before that."""
    seasons: Table = msgspec.field(default_factory=Table)


class AnomalyState(State):
    stepwise = True

    firing: Bools


class _Usual:
    """What one model's references show of the signs. Its arrays are by reference."""

    def __init__(self, version: Version) -> None:
        references = [reference for _, reference in version.references]
        self.mixes = np.array([reference.known_mix.shares for reference in references])
        unknown = np.tile([1.0, 1.0, 0.0], (version.index.k, 1))
        self.by_class = np.array(
            [x.sureness.by_class if x.sureness else unknown for x in references]
        )
        self.highest = np.array(list(map(self._highest, references)))
        """It is NaN where the reference does not say."""

    @staticmethod
    def _highest(reference: SegmentReference) -> Floats:
        drift = reference.past_drift.get("wmm")
        if not ((sureness := reference.sureness) and drift):
            return np.full(len(_SIGNS), np.nan)
        expected = (reference.known_mix.shares @ sureness.by_class)[None]
        sizes = np.full(len(sureness.by_block), drift.drift)
        return _signs_of(sureness.by_block, expected, sizes).max(axis=0)


class _Signs:
    """One model's signs, at some positions in a window."""

    def __init__(
        self, window: SolvedWindow, part: VersionPart, at: Ints | slice, usual: _Usual
    ) -> None:
        assert part.diagnosis.segmented_residual
        self.window = window
        self.rows = window.rows[at]
        self.sizes = part.sizes[at]
        self.noise = _NOISE / np.sqrt(np.maximum(self.sizes, 1))[:, None]
        self.residual = part.diagnosis.segmented_residual[at]
        self.critical = self.residual.critical(0.05)
        self._usual = usual
        self._references = part.references[at]
        self.values = self._measured(part, at)
        """They are NaN where they cannot be measured."""

    def _measured(self, part: VersionPart, at: Ints | slice) -> Floats:
        residual = self.residual
        tallies = part.version.stretch.tallies(part.sums, SURENESS_BLOCK)[at]
        counts = np.where(2 * tallies.count >= np.maximum(self.sizes, 1), tallies.count, np.nan)
        # The estimate may itself be the fault's doing, so only half of its move counts.
        mix = (self.window.uncertainty.shares[at] + self._usual.mixes[self._references]) / 2
        expected = (mix[:, None] @ self._usual.by_class[self._references])[:, 0]
        # Where scores take few values, a common one that comes or goes moves their mean in one
        # jump, often further than any mix could. That is the traffic, so only the rest counts.
        shape = residual.statistic - residual.overshoot
        excess = np.maximum(shape - self.critical, 0) * residual.scale
        return _signs_of(tallies.sums / counts[:, None], expected, excess)

    def starting_range(self) -> Floats:
        """What each row's reference showed, or where that does not say, the signs themselves."""
        problems = self.window.index.problems
        start = self._usual.highest[self._references]
        # How a segment differs from the pooled reference is nothing new.
        start[(self._references < problems) & (self.rows >= problems)] = np.nan
        return np.where(np.isnan(start), self.values, start)


class Range:
    """The usual range of one model's scores."""

    def __init__(self, context: Context, version: Version) -> None:
        rows = context.plan.rows
        highest, latest = np.full((2, rows, len(_SIGNS)), np.nan)
        self._context = context
        self._version = version
        fresh = RangeState(highest, np.zeros(rows), latest, np.zeros(rows))
        self.state = context.states.keep(f"anomaly/{version.key}", fresh)
        self._season = context.season(self.state.seasons, len(_SIGNS))

    @cached_property
    def _usual(self) -> _Usual:
        return _Usual(self._version)

    def signs(self, window: SolvedWindow, part: VersionPart, at: Ints | slice) -> _Signs:
        return _Signs(window, part, at, self._usual)

    def normal(self) -> ByRow:
        return by_row_of(f"anomaly/{self._version.key}", self.state, self._season)

    def inherit(self, others: Iterable["Range"], signs: _Signs) -> None:
        """Start from the other models' range, since a canary may be broken from the first."""
        if np.isnan(self.state.highest[signs.rows]).any():
            states = (other.state for other in others)
            known = (np.where(x.windows[:, None] > 0, x.highest, np.nan) for x in states)
            start = reduce(np.fmax, known)[signs.rows]
            inherited = copy(signs)
            inherited.values = np.where(np.isnan(start + signs.values), signs.values, start)
            self._highest(inherited)

    def excess(self, signs: _Signs, is_old: Bools) -> Floats:
        """How many of its margins each sign is beyond the range."""
        highest = self._highest(signs)
        if self._season:
            phase = self._context.phase(self._season, signs.window)
            expected, _ = self._season.expected(phase, signs.rows)
            highest = np.fmax(highest, np.where(is_old[:, None], np.nan, expected))
        margins = _MARGINS + _FIRST_MARGINS / np.sqrt(self.state.windows[signs.rows, None] + 1)
        margins[:, 0] = np.hypot(margins[:, 0], _PART_OF_RANGE * highest[:, :2].sum(axis=1))
        return np.nan_to_num((signs.values - highest) / np.hypot(margins, 3 * signs.noise))

    def is_sudden(self, signs: _Signs) -> Bools:
        """By row and sign, whether it may fire. Before any window, the reference's doubt counts."""
        latest = np.nan_to_num(self.state.latest[signs.rows, 0])
        lately = np.minimum(latest, self.state.earlier_doubt[signs.rows])
        is_sudden = np.ones(signs.values.shape, dtype=bool)
        is_sudden[:, 0] = signs.values[:, 0] - lately > _SUDDEN
        return is_sudden

    def learn(self, signs: _Signs, firing: Bools, widens: bool) -> None:
        state = self.state
        rows = signs.rows
        self._highest(signs)
        if self._season:
            # In the first cycle, what comes again tomorrow cannot be told from a fault.
            phase = self._context.phase(self._season, signs.window)
            calm = ~firing | np.isnan(self._season.expected(phase, rows)[0][:, -1])
            values = np.nan_to_num(signs.values[calm])
            self._season.learn(phase, rows[calm], values, signs.sizes[calm] + 1e-9)
        state.latest[rows[firing]] = np.nan
        if widens:
            at = rows[~firing]
            seen = (signs.values - signs.noise)[~firing]
            slack = np.nan_to_num(state.highest[at] - seen).clip(0)
            state.highest[at] = np.fmax(state.highest[at] - _SHRINKING * slack, state.latest[at])
            state.earlier_doubt[at] = np.nan_to_num(state.latest[at, 0])
            state.latest[at] = seen
            state.windows[at] += ~np.isnan(seen[:, -1])

    def _highest(self, signs: _Signs) -> Floats:
        """The top of each row's range, which is set here for a row that has none yet."""
        highest = self.state.highest[signs.rows]
        if np.isfinite(highest).all():
            return highest
        highest = np.where(
            (highest == _TAKES_NEXT) & ~np.isnan(signs.values), signs.values, highest
        )
        if np.isnan(highest).any():
            highest = np.where(np.isnan(highest), signs.starting_range(), highest)
        self.state.highest[signs.rows] = highest
        return highest

    def forget(self, rows: Ints) -> None:
        self.state.windows[rows] = 0
        self.state.highest[rows] = np.nan
        self.state.latest[rows] = np.nan
        self.state.earlier_doubt[rows] = 0
        self.state.seasons.forget(rows)


class Anomaly(Kind):
    name = "anomaly"
    pages = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ranges = {version: Range(context, version) for version in self._plan.versions}
        self.state = context.states.keep("anomaly", AnomalyState(np.zeros(self._plan.rows, bool)))

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return self._series_of_scores()

    def normal(self) -> ByRow:
        return {name: x for usual in self._ranges.values() for name, x in usual.normal().items()}

    def makes_unfit(self, method: str) -> bool:
        return True

    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        self._test_scores(window)
        self._follow_versions(window)

    def _follow_versions(self, window: SolvedWindow) -> None:
        """Fire where a version without a model explains a move, and clear what has no cause."""
        versions = self._context.unknown_versions
        firing = {x for x in self._active.state.alerts if x.kind == self.name}
        for subject in firing:
            row = self._active.row_of(subject)
            if not (self.state.firing[row] or row in versions.state.blamed):
                self._active.clear(subject)
        for at, row in enumerate(window.rows.tolist() if versions.state.blamed else ()):
            subject = self._active.subject(row, self.name)
            if row in versions.state.blamed and subject not in firing:
                facts = AnomalyFacts(NO_MODEL, versions.commonest(window))
                self._active.fire(window, at, subject, "wmm", facts)

    def _test_scores(self, window: SolvedWindow) -> None:
        tested = {part: x for part in window.parts if (x := part.diagnosis.segmented_residual)}
        if not (tested and window.is_complete):
            return
        config = self._plan.config
        was = self.state.firing[window.rows]
        widens = (window.pane.number + 1) % config.window.panes == 0
        is_due = widens or bool(config.alerts.season)
        is_suspect = np.any([x.statistic > x.degrees_of_freedom for x in tested.values()], axis=0)
        if not (is_due or was.any() or is_suspect.any()):
            return
        # A pure change of mix, of any size, passes this test only within the budget.
        chance = _SHARE_OF_BUDGET * self._context.chance(window)
        misfits = np.array([x.exceeds(chance) for x in tested.values()])
        is_solved = np.any([~np.isnan(x.degrees_of_freedom) for x in tested.values()], axis=0)
        is_wanted = is_due | self._index.in_any_slot(was | misfits.any(axis=0))
        if len(at := np.flatnonzero(is_wanted & self._index.in_any_slot(is_solved))):
            self._judge(window, list(tested), at, misfits[:, at], widens)

    def _judge(
        self,
        window: SolvedWindow,
        parts: list[VersionPart],
        at: Ints,
        misfits: Bools,
        widens: bool,
    ) -> None:
        """Judge some positions. ``misfits`` has an axis for the models first."""
        rows = window.rows[at]
        ranges = [self._ranges[part.version] for part in parts]
        signs = {x: x.signs(window, part, at) for x, part in zip(ranges, parts, strict=True)}
        for usual, values in signs.items() if len(self._plan.config.models) > 1 else ():
            usual.inherit(self._ranges.values(), values)
        now = self.state.firing[rows]
        if now.any() or misfits.any():
            now = self._fire(window, parts, at, signs, misfits)
        for usual, values in signs.items():
            usual.learn(values, now, widens)

    def _fire(
        self,
        window: SolvedWindow,
        parts: list[VersionPart],
        at: Ints,
        signs: dict[Range, _Signs],
        misfits: Bools,
    ) -> Bools:
        """Give the positions at which it is firing now."""
        rows = window.rows[at]
        is_old = np.isin(rows, self._old_rows(window))
        excess = np.array([usual.excess(values, is_old) for usual, values in signs.items()])
        fit = np.array([x.residual.statistic / x.critical for x in signs.values()])
        is_out = (excess.max(axis=2) > _CLEARS_BELOW) & (fit >= 1)
        stays = np.isnan(fit).all(axis=0) | is_out.any(axis=0)
        excess *= misfits[..., None] & [usual.is_sudden(values) for usual, values in signs.items()]
        was = self.state.firing[rows]
        now = self.state.firing[rows] = np.where(was, stays, excess.max(axis=(0, 2)) > 1)
        for i in np.flatnonzero(now & ~was).tolist():
            subject = self._active.subject(rows[i], self.name)
            model, sign = divmod(int(excess[:, i].argmax()), len(_SIGNS))
            facts = AnomalyFacts([*_SIGNS][sign], parts[model].version.name)
            if unknown := self._context.unknown_versions.commonest(window):
                facts = AnomalyFacts(NO_MODEL, unknown)
            if subject not in self._active.state.alerts:
                self._active.fire(window, int(at[i]), subject, "wmm", facts)
        return now

    def _old_rows(self, window: SolvedWindow) -> list[int]:
        """Where the alert has fired for a whole cycle, so that the season knows only the fault."""
        before = window.end_time - 0.9 * (self._plan.config.alerts.season or 0)
        firing = (x for x in self._active.firing() if x.subject.kind == self.name)
        return [self._active.row_of(x.subject) for x in firing if x.fired.time < before]

    def accept(self, window: SolvedWindow, at: Ints) -> None:
        rows = window.rows[at]
        for part in (part for part in window.parts if part.diagnosis.segmented_residual):
            usual = self._ranges[part.version]
            highest = usual.state.highest
            highest[rows] = np.fmax(highest[rows], usual.signs(window, part, at).values)
        self.state.firing[rows] = False

    def relearn(self, rows: Ints) -> None:
        self.forget(rows)
        for usual in self._ranges.values():
            usual.state.highest[rows] = _TAKES_NEXT

    def forget(self, rows: Ints) -> None:
        self.state.firing[rows] = False
        for usual in self._ranges.values():
            usual.forget(rows)


def _signs_of(means: Floats, expected: Floats, sizes: Floats) -> Floats:
    sureness, usual = ((x[:, 0] + _LEAST_SURENESS) / (x[:, 1] + 0.01) for x in (means, expected))
    doubt = np.log(usual / sureness)
    size = np.log(_LEAST_SIZE + np.sqrt(sizes))
    # Where scores are coarse, a tie is an ordinary score, whose share moves as any other's does.
    ordinary = _ORDINARY_TIES * expected[:, 2] / _MARGINS[2]
    ties = (means[:, 2] - expected[:, 2]) / np.hypot(1, ordinary)
    return np.column_stack([doubt, -doubt, ties, size])
