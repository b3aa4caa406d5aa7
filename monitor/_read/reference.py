"""Reads a reference: once to survey its classes, and again for its records."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np

from monitor._base.errors import InputError, listed
from monitor._data.batch import Batch
from monitor._data.faults import Fault, Reason
from monitor._data.names import NO_VALUE, folded
from monitor._data.reference import Reference
from monitor._data.schema import Schema
from monitor._read import hints, questions
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import INPUT_FIELDS, Columns, is_among, named_by_class
from monitor._read.fields.numbers import numbers
from monitor._read.fields.records import RecordReader
from monitor._read.fields.times import TimeReader
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.opening import Input, rows_again
from monitor._read.files.rows import Rows
from monitor._read.formats.translate import Translator
from monitor._read.labelled import LabelledRecords, reference_of
from monitor._read.multilabel.reference import surveyed_labels
from monitor._read.multilabel.survey import has_several_labels
from monitor._read.plan import plan_reading
from monitor._read.survey import Options, Survey

_NEARLY_ALL = 0.98
_NO_LABEL = Fault(
    Reason.BAD_FIELD,
    "it has no label. NA, nan, NULL and ? count as none, unless --classes lists them",
)


def read_reference(inputs: list[Input], options: Options) -> tuple[Reference, Columns, list[str]]:
    """The reference, the columns that it came from, and some warnings."""
    survey, schema = _surveyed(inputs, options, needs_labels=True)
    options = survey.options
    labelled = LabelledRecords(inputs, options, _NO_LABEL)
    doubts = labelled.doubts
    translator = None
    if survey.has_replies or options.answer:
        k = len(schema.classes)
        schema = replace(schema, unanswered=(1 / k,) * k)
    if survey.has_replies:
        translator = Translator("openai", schema, {}, survey.columns, doubts)
    for source in inputs:
        with source.open(lambda _: translator) as contents:
            columns = survey.columns if translator else survey.columns_of(contents)
            reader_for = partial(_reader, source, columns, schema, options, doubts)
            labelled.add(source, contents, reader_for)
    records = Batch.joined(labelled.batches)
    reference, warnings = reference_of(schema, records, labelled.raters, options)
    if not len(reference.records):
        raise InputError("the raters of every record are tied")
    if schema.unanswered:
        warnings += _about_unanswered(reference.records, doubts, options)
        reference = _with_unanswered(reference)
    warnings += _warnings(reference, survey)
    return reference, survey.columns, [*labelled.left_out(), *warnings]


def schema_of(inputs: list[Input], options: Options, is_multi_label: bool) -> Schema:
    """The schema of any file. Without labels, its predictions show the classes."""
    if is_multi_label:
        return surveyed_labels(inputs, options)[0]
    return _surveyed(inputs, options, needs_labels=False)[1]


def _surveyed(inputs: list[Input], options: Options, needs_labels: bool) -> tuple[Survey, Schema]:
    guessed_formats = set[str]()
    survey = None
    for source in inputs:
        source.keep()
        with source.open(guessed_formats.add) as contents:
            chunks = contents.keyed(recognise=True)
            first = list(islice(chunks, 1))
            if first and not survey and has_several_labels(first[0], options):
                raise questions.several_labels()
            survey = survey or Survey(contents, next(iter(first), None), options, needs_labels)
            for rows in chain(first, chunks):
                survey.add(rows)
            if source is not inputs[-1]:
                continue
            if by_class := _scores_by_class(survey):
                fields = {**options.fields, "proba": by_class}
                return _surveyed(inputs, replace(options, fields=fields), needs_labels)
            is_guessed = options.format is None and "openai" in guessed_formats
            survey.has_replies = is_guessed or options.format == "openai"
            if not survey.has_replies:
                _check_predictions(survey, contents.keys)
            return survey, survey.schema()
    raise InputError("there is no reference")


def _reader(
    source: Input, columns: Columns, schema: Schema, options: Options, doubts: Doubts, first: Rows
) -> RecordReader:
    json = JsonDecoder([*columns.single.values(), *columns.shared, *columns.features.values()])
    reread = partial(rows_again, [source])
    plan = plan_reading(first, reread, json, columns, schema, options).settled()
    recall = 0.5 if options.scores is None else None
    settings = replace(options, notations=plan.notations, recall=recall)
    return RecordReader(schema, columns, settings, TimeReader(format=plan.time_format), doubts)


def _scores_by_class(survey: Survey) -> dict[str, str]:
    """Columns that are named by the labels, and add up to 1, where nothing else holds scores."""
    rows = survey.first
    classes = [x for x in survey.labels if folded(x) not in NO_VALUE]
    fields = {*survey.examples, *survey.options.fields}
    has_scores = survey.columns.proba or fields & {"proba", "score"}
    if not rows or has_scores or not (by_class := named_by_class(rows.keys, classes)):
        return {}
    columns = [numbers(rows.column(key) or [None] * len(rows))[0] for key in by_class]
    is_plain = survey.options.scores in (None, "probability")
    add_up = (np.abs(np.sum(columns, axis=0) - 1) < 0.05).mean() > 0.5
    return by_class if add_up or not is_plain else {}


def _warnings(reference: Reference, survey: Survey) -> Iterator[str]:
    """Warns of doubtful columns, and asks where a wrong guess would spoil every estimate."""
    columns = survey.columns
    rows = survey.first
    assert rows
    label = columns.single["label"]
    is_named = "label" in survey.options.fields
    others = [] if is_named else hints.other_truths(rows, columns, reference.schema)
    choice = f"Choose with --field label={shlex.quote(others[0]) if others else 'COLUMN'}."
    agreement = np.mean(reference.records.pred == reference.labels)
    if others and agreement > _NEARLY_ALL:
        raise questions.which_truth(label, others)
    if agreement == 1:
        yield f"{label!r} equals the prediction on every row. Is it really the truth? {choice}"
    elif others:
        yield f"{label!r} was taken for the truth, but {listed(others)} could be. {choice}"
    if question := hints.unused_scores(rows, columns, reference.schema):
        yield str(question)
    has_id = "id" in survey.options.fields
    if (key := hints.repeated_records(rows, columns)) and not (has_id or folded(key) == "id"):
        yield (
            f"{key!r} repeats with different labels, and each row counts as a record. If they are "
            f"raters, give --field id={shlex.quote(key)} --field reviewer=COLUMN."
        )
    if len(survey.versions) > 1:
        yield (
            f"the records are of the model_versions {listed(survey.versions)}, whose errors may "
            "differ. Fit a model on each."
        )


def _about_unanswered(records: Batch, doubts: Doubts, options: Options) -> list[str]:
    if not (doubts.unanswered and records.unanswered is not None):
        return []
    if np.mean(records.unanswered == 1) > 0.5 and not options.answer:
        raise doubts.unanswered
    return [str(doubts.unanswered)]


def _with_unanswered(reference: Reference) -> Reference:
    """Gives the records that name no class the mix that they really have, as their posteriors."""
    records = reference.records
    silent = np.zeros(len(records), bool) if records.unanswered is None else records.unanswered
    if silent.all():
        raise InputError(
            "no answer names a class. Say where the verdict is with --answer, and what its words "
            "mean with --alias, as in --alias yes=CLASS"
        )
    k = len(reference.schema.classes)
    mix = np.bincount(reference.labels[silent], records.mass[silent], k).astype(float)
    mix += (mix.sum() + 1e-9) / (silent.sum() + 1) / k
    mix /= mix.sum()
    records.pred[silent] = mix.argmax()
    if records.proba is not None and records.input("proba")[1][~silent].any():
        records.proba[silent] = mix
    else:
        records = replace(records, proba=None)
    schema = replace(reference.schema, unanswered=tuple(mix.tolist()) if silent.any() else ())
    return replace(reference, schema=schema, records=records)


def _check_predictions(survey: Survey, keys: list[str]) -> None:
    columns = survey.columns
    named = map(columns.single.get, INPUT_FIELDS)
    if columns.proba or columns.features or any(is_among(key, keys) for key in named):
        return
    problem = f"there are no predictions among {listed(keys)}."
    if not survey.first:
        raise InputError(f"{problem} It has no rows.")
    raise hints.no_predictions(problem, survey.first, columns, sorted(survey.labels))
