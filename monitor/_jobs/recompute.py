"""Counts closed days again from their source, with today's models and the stored labels."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from monitor._base.clock import SYSTEM
from monitor._base.errors import InputError, Refusal, listed
from monitor._config.prometheus import PrometheusSource
from monitor._config.sources import FileSource, SqlSource
from monitor._data.periods import SolvedPeriod
from monitor._jobs.history import history_between
from monitor._jobs.stored.session import Session
from monitor._outputs.terminal.recomputation import Recomputed
from monitor._periods.calendar import date_of
from monitor._read.files.rows import Rows
from monitor._read.formats.deliveries import events_in, unpack
from monitor._sources import Positions, Sources

_ATTEMPTS = 3


def recompute(session: Session, days: range, force: bool) -> Recomputed | Refusal:
    """All is done in one transaction, or nothing is."""
    try:
        with session.transaction():
            return _Recount(session, days, force).run()
    except InputError as error:
        session.undo()
        return Refusal(409, f"{str(error).removesuffix('.')}. Nothing was changed.")


class _Recount:
    def __init__(self, session: Session, days: range, force: bool) -> None:
        self._session = session
        self._pipeline = session.pipeline
        self._engine = session.pipeline.engine
        self._periods = self._engine.periods
        self._force = force
        source = session.plan.config.source
        if not isinstance(source, FileSource | SqlSource | PrometheusSource):
            raise InputError(
                f"this stream's source is {source.type}, which cannot be read again. `recompute` "
                "needs a file, an SQL or a Prometheus source."
            )
        self._pipeline.periods(with_old_models=True)
        self._days = days
        self._first_day: int | None = None
        """That on which the source's history begins, if it is one of these."""
        self._start, self._end = self._periods.times_of(days)

    def run(self) -> Recomputed:
        ledger = self._periods.ledger
        self._engine.settle_periods(at_once=True)
        self._check()
        before = {day: self._periods.records_of(day) for day in self._days}
        self._catch_up()
        for _ in range(_ATTEMPTS):
            self._count_again()
            if not self._catch_up():
                break
        else:
            raise InputError("rows for those days keep arriving; try again when they are loaded")
        after = {day: self._periods.records_of(day) for day in self._days}
        if empty := [str(date_of(day)) for day in self._days if before[day] and not after[day]]:
            raise InputError(
                f"the source has no usable row for {listed(empty)}, which had records. Load them "
                "again, or choose other days."
            )
        if (day := self._first_day) is not None and after.get(day, 0) < before.get(day, 0):
            raise InputError(f"the source no longer has all of {date_of(day)}; start after it")
        if not any(after.values()):
            raise InputError("the source has no row for those days")
        ledger.state.with_new_records -= set(self._days)
        ledger.state.with_new_labels -= set(self._days)
        touched = self._touched()
        revised = [period for period in touched if self._force or not period.is_final]
        reader = self._periods.reader()
        for period in revised:
            ledger.recompute(reader, period)
            self._engine.labels.kept.store.drop_final(*self._periods.times_of(period.span))
        self._engine.note_finals()
        reader = self._periods.reader()
        kinds = self._session.plan.config.periods
        return Recomputed(
            records={day: (n, after[day]) for day, n in before.items() if n or after[day]},
            revised=[
                reader.figures(kind, x.span) for kind in kinds for x in revised if x.kind == kind
            ],
            kept=[x for x in touched if x.kind in kinds and x.is_final and not self._force],
            detached=self._detached(),
        )

    def _touched(self) -> list[SolvedPeriod]:
        holding = (period for day in self._days for period in self._periods.ledger.holding(day))
        return list({(period.kind, period.first): period for period in holding}.values())

    def _check(self) -> None:
        state = self._periods.state
        days = self._days
        if self._end > (newest := self._periods.ledger.state.newest):
            today = date_of(int(self._periods.calendar.days(np.array([newest]))[0]))
            raise InputError(f"only closed days can be recomputed, so --to can be {today} at most")
        if min([days.start, *(x.first for x in self._touched())]) < state.dropped_before:
            raise InputError(
                f"the days before {date_of(state.dropped_before)} are kept only as they were "
                "published, so no period that has one of them can be recomputed"
            )
        if folded := [str(date_of(day)) for day in state.dropped_labels if day in days]:
            raise InputError(f"an earlier release kept only sums of the labels of {listed(folded)}")
        kinds = self._session.plan.config.periods
        shown = [period for period in self._touched() if period.kind in kinds]
        counted = filter(self._periods.records_of, days)
        has_open = any(map(self._periods.ledger.takes_labels, counted))
        if shown and all(x.is_final for x in shown) and not (self._force or has_open):
            raise InputError(
                "every period of those days is final. To revise them even so, give --force, which "
                "is recorded with their figures."
            )

    def _catch_up(self) -> bool:
        """Read what is new, so that no row counts again later. It says if those days had any."""
        session = self._session
        before = self._marks()
        until = max(self._end, self._pipeline.intake.state.sealed or 0)
        with closing(Sources(session.plan, SYSTEM, is_backlog=True, only="records")) as sources:
            sources.resume(session.positions)
            session.receiver.take_before(until, sources.drain("records"))
            session.note(sources.positions())
        return self._marks() != before

    def _marks(self) -> list[Any]:
        left_out = self._periods.left_out.state.counts
        return [(self._periods.records_of(day), left_out.get(day)) for day in self._days]

    def _count_again(self) -> None:
        now = self._pipeline.clock.now()
        with (
            self._engine.labels.arrivals.counting_again(self._start, self._end, now),
            self._periods.counting_again(self._days),
        ):
            good, bad = self._pipeline.intake.take_again(self._rows(), self._start, self._end)
        if question := self._pipeline.intake.decoder.question:
            raise InputError(str(question))
        if bad > good:
            raise InputError(
                f"{bad:,} of those days' {bad + good:,} rows were rejected. Mend them or the config"
            )

    def _rows(self) -> Iterator[Rows]:
        """All that the source has, from its start."""
        plan = self._session.plan
        source = plan.config.source
        if isinstance(source, PrometheusSource):
            yield from self._scraped_rows()
            return
        if isinstance(source, FileSource):
            config = plan.config.model_copy(
                update={"source": source.model_copy(update={"start": "beginning"})}
            )
            plan = replace(plan, config=config)
        with closing(Sources(plan, SYSTEM, is_backlog=True, only="records")) as sources:
            sources.resume(Positions({}, {}))
            for deliveries in sources.drain("records"):
                events = [x for each in deliveries for x in events_in(each, plan.config.fields)]
                yield from (
                    chunk.rows for chunk in unpack(events, self._pipeline.intake.decoder)[0]
                )

    def _scraped_rows(self) -> Iterator[Rows]:
        history = history_between(self._session.plan, self._start, self._end)
        with history.open() as contents:
            yield from contents.keyed(recognise=True)
        if (first := history.place.seen.first or 0) > self._start:
            self._first_day = int(self._periods.calendar.days(np.array([first]))[0])

    def _detached(self) -> int:
        stored = self._engine.labels.kept.store.between(self._start, self._end)
        flags = (x.is_detached & x.is_answered for _, x in stored if x.is_detached is not None)
        return sum(int(np.count_nonzero(each)) for each in flags)
