"""Makes a model: from a reference, or from a scikit-learn classifier and labelled data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
from scipy import sparse

from mlquantify.model_selection import held_out_outputs
from mlquantify.typing import Data
from monitor._alerts.sensitivity import misfit_is_weak
from monitor._base.errors import InputError, listed, suggestion
from monitor._base.logs import printable
from monitor._config.stream import (
    NATIVE,
    DecimalMark,
    ThousandsMark,
    check_answer,
    checked_mix,
    shares_in,
)
from monitor._data.batch import Batch
from monitor._data.names import is_blank, positive_class, spelling
from monitor._data.reference import Reference
from monitor._data.schema import FieldMap, MissingLabel, MissingScore, Schema, Scores
from monitor._jobs.fit_buckets import Problem, bounds_in, cost_of
from monitor._jobs.fit_labels import fit_labels
from monitor._model.fitting import fit_reference
from monitor._model.model import Model, existing_model
from monitor._model.quality import warnings_about
from monitor._outputs.terminal.fit_report import fit_summary
from monitor._plan.usual_mix import differ, mix_text
from monitor._read.bucketing import bucketed, with_buckets
from monitor._read.fields.notation import Notation
from monitor._read.files.inputs import inputs_of
from monitor._read.multilabel.reference import read_references
from monitor._read.reference import read_reference
from monitor._read.survey import Options

_CHOICES = {
    "scores": get_args(Scores),
    "format": (NATIVE, "openai"),
    "missing_score": get_args(MissingScore),
    "missing_label": get_args(MissingLabel),
    "decimal": get_args(DecimalMark),
    "thousands": get_args(ThousandsMark),
}


def fit(
    reference: Any,
    output: str | PathLike[str] | None = None,
    *,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    segment_by: str | Sequence[str] = (),
    fields: FieldMap | None = None,
    window: int = 10_000,
    skip_bad_rows: bool = False,
    encoding: str | None = None,
    weight_by: str | None = None,
    scores: str | None = None,
    alias: Mapping[Any, Any] | Sequence[str] | str = (),
    format: str | None = None,
    mix: Mapping[Any, float] | str | None = None,
    query: str | None = None,
    multi_label: bool = False,
    missing_score: str | None = None,
    missing_label: str | None = None,
    answer: str | None = None,
    records_at: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    buckets: Sequence[float] | str | None = None,
) -> Model:
    """Learn how a classifier errs. The options are those of the ``fit`` command.

    Parameters
    ----------
    reference : path, DataFrame, Arrow table, or a list of those or of dicts
        The classifier's outputs on labelled records that it was not trained on.
    output : path, optional
        The model file to write. One that is replaced passes on its class order and its buckets.
    fields : dict, optional
        Where each field is, as in ``{"label": "y", "proba": "p_*"}``.
    window : int, default 10000
        The records for which printing the model gives its precision.
    alias : dict, optional
        Other spellings of the classes, as in ``{0: "neg"}``.
    mix : dict, optional
        Each class's share of ordinary traffic, where the reference was oversampled by class.
        With ``weight_by``, it is the share of that amount.
    query : str, optional
        The SQL that selects the reference. ``reference`` is then the database's URI.
    multi_label : bool, default False
        Whether a record may have several labels, or none.
    missing_score : "low" or "unscored", optional
    missing_label : "none" or "unknown", optional
        What a gap means there, where its shape does not show that.
    answer : str, optional
        Where a language model's verdict is: a path into its JSON, or a pattern with a group.
    records_at : str, optional
        The path to the list of records inside a JSON document.
    decimal, thousands : str, optional
        The marks in a number such as 1,234.
    buckets : list of float, or "none", optional
        The upper bounds of a histogram. The model reads every score as its bucket.
    """
    previous = existing_model(Path(output)) if output else None
    options = reading_options(
        classes=classes,
        positive=positive,
        segment_by=segment_by,
        fields=fields,
        weight_by=weight_by,
        scores=scores,
        alias=alias,
        format=format,
        missing_score=missing_score,
        missing_label=missing_label,
        answer=answer,
        decimal=decimal,
        thousands=thousands,
    )
    options = replace(
        options, skip_bad_rows=skip_bad_rows, previous=previous.schema if previous else None
    )
    inputs = inputs_of(reference, options.fields, encoding, query, records_at=records_at)
    if multi_label:
        references, notes = read_references(inputs, options)
        for line in notes:
            warnings.warn(line, stacklevel=2)
        bounds = bounds_in(buckets, options.previous, references.schema)
        return fit_labels(references, bounds, mix, output, window)
    labelled, columns, notes = read_reference(inputs, options)
    labelled = with_mix(labelled, mix)
    try:
        model = fit_reference(labelled)
    except InputError as error:
        raise InputError(f"{inputs[0].name}: {error}") from None
    cost = ""
    if bounds := bounds_in(buckets, options.previous, labelled.schema):
        labelled, model, cost = _in_buckets(labelled, model, bounds, window)
    keeps_classes = previous and previous.classes == model.classes
    if mix is None and previous and keeps_classes and differ(previous.mix, model.mix):
        notes.append(
            f"the model that this replaces had another mix. If that is the mix of ordinary "
            f"traffic, fit again with --mix {mix_text(model.classes, previous.mix)}"
        )
    for line in notes:
        warnings.warn(line, stacklevel=2)
    sources = ""
    for field, column in columns.unusual().items():
        keys = column.values() if isinstance(column, dict) else [column]
        sources += printable(f"Reading {field} from {listed(keys)}") + "\n"
    model = finished(labelled, model, output, window)
    if misfit_is_weak(model):
        problem = (
            "this reference is too small for `misfit` to see any but gross faults. Label more."
        )
        warnings.warn(problem, stacklevel=2)
    return replace(model, summary=sources + model.summary + cost)


def _in_buckets(
    reference: Reference, raw: Model, bounds: Sequence[float], window: int
) -> tuple[Reference, Model, str]:
    """The reference in buckets, its model, and what that has lost against the ``raw`` one."""
    schema = with_buckets(reference.schema, reference.records, bounds)
    in_buckets = replace(reference, schema=schema, records=bucketed(schema, reference.records))
    model = fit_reference(in_buckets)
    cost = cost_of(schema, [Problem(str(schema.positive), reference, raw, model)], window)
    return in_buckets, model, f"\n\n{cost}"


def reading_options(**given: Any) -> Options:
    """Checks the arguments of :func:`fit` that say how a file is read, and makes them options."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, known in _CHOICES.items():
        if (value := given.get(name)) not in (None, *known):
            option = name.replace("_", "-")
            raise InputError(f"--{option}: there is no {value!r}. {suggestion(value, known)}")
    if "decimal" in given and given["decimal"] == given.get("thousands"):
        raise InputError("--decimal and --thousands cannot be the same mark")
    check_answer(given.get("answer"))
    names = given.get("classes", ())
    names = names.split(",") if isinstance(names, str) else names
    given["classes"] = [spelling(name) for name in names if not is_blank(name)]
    if "positive" in given:
        given["positive"] = spelling(given["positive"])
    if isinstance(given.get("segment_by"), str):
        given["segment_by"] = [given["segment_by"]]
    notation = Notation.given(given.pop("decimal", None), given.pop("thousands", None))
    return Options(aliases=_aliases(given.pop("alias", ())), notation=notation, **given)


