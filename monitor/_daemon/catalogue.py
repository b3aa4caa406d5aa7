"""Every metric family, with its labels and its meaning."""

from typing import Literal, NamedTuple


class Family(NamedTuple):
    kind: Literal["gauge", "counter"]
    labels: tuple[str, ...]
    help: str
    per_segment: bool = False
    """Whether there is also a ``prevalence_segment_`` family, with the segment's fields."""


_ESTIMATE = ("stream", "method", "class")
_ALERT = ("stream", "kind", "method", "class", "direction")
_CLASS = ("stream", "class")
_STREAM = ("stream",)

FAMILIES = {
    "estimate_ratio": Family(
        "gauge", _ESTIMATE, "Estimated share of the class in the latest window.", True
    ),
    "lower_ratio": Family("gauge", _ESTIMATE, "Lower end of the interval for the share.", True),
    "upper_ratio": Family("gauge", _ESTIMATE, "Upper end of the interval for the share.", True),
    "baseline_ratio": Family("gauge", _CLASS, "Share that shift alerts compare with.", True),
    "alert": Family("gauge", _ALERT, "1 while the alert is firing.", True),
    "alerts_total": Family("counter", _ALERT, "Times that the alert has fired.", True),
    "misfit_score": Family(
        "gauge", _STREAM, "How badly the best mix fits the scores; above 1 is a misfit.", True
    ),
    "misfit_testable": Family(
        "gauge", _STREAM, "0 where misfit cannot be tested, as with hard predictions alone."
    ),
    "primary_info": Family(
        "gauge", ("stream", "method"), "The method that drives alerts and dashboards."
    ),
    "trend_ratio": Family("gauge", _CLASS, "Exponentially weighted mean of the primary estimate."),
    "stddev_ratio": Family(
        "gauge", _CLASS, "Exponentially weighted standard deviation of the primary estimate."
    ),
    "lag_seconds": Family("gauge", _STREAM, "Smoothed delay from event time to processing."),
    "window_records": Family("gauge", _STREAM, "Records in the latest window.", True),
    "method_records": Family(
        "gauge", ("stream", "method"), "Records in the latest window that the method could use."
    ),
    "window_end_timestamp_seconds": Family(
        "gauge", _STREAM, "Event time at the end of the latest window."
    ),
    "last_record_timestamp_seconds": Family(
        "gauge", _STREAM, "Wall time at which a record was last accepted."
    ),
    "silent": Family("gauge", _STREAM, "1 if no record has been accepted for max_age."),
    "records_total": Family("counter", _STREAM, "Records accepted."),
    "rejected_records_total": Family("counter", ("stream", "reason"), "Records left out."),
    "overflow_records_total": Family(
        "counter", _STREAM, "Records counted under the segment __other__."
    ),
    "decision_rule_differs": Family(
        "gauge", _STREAM, "1 if pred follows another rule than in the reference."
    ),
    "source_connected": Family("gauge", _STREAM, "1 if the source can be read."),
}


def full_names() -> dict[str, Family]:
    names = {f"prevalence_{name}": family for name, family in FAMILIES.items()}
    return names | {f"prevalence_segment_{n}": f for n, f in FAMILIES.items() if f.per_segment}
