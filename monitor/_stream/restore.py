"""Takes a stream's stored state up again, as far as its new settings and models allow."""

import sqlite3

import numpy as np

from monitor._alerts.baselines import BaselinesState
from monitor._data.cells import Cells
from monitor._data.rows import WHOLE
from monitor._plan.plan import Plan
from monitor._store.models import keep_models, stored_model
from monitor._store.state import StateStore, stored_state, stored_table
from monitor._stream.identity import Identity
from monitor._stream.pipeline import Pipeline
from monitor._tally.segments import SlotsState
from monitor._tally.timeline import TimelineState

IDENTITY = "identity"
_LASTING = {"counters", "intake", "times", "seen", "session", "written", "source_blocks", "clock"}
_LASTING |= {"periods", "days", "ledger", "gaps", "left_out", "label_rows", "arrivals", "incidents"}
_LASTING |= {"unknown_versions", "shared_baselines", "review_links", "review_holds"}
"""How the keys start of the states that outlive a fresh start of the windows."""
_SAMPLERS = {"review", "gold"}


def with_earlier_models(plan: Plan, db: sqlite3.Connection) -> Plan:
    """The plan with the stored keys of its models, and with the others that still have panes."""
    if not (old := stored_state(db, IDENTITY, Identity)):
        return plan
    models = [(version.name, version.model) for version in plan.versions]
    wanted = {(model.fingerprint, name) for name, model in models}
    sources = {key: (key.partition("-")[0], x.version) for key, x in old.stretches.items()}
    keys = {source: key for key, source in sources.items() if source in wanted}
    present = Plan.of(plan.name, plan.config, models, keys).keys
    for key in _in_use(db, old):
        fingerprint, name = sources[key]
        model = None if key in present else stored_model(db, fingerprint)
        if model and model.classes == plan.model.classes:
            name = "" if name in plan.config.models else name
            keys[fingerprint, name] = key
            models.append((name, model))
    return Plan.of(plan.name, plan.config, models, keys)


def _in_use(db: sqlite3.Connection, old: Identity) -> list[str]:
    """The keys of the models that have tallies in the stored panes."""
    used = set()
    for name in ("panes.open", "panes.closed"):
        for _, cells in stored_table(db, name, Cells):
            whole = cells.widened().sums[WHOLE]
            used |= {key for key, stretch in old.stretches.items() if whole[stretch.start]}
    return [key for key in old.stretches if key in used]


def restore(pipeline: Pipeline, db: sqlite3.Connection) -> tuple[StateStore, list[str]]:
    """Load a new pipeline. It gives its store, and what has changed if its windows start afresh."""
    engine = pipeline.engine
    new = pipeline.states.keep(IDENTITY, Identity.of(pipeline.plan))
    store = StateStore(db, pipeline.states)
    changes = []
    if old := stored_state(db, IDENTITY, Identity):
        changes = new.changes(old, _in_use(db, old))
        (_start_afresh if changes else _go_on)(pipeline, store, new, old)
    keep_models(db, engine.periods.models, engine.periods.state.models)
    pipeline.intake.watermarks.resume()
    engine.resume()
    return store, changes


def _go_on(pipeline: Pipeline, store: StateStore, new: Identity, old: Identity) -> None:
    """Load everything, and adapt it to other models, methods or baselines."""
    skipped = {IDENTITY} if new.model == old.model else {IDENTITY, "decisions"}
    store.load(pipeline.states.keys() - skipped)
    baselines = pipeline.engine.alerts.baselines
    has_taken_baselines = pipeline.engine.alerts.shared.state.judged_from is not None
    is_blank = not (pipeline.counters.accepted or has_taken_baselines)
    for problem, name in enumerate(new.index.names):
        rows = np.arange(problem, pipeline.plan.rows, new.index.problems)
        if new.baselines[name] != old.baselines[name] or is_blank:
            baselines.forget(rows)
        if new.primaries[name] != old.primaries[name]:
            baselines.past.forget(rows)
            baselines.state.carried[rows] |= baselines.state.measured[rows]
    baselines.drop_waiting(lambda name, _: new.baselines[name] != old.baselines[name])
    if new.stretches != old.stretches:
        panes = pipeline.engine.panes.state
        for table in (panes.open, panes.closed):
            for pane, cells in list(table.items()):
                moved = Cells(cells.rows, new.moved(cells.widened().sums, old))
                table.put(pane, moved.narrowed() if table is panes.closed else moved)


def _start_afresh(pipeline: Pipeline, store: StateStore, new: Identity, old: Identity) -> None:
    """Load what outlives the windows. Shares of the same things keep their baselines."""
    is_alike = old.weight_by == new.weight_by and old.is_multi_label == new.is_multi_label
    is_alike &= new.is_multi_label or set(old.classes) == set(new.classes)
    has_same_problems = is_alike and new.index.names == old.index.names
    lasting = _LASTING | _SAMPLERS if has_same_problems else _LASTING
    store.load(key for key in pipeline.states if key.partition("/")[0] in lasting)
    pipeline.counters.before_reset = pipeline.counters.accepted
    pipeline.counters.resets += 1
    pipeline.engine.alerts.unknown_versions.start_afresh()
    timeline = stored_state(store.db, "timeline", TimelineState)
    if timeline and pipeline.plan.config.periods:
        pipeline.engine.timeline.go_on_from(timeline)
    baselines = stored_state(store.db, "baselines", BaselinesState)
    slots = stored_state(store.db, "slots", SlotsState)
    if not (is_alike and baselines and slots):
        return
    keys = slots.keys if old.segment_by == new.segment_by else {WHOLE: ()}
    for name, setting in new.baselines.items():
        if old.baselines.get(name) == setting:
            pipeline.engine.alerts.baselines.carry(baselines, old.index, name, keys)
