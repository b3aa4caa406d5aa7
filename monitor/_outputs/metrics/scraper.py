"""The streams' metrics. They are built from snapshots, so that series which end disappear."""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Metric,
)
from prometheus_client.exposition import choose_encoder

from monitor._base import clock as clock
from monitor._data.answers import LabelOutcome
from monitor._data.faults import Reason
from monitor._engine.estimate.estimates import Estimate
from monitor._engine.estimate.evidence import EVIDENCE
from monitor._engine.incidents.incident import Incident, assigned
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Window
from monitor._model.methods import AUDITED
from monitor._outputs.metrics.catalogue import FAMILIES, FIGURES, SCORED
from monitor._outputs.metrics.segments import SegmentSeries, period_figures
from monitor._outputs.pages import health
from monitor._outputs.pages.findings import Finding, verdicts
from monitor._outputs.pages.sections import busiest
from monitor._snapshot import Snapshot
from monitor._store.queue import ReviewOutcome

_QUALITY = {
    "precision": "period_precision_ratio",
    "recall": "period_recall_ratio",
    "missed": "period_missed",
}


class _Families(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        family = FAMILIES[name]
        self[name] = Metric(f"prevalence_{name}".removesuffix("_total"), family.help, family.kind)
        return self[name]

    def collect(self) -> Iterable[Metric]:
        return self.values()


class Scraper:
    """It is used by one thread at a time."""

    def __init__(self, own: CollectorRegistry) -> None:
        self._own = own
        self._started = clock.SYSTEM.now()
        self._kept: dict[str, tuple[Any, SegmentSeries]] = {}

    def page(self, snapshots: list[Snapshot], accept: str) -> tuple[list[bytes], str]:
        """Its parts, most of which are shared with other scrapes, and its content type."""
        families = _Families()
        now = clock.SYSTEM.now()
        kept = {}
        for snapshot in snapshots:
            plan = snapshot.plan
            results = snapshot.results
            scene = health.scene_of(snapshot, now)
            window = scene.window
            key = (results, window, sum(until > now for _, until in results.held))
            if (found := self._kept.pop(plan.name, None)) is None or found[0] != key:
                found = None  # so that the old text is freed first
                segments = SegmentSeries(plan, results, window, scene.all_alerts)
                found = key, segments
            kept[plan.name] = found
            series = _StreamSeries(families, snapshot)
            series.flow(now - (snapshot.counters.last_record or self._started))
            series.alerts(scene.all_alerts)
            series.incidents(scene.incidents.values())
            series.periods()
            series.reviewers()
            series.verdicts(health.live(snapshot, scene, now))
            if window:
                series.window(window)
        self._kept = kept
        encode, content_type = choose_encoder(accept)
        end = b"# EOF\n" if "openmetrics" in content_type else b""
        parts = [encode(source).removesuffix(end) for source in (self._own, families)]
        for name, family in FAMILIES.items():
            if blocks := [block for _, own in kept.values() for block in own.text.get(name, ())]:
                full = f"prevalence_segment_{name.removesuffix('_total') if end else name}"
                parts += [
                    f"# HELP {full} {family.help}\n# TYPE {full} {family.kind}\n".encode(),
                    *blocks,
                ]
        return [*parts, end], content_type


class _StreamSeries:
    """Those of the whole stream."""

    def __init__(self, families: _Families, snapshot: Snapshot) -> None:
        self._families = families
        self._snapshot = snapshot
        self._results = snapshot.results
        self._classes = snapshot.plan.model.classes

    def _add(self, name: str, value: float, *labels: str) -> None:
        if not isnan(value):
            named = dict(
                zip(FAMILIES[name].labels, (self._snapshot.plan.name, *labels), strict=True)
            )
            self._families[name].add_sample(f"prevalence_{name}", named, value)

    def _by_class(self, name: str, values: Iterable[float], *labels: str) -> None:
        for class_name, value in zip(self._classes, values, strict=False):
            self._add(name, value, *labels, class_name)

    def _figures(self, prefix: str, found: Estimate, label: str) -> None:
        bounds = () if found.bounds is None else found.bounds[WHOLE].T
        for name, values in zip(FIGURES, (found.shares[WHOLE], *bounds), strict=False):
            self._by_class(prefix + name, values if found.solved[WHOLE] else (), label)

    def flow(self, silence: int) -> None:
        snapshot = self._snapshot
        counters = self._snapshot.counters
        self._add("records_total", counters.accepted)
        for reason in Reason:
            self._add("rejected_records_total", counters.rejected.get(reason, 0), reason.value)
        if snapshot.plan.config.segment_by:
            self._add("overflow_records_total", snapshot.overflowed)
        self._add("source_connected", snapshot.connected)
        self._add("state_writable", snapshot.problem is None)
        self._add("duplicates_total", counters.duplicates)
        if snapshot.plan.config.unique_ids:
            self._add("repeated_records_total", counters.repeated)
        if snapshot.sink:
            self._add("sink_writable", snapshot.sink.problem is None)
            self._add("sink_backlog_windows", snapshot.sink.backlog)
        self._add("resets_total", counters.resets)
        own = list(snapshot.plan.versions.values())[: len(snapshot.plan.config.models) or 1]
        for fingerprint in {plan.model.fingerprint for plan in own}:
            self._add("model_info", 1, fingerprint)
        if snapshot.plan.config.audit and snapshot.plan.config.audit.review:
            self._add("review_backlog_records", counters.backlog)
            for fate in ReviewOutcome:
                self._add("review_records_total", counters.reviews[fate], fate.value)
        if snapshot.backlog is not None:
            self._add("source_lag_messages", snapshot.backlog)
        if snapshot.plan.config.source.type == "http":
            self._add("senders", snapshot.senders)
        if snapshot.plan.config.audit:
            self._add("audit_biased", self._results.audit_biased)
            for outcome in LabelOutcome:
                self._add("labels_total", counters.labels.get(outcome, 0), outcome.value)
        self._add("decision_rule_differs", snapshot.rule_differs)
        self._add("silent", silence > snapshot.plan.config.window.stale_after)
        self._add("stalled", snapshot.is_stalled)
        if snapshot.plan.config.source.type == "file":
            self._add("source_gaps_total", counters.gaps)
        self._add("primary_info", 1, self._results.primary)
        self._by_class("baseline_ratio", self._results.baseline or ())
        if counters.last_record is not None:
            self._add("last_record_timestamp_seconds", counters.last_record / clock.SECOND)
        if counters.lag is not None:
            self._add("lag_seconds", counters.lag)
        if window := self._results.window:
            self._add("window_end_timestamp_seconds", window.end_time / clock.SECOND)

    def alerts(self, shown: list[Alert]) -> None:
        """The series exist from the start."""
        results = self._results
        series = dict(self._results.alert_series)
        for name in (kind.name for kind in SCORED):
            testable = "wmm" in self._snapshot.plan.methods
            if window := results.window:
                testable = not isnan(window.scores[name][WHOLE])
            self._add(f"{name}_testable", testable)
            series[name] = series.get(name, []) if testable else []
        totals = {(kind, *about): 0 for kind, found in series.items() for about in found}
        for ((_, kind, name, direction), segment, method), total in results.alert_totals.items():
            if not segment:
                totals[kind, method, name, direction] = total
        firing = {(a.subject.kind, a.method, *a.subject[2:]) for a in shown if not a.segment}
        for key, total in (dict.fromkeys(firing, 0) | totals).items():
            self._add("alert", key in firing, *key)
            self._add("alerts_total", total, *key)

    def incidents(self, incidents: Iterable[Incident]) -> None:
        plan = self._snapshot.plan
        for found in incidents:
            self._add(
                "incident_start_timestamp_seconds",
                found.start.time / clock.SECOND,
                found.kind,
                found.class_name,
                found.direction,
                assigned(plan, found.segment),
                found.where(plan),
                found.version,
                found.sign,
            )
            for figure, value in found.now.known().items() if found.now else ():
                self._add("incident_ratio", value, found.kind, figure)
            if found.then:
                self._add("incident_ratio", found.then.estimate, found.kind, "then")

    def verdicts(self, findings: list[Finding]) -> None:
        for question, finding in verdicts(findings).items():
            self._add(
                "verdict", int(finding.entry.tone), question, finding.name, finding.entry.title
            )

    def periods(self) -> None:
        calendar = self._results.calendar
        plan = self._snapshot.plan
        for period in plan.config.periods:
            assert calendar
            if figure := calendar.first.latest_closed(period):
                (found,) = calendar.latest(period, only=())
                self._add("period_end_timestamp_seconds", figure.end_time / clock.SECOND, period)
                self._add("period_records", found["records"], period)
                self._add("period_labels", found["labels"], period)
                self._add("period_evidence_info", 1, period, found["evidence"])
                for kind, count in found.get("skipped", {}).items():
                    self._add("period_skipped_records", count, period, kind)
                self._quality(found.get("quality", {}), period)
                if "range" in found:
                    self._add("period_skips_matter", found["skips_matter"], period)
                for name, values in zip(FIGURES, period_figures(found, plan), strict=True):
                    self._by_class(f"period_{name}", values, period)

    def _quality(self, by_class: Mapping[str, Any], period: str) -> None:
        for name, found in by_class.items():
            for key, family in _QUALITY.items():
                for figure, value in zip(
                    ("estimate", "lower", "upper"), found[key] or (), strict=False
                ):
                    self._add(family, value, period, name, figure)

    def reviewers(self) -> None:
        if not self._snapshot.plan.model.has_reference:
            self._add("refit_ready", self._snapshot.can_refit)
        for name, found in busiest(self._snapshot.reviewers).items():
            if found["backlog"] is not None:
                self._add("reviewer_backlog_records", found["backlog"], name)
            answers = {"class": found["answers"] - sum(found["skipped"].values())}
            for answer, count in (answers | found["skipped"]).items():
                self._add("reviewer_answers", count, name, answer)
            for class_name, figures in found["error_rates"].items():
                for family, value in zip(("", "_lower", "_upper"), figures, strict=True):
                    self._add(f"reviewer_error{family}_ratio", value, name, class_name)

    def window(self, window: Window) -> None:
        config = self._snapshot.plan.config
        records = window.records[WHOLE]
        self._add("window_records", records)
        self._add("window_coverage_ratio", window.covers)
        self._add("window_rejected_records", window.rejected)
        self._add("rejections_matter", window.rejections_matter())
        self._add("evidence_info", 1, EVIDENCE[window.evidence[WHOLE]])
        for name, evidence in window.evidence_by_class(WHOLE).items():
            self._add("class_evidence_info", 1, name, evidence)
        if config.weight_by:
            self._add("window_weight", window.weight[WHOLE])
        if config.format == "openai" or window.unanswered[WHOLE]:
            self._add("unanswered_ratio", window.unanswered[WHOLE] / max(records, 1))
        for kind, scores in window.scores.items():
            self._add(f"{kind}_score", scores[WHOLE])
        for version, part, own in window.versions():
            self._add("version_traffic_ratio", part, version)
            self._figures("version_", own, version)
        audited = window.estimates.get(AUDITED)
        for key, estimate in window.estimates.items():
            if audited and key != AUDITED:
                self._by_class(
                    "audit_gap_ratio", estimate.shares[WHOLE] - audited.shares[WHOLE], key
                )
            self._add("method_records", window.method_records(key)[WHOLE], key)
            self._figures("", estimate, key)
        if window.primary_of(WHOLE):
            self._by_class("trend_ratio", (mean for mean, _ in self._results.trend))
            self._by_class("stddev_ratio", (spread for _, spread in self._results.trend))
