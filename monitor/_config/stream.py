"""One stream's settings."""

import re
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    field_validator,
    model_validator,
)

from monitor._config.alerts import AlertsConfig
from monitor._config.audit import Audit
from monitor._config.fields import Fields
from monitor._config.sources import FileSource, HttpSource, SourceConfig
from monitor._config.values import Location, Name, Names, Section
from monitor._config.window import WindowConfig
from monitor._decode.times import TimeFormat, check_format, check_zone
from monitor._errors import suggestion
from monitor._formats import FORMATS, NATIVE

MAX_SEGMENTS = 10_000
_TAKEN_LABELS = {"stream", "method", "class", "kind", "direction", "job", "instance", "alertname"}


def label_name(field: str) -> str:
    """The Prometheus label for a segment field.

    >>> label_name("user.country"), label_name("class"), label_name("2fa")
    ('user_country', 'segment_class', 'segment_2fa')
    """
    name = re.sub(r"[^a-zA-Z0-9_]", "_", field)
    reserved = name in _TAKEN_LABELS or name in ("le", "quantile", "severity", "segment_key")
    return f"segment_{name}" if reserved or not name[:1].isalpha() else name


def _format(name: str) -> str:
    if name not in (known := [NATIVE, *FORMATS]):
        raise ValueError(f"there is no format {name!r}. {suggestion(name, known)}")
    return name


def _path_alone(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class DeadLetterConfig(Section):
    path: Location
    max_bytes: ByteSize = Field(ByteSize(100 << 20), ge=4096)


class StreamConfig(Section):
    model: Location
    window: WindowConfig
    source: SourceConfig = HttpSource()
    format: Annotated[str, AfterValidator(_format)] = NATIVE
    model_version: Name | None = None
    dead_letter: Annotated[DeadLetterConfig | None, BeforeValidator(_path_alone)] = None
    fields: Fields = Field(default={})
    timezone: Annotated[str, AfterValidator(check_zone)] = "UTC"
    time_format: Annotated[str | None, AfterValidator(check_format)] = None
    methods: Names | None = Field(None, min_length=1)
    confidence: float = Field(0.95, ge=0.5, lt=1)
    segment_by: Names = ()
    max_segments: int = Field(1000, ge=1, le=MAX_SEGMENTS)
    alerts: AlertsConfig = AlertsConfig()
    audit: Audit = None

    @property
    def times(self) -> TimeFormat:
        return TimeFormat(self.timezone, self.time_format)

    @model_validator(mode="after")
    def _apart(self) -> Self:
        sources = [owner.source for owner in (self, self.audit) if owner]
        read = [self.model, *(s.path for s in sources if isinstance(s, FileSource))]
        written = (
            [Path(f"{self.dead_letter.path}{x}") for x in ("", ".1")] if self.dead_letter else []
        )
        for path, other in product(written, read):
            deep = "**" in other.parts or len(path.parts) == len(other.parts)
            if other == path.parent or (
                deep and fnmatch(str(path), str(other).replace("**/", "*"))
            ):
                raise ValueError(f"dead_letter would write into {other}, which is read")
        return self

    @field_validator("segment_by")
    @classmethod
    def _distinct_labels(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(label_name, fields))) < len(fields):
            raise ValueError("two of these fields would get the same Prometheus label")
        return fields
