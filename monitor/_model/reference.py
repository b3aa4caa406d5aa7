"""Reads a reference file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from monitor._decode.assemble import Assembler, Rules
from monitor._decode.columns import Columns, FieldMap, choose
from monitor._decode.files import RecordFile
from monitor._decode.json_rows import JsonDecoder
from monitor._errors import InputError, listed
from monitor._model.fitting import Reference
from monitor._model.survey import Survey
from monitor._records.batch import Batch, Fault, Reason
from monitor._records.schema import Schema

_ROWS_SHOWN = 10
_UNREAD = ("ts", "id", "audit_probability", "model_version")
_NO_LABEL = Fault(Reason.BAD_FIELD, "it has no label")


@dataclass(frozen=True)
class Options:
    fields: FieldMap = field(default_factory=dict)
    classes: Sequence[str] | None = None
    positive: str | None = None
    segment_by: Sequence[str] = ()
    skip_bad_rows: bool = False
    previous: Schema | None = None


def read_reference(file: RecordFile, options: Options) -> tuple[Reference, Columns, list[str]]:
    """The reference, the columns that it came from, and a line for each bad row."""
    file.keep()
    with file.open() as contents:
        columns = choose(
            contents.keys,
            options.fields,
            options.segment_by,
            complete=contents.is_table,
            unread=_UNREAD,
        )
        _check_columns(columns, contents.keys)
        survey = Survey(columns)
        for rows in contents.chunks(JsonDecoder(columns.single.values())):
            survey.add(rows)
        schema = survey.schema(options.classes, options.positive, options.previous)
    if not columns.proba and not survey.examples.keys() & {"proba", "score"}:
        schema = replace(schema, uses_proba=False)
    elif len(schema.classes) > 2 and not columns.proba and "proba" not in survey.examples:
        schema = replace(schema, uses_proba=False)  # a score beside pred is only a confidence
    with file.open() as contents:
        assembler, parts, bad = Assembler(schema, columns, Rules()), [], []
        for rows in contents.chunks(assembler.json):
            batch, faults = assembler.batch(rows, 0)
            labelled = np.zeros(len(batch), bool) if batch.label is None else batch.label >= 0
            faults |= dict.fromkeys(batch.rows[~labelled].tolist(), _NO_LABEL)
            bad += [f"row {rows.places[row]}: {faults[row].message}" for row in sorted(faults)]
            parts += [batch[labelled]] if labelled.any() else []
        if bad and not (options.skip_bad_rows and parts):
            fix = "\nCorrect them, or leave them out with --skip-bad-rows." if parts else ""
            raise InputError(describe_bad_rows(bad) + fix)
    records = Batch.joined(parts)
    assert records.label is not None
    return Reference(schema, records, records.label, tuple(options.segment_by)), columns, bad


def describe_bad_rows(bad: list[str]) -> str:
    more = [f"and {len(bad) - _ROWS_SHOWN} more"] if len(bad) > _ROWS_SHOWN else []
    heading = f"{len(bad)} bad row{'s' * (len(bad) > 1)}:"
    return "\n  ".join([heading, *bad[:_ROWS_SHOWN], *more])


def _check_columns(columns: Columns, keys: list[str]) -> None:
    def found(name: str) -> bool:
        key = columns.single.get(name)
        return key is not None and (key in keys or key.partition(".")[0] in keys)

    if not keys:
        raise InputError("it holds no record that can be read")
    if not found("label"):
        raise InputError(
            f"there is no label column among {listed(keys)}. Name the one that holds the true "
            "class with --field label=COLUMN."
        )
    inputs = ("proba", "score", "pred", "features")
    if not (columns.proba or columns.features or any(map(found, inputs))):
        raise InputError(
            f"there are no predictions among {listed(keys)}. Name them with --field pred=COLUMN, "
            "--field score=COLUMN or --field 'proba=PREFIX*'."
        )
