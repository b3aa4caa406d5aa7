"""A period's figure by the formula in docs/periods.md, from its own numbers and the label rows."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri


def recomputed(period, whole, rows, name, confidence=0.95):
    """The estimate and its bounds. ``whole`` is the same period of the whole stream."""
    expansions = whole["labelling"]["expansions"]
    rows = [
        row
        for row in rows
        if row["day"] in expansions
        and row["audit_probability"]
        and period["segment"].items() <= row["segment"].items()
    ]
    means = period["labelling"]["mean_scores"]
    found = {c: _of_class(rows, expansions, c, mean) for c, mean in means.items()}
    share, variance, mistake = found[name]
    share /= sum(own[0] for own in found.values())
    growth = variance * (1 - 2 * share) / (share * (1 - share) + mistake + 1e-100)

    def excess(t):
        return (t - share) ** 2 - ndtri(0.5 + confidence / 2) ** 2 * (
            variance + growth * (t - share)
        )

    bounds = [
        end if excess(end) <= 0 or not variance else brentq(excess, share, end) for end in (0, 1)
    ]
    return share, *bounds


def _of_class(rows, expansions, name, mean_score):
    n = len(rows)
    amount = np.array([row["amount"] for row in rows])
    w = np.array([expansions[row["day"]] / row["audit_probability"] for row in rows])
    x = np.array([row["scores"][name] for row in rows])
    r = np.array([row["label"] == name for row in rows]) - x
    u = amount * w
    v = amount**2 * w * (w - 1)
    if not v.any():
        return np.clip(mean_score + np.average(r, weights=u), 0, 1), 0, 0
    (var_r, cov), (_, var_x) = np.cov(r, x, aweights=v, bias=True)
    doubt = np.average(x * (1 - x), weights=v)
    slope = np.clip(cov / (var_x + 4 * max(var_r, doubt) / n), -1, 1)
    share = mean_score + np.average(r, weights=u) + slope * (mean_score - np.average(x, weights=u))
    seen = np.cov(r - slope * x, aweights=v, bias=True) * n / (n - 2)
    foreseen = min(1 + slope, 1) * doubt
    scatter = seen + max(foreseen - seen, 0) * 20 / (20 + n * foreseen)
    mistake = (v @ (x * (1 - x))) / (u @ (x * (1 - x))) / u.sum()
    return np.clip(share, 0, 1), scatter * v.sum() / u.sum() ** 2 + 0.75 * mistake**2, mistake
