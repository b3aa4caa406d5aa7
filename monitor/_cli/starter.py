"""Works out a first config from a model and a sample of the stream."""

import json
from pathlib import Path
from typing import Any

from monitor._clock import format_duration, parse_duration
from monitor._config.stream import NATIVE
from monitor._errors import InputError
from monitor._replay import Replay

_RECORDS = 10_000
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
      # How far a class's share may move before `shift` fires: 0.05 is five points, 2x is doubled.
      tolerance: 0.05

    # With true labels for a random sample, the estimate stays right under any kind of drift.
    # audit: true
"""
_COMMENTS = {
    "format": "The sample holds a model server's own messages.",
    "fields": "Where the sample keeps each field.",
    "time_format": "How the sample writes its times.",
    "segment_by": "Estimates and alerts for each value of these fields too.",
}


def starter_config(
    name: str, model: Path, sample: Path | None, settings: dict[str, Any], encoding: str | None
) -> str:
    size, rate = "1h", ""
    if sample:
        found, gap = _survey(model, sample, settings, encoding)
        settings = settings | found
        if gap:
            fitting = (d for d in _DURATIONS if (parse_duration(d) or 0) >= _RECORDS * gap)
            size = next(fitting, "30d")
            span = format_duration(round(_RECORDS * gap, -6))
            rate = f" (in the sample, 10,000 records take {span})"
    lines = [
        f"\n    # {comment}\n    {key}: {json.dumps(settings[key], ensure_ascii=False)}\n"
        for key, comment in _COMMENTS.items()
        if settings.get(key)
    ]
    names = {"name": name, "quoted": json.dumps(name), "model": model.name}
    return _TEMPLATE.format(
        **names, found="".join(lines), rate=rate, size=size, step=_DURATIONS[size]
    )


def _survey(
    model: Path, sample: Path, settings: dict[str, Any], encoding: str | None
) -> tuple[dict[str, Any], int]:
    """The settings that read the sample, and the time between its records, if they have one."""
    ends: list[int] = []
    try:
        run = Replay(sample, model, window=10, kinds=(), encoding=encoding, **settings)
        for window in run.windows():
            ends.append(window.end_time)
            if window.end > _RECORDS:
                break
        run.conclude()
    except InputError as error:
        raise InputError(str(error).replace("--field", "--sample-field")) from None
    assert run.columns is not None
    found = {
        "format": None if run.format == NATIVE else run.format,
        "fields": {**run.columns.unusual(), **settings["fields"]},
        "time_format": run.stream.decoder.times.format,
    }
    timed = len(ends) > 1 and ends[0]
    return found, (ends[-1] - ends[0]) // (10 * (len(ends) - 1)) if timed else 0
