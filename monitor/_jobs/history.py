"""The options with which a job reads a metric's history."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from monitor._base.clock import EPOCH, SYSTEM, utc
from monitor._base.errors import InputError
from monitor._config.prometheus import PrometheusSource, is_server
from monitor._plan.plan import Plan

if TYPE_CHECKING:
    from monitor._read.prometheus.scrapes import History

_SOURCE_KEYS = ("metric", "class_label", "headers_env")


def server_in(records: Any, options: dict[str, Any], span: tuple[Any, Any]) -> str | None:
    """The URL that ``records`` is, if any. Its options then become the stream's ``source``."""
    given = {key: value for key in _SOURCE_KEYS if (value := options.pop(key, None))}
    url = records[0] if isinstance(records, list) and len(records) == 1 else records
    if is_server(url) and ("metric" in given or options.get("config")):
        options["source"] = {"type": "prometheus", "url": url, **given}
        return str(url)
    if given or any(span) or is_server(url):
        raise InputError(
            "Prometheus needs its URL and --metric together, as in http://prometheus:9090 --metric "
            "model_score. Only then are there --from and --to. Other inputs must be local."
        )
    return None


def history_of(plan: Plan, from_: Any, to: Any) -> "History":
    """By default it is the source's ``history``, up to now."""
    source = plan.config.source
    assert isinstance(source, PrometheusSource)
    zone = ZoneInfo(plan.config.timezone)
    end = min(_moment(to, "--to", zone), SYSTEM.now()) if to else SYSTEM.now()
    start = _moment(from_, "--from", zone) if from_ else end - source.history
    if start >= end:
        raise InputError(f"--from must be before {utc(end)}, where the reading stops")
    return history_between(plan, start, end)


def history_between(plan: Plan, start: int, end: int) -> "History":
    from monitor._read.prometheus.scrapes import History  # it is slow to import
    from monitor._sources.prometheus import scrapes_of

    return History(scrapes_of(plan), start, end)


def _moment(given: Any, option: str, zone: ZoneInfo) -> int:
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(
            f"{option} takes a date or a time, as 2026-11-02 or 2026-11-02T09:30, not {given!r}"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or zone) - EPOCH) // timedelta(microseconds=1)
