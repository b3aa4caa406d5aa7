"""The ``fit`` command."""

from logging import WARNING
from pathlib import Path
from typing import Annotated

import typer

from monitor._cli.options import Encoding, Fields, SegmentBy, comma_separated, field_map
from monitor._logs import log, printable

ReferencePath = Annotated[
    Path,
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
) -> None:
    """Learn how a classifier errs, and write a model file."""
    from monitor._alerts.sensitivity import misfit_is_weak
    from monitor._decode.files import RecordFile
    from monitor._errors import InputError, listed
    from monitor._model import file, fitting
    from monitor._model.quality import warnings_about
    from monitor._model.reference import Options, describe_bad_rows, read_reference
    from monitor._records.classes import spelling
    from monitor._views.fit_report import print_fit_report, print_precision

    previous = file.existing(output)
    options = Options(
        fields=field_map(field),
        classes=[spelling(name) for name in comma_separated([classes or ""])],
        positive=positive,
        segment_by=comma_separated(segment_by),
        skip_bad_rows=skip_bad_rows,
        previous=previous.schema if previous else None,
    )
    source = RecordFile(reference, options.fields, encoding)
    labelled, columns, bad = read_reference(source, options)
    try:
        model = fitting.fit(labelled)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None
    model = file.save(model, output)
    for name, choice in columns.unusual().items():
        keys = choice.values() if isinstance(choice, dict) else [choice]
        print(printable(f"Reading {name} from {listed(keys)}"))
    print_fit_report(labelled, model)
    print_precision(model, window)
    skipped = f"left out {describe_bad_rows(bad)}".split("\n") if bad else []
    for message in skipped + warnings_about(labelled, model):
        log(WARNING, "reference", message)
    if misfit_is_weak(model):
        message = (
            "this reference is too small for `misfit` to see any but gross faults. Label more."
        )
        log(WARNING, "reference", message)
    print(f"Wrote {output}")
