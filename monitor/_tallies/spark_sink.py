"""Tallies one DataFrame on the executors, sums it in Spark, and posts it from the driver."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from monitor._caller import Caller
from monitor._decode.assemble import Assembler
from monitor._decode.columnar import ArrowRows
from monitor._errors import InputError, Refusal, listed
from monitor._model import file
from monitor._records import clock
from monitor._records.batch import Reason
from monitor._tallies.tallier import Cell, Tallied, Tallier

_PARTS_PER_BATCH = 1 << 20
_PATIENCE_SECONDS = 300
_KEYS = ("start", "segment", "reason")

_talliers: dict[str, Tallier] = {}
"""An executor's latest, which keeps PWK's index from one task to the next."""


class Sink:
    def __init__(
        self, frame: Any, caller: Caller, model: Path, step: str, settings: dict[str, Any]
    ) -> None:
        self._caller, kinds = caller, {f.name: f.dataType for f in frame.schema.fields}
        self._vectors = {name for name, kind in kinds.items() if kind.simpleString() == "vector"}
        if "probability" in self._vectors and not settings["fields"].keys() & {"proba", "score"}:
            settings["fields"]["proba"] = "probability"
        self._tallier = Tallier(file.load(model), step, **settings)
        nested = (f"{n}.{f.name}" for n, kind in kinds.items() for f in getattr(kind, "fields", ()))
        keys = [*kinds, *nested]
        columns = _assembler(self._tallier, keys).columns
        predicts = columns.proba or columns.single.keys() & {"proba", "score", "pred"}
        if "ts" not in columns.single or not predicts:
            raise InputError(
                f"the columns {listed(keys)} must have a time and a prediction; name them with "
                "`fields`, as in {'ts': COLUMN, 'proba': COLUMN}"
            )
        used = {*columns.segments}
        used.update(
            *(found.values() for found in (columns.single, columns.proba, columns.features))
        )
        self._columns = [n for n in kinds if any(k == n or k.startswith(f"{n}.") for k in used)]
        content = frame.sparkSession.sparkContext.broadcast(model.read_bytes())
        identity = repr((self._tallier.plan.model.fingerprint, step, settings))
        self._on_executor = partial(_tally_partition, identity, content, step, settings, keys)

    def send(self, frame: Any, sender: str, number: int, final: bool = False) -> None:
        """A batch that Spark runs again gives the same parts, under the same sequence numbers."""
        cells, rejected, newest = list[Cell](), Counter[Reason](), None
        seq = number * _PARTS_PER_BATCH
        for start, segment, reason, latest, *sums in self._summed(frame).toLocalIterator(True):
            if reason:
                rejected[Reason(reason)] += int(sums[0])
                continue
            if len(cells) == self._tallier.cells_per_message:
                self._post(self._tallier.message(sender, seq, cells, newest, rejected))
                cells, rejected, seq = [], Counter(), seq + 1
            cells.append(Cell(start, tuple(segment), np.array(sums)))
            newest = max(newest or 0, latest)
        if cells or rejected:
            self._post(self._tallier.message(sender, seq, cells, newest, rejected, final))

    def _summed(self, frame: Any) -> Any:
        from pyspark.ml.functions import vector_to_array
        from pyspark.sql import functions

        def column(name: str) -> Any:
            found = functions.col("`{}`".format(name.replace("`", "``")))
            return vector_to_array(found).alias(name) if name in self._vectors else found

        sums = [f"sum{i}" for i in range(self._tallier.plan.layout.width)]
        schema = "start long, segment array<string>, reason string, newest long, "
        schema += ", ".join(f"{name} double" for name in sums)
        tallied = frame.select(*map(column, self._columns)).mapInArrow(self._on_executor, schema)
        summed = tallied.groupBy(*_KEYS).agg(functions.max("newest"), *map(functions.sum, sums))
        return summed.repartition(1).sortWithinPartitions(*_KEYS)

    def _post(self, body: bytes) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                receipt = self._caller.call("tallies", body)
                break
            except (Refusal, OSError) as error:
                passing = not isinstance(error, Refusal) or error.status in (
                    408,
                    429,
                    502,
                    503,
                    504,
                )
                if not passing or time.monotonic() > deadline:
                    raise InputError(f"{self._caller.url} took no tallies: {error}") from None
                time.sleep(1)
        if receipt["rejected"]:
            logging.getLogger("monitor.spark").warning(
                "%d records were left out: %s", receipt["rejected"], receipt["errors"][0]["message"]
            )


def _assembler(tallier: Tallier, keys: list[str]) -> Assembler:
    # The monitor judges which times are in the future. Here that would differ between attempts.
    rules = replace(tallier.plan.rules, needs_time=True, max_future=None)
    return tallier.plan.assembler(keys, True, rules)


def _tally_partition(
    identity: str, model: Any, step: str, settings: Any, keys: list[str], batches: Iterator[Any]
) -> Iterator[Any]:
    if identity not in _talliers:
        _talliers.clear()
        _talliers[identity] = Tallier(file.parse(model.value, Path("model")), step, **settings)
    tallier = _talliers[identity]
    assembler = _assembler(tallier, keys)
    for batch in batches:
        if len(batch):
            found = tallier.tally(ArrowRows(pa.table(batch), 1), assembler, clock.now())
            yield _as_arrow(found, tallier.plan.layout.width)


def _as_arrow(found: Tallied, width: int) -> Any:
    """A row for each cell, and then one for each reason for rejection, with its count."""
    cells, rejected = found.cells, found.rejected
    sums = np.zeros((width, len(cells) + len(rejected)))
    for i, cell in enumerate(cells):
        sums[:, i] = cell.row
    sums[0, len(cells) :], none = list(rejected.values()), [None] * len(rejected)
    columns = {
        "start": pa.array([cell.start for cell in cells] + none, pa.int64()),
        "segment": pa.array([cell.segment for cell in cells] + none, pa.list_(pa.string())),
        "reason": pa.array([None] * len(cells) + [r.value for r in rejected], pa.string()),
        "newest": pa.array(found.newest + none, pa.int64()),
    }
    return pa.record_batch(columns | {f"sum{i}": row for i, row in enumerate(sums)})
