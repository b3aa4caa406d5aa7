"""A scheduled run: it reads what is new, closes time through a day, writes the sink and ends."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import starmap
from logging import INFO
from os import PathLike
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from monitor._alerts.describing import without_mirrors
from monitor._base.clock import DAY, EPOCH, HOUR, SYSTEM
from monitor._base.errors import InputError, Unreachable, counted
from monitor._base.logs import log
from monitor._data.answers import LabelOutcome
from monitor._data.counters import Counters
from monitor._data.faults import Reason
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._jobs.stored.session import STORAGE_ERRORS, Session
from monitor._outputs.documents import alert_document, figure_documents, incident_document
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.textfile import write_textfile
from monitor._outputs.terminal.update_report import Update, UpdateReport
from monitor._periods.calendar import date_of, day_of
from monitor._plan.decoding import backlog_decoder
from monitor._plan.making import load_plans
from monitor._plan.plan import Plan
from monitor._read.formats.deliveries import Delivery
from monitor._sources import Sources, check_sources
from monitor._store import backups, database
from monitor._stream.snapshot import Snapshot

_PROGRESS_SECONDS = 5
_FEW_ROWS = 10
_LONGEST_SILENCE = 31 * DAY


class SinkError(Unreachable):
    """The state has been stored, but the sink has not been written."""


class Incomplete(InputError):
    """The records end before the last day that was to be closed."""


@dataclass(frozen=True)
class Strictness:
    skip_bad_rows: bool = False
    strict: bool = False


def update(
    config: str | PathLike[str],
    through: date | str | None = None,
    *,
    stream: str | None = None,
    metrics: str | PathLike[str] | None = None,
    skip_bad_rows: bool = False,
    strict: bool = False,
) -> dict[str, Update]:
    """Read what is new, close time through a day, and write the sink.

    It gives what it did for each stream. If one fails, the others are still updated, and then its
    ``InputError`` is raised.

    Parameters
    ----------
    config : path
        Its ``state_dir`` must not be ``false``.
    through : date or str, optional
        The last day to close, in each stream's timezone. By default it is yesterday.
    stream : str, optional
        Only this one.
    metrics : path, optional
        A file to write for node_exporter's textfile collector.
    skip_bad_rows : bool, default False
        Go on even if most of the new rows are rejected.
    strict : bool, default False
        Change nothing if the records end before that day, as they do when a load is missing.
    """
    strictness = Strictness(skip_bad_rows, strict)
    outcomes = list(outcomes_of(Path(config), through, stream, metrics, strictness))
    for _, outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return {name: outcome.report.done for name, outcome in outcomes if outcome.report}


@dataclass
class Outcome:
    report: UpdateReport | None = None
    error: InputError | None = None
    snapshot: Snapshot | None = None


def outcomes_of(
    path: Path, through: Any, stream: str | None, metrics: Any, strictness: Strictness
) -> Iterator[tuple[str, Outcome]]:
    config, plans = load_plans(path)
    if not config.state_dir:
        raise InputError(f"{path}: `update` goes on from its last run, so it needs a `state_dir`")
    if metrics and not Path(metrics).absolute().parent.is_dir():
        raise InputError(f"--metrics: there is no folder {Path(metrics).parent}")
    names = [config.choose(stream)] if stream else list(plans)
    for broken in () if stream else config.broken:
        yield broken.stream or broken.file.name, Outcome(error=InputError(broken.problem))
    days = {name: _given_day(through, plans[name].config.timezone) for name in names}
    outcomes = []
    with backups.holding(config.state_dir):
        for name in names:
            plan = plans[name]
            outcome = Outcome()
            try:
                _run(
                    plan,
                    database.path_of(config.state_dir, name),
                    days[name],
                    strictness,
                    outcome,
                )
            except InputError as error:
                outcome.error = error
            outcomes.append(outcome)
            yield name, outcome
        snapshots = [outcome.snapshot for outcome in outcomes if outcome.snapshot]
        if metrics and (snapshots or config.broken):
            write_textfile(Path(metrics), snapshots, config)


def _given_day(through: Any, zone: str) -> int | None:
    if through is None:
        return None
    today = _day_at(SYSTEM.now(), zone)
    if (day := day_of(through, "through")) >= today:
        raise InputError(
            f"{date_of(day)} has not ended in {zone}, so it cannot be closed. The last day that "
            f"has is {date_of(today - 1)}."
        )
    return day


def _day_at(moment: int, zone: str) -> int:
    local: datetime = (EPOCH + timedelta(microseconds=moment)).astimezone(ZoneInfo(zone))
    return (local.date() - EPOCH.date()).days


def _run(plan: Plan, path: Path, day: int | None, strictness: Strictness, outcome: Outcome) -> None:
    check_sources(plan)
    with ExitStack() as stack:
        session = stack.enter_context(
            closing(
                Session(plan, path, Instruments().of_stream(plan.name), SYSTEM, backlog_decoder)
            )
        )
        sources = stack.enter_context(closing(Sources(plan, SYSTEM, is_backlog=True)))
        sources.resume(session.positions)
        try:
            with session.transaction():
                report = _read(session, sources, day, strictness)
            outcome.report = report
            sources.stored()
            write_sink(session)
            if plan.config.sink:
                report.done.sink = plan.config.sink.address.name
        except STORAGE_ERRORS as error:
            raise InputError(f"the state {path} cannot be stored: {error}") from None
        outcome.snapshot = session.pipeline.snapshot()


def _read(
    session: Session, sources: Sources, day: int | None, strictness: Strictness
) -> UpdateReport:
    """Read what is new. Labels come first, so that the windows which close have theirs."""
    pipeline = session.pipeline
    receiver = session.receiver
    plan = session.plan
    zone = plan.config.timezone
    pipeline.intake.follow_clock(pipeline.clock.now())
    before = pipeline.snapshot()
    waited = len(receiver.held)
    for deliveries in _with_progress(sources.drain("labels"), plan.name, "labels"):
        receiver.take(deliveries)
    arrivals = _with_progress(sources.drain("records"), plan.name, "records")
    end = _take_records(session, arrivals, day)
    if question := pipeline.intake.decoder.question:
        raise InputError(f"{question}\nNothing was changed.")
    if sources.missed and not strictness.skip_bad_rows:
        raise InputError(
            f"{counted(sources.missed, 'row')} would be passed over, so nothing was changed. Go on "
            "with --skip-bad-rows, and then `recompute` their days."
        )
    pipeline.intake.close_before(end)
    pipeline.expiry.run(end)
    session.note(sources.positions())
    pipeline.counters.gaps += sources.records.gaps
    session.settle()
    after = pipeline.snapshot()
    rejected = after.counters.rejected - before.counters.rejected
    newest = pipeline.engine.timeline.state.highest
    periods = _changed_periods(before, after)
    ended = [x for x in after.results.past_incidents if x not in before.results.past_incidents]
    incidents = [*ended, *after.results.incidents]
    done = Update(
        through=date_of(_day_at(end - 1, zone)),
        accepted=after.counters.accepted - before.counters.accepted,
        in_periods_only=after.counters.late - before.counters.late,
        repeated=after.counters.repeated - before.counters.repeated,
        late=rejected.pop(Reason.LATE.value, 0),
        rejected=dict(rejected),
        waiting=len(receiver.held),
        labels={str(k): n for k, n in (after.counters.labels - before.counters.labels).items()},
        windows=session.windows,
        periods=[x for figures in periods for x in figure_documents(figures, [WHOLE])],
        alerts=[alert_document(alert, plan) for alert in after.results.firing],
        incidents=list(map(incident_document, incidents)),
        last_record=None if newest is None else date_of(_day_at(newest, zone)),
    )
    if strictness.strict and not (done.last_record and done.last_record >= done.through):
        raise Incomplete(
            f"there is no record from {done.through}, so nothing was changed. If there will be "
            "none, run it without --strict."
        )
    if not strictness.skip_bad_rows:
        has_copies = pipeline.engine.labels.gate.state.fields_are_copies
        _refuse_if_mostly_bad(done, max(done.waiting - waited, 0), after.counters, has_copies)
    doubts_clock = day is None and done.through < date_of(_day_at(SYSTEM.now(), zone) - 1)
    alerts = without_mirrors(plan, after.results.firing)
    return UpdateReport(done, periods, alerts, incidents, plan.config.has_windows, doubts_clock)


def _take_records(session: Session, arrivals: Iterable[Sequence[Delivery]], day: int | None) -> int:
    """Count those through a day, and give its end. By default that is yesterday, unless the clock
    has jumped, and the records say that it is still an earlier day."""
    pipeline = session.pipeline
    clock = pipeline.clock
    calendar = pipeline.engine.periods.calendar
    zone = session.plan.config.timezone

    def midnight_before(moment: int) -> int:
        return max(calendar.start(_day_at(moment, zone)), pipeline.intake.state.sealed or 0)

    end = midnight_before(SYSTEM.now() if day is None else calendar.start(day + 1) + 12 * HOUR)
    if day is None and clock.has_jumped_ahead:
        session.receiver.look_at_held(end)
        session.receiver.take_before(midnight_before(clock.believed), arrivals)
        arrivals = ()
        today = midnight_before(clock.confirm())
        if clock.state.newest >= today or end - today > _LONGEST_SILENCE:
            end = min(end, today)
    session.receiver.take_before(end, arrivals)
    return end


def _refuse_if_mostly_bad(done: Update, held: int, counters: Counters, has_copies: bool) -> None:
    """Stop if most rows were rejected. A wrong setting would otherwise use them up for good. No
    label is lost where the rejected ones are copies of the predictions."""
    labels = Counter({} if has_copies else done.labels)
    bad_labels = labels.pop(LabelOutcome.REJECTED, 0)
    good_records = done.accepted + done.repeated + done.late + held
    for what, bad, good, ever in (
        ("records", sum(done.rejected.values()), good_records, counters.accepted),
        ("labels", bad_labels, labels.total(), counters.labels_used),
    ):
        if bad > good and (bad >= _FEW_ROWS or not ever):
            raise InputError(
                f"{bad:,} of the {bad + good:,} new {what} were rejected, so nothing was changed. "
                "Mend them or the config, or go on without them with --skip-bad-rows."
            )


def _changed_periods(before: Snapshot, after: Snapshot) -> list[Figures]:
    old = before.results.periods
    new = after.results.periods
    if not (old and new):
        return []
    earlier = {key: mark.revision for key, mark in old.marks().items()}
    changed = (key for key, mark in new.marks().items() if earlier.get(key) != mark.revision)
    return list(starmap(new.figures, changed))


def write_sink(session: Session) -> None:
    if not session.plan.config.sink:
        return
    from monitor._jobs.stored.sink import flush  # it needs an extra

    try:
        flush(session)
    except InputError as error:
        problem = str(error).removesuffix(".")
        raise SinkError(
            f"{problem}. The results are stored, and the next run writes them."
        ) from None


def _with_progress(
    arrivals: Iterable[Sequence[Delivery]], stream: str, what: str
) -> Iterator[Sequence[Delivery]]:
    rows = 0
    told = time.monotonic()
    is_long = False
    for deliveries in arrivals:
        yield deliveries
        rows += sum(delivery.rows for delivery in deliveries)
        if time.monotonic() - told >= _PROGRESS_SECONDS:
            told = time.monotonic()
            is_long = True
            log(INFO, "progress", f"{stream}: read {rows:,} new {what} so far", stream=stream)
    if is_long:
        log(INFO, "progress", f"{stream}: read all {rows:,}, and is counting them", stream=stream)
