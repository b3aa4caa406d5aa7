"""Takes a stream's stored state up again, as far as its new settings and models allow."""

import sqlite3
from logging import WARNING

import numpy as np

from monitor._alerts.baselines import BaselinesState
from monitor._base.errors import listed
from monitor._base.logs import log
from monitor._data.cells import Cells
from monitor._data.rows import WHOLE
from monitor._labels.join import clear_joins
from monitor._periods.book import Periods
from monitor._plan.plan import Plan
from monitor._store.models import keep_models, stored_model
from monitor._store.state import StateStore, stored_state, stored_table
from monitor._stream.identity import Identity
from monitor._stream.pipeline import Pipeline
from monitor._tally.segments import SlotsState

IDENTITY = "identity"
_LASTING = {"counters", "intake", "times", "seen", "session", "source_blocks"}
_LASTING |= {"periods", "days", "days/labels", "days/outcomes"}
"""The keys of the states that outlive a fresh start of the windows."""
_SAMPLERS = {"review", "gold"}
_MONTH_AND_WEEK = 40
"""A period that is not final reaches back fewer days than this before one that is."""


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
        engine.periods.resume()
        if old.weight_by != new.weight_by or not new.has_classes_of(old):
            rows = engine.labels.kept.store
            engine.periods.start_afresh([block.ts for _, block in rows.each()])
            rows.clear()
        if not new.reads_records_of(old):
            clear_joins(db, pipeline.counters)
        _warn_of_departed(pipeline.plan, old)
    _keep_models(db, engine.periods)
    pipeline.intake.watermarks.resume()
    engine.resume()
    return store, changes


def _go_on(pipeline: Pipeline, store: StateStore, new: Identity, old: Identity) -> None:
    """Load everything, and adapt it to other models, methods or baselines."""
    skipped = {IDENTITY} if new.model == old.model else {IDENTITY, "decisions"}
    store.load(pipeline.states.keys() - skipped)
    baselines = pipeline.engine.alerts.baselines
    has_new_model = not new.stretches.keys() <= old.stretches.keys()
    for problem, name in enumerate(new.index.names):
        rows = np.arange(problem, pipeline.plan.rows, new.index.problems)
        if new.baselines[name] != old.baselines[name]:
            baselines.forget(rows)
        if has_new_model or new.primaries[name] != old.primaries[name]:
            baselines.state.carried[rows] |= baselines.state.measured[rows]
    baselines.drop_waiting(lambda name, _: new.baselines[name] != old.baselines[name])
    if new.model != old.model:
        baselines.renew()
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
    store.load(pipeline.states.keys() & (_LASTING | _SAMPLERS if has_same_problems else _LASTING))
    pipeline.counters.resets += 1
    baselines = stored_state(store.db, "baselines", BaselinesState)
    slots = stored_state(store.db, "slots", SlotsState)
    if not (is_alike and baselines and slots):
        return
    keys = slots.keys if old.segment_by == new.segment_by else {WHOLE: ()}
    for name, setting in new.baselines.items():
        if old.baselines.get(name) == setting:
            pipeline.engine.alerts.baselines.carry(baselines, old.index, name, keys)


def _keep_models(db: sqlite3.Connection, periods: Periods) -> None:
    """Store the plan's models, and load the earlier ones whose days may yet be solved."""
    state = periods.state
    keep_models(db, periods.models, state.models)
    for name, day in state.models.items():
        is_recent = day >= state.final_before - _MONTH_AND_WEEK
        if is_recent and name not in periods.models and (model := stored_model(db, name)):
            periods.models[name] = model


def _warn_of_departed(plan: Plan, old: Identity) -> None:
    reviewers = plan.config.audit.reviewers if plan.config.audit else {}
    if reviewers and (gone := [name for name in old.gold_reviewers if name not in reviewers]):
        message = (
            f"{listed(gone)} left `audit.reviewers`, so their earlier labels are no longer gold. "
            "To keep those, list them again with `gold: true` and no budget."
        )
        log(WARNING, "reviewers", message, stream=plan.name)
