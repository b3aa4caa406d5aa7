"""A record as it is stored while it waits for a label."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Floats
from monitor._data.batch import NO_PANE, Batch, SegmentKey, Segments
from monitor._data.names import ABSENT
from monitor._engine.plan import Plan


class StoredRecord(NamedTuple):
    generation: int
    """It rises when the stream starts afresh, which leaves older records without a pane."""
    pane: int
    weight: float
    pred: int | list[int]
    proba: list[float]
    features: list[float]
    segment: SegmentKey
    ts: int = 0
    amount: float = 1.0
    version: str = ""
    expected: tuple[float, ...] = ()


def version_names(batch: Batch, plan: Plan) -> list[str]:
    names = list(plan.config.models)
    if batch.version is None:
        return [""] * len(batch)
    return list(map(names.__getitem__, batch.version.tolist()))


def packed(batch: Batch, generation: int, plan: Plan) -> list[Any]:
    """The fields of each one's StoredRecord, without those at the end that have their defaults."""
    assert batch.pane is not None
    matrices = (batch.proba, batch.features, batch.expected)
    proba, features, expected = (repeat(()) if x is None else _lists(x) for x in matrices)
    segments = batch.segments
    keys = map(segments.keys.__getitem__, segments.codes.tolist()) if segments else repeat(())
    columns = [batch.pane.tolist(), batch.weights.tolist(), batch.pred.tolist(), proba, features]
    columns += [keys, batch.ts.tolist()]
    if not (batch.amount is None and batch.version is None and batch.expected is None):
        columns += [batch.amounts.tolist(), version_names(batch, plan), expected]
    return list(zip(repeat(generation), *columns))


def _lists(matrix: Floats) -> list[Any]:
    if not np.isnan(matrix[:, 0]).any():
        return matrix.tolist()
    present: Any = ~np.isnan(matrix).all(axis=1)
    return [row.tolist() if has else () for row, has in zip(matrix, present, strict=True)]


def unpacked(by_id: Mapping[str, StoredRecord], generation: int, plan: Plan) -> Batch:
    """With no answers yet."""
    records = list(by_id.values())
    schema = plan.model.schema
    places = dict[SegmentKey, int]()
    codes = np.array([places.setdefault(record.segment, len(places)) for record in records])

    def matrix(vectors: Sequence[Sequence[float]], width: int) -> Floats | None:
        if not (width and any(vectors)):
            return None
        return np.array([x if len(x) == width else [np.nan] * width for x in vectors])

    return Batch(
        rows=np.arange(len(records)),
        ts=np.array([record.ts for record in records]),
        pred=np.array([record.pred for record in records]),
        proba=matrix([record.proba for record in records], len(schema.classes)),
        features=matrix([record.features for record in records], len(schema.features)),
        segments=Segments(codes, list(places)) if plan.config.segment_by else None,
        label=np.full(len(records), ABSENT),
        weight=np.array([record.weight for record in records], dtype=float),
        ids=np.array(list(by_id), dtype=object),
        amount=np.array([record.amount for record in records]) if plan.config.weight_by else None,
        version_name=np.array([x.version for x in records], dtype=object)
        if plan.config.models
        else None,
        expected=matrix([record.expected for record in records], len(schema.classes)),
        pane=np.array([x.pane if x.generation == generation else NO_PANE for x in records]),
    )
