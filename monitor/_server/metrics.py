"""The metrics. Those of streams are built from snapshots, so that series which end disappear."""

import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isnan
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.registry import Collector

from monitor import __version__
from monitor import _clock as clock
from monitor._config.stream import label_name
from monitor._engine.alerts.incidents import incidents
from monitor._engine.estimates import EVIDENCE
from monitor._engine.windows import Window
from monitor._model.methods import AUDITED
from monitor._records import Reason, SegmentKey
from monitor._server.catalogue import FAMILIES, OWN, SCORED, full_names
from monitor._snapshot import Snapshot
from monitor._store.join import LabelOutcome, ReviewOutcome

_KINDS = {"gauge": Gauge, "counter": Counter, "histogram": Histogram}
_FIGURES = ("estimate_ratio", "lower_ratio", "upper_ratio")
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5)


@dataclass(frozen=True)
class StreamInstruments:
    commit: Histogram
    solve: Histogram
    errors: Counter
    queue_bytes: Gauge
    queue_requests: Gauge


class Instruments:
    def __init__(self) -> None:
        disable_created_metrics()
        self.registry, self._own = CollectorRegistry(), dict[str, Any]()
        ProcessCollector(registry=self.registry)
        for name, family in OWN.items():
            extra: Any = {"buckets": _BUCKETS} if family.kind == "histogram" else {}
            self._own[name] = _KINDS[family.kind](
                f"prevalence_{name}", family.help, family.labels, registry=self.registry, **extra
            )
        self._own["build_info"].labels(__version__, platform.python_version()).set(1)
        self.reloaded(True)

    def reloaded(self, success: bool) -> None:
        self._own["config_last_reload_successful"].set(success)
        if success:
            self._own["config_last_reload_success_timestamp_seconds"].set_to_current_time()

    def refused(self, status: int) -> None:
        self._own["refused_requests_total"].labels(str(status)).inc()

    def of_stream(self, name: str) -> StreamInstruments:
        own = ("commit_seconds", "solve_seconds", "errors_total", "queue_bytes", "queue_requests")
        return StreamInstruments(*(self._own[key].labels(name) for key in own))

    def forget(self, stream: str) -> None:
        for name, family in OWN.items():
            if family.labels == ("stream",):
                with suppress(KeyError):
                    self._own[name].remove(stream)


class _Scrape:
    """The families of one scrape."""

    def __init__(self) -> None:
        self.families = {
            name: Metric(name.removesuffix("_total"), family.help, family.kind)
            for name, family in full_names().items()
        }

    def add(
        self, name: str, value: float, *labels: str, segment: dict[str, str] | None = None
    ) -> None:
        named = dict(zip(FAMILIES[name].labels, labels, strict=True))
        if segment and "period" in named and "period" in segment:
            segment = {"segment_period" if k == "period" else k: v for k, v in segment.items()}
        full = f"prevalence_segment_{name}" if segment else f"prevalence_{name}"
        self.families[full].add_sample(full, named | segment if segment else named, value)


class StreamCollector(Collector):
    def __init__(self, snapshots: Callable[[], Iterable[Snapshot]]) -> None:
        self._snapshots, self._started = snapshots, clock.now()

    def describe(self) -> Iterator[Metric]:
        yield from _Scrape().families.values()

    def collect(self) -> Iterator[Metric]:
        page, now = _Scrape(), clock.now()
        for snapshot in self._snapshots():
            series = _StreamSeries(page, snapshot)
            series.flow(now - (snapshot.counters.last_record or self._started))
            series.alerts(now)
            series.periods()
            if window := snapshot.window(now):
                series.window(window)
        yield from (family for family in page.families.values() if family.samples)


