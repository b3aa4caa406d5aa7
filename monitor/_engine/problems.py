"""A stream's engines, one for each problem, kept in step. They share its time and its samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.clock import rfc3339
from monitor._data.batch import Batch, LabelRows, Segments
from monitor._data.faults import Fault, Faults, Reason
from monitor._engine.alerts.joint import JointAlerts
from monitor._engine.engine import Engine
from monitor._engine.framing import Framing
from monitor._engine.periods.calendars import Calendars
from monitor._engine.plan import Plan
from monitor._engine.sample.gold import GoldSampler
from monitor._engine.sample.review import Sampler, even_part
from monitor._engine.tally.timeline import Placement, Timeline
from monitor._engine.windows import Document, Window

_LATE = "its window had already closed; a longer `lateness` would have kept it"
_STRAY = "that is over a year ahead of the records before it"


@dataclass(frozen=True, eq=False)
class Admitted:
    """The records of a batch that are in time, and their places."""

    batch: Batch
    placement: Placement
    opened: int
    """The frontier before them."""
    faults: Faults
    """Of the others."""
    reached: int | None = None
    """How far their source has come."""


class Problems:
    """Methods that give windows work them out as they are asked for, so few are held at once."""

    def __init__(self, plan: Plan, framing: Framing) -> None:
        self._plan = plan
        self._window = plan.config.window
        self.framing = framing
        self.timeline = Timeline(self._window)
        self.engines = [
            Engine(own, self.timeline, framing.panel(i)) for i, own in enumerate(framing.plans)
        ]
        self.first = self.engines[0]
        """It answers for what is the same in all: slots, reviewers' roles and the calendar."""
        self.alerts = JointAlerts(framing, [engine.alerts for engine in self.engines])
        audit = plan.config.audit
        seed = plan.sampling[1] if plan.sampling else 0
        self._sampler = Sampler(audit.review, seed) if audit and audit.review else None
        self._gold = None
        if audit and audit.gold_budget:
            k = len(self.first.plan.model.classes)
            self._gold = GoldSampler(audit, k, len(self.engines), seed)
            trusts = self._gold.state.trust.reshape(-1, k)
            for engine, trust in zip(self.engines, trusts, strict=True):
                engine.trust = trust
        self.first.state.timeline = self.timeline.state
        self.first.state.review = self._sampler.state if self._sampler else None
        self.first.state.gold = self._gold.state if self._gold else None

    def resume(self) -> None:
        for engine in self.engines:
            engine.resume()

    def rewind(self, now: int) -> None:
        self.timeline.rewind(now)
        for engine in self.engines:
            engine.rewind(now)

    def admit(self, batch: Batch, now: int, ceiling: int | None, is_only: bool) -> Admitted:
        """Moves event time on, but not past ``ceiling``. ``count`` must follow.
        ``is_only`` says that the stream has no partitions."""
        faults = Faults()
        opened = self.timeline.frontier
        is_sorted = bool(self._plan.sampling) or self._plan.is_job
        if len(batch) and (strays := self.timeline.strays(batch.ts, is_sorted)):
            faults |= _faults(batch[np.array(strays)], Reason.FUTURE_TIMESTAMP, _STRAY)
            batch = batch.without(strays)
        if not len(batch):
            return Admitted(batch, Placement(batch.ts, batch.ts, batch.ts), opened, faults)
        placed, reached = self.timeline.place(batch.ts, now, ceiling, is_only)
        if self._window.size.is_time and (late := placed.panes < placed.frontier).any():
            faults |= _faults(batch[late], Reason.LATE, _LATE)
            batch = batch[~late]
            placed = Placement(*(column[~late] for column in placed))
        return Admitted(batch, placed, opened, faults, reached if len(batch) else None)

    def count(
        self, admitted: Admitted, now: int, keep: Callable[[Batch], None]
    ) -> Iterator[Window]:
        """With labels on, ``keep`` is given the records as they were counted."""
        panes, frontier, newest = admitted.placement
        ends = {0, len(frontier)}
        is_stepwise = any(engine.is_stepwise for engine in self.engines)
        is_paced = self._plan.slots > 1 or is_stepwise  # segments expire as panes close
        # A record that moves time on comes after the windows that it closes, as if a tick had
        # closed them. One that fills a count window is in it.
        closes_first = is_paced and self._window.size.is_time
        if is_paced:
            moves = np.flatnonzero(np.diff(frontier, prepend=admitted.opened))
            ends.update((moves if closes_first else moves + 1).tolist())
        for run in starmap(slice, pairwise(sorted(ends))):
            if closes_first:
                yield from self._close(int(frontier[run.start]))
            self._count(admitted.batch[run], panes[run], now, keep)
            if not closes_first:
                yield from self._close(int(frontier[run][-1]), frontier[run], newest[run])

    def _count(self, batch: Batch, panes: Ints, now: int, keep: Callable[[Batch], None]) -> None:
        config = self._plan.config
        if batch.version is not None and config.periods:
            names = np.array(list(config.models), dtype=object)
            batch = replace(batch, version_name=names[batch.version])
        parts = [engine.tally(own, panes) for engine, own in self._each(batch)]
        if self._sampler:
            weight, rank = self._sample(self.framing.batch(batch, parts), now)
            parts = [replace(part, weight=weight, rank=rank) for part in parts]
        parts = [engine.follow(part) for engine, part in zip(self.engines, parts, strict=True)]
        if not config.audit:
            return
        if not (config.periods or self._gold):
            parts = [replace(part, expected=None) for part in parts]
        batch = self.framing.batch(batch, parts)
        self._draw_inline(batch, now)
        if (is_answered := batch.is_answered).any():
            self.label(batch.where(is_answered))
        keep(batch)

    def _each(self, batch: Batch) -> Iterator[tuple[Engine, Batch]]:
        return zip(self.engines, self.framing.projections(batch), strict=True)

    def _sample(self, batch: Batch, now: int) -> tuple[Floats, Floats]:
        """Each record's weight and rank. A label counts if its record was chosen or if it states
        its chance. Why any other record has one is not known. A replay's labels are what reviewers
        would have said, so it uses only the chosen ones."""
        assert self._sampler
        weight = np.zeros(len(batch))
        if batch.weight is not None and not self._plan.sampling:
            weight = np.nan_to_num(batch.weight)
        eligible = ~(batch.is_answered & (weight > 0))
        known = [engine.expectation.state for engine in self.engines if engine.expectation]
        usual = self.framing.by_class([own.usual for own in known])
        even = float(np.median([even_part(own.usual, own.drifted) for own in known]))
        chances, rank = self._sampler.draw(batch, eligible, usual, even, now)
        weight[rank < 1] = 1 / chances[rank < 1]
        return weight, rank

    def _read(self, rows: Batch) -> list[Batch]:
        return [engine.panel.read(own) for engine, own in self._each(rows)]

    def _draw_inline(self, batch: Batch, now: int) -> None:
        """For the gold queue, from the records that come with a verdict."""
        if not self._gold:
            return
        clocks = self._gold.advance(batch, now)
        read = self._read(batch)
        first = read[0].first_weight
        if first is not None and (judged := first * batch.amounts > 0).any():
            self._gold.draw_each([rows[judged] for rows in read], clocks[judged])

    def draw(self, rows: Batch, outstanding: int) -> None:
        """The same from label rows, whose sheets it marks. ``outstanding`` others are to come."""
        assert self._gold
        for engine in self.engines:
            engine.renew_trust()
        self._gold.draw_together(self._read(rows), outstanding)

    def merge(self, starts: Ints, segments: Segments | None, rows: Sequence[Floats]) -> Bools:
        """Adds each problem's tallies from elsewhere, and says which were in time."""
        pairs = zip(self.engines, rows, strict=True)
        return np.all([engine.merge(starts, segments, own) for engine, own in pairs], axis=0)

    def label(self, rows: Batch) -> None:
        """Takes new label rows, of records that have been counted."""
        for engine, own in self._each(rows):
            engine.label(own)

    def fold(self, rows: LabelRows) -> None:
        """Takes label rows that will no longer be kept."""
        for engine, own in self._each(rows.batch):
            engine.fold(LabelRows(own, rows.fields))

    def recount(self, rows: Iterable[LabelRows], changed: Ints) -> None:
        """Sums all the label rows again. ``changed`` are the times of those with other answers."""
        for engine in self.engines:
            engine.start_recount()
        for part in rows:
            for engine, own in self._each(part.batch):
                engine.recount(LabelRows(own, part.fields))
        for engine in self.engines:
            engine.end_recount(changed)

    def judge_labels(self) -> None:
        for labels in filter(None, (engine.labels for engine in self.engines)):
            labels.judge()

    @property
    def is_biased(self) -> bool:
        return any(engine.is_biased for engine in self.engines)

    @property
    def gold_labels(self) -> Ints:
        """Of each class, that have rows and count."""
        return self.framing.fewest([engine.reviewers.labels for engine in self.engines])

    def reviewers(self) -> dict[str, Document]:
        confidence = self._plan.config.confidence
        return self.framing.reviewers(
            [x.reviewers.documents(x.plan.model.classes, confidence) for x in self.engines]
        )

    @property
    def are_periods_outdated(self) -> bool:
        return any(engine.periods.is_outdated for engine in self.engines)

    def settle(self, moment: int, now: int, has_ended: bool = False) -> tuple[Calendars, int]:
        """The periods, and how many records have come since for days that were already final."""
        left_out = self.first.periods.left_out
        readers = []
        for engine in self.engines:
            readers.append(engine.periods.settle(moment, now, has_ended))
            engine.periods.left_out = 0
        return Calendars(self._plan, self.framing, readers), left_out

    def advance(self, moment: int) -> Iterator[Window]:
        """Closes time windows as if a record of this time had come."""
        return self._close(self.timeline.advance(moment))

    def finish(self) -> Iterator[Window]:
        """At the end of the input: the windows held back for lateness, then the unfinished one."""
        return self._joined([engine.finish() for engine in self.engines])

    def latest(self) -> Window | None:
        """The last window that closed, solved again. Its alerts are not judged again."""
        parts = [window for engine in self.engines if (window := engine.latest())]
        return self.framing.window(parts) if parts else None

    def _close(self, *places: Any) -> Iterator[Window]:
        return self._joined([engine.close(*places) for engine in self.engines])

    def _joined(self, windows: Sequence[Iterator[Window]]) -> Iterator[Window]:
        return map(self.framing.window, zip(*windows, strict=True))


def _faults(batch: Batch, reason: Reason, why: str) -> Faults:
    found = zip(batch.rows.tolist(), batch.ts.tolist(), strict=True)
    return {row: Fault(reason, f"its time is {rfc3339(ts)}, and {why}") for row, ts in found}
