"""Works out a first config from a model and a sample of the stream."""

import json
from dataclasses import replace
from logging import INFO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlquantify.representations import Posteriors
from mlquantify.typing import Floats
from monitor._alerts.season import cycle_in
from monitor._alerts.sensitivity import Traffic
from monitor._base.arrays import numbered
from monitor._base.clock import DAY, HOUR, format_duration, parse_duration
from monitor._base.logs import log
from monitor._cli.sample import TrafficSample
from monitor._data.batch import Batch
from monitor._model.model import load_model

if TYPE_CHECKING:
    from monitor._cli.scraped import ScrapedMetric

_RECORDS = 10_000
_FEW_RECORDS = 1000
_LONG_WAIT = 7 * DAY
"""A stream that takes longer to fill the usual window gets one of _FEW_RECORDS."""
_RECORDS_PER_POINT = 500
_DURATIONS = {
    "1m": "10s",
    "10m": "1m",
    "1h": "5m",
    "6h": "30m",
    "1d": "1h",
    "7d": "6h",
    "30d": "1d",
}
_TEMPLATE = """\
# Check changes with `prevalence-monitor check`. Paths are relative to this file.
listen: 127.0.0.1:9931

# The names by which clients may reach it. Add your own, such as monitor.example.com: any other
# gets 403. These are for the shipped compose and Kubernetes files. Addresses always work.
allowed_hosts: [localhost, monitor, prevalence-monitor, "*.svc", "*.cluster.local"]
# Windows, alerts and positions in the source survive a restart here.
state_dir: state

streams:
  {quoted}:
{model}

{source}
{settings}
{results}
{audit}"""
_WATCHING = """\
{window}

    # Labels for its metrics and alerts, by which Alertmanager finds its owner.
    # metric_labels: {{team: search}}

    alerts:
      # A class pages when it moves by ten points or triples, and often sooner. To change that,
      # give `tolerance`, a move that must not page, or `catch`, one that must:
      # catch: 2x
      kinds: [shift, anomaly, change, misfit]
{alerts}
    # A figure for each of these.
    {periods}
"""
_PERIODS_ALONE = """\
    # A figure for each of these. To be paged when a share moves, add a `window`, as {{size: 1h}}.
    periods: {periods}
    timezone: UTC
"""
_EVERY_PERIOD = "periods: [day, week, month]"
_POSTED = """\
    # Post records to http://127.0.0.1:9931/v1/streams/{name}/records
    source: {{type: http}}
    # source: {{type: file, path: "logs/*.jsonl"}}
    # source: {{type: kafka, brokers: "localhost:9092", topic: predictions}}"""
_WINDOW_OF_RECORDS = """\
    # The last {records:,} records, worked out again after every {stride:,}.
    window: {{size: {records}, step: {stride}}}
    # Or by event time{rate}:
    # window: {{size: {size}, step: {step}, lateness: 30s}}"""
_WINDOW_OF_SCRAPES = """\
    # A window should hold at least 10,000 records{rate}.
    window: {{size: {size}, step: {step}}}"""
_AUDIT = """\
    # With true labels for a random sample, the estimate stays right under any kind of drift.
    # The monitor then chooses what to label.
    # audit: {review: {budget: 300, per: 1d}}
"""
_NO_MODEL = """\
    # There is no model yet, so the scores are shown as `uncorrected`, and figures come from labels.
    # Once the status page says so, run `prevalence-monitor refit`, name its file here, and reload.
    # model: {name}.model
    classes: {classes}"""
_COLD_AUDIT = """\
    # Records need an `id`. `prevalence-monitor review --reviewer NAME --link` shows those to label.
    audit:
      # Add `carry: [text]` to show reviewers a field of each record.
      review: {budget: 300, per: 1d}
      # reviewers: {judge: {}, expert: {gold: true, budget: 30}}
"""
_COMMENTS = {
    "positive": "The class that a lone score belongs to.",
    "multi_label": "A record may have several labels, or none.",
    "missing_score": "Why a label's score is missing.",
    "missing_label": "What a blank among the labels means.",
    "format": "The sample holds a model server's own messages.",
    "fields": "Where the sample keeps each field.",
    "scores": "What the sample's numbers are.",
    "time_format": "How the sample writes its times.",
    "records_at": "Where each document has its list of records.",
    "decimal": "The mark for decimals.",
    "thousands": "The mark for thousands.",
    "answer": "Where the verdict is.",
    "model_version": "Records of another version are rejected.",
    "weight_by": "Shares are of this amount, not of records.",
    "segment_by": "Estimates and alerts for each value of these fields too.",
}


