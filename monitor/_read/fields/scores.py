"""What a classifier's numbers are, and the posteriors that they stand for."""

from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri, softmax

from mlquantify.representations import sum_slack
from mlquantify.typing import Bools, Floats
from monitor._base.errors import InputError, quoted
from monitor._data.schema import Schema

MULTI_LABEL = "If a record can have several labels, fit the model with --multi-label."
_KNOTS = 200


def lone_posterior(scores: Any, schema: Schema) -> Any:
    """The posterior of the positive class, from one number for each record."""
    if schema.scores != "probability":
        scores = np.where(np.isfinite(scores), scores, np.nan)
    if schema.scores == "raw":
        return expit(np.interp(scores, schema.scale[0], schema.scale[1]))
    if schema.scores == "logits":
        return expit(scores)
    return scores / (100 if schema.scores == "percent" else 1)


def lone_scores(posteriors: Floats, schema: Schema) -> Floats:
    """The numbers that ``lone_posterior`` reads as these posteriors."""
    if schema.scores not in ("raw", "logits"):
        return posteriors * (100 if schema.scores == "percent" else 1)
    odds = logit(posteriors.clip(1e-300, 1 - 1e-16))
    return np.interp(odds, schema.scale[1], schema.scale[0]) if schema.scores == "raw" else odds


def posteriors_of(matrix: Floats, schema: Schema) -> Floats:
    """The posteriors, from a number for each class."""
    if schema.scores == "logits":
        with np.errstate(invalid="ignore"):
            return softmax(matrix, axis=-1)
    return matrix / 100 if schema.scores == "percent" else matrix


def fitted_scale(scores: Floats, is_positive: Bools) -> tuple[tuple[float, ...], ...]:
    """Log odds for raw scores, by a logistic regression on whichever form of them fits best."""
    from sklearn.linear_model import LogisticRegression

    tails = expit(np.linspace(-9, 9, _KNOTS))  # a rare class lives in one of them
    knots = np.unique(np.quantile(scores, [0, *tails, 1], method="nearest"))
    if len(knots) < 2 or is_positive.all() or not is_positive.any():
        raise InputError("--scores raw needs scores that differ, for records of both classes")
    ranks = sum(np.searchsorted(np.sort(scores), knots, side) for side in ("left", "right"))
    forms = [knots / np.abs(knots).max(), ndtri(ranks / 2 / len(scores))]
    if knots[0] > 0:
        forms.append(np.log(knots))
    fits = []
    for form in forms:
        values = np.interp(scores, knots, form)
        spread = values.std()
        standardised = values / spread - values.mean() / spread
        regression = LogisticRegression().fit(standardised[:, None], is_positive)
        odds = regression.decision_function(((form - values.mean()) / spread)[:, None])
        loss = np.logaddexp(0, np.interp(scores, knots, odds) * (1 - 2 * is_positive)).sum()
        fits.append((loss, odds))
    return tuple(knots.tolist()), tuple(min(fits, key=lambda fit: fit[0])[1].tolist())


def diagnosis(values: list[float]) -> str:
    """Why these are not posteriors, with the option that reads them."""
    total = sum(values)
    shown = quoted(values)
    if not np.isfinite(total):
        return "a score is missing, NaN or infinite"
    if min(values) >= 0 and abs(total - 100) <= 100 * sum_slack(len(values)):
        return f"{shown} look like percentages; give --scores percent (`scores` in a config)"
    if min(values) < 0 or max(values) > 1:
        return f"{shown} look like logits; give --scores logits (`scores` in a config)"
    return f"{shown} sum to {total:.4g}, not 1; they look like multi-label scores. {MULTI_LABEL}"


def lone_diagnosis(score: float) -> str:
    percent = "--scores percent for percentages, " if 1 < score <= 100 else ""
    return (
        f"the score {score:g} is not between 0 and 1; give {percent}--scores logits for a logit "
        "(`scores` in a config). For another scale, fit on such scores with --scores raw"
    )
