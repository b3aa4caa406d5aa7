"""Takes a stream's stored state up again, as far as its new settings and models allow."""

import sqlite3
from dataclasses import replace
from logging import WARNING
from pathlib import Path
from typing import NamedTuple

from monitor._base.errors import listed
from monitor._base.logs import log
from monitor._base.state import Parts, State
from monitor._engine.alerts.baselines import BaselinesState
from monitor._engine.engine import Engine, EngineState
from monitor._engine.framing import Framing
from monitor._engine.history import HistoryState
from monitor._engine.incidents.book import IncidentsState
from monitor._engine.multilabel import framing_of
from monitor._engine.periods.book import Periods
from monitor._engine.plan import Plan, with_models
from monitor._engine.problems import Problems
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._engine.tally.seen import SeenState
from monitor._engine.tally.watermarks import WatermarksState
from monitor._model.model import DecisionCheck, Model, load_model
from monitor._read.fields.times import TimeState
from monitor._snapshot import Counters
from monitor._store import codec
from monitor._store.identity import Identity
from monitor._store.join import JoinStore
from monitor._store.label_rows import LabelStore
from monitor._store.migrations import earlier_periods
from monitor._store.state import Store

_PATH = "daemon.stream"
_MONTH_AND_WEEK = 40
"""A period that is not final reaches back fewer days than this before one that is."""


class ProblemState(State):
    identity: Identity
    engine: EngineState


class StreamState(State):
    """It has the first problem's identity and engine as its own."""

    identity: Identity
    counters: Counters
    times: TimeState
    decisions: DecisionCheck
    watermarks: WatermarksState
    engine: EngineState
    history: HistoryState
    incidents: IncidentsState
    seen: SeenState | None
    others: Parts
    """The other problems, by their labels."""
    sealed: int | None = None
    """The end of the last day that ``update`` has closed."""
    drawn: int = 0
    """The records for which a replay has drawn whether to use the label."""
    skipped: int = 0
    """The rows that were rejected since the last good record."""

    @property
    def problems(self) -> list[ProblemState]:
        others = (own for own in self.others.values() if isinstance(own, ProblemState))
        return [ProblemState(self.identity, self.engine), *others]


def with_earlier_models(plan: Plan, db: sqlite3.Connection) -> tuple[Framing, list[list[str]]]:
    """The problems with the models that still have tallies in panes, and for each problem, all of
    those models' keys."""
    plans = framing_of(plan).plans
    paths = [_PATH, *(f"{_PATH}.others.{own.model.classes[1]}" for own in plans[1:])]
    found = [_with_earlier_models(*pair, db) for pair in zip(plans, paths, strict=True)]
    return framing_of(plan, [own for own, _ in found]), [keys for _, keys in found]


def _with_earlier_models(plan: Plan, path: str, db: sqlite3.Connection) -> tuple[Plan, list[str]]:
    tallies = [
        f"{path}.engine.panes.open",
        f"{path}.engine.panes.closed",
        earlier_periods.OPEN_DAYS,
    ]
    found = Store(db, f"{path}.identity", new := Identity.of(plan)).stored(new)
    stretches = Identity(**found).stretches if found else {}
    in_use = set()
    for (value,) in db.execute("select value from tallies where name in (?, ?, ?)", tallies):
        whole = Cells(*codec.decode(value)).widened().rows[WHOLE]
        in_use |= {key for key, own in stretches.items() if whole[own.start]}
    wanted = {(own.model.fingerprint, own.version) for own in plan.versions.values()}
    keys = {(key.partition("-")[0], own.version): key for key, own in stretches.items()}
    plan = replace(
        plan, stored_keys={source: key for source, key in keys.items() if source in wanted}
    )
    for key in (key for key in stretches if key in in_use - plan.versions.keys()):
        model = stored_model(db, key.partition("-")[0])
        if model and model.classes == plan.model.classes:
            name = stretches[key].version
            name = "" if name in plan.config.models else name
            plan = replace(plan, stored_keys={**plan.stored_keys, (model.fingerprint, name): key})
            plan = with_models(plan, [(name, model)])
    return plan, sorted(in_use)


def stored_model(db: sqlite3.Connection, fingerprint: str) -> Model | None:
    row = db.execute("select content from models where fingerprint = ?", [fingerprint]).fetchone()
    return row and replace(load_model(Path(fingerprint), row[0]), fingerprint=fingerprint)


