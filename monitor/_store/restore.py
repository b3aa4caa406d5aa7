"""Takes a stream's stored state up again, as far as its new settings and models allow."""

import sqlite3
from dataclasses import replace
from logging import WARNING
from pathlib import Path

from monitor._decode.times import TimeState
from monitor._engine.alerts.baselines import BaselinesState
from monitor._engine.engine import Engine, EngineState
from monitor._engine.history import HistoryState
from monitor._engine.periods.book import Periods
from monitor._engine.plan import Plan, with_models
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._engine.tally.seen import SeenState
from monitor._engine.tally.watermarks import WatermarksState
from monitor._errors import listed
from monitor._logs import log
from monitor._model.model import DecisionCheck, Model, load_model
from monitor._snapshot import Counters
from monitor._state import State
from monitor._store import codec
from monitor._store.identity import Identity
from monitor._store.join import JoinStore
from monitor._store.label_rows import LabelStore
from monitor._store.migrations import earlier_periods
from monitor._store.state import Store

_PATH = "daemon.stream"
_TALLIES = [f"{_PATH}.engine.panes.open", f"{_PATH}.engine.panes.closed", earlier_periods.OPEN_DAYS]
_MONTH_AND_WEEK = 40
"""A period that is not final reaches back fewer days than this before one that is."""


class StreamState(State):
    identity: Identity
    counters: Counters
    times: TimeState
    decisions: DecisionCheck
    watermarks: WatermarksState
    engine: EngineState
    history: HistoryState
    seen: SeenState | None
    sealed: int | None = None
    """The end of the last day that ``update`` has closed."""
    drawn: int = 0
    """The records for which a replay has drawn whether to use the label."""
    skipped: int = 0
    """The rows that were rejected since the last good record."""


def with_earlier_models(plan: Plan, db: sqlite3.Connection) -> tuple[Plan, list[str]]:
    """The plan with the models that still have tallies in panes, and all of those models' keys."""
    found = Store(db, f"{_PATH}.identity", new := Identity.of(plan)).stored(new)
    stretches = Identity(**found).stretches if found else {}
    in_use = set()
    for (value,) in db.execute("select value from tallies where name in (?, ?, ?)", _TALLIES):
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


def _keep_models(db: sqlite3.Connection, periods: Periods) -> None:
    """The database holds a copy of each model that the plan or a day has, and of no other."""
    stored = {name for (name,) in db.execute("select fingerprint from models")}
    unused = stored - periods.models.keys() - periods.state.models.keys()
    db.executemany("delete from models where fingerprint = ?", zip(unused))
    for name in periods.models.keys() - stored:
        db.execute("insert into models values (?, ?)", (name, periods.models[name].as_bytes()))
    for name, day in periods.state.models.items():
        is_needed = (
            name not in periods.models and day >= periods.state.final_before - _MONTH_AND_WEEK
        )
        if is_needed and (model := stored_model(db, name)):
            periods.models[name] = model


def restore(
    store: Store,
    plan: Plan,
    state: StreamState,
    engine: Engine,
    joins: JoinStore,
    in_use: list[str],
) -> list[str]:
    """Returns what has changed, if the windows must start afresh."""
    changes = []
    if found := store.stored(state.identity):
        old = Identity(**found)
        changes = state.identity.changes(old, in_use)
        if changes:
            _start_afresh(store, state, engine, old)
        else:
            _go_on(store, state, engine, old)
        _restore_periods(store, plan, state, engine, old)
        _warn_of_departed(plan, old)
        if not state.identity.reads_records_of(old):
            joins.clear()
    _keep_models(store.db, engine.periods)
    return changes


def _warn_of_departed(plan: Plan, old: Identity) -> None:
    reviewers = plan.config.audit.reviewers if plan.config.audit else {}
    if reviewers and (gone := [name for name in old.gold_reviewers if name not in reviewers]):
        message = (
            f"{listed(gone)} left `audit.reviewers`, so their earlier labels are no longer gold. "
            "To keep those, list them again with `gold: true` and no budget."
        )
        log(WARNING, "reviewers", message, stream=plan.name)


def _go_on(store: Store, state: StreamState, engine: Engine, old: Identity) -> None:
    new = state.identity
    baselines = engine.alerts.baselines
    kept: list[State] = [new] if new.model == old.model else [new, state.decisions]
    store.fill(state, but=kept if new.baseline == old.baseline else [*kept, baselines.state])
    is_other = new.primary != old.primary or not new.stretches.keys() <= old.stretches.keys()
    baselines.state.carried |= baselines.state.measured & is_other
    if new.model != old.model:
        baselines.renew()
    if new.stretches != old.stretches:
        panes = state.engine.panes
        for table in (panes.open, panes.closed):
            for position, cells in list(table.items()):
                moved = Cells(cells.slots, new.moved(cells.widened().rows, old))
                table.put(position, moved.narrowed() if table is panes.closed else moved)


def _start_afresh(store: Store, state: StreamState, engine: Engine, old: Identity) -> None:
    new = state.identity
    baselines = engine.alerts.baselines
    for part in filter(None, (state.counters, state.times, state.engine.periods, state.seen)):
        store.fill(part)
    state.sealed = store.stored(state).get("sealed")
    state.engine.overflowed = store.stored(state.engine)["overflowed"]
    state.counters.resets += 1
    if old.weight_by != new.weight_by or set(old.classes) != set(new.classes):
        return
    if old.baseline == new.baseline:
        same = old.segment_by == new.segment_by
        keys = store.stored(state.engine.slots)["keys"] if same else {WHOLE: ()}
        order = [old.classes.index(name) for name in new.classes]
        baselines.carry(BaselinesState(**store.stored(baselines.state)), keys, order)
    for sampler in filter(None, (state.engine.review, state.engine.gold)):
        store.fill(sampler)


def _restore_periods(
    store: Store, plan: Plan, state: StreamState, engine: Engine, old: Identity
) -> None:
    new = state.identity
    if old.weight_by != new.weight_by or old.classes != new.classes:
        rows = LabelStore(store.db)
        engine.periods.start_afresh(block.ts for block in rows.blocks())
        rows.clear()
        return
    newest = (store.stored(state.engine.timeline).get("newest") or 0) - old.window[3]
    earlier_periods.take_up(store.db, plan, engine, old, newest)