def with_mix(reference: Reference, mix: Mapping[Any, float] | str | None) -> Reference:
    """The reference reweighted to a ``mix``, which is what ``--mix`` takes."""
    if mix is None:
        return reference
    classes = reference.schema.classes
    shares = np.zeros(len(classes))
    try:
        given = checked_mix(shares_in(mix) if isinstance(mix, str) else dict(mix))
    except (ValueError, TypeError) as error:
        raise InputError(f"--mix: {error}") from None
    for name, share in given.items():
        if (c := reference.schema.index[name]) < 0:
            raise InputError(f"--mix: the reference has no class {name!r}, only {listed(classes)}")
        shares[c] += share
    if missing := [name for name, share in zip(classes, shares, strict=True) if not share]:
        raise InputError(f"--mix: give every class a share above 0, also {listed(missing)}")
    return reference.at_mix(np.maximum(shares, 1e-6))


def _aliases(given: Mapping[Any, Any] | Sequence[str] | str) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {spelling(other): spelling(name) for other, name in given.items()}
    pairs = [pair.partition("=") for pair in ([given] if isinstance(given, str) else given)]
    if not all(other.strip() and name.strip() for other, _, name in pairs):
        raise InputError("--alias takes SPELLING=CLASS, as in 0=neg")
    return {other: name for other, _, name in pairs}


def finished(
    reference: Reference, model: Model, output: str | PathLike[str] | None, window: int = 10_000
) -> Model:
    """Saves a model, warns of its weaknesses, and gives it its summary."""
    if output:
        model.save(output)
    for message in warnings_about(reference, model):
        warnings.warn(message, stacklevel=3)
    return replace(model, summary=fit_summary(reference, model, window))


def fit_model(
    classifier: Any,
    X: Data,
    y: Data,
    output: str | PathLike[str],
    *,
    cv: Any = 5,
    positive: Any = None,
    features: bool = False,
    mix: Mapping[Any, float] | None = None,
) -> list[str]:
    """Write the model file for a classifier, and return its class order.

    The reference is each record's output from a copy of the classifier that was trained on the
    other folds. The class order is that of the classifier's ``predict_proba``.

    Parameters
    ----------
    classifier : scikit-learn classifier
        It is not changed. One that is wrapped in ``FrozenEstimator`` is used as it is, and must
        not have been trained on ``X``. Without ``predict_proba``, the model has CC and GACC only.
    X, y : labelled records
    output : path
    cv : int or cross-validator, default 5
        A number gives stratified, shuffled folds with a fixed seed.
    positive : class, optional
        The class that a stream's lone ``score`` belongs to.
    features : bool, default False
        Keep ``X``, which must be numeric, in the file so that the stream gets PWK too.
    mix : dict, optional
        As for :func:`fit`.
    """
    held_out = held_out_outputs(classifier, X, y, cv)
    n = len(y)
    records = Batch(
        rows=np.arange(n),
        ts=np.zeros(n, dtype=np.int64),
        pred=held_out.predictions,
        proba=held_out.posteriors,
        features=np.asarray(X.toarray() if sparse.issparse(X) else X, float) if features else None,
    )
    names = tuple(map(spelling, held_out.classes))
    width = 0 if records.features is None else records.features.shape[1]
    columns = tuple(map(str, getattr(X, "columns", range(width)))) if features else ()
    schema = Schema(
        names, positive_class(names, positive), True, records.proba is not None, columns
    )
    reference = with_mix(Reference(schema, records, held_out.labels), mix)
    return list(finished(reference, fit_reference(reference), output).classes)
