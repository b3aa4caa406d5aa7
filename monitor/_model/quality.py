"""How good a reference is, and how well its classifier separates the classes."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score

from mlquantify import Tally
from mlquantify.representations import OneHot
from mlquantify.solvers import LinearSolver, PastDrift
from monitor._base.errors import listed
from monitor._data.reference import ENOUGH_PER_CLASS, Reference
from monitor._model.methods import RECIPES
from monitor._model.model import Model
from monitor._model.precision import TOO_WEAK, is_too_weak

# Two classes count as told apart when their mean outputs differ by this many standard errors.
_APART = 3.0
_PAIRS_SHOWN = 5


@dataclass(frozen=True)
class Separation:
    recall: float | None
    auc: float | None
    """How well its score separates the class from the rest: 0.5 is chance, and 1 is perfect."""


def separation(reference: Reference) -> list[Separation]:
    pred = reference.having("pred")
    proba = reference.having("proba")
    recalls: Any = pred and recall_score(
        pred.labels, pred.values, average=None, sample_weight=pred.weights
    )
    return [
        Separation(
            float(recalls[c]) if pred else None,
            float(roc_auc_score(proba.labels == c, proba.values[:, c], sample_weight=proba.weights))
            if proba
            else None,
        )
        for c in range(len(reference.schema.classes))
    ]


def warnings_about(reference: Reference, model: Model) -> list[str]:
    messages = [TOO_WEAK] if is_too_weak(model) else []
    few = [
        name for name, n in zip(model.classes, model.counts, strict=True) if n < ENOUGH_PER_CLASS
    ]
    if few:
        messages.append(
            f"fewer than {ENOUGH_PER_CLASS} labelled records have the class {listed(few)}, so "
            "corrected estimates will be loose. Label more."
        )
    # With two classes, the warnings above name the cause and its cure.
    is_explained = TOO_WEAK in messages or (few and len(model.classes) == 2)
    if not is_explained and (pairs := [f"{a!r} from {b!r}" for a, b in _confused_pairs(model)]):
        more = f", nor {len(pairs) - _PAIRS_SHOWN} more pairs" if len(pairs) > _PAIRS_SHOWN else ""
        messages.append(
            f"on this reference the classifier cannot tell {', '.join(pairs[:_PAIRS_SHOWN])}"
            f"{more}, so the scores say little of how they split. Label more, or merge classes."
        )
    aucs = {
        name: s.auc
        for name, s in zip(model.classes, separation(reference), strict=True)
        if s.auc is not None
    }
    if worse := [name for name, auc in aucs.items() if auc < 0.5]:
        messages.append(
            f"the scores of {listed(worse)} are worse than chance for their own class. "
            f"Check --classes and --positive."
        )
    if aucs and min(aucs.values()) == 1:
        messages.append(
            "the scores have an AUC of 1. Check that the label column is the truth, not "
            "the prediction, and that the classifier was not trained on these records."
        )
    for name in ("proba", "features"):
        having = int(reference.records.input(name)[1].sum())
        if 0 < having < len(reference.records):
            use = "methods that need them use those" if reference.having(name) else "too few to use"
            messages.append(
                f"only {having} of {len(reference.records)} records have {name}: {use}."
            )
    return messages


def _confused_pairs(model: Model) -> list[tuple[str, str]]:
    method = model.methods.get("gpacc") or model.methods.get("gacc")
    if method is None or not isinstance(method.solver, LinearSolver):
        return []
    moments = method.solver.moments
    pairs = []
    errors = moments.covariances / moments.counts[:, None, None]
    for a, b in combinations(range(len(model.classes)), 2):
        gaps = moments.means[a] - moments.means[b]
        noise = errors[a] + errors[b]
        contrast = (gaps[a] - gaps[b]) ** 2 / (noise[a, a] + noise[b, b] - 2 * noise[a, b] + 1e-14)
        # Any other output may tell them apart too, but there are many to try.
        others = np.max(gaps**2 / (np.diag(noise) + 1e-14)) - 2 * np.log(len(gaps))
        if max(contrast, others) < _APART**2:
            pairs.append((model.classes[a], model.classes[b]))
    return pairs


_PARTS = 5


def errors_on_history(reference: Reference, model: Model) -> dict[str, float]:
    """Each usual method's mean error over the parts of a reference's second half, when it is
    fitted on the first. It is empty unless the reference's order shows how its stream moves."""
    if all(past == PastDrift() for past in model.past_drift.values()):
        return {}
    k = len(model.classes)
    middle = len(reference.labels) // 2
    later = reference[middle:]
    errors = {}
    for key, recipe in RECIPES.items():
        reads = "pred" if recipe.builds_on and "wmm" not in model.methods else recipe.reads
        if recipe.default and reads != "features" and (data := reference[:middle].having(reads)):
            q = recipe.quantifier().fit_outputs(*data[:2], range(k), data.weights)
            values, present = later.records.input(reads)
            if (n := int(present.sum())) >= _PARTS:
                parts = (np.arange(n) * _PARTS // n, _PARTS, later.records.mass[present])
                sizes = np.full(_PARTS, n / _PARTS)
                means = q.representation_.weighed(values[present], *parts).mean
                shares = q.solver_.solve(Tally(means * sizes[:, None], sizes))
                truth = OneHot(k).weighed(later.labels[present], *parts).mean
                errors[key] = float(np.abs(shares - truth).mean())
    return errors
