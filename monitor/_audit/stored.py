"""Records as the join store holds them: one row of little-endian doubles each."""

import json
from collections.abc import Sequence

import numpy as np

from mlquantify.typing import Ints
from monitor._audit.join import Entry
from monitor._records.batch import Batch, Segments
from monitor._records.schema import Schema

_HEAD = 4
"""The stream's generation, the pane, the weight and the prediction. Then come the posteriors and
the features."""


def pack(
    batch: Batch, panes: Ints, generation: int, k: int
) -> tuple[list[bytes], list[str | None]]:
    """Each record's bytes, and its segment."""
    n = len(batch)
    proba = np.full((n, k), np.nan) if batch.proba is None else batch.proba
    columns = [np.full(n, generation), panes, batch.weights, batch.pred, proba]
    rows = np.column_stack(columns + ([] if batch.features is None else [batch.features]))
    rows = np.ascontiguousarray(rows, "<f8")
    records = rows.view(f"V{rows.shape[1] * 8}").ravel().tolist()
    if batch.segments is None:
        return records, [None] * n
    names = np.array([json.dumps(key) for key in batch.segments.keys], dtype=object)
    return records, names[batch.segments.codes].tolist()


def unpack(entries: Sequence[Entry], schema: Schema, fields: int) -> tuple[Batch, Ints, Ints]:
    """The labelled records, their panes and their generations."""
    k, n = len(schema.classes), len(entries)
    rows = np.full((n, _HEAD + k + len(schema.features)), np.nan)
    for row, entry in zip(rows, entries, strict=True):
        values = np.frombuffer(entry.record, "<f8")
        row[: len(values)] = values
    generations, panes, own, pred = rows[:, :_HEAD].T
    given = np.array([entry.weight for entry in entries], dtype=float)
    places: dict[str | None, int] = {}
    codes = np.array([places.setdefault(entry.segment, len(places)) for entry in entries])
    keys = [tuple(json.loads(name or "[]")) for name in places]
    batch = Batch(
        rows=np.arange(n),
        ts=np.zeros(n, dtype=np.int64),
        pred=pred.astype(np.int64),
        proba=rows[:, _HEAD : _HEAD + k],
        features=rows[:, _HEAD + k :] if schema.features else None,
        segments=Segments(codes, keys) if fields else None,
        label=np.array([entry.label for entry in entries]),
        weight=np.where(np.isnan(given), own, given),
    )
    return batch, panes.astype(np.int64), generations.astype(np.int64)
