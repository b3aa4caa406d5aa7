"""A period's figure by the docs' formulas, from its own numbers and the label rows."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri


def recomputed(period, whole, rows, name, confidence=0.95):
    """The estimate and its bounds. ``whole`` is the same period of the whole stream."""
    rows = [
        row
        for row in rows
        if row["day"] in whole["labelling"]["expansions"]
        and row["scores"]
        and period["segment"].items() <= row["segment"].items()
    ]
    means = period["labelling"]["mean_scores"]
    found = {c: _of_class(rows, whole["labelling"], c, mean) for c, mean in means.items()}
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


def _weights(rows, expansions, chance):
    amount = np.array([row["amount"] for row in rows])
    w = np.array([expansions[row["day"]] / row[chance] for row in rows])
    return amount * w, amount**2 * w * (w - 1)


def _score(row, name, lines):
    offset, slope = lines.get(row["day"], {}).get(name, (0, 0))
    return row["scores"][name] * (1 + slope) + offset


def _lift(row, name):
    if not (voters := sum(row.get("votes", {}).values())):
        return 0
    scores = row["scores"]
    floor = 0.05 / len(scores) if max(scores.values()) >= 1 else 0.0001
    odds = {c: (x + floor) * 20 ** (row["votes"][c] / voters) for c, x in scores.items()}
    return odds[name] / sum(odds.values()) - scores[name]


def _moments(a, b, v):
    """The variance of each and their covariance, or zeros where everything was labelled."""
    (var_a, cov), (_, var_b) = np.cov(a, b, aweights=v, bias=True) if v.any() else np.zeros((2, 2))
    return var_a, var_b, cov


def _of_class(all_rows, labelling, name, mean_score):
    rows = [row for row in all_rows if row["label"] and row["audit_probability"]]
    n = len(rows)
    u, v = _weights(rows, labelling["expansions"], "audit_probability")
    x = np.array([_score(row, name, labelling.get("lines", {})) for row in rows])
    y = np.array([row["label"] == name for row in rows])
    noise = 0
    is_judged = np.array([bool(row.get("judged_probability")) for row in rows])
    if is_judged.any():
        lift = np.array([_lift(row, name) for row in rows])
        var_r, var_lift, cov = _moments(y - x, lift, v)
        prior = 4 * max(var_r, v @ (x * (1 - x)) / (v.sum() or 1)) / n + 1e-12
        trust = np.clip((cov + prior) / (var_lift + prior), 0, 1)
        x = x + trust * lift
        judged = [row for row in all_rows if row.get("judged_probability")]
        lifts = np.array([_lift(row, name) for row in judged])
        first_u, first_v = _weights(judged, labelling["judged_expansions"], "judged_probability")
        factor = trust * u[is_judged].sum() / u.sum()
        mean_score += factor * np.average(lifts, weights=first_u)
        noise = factor**2 * _moments(lifts, lifts, first_v)[0] * first_v.sum() / first_u.sum() ** 2
    r = y - x
    if not v.any():
        return np.clip(mean_score + np.average(r, weights=u), 0, 1), noise, 0
    var_r, var_x, cov = _moments(r, x, v)
    doubt = max(np.average(x * (1 - x), weights=v), 0)
    slope = np.clip(cov / max(var_x + 4 * max(var_r, doubt) / n, 1e-8), -1, 1)
    share = mean_score + np.average(r, weights=u) + slope * (mean_score - np.average(x, weights=u))
    seen = np.cov(r - slope * x, aweights=v, bias=True) * n / (n - 2)
    foreseen = min(1 + slope, 1) * doubt
    scatter = seen + max(foreseen - seen, 0) * 20 / (20 + n * foreseen)
    mistake = (v @ (x * (1 - x))) / (u @ (x * (1 - x))) / u.sum()
    variance = scatter * v.sum() / u.sum() ** 2 + 0.75 * mistake**2 + (1 + slope) ** 2 * noise
    return np.clip(share, 0, 1), variance, mistake
