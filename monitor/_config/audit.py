"""A stream's ``audit`` settings."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from monitor._config.fields import Fields
from monitor._config.sources import HttpSource, SourceConfig
from monitor._config.values import Duration, Section
from monitor._records.clock import DAY


class AuditConfig(Section):
    min_labels: int = Field(30, ge=2)
    retention: Duration = 7 * DAY
    max_records: int = Field(1_000_000, ge=1)
    max_labels: int = Field(100_000, ge=1)
    source: SourceConfig = HttpSource()
    fields: Fields = Field(default={})


def _switch(value: Any) -> Any:
    return {} if value is True or value is None else None if value is False else value


Audit = Annotated[AuditConfig | None, BeforeValidator(_switch)]
