"""A reference from a stream's newest label rows. It only reads, so the daemon may run."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor._engine.correct.panel import Panel
from monitor._engine.plan import Plan
from monitor._errors import InputError
from monitor._records import Batch, Reference
from monitor._store import database
from monitor._store.identity import Identity
from monitor._store.label_rows import LabelStore
from monitor._store.state import Store


def recent_reference(path: Path, plan: Plan, most: int, since: int) -> Reference:
    """Of the plan's version, from its ``most`` newest gold labels, and none before ``since``."""
    parts: list[Batch] = []
    try:
        with closing(database.current(path)) as db:
            old = Store(db, "daemon.stream.identity", new := Identity.of(plan)).stored(new)
            for part in _newest_first(LabelStore(db), plan, since):
                parts.insert(0, part)
                if sum(map(len, parts)) >= most:
                    break
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    if not (parts and old and new.reads_records_of(Identity(**old))):
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    records = Batch.joined(parts)[-most:]
    assert records.label is not None
    config = plan.config
    return Reference(plan.model.schema, records, records.label, config.segment_by, config.weight_by)


def _newest_first(store: LabelStore, plan: Plan, since: int) -> Iterator[Batch]:
    panel = Panel(plan.config.audit, len(plan.model.classes))
    for block in store.blocks(newest_first=True):
        batch = panel.read(block.rows(block.generation).batch)
        if batch.features is not None and batch.features.shape[1] != len(
            plan.model.schema.features
        ):
            batch = replace(batch, features=None)
        wanted = (block.times >= since) & (batch.mass > 0) & batch.input("label")[1]
        if plan.version:
            wanted &= np.array(block.versions) == plan.version
        if block.fields == plan.config.segment_by and wanted.any():
            yield batch[wanted]
