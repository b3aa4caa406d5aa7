"""Works out a first config from a model and a sample of the stream."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from mlquantify.representations import Posteriors
from mlquantify.typing import Floats
from monitor._clock import HOUR, format_duration, parse_duration
from monitor._config.stream import NATIVE
from monitor._engine.alerts.sensitivity import Traffic
from monitor._engine.panes import numbered
from monitor._engine.season import cycle_in
from monitor._engine.windows import Document
from monitor._errors import InputError
from monitor._logs import log
from monitor._model.model import load_model
from monitor._records import Batch
from monitor._replay import Replay

_RECORDS, _MOST_SURVEYED, _RECORDS_PER_POINT = 10_000, 3_000_000, 500
_RARE = 0.025
"""Below this share, a class could triple inside the usual tolerance."""
_OTHER_MIX = 1.5
"""Mixes differ plainly when some class's odds do by this factor."""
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

# The names by which clients may reach it, such as monitor.example.com. Addresses always work.
allowed_hosts: [localhost]
# Windows, alerts and positions in the source survive a restart here.
state_dir: state

streams:
  {quoted}:
    model: {model}

    # Post records to http://127.0.0.1:9931/v1/streams/{name}/records
    source: {{type: http}}
    # source: {{type: file, path: "logs/*.jsonl"}}
    # source: {{type: kafka, brokers: "localhost:9092", topic: predictions}}
{found}
    # The last 10,000 records, worked out again after every 1,000.
    window: {{size: 10000, step: 1000}}
    # Or by event time{rate}:
    # window: {{size: {size}, step: {step}, lateness: 30s}}

    alerts:
      # `tolerance` is a move that must not page, and `catch` one that must. Give one of them:
      # 0.05 is five points, and 2x is doubled.
      tolerance: 0.05
{alerts}
    # With true labels for a random sample, the estimate stays right under any kind of drift.
    # The monitor then chooses what to label, and gives a figure for each week.
    # audit: {{review: {{budget: 300, per: 1d}}}}
    # periods: [day, week, month]
"""
_COMMENTS = {
    "format": "The sample holds a model server's own messages.",
    "fields": "Where the sample keeps each field.",
    "scores": "What the sample's numbers are.",
    "time_format": "How the sample writes its times.",
    "weight_by": "Shares are of this amount, not of records.",
    "segment_by": "Estimates and alerts for each value of these fields too.",
}


def starter_config(
    name: str,
    model: Path,
    sample: Path | None,
    settings: dict[str, Any],
    encoding: str | None,
    is_ordered: bool,
) -> tuple[str, Traffic]:
    size, rate, alerts, traffic = "1h", "", "", Traffic(load_model(model).mix)
    if sample:
        found, records, window = _survey(model, sample, settings, encoding, is_ordered)
        settings = settings | found
        if mix := _baseline(window):
            alerts += _setting("The reference's class mix is not the sample's.", "baseline", mix)
        shares = window["estimates"].get(window["primary"]) if not isinstance(mix, dict) else mix
        if shares:
            traffic = Traffic(np.array([*shares.values()]).clip(1e-6))
        if season := _season(records):
            alerts += _setting("The sample's mix follows a cycle.", "season", season)
            log(
                INFO,
                "season",
                f"the sample's mix follows a cycle, so the config has season: {season}",
            )
        times = records.ts[records.ts != 0]
        if gap := int(np.ptp(times)) // (len(times) - 1) if len(times) > 1 else 0:
            fitting = (d for d in _DURATIONS if (parse_duration(d) or 0) >= _RECORDS * gap)
            size = next(fitting, "30d")
            span = format_duration(round(_RECORDS * gap, -6))
            rate = f" (in the sample, 10,000 records take {span})"
            traffic = replace(traffic, gap=gap)
    classes = zip(load_model(model).classes, traffic.mix, strict=True)
    if rare := {c: {"catch": "2x", "direction": "up"} for c, share in classes if share < _RARE}:
        alerts += _setting("These are rare, so page if one doubles.", "classes", rare)
    lines = [
        f"\n    # {comment}\n    {key}: {json.dumps(settings[key], ensure_ascii=False)}\n"
        for key, comment in _COMMENTS.items()
        if settings.get(key)
    ]
    names = {"name": name, "quoted": json.dumps(name), "model": model.name}
    text = _TEMPLATE.format(
        **names,
        found="".join(lines),
        rate=rate,
        size=size,
        step=_DURATIONS[size],
        alerts=alerts,
    )
    return text, traffic


def _setting(comment: str, key: str, value: Any) -> str:
    return f"      # {comment}\n      {key}: {json.dumps(value, ensure_ascii=False)}\n"


def _season(records: Batch) -> str | None:
    """From the mean scores of each hour, or of each few where there are few records."""
    if not records.ts.all():
        return None
    hours = min(max(int(np.ptp(records.ts)) // HOUR * _RECORDS_PER_POINT // len(records), 1), 6)
    times, groups = numbered(records.ts // (hours * HOUR))
    k = int(records.pred.max()) + 1 if records.proba is None else records.proba.shape[1]
    return cycle_in(
        1.0 * times * hours * HOUR, Posteriors(k).tally(records.scores(k), groups, len(times)).mean
    )


def _ask_for_order(classes: Sequence[str]) -> None:
    """Most libraries sort their classes. If the reference's columns are sorted too, all agree."""
    own, usual = (
        ",".join(classes),
        ",".join(sorted(classes, key=lambda x: (x.isdecimal() * len(x), x))),
    )
    problem = "the sample has lists of scores, and the reference has named columns"
    if own != usual:
        raise InputError(
            f"{problem}. In which order are the lists? Say with --classes {usual} or "
            f"--classes {own}."
        )
    log(
        WARNING,
        "classes",
        f"{problem}. The lists are taken to be in the order {own}; if not, give --classes.",
    )


