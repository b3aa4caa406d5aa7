"""What ``check`` says that a review budget buys."""

from collections.abc import Sequence
from math import inf

import numpy as np
from scipy.special import ndtri

from monitor._alerts.sensitivity import Traffic
from monitor._base.clock import DAY
from monitor._base.logs import printable
from monitor._base.shares import share_text
from monitor._config.stream import AuditConfig
from monitor._data.answers import ReviewerFigures
from monitor._labels.outlook import USUAL_ERRORS, ErrorRates, Precision
from monitor._outputs.terminal.text_table import table_text
from monitor._plan.plan import Plan

_DAYS = {"day": 1, "week": 7, "month": 30}
_ERROR_RATES = (0.05, 0.15, 0.3)
_POWER = 0.8


def print_budget(
    plan: Plan,
    audit: AuditConfig,
    traffic: Traffic,
    wanted: float | None,
    reviewers: Sequence[ReviewerFigures],
) -> None:
    """Say it for the rarest class of any problem."""
    precision = Precision.of(plan, traffic.mix)
    subject = f"{share_text(precision.share)} of {precision.name!r} by count"
    if not precision.model.has_reference:
        subject += " (set with --mix), if the scores are no help,"
    length = audit.per.amount * (1 if audit.per.is_time else traffic.gap or 0)
    kinds = plan.config.periods or _DAYS
    periods = {f"a {period}": _DAYS[period] * DAY / length for period in kinds if length}
    periods = periods or {f"each {audit.per}": 1}
    period = "a week" if "a week" in periods else next(iter(periods))
    records = length / traffic.gap if traffic.gap else inf
    if audit.gold_budget:
        print(printable(f"  For {period}, {subject} is known to ± these points, by how often"))
        print(
            f"  the fallible reviewers err. The first row is this config's, for each {audit.per}."
        )
        measured = precision.measured(list(reviewers))
        reach = _print_splits(audit, precision, measured, periods[period], records)
        errors = measured or USUAL_ERRORS
        at = "As measured" if measured else f"At {errors.of_class:.0%}"
        print(f"  {at}, {_change_text(precision, reach, period)}")
        if wanted:
            needed = (precision.reach_with_verdicts(inf, periods[period], errors) / wanted) ** 2
            goal = f"±{size_text(wanted)} needs over {needed:,.0f} gold labels"
            print(f"  {at}, {goal} for each {audit.per}.")
    elif audit.review:
        budget = audit.review.budget
        print(printable(f"  With {budget:,} labels for each {audit.per}, {subject} is known to:"))
        for each, times in periods.items():
            reach = precision.reach(times * budget)
            needed = budget * (reach / (wanted or reach / 2)) ** 2
            advice = (
                "a label for every record" if needed > records else f"a budget of {needed:,.0f}"
            )
            known = f"±{size_text(reach)} points for {each}"
            print(f"    {known}; ±{size_text(wanted or reach / 2)} needs {advice}")
        print(f"  So {_change_text(precision, precision.reach(periods[period] * budget), period)}")
    if audit.gold_budget and all(role.gold for role in audit.reviewers.values()):
        print("  No fallible reviewer is listed. The gold list is empty until some have answered.")
    if audit.reviewers and not audit.gold_budget:
        print("  No reviewer has a budget, so gold labels must be your own random sample.")


def _change_text(precision: Precision, reach: float, period: str) -> str:
    """The two periods' errors are independent, so their difference has twice the variance."""
    change = np.sqrt(2) * reach * (1 + ndtri(_POWER) / precision.z)
    size = f"{size_text(change)} points"
    return f"a change of {size} from {period} to the next shows four times in five."


def _print_splits(
    audit: AuditConfig,
    precision: Precision,
    measured: ErrorRates | None,
    times: float,
    records: float,
) -> float:
    """For a period of this many ``times`` the budgets' span. It gives this config's own reach."""

    def reach(verdicts: float, labels: int, errors: ErrorRates) -> float:
        judged = times * verdicts if verdicts < records else inf
        return precision.reach_with_verdicts(judged, times * labels, errors)

    columns = {"measured": measured} if measured else {}
    columns |= {f"{rate:.0%}": ErrorRates(rate, rate) for rate in _ERROR_RATES}
    verdicts = audit.review.budget if audit.review else inf
    labels = audit.gold_budget
    splits = dict.fromkeys([(verdicts, labels), (2 * verdicts, labels), (verdicts, 2 * labels)])
    rows = [
        [
            f"{'all' if n == inf else format(n, ',')} and {m:,}",
            *(size_text(reach(n, m, errors)) for errors in columns.values()),
        ]
        for n, m in splits
    ]
    rows.append(
        [f"none and {labels:,}", *[size_text(precision.reach(times * labels))] * len(columns)]
    )
    print(table_text(["verdicts and gold labels", *columns], rows))
    if measured:
        rates = f"{share_text(measured.of_class)} of {precision.name!r}"
        print(
            printable(
                f"  They err on {rates}, and on {share_text(measured.of_others)} of the rest."
            )
        )
    return reach(verdicts, labels, measured or USUAL_ERRORS)


def size_text(move: float) -> str:
    return "-" if np.isnan(move) else "never" if np.isinf(move) else f"{100 * move:.3g}"
