"""The ``fit`` command."""

from pathlib import Path
from typing import Annotated

import typer

from monitor._cli.options import (
    Decimal,
    Encoding,
    Fields,
    Query,
    RecordsAt,
    SegmentBy,
    Thousands,
    VerdictAt,
    WeightBy,
    comma_separated,
    field_map,
    warnings_logged,
)

ReferencePath = Annotated[
    str,
    typer.Argument(
        metavar="REFERENCE",
        help="The classifier's outputs on labelled records that it was not trained on.",
    ),
]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="The class order of lists of posteriors.")
]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class that a lone score belongs to.")
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Report bad rows, and fit without them.")
]


ScoreKind = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="What the numbers are: logits, percent, raw or confidence."),
]
Aliases = Annotated[
    list[str] | None,
    typer.Option(metavar="SPELLING=CLASS", help="Another spelling of a class. Repeatable."),
]
UsualMix = Annotated[
    str | None,
    typer.Option(
        metavar="A=0.9,B=0.1",
        help="The class mix of ordinary traffic, if the reference was oversampled by class. With "
        "--weight-by, give shares of that amount.",
    ),
]
MultiLabel = Annotated[
    bool, typer.Option("--multi-label", help="A record may have several labels, or none.")
]
MissingScore = Annotated[
    str | None,
    typer.Option(metavar="low|unscored", help="Multi-label: why a label's score is missing."),
]
MissingLabel = Annotated[
    str | None,
    typer.Option(metavar="none|unknown", help="Multi-label: what a blank among the labels means."),
]


def fit(
    reference: ReferencePath,
    output: ModelOutput,
    classes: Classes = None,
    positive: Positive = None,
    window: Annotated[
        int, typer.Option(min=1, metavar="RECORDS", help="The window to report precision for.")
    ] = 10_000,
    segment_by: SegmentBy = None,
    field: Fields = None,
    skip_bad_rows: SkipBadRows = False,
    encoding: Encoding = None,
    weight_by: WeightBy = None,
    scores: ScoreKind = None,
    alias: Aliases = None,
    format: Annotated[
        str | None, typer.Option(metavar="openai", help="For a language model's replies.")
    ] = None,
    mix: UsualMix = None,
    query: Query = None,
    multi_label: MultiLabel = False,
    missing_score: MissingScore = None,
    missing_label: MissingLabel = None,
    answer: VerdictAt = None,
    records_at: RecordsAt = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    buckets: Annotated[
        str | None,
        typer.Option(metavar="0.1,0.5,...", help="A histogram's upper bounds, or none."),
    ] = None,
) -> None:
    """Learn how a classifier errs, and write a model file."""
    import monitor

    with warnings_logged():
        model = monitor.fit(
            reference,
            output,
            classes=comma_separated([classes or ""]),
            positive=positive,
            segment_by=comma_separated(segment_by),
            fields=field_map(field),
            window=window,
            skip_bad_rows=skip_bad_rows,
            encoding=encoding,
            weight_by=weight_by,
            scores=scores,
            alias=alias or (),
            format=format,
            mix=mix,
            query=query,
            multi_label=multi_label,
            missing_score=missing_score,
            missing_label=missing_label,
            answer=answer,
            records_at=records_at,
            decimal=decimal,
            thousands=thousands,
            buckets=buckets,
        )
        print(model)
    print(f"Wrote {output}")
