"""A reference from a stream's newest label rows. It only reads, so the daemon may run."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor._base.errors import InputError
from monitor._data.batch import Batch
from monitor._data.reference import Reference
from monitor._engine.correct.sums import with_truth
from monitor._engine.framing import Framing
from monitor._engine.multilabel import framing_of
from monitor._engine.plan import Plan
from monitor._store import database
from monitor._store.identity import Identity, identities
from monitor._store.label_rows import LabelStore
from monitor._store.state import Store


def recent_references(path: Path, plan: Plan, most: int, since: int) -> list[Reference]:
    """For each problem of the plan's version: its ``most`` newest gold labels, and none from before
    ``since``."""
    framing = framing_of(plan)
    parts: list[list[Batch]] = [[] for _ in framing.plans]
    try:
        with closing(database.current(path)) as db:
            new = identities(framing)[0]
            old = Store(db, "daemon.stream.identity", new).stored(new)
            for block in _newest_first(LabelStore(db), framing, since):
                for own, batch in zip(parts, block, strict=True):
                    own.insert(0, batch)
                if min(sum(map(len, own)) for own in parts) >= most:
                    break
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    has_labels = any(len(batch) for own in parts for batch in own)
    if not (has_labels and old and new.reads_records_of(Identity(**old))):
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    found = []
    for problem, own in zip(framing.plans, parts, strict=True):
        records = Batch.joined(own)[-most:]
        assert records.label is not None
        about = (plan.config.segment_by, plan.config.weight_by)
        found.append(Reference(problem.model.schema, records, records.label, *about))
    return found


def _newest_first(store: LabelStore, framing: Framing, since: int) -> Iterator[list[Batch]]:
    plan = framing.plan
    for block in store.blocks(newest_first=True):
        if block.fields != plan.config.segment_by:
            continue
        rows = block.rows(block.generation).batch
        if rows.features is not None and rows.features.shape[1] != len(plan.model.schema.features):
            rows = replace(rows, features=None)
        wanted = block.times >= since
        if plan.version:
            wanted &= np.array(block.versions) == plan.version
        if wanted.any():
            parts = enumerate(framing.projections(rows[wanted]))
            yield [with_truth(framing.panel(i).read(part)) for i, part in parts]
