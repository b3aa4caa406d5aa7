"""Builds the metric families from the current snapshots, so that series which end disappear."""

from collections.abc import Callable, Iterable, Iterator
from math import isnan

from prometheus_client import Metric
from prometheus_client.registry import Collector

from monitor._alerts.board import DIRECTIONS
from monitor._audit.join import Outcome
from monitor._config.stream import label_name
from monitor._daemon.catalogue import FAMILIES, full_names
from monitor._daemon.snapshot import Snapshot
from monitor._engine.engine import Window
from monitor._model.methods import AUDITED
from monitor._records import clock
from monitor._records.batch import Reason, SegmentKey


class Page:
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
        full = f"prevalence_segment_{name}" if segment else f"prevalence_{name}"
        self.families[full].add_sample(full, named | segment if segment else named, value)


class StreamCollector(Collector):
    def __init__(self, snapshots: Callable[[], Iterable[Snapshot]]) -> None:
        self._snapshots, self._started = snapshots, clock.now()

    def describe(self) -> Iterator[Metric]:
        yield from Page().families.values()

    def collect(self) -> Iterator[Metric]:
        page, now = Page(), clock.now()
        for snapshot in self._snapshots():
            series = _StreamSeries(page, snapshot)
            series.flow(now - (snapshot.counters.last_record or self._started))
            series.alerts(now)
            if window := snapshot.window(now):
                series.window(window)
        yield from (family for family in page.families.values() if family.samples)


class _StreamSeries:
    def __init__(self, page: Page, snapshot: Snapshot) -> None:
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
            self._add("overflow_records_total", counters.overflowed)
        self._add("source_connected", snapshot.connected)
        self._add("state_writable", snapshot.problem is None)
        self._add("duplicates_total", counters.duplicates)
        self._add("resets_total", counters.resets)
        self._add("model_info", 1, snapshot.plan.model.fingerprint)
        if snapshot.backlog is not None:
            self._add("source_lag_messages", snapshot.backlog)
        if snapshot.plan.config.source.type == "http":
            self._add("senders", counters.senders)
        if snapshot.plan.config.audit:
            self._add("audit_biased", self._results.audit_biased)
            for outcome in Outcome:
                self._add("labels_total", counters.labels.get(outcome, 0), outcome.value)
        self._add("decision_rule_differs", counters.rule_differs)
        self._add("silent", silence > snapshot.plan.config.window.stale_after)
        self._add("primary_info", 1, self._results.primary)
        self._by_class("baseline_ratio", self._results.baseline or ())
        if counters.last_record is not None:
            self._add("last_record_timestamp_seconds", counters.last_record / clock.SECOND)
        if counters.lag is not None:
            self._add("lag_seconds", counters.lag)
        if window := self._results.window:
            self._add("window_end_timestamp_seconds", window.step.end_time / clock.SECOND)

    def alerts(self, now: int) -> None:
        """The whole stream's series exist from the start; a segment's, once they have fired."""
        results = self._results
        kinds = self._snapshot.plan.config.alerts.kinds
        label_free = self._snapshot.plan.label_free if results.primary == AUDITED else None
        methods = {"shift": results.primary, "change": label_free or results.primary}
        totals: dict[tuple[SegmentKey, str, str, str, str], int] = {
            ((), kind, methods[kind], name, direction): 0
            for kind in kinds
            for name in self._classes
            for direction in DIRECTIONS
            if kind != "misfit"
        }
        testable = "wmm" in self._snapshot.plan.methods
        if window := results.window:
            testable = not isnan(window.verdict.misfit[0])
        self._add("misfit_testable", testable)
        if testable and "misfit" in kinds:
            totals[(), "misfit", "wmm", "", ""] = 0
        for ((_, kind, *about), segment, method), total in results.alert_totals.items():
            totals[segment, kind, method, about[0], about[1]] = total
        firing = {
            (a.segment, a.subject.kind, a.method, *a.subject[2:]) for a in results.alerts(now)
        }
        for key, total in (dict.fromkeys(firing, 0) | totals).items():
            self._add("alert", key in firing, *key[1:], segment=key[0])
            self._add("alerts_total", total, *key[1:], segment=key[0])

    def window(self, window: Window) -> None:
        estimates, segments = window.step.estimates, window.step.segments
        for segment, records in zip(segments, estimates.records.tolist(), strict=True):
            self._add("window_records", records, segment=segment)
        for row, misfit in enumerate(window.verdict.misfit.tolist()):
            if not isnan(misfit):
                self._add("misfit_score", misfit, segment=segments[row])
            if row and not isnan((baseline := window.verdict.baseline[row])[0]):
                self._by_class("baseline_ratio", baseline, segment=segments[row])
        for row in range(1, len(segments)):
            own = window.step.references and window.step.references[row]
            self._add("pooled_reference", not own, segment=segments[row])
        audited = estimates.methods.get(AUDITED)
        for key, estimate in estimates.methods.items():
            if audited and audited.solved[0] and estimate.solved[0] and key != AUDITED:
                self._by_class("audit_gap_ratio", estimate.shares[0] - audited.shares[0], key)
            self._add("method_records", estimate.records[0], key)
            for row in estimate.solved.nonzero()[0].tolist():
                self._by_class("estimate_ratio", estimate.shares[row], key, segment=segments[row])
                if estimate.bounds is not None:
                    lower, upper = estimate.bounds[row].T
                    self._by_class("lower_ratio", lower, key, segment=segments[row])
                    self._by_class("upper_ratio", upper, key, segment=segments[row])
        if estimates.primary_of(0):
            self._by_class("trend_ratio", (mean for mean, _ in self._results.trend))
            self._by_class("stddev_ratio", (spread for _, spread in self._results.trend))
