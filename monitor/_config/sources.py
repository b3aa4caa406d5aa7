"""Where a stream's records come from."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from monitor._config.values import Location, Section


class HttpSource(Section):
    type: Literal["http"] = "http"


class StdinSource(Section):
    type: Literal["stdin"]


class FileSource(Section):
    type: Literal["file"]
    path: Location
    start: Literal["beginning", "end"] = "beginning"


def _spelt_out(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


SourceConfig = Annotated[
    HttpSource | StdinSource | FileSource, Field(discriminator="type"), BeforeValidator(_spelt_out)
]
