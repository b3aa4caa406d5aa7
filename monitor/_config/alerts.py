"""A stream's ``alerts`` settings."""

from pydantic import Field

from monitor._config.values import Section


class AlertsConfig(Section):
    tolerance: float = Field(0.05, gt=0, lt=1)
