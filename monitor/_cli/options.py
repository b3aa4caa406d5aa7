"""Options that several commands share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging import WARNING
from pathlib import Path
from typing import Annotated

import typer

from monitor._base.errors import InputError
from monitor._base.logs import log

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML config file.")]
StreamName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of the config's streams.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        metavar="FIELD=COLUMN",
        help="Where a field is, as in label=y, score=out.p or 'proba=p_*'. With nothing after "
        "the =, the field is ignored. Repeatable.",
    ),
]
SegmentBy = Annotated[
    list[str] | None,
    typer.Option(metavar="FIELD", help="Also work per value of this field. Repeatable."),
]
WeightBy = Annotated[
    str | None, typer.Option(metavar="FIELD", help="Give shares of this amount, not of records.")
]
Query = Annotated[
    str | None, typer.Option(metavar="SQL", help="With a database's URI in place of a file.")
]
Encoding = Annotated[
    str | None,
    typer.Option(help="The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."),
]
RecordsAt = Annotated[
    str | None, typer.Option(metavar="PATH", help="Where a JSON document has its list of records.")
]
Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The mark for decimals: . or ,")]
Thousands = Annotated[str | None, typer.Option(metavar="MARK", help="The mark for thousands.")]
TimeFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT", help="day-first, month-first, epoch, excel or a strptime pattern."
    ),
]
VerdictAt = Annotated[
    str | None,
    typer.Option(
        metavar="PATH|PATTERN",
        help="Where a language model's verdict is, as in label or 'Verdict: (\\w+)'.",
    ),
]
Metric = Annotated[
    str | None,
    typer.Option(metavar="NAME{...}", help="With Prometheus's URL: a histogram or a counter."),
]
ClassLabel = Annotated[
    str | None, typer.Option(metavar="LABEL", help="With --metric: the label that names the class.")
]
HeaderEnv = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEADER=VARIABLE", help="With --metric: a header from the environment. Repeatable."
    ),
]


def headers_in(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise InputError("--header-env takes HEADER=VARIABLE, as in X-Scope-OrgID=TENANT")
    return dict(pair.split("=", 1) for pair in pairs or ())


def field_map(pairs: list[str] | None) -> dict[str, str | None]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--field takes FIELD=COLUMN, as in label={pair}")
    split = (pair.partition("=") for pair in pairs or ())
    return {field.strip(): column or None for field, _, column in split}


def comma_separated(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


@contextmanager
def warnings_logged() -> Iterator[None]:
    """Turns the API's warnings into log lines, after what the command prints."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        log(WARNING, "reference", message)
