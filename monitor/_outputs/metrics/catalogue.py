"""Every metric family, with its labels and its meaning."""

from typing import Literal, NamedTuple

from monitor._alerts import KINDS


class Family(NamedTuple):
    kind: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str
    per_segment: bool = False
    """Whether there is also a ``prevalence_segment_`` family, with the segment's fields."""


_ESTIMATE = ("stream", "method", "class")
_ALERT = ("stream", "kind", "method", "class", "direction")
_CLASS = ("stream", "class")
_STREAM = ("stream",)
_VERSION = ("stream", "version", "class")
_PERIOD = ("stream", "period", "class")
_QUALITY = (*_PERIOD, "figure")
_REVIEWER = ("stream", "reviewer")
FIGURES = ("estimate_ratio", "lower_ratio", "upper_ratio")
SCORED = [kind for kind in KINDS if kind.score_help]

FAMILIES = {
    "estimate_ratio": Family(
        "gauge", _ESTIMATE, "Estimated share of the class in the latest window.", True
    ),
    "lower_ratio": Family("gauge", _ESTIMATE, "Lower end of the interval for the share.", True),
    "upper_ratio": Family("gauge", _ESTIMATE, "Upper end of the interval for the share.", True),
    "baseline_ratio": Family("gauge", _CLASS, "Share that shift alerts compare with.", True),
    "alert": Family("gauge", _ALERT, "1 while the alert is firing.", True),
    "alerts_total": Family("counter", _ALERT, "Times that the alert has fired.", True),
    "incident_start_timestamp_seconds": Family(
        "gauge",
        ("stream", "kind", "class", "direction", "segment", "where", "version", "sign"),
        "While an incident is open: the event time at which it began.",
    ),
    "incident_ratio": Family(
        "gauge",
        ("stream", "kind", "figure"),
        "The incident's estimate, lower, upper and baseline, and `then`, the estimate as it fired.",
    ),
    **{f"{k.name}_score": Family("gauge", _STREAM, str(k.score_help), True) for k in SCORED},
    **{
        f"{kind.name}_testable": Family(
            "gauge",
            _STREAM,
            f"0 where {kind.name} cannot be tested, as with hard predictions alone.",
        )
        for kind in SCORED
    },
    "verdict": Family(
        "gauge",
        ("stream", "question", "finding", "text"),
        (
            "The status page's answer for state, moved and trusted: 0 fine, 1 unknown, 2 a "
            "warning, 3 bad."
        ),
    ),
    "traffic_ratio": Family("gauge", _STREAM, "The segment's part of the latest window.", True),
    "primary_info": Family(
        "gauge", ("stream", "method"), "The method that drives alerts and dashboards."
    ),
    "evidence_info": Family(
        "gauge",
        ("stream", "evidence"),
        "What the primary estimate rests on: labels, scores, drifted, unchecked or uncorrected.",
    ),
    "class_evidence_info": Family(
        "gauge", (*_CLASS, "evidence"), "The same for each class of a multi-label stream."
    ),
    "trend_ratio": Family("gauge", _CLASS, "Exponentially weighted mean of the primary estimate."),
    "stddev_ratio": Family(
        "gauge", _CLASS, "Exponentially weighted standard deviation of the primary estimate."
    ),
    "lag_seconds": Family("gauge", _STREAM, "Smoothed delay from event time to processing."),
    "window_records": Family("gauge", _STREAM, "Records in the latest window.", True),
    "window_weight": Family("gauge", _STREAM, "The sum of weight_by in the latest window.", True),
    "window_coverage_ratio": Family(
        "gauge", _STREAM, "The part of the latest window's span in which the stream was counting."
    ),
    "window_rejected_records": Family(
        "gauge", _STREAM, "Records left out during the latest window."
    ),
    "rejections_matter": Family(
        "gauge", _STREAM, "1 if the rejected records could carry a share beyond its interval."
    ),
    "unanswered_ratio": Family(
        "gauge",
        _STREAM,
        "Share of the latest window for which a language model named no class.",
        True,
    ),
    "version_traffic_ratio": Family(
        "gauge", ("stream", "version"), "The model version's share of the latest window's records."
    ),
    "version_estimate_ratio": Family(
        "gauge", _VERSION, "Estimated share of the class among that version's records."
    ),
    "version_lower_ratio": Family("gauge", _VERSION, "Lower bound of the version's share."),
    "version_upper_ratio": Family("gauge", _VERSION, "Upper bound of the version's share."),
    "period_estimate_ratio": Family(
        "gauge", _PERIOD, "Estimated share of the class in the latest closed period.", True
    ),
    "period_lower_ratio": Family("gauge", _PERIOD, "Lower bound of the period's share.", True),
    "period_upper_ratio": Family("gauge", _PERIOD, "Upper bound of the period's share.", True),
    "period_records": Family("gauge", _PERIOD[:2], "Records in that period.", True),
    "period_labels": Family("gauge", _PERIOD[:2], "True labels for that period so far.", True),
    "period_end_timestamp_seconds": Family(
        "gauge", _PERIOD[:2], "When the latest closed period ended."
    ),
    "period_precision_ratio": Family(
        "gauge", _QUALITY, "The classifier's precision in that period: estimate, lower and upper."
    ),
    "period_recall_ratio": Family("gauge", _QUALITY, "The classifier's recall in that period."),
    "period_missed": Family(
        "gauge", _QUALITY, "The class's records, or amount, that the classifier missed."
    ),
    "period_evidence_info": Family(
        "gauge", ("stream", "period", "evidence"), "What that period's figure rests on."
    ),
    "period_skipped_records": Family(
        "gauge",
        ("stream", "period", "skipped"),
        "The period's records that were left unsure, or were gone.",
    ),
    "period_skips_matter": Family(
        "gauge",
        _PERIOD[:2],
        "1 if the skipped records could carry a share far beyond its interval.",
    ),
    "reviewer_backlog_records": Family("gauge", _REVIEWER, "Records in the reviewer's list."),
    "reviewer_answers": Family(
        "gauge", (*_REVIEWER, "answer"), "The reviewer's answers: a class, unsure or gone."
    ),
    "reviewer_error_ratio": Family(
        "gauge", (*_REVIEWER, "class"), "The part of that true class which the reviewer gets wrong."
    ),
    "reviewer_error_lower_ratio": Family(
        "gauge", (*_REVIEWER, "class"), "Lower bound of the reviewer's error."
    ),
    "reviewer_error_upper_ratio": Family(
        "gauge", (*_REVIEWER, "class"), "Upper bound of the reviewer's error."
    ),
    "refit_ready": Family(
        "gauge", _STREAM, "For a stream without a model: 1 once it has enough labels for one."
    ),
    "review_records_total": Family(
        "counter",
        ("stream", "outcome"),
        "Records chosen for review, labelled, and given up as unlabelled.",
    ),
    "review_backlog_records": Family("gauge", _STREAM, "Chosen records that wait for a label."),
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
    "stalled": Family("gauge", _STREAM, "1 if records keep coming, but no time window closes."),
    "source_gaps_total": Family(
        "counter",
        _STREAM,
        "Times that the source may have missed records, as when a followed file was lost.",
    ),
    "records_total": Family("counter", _STREAM, "Records that windows have counted."),
    "rejected_records_total": Family(
        "counter", ("stream", "reason"), "Records that windows have left out."
    ),
    "late_counted_records_total": Family(
        "counter", _STREAM, "Those of the late records that periods have counted."
    ),
    "overflow_records_total": Family(
        "counter", _STREAM, "Records counted under the segment __other__."
    ),
    "decision_rule_differs": Family(
        "gauge", _STREAM, "1 if pred follows another rule than in the reference."
    ),
    "source_connected": Family("gauge", _STREAM, "1 if the source can be read."),
    "source_lag_messages": Family("gauge", _STREAM, "Kafka messages that are still to be read."),
    "senders": Family("gauge", _STREAM, "Senders of tallies that event time waits for."),
    "duplicates_total": Family("counter", _STREAM, "Retries that were not counted again."),
    "repeated_records_total": Family(
        "counter", _STREAM, "With unique_ids, records that came again and were not counted again."
    ),
    "sink_writable": Family("gauge", _STREAM, "0 while the sink's tables cannot be written."),
    "sink_backlog_windows": Family("gauge", _STREAM, "Windows that wait to be written there."),
    "audit_gap_ratio": Family("gauge", _ESTIMATE, "The method's estimate, less the audited one."),
    "audit_biased": Family(
        "gauge", _STREAM, "1 if the labels do not look like the truth of a random sample."
    ),
    "labels_total": Family(
        "counter", ("stream", "outcome"), "True labels, by what became of them."
    ),
    "pooled_reference": Family(
        "gauge", _STREAM, "1 if the estimate rests on the whole stream's reference.", True
    ),
    "model_info": Family("gauge", ("stream", "fingerprint"), "Each model that the stream uses."),
    "resets_total": Family(
        "counter",
        _STREAM,
        "Times that the stream started afresh, after a change of its config.",
    ),
    "stream_broken": Family(
        "gauge",
        ("stream", "file"),
        "1 for an included stream that is broken. An unreadable file has an empty `stream`.",
    ),
    "state_writable": Family("gauge", _STREAM, "0 while the stream cannot store what it is sent."),
}
"""Those that are built anew for each scrape."""

