"""A period's shares by the formulas of docs/statistics.md, in its symbols.

It checks the engine, so it shares no code with it, and works on rows where the engine has sums.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from mlquantify.typing import Floats


class AuditRow(NamedTuple):
    """A label row, for one set of classes that exclude each other."""

    day: str
    amount: float
    scores: Mapping[str, float]
    label: str | None
    audit_probability: float | None
    judged_probability: float | None
    votes: Mapping[str, float]


class _Share(NamedTuple):
    share: float
    variance: float
    mistake: float


def by_formula(
    rows: Iterable[AuditRow],
    factors: Mapping[str, Any],
    mean_scores: Mapping[str, float],
    confidence: float,
) -> dict[str, tuple[float, float, float]]:
    """Each class's share and its bounds. ``factors`` is the whole stream's ``labelling``."""
    rows = [row for row in rows if row.day in factors["expansions"]]
    found = {name: _of_class(rows, factors, name, m) for name, m in mean_scores.items()}
    total = sum(x.share for x in found.values())
    z = float(ndtri(0.5 + confidence / 2))
    return {name: _with_bounds(x._replace(share=x.share / total), z) for name, x in found.items()}


def _with_bounds(estimate: _Share, z: float) -> tuple[float, float, float]:
    share, variance, mistake = estimate
    growth = variance * (1 - 2 * share) / (share * (1 - share) + mistake + 1e-100)

    def excess(t: float) -> float:
        return (t - share) ** 2 - z**2 * (variance + growth * (t - share))

    def bound(end: float) -> float:
        if not variance:
            return share
        return end if excess(end) <= 0 else float(brentq(excess, share, end))

    return share, bound(0), bound(1)


def _weights(
    rows: Sequence[AuditRow], expansions: Mapping[str, float], chance: str
) -> tuple[Floats, Floats]:
    """u and v."""
    amount = np.array([row.amount for row in rows])
    w = np.array([expansions[row.day] / getattr(row, chance) for row in rows])
    return amount * w, amount**2 * w * np.maximum(w - 1, 0)


def _score(row: AuditRow, name: str, lines: Mapping[str, Any]) -> float:
    offset, slope = lines.get(row.day, {}).get(name, (0, 0))
    return float(row.scores[name] * (1 + slope) + offset)


def _lift(row: AuditRow, name: str) -> float:
    if not (voters := sum(row.votes.values())):
        return 0.0
    scores = row.scores
    floor = 0.05 / len(scores) if max(scores.values()) >= 1 else 0.0001
    odds = {c: (x + floor) * 20 ** (row.votes[c] / voters) for c, x in scores.items()}
    return float(odds[name] / sum(odds.values()) - scores[name])


def _moments(a: Floats, b: Floats, v: Floats) -> tuple[float, float, float]:
    """The variance of each and their covariance, or zeros where everything was labelled."""
    matrix = np.cov(a, b, aweights=v, bias=True) if v.any() else np.zeros((2, 2))
    return matrix[0, 0], matrix[1, 1], matrix[0, 1]


def _of_class(every: list[AuditRow], factors: Mapping[str, Any], name: str, m: float) -> _Share:
    rows = [row for row in every if row.label and row.audit_probability]
    n = len(rows)
    u, v = _weights(rows, factors["expansions"], "audit_probability")
    x = np.array([_score(row, name, factors.get("lines", {})) for row in rows])
    y = np.array([row.label == name for row in rows])
    noise = 0.0
    is_judged = np.array([bool(row.judged_probability) for row in rows])
    if is_judged.any():
        lift = np.array([_lift(row, name) for row in rows])
        var_r, var_lift, cov = _moments(y - x, lift, v)
        p = 4 * max(var_r, v @ (x * (1 - x)) / (v.sum() or 1)) / n + 1e-12
        trust = np.clip((cov + p) / (var_lift + p), 0, 1)
        x = x + trust * lift
        judged = [row for row in every if row.judged_probability]
        lifts = np.array([_lift(row, name) for row in judged])
        first_u, first_v = _weights(judged, factors["judged_expansions"], "judged_probability")
        factor = trust * u[is_judged].sum() / u.sum()
        m += factor * np.average(lifts, weights=first_u)
        noise = factor**2 * _moments(lifts, lifts, first_v)[0] * first_v.sum() / first_u.sum() ** 2
    r = y - x
    if not v.any():
        return _Share(np.clip(m + np.average(r, weights=u), 0, 1), noise, 0)
    var_r, var_x, cov = _moments(r, x, v)
    d = max(np.average(x * (1 - x), weights=v), 0)
    slope = np.clip(cov / max(var_x + 4 * max(var_r, d) / n, 1e-8), -1, 1)
    share = m + np.average(r, weights=u) + slope * (m - np.average(x, weights=u))
    seen = np.cov(r - slope * x, aweights=v, bias=True) * n / (n - 2)
    foreseen = min(1 + slope, 1) * d
    scatter = seen + max(foreseen - seen, 0) * 20 / (20 + n * foreseen)
    mistake = (v @ (x * (1 - x))) / (u @ (x * (1 - x)) or 1) / u.sum()
    variance = scatter * v.sum() / u.sum() ** 2 + 0.75 * mistake**2 + (1 + slope) ** 2 * noise
    return _Share(np.clip(share, 0, 1), variance, mistake)
