"""Reads a file as a replay would, and keeps what that shows of the reading."""

from collections import Counter
from dataclasses import replace
from inspect import signature
from typing import Any

from monitor._base.errors import InputError, Question
from monitor._data.faults import Fates
from monitor._data.schema import LabelSchema
from monitor._jobs.fit import fit, reading_options
from monitor._jobs.replay import Replay
from monitor._model.model import Model, MultiLabelModel
from monitor._outputs.terminal.inspection import Inspection
from monitor._read.files.inputs import inputs_of
from monitor._read.reference import schema_of
from monitor._stream.intake import Decoded

_SHOWN = 5
_IN_THE_MODEL = ("alias", "classes", "positive", "scores", "multi_label")


def inspection(file: str, model: Any, options: dict[str, Any]) -> Inspection:
    """``options`` are those of ``fit`` and of ``replay``."""
    options = {name: value for name, value in options.items() if value is not None}
    seen = Inspection()
    try:
        if not (model or "config" in options):
            model = _blank_model(file, options)
            options = {name: x for name, x in options.items() if name not in _IN_THE_MODEL}
        elif "alias" in options:
            raise InputError("--alias belongs to the model; give it to fit")
        _read(Replay(file, model, True, window="all", kinds=(), **options), seen)
    except Question as question:
        seen.question = str(question)
    return seen


def _blank_model(file: str, options: dict[str, Any]) -> Model:
    """One that reads records as a model fitted on this file would."""
    of_fit = {name: x for name, x in options.items() if name in signature(fit).parameters}
    encoding = of_fit.pop("encoding", None)
    query = of_fit.pop("query", None)
    records_at = of_fit.pop("records_at", None)
    is_multi_label = bool(of_fit.pop("multi_label", None))
    reading = reading_options(**of_fit)
    inputs = inputs_of(file, reading.fields, encoding, query, records_at=records_at)
    if inputs[0].is_pipe and file == "-":
        raise InputError("standard input can be read only once; give --model or --config")
    schema = schema_of(inputs, reading, is_multi_label)
    if isinstance(schema, LabelSchema):
        blank: Model = MultiLabelModel.without_reference(schema.scored, reading.weight_by)
    else:
        blank = Model.blank(schema.classes, schema.positive, reading.weight_by)
    return replace(blank, schema=schema)


def _read(run: Replay, seen: Inspection) -> None:
    def look(decoded: Decoded) -> Fates:
        batch, fates = run.pipeline.intake.check(decoded)
        seen.records = seen.records or batch[:_SHOWN]
        seen.accepted += batch.records
        seen.times += [int(batch.ts.min()), int(batch.ts.max())] if len(batch) else []
        return fates

    seen.classes = run.plan.model.classes
    try:
        run.read(look)
    finally:
        seen.plan = run.reading
        seen.format = run.format
        seen.predicted = run.predicted.tolist()
        seen.rejected = Counter(run.pipeline.counters.rejected)
        seen.examples = run.examples
