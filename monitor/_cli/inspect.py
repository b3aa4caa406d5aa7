"""The ``inspect`` command."""

from pathlib import Path
from typing import Annotated

import typer

from monitor._cli import fit
from monitor._cli.options import (
    Decimal,
    Encoding,
    Fields,
    Query,
    RecordsAt,
    SegmentBy,
    StreamName,
    Thousands,
    TimeFormat,
    VerdictAt,
    WeightBy,
    comma_separated,
    field_map,
)


def inspect(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A reference, or a log.")],
    model: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Read it as this model would.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Read it as this config would.")
    ] = None,
    stream: StreamName = None,
    field: Fields = None,
    classes: fit.Classes = None,
    positive: fit.Positive = None,
    scores: fit.ScoreKind = None,
    alias: fit.Aliases = None,
    answer: VerdictAt = None,
    format: Annotated[str | None, typer.Option(metavar="NAME", help="As for replay.")] = None,
    segment_by: SegmentBy = None,
    weight_by: WeightBy = None,
    records_at: RecordsAt = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    time_format: TimeFormat = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="As for replay.")] = None,
    model_version: Annotated[str | None, typer.Option(help="As for replay.")] = None,
    encoding: Encoding = None,
    query: Query = None,
    skip_bad_rows: fit.SkipBadRows = False,
    multi_label: fit.MultiLabel = False,
    missing_score: fit.MissingScore = None,
    missing_label: fit.MissingLabel = None,
) -> None:
    """Show how a file would be read: its columns, a few records, and what would be rejected."""
    from monitor._jobs.inspection import inspection
    from monitor._outputs.terminal.inspection import inspection_text

    not_settings = ("file", "model", "field", "skip_bad_rows")
    options = {
        name: value or None for name, value in context.params.items() if name not in not_settings
    }
    options["fields"] = field_map(field) or None
    options["classes"] = comma_separated([classes or ""]) or None
    options["segment_by"] = comma_separated(segment_by) or None
    print(inspection_text(inspection(file, model, options)))
