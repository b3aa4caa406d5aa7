"""References from a stream's newest label rows. It only reads, so the daemon may run."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from monitor._base.errors import InputError
from monitor._config.stream import AuditConfig
from monitor._data.batch import Batch, Records
from monitor._data.counters import Counters
from monitor._data.reference import Reference
from monitor._data.schema import Schema
from monitor._labels.gate import GATE, GateState
from monitor._labels.resolved import Resolved, resolve
from monitor._plan.plan import Plan, Version
from monitor._read.bucketing import bucketed
from monitor._store import database
from monitor._store.label_rows import LabelStore
from monitor._store.state import stored_fields


def recent_references(
    path: Path, plan: Plan, version: Version, most: int, since: int
) -> list[Reference]:
    """For each of a version's problems: its ``most`` newest gold labels, none before ``since``."""
    problems = range(plan.index.problems)
    parts: list[list[Batch]] = [[] for _ in problems]
    try:
        with closing(database.current(path, plan)) as db:
            _refuse_doubted(db, plan)
            for labels in _newest_first(
                LabelStore(db, AuditConfig(), Counters()), plan, version, since
            ):
                for problem in problems:
                    parts[problem].insert(0, _gold(labels, problem, version.model.schema))
                if min(sum(map(len, batches)) for batches in parts) >= most:
                    break
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    has_labels = any(len(batch) for batches in parts for batch in batches)
    if not has_labels:
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    references = []
    for model, batches in zip(version.model.problems, parts, strict=True):
        records = Batch.joined(batches)[-most:]
        assert records.label is not None
        about = (plan.config.segment_by, plan.config.weight_by)
        references.append(Reference(model.schema, records, records.label, *about))
    return references


def _refuse_doubted(db: sqlite3.Connection, plan: Plan) -> None:
    is_trusting = plan.config.audit and plan.config.audit.trust_labels
    doubts = stored_fields(db, GATE, GateState).get("doubts")
    if doubts and not is_trusting:
        raise InputError(next(iter(doubts.values())).message)


def _newest_first(
    store: LabelStore, plan: Plan, version: Version, since: int
) -> Iterator[Resolved]:
    n_features = len(version.model.schema.features)
    for _, stored in store.each(newest_first=True):
        rows = stored.under(plan.basis) if stored.basis.weight_by == plan.basis.weight_by else None
        if rows is None:
            continue
        if rows.features is not None and rows.features.shape[1] != n_features:
            rows = replace(rows, features=None)
        assert rows.labelled_at is not None
        is_wanted = rows.labelled_at >= since
        if version.name:
            is_wanted &= rows.version == version.name
        if is_wanted.any():
            yield resolve(rows.segmented_by(plan.config.segment_by)[is_wanted])


def _gold(labels: Resolved, problem: int, schema: Schema) -> Batch:
    """The records with a gold label that counts, as one problem has them."""
    rows = labels.rows
    columns = {x.name: getattr(rows, x.name) for x in fields(Records)}
    columns |= {"label": labels.label[:, problem], "weight": labels.weight[:, problem]}
    batch = Batch(rows=np.arange(len(rows)), **columns)[labels.has_truth[:, problem]]
    batch = bucketed(schema, batch)
    return batch.of_label(problem) if labels.index.is_multi_label else batch
