"""Checks parsed rows against a model, and makes a batch of the good ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._decode.columns import Columns
from monitor._decode.features import FeatureReader
from monitor._decode.json_rows import JsonDecoder
from monitor._decode.labels import read_classes, read_ids, read_weights
from monitor._decode.posteriors import PosteriorReader
from monitor._decode.rows import Rows
from monitor._decode.segment_keys import read_segments
from monitor._decode.times import NO_TIME, TimeFormat
from monitor._errors import quoted
from monitor._records.batch import Batch, Fault, Faults, Reason
from monitor._records.classes import ABSENT, is_blank, spelling
from monitor._records.clock import format_duration, rfc3339
from monitor._records.schema import Schema

_FEW_CLASSES = 6
_NO_PREDICTION = Fault(
    Reason.NO_PREDICTION,
    "it has no proba, score, pred or features that the model can use; if they have other "
    "names, map them with `fields` or --field, and for a model server's message, set `format`",
)


@dataclass(frozen=True)
class Rules:
    """What a stream asks of its records, beyond its model's schema."""

    times: TimeFormat = TimeFormat()  # noqa: RUF009 (it is frozen)
    needs_time: bool = False
    max_future: int | None = None
    model_version: str | None = None
    checks_labels: bool = True
    """Whether a label of an unknown class rejects its record."""


class Assembler:
    def __init__(self, schema: Schema, columns: Columns, rules: Rules) -> None:
        self.columns, self._schema, self._rules = columns, schema, rules
        self._posteriors = PosteriorReader(schema, columns)
        self._features = FeatureReader(schema, columns)
        sizes = {"proba": len(schema.classes), "features": len(schema.features)}
        self.json = JsonDecoder(
            [*columns.single.values(), *columns.segments],
            {key: sizes[field] for field, key in columns.single.items() if field in sizes},
        )

    def batch(self, rows: Rows, arrival: int) -> tuple[Batch, Faults]:
        """The good records, and what is wrong with each of the others."""
        faults = dict(rows.faults)
        self._check_version(rows, faults)
        pred = self._classes(rows, "pred", faults)
        proba = self._proba(rows, pred, faults)
        if pred is None:
            pred = np.full(len(rows), ABSENT)
        features = self._features.read(rows, faults)
        empty = pred < 0
        if proba is not None and empty.any():
            pred = np.where(empty & ~np.isnan(proba[:, 0]), _likeliest(proba), pred)
            empty = pred < 0
        if features is not None:
            empty &= np.isnan(features[:, 0])
        for row in np.flatnonzero(empty).tolist():
            faults.setdefault(row, _NO_PREDICTION)
        keys = self.columns.segments
        ids, chances = self._column(rows, "id"), self._column(rows, "audit_probability")
        batch = Batch(
            rows=np.arange(len(rows)),
            ts=self._times(rows, arrival, faults),
            pred=pred,
            proba=proba if self._schema.uses_proba else None,
            features=features,
            segments=read_segments(rows, keys, faults) if keys else None,
            label=self._classes(rows, "label", faults if self._rules.checks_labels else {}),
            weight=None if chances is None else read_weights(chances, faults),
            ids=None if ids is None else read_ids(ids, faults),
        )
        return (batch.without(list(faults)) if faults else batch), faults

    def _column(self, rows: Rows, field: str) -> Sequence[Any] | None:
        key = self.columns.single.get(field)
        return None if key is None else rows.column(key)

    def _check_version(self, rows: Rows, faults: Faults) -> None:
        wanted, values = self._rules.model_version, self._column(rows, "model_version")
        if wanted is None or values is None or values.count(wanted) == len(values):
            return
        for row, value in enumerate(values):
            if not is_blank(value) and spelling(value) != spelling(wanted):
                problem = f"its model_version is {quoted(value)}, and this stream's is {wanted!r}"
                faults.setdefault(row, Fault(Reason.MODEL_VERSION, problem))

    def _proba(self, rows: Rows, pred: Ints | None, faults: Faults) -> Floats | None:
        proba, found = self._posteriors.read(rows)
        for row, fault in found.items():
            if self._schema.uses_proba or pred is None or pred[row] < 0:
                faults.setdefault(row, fault)
        return proba

    def _classes(self, rows: Rows, field: str, faults: Faults) -> Ints | None:
        if few := rows.sparse(self.columns.single.get(field, "")):
            places, found, own = list(few), np.full(len(rows), ABSENT), Faults()
            found[places] = read_classes(list(few.values()), field, self._schema, own)
            for i, fault in own.items():
                faults.setdefault(places[i], fault)
            return found
        if (values := self._column(rows, field)) is None:
            return None
        return read_classes(values, field, self._schema, faults)

    def _times(self, rows: Rows, arrival: int, faults: Faults) -> Ints:
        values, rules = self._column(rows, "ts"), self._rules
        times = np.full(len(rows), NO_TIME) if values is None else rules.times.read(values, faults)
        absent = times == NO_TIME
        if rules.needs_time:
            for row in np.flatnonzero(absent).tolist():
                problem = "it has no ts, which time windows need in a replay"
                faults.setdefault(row, Fault(Reason.BAD_TIMESTAMP, problem))
        times[absent] = arrival
        if values is not None and rules.max_future is not None:
            for row in np.flatnonzero(times > arrival + rules.max_future).tolist():
                problem = (
                    f"its time, {rfc3339(int(times[row]))}, is more than "
                    f"{format_duration(rules.max_future)} ahead of this machine's clock"
                )
                faults.setdefault(row, Fault(Reason.FUTURE_TIMESTAMP, problem))
        return times


def _likeliest(proba: Floats) -> Ints:
    """For a few classes, comparing whole columns is several times quicker than ``argmax``."""
    if proba.shape[1] > _FEW_CLASSES:
        return proba.argmax(axis=1)
    best, found = proba[:, 0], np.zeros(len(proba), dtype=np.int8)
    for c, column in enumerate(proba.T[1:], 1):
        np.maximum(found, (column > best) * np.int8(c), out=found)
        best = np.maximum(best, column)
    return found.astype(np.int64)
