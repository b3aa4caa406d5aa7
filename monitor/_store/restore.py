"""Takes a stream's stored state up again, as far as its new settings and models allow."""

import sqlite3
from dataclasses import replace
from pathlib import Path

from monitor._decode.times import TimeState
from monitor._engine.baselines import BaselinesState
from monitor._engine.engine import Engine, EngineState
from monitor._engine.history import HistoryState
from monitor._engine.panes import WHOLE, Cells
from monitor._engine.plan import Plan
from monitor._engine.watermarks import WatermarksState
from monitor._model.model import DecisionCheck, load_model
from monitor._planning import with_models
from monitor._snapshot import Counters
from monitor._state import State
from monitor._store import codec
from monitor._store.identity import Identity
from monitor._store.join import JoinStore
from monitor._store.state import Store

_PATH = "daemon.stream"
_TALLIES = [f"{_PATH}.engine.{name}" for name in ("panes.open", "panes.closed", "periods.open")]


class StreamState(State):
    identity: Identity
    counters: Counters
    times: TimeState
    decisions: DecisionCheck
    watermarks: WatermarksState
    engine: EngineState
    history: HistoryState
    drawn: int = 0
    """The records for which a replay has drawn whether to use the label."""
    skipped: int = 0
    """The rows that were rejected since the last good record."""


def with_earlier_models(plan: Plan, db: sqlite3.Connection) -> tuple[Plan, list[str]]:
    """The plan with the models that still have stored tallies, and all of those models' keys.
    The database then holds a copy of each of the plan's models, and of no other."""
    found = Store(db, f"{_PATH}.identity", new := Identity.of(plan)).stored(new)
    stretches, in_use = Identity(**found).stretches if found else {}, set()
    for (value,) in db.execute("select value from tallies where name in (?, ?, ?)", _TALLIES):
        whole = codec.decode(value)[1][WHOLE]
        in_use |= {key for key, own in stretches.items() if whole[own.start]}
    for key in (key for key in stretches if key in in_use - plan.versions.keys()):
        fingerprint, name = key.partition("-")[0], stretches[key].version
        row = db.execute(
            "select content from models where fingerprint = ?", [fingerprint]
        ).fetchone()
        model = row and replace(load_model(Path(fingerprint), row[0]), fingerprint=fingerprint)
        if model and model.classes == plan.model.classes:
            is_taken = name in plan.config.models and key == fingerprint
            plan = with_models(plan, [("" if is_taken else name, model)])
    models = {own.model.fingerprint: own.model for own in plan.versions.values()}
    stored = {name for (name,) in db.execute("select fingerprint from models")}
    db.executemany("delete from models where fingerprint = ?", zip(stored - models.keys()))
    for name in models.keys() - stored:
        db.execute("insert into models values (?, ?)", (name, models[name].as_bytes()))
    return plan, sorted(in_use)


def restore(
    store: Store, state: StreamState, engine: Engine, joins: JoinStore, in_use: list[str]
) -> list[str]:
    """Returns what has changed, if the windows must start afresh."""
    if not (found := store.stored(new := state.identity)):
        return []
    old, baselines = Identity(**found), engine.alerts.baselines
    if changes := new.changes(old, in_use):
        _start_afresh(store, state, engine, old)
    else:
        kept: list[State] = [new] if new.model == old.model else [new, state.decisions]
        store.fill(state, but=kept if new.baseline == old.baseline else [*kept, baselines.state])
        is_other = new.primary != old.primary or not new.stretches.keys() <= old.stretches.keys()
        baselines.state.carried |= baselines.state.measured & is_other
        if new.model != old.model:
            baselines.renew()
    if not new.reads_records_of(old):
        joins.clear()
    periods, panes = state.engine.periods, state.engine.panes
    if new.stretches != old.stretches:
        for table in (panes.open, panes.closed, *([periods.open] if periods else [])):
            for position, cells in list(table.items()):
                table.put(position, Cells(cells.slots, new.moved(cells.rows, old)))
    return changes


def _start_afresh(store: Store, state: StreamState, engine: Engine, old: Identity) -> None:
    new, baselines = state.identity, engine.alerts.baselines
    store.fill(state.counters)
    store.fill(state.times)
    state.engine.overflowed = store.stored(state.engine)["overflowed"]
    state.counters.resets += 1
    if old.weight_by != new.weight_by or set(old.classes) != set(new.classes):
        return
    same = old.segment_by == new.segment_by
    if old.baseline == new.baseline:
        keys = store.stored(state.engine.slots)["keys"] if same else {WHOLE: ()}
        order = [old.classes.index(name) for name in new.classes]
        baselines.carry(BaselinesState(**store.stored(baselines.state)), keys, order)
    if state.engine.review:
        store.fill(state.engine.review)
    if engine.periods and old.classes == new.classes:
        fits = same and new.slots >= old.slots
        store.fill(engine.periods.state, but=[] if fits else [engine.periods.slots.state])
        if not fits:
            engine.periods.forget_segments()
