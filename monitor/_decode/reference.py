"""Reads a reference: once to survey its classes, and again for its records."""

from dataclasses import replace
from typing import Any

import numpy as np

from monitor._config.stream import NATIVE
from monitor._decode.columns import Columns, choose
from monitor._decode.decoder import RecordReader, Rules
from monitor._decode.files import Contents, Input
from monitor._decode.formats.translate import Translator
from monitor._decode.survey import Options, Survey
from monitor._decode.times import TimeReader
from monitor._errors import InputError, listed
from monitor._records import (
    Batch,
    Fault,
    Reason,
    Reference,
    Schema,
)

_ROWS_SHOWN = 10
_SLIPS = 3
"""This many scores out of range may be slips. More are another kind of score."""
_UNREAD = ("id", "model_version")
_NO_LABEL = Fault(Reason.BAD_FIELD, "it has no label")


def read_reference(inputs: list[Input], options: Options) -> tuple[Reference, Columns, list[str]]:
    """The reference, the columns that it came from, and a line for each bad row."""

    formats = {options.format} - {None, NATIVE}

    def columns_of(contents: Contents) -> Columns:
        given = (contents.keys, options.fields, options.segment_by)
        settings: Any = {"weight_by": options.weight_by, "scores": options.scores or "probability"}
        try:
            found = choose(*given, complete=contents.is_table, unread=_UNREAD, **settings)
        except InputError:  # times only put the records in order, so doubt about them is no fault
            found = choose(*given, complete=contents.is_table, unread=(*_UNREAD, "ts"), **settings)
        _check_columns(found, contents.keys, bool(formats))
        return found

    def notice(guessed: str) -> None:
        formats.update({guessed} & {"openai"} if options.format is None else ())

    survey = None
    for source in inputs:
        source.keep()
        with source.open(notice) as contents:
            survey = survey or Survey(columns_of(contents), options)
            for rows in contents.chunks:
                survey.add(rows)
            if source is inputs[-1]:
                schema = survey.schema()
    assert survey
    translator, k = None, len(schema.classes)
    if formats:
        schema = replace(schema, uses_proba=True, unanswered=(1 / k,) * k)
        translator = Translator("openai", schema, {}, survey.columns)
    parts, bad = [], []
    for source in inputs:
        with source.open(lambda _: translator) as contents:
            columns = survey.columns if translator else columns_of(contents)
            reader = RecordReader(schema, columns, Rules(checks_times=False), TimeReader())
            where = f"{source.name}, row" if len(inputs) > 1 else "row"
            for rows in contents.chunks:
                batch, faults = reader.batch(rows, 0)
                labelled = batch.input("label")[1]
                faults |= dict.fromkeys(batch.rows[~labelled].tolist(), _NO_LABEL)
                bad += [f"{where} {rows.places[i]}: {faults[i].message}" for i in sorted(faults)]
                parts += [batch[labelled]] if labelled.any() else []
            if source is inputs[-1] and bad:
                _refuse_unless_few(bad, sum(map(len, parts)), options.skip_bad_rows)
    records = Batch.joined(parts)
    if records.ts.all():
        records = records[np.argsort(records.ts, kind="stable")]
    if translator:
        schema, records = _with_unanswered(schema, records)
    assert records.label is not None
    found = Reference(schema, records, records.label, tuple(options.segment_by), options.weight_by)
    return found, survey.columns, bad


def _refuse_unless_few(bad: list[str], good: int, may_skip: bool) -> None:
    """Rows that another option would read are not a random part, so they cannot be left out."""
    misread = [line for line in bad if "--scores" in line or "multi-label" in line]
    if len(misread) > max(_SLIPS, good / 100):
        raise InputError(describe_bad_rows(list(dict.fromkeys([*misread, *bad]))))
    if not (may_skip and good):
        fix = "\nCorrect them, or leave them out with --skip-bad-rows." if len(bad) < good else ""
        raise InputError(describe_bad_rows(bad) + fix)


def _with_unanswered(schema: Schema, records: Batch) -> tuple[Schema, Batch]:
    """Records that name no class get the class mix that they really have, as their posteriors."""
    assert records.label is not None
    silent = np.zeros(len(records), bool) if records.unanswered is None else records.unanswered
    mix = 1.0 * np.bincount(records.label[silent], records.mass[silent], len(schema.classes))
    mix += (mix.sum() + 1e-9) / (silent.sum() + 1) / len(mix)
    mix /= mix.sum()
    records.pred[silent] = mix.argmax()
    if records.proba is not None and records.input("proba")[1][~silent].any():
        records.proba[silent] = mix
    else:
        records = replace(records, proba=None)
    return replace(schema, unanswered=tuple(mix.tolist()) if silent.any() else ()), records


def describe_bad_rows(bad: list[str]) -> str:
    more = [f"and {len(bad) - _ROWS_SHOWN} more"] if len(bad) > _ROWS_SHOWN else []
    heading = f"{len(bad)} bad row{'s' * (len(bad) > 1)}:"
    return "\n  ".join([heading, *bad[:_ROWS_SHOWN], *more])


def _check_columns(columns: Columns, keys: list[str], is_translated: bool) -> None:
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
    if not (is_translated or columns.proba or columns.features or any(map(found, inputs))):
        raise InputError(
            f"there are no predictions among {listed(keys)}. Name them with --field pred=COLUMN, "
            "--field score=COLUMN or --field 'proba=PREFIX*'."
        )
