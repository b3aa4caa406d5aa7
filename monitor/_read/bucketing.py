"""Reads scores as their buckets, in a reference and in a stream alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed
from monitor._data.batch import Batch
from monitor._data.buckets import Buckets
from monitor._data.schema import LabelSchema, Schema
from monitor._read.fields.scores import lone_posterior
from monitor._read.multilabel.any_label import with_any, with_any_decision


def edges_of(bounds: Sequence[float] | Floats, schema: Schema) -> Floats:
    """Finite bounds as posteriors. One that no score is under gives -1, and one that all are, 1."""
    given = np.array(bounds, float)
    edges = lone_posterior(given, schema)
    if schema.scores == "raw":
        values = schema.scale[0]
        edges = np.select([given < values[0], given >= values[-1]], [-1, 1], edges)
    return np.where(edges < 0, -1, edges.clip(max=1))


def with_buckets(schema: Schema, reference: Batch, bounds: Sequence[float]) -> Schema:
    """The schema with buckets at these bounds, for each score that the reference has."""
    _check(schema, reference)
    assert reference.proba is not None
    edges = np.unique(edges_of(bounds, schema))
    edges = edges[(edges >= 0) & (edges < 1)]
    buckets = []
    for column in _score_columns(schema):
        scores = reference.proba[:, column]
        pred = reference.pred
        is_predicted = pred[:, column] == 1 if pred.ndim > 1 else pred == column
        has = ~np.isnan(scores)
        buckets.append(
            Buckets.learnt(edges, scores[has], is_predicted[has], reference.weights[has])
        )
    return replace(schema, bounds=tuple(bounds), buckets=tuple(buckets))


def _check(schema: Schema, reference: Batch) -> None:
    if not isinstance(schema, LabelSchema) and len(schema.classes) > 2:
        raise InputError(
            f"a histogram of one score cannot describe {len(schema.classes)} classes. Use a "
            "counter of predictions by class, which needs no --buckets."
        )
    if reference.proba is None or np.isnan(reference.proba).all():
        raise InputError("a histogram needs scores in the reference, which has only predictions")
    if not (isinstance(schema, LabelSchema) or schema.positive):
        raise InputError(
            f"give --positive: which of {listed(schema.classes)} is the histogram's score of?"
        )
    if schema.scores == "confidence":
        raise InputError(
            "a bucket of confidences does not say which class was predicted. Give the score of "
            "the positive class."
        )
    if schema.scores == "raw" and schema.scale[1][0] > schema.scale[1][-1]:
        raise InputError(
            f"a histogram needs scores that rise with {schema.positive!r}, and these fall. Give "
            "the other class as --positive."
        )


def _score_columns(schema: Schema) -> Sequence[int]:
    if isinstance(schema, LabelSchema):
        return range(1, len(schema.classes))
    return [schema.classes.index(str(schema.positive))]


def bucketed(schema: Schema, batch: Batch) -> Batch:
    """Each score becomes its bucket's. So does the decision, since a histogram has no other."""
    if not schema.buckets or batch.proba is None:
        return batch
    columns = _score_columns(schema)
    read = [x.read(batch.proba[:, c]) for x, c in zip(schema.buckets, columns, strict=True)]
    scores, is_positive = (np.array(part).T for part in zip(*read, strict=True))
    if isinstance(schema, LabelSchema):
        pred = np.where(np.isnan(scores), batch.pred[:, 1:], is_positive)
        return replace(batch, proba=with_any(scores), pred=with_any_decision(pred))
    score = scores[:, 0]
    positive = columns[0]
    pred = np.where(np.isnan(score), batch.pred, is_positive[:, 0] == positive)
    proba = np.array([1 - score, score] if positive else [score, 1 - score]).T
    return replace(batch, proba=proba, pred=pred)