def _keep_models(db: sqlite3.Connection, calendars: list[Periods]) -> None:
    """The database holds a copy of each model that the plan or a day has, and of no other."""
    stored = {name for (name,) in db.execute("select fingerprint from models")}
    used = {name for periods in calendars for name in (*periods.models, *periods.state.models)}
    db.executemany("delete from models where fingerprint = ?", zip(stored - used))
    for periods in calendars:
        for name in periods.models.keys() - stored:
            db.execute("insert into models values (?, ?)", (name, periods.models[name].as_bytes()))
        for name, day in periods.state.models.items():
            is_recent = day >= periods.state.final_before - _MONTH_AND_WEEK
            if is_recent and name not in periods.models and (model := stored_model(db, name)):
                periods.models[name] = model


class _Problem(NamedTuple):
    engine: Engine
    new: Identity
    old: Identity


def restore(
    store: Store,
    state: StreamState,
    problems: Problems,
    joins: JoinStore,
    in_use: list[list[str]],
) -> list[str]:
    """Returns what has changed, if the windows must start afresh. Then those of all problems do."""
    changes: list[str] = []
    known = []
    for engine, own, keys in zip(problems.engines, state.problems, in_use, strict=True):
        if found := store.stored(own.identity):
            known.append(_Problem(engine, own.identity, old := Identity(**found)))
            changes += [x for x in own.identity.changes(old, keys) if x not in changes]
    if known:
        first = known[0]
        (_start_afresh if changes else _go_on)(store, state, known)
        _restore_periods(store, known, problems)
        _warn_of_departed(first.engine.plan, first.old)
        if not first.new.reads_records_of(first.old):
            joins.clear()
    _keep_models(store.db, [engine.periods for engine in problems.engines])
    return changes


def _warn_of_departed(plan: Plan, old: Identity) -> None:
    reviewers = plan.config.audit.reviewers if plan.config.audit else {}
    if reviewers and (gone := [name for name in old.gold_reviewers if name not in reviewers]):
        message = (
            f"{listed(gone)} left `audit.reviewers`, so their earlier labels are no longer gold. "
            "To keep those, list them again with `gold: true` and no budget."
        )
        log(WARNING, "reviewers", message, stream=plan.name)


def _go_on(store: Store, state: StreamState, known: list[_Problem]) -> None:
    kept: list[State] = [] if known[0].new.model == known[0].old.model else [state.decisions]
    for engine, new, old in known:
        kept += [new] if new.baseline == old.baseline else [new, engine.alerts.baselines.state]
    store.fill(state, but=kept)
    for problem in known:
        _adapt(*problem)


def _adapt(engine: Engine, new: Identity, old: Identity) -> None:
    """To other models or methods."""
    baselines = engine.alerts.baselines
    is_other = new.primary != old.primary or not new.stretches.keys() <= old.stretches.keys()
    baselines.state.carried |= baselines.state.measured & is_other
    if new.model != old.model:
        baselines.renew()
    if new.stretches != old.stretches:
        panes = engine.state.panes
        for table in (panes.open, panes.closed):
            for position, cells in list(table.items()):
                moved = Cells(cells.slots, new.moved(cells.widened().rows, old))
                table.put(position, moved.narrowed() if table is panes.closed else moved)


def _start_afresh(store: Store, state: StreamState, known: list[_Problem]) -> None:
    for part in filter(None, (state.counters, state.times, state.seen)):
        store.fill(part)
    state.sealed = store.stored(state).get("sealed")
    state.engine.overflowed = store.stored(state.engine)["overflowed"]
    state.counters.resets += 1
    for engine, new, old in known:
        store.fill(engine.state.periods)
        if _is_alike(new, old) and old.baseline == new.baseline:
            baselines = engine.alerts.baselines
            same = old.segment_by == new.segment_by
            keys = store.stored(engine.state.slots)["keys"] if same else {WHOLE: ()}
            order = [old.classes.index(name) for name in new.classes]
            baselines.carry(BaselinesState(**store.stored(baselines.state)), keys, order)
    _, new, old = known[0]
    if _is_alike(new, old) and new.siblings == old.siblings:
        for sampler in filter(None, (state.engine.review, state.engine.gold)):
            store.fill(sampler)


def _is_alike(new: Identity, old: Identity) -> bool:
    """Whether its shares are of the same things, in whatever order."""
    return old.weight_by == new.weight_by and set(old.classes) == set(new.classes)


def _restore_periods(store: Store, known: list[_Problem], problems: Problems) -> None:
    engine, new, old = known[0]
    if old.weight_by != new.weight_by or not new.has_classes_of(old):
        rows = LabelStore(store.db)
        times = [block.ts for block in rows.blocks()]
        for own in problems.engines:
            own.periods.start_afresh(times)
            own.periods.keep_step_with(engine.periods)
        rows.clear()
        return
    newest = (store.stored(problems.timeline.state).get("newest") or 0) - old.window[3]
    earlier_periods.take_up(store.db, engine.plan, engine, old, newest)
