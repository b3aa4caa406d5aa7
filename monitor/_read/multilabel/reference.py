"""Reads a multi-label reference: once to survey its labels, and again for its records."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Ints
from monitor._base.errors import InputError
from monitor._config.stream import NATIVE
from monitor._data.answers import class_in
from monitor._data.batch import Batch
from monitor._data.names import ABSENT, without
from monitor._data.reference import Reference
from monitor._data.schema import LabelSchema, Schema
from monitor._read.bad_rows import describe_bad_rows, refuse_unless_few
from monitor._read.doubts import Doubts
from monitor._read.fields.raters import Rated, about_raters, one_for_each_record, raters_of
from monitor._read.fields.times import TimeReader
from monitor._read.files.opening import Input
from monitor._read.multilabel.places import FIELDS
from monitor._read.multilabel.records import MultiLabelReader, with_any
from monitor._read.multilabel.scores import USUAL_LOW
from monitor._read.multilabel.survey import LabelSurvey, places_in
from monitor._read.survey import Options

_LEFT_OUT = 1e-300
"""It marks a low score that was left out, until the labels have shown what that stands for."""
_NO_ZEROS = (
    "no record is said to lack a label. If a label that is left out does not apply, give "
    "--missing-label none."
)


class LabelReferences(NamedTuple):
    schema: LabelSchema
    problems: list[Reference]
    """Of ``__any__`` and of each label: the records for which its truth is known."""


def problem_reference(
    name: str, records: Batch, labels: Ints, segment_by: tuple[str, ...], weight_by: str | None
) -> Reference:
    schema = Schema((without(name), name), name)
    return Reference(schema, replace(records, label=labels), labels, segment_by, weight_by)[
        labels >= 0
    ]


def read_references(inputs: list[Input], options: Options) -> tuple[LabelReferences, list[str]]:
    """And some warnings."""
    if options.format not in (None, NATIVE):
        raise InputError(
            "--multi-label takes no --format. Say where the verdict is, as in "
            "--field pred=choices.0.message.content"
        )
    schema, notes = surveyed_labels(inputs, options)
    unsettled = replace(schema, low=(_LEFT_OUT,) * len(schema.scored))
    records, rated, bad = _records(inputs, options, unsettled)
    notes += f"left out {describe_bad_rows(bad)}".split("\n") if bad else []
    truth = _truth(records, len(schema.classes))
    if not (truth[:, 1:] == 0).any():
        raise InputError(f"{inputs[0].name}: {_NO_ZEROS}")
    schema, records = _with_low_scores(schema, replace(records, answers=None), truth)
    problems = []
    for i, name in enumerate(schema.classes):
        known = np.flatnonzero(truth[:, i] >= 0)
        own = replace(records.of_label(i), label=truth[:, i])[known]
        own, of_raters = one_for_each_record(own, [rated[row] for row in known.tolist()])
        notes += of_raters if i == 0 else []
        own = own[np.argsort(own.ts, kind="stable")] if own.ts.all() else own
        assert own.label is not None
        about = (tuple(options.segment_by), options.weight_by)
        problems.append(problem_reference(name, own, own.label, *about))
    return LabelReferences(schema, problems), notes


def surveyed_labels(inputs: list[Input], options: Options) -> tuple[LabelSchema, list[str]]:
    survey = None
    for source in inputs:
        source.keep()
        with source.open() as contents:
            for rows in contents.keyed(recognise=True):
                survey = survey or LabelSurvey(places_in(rows, options), options)
                survey.add(rows)
            if source is inputs[-1] and survey:
                return survey.schema()
    raise InputError(f"{inputs[0].name}: it holds no record that can be read")


def _records(
    inputs: list[Input], options: Options, schema: LabelSchema
) -> tuple[Batch, list[Rated], list[str]]:
    """Those with a label, who gave each, and what is wrong with the bad rows."""
    found = {field for field, _, _ in schema.places}
    fields = {x: None for x in FIELDS if x not in found} | dict(options.fields)
    settings = replace(options, fields=fields, unread=(*options.unread, "model_version"))
    parts = []
    rated: list[Rated] = []
    bad = []
    for source in inputs:
        with source.open() as contents:
            doubts = Doubts()
            reader = MultiLabelReader(
                schema, contents.keys, contents.is_table, settings, TimeReader(), doubts
            )
            about = about_raters(contents.keys, options.fields, contents.is_table)
            where = f"{source.name}, row" if len(inputs) > 1 else "row"
            for rows in contents.chunks:
                batch, faults = reader.batch(rows, 0)
                bad += [f"{where} {rows.places[i]}: {faults[i].message}" for i in sorted(faults)]
                if batch.answers is not None:
                    parts.append(batch := batch.where(batch.is_answered))
                    rated += raters_of(rows, about, batch.rows.tolist())
            if doubts.question:
                raise doubts.question
            if source is inputs[-1] and bad:
                refuse_unless_few(bad, sum(map(len, parts)), options.skip_bad_rows)
    if not parts:
        raise InputError(f"{inputs[0].name}: no record has its true labels")
    return Batch.joined(parts), rated, bad


def _truth(records: Batch, k: int) -> Ints:
    """A column for each problem."""
    assert records.answers is not None
    answers = [next(iter(sheet.answers.values())) for sheet in records.answers]
    classes = {
        x: [class_in(i, x) if isinstance(x, str) else ABSENT for i in range(k)]
        for x in set(answers)
    }
    return np.array([classes[answer] for answer in answers])


def _with_low_scores(schema: LabelSchema, records: Batch, truth: Ints) -> tuple[LabelSchema, Batch]:
    """A score that was left out gets the share of such records that do have the label."""
    if records.proba is None:
        return schema, records
    scores = records.proba[:, 1:]
    is_low = scores == _LEFT_OUT
    known = is_low & (truth[:, 1:] >= 0)
    rates = ((known & (truth[:, 1:] == 1)).sum(axis=0) + USUAL_LOW) / (known.sum(axis=0) + 1)
    low = np.minimum(rates, 0.49)
    records = replace(records, proba=with_any(np.where(is_low, low, scores)))
    return replace(schema, low=tuple(low.tolist())), records
