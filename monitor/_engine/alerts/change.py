"""``change``: the mix has just moved from the stream's own recent level."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import numpy as np

from mlquantify import Tally
from mlquantify.typing import Floats, Ints
from monitor._base.clock import MINUTE
from monitor._base.shares import points_text, share_text
from monitor._base.state import Parts, State
from monitor._config.values import Duration, Section
from monitor._engine.alerts.base import Context, Kind
from monitor._engine.alerts.baselines import SIGNS, Tolerances, clip
from monitor._engine.alerts.detectors import (
    Comparison,
    Finding,
    Level,
    RiverDetectors,
    RiverState,
    ShiryaevRoberts,
)
from monitor._engine.estimate.solving import Reading
from monitor._engine.tally.cells import WHOLE, Table
from monitor._engine.tally.layout import RECORDS
from monitor._engine.windows import Alert, Document, Ending, Solved, Subject
from monitor._model.model import Signal

# A signal that moves less than this per unit of share is treated as if it moved this much.
_LEAST_GAIN = 0.01


class ChangeSettings(Section):
    detector: Literal["shiryaev_roberts", "adwin", "page_hinkley"] = "shiryaev_roberts"
    change_hold: Duration = 2 * MINUTE


class DetectorState(State):
    level: Level
    test: ShiryaevRoberts
    river: RiverState | None
    seasons: Table = msgspec.field(default_factory=Table)


class ChangeState(State):
    detectors: Parts
    remaining: dict[Subject, int] = {}
    """For how many more panes each alert stays up."""
    pane: int | None = None


class Detector:
    """Watches one input's signals in every slot."""

    def __init__(self, signal: Signal, mix: Floats, tolerances: Tolerances, slots: int, name: str):
        signals = self.signals = 1 if len(mix) == 2 else len(mix)
        own = np.diag(signal.means[-signals:])
        self._rest = (mix @ signal.means - mix[-signals:] * own) / (1 - mix[-signals:])
        self._gain = np.maximum(own - self._rest, _LEAST_GAIN)
        self._tolerances = tolerances
        self._usual = list[float]()
        self.aim(mix)
        self.level = Level.fresh(slots, signals)
        self.test = ShiryaevRoberts.fresh(slots, signals)
        self.river = None if name == "shiryaev_roberts" else RiverDetectors(name)
        self.state = DetectorState(self.level, self.test, self.river.state if self.river else None)

    def aim(self, usual: Floats) -> None:
        """A tolerance that is a factor is one of this mix."""
        if usual.tolist() == self._usual:
            return
        self._usual = usual.tolist()
        allowed = self._tolerances.around(clip(usual, 1e-4, 1))
        watched = self._tolerances.watched
        if self.signals == 1:  # the first class goes down when the second goes up
            allowed = np.where(watched, allowed, 1)
            allowed = np.minimum(allowed[1:], allowed[:1, ::-1])
            watched = watched[1:] | watched[:1, ::-1]
        self._tolerated = SIGNS * allowed * self._gain[:, None]
        self._portions = watched / max(watched.sum(), 1)

    def update(
        self,
        slots: Ints,
        panes: Tally,
        per_record: float,
        start: int,
        cycle: tuple[Floats, Floats] | None = None,
    ) -> Iterator[tuple[int, Finding]]:
        """The slots in which a change is found. ``cycle`` is from ``Season.expected``."""
        sums = self._powers(panes.sums)
        rows: Any = slice(0, len(slots)) if slots[-1] == len(slots) - 1 else slots
        pane = self.level.update(rows, panes.count, sums, cycle)
        evidence = self.test.update(rows, pane, self._tolerated, per_record * self._portions, start)
        found: dict[int, int | None]
        if self.river is None:
            found = dict.fromkeys(np.flatnonzero(evidence >= 1).tolist())
        else:
            found = dict(self._by_river(self.river, slots, pane, per_record))
        for row, signal in found.items():
            yield int(slots[row]), self.test.finding(slots[row], pane.level[row], signal)
        if found:
            changed = slots[list(found)]
            self.level.restart(changed)
            self.test.forget(changed)
            if self.river:
                self.river.forget(changed.tolist())

    def means(self, panes: Tally) -> Floats:
        return self._powers(panes.sums)[:, 0] / panes.count[:, None]

    def _powers(self, sums: Floats) -> Floats:
        if sums.shape[1] == 3 * self.signals:
            return sums.reshape(len(sums), 3, self.signals)
        return np.repeat(sums[:, None, -self.signals :], 3, axis=1)  # all powers of 0 and 1 agree

    def _by_river(
        self, river: RiverDetectors, slots: Ints, pane: Comparison, per_record: float
    ) -> Iterator[tuple[int, int]]:
        per_unit = np.sqrt(pane.records / (pane.variance * pane.inflation))
        steps = 2 * self._tolerated[:, 0] * per_unit
        z = pane.z
        for row in np.flatnonzero(pane.ready).tolist():
            for j in np.flatnonzero(self._portions.any(axis=1)).tolist():
                chance = per_record * pane.records[row, 0] * self._portions[j].sum()
                if river.update((int(slots[row]), j), z[row, j], steps[row, j], chance):
                    yield row, j

    def shares(self, finding: Finding) -> tuple[float, float]:
        """The share of the signal's class before the step, and the step."""
        gain = self._gain[finding.signal]
        before = float(np.clip((finding.level - self._rest[finding.signal]) / gain, 0, 1))
        return before, float(np.clip(finding.excess / gain, -1, 1))

    def forget(self, slots: list[int]) -> None:
        self.state.seasons.forget(slots)
        self.level.forget(slots)
        self.test.forget(slots)
        if self.river:
            self.river.forget(slots)


