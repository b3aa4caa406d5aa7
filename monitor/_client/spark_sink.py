"""Tallies one DataFrame on the executors, sums it in Spark, and posts it from the driver."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from monitor._base import clock
from monitor._base.caller import Caller
from monitor._base.errors import InputError, Refusal, listed
from monitor._client.tallier import Cell, Tallied, Tallier
from monitor._data.faults import Reason
from monitor._model.model import load_model
from monitor._read.files.arrow_rows import ArrowRows

_PARTS_PER_BATCH = 1 << 20
_PATIENCE_SECONDS = 300
_KEYS = ("start", "segment", "reason")

_talliers: dict[str, Tallier] = {}
"""An executor's latest tallier, which keeps PWK's index from one task to the next."""


class Sink:
    def __init__(
        self, frame: Any, caller: Caller, model: Path, step: str, settings: dict[str, Any]
    ) -> None:
        self._caller = caller
        kinds = {f.name: f.dataType for f in frame.schema.fields}
        self._vectors = {name for name, kind in kinds.items() if kind.simpleString() == "vector"}
        if "probability" in self._vectors and not settings["fields"].keys() & {"proba", "score"}:
            settings["fields"]["proba"] = "probability"
        self._tallier = Tallier(load_model(model), step, is_repeatable=True, **settings)
        nested = (f"{n}.{f.name}" for n, kind in kinds.items() for f in getattr(kind, "fields", ()))
        keys = [*kinds, *nested]
        columns = self._tallier.decoder.reader(tuple(keys), True).columns
        predicts = (
            columns.proba or columns.others or columns.single.keys() & {"proba", "score", "pred"}
        )
        if "ts" not in columns.single or not predicts:
            raise InputError(
                f"the columns {listed(keys)} must have a time and a prediction; name them with "
                "`fields`, as in {'ts': COLUMN, 'proba': COLUMN}"
            )
        used = {*columns.shared, *columns.others}
        for by_field in (columns.single, columns.proba, columns.features):
            used.update(by_field.values())
        self._columns = [n for n in kinds if any(k == n or k.startswith(f"{n}.") for k in used)]
        content = frame.sparkSession.sparkContext.broadcast(model.read_bytes())
        identity = repr((self._tallier.plan.model.fingerprint, step, settings))
        self._on_executor = partial(_tally_partition, identity, content, step, settings, keys)

    def send(self, frame: Any, sender: str, number: int, final: bool = False) -> None:
        """Posts a frame's tallies. A batch that runs again has the same parts and numbers."""
        cells = list[Cell]()
        rejected = Counter[Reason]()
        newest = None
        seq = number * _PARTS_PER_BATCH
        for start, segment, reason, latest, *sums in self._summed(frame).toLocalIterator(True):
            if len(cells) == self._tallier.cells_per_message:
                self._post(self._tallier.message(sender, seq, cells, newest, rejected))
                cells = []
                rejected = Counter()
                seq += 1
            if reason:
                rejected[Reason(reason)] += int(sums[0])
                continue
            cells.append(Cell(start, tuple(segment), np.array(sums)))
            newest = max(newest or 0, latest)
        if cells or rejected:
            self._post(self._tallier.message(sender, seq, cells, newest, rejected, final))

    def _summed(self, frame: Any) -> Any:
        from pyspark.ml.functions import vector_to_array
        from pyspark.sql import functions

        def column(name: str) -> Any:
            selected = functions.col("`{}`".format(name.replace("`", "``")))
            return vector_to_array(selected).alias(name) if name in self._vectors else selected

        sums = [f"sum{i}" for i in range(self._tallier.width)]
        schema = "start long, segment array<string>, reason string, newest long, "
        schema += ", ".join(f"{name} double" for name in sums)
        tallied = frame.select(*map(column, self._columns)).mapInArrow(self._on_executor, schema)
        summed = tallied.groupBy(*_KEYS).agg(functions.max("newest"), *map(functions.sum, sums))
        return summed.repartition(1).sortWithinPartitions(*_KEYS)

    def _post(self, body: bytes) -> None:
        try:
            receipt = self._caller.post_tallies(body, _PATIENCE_SECONDS)
        except (Refusal, OSError) as error:
            raise InputError(f"{self._caller.url} took no tallies: {error}") from None
        if receipt["rejected"]:
            logging.getLogger("monitor.spark").warning(
                "%d records were left out: %s", receipt["rejected"], receipt["errors"][0]["message"]
            )


def _tally_partition(
    identity: str, model: Any, step: str, settings: Any, keys: list[str], batches: Iterator[Any]
) -> Iterator[Any]:
    if identity not in _talliers:
        _talliers.clear()
        loaded = load_model(Path("model"), model.value)
        _talliers[identity] = Tallier(loaded, step, is_repeatable=True, **settings)
    tallier = _talliers[identity]
    for batch in batches:
        if len(batch):
            rows = ArrowRows(pa.table(batch), 1)
            rows.keys = tuple(keys)
            yield _as_arrow(tallier.tally(rows, clock.SYSTEM.now()), tallier.width)


def _as_arrow(tallied: Tallied, width: int) -> Any:
    """A row for each cell, and then one for each reason for rejection, with its count. Those
    take the earliest cell's start, so that they are sent with the records they came among."""
    cells = tallied.cells
    rejected = tallied.rejected
    starts = [cell.start for cell in cells]
    sums = np.zeros((width, len(cells) + len(rejected)))
    for i, cell in enumerate(cells):
        sums[:, i] = cell.row
    sums[0, len(cells) :] = list(rejected.values())
    nulls = [None] * len(rejected)
    columns = {
        "start": pa.array(starts + [min(starts, default=None)] * len(rejected), pa.int64()),
        "segment": pa.array([cell.segment for cell in cells] + nulls, pa.list_(pa.string())),
        "reason": pa.array([None] * len(cells) + [r.value for r in rejected], pa.string()),
        "newest": pa.array(tallied.newest + nulls, pa.int64()),
    }
    return pa.record_batch(columns | {f"sum{i}": row for i, row in enumerate(sums)})
