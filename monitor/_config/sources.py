"""Where a stream's records come from."""

import os
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from monitor._base.clock import HOUR, MINUTE, SECOND
from monitor._config.databases import Database
from monitor._config.prometheus import PrometheusSource
from monitor._config.values import (
    Duration,
    Location,
    Name,
    Names,
    PositiveDuration,
    Section,
    is_offline,
)

_KAFKA_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",  # the default would skip a backlog whose start has expired
    "enable.partition.eof": True,
    "statistics.interval.ms": 1000,
}


class HttpSource(Section):
    type: Literal["http"] = "http"
    senders: int = Field(0, ge=0)
    """How many senders of tallies to wait for at the start."""
    sender_timeout: PositiveDuration = 2 * MINUTE
    """How long windows wait for a sender that has stopped, while others send."""


class StdinSource(Section):
    type: Literal["stdin"]


class FileSource(Section):
    type: Literal["file"]
    path: Location
    """A file, a folder or a glob."""
    partition_idle: Duration = 10 * SECOND
    """How long time windows wait for a fully read file."""
    start: Literal["beginning", "end"] = "beginning"
    """Or `end`. It applies if no position is stored."""


class KafkaSource(Section):
    type: Literal["kafka"]
    brokers: Names = Field(min_length=1)
    """One address, or a list."""
    topic: Names = Field(min_length=1)
    """One name, or a list."""
    group: Name | None = None
    """By default `prevalence-monitor-` and the stream's name."""
    start: Literal["beginning", "end"] = "beginning"
    """Or `end`. It applies if no offset is stored or committed."""
    partition_idle: Duration = 10 * SECOND
    """How long time windows wait for a fully read partition."""
    settings: dict[str, bool | int | float | str] = Field(default={}, repr=False)
    """They go to librdkafka as they are."""
    secrets: dict[str, str] = Field(default={})
    """More settings, each with the environment variable that holds it. They are never logged."""

    def client_settings(self, stream: str) -> dict[str, Any]:
        return {
            "bootstrap.servers": ",".join(self.brokers),
            "group.id": self.group or f"prevalence-monitor-{stream}",
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 50,
            **self.settings,
            **{name: os.environ[variable] for name, variable in self.secrets.items()},
            **_KAFKA_FIXED,
        }

    @model_validator(mode="after")
    def _usable(self, info: ValidationInfo) -> Self:
        if is_offline(info):
            return self
        if fixed := self.settings.keys() & _KAFKA_FIXED.keys():
            raise ValueError(f"the monitor sets {min(fixed)} itself; remove it from settings")
        if unset := [name for name, variable in self.secrets.items() if variable not in os.environ]:
            raise ValueError(f"secrets.{unset[0]} must name an environment variable that is set")
        if not find_spec("confluent_kafka"):
            raise ValueError("Kafka needs an extra: pip install 'prevalence-monitor[kafka]'")
        return self


class SqlSource(Database):
    type: Literal["sql"]
    query: str = Field(min_length=1)
    """One `select` statement."""
    cursor: Name
    """A column that rises as rows are added."""
    overlap_rows: int = Field(100_000, ge=0, le=10**9)
    """How many of the newest rows are reread, to find late commits."""
    overlap: Duration = HOUR
    """If the cursor is a time, rereading starts this much earlier."""
    every: PositiveDuration = 2 * SECOND
    """How often a daemon looks for new rows."""


def _spelt_out(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


SourceConfig = Annotated[
    HttpSource | StdinSource | FileSource | KafkaSource | SqlSource | PrometheusSource,
    Field(discriminator="type"),
    BeforeValidator(_spelt_out),
]
