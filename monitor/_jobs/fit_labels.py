"""Makes a multi-label model: a two-class one for ``__any__``, and for each label."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from monitor._base.errors import InputError, listed
from monitor._config.stream import checked_shares, shares_in
from monitor._data.reference import ENOUGH_PER_CLASS, LEAST_PER_CLASS, Reference
from monitor._model.fitting import fit_reference
from monitor._model.model import Model, MultiLabelModel
from monitor._model.quality import separation
from monitor._outputs.terminal.fit_report import labels_summary
from monitor._read.multilabel.reference import LabelReferences


def fit_labels(
    references: LabelReferences,
    mix: Mapping[Any, float] | str | None,
    output: str | PathLike[str] | None,
    window: int = 10_000,
) -> Model:
    """Fits and saves the model, warns of its weaknesses, and gives it its summary."""
    problems = _at_mix(references, mix)
    model = MultiLabelModel.of(references.schema, list(map(_fitted, problems)))
    if not model.has_reference:
        raise InputError(
            f"no label has {LEAST_PER_CLASS} records with it and {LEAST_PER_CLASS} without, that "
            "also have its prediction. Label more, or start without a reference."
        )
    if output:
        model.save(output)
    for message in _weaknesses(model, problems):
        warnings.warn(message, stacklevel=3)
    return replace(model, summary=labels_summary(problems, model, window))


def _at_mix(references: LabelReferences, mix: Mapping[Any, float] | str | None) -> list[Reference]:
    """Each label's reference at its share in ``mix``. One that is not named keeps its share."""
    schema = references.schema
    problems = list(references.problems)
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