class Change(Kind):
    name = "change"
    Settings = ChangeSettings
    state: ChangeState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._plan = context.plan
        self._watched = context.tolerances.watched
        self.hold = context.settings.change_hold
        name = context.settings.detector
        self._detectors = {
            f"{key}.{reads}": Detector(
                signal, plan.model.mix, context.tolerances, context.slots, name
            )
            for key, plan in context.plan.versions.items()
            for reads, signal in plan.model.signals.items()
        }
        self._seasons = {
            key: context.season(d.state.seasons, d.signals) for key, d in self._detectors.items()
        }
        self.state = ChangeState(Parts((key, d.state) for key, d in self._detectors.items()))

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return super().series(self._method(primary))

    def _method(self, primary: str | None) -> str:
        """It reads the scores alone, so it names a method that does."""
        known = self._plan.ranked_without_labels
        return primary if primary in known else known[0]

    def update(self, window: Solved, score: Floats | None) -> None:
        before = self.state.pane
        self.state.pane = window.pane.number
        for subject in list(self.state.remaining):
            self.state.remaining[subject] -= (
                1 if before is None else max(window.pane.number - before, 1)
            )
            if self.state.remaining[subject] < 0:
                del self.state.remaining[subject]
                self._active.clear(subject, Ending.LAPSED)
        for reading in window.readings:  # each model's scores have their own level
            cells = window.pane.cells
            layout = reading.plan.layout
            tallies = layout.effective(cells.rows[:, reading.stretch])
            waiting = (records := tallies[:, RECORDS]) > 0.5
            for reads in reading.plan.model.signals:  # posteriors first
                if reads in layout and waiting.any():
                    panes = layout.tallies(tallies, reads)
                    if (rows := waiting & (3 * panes.count >= records)).all():
                        self._watch(window, reading, reads, cells.slots, panes)
                        break
                    if rows.any():
                        self._watch(window, reading, reads, cells.slots[rows], panes[rows])
                    waiting &= ~rows

    def _watch(
        self, window: Solved, reading: Reading, reads: str, slots: Ints, panes: Tally
    ) -> None:
        key = f"{reading.key}.{reads}"
        detector = self._detectors[key]
        season = self._seasons[key]
        cycle = None
        baseline = self._context.baselines.state.centre[WHOLE]
        detector.aim(self._plan.model.mix if np.isnan(baseline[0]) else baseline)
        if season:
            expected, cycles = season.expected(phase := self._context.phase(season, window), slots)
            season.learn(phase, slots, detector.means(panes), panes.count)
            known = ~np.isnan(cycles[:, 0])
            slots = slots[known]
            panes = panes[known]
            cycle = (expected[known], cycles[known])
        if len(slots):
            budget = self._context.budget.per_record
            start = window.pane.start
            for slot, finding in detector.update(slots, panes, budget, start, cycle):
                self._fire(window, reading, slot, detector, finding)

    def _fire(
        self, window: Solved, reading: Reading, slot: int, detector: Detector, found: Finding
    ) -> None:
        c = found.signal
        before, size = detector.shares(found)
        if detector.signals == 1:
            # Name the rarer class, or of two common ones the one that rose, if it is watched.
            c = int(before < 0.5 if abs(before - 0.5) > 0.1 else size > 0)
            c = c if self._watched[c, int((size > 0) != c)] else 1 - c
            before, size = (before, size) if c else (1 - before, -size)
        if not self._watched[c, int(size < 0)]:
            return
        subject = Subject(slot, "change", self._plan.model.classes[c], "up" if size > 0 else "down")
        row = int(np.searchsorted(window.slots, slot))
        onset = window.bound(int(found.onset))
        details: Document = {"onset": onset, "size": size}
        origin = f" from {share_text(before)}" if 0 <= before + size <= 1 else ""
        whose = ""
        if (
            len(traffic := _traffic_by_version(window, slot)) > 1
            and reading.plan.version in traffic
        ):
            earlier = self._active.state.alerts.get(subject)
            moves = dict(earlier.details.get("versions", {})) if earlier else {}
            moves[reading.plan.version] = size
            details["versions"] = moves
            details["size"] = sum(traffic.get(name, 0) * move for name, move in moves.items())
            origin = ""
            whose = "".join(
                f" Version {name!r}, with {share_text(traffic.get(name, 0))} of the records, moved "
                f"by about {points_text(move)} points."
                for name, move in moves.items()
            )
        message = (
            f"The share of {subject.class_name!r}{window.place(row)} has just moved "
            f"{subject.direction} by about {points_text(details['size'])} points{origin}, "
            f"starting near {onset if window.is_time else f'record {onset:,}'}.{whose} This is an "
            "early warning: see what changed then."
        )
        self._active.clear(subject, Ending.LAPSED)
        method = self._method(window.primary_of(row))
        self._active.fire(Alert(subject, window.segments[row], method, message, details), window)
        self.state.remaining[subject] = self._plan.config.window.panes

    def forget(self, slots: list[int]) -> None:
        self.state.remaining = {
            s: left for s, left in self.state.remaining.items() if s.slot not in slots
        }
        for detector in self._detectors.values():
            detector.forget(slots)


def _traffic_by_version(window: Solved, slot: int) -> dict[str, float]:
    """Each named version's part of a slot's records in the newest pane."""
    cells = window.pane.cells
    row = cells.rows[np.searchsorted(cells.slots, slot)]
    records = Counter[str]()
    for reading in window.readings:
        if reading.plan.version:
            records[reading.plan.version] += round(row[reading.stretch][RECORDS])
    return {name: count / records.total() for name, count in records.items() if count}