def starter_config(
    name: str,
    model: Path,
    sample: TrafficSample | None,
    settings: dict[str, Any],
    suspected: Floats | None,
    scraped: "ScrapedMetric | None",
) -> tuple[str, Traffic]:
    """A first config and its traffic. ``suspected`` is a mix that the sample may have instead."""
    alerts = ""
    fitted = load_model(model)
    traffic = Traffic(fitted.mix)
    if sample:
        settings = settings | sample.settings
        records = sample.records
        if suspected is not None:
            alerts += _setting(
                "The reference's class mix may not be the stream's.", "baseline", "learn"
            )
            traffic = Traffic(suspected.clip(1e-6))
        if season := _season(records):
            alerts += _setting("The sample's mix follows a cycle.", "season", season)
            message = f"the sample's mix follows a cycle, so the config has season: {season}"
            log(INFO, "season", message)
        traffic = replace(traffic, gap=_gap(records, scraped.newest if scraped else 0) or None)
    if scraped:
        parts = _scraped(scraped, traffic.gap)
    else:
        parts = _posted(name, traffic.gap) | {"audit": _AUDIT, "periods": f"# {_EVERY_PERIOD}"}
    text = _config(name, settings, model=f"    model: {model.name}", alerts=alerts, **parts)
    return text, traffic


def cold_config(name: str, sample: TrafficSample | None, settings: dict[str, Any]) -> str:
    classes = json.dumps(settings["classes"], ensure_ascii=False)
    return _config(
        name,
        settings | (sample.settings if sample else {}),
        model=_NO_MODEL.format(name=name, classes=classes),
        alerts="",
        audit=_COLD_AUDIT,
        periods=_EVERY_PERIOD,
        **_posted(name, _gap(sample.records) if sample else None),
    )


def _posted(name: str, gap: float | None) -> dict[str, str]:
    records = _FEW_RECORDS if gap and _RECORDS * gap > _LONG_WAIT else _RECORDS
    window = _WINDOW_OF_RECORDS.format(records=records, stride=records // 10, **_timing(gap))
    return {"source": _POSTED.format(name=name), "window": window}


def _scraped(metric: "ScrapedMetric", gap: float | None) -> dict[str, str]:
    keys = (f"      {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in metric.source.items())
    window = _WINDOW_OF_SCRAPES.format(**_timing(gap, metric.interval))
    source = "\n".join(["    source:", *keys])
    return {"source": source, "window": window, "periods": _EVERY_PERIOD, "audit": ""}


def _timing(gap: float | None, least_step: int = 0) -> dict[str, str]:
    """A window in time. ``gap`` is the time between two records."""
    least_size = _RECORDS * gap if gap else HOUR
    fitting = (
        size
        for size, step in _DURATIONS.items()
        if (parse_duration(size) or 0) >= least_size
        and (parse_duration(step) or 0) >= round(least_step, -6)
    )
    size = next(fitting, "30d")
    span = format_duration(round(int(least_size), -6))
    rate = f" (in the sample, 10,000 take {span})" if gap else ""
    return {"rate": rate, "size": size, "step": _DURATIONS[size]}


def _config(name: str, settings: dict[str, Any], **parts: str) -> str:
    lines = [
        f"\n    # {comment}\n    {key}: {json.dumps(settings[key], ensure_ascii=False)}\n"
        for key, comment in _COMMENTS.items()
        if settings.get(key)
    ]
    results = _WATCHING.format(**parts)
    if periods := settings.get("periods"):
        results = _PERIODS_ALONE.format(periods=f"[{', '.join(periods)}]")
    return _TEMPLATE.format(
        quoted=json.dumps(name), settings="".join(lines), results=results, **parts
    )


def _gap(records: Batch, end: int = 0) -> int:
    """The time between two records. ``end`` is the sample's, if that is after its last time."""
    times = records.ts[records.ts != 0]
    count = int(records.counts[records.ts != 0].sum())
    return int(max(times.max(), end) - times.min()) // (count - 1) if count > 1 else 0


def _setting(comment: str, key: str, value: Any) -> str:
    return f"      # {comment}\n      {key}: {json.dumps(value, ensure_ascii=False)}\n"


def _season(records: Batch) -> str | None:
    """Finds a cycle in the mean scores of each hour, or of each few where records are few."""
    if not records.ts.all():
        return None
    hours = min(max(int(np.ptp(records.ts)) // HOUR * _RECORDS_PER_POINT // records.records, 1), 6)
    times, groups = numbered(records.ts // (hours * HOUR))
    if records.pred.ndim > 1:
        records = records.of_label(0)
    k = int(records.pred.max()) + 1 if records.proba is None else records.proba.shape[1]
    k = max(k, 2)
    means = Posteriors(k).weighed(records.scores(k), groups, len(times), 1.0 * records.counts).mean
    return cycle_in(1.0 * times * hours * HOUR, means)