class _StreamSeries:
    def __init__(self, page: _Scrape, snapshot: Snapshot) -> None:
        self._page, self._snapshot, self._results = page, snapshot, snapshot.results
        self._classes = snapshot.plan.model.classes
        self._labels = [label_name(field) for field in snapshot.plan.config.segment_by]

    def _add(self, name: str, value: float, *labels: str, segment: SegmentKey = ()) -> None:
        fields = dict(zip(self._labels, segment, strict=False))
        if fields and name == "alert":  # Alertmanager needs one label that names any segment
            fields["segment_key"] = ",".join(f"{key}={value}" for key, value in fields.items())
        self._page.add(name, value, self._snapshot.plan.name, *labels, segment=fields)

    def _by_class(
        self, name: str, values: Iterable[float], *labels: str, segment: SegmentKey = ()
    ) -> None:
        for class_name, value in zip(self._classes, values, strict=False):
            self._add(name, value, *labels, class_name, segment=segment)

    def flow(self, silence: int) -> None:
        snapshot, counters = self._snapshot, self._snapshot.counters
        self._add("records_total", counters.accepted)
        for reason in Reason:
            self._add("rejected_records_total", counters.rejected.get(reason, 0), reason.value)
        if self._labels:
            self._add("overflow_records_total", snapshot.overflowed)
        self._add("source_connected", snapshot.connected)
        self._add("state_writable", snapshot.problem is None)
        self._add("duplicates_total", counters.duplicates)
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

    def alerts(self, now: int) -> None:
        """The whole stream's series exist from the start; a segment's, once they have fired."""
        results, totals = self._results, dict[tuple[SegmentKey, str, str, str, str], int]()
        series = dict(results.alert_series)
        for name in (kind.name for kind in SCORED):
            testable = "wmm" in self._snapshot.plan.methods
            if window := results.window:
                testable = not isnan(window.scores[name][0])
            self._add(f"{name}_testable", testable)
            series[name] = series.get(name, []) if testable else []
        totals |= {((), kind, *about): 0 for kind, found in series.items() for about in found}
        for ((_, kind, *about), segment, method), total in results.alert_totals.items():
            totals[segment, kind, method, about[0], about[1]] = total
        firing = {
            (a.segment, a.subject.kind, a.method, *a.subject[2:]) for a in results.alerts(now)
        }
        for key, total in (dict.fromkeys(firing, 0) | totals).items():
            self._add("alert", key in firing, *key[1:], segment=key[0])
            self._add("alerts_total", total, *key[1:], segment=key[0])
        for found in incidents(self._snapshot.plan, results.window, results.firing):
            labels = (found.kind, found.class_name, found.direction, found.segment, found.where)
            self._add("incident_start_timestamp_seconds", found.began / clock.SECOND, *labels)
            for figure, value in found.figures.items():
                self._add("incident_ratio", value, found.kind, figure)

    def periods(self) -> None:
        calendar = self._results.calendar
        for period in self._snapshot.plan.config.periods:
            assert calendar
            for span in calendar.latest_closed(period):
                self._add("period_end_timestamp_seconds", calendar.end(span) / clock.SECOND, period)
                for found in calendar.documents(period, span):
                    segment, key = tuple(found["segment"].values()), found["primary"]
                    for name in ("records", "labels"):
                        self._add(f"period_{name}", found[name], period, segment=segment)
                    if key:
                        lower, upper = zip(*found["intervals"][key].values(), strict=True)
                        for name, values in zip(
                            _FIGURES, (found["estimates"][key].values(), lower, upper), strict=True
                        ):
                            self._by_class(f"period_{name}", values, period, segment=segment)

    def window(self, window: Window) -> None:
        segments, plan = window.segments, self._snapshot.plan
        self._add("window_coverage_ratio", window.covers)
        self._add("window_rejected_records", window.rejected)
        self._add("rejections_matter", window.rejections_matter())
        for row, segment in enumerate(segments):
            if plan.config.weight_by:
                self._add("window_weight", window.weight[row], segment=segment)
            if plan.config.format == "openai" or window.unanswered[0]:
                self._add(
                    "unanswered_ratio",
                    window.unanswered[row] / max(window.records[row], 1),
                    segment=segment,
                )
        for version, part, own in window.versions():
            self._add("version_traffic_ratio", part, version)
            if own.solved[0]:
                figures = (own.shares[0], *(() if own.bounds is None else own.bounds[0].T))
                for name, values in zip(_FIGURES, figures, strict=False):
                    self._by_class(f"version_{name}", values, version)
        for segment, records in zip(segments, window.records.tolist(), strict=True):
            self._add("window_records", records, segment=segment)
        self._add("evidence_info", 1, EVIDENCE[window.evidence[0]])
        for kind, scores in window.scores.items():
            for segment, score in zip(segments, scores.tolist(), strict=True):
                if not isnan(score):
                    self._add(f"{kind}_score", score, segment=segment)
        for row in range(1, len(segments)):
            if not isnan((baseline := window.baseline[row])[0]):
                self._by_class("baseline_ratio", baseline, segment=segments[row])
            self._add(
                "pooled_reference",
                not (window.references and window.references[row]),
                segment=segments[row],
            )
        audited = window.estimates.get(AUDITED)
        for key, estimate in window.estimates.items():
            if audited and audited.solved[0] and estimate.solved[0] and key != AUDITED:
                self._by_class("audit_gap_ratio", estimate.shares[0] - audited.shares[0], key)
            self._add("method_records", window.method_records(key)[0], key)
            for row in estimate.solved.nonzero()[0].tolist():
                self._by_class("estimate_ratio", estimate.shares[row], key, segment=segments[row])
                if estimate.bounds is not None:
                    lower, upper = estimate.bounds[row].T
                    self._by_class("lower_ratio", lower, key, segment=segments[row])
                    self._by_class("upper_ratio", upper, key, segment=segments[row])
        if window.primary_of(0):
            self._by_class("trend_ratio", (mean for mean, _ in self._results.trend))
            self._by_class("stddev_ratio", (spread for _, spread in self._results.trend))
