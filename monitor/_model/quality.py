"""How good a reference is, and how well its classifier separates the classes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.metrics import roc_auc_score

from mlquantify.solvers import LinearSolver
from monitor._errors import listed
from monitor._model.fitting import MAX_NEIGHBOR_POINTS
from monitor._model.model import Model
from monitor._records import Reference

FEW_RECORDS = 30
# Two classes count as told apart when their mean outputs differ by this many standard errors.
_APART = 3.0
_PAIRS_SHOWN = 5


@dataclass(frozen=True)
class Separation:
    recall: float | None
    auc: float | None
    """Of the class against the rest: 0.5 is chance, and 1 is perfect."""


def separation(reference: Reference) -> list[Separation]:
    pred, proba = reference.having("pred"), reference.having("proba")
    return [
        Separation(
            float(np.mean(pred[0][pred[1] == c] == c)) if pred else None,
            float(roc_auc_score(proba[1] == c, proba[0][:, c])) if proba else None,
        )
        for c in range(len(reference.schema.classes))
    ]


def warnings_about(reference: Reference, model: Model) -> list[str]:
    found = []
    few = [name for name, n in zip(model.classes, model.counts, strict=True) if n < FEW_RECORDS]
    if few:
        found.append(
            f"fewer than {FEW_RECORDS} labelled records have the class {listed(few)}, so "
            "corrected estimates will be loose. Label more."
        )
    if pairs := [f"{a!r} from {b!r}" for a, b in _confused_pairs(model)]:
        more = f", nor {len(pairs) - _PAIRS_SHOWN} more pairs" if len(pairs) > _PAIRS_SHOWN else ""
        found.append(
            f"on this reference the classifier cannot tell {', '.join(pairs[:_PAIRS_SHOWN])}"
            f"{more}. Their sum can be estimated, but not how it splits."
        )
    if any(s.auc is not None and s.auc < 0.4 for s in separation(reference)):
        found.append(
            "some scores are worse than chance for their own class. Check --classes and --positive."
        )
    for name in ("proba", "features"):
        having = int(reference.records.input(name)[1].sum())
        if 0 < having < len(reference.records):
            use = "methods that need them use those" if reference.having(name) else "too few to use"
            found.append(f"only {having} of {len(reference.records)} records have {name}: {use}.")
    if "pwk" in model.methods and len(reference.records) > MAX_NEIGHBOR_POINTS:
        found.append(f"PWK keeps an evenly spread {MAX_NEIGHBOR_POINTS:,} of the records.")
    return found


def _confused_pairs(model: Model) -> list[tuple[str, str]]:
    method = model.methods.get("gpacc") or model.methods.get("gacc")
    if method is None or not isinstance(method.solver, LinearSolver):
        return []
    moments, pairs = method.solver.moments, []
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