def _survey(
    model: Path, sample: Path, settings: dict[str, Any], encoding: str | None, is_ordered: bool
) -> tuple[dict[str, Any], Batch, Document]:
    """The settings that read the sample, its records, and their estimates as one window."""
    parts = []
    try:
        run = Replay(sample, model, window="all", kinds=(), encoding=encoding, **settings)
        for batch in run.batches():
            parts.append(batch)
            list(run.stream.count(batch, {}, str).windows)
            if run.stream.accepted >= _MOST_SURVEYED:
                break
        run.conclude()
    except InputError as error:
        raise InputError(re.sub("--(field|scores|format)", r"--sample-\1", str(error))) from None
    assert run.columns is not None
    if not is_ordered and run.has_lists:
        _ask_for_order(run.plan.model.classes)
    found = {
        "format": None if run.format == NATIVE else run.format,
        "fields": {**run.columns.unusual(), **settings["fields"]},
        "time_format": run.stream.decoder.times.format,
    }
    return found, Batch.joined(parts), run.stream.finish()[0]


def _baseline(window: Document) -> str | dict[str, float] | None:
    """The sample's mix, where the reference's is plainly another, as after sampling by class."""
    key = next((key for key in ("wmm", "gacc") if key in window["intervals"]), None)
    if key is None or window["baseline"] is None:
        return None
    shares, usual = (
        np.array([*x.values()]) for x in (window["estimates"][key], window["baseline"])
    )
    lower, upper = np.array([*window["intervals"][key].values()]).T
    if _odds_apart(np.clip(usual, lower, upper), usual).max() < _OTHER_MIX:
        return None
    # Drift misleads the correction too. It seldom leads it to where the plain mean is.
    plain = np.array([*window["estimates"].get("pcc", {}).values()])
    if (
        window["evidence"] == "drifted"
        and _odds_apart(np.clip(plain, lower, upper), plain).max() > 2
    ):
        message = (
            "the sample's scores have drifted from the reference's. If the reference was sampled "
            "by class, write the stream's usual mix into `alerts.baseline`."
        )
        log(WARNING, "baseline", message)
        return None
    message = "the reference's class mix is not the sample's, so it will not be the baseline"
    log(WARNING, "baseline", message)
    if ((upper - lower) > shares)[shares.argmin()]:
        return "learn"
    return {name: round(x, 6) for name, x in window["estimates"][key].items()}


def _odds_apart(a: Floats, b: Floats) -> Floats:
    return np.exp(np.abs(logit(np.clip(a, 1e-9, 1 - 1e-9)) - logit(np.clip(b, 1e-9, 1 - 1e-9))))
