"""Reads a reference: once to survey its classes, and again for its records."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from monitor._config.stream import NATIVE
from monitor._decode.doubts import header_note, naming_advice, unused_scores
from monitor._decode.fields.columns import Columns, choose, named_by_class, other_truths
from monitor._decode.fields.numbers import numbers
from monitor._decode.fields.raters import Rated, one_for_each_record
from monitor._decode.fields.records import RecordReader, Rules
from monitor._decode.fields.scores import CONFIDENCE
from monitor._decode.fields.times import TimeReader
from monitor._decode.fields.values import reviewer_column
from monitor._decode.files.opening import Contents, Input
from monitor._decode.files.rows import Rows
from monitor._decode.formats.translate import Translator
from monitor._decode.multilabel.survey import has_several_labels
from monitor._decode.survey import Options, Survey
from monitor._errors import InputError, SeveralLabels, listed
from monitor._records import (
    FIELDS,
    NO_VALUE,
    Batch,
    Fault,
    Reason,
    Reference,
    Schema,
    folded,
)

_ROWS_SHOWN = 10
_SLIPS = 3
"""This many scores out of range may be slips. More are another kind of score."""
_UNREAD = ("id", "model_version", "reviewer", "skipped", "retract")
_SEVERAL = (
    "it looks multi-label: a record may have several labels, or none. Give --multi-label. If each "
    "set of labels is one class, write it as text, and list them all with --classes."
)
_NO_LABEL = Fault(
    Reason.BAD_FIELD,
    "it has no label. NA, nan, NULL and ? count as none, unless --classes lists them",
)


def read_reference(inputs: list[Input], options: Options) -> tuple[Reference, Columns, list[str]]:
    """The reference, the columns that it came from, and some warnings."""

    formats = {options.format} - {None, NATIVE}

    def columns_of(contents: Contents) -> Columns:
        given = (contents.keys, options.fields, options.segment_by)
        settings: Any = {"weight_by": options.weight_by, "scores": options.scores or "probability"}
        try:
            found = choose(*given, complete=contents.is_table, unread=_UNREAD, **settings)
        except InputError:  # times only put the records in order, so doubt about them is no fault
            found = choose(*given, complete=contents.is_table, unread=(*_UNREAD, "ts"), **settings)
        _check_label(found, contents.keys)
        return found

    def notice(guessed: str) -> None:
        formats.update({guessed} & {"openai"} if options.format is None else ())

    survey = None
    for source in inputs:
        source.keep()
        with source.open(notice) as contents:
            chunks = contents.keyed(recognise=True)
            first = list(islice(chunks, 1))
            if first and not survey and has_several_labels(first[0], options):
                raise SeveralLabels(_SEVERAL)
            survey = survey or Survey(columns_of(contents), options)
            for rows in chain(first, chunks):
                survey.add(rows)
            if source is inputs[-1]:
                if by_class := _scores_by_class(survey):
                    fields = {**options.fields, "proba": by_class}
                    return read_reference(inputs, replace(options, fields=fields))
                if not formats:
                    _check_predictions(survey, contents.keys)
                schema = survey.schema()
    assert survey
    translator = None
    k = len(schema.classes)
    if formats:
        schema = replace(schema, uses_proba=True, unanswered=(1 / k,) * k)
        translator = Translator("openai", schema, {}, survey.columns)
    parts = []
    bad = []
    rated: list[Rated] = []
    for source in inputs:
        with source.open(lambda _: translator) as contents:
            columns = survey.columns if translator else columns_of(contents)
            reader = RecordReader(schema, columns, Rules(checks_times=False), TimeReader())
            about = about_raters(contents, options)
            where = f"{source.name}, row" if len(inputs) > 1 else "row"
            for rows in contents.chunks:
                batch, faults = reader.batch(rows, 0)
                labelled = batch.input("label")[1]
                faults |= dict.fromkeys(batch.rows[~labelled].tolist(), _NO_LABEL)
                bad += [f"{where} {rows.places[i]}: {faults[i].message}" for i in sorted(faults)]
                parts += [batch[labelled]] if labelled.any() else []
                rated += raters_of(rows, about, batch.rows[labelled].tolist())
            if source is inputs[-1] and bad:
                refuse_unless_few(bad, sum(map(len, parts)), options.skip_bad_rows)
    records, of_raters = one_for_each_record(Batch.joined(parts), rated)
    if not len(records):
        raise InputError("the raters of every record are tied")
    if records.ts.all():
        records = records[np.argsort(records.ts, kind="stable")]
    if translator:
        schema, records = _with_unanswered(schema, records)
    assert records.label is not None
    found = Reference(schema, records, records.label, tuple(options.segment_by), options.weight_by)
    notes = f"left out {describe_bad_rows(bad)}".split("\n") if bad else []
    return found, survey.columns, [*notes, *of_raters, *_doubts(found, survey)]


def about_raters(contents: Contents, options: Options) -> Columns:
    unread = [field for field in FIELDS if field not in ("id", "reviewer")]
    return choose(contents.keys, options.fields, complete=contents.is_table, unread=unread)


def raters_of(rows: Rows, columns: Columns, wanted: list[int]) -> list[Rated]:
    blank = [None] * len(rows)
    ids = (rows.column(columns.single["id"]) if "id" in columns.single else None) or blank
    reviewers = reviewer_column(rows, columns) or blank
    return [(ids[row], reviewers[row]) for row in wanted]


def _scores_by_class(survey: Survey) -> dict[str, str]:
    """Columns that are named by the labels, and add up to 1, where nothing else holds scores."""
    rows = survey.first
    classes = [x for x in survey.labels if folded(x) not in NO_VALUE]
    if (
        not rows
        or survey.columns.proba
        or {"proba", "score"} & {*survey.examples, *survey.options.fields}
    ):
        return {}
    found = named_by_class(rows.keys, classes)
    columns = [numbers(rows.column(key) or [None] * len(rows))[0] for key in found]
    is_plain = survey.options.scores in (None, "probability")
    return (
        found
        if found and (not is_plain or (np.abs(np.sum(columns, axis=0) - 1) < 0.05).mean() > 0.5)
        else {}
    )


def _doubts(reference: Reference, survey: Survey) -> Iterator[str]:
    """Raises a question where a wrong guess would spoil every estimate."""
    records = reference.records
    columns = survey.columns
    options = survey.options
    rows = survey.first
    assert rows
    label = columns.single["label"]
    positive = reference.schema.positive
    if "score" in survey.examples and positive and options.scores is None and len(records) >= 20:
        scores = records.scores(2)[:, reference.schema.index[positive]]
        if (
            reference.schema.uses_proba
            and not columns.proba
            and "proba" not in survey.examples
            and scores.min() >= 0.5
        ):
            raise InputError(CONFIDENCE)
    others = [] if "label" in options.fields else other_truths(rows.keys, label)
    choice = f"Choose with --field label={others[0] if others else 'COLUMN'}."
    if (records.pred == reference.labels).all():
        if others:
            raise InputError(
                f"{label!r} equals the prediction on every row, so is {listed(others)} the "
                f"truth? {choice}"
            )
        yield f"{label!r} equals the prediction on every row. Is it really the truth? {choice}"
    elif others:
        yield f"{label!r} was taken for the truth, but {listed(others)} could be. {choice}"
    if warning := unused_scores(rows, columns):
        yield warning


def refuse_unless_few(bad: list[str], good: int, may_skip: bool) -> None:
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


def _check_label(columns: Columns, keys: list[str]) -> None:
    if not keys:
        raise InputError("it holds no record that can be read")
    if not (
        (key := columns.single.get("label")) and (key in keys or key.partition(".")[0] in keys)
    ):
        raise InputError(
            f"there is no label column among {listed(keys)}. {header_note(keys)}Name the one that "
            "holds the true class with --field label=COLUMN."
        )


def _check_predictions(survey: Survey, keys: list[str]) -> None:
    columns = survey.columns
    named = (columns.single.get(name, "") for name in ("proba", "score", "pred", "features"))
    if not (
        columns.proba
        or columns.features
        or any(x and {x, x.partition(".")[0]} & {*keys} for x in named)
    ):
        advice = naming_advice(survey.first, columns) if survey.first else "It has no rows."
        raise InputError(f"there are no predictions among {listed(keys)}. {advice}")
