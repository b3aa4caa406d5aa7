"""Makes a multi-label model: a two-class one for ``__any__``, and for each label."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, cast

import numpy as np

from monitor._base.errors import InputError, listed
from monitor._config.stream import checked_shares, shares_in
from monitor._data.reference import ENOUGH_PER_CLASS, LEAST_PER_CLASS, Reference
from monitor._data.schema import LabelSchema, Schema
from monitor._jobs.fit_buckets import Problem, cost_of
from monitor._model.fitting import fit_reference
from monitor._model.model import Model, MultiLabelModel
from monitor._model.quality import separation
from monitor._outputs.terminal.fit_report import labels_summary
from monitor._read.bucketing import bucketed, with_buckets
from monitor._read.multilabel.reference import LabelReferences


def fit_labels(
    references: LabelReferences,
    bounds: Sequence[float],
    mix: Mapping[Any, float] | str | None,
    output: str | PathLike[str] | None,
    window: int,
) -> Model:
    """Fits and saves the model, with buckets at these bounds if there are any."""
    schema = references.schema
    problems, notes = references.problems()
    for line in notes:
        warnings.warn(line, stacklevel=3)
    raw_problems = problems = at_mix(schema, problems, mix)
    if not bounds:
        return finished_labels(problems, model_of(schema, problems), output, window)
    raw = model_of(schema, problems)
    schema = cast(LabelSchema, with_buckets(schema, references.records, bounds))
    problems, _ = references._replace(records=bucketed(schema, references.records)).problems()
    problems = at_mix(schema, problems, mix)
    model = model_of(schema, problems)
    compared = list(map(Problem, schema.classes, raw_problems, raw.problems, model.problems))
    cost = cost_of(schema, compared[1:], window)
    model = finished_labels(problems, model, output, window)
    return replace(model, summary=f"{model.summary}\n{cost}")


def model_of(schema: LabelSchema, problems: list[Reference]) -> Model:
    model = MultiLabelModel.of(schema, list(map(_fitted, problems)))
    if not model.has_reference:
        raise InputError(
            f"no label has {LEAST_PER_CLASS} records with it and {LEAST_PER_CLASS} without, that "
            "also have its prediction. Label more, or start without a reference."
        )
    return model


def finished_labels(
    problems: list[Reference],
    model: Model,
    output: str | PathLike[str] | None,
    window: int = 10_000,
) -> Model:
    """Saves the model, warns of its weaknesses, and gives it its summary."""
    if output:
        model.save(output)
    for message in _weaknesses(model, problems):
        warnings.warn(message, stacklevel=4)
    return replace(model, summary=labels_summary(problems, model, window))


def at_mix(
    schema: Schema, problems: list[Reference], mix: Mapping[Any, float] | str | None
) -> list[Reference]:
    """Each label's reference at its share in ``mix``. One that is not named keeps its share."""
    problems = list(problems)
    try:
        given = checked_shares(shares_in(mix) if isinstance(mix, str) else dict(mix or {}))
    except (ValueError, TypeError) as error:
        raise InputError(f"--mix: {error}") from None
    for name, share in given.items():
        if (i := schema.index[name]) < 0:
            raise InputError(f"--mix: there is no label {name!r}, only {listed(schema.classes)}")
        problems[i] = problems[i].at_mix(np.clip([1 - share, share], 1e-6, 1))
    return problems


def _fitted(reference: Reference) -> Model:
    """One label's model. One that cannot be fitted only counts, so as not to stop the others."""
    if len(reference.labels) and (reference.having("pred") or reference.having("proba")):
        return fit_reference(reference)
    return Model.blank(reference.schema.classes, reference.schema.positive, reference.weight_by)


def _weaknesses(model: Model, problems: list[Reference]) -> Iterator[str]:
    parts = dict(zip(model.classes, model.problems, strict=True))
    if unfitted := [name for name, part in parts.items() if not part.has_reference]:
        yield (
            f"{listed(unfitted)} cannot be corrected: each needs {LEAST_PER_CLASS} records with "
            "it and as many without. Until labels come, it is counted as `uncorrected`."
        )
    if few := [x for x, part in parts.items() if 0 < min(part.counts) < ENOUGH_PER_CLASS]:
        yield (
            f"fewer than {ENOUGH_PER_CLASS} labelled records have {listed(few)}, or lack it, so "
            "corrected estimates will be loose. Label more."
        )
    aucs = {
        name: separation(reference)[1].auc
        for (name, part), reference in zip(parts.items(), problems, strict=True)
        if part.has_reference
    }
    if worse := [name for name, auc in aucs.items() if auc is not None and auc < 0.5]:
        yield f"the scores of {listed(worse)} are worse than chance. Check --classes and --alias."
