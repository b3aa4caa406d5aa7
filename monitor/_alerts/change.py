"""``change``: the mix has just moved from the stream's own recent level."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from mlquantify import Tally
from mlquantify.typing import Floats, Ints
from monitor._alerts.budget import chance_per_record
from monitor._alerts.detectors import (
    Detection,
    Level,
    PaneAgainstLevel,
    RiverDetectors,
    RiverState,
    ShiryaevRoberts,
)
from monitor._alerts.kind import Context, Kind
from monitor._alerts.tolerances import SIGNS
from monitor._base.arrays import clip
from monitor._base.state import State
from monitor._data.alerts import ChangeFacts, Ending, Subject
from monitor._data.cells import Table
from monitor._estimate.solving import VersionPart
from monitor._estimate.window import SolvedWindow
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan, Version

# A signal that moves less than this per unit of share is treated as if it moved this much.
_LEAST_GAIN = 0.01


class CycleState(State):
    stepwise = True

    seasons: Table = msgspec.field(default_factory=Table)


class ChangeState(State):
    stepwise = True

    remaining: dict[Subject, int] = {}
    """For how many more panes each alert stays up."""
    pane: int | None = None


class Detector:
    """Watches the signals of one of a model's inputs, in every row."""

    def __init__(self, context: Context, version: Version, reads: str) -> None:
        plan = context.plan
        self._index = plan.index
        self.signals = signals = 1 if plan.index.k == 2 else plan.index.k
        self._rest = np.zeros((plan.index.problems, signals))
        self._gain = np.ones_like(self._rest)
        for problem, model in enumerate(version.model.problems):
            if signal := model.signals.get(reads):
                in_class = np.diag(signal.means[-signals:])
                mix = model.mix[-signals:]
                self._rest[problem] = (model.mix @ signal.means - mix * in_class) / (1 - mix)
                self._gain[problem] = np.maximum(in_class - self._rest[problem], _LEAST_GAIN)
        self._tolerances = context.baselines.tolerances
        self._usual = b""
        key = f"change/{version.key}/{reads}"
        keep = context.states.keep
        self._level = keep(f"{key}/level", Level.fresh(plan.rows, signals))
        self._test = keep(f"{key}/test", ShiryaevRoberts.fresh(plan.rows, signals))
        self._seasons = keep(key, CycleState()).seasons
        self.season = context.season(self._seasons, signals)
        self._river = None
        if (name := plan.config.alerts.detector) != "shiryaev_roberts":
            self._river = RiverDetectors(name, keep(f"{key}/river", RiverState()))

    def aim(self, usual: Floats) -> None:
        """Take each problem's usual mix. A tolerance that is a factor is one of that."""
        if usual.tobytes() == self._usual:
            return
        self._usual = usual.tobytes()
        allowed = self._tolerances.around(clip(usual, 1e-4, 1))
        watched = self._tolerances.watched
        if self.signals == 1:  # the first class goes down when the second goes up
            allowed = np.where(watched, allowed, 1)
            allowed = np.minimum(allowed[:, 1:], allowed[:, :1, ::-1])
            watched = watched[:, 1:] | watched[:, :1, ::-1]
        self._tolerated = SIGNS * allowed * self._gain[..., None]
        self._portions = watched / watched.sum(axis=(1, 2), keepdims=True).clip(1)

    def update(
        self,
        rows: Ints,
        panes: Tally,
        per_record: float,
        start: int,
        cycle: tuple[Floats, Floats] | None = None,
    ) -> list[tuple[int, Detection]]:
        """Take a pane, and give the rows that have changed. ``cycle`` is ``Season.expected``."""
        place: Any = slice(0, len(rows)) if rows[-1] == len(rows) - 1 else rows
        pane = self._level.update(place, panes.count, self._powers(panes.sums), cycle)
        tolerated = self._index.of_rows(self._tolerated, rows)
        budget = per_record * self._index.of_rows(self._portions, rows)
        evidence = self._test.update(place, pane, tolerated, budget, start)
        signals: dict[int, int | None]
        if self._river is None:
            signals = dict.fromkeys(np.flatnonzero(evidence >= 1).tolist())
        else:
            signals = dict(self._by_river(self._river, rows, pane, per_record))
        detections = [
            (int(rows[at]), self._test.detection(rows[at], pane.level[at], signal))
            for at, signal in signals.items()
        ]
        if signals:
            changed = rows[list(signals)]
            self._level.restart(changed)
            self._test.forget(changed)
            if self._river:
                self._river.forget(changed)
        return detections

    def means(self, panes: Tally) -> Floats:
        return self._powers(panes.sums)[:, 0] / panes.count[:, None]

    def _powers(self, sums: Floats) -> Floats:
        if sums.shape[1] == 3 * self.signals:
            return sums.reshape(len(sums), 3, self.signals)
        return np.repeat(sums[:, None, -self.signals :], 3, axis=1)  # all powers of 0 and 1 agree

    def _by_river(
        self, river: RiverDetectors, rows: Ints, pane: PaneAgainstLevel, per_record: float
    ) -> Iterator[tuple[int, int]]:
        per_unit = np.sqrt(pane.records / (pane.variance * pane.inflation))
        steps = 2 * self._index.of_rows(self._tolerated, rows)[..., 0] * per_unit
        z = pane.z
        for at in np.flatnonzero(pane.ready).tolist():
            portions = self._portions[rows[at] % self._index.problems].sum(axis=1)
            for signal in np.flatnonzero(portions).tolist():
                chance = per_record * pane.records[at, 0] * portions[signal]
                if river.update((int(rows[at]), signal), z[at, signal], steps[at, signal], chance):
                    yield at, signal

    def shares(self, problem: int, detection: Detection) -> tuple[float, float]:
        """The share of the signal's class before the step, and the step."""
        gain = self._gain[problem, detection.signal]
        before = (detection.level - self._rest[problem, detection.signal]) / gain
        return float(np.clip(before, 0, 1)), float(np.clip(detection.excess / gain, -1, 1))

    def forget(self, rows: Ints) -> None:
        self._seasons.forget(rows)
        self._level.forget(rows)
        self._test.forget(rows)
        if self._river:
            self._river.forget(rows)


