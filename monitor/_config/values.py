"""The kinds of value that settings take."""

import re
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from monitor._base.clock import DAY, format_duration, parse_duration
from monitor._base.errors import InputError, quoted
from monitor._data.names import spelling

_REMOTE = re.compile(r"(?i)(s3[an]?|gs|gcs|abfss?|az|wasbs?|hdfs|https?|s?ftp|dbfs|file):/")
_LONGEST = 3660 * DAY
_MOST_RECORDS = 10**15


class Section(BaseModel):
    """A part of the config. Its keys' docstrings become docs/configuration.md."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )


@dataclass(frozen=True)
class Span:
    """A number of records, or of microseconds."""

    amount: int
    is_time: bool

    def __str__(self) -> str:
        return format_duration(self.amount) if self.is_time else f"{self.amount:,} records"


ALL = Span(_MOST_RECORDS, False)
"""The size of a window that holds a whole replay."""


def _duration(value: Any) -> int:
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    if value in (0, "0"):
        return 0
    length = parse_duration(value) if isinstance(value, str) else None
    if length is None:
        raise ValueError(f"{value!r} is not a duration; give a unit, as in 30s, 5m, 1h or 7d")
    if length > _LONGEST:
        raise ValueError(f"{value!r} is over the limit of 10 years")
    return length


def _positive(length: int) -> int:
    if length <= 0:
        raise ValueError("it must be longer than 0")
    return length


def _span(value: Any) -> Span:
    if isinstance(value, Span):
        return value
    if isinstance(value, timedelta):
        return Span(_positive(_duration(value)), True)
    text = str(value).strip()
    if re.fullmatch(r"\d[\d_]{0,24}(\.0*)?(e\+?\d\d?)?", text):
        if not 1 <= (count := int(float(text.replace("_", "")))) <= _MOST_RECORDS:
            raise ValueError(f"a number of records must be from 1 to 1e15, not {value!r}")
        return Span(count, False)
    if parse_duration(text) is None:
        raise ValueError(f"{value!r} is neither a number of records (10000) nor a duration (1h)")
    return Span(_positive(_duration(text)), True)


def local(path: Any) -> Any:
    if address := _REMOTE.match(str(path)):
        raise InputError(
            f"only local files are read and written, not addresses such as {address[1]}://. "
            "Mount or copy the files, and give their path"
        )
    return path


class Inherited(str):
    """A text from another file's defaults. As a path, it is relative to that file."""

    folder: Path


def folder_of(value: Any, info: ValidationInfo) -> Path:
    """The folder of the file in which a value was written."""
    if isinstance(value, Inherited):
        return value.folder
    folder: Path = (info.context or {}).get("folder", Path())
    return folder


def expanded(path: Path) -> Path:
    """The path with its home folder put in. One that can name no file is refused."""
    if "\0" in str(path):
        raise InputError("a path cannot have a null character")
    try:
        return path.expanduser()
    except RuntimeError:
        raise InputError(f"there is no home folder {quoted(path.parts[0])}") from None


def _beside_config(value: Any, as_path: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Path:
    path: Path = as_path(value)
    return folder_of(value, info) / expanded(path)


def is_offline(info: ValidationInfo) -> bool:
    """Whether the command neither serves nor connects, and so needs no secret or certificate."""
    return bool((info.context or {}).get("offline"))


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _text(value: Any) -> Any:
    """Gives back the text of a name such as 101 or true, which YAML reads as another type."""
    return spelling(value) if isinstance(value, int | float) else value


Duration = Annotated[int, PlainValidator(_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Size = Annotated[Span, PlainValidator(_span)]
Location = Annotated[Path, BeforeValidator(local), WrapValidator(_beside_config)]
Name = Annotated[str, BeforeValidator(_text)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
