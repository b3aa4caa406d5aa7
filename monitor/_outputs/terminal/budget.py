"""What ``check`` says that a review budget buys."""

from math import inf

import numpy as np
from scipy.special import ndtri

from monitor._alerts.sensitivity import Traffic
from monitor._base.clock import DAY
from monitor._base.logs import printable
from monitor._base.shares import share_text
from monitor._config.stream import AuditConfig
from monitor._labels import gold
from monitor._labels.sample import even_part
from monitor._model.precision import ScoreCurves
from monitor._outputs.terminal.text_table import table_text
from monitor._plan.plan import Plan

_DAYS = {"day": 1, "week": 7, "month": 30}
_ERROR_RATES = (0.05, 0.15, 0.3)


def print_budget(plan: Plan, audit: AuditConfig, traffic: Traffic, wanted: float | None) -> None:
    """Say it for the rarest class of any problem."""
    mixes = plan.index.chances(traffic.mix)
    problem, c = divmod(int(mixes.argmin()), plan.index.k)
    model = plan.model.problems[problem]
    mix = mixes[problem]
    subject = f"{share_text(mix[c])} of {model.classes[c]!r} by count"
    if not model.has_reference:
        subject += " (set with --mix), if the scores are no help,"
    length = audit.per.amount * (1 if audit.per.is_time else traffic.gap or 0)
    kinds = plan.config.periods or _DAYS
    periods = {f"a {period}": _DAYS[period] * DAY / length for period in kinds if length}
    periods = periods or {f"each {audit.per}": 1}
    records = length / traffic.gap if traffic.gap else inf
    curves = ScoreCurves.of(model, mix, c)
    even = even_part(mix)
    z = float(ndtri(0.5 + plan.config.confidence / 2))
    if audit.gold_budget:
        period = "a week" if "a week" in periods else next(iter(periods))
        print(printable(f"  For {period}, {subject} is known to ± these points, by how often"))
        print(
            f"  the fallible reviewers err. The first row is this config's, for each {audit.per}."
        )
        _print_splits(audit, curves, even, z / periods[period] ** 0.5, records)
    elif audit.review:
        budget = audit.review.budget
        print(printable(f"  With {budget:,} labels for each {audit.per}, {subject} is known to:"))
        for period, times in periods.items():
            reach = z * np.sqrt(curves.label_variance(even) / (times * budget))
            goal = wanted or reach / 2
            needed = budget * (reach / goal) ** 2
            advice = (
                "a label for every record" if needed > records else f"a budget of {needed:,.0f}"
            )
            known = f"±{size_text(reach)} points for {period}"
            print(f"    {known}; ±{size_text(goal)} needs {advice}")
    if audit.gold_budget and all(role.gold for role in audit.reviewers.values()):
        print("  No fallible reviewer is listed. The gold list is empty until some have answered.")
    if audit.reviewers and not audit.gold_budget:
        print("  No reviewer has a budget, so gold labels must be your own random sample.")
    if audit.gold_budget and wanted:
        after, _ = curves.judged(_ERROR_RATES[1])
        needed = after.label_variance(gold.EVEN_PART) * (z / wanted) ** 2 / periods[period]
        goal = f"±{size_text(wanted)} needs over {needed:,.0f} gold labels"
        print(f"  At {_ERROR_RATES[1]:.0%}, {goal} for each {audit.per}.")


def _print_splits(
    audit: AuditConfig, curves: ScoreCurves, even: float, scale: float, records: float
) -> None:
    """``scale`` turns a standard error for one ``per`` into the half width for the period."""

    def reach(verdicts: float, labels: int, errs: float) -> float:
        after, settled = curves.judged(errs)
        variance = after.label_variance(gold.EVEN_PART) / labels
        if verdicts < records:
            variance += curves.label_variance(even, settled) / verdicts
        return float(scale * variance**0.5)

    verdicts = audit.review.budget if audit.review else inf
    labels = audit.gold_budget
    splits = dict.fromkeys([(verdicts, labels), (2 * verdicts, labels), (verdicts, 2 * labels)])
    rows = [
        [
            f"{'all' if n == inf else format(n, ',')} and {m:,}",
            *(size_text(reach(n, m, errs)) for errs in _ERROR_RATES),
        ]
        for n, m in splits
    ]
    alone = size_text(scale * (curves.label_variance(even) / labels) ** 0.5)
    rows.append([f"none and {labels:,}", *[alone] * len(_ERROR_RATES)])
    print(table_text(["verdicts and gold labels", *(f"{x:.0%}" for x in _ERROR_RATES)], rows))


def size_text(move: float) -> str:
    return "-" if np.isnan(move) else "never" if np.isinf(move) else f"{100 * move:.3g}"