OWN = {
    "build_info": Family("gauge", ("version", "python"), "The release that is running."),
    "config_last_reload_successful": Family("gauge", (), "0 if the last reload was refused."),
    "config_last_reload_success_timestamp_seconds": Family(
        "gauge", (), "Wall time at which the running config was loaded."
    ),
    "refused_requests_total": Family("counter", ("code",), "Requests that were turned down whole."),
    "refused_posts_total": Family(
        "counter", ("stream", "code"), "Posts of records or tallies that were turned down whole."
    ),
    "queue_bytes": Family("gauge", _STREAM, "Size of the requests that wait for the stream."),
    "queue_requests": Family("gauge", _STREAM, "Requests that wait for the stream."),
    "commit_seconds": Family("histogram", _STREAM, "Time to store a group of requests."),
    "solve_seconds": Family("histogram", _STREAM, "Time to solve the windows that a batch closed."),
    "behind": Family("gauge", _STREAM, "1 if the stream has had no idle moment for half a minute."),
    "errors_total": Family("counter", _STREAM, "Unexpected failures; the log has each."),
}
"""Those that the daemon keeps about itself."""

OF_UPDATE = {
    "update_success_timestamp_seconds": Family(
        "gauge", _STREAM, "Wall time at which `update` last did all its work."
    ),
    "update_through_timestamp_seconds": Family(
        "gauge", _STREAM, "The end of the last day that `update` has closed."
    ),
}
"""Those that only the file of ``update --metrics`` has."""

_SEGMENTS_ONLY = ("pooled_reference", "traffic_ratio")


def full_names() -> dict[str, Family]:
    names = {f"prevalence_{n}": f for n, f in FAMILIES.items() if n not in _SEGMENTS_ONLY}
    return names | {f"prevalence_segment_{n}": f for n, f in FAMILIES.items() if f.per_segment}
