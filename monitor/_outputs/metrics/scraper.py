"""The streams' metrics. They are built from snapshots, so that series which end disappear."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from math import isnan
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Metric,
)
from prometheus_client.exposition import choose_encoder

from monitor._base import clock as clock
from monitor._base.logs import printable
from monitor._config.fleet import Broken
from monitor._data.alerts import Alert, Incident
from monitor._data.answers import LabelOutcome, ReviewOutcome
from monitor._data.evidence import EVIDENCE
from monitor._data.faults import Reason
from monitor._data.figures import Figures, MethodFigures
from monitor._data.names import assigned
from monitor._data.rows import WHOLE
from monitor._model.methods import AUDITED
from monitor._outputs import wording
from monitor._outputs.metrics.catalogue import FAMILIES, FIGURES, SCORED
from monitor._outputs.metrics.segments import SegmentSeries, period_shares, unanswered_parts
from monitor._outputs.pages import health
from monitor._outputs.pages.findings import Finding, worst_by_question
from monitor._outputs.pages.sections import busiest
from monitor._stream.snapshot import Snapshot

_QUALITY = ("period_precision_ratio", "period_recall_ratio", "period_missed")


class Families(dict[str, Metric]):
    def __missing__(self, name: str) -> Metric:
        family = FAMILIES[name]
        self[name] = Metric(f"prevalence_{name}".removesuffix("_total"), family.help, family.kind)
        return self[name]

    def collect(self) -> Iterable[Metric]:
        return self.values()


class _Labelled:
    """The daemon's own metrics, with each stream's ``metric_labels`` on those about it."""

    def __init__(self, registry: CollectorRegistry, labels: Mapping[str, Mapping[str, str]]):
        self._registry = registry
        self._labels = labels

    def collect(self) -> Iterable[Metric]:
        for family in self._registry.collect():
            for sample in family.samples:
                sample.labels.update(self._labels.get(sample.labels.get("stream", ""), {}))
            yield family


class Scraper:
    """It is used by one thread at a time."""

    def __init__(self, instruments: CollectorRegistry) -> None:
        self._instruments = instruments
        self._started = clock.SYSTEM.now()
        self._kept: dict[str, tuple[Any, SegmentSeries]] = {}

    def page(
        self, snapshots: list[Snapshot], accept: str, broken: Sequence[Broken] = ()
    ) -> tuple[list[bytes], str]:
        """Its parts, most of which are shared with other scrapes, and its content type."""
        families = Families()
        now = clock.SYSTEM.now()
        kept = {}
        for snapshot in snapshots:
            plan = snapshot.plan
            results = snapshot.results
            focus = health.focus_of(snapshot, now)
            window = focus.window
            key = (results, window, sum(until > now for _, until in results.held))
            if (cached := self._kept.pop(plan.name, None)) is None or cached[0] != key:
                cached = None  # so that the old text is freed first
                segments = SegmentSeries(plan, results, window, focus.all_alerts)
                cached = key, segments
            kept[plan.name] = cached
            series = _StreamSeries(families, snapshot)
            series.flow(now - (snapshot.counters.last_record or self._started))
            series.alerts(focus.all_alerts)
            series.incidents(focus.incidents.values())
            series.periods()
            series.reviewers()
            series.findings(health.live(snapshot, focus, now))
            if window:
                series.window(window)
        self._kept = kept
        for each in broken:
            named = {"stream": printable(each.stream), "file": printable(str(each.file))}
            families["stream_broken"].add_sample(
                "prevalence_stream_broken", {**named, **each.metric_labels}, 1
            )
        labels = {x.plan.name: x.plan.config.metric_labels for x in snapshots}
        instruments = _Labelled(self._instruments, labels)
        encode, content_type = choose_encoder(accept)
        end = b"# EOF\n" if "openmetrics" in content_type else b""
        parts = [encode(source).removesuffix(end) for source in (instruments, families)]
        for name, family in FAMILIES.items():
            if blocks := [
                block for _, cached in kept.values() for block in cached.text.get(name, ())
            ]:
                full = f"prevalence_segment_{name.removesuffix('_total') if end else name}"
                parts += [
                    f"# HELP {full} {family.help}\n# TYPE {full} {family.kind}\n".encode(),
                    *blocks,
                ]
        return [*parts, end], content_type


class _StreamSeries:
    """Those of the whole stream."""

    def __init__(self, families: Families, snapshot: Snapshot) -> None:
        self._families = families
        self._snapshot = snapshot
        self._results = snapshot.results
        self._classes = snapshot.plan.model.classes

    def _add(self, name: str, value: float, *labels: str) -> None:
        if not isnan(value):
            named = dict(
                zip(FAMILIES[name].labels, (self._snapshot.plan.name, *labels), strict=True)
            )
            named |= self._snapshot.plan.config.metric_labels
            self._families[name].add_sample(f"prevalence_{name}", named, value)

    def _by_class(self, name: str, values: Iterable[float], *labels: str) -> None:
        for class_name, value in zip(self._classes, values, strict=False):
            self._add(name, value, *labels, class_name)

    def _figures(self, prefix: str, estimate: MethodFigures, label: str) -> None:
        bounds = () if estimate.bounds is None else estimate.bounds[WHOLE].T
        for name, values in zip(FIGURES, (estimate.shares[WHOLE], *bounds), strict=False):
            self._by_class(prefix + name, values, label)

    def flow(self, silence: int) -> None:
        snapshot = self._snapshot
        counters = self._snapshot.counters
        late = counters.late if snapshot.plan.config.has_windows else 0
        self._add("records_total", counters.accepted - late)
        rejected = counters.rejected + Counter({Reason.LATE.value: late})
        for reason in Reason:
            self._add("rejected_records_total", rejected[reason.value], reason.value)
        if snapshot.plan.config.periods:
            self._add("late_counted_records_total", late)
        if snapshot.plan.config.segment_by:
            self._add("overflow_records_total", counters.overflowed)
        self._add("source_connected", snapshot.connected)
        self._add("state_writable", snapshot.problem is None)
        self._add("duplicates_total", counters.duplicates)
        if snapshot.plan.config.unique_ids:
            self._add("repeated_records_total", counters.repeated)
        if snapshot.sink:
            self._add("sink_writable", snapshot.sink.problem is None)
            self._add("sink_backlog_windows", snapshot.sink.backlog)
        self._add("resets_total", counters.resets)
        for fingerprint in {version.model.fingerprint for version in snapshot.plan.configured}:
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
            self._add(
                "audit_biased", self._results.audit_biased or bool(self._results.label_doubts)
            )
            for outcome in LabelOutcome:
                self._add("labels_total", counters.labels.get(outcome, 0), outcome.value)
        self._add("decision_rule_differs", snapshot.rule_differs)
        self._add("silent", snapshot.is_too_long(silence))
        self._add("stalled", snapshot.is_stalled)
        if snapshot.plan.config.source.type == "file":
            self._add("source_gaps_total", counters.gaps)
        self._add("primary_info", 1, self._results.primary)
        self._by_class("baseline_ratio", self._results.baseline or ())
        if counters.last_record is not None:
            self._add("last_record_timestamp_seconds", counters.last_record / clock.SECOND)
        if snapshot.lag is not None:
            self._add("lag_seconds", snapshot.lag)
        if window := self._results.window:
            self._add("window_end_timestamp_seconds", window.end_time / clock.SECOND)

    def alerts(self, shown: list[Alert]) -> None:
        """Add the alerts' series, which exist from the start."""
        results = self._results
        series = dict(self._results.alert_series)
        for name in (kind.name for kind in SCORED):
            testable = "wmm" in self._snapshot.plan.methods
            if window := results.window:
                testable = not isnan(window.scores[name][WHOLE])
            self._add(f"{name}_testable", testable)
            series[name] = series.get(name, []) if testable else []
        totals = {(kind, *about): 0 for kind, each in series.items() for about in each}
        for ((_, kind, name, direction), segment, method), total in results.alert_totals.items():
            if not segment:
                totals[kind, method, name, direction] = total
        firing = {(a.subject.kind, a.method, *a.subject[2:]) for a in shown if not a.segment}
        for key, total in (dict.fromkeys(firing, 0) | totals).items():
            self._add("alert", key in firing, *key)
            self._add("alerts_total", total, *key)

    def incidents(self, incidents: Iterable[Incident]) -> None:
        plan = self._snapshot.plan
        for incident in incidents:
            self._add(
                "incident_start_timestamp_seconds",
                incident.start.time / clock.SECOND,
                incident.kind,
                incident.class_name,
                incident.direction,
                assigned(plan.named(incident.segment)),
                wording.first_segments(incident, plan),
                incident.version,
                incident.sign,
            )
            for figure, value in incident.now.known().items() if incident.now else ():
                self._add("incident_ratio", value, incident.kind, figure)
            if incident.then:
                self._add("incident_ratio", incident.then.estimate, incident.kind, "then")

    def findings(self, findings: list[Finding]) -> None:
        for question, finding in worst_by_question(findings).items():
            self._add(
                "verdict", int(finding.entry.tone), question, finding.name, finding.entry.title
            )

    def periods(self) -> None:
        reader = self._results.periods
        for kind, figures in reader.latest.items() if reader else ():
            period = figures.period
            assert period
            self._add("period_end_timestamp_seconds", figures.end_time / clock.SECOND, kind)
            self._add("period_records", figures.records[WHOLE], kind)
            self._add("period_labels", round(period.labels[WHOLE]), kind)
            self._add("period_evidence_info", 1, kind, EVIDENCE[figures.evidence[WHOLE]])
            if period.skipped is not None:
                for how, count in zip(("unsure", "gone"), period.skipped[WHOLE], strict=True):
                    self._add("period_skipped_records", round(count), kind, how)
            if period.quality is not None:
                pairs = zip(figures.classes, period.quality[WHOLE].tolist(), strict=True)
                for name, triples in compress(pairs, period.has_quality[WHOLE]):
                    self._quality(triples, kind, name)
            if period.skips and not isnan(period.skips.part[WHOLE]):
                self._add("period_skips_matter", period.skips_matter(WHOLE), kind)
            for name, values in zip(
                FIGURES, period_shares(figures, WHOLE, self._classes), strict=True
            ):
                self._by_class(f"period_{name}", values, kind)

    def _quality(self, triples: list[list[float]], kind: str, class_name: str) -> None:
        for family, triple in zip(_QUALITY, triples, strict=True):
            for figure, value in zip(("estimate", "lower", "upper"), triple, strict=True):
                if not isnan(triple[0]):
                    self._add(family, value, kind, class_name, figure)

    def reviewers(self) -> None:
        if not self._snapshot.plan.model.has_reference:
            self._add("refit_ready", self._snapshot.can_refit)
        for name, reviewer in busiest(self._snapshot.reviewers).items():
            if reviewer.backlog is not None:
                self._add("reviewer_backlog_records", reviewer.backlog, name)
            skips = {"unsure": reviewer.unsure, "gone": reviewer.gone}
            for answer, count in {"class": reviewer.answers - sum(skips.values()), **skips}.items():
                self._add("reviewer_answers", count, name, answer)
            for class_name, triple in reviewer.error_rates.items():
                for family, value in zip(("", "_lower", "_upper"), triple, strict=True):
                    self._add(f"reviewer_error{family}_ratio", value, name, class_name)

    def window(self, window: Figures) -> None:
        config = self._snapshot.plan.config
        records = window.records[WHOLE]
        self._add("window_records", records)
        self._add("window_coverage_ratio", window.covers[WHOLE])
        self._add("window_rejected_records", window.rejected)
        self._add("rejections_matter", window.rejections_matter())
        self._add("evidence_info", 1, EVIDENCE[window.evidence[WHOLE]])
        for name, evidence in window.evidence_by_class(WHOLE).items():
            self._add("class_evidence_info", 1, name, evidence)
        if config.weight_by:
            self._add("window_weight", window.weight[WHOLE])
        if (unanswered := unanswered_parts(window, config)) is not None:
            self._add("unanswered_ratio", unanswered[WHOLE])
        for kind, scores in window.scores.items():
            self._add(f"{kind}_score", scores[WHOLE])
        for version in window.versions:
            self._add("version_traffic_ratio", version.traffic, version.name)
            self._figures("version_", version.estimate, version.name)
        audited = window.estimates.get(AUDITED)
        for key, estimate in window.estimates.items():
            if audited and key != AUDITED:
                self._by_class(
                    "audit_gap_ratio", estimate.shares[WHOLE] - audited.shares[WHOLE], key
                )
            self._add("method_records", estimate.records[WHOLE], key)
            self._figures("", estimate, key)
        if window.primary_of(WHOLE):
            self._by_class("trend_ratio", (mean for mean, _ in self._results.trend))
            self._by_class("stddev_ratio", (spread for _, spread in self._results.trend))
