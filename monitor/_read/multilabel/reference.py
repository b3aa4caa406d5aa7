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
from monitor._read.fields.raters import IdAndReviewer
from monitor._read.fields.times import TimeReader
from monitor._read.files.opening import Input
from monitor._read.labelled import LabelledRecords, reference_of
from monitor._read.multilabel.any_label import with_any
from monitor._read.multilabel.keys import PER_LABEL_FIELDS
from monitor._read.multilabel.records import MultiLabelReader
from monitor._read.multilabel.scores import USUAL_LOW
from monitor._read.multilabel.survey import MultiLabelSurvey
from monitor._read.survey import Options

_LEFT_OUT = 1e-300
"""It marks a low score that was left out, until the labels have shown what that stands for."""
_NO_ZEROS = (
    "no record is said to lack a label. If a label that is left out does not apply, give "
    "--missing-label none."
)


class LabelReferences(NamedTuple):
    schema: LabelSchema
    records: Batch
    truth: Ints
    raters: list[IdAndReviewer]
    options: Options

    def problems(self) -> tuple[list[Reference], list[str]]:
        """Of ``__any__`` and of each label, the records whose truth is known; and warnings."""
        problems = []
        warnings = []
        for i, name in enumerate(self.schema.classes):
            known = np.flatnonzero(self.truth[:, i] >= 0)
            reference, about_raters = reference_of(
                Schema((without(name), name), name),
                replace(self.records.of_label(i), label=self.truth[:, i])[known],
                [self.raters[row] for row in known.tolist()],
                self.options,
            )
            problems.append(reference)
            if i == 0:
                warnings = about_raters
        return problems, warnings


def read_references(inputs: list[Input], options: Options) -> tuple[LabelReferences, list[str]]:
    """The labelled records, and some warnings."""
    if options.format not in (None, NATIVE):
        raise InputError(
            "--multi-label takes no --format. Say where the verdict is, as in "
            "--field pred=choices.0.message.content"
        )
    schema, warnings = surveyed_labels(inputs, options)
    labelled = _labelled(inputs, options, replace(schema, low=(_LEFT_OUT,) * len(schema.scored)))
    warnings += labelled.left_out()
    records = Batch.joined(labelled.batches)
    truth = _truth(records, len(schema.classes))
    if not (truth[:, 1:] == 0).any():
        raise InputError(f"{inputs[0].name}: {_NO_ZEROS}")
    schema, records = _with_low_scores(schema, replace(records, answers=None), truth)
    return LabelReferences(schema, records, truth, labelled.raters, options), warnings


def surveyed_labels(inputs: list[Input], options: Options) -> tuple[LabelSchema, list[str]]:
    survey = None
    for source in inputs:
        source.keep()
        with source.open() as contents:
            for rows in contents.keyed(recognise=True):
                survey = survey or MultiLabelSurvey(rows, options)
                survey.add(rows)
            if source is inputs[-1] and survey:
                return survey.schema()
    raise InputError(f"{inputs[0].name}: it holds no record that can be read")


def _labelled(inputs: list[Input], options: Options, schema: LabelSchema) -> LabelledRecords:
    surveyed = {field for field, _, _ in schema.places}
    fields = {x: None for x in PER_LABEL_FIELDS if x not in surveyed} | dict(options.fields)
    settings = replace(options, fields=fields, unread=(*options.unread, "model_version"))
    labelled = LabelledRecords(inputs, options, unlabelled=None)
    for source in inputs:
        with source.open() as contents:
            reader = MultiLabelReader(
                schema, contents.keys, contents.is_table, settings, TimeReader(), labelled.doubts
            )
            labelled.add(source, contents, lambda _: reader)  # noqa: B023 (it is called at once)
    if not labelled.batches:
        raise InputError(f"{inputs[0].name}: no record has its true labels")
    return labelled


def _truth(records: Batch, k: int) -> Ints:
    """Each record's true class, in a column for each problem."""
    assert records.answers is not None
    answers = [next(iter(said.by_reviewer.values())) for said in records.answers]
    classes = {
        answer: [class_in(i, answer) if isinstance(answer, str) else ABSENT for i in range(k)]
        for answer in set(answers)
    }
    return np.array([classes[answer] for answer in answers])


def _with_low_scores(schema: LabelSchema, records: Batch, truth: Ints) -> tuple[LabelSchema, Batch]:
    """Replaces a score that was left out by the share of such records that have the label."""
    if records.proba is None:
        return schema, records
    scores = records.proba[:, 1:]
    is_low = scores == _LEFT_OUT
    known = is_low & (truth[:, 1:] >= 0)
    rates = ((known & (truth[:, 1:] == 1)).sum(axis=0) + USUAL_LOW) / (known.sum(axis=0) + 1)
    low = np.minimum(rates, 0.49)
    records = replace(records, proba=with_any(np.where(is_low, low, scores)))
    return replace(schema, low=tuple(low.tolist())), records