class Change(Kind):
    name = "change"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._mixes = np.array([model.mix for model in self._plan.model.problems])
        self._detectors = {  # each model's scores have their own level
            version: {
                reads: Detector(context, version, reads)
                for reads in ("proba", "pred", "features")  # the best first
                if reads in version.stretch
            }
            for version in self._plan.versions
        }
        self.state = context.states.keep("change", ChangeState())

    @staticmethod
    def hold(plan: Plan) -> int:
        return plan.config.alerts.change_hold

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return [
            (self._method(self._index.problem_of(name), primary), name, direction)
            for _, name, direction in super().series(primary)
        ]

    def _method(self, problem: int, primary: str | None) -> str:
        """The method that an alert names. It reads the scores alone, so it is one that does."""
        version = self._plan.main
        if primary in version.ranked_without_labels and primary in version.methods[problem]:
            return primary
        return version.best_method(problem, with_labels=False)

    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        self._let_lapse(window.pane.number)
        cells = window.pane.cells
        for part in window.parts:
            stretch = part.version.stretch
            sums = stretch.effective(cells.sums[:, part.columns])
            records = sums[:, RECORDS]
            waiting = records > 0.5
            for reads, detector in self._detectors[part.version].items():
                if not waiting.any():
                    break
                panes = stretch.tallies(sums, reads)
                chosen = waiting & (3 * panes.count >= records)
                if chosen.all():
                    self._watch(window, part, detector, cells.rows, panes)
                elif chosen.any():
                    self._watch(window, part, detector, cells.rows[chosen], panes[chosen])
                waiting &= ~chosen

    def _let_lapse(self, pane: int) -> None:
        state = self.state
        passed = 1 if state.pane is None else max(pane - state.pane, 1)
        state.pane = pane
        for subject in list(state.remaining):
            state.remaining[subject] -= passed
            if state.remaining[subject] < 0:
                del state.remaining[subject]
                self._active.clear(subject, Ending.LAPSED)

    def _watch(
        self, window: SolvedWindow, part: VersionPart, detector: Detector, rows: Ints, panes: Tally
    ) -> None:
        baselines = self._context.baselines.state.centre[: self._index.problems]
        detector.aim(np.where(np.isnan(baselines), self._mixes, baselines))
        cycle = None
        if season := detector.season:
            phase = self._context.phase(season, window)
            expected, cycles = season.expected(phase, rows)
            season.learn(phase, rows, detector.means(panes), panes.count)
            known = ~np.isnan(cycles[:, 0])
            rows = rows[known]
            panes = panes[known]
            cycle = (expected[known], cycles[known])
        if len(rows):
            budget = chance_per_record(self._plan, self._context.rate.gap_for_budget(self._plan))
            for row, detection in detector.update(rows, panes, budget, window.pane.start, cycle):
                self._fire(window, part, row, detector, detection)

    def _fire(
        self,
        window: SolvedWindow,
        part: VersionPart,
        row: int,
        detector: Detector,
        detection: Detection,
    ) -> None:
        problem = row % self._index.problems
        watched = self._context.baselines.tolerances.watched[problem]
        c = detection.signal
        before, size = detector.shares(problem, detection)
        if detector.signals == 1:
            # Name the rarer class, or of two common ones the one that rose, if it is watched.
            c = int(before < 0.5 if abs(before - 0.5) > 0.1 else size > 0)
            c = c if watched[c, int((size > 0) != c)] else 1 - c
            before, size = (before, size) if c else (1 - before, -size)
        if not watched[c, int(size < 0)] or self._context.unknown_versions.explain(window, size):
            return
        subject = self._active.subject(row, self.name, c, "up" if size > 0 else "down")
        onset = int(detection.onset)
        facts = ChangeFacts(onset, size, before if 0 <= before + size <= 1 else None)
        traffic = _traffic_by_version(window, row)
        if len(traffic) > 1 and part.version.name in traffic:
            earlier = self._active.state.alerts.get(subject)
            moves = (
                earlier.facts.moves if earlier and isinstance(earlier.facts, ChangeFacts) else {}
            )
            moves = moves | {part.version.name: size}
            size = sum(traffic.get(name, 0) * move for name, move in moves.items())
            facts = ChangeFacts(onset, size, None, moves, traffic)
        self._active.clear(subject, Ending.LAPSED)
        at = int(np.searchsorted(window.rows, row))
        self._active.fire(window, at, subject, self._method(problem, window.primary_of(at)), facts)
        self.state.remaining[subject] = self._plan.config.window.panes

    def forget(self, rows: Ints) -> None:
        gone = set(rows.tolist())
        remaining = self.state.remaining.items()
        self.state.remaining = {x: n for x, n in remaining if self._active.row_of(x) not in gone}
        for detectors in self._detectors.values():
            for detector in detectors.values():
                detector.forget(rows)


def _traffic_by_version(window: SolvedWindow, row: int) -> dict[str, float]:
    """Each named version's part of a row's records in the newest pane."""
    cells = window.pane.cells
    sums = cells.sums[np.searchsorted(cells.rows, row)]
    records = Counter[str]()
    for part in window.parts:
        if part.version.name:
            records[part.version.name] += round(sums[part.columns][RECORDS])
    return {name: count / records.total() for name, count in records.items() if count}
