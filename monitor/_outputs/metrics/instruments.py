"""The metrics that the process keeps about itself."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from monitor import __version__
from monitor._outputs.metrics.catalogue import OWN

_KINDS = {"gauge": Gauge, "counter": Counter, "histogram": Histogram}
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5)


@dataclass(frozen=True)
class StreamInstruments:
    commit: Histogram
    solve: Histogram
    errors: Counter
    queue_bytes: Gauge
    queue_requests: Gauge
    behind: Gauge


class Instruments:
    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self._metrics = dict[str, Any]()
        self._refusals: dict[str, set[str]] = {}
        ProcessCollector(registry=self.registry)
        for name, family in OWN.items():
            extra: Any = {"buckets": _BUCKETS} if family.kind == "histogram" else {}
            self._metrics[name] = _KINDS[family.kind](
                f"prevalence_{name}", family.help, family.labels, registry=self.registry, **extra
            )
        self._metrics["build_info"].labels(__version__, platform.python_version()).set(1)
        self.reloaded(True)

    def reloaded(self, success: bool) -> None:
        self._metrics["config_last_reload_successful"].set(success)
        if success:
            self._metrics["config_last_reload_success_timestamp_seconds"].set_to_current_time()

    def refused(self, status: int) -> None:
        self._metrics["refused_requests_total"].labels(str(status)).inc()

    def refused_post(self, stream: str, status: int) -> None:
        self._metrics["refused_posts_total"].labels(stream, str(status)).inc()
        self._refusals.setdefault(stream, set()).add(str(status))

    def of_stream(self, name: str) -> StreamInstruments:
        keys = ("commit_seconds", "solve_seconds", "errors_total", "queue_bytes", "queue_requests")
        return StreamInstruments(*(self._metrics[key].labels(name) for key in (*keys, "behind")))

    def forget(self, stream: str) -> None:
        for code in self._refusals.pop(stream, ()):
            self._metrics["refused_posts_total"].remove(stream, code)
        for name, family in OWN.items():
            if family.labels == ("stream",):
                with suppress(KeyError):
                    self._metrics[name].remove(stream)
