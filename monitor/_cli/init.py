"""The ``init`` command."""

from functools import partial
from logging import WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from monitor._base.errors import InputError, SeveralLabels, listed, suggestion
from monitor._base.logs import log, printable
from monitor._cli import fit
from monitor._cli.options import (
    ClassLabel,
    Decimal,
    Encoding,
    Fields,
    HeaderEnv,
    Metric,
    RecordsAt,
    SegmentBy,
    Thousands,
    VerdictAt,
    WeightBy,
    comma_separated,
    field_map,
    headers_in,
    warnings_logged,
)

if TYPE_CHECKING:
    from monitor._cli.sample import TrafficSample


def init(
    reference: Annotated[
        Path | None,
        typer.Argument(
            metavar="REFERENCE",
            help="The classifier's outputs on labelled records that it was not trained on.",
        ),
    ] = None,
    sample: Annotated[
        str | None,
        typer.Argument(
            metavar="[SAMPLE]", help="Some records as they will be sent, or a URL with --metric."
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="CONFIG", help="The config to write.")
    ] = Path("monitor.yml"),
    name: Annotated[str, typer.Option(help="Of the stream and its model file.")] = "default",
    periods: Annotated[
        list[str] | None,
        typer.Option(metavar="day,week,month", help="Give only these figures, and no alerts."),
    ] = None,
    metric: Metric = None,
    class_label: ClassLabel = None,
    header_env: HeaderEnv = None,
    classes: fit.Classes = None,
    positive: fit.Positive = None,
    segment_by: SegmentBy = None,
    field: Fields = None,
    sample_field: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=KEY", help="As --field, for the sample.")
    ] = None,
    time_format: Annotated[str | None, typer.Option(help="Of the sample, as for replay.")] = None,
    skip_bad_rows: fit.SkipBadRows = False,
    encoding: Encoding = None,
    weight_by: WeightBy = None,
    scores: fit.ScoreKind = None,
    alias: fit.Aliases = None,
    sample_scores: Annotated[
        str | None, typer.Option(metavar="KIND", help="As --scores, for the sample.")
    ] = None,
    sample_format: Annotated[
        str | None, typer.Option(metavar="NAME", help="As for replay.")
    ] = None,
    mix: fit.UsualMix = None,
    multi_label: fit.MultiLabel = False,
    missing_score: fit.MissingScore = None,
    missing_label: fit.MissingLabel = None,
    answer: VerdictAt = None,
    records_at: RecordsAt = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    sample_records_at: Annotated[
        str | None, typer.Option(metavar="PATH", help="As --records-at, for the sample.")
    ] = None,
    model_version: Annotated[
        str | None, typer.Option(metavar="NAME", help="Count only the records of this version.")
    ] = None,
    no_reference: Annotated[
        bool,
        typer.Option("--no-reference", help="Start from --classes alone. A file is then a sample."),
    ] = False,
) -> None:
    """Write a model and a commented config for your own data."""
    import monitor
    from monitor._cli.starter import starter_config
    from monitor._config.prometheus import is_server
    from monitor._config.root import check_stream_name
    from monitor._config.stream import Period
    from monitor._outputs.terminal.check_report import print_forecast
    from monitor._plan.making import load_plans
    from monitor._plan.usual_mix import mix_text

    if output.exists():
        raise InputError(f"{output} already exists; move it away, or choose another with --output")
    try:
        check_stream_name(name)
    except ValueError as error:
        raise InputError(f"--name: {error}") from None
    for period in set(comma_separated(periods)) - set(get_args(Period)):
        raise InputError(
            f"--periods: there is no {period!r}. {suggestion(period, get_args(Period))}"
        )
    segments = comma_separated(segment_by)
    settings: dict[str, object] = {
        "fields": field_map(sample_field),
        "segment_by": segments,
        "periods": comma_separated(periods) or None,
        "time_format": time_format,
        "weight_by": weight_by,
        "scores": sample_scores,
        "format": sample_format,
        "missing_score": missing_score,
        "missing_label": missing_label,
        "records_at": sample_records_at or (records_at if no_reference else None),
        "decimal": decimal,
        "thousands": thousands,
        "answer": answer if no_reference else None,
        "model_version": model_version,
    }
    if is_server(sample) != bool(metric) or (not metric and (class_label or header_env)):
        raise InputError(
            "Prometheus needs a reference, its URL and --metric together. The URL starts with "
            "http:// or https://, as in: init reference.csv http://prometheus:9090 --metric M"
        )
    if no_reference:
        if sample or mix or alias:
            raise InputError("--no-reference takes at most one file, and neither --mix nor --alias")
        settings |= {"classes": comma_separated([classes or ""]), "positive": positive}
        settings["multi_label"] = multi_label or None
        settings |= {"fields": field_map(sample_field or field), "scores": sample_scores or scores}
        _write(output, _cold_config(name, reference, settings, encoding))
        print(f"Wrote {output}. Start the monitor with: prevalence-monitor run {output}")
        return
    if reference is None:
        raise InputError("give a REFERENCE, or start without one: --no-reference --classes A,B")
    model = output.with_name(f"{name}.model")
    fields = field_map(field)
    has_segments = _has_columns(reference, segments, fields, encoding, records_at)
    scraped = None
    if sample and metric:
        from monitor._cli.scraped import ScrapedMetric  # it is slow to import

        headers = headers_in(header_env)
        scraped = ScrapedMetric(sample, metric=metric, class_label=class_label, headers_env=headers)
    fit_with = partial(
        monitor.fit,
        reference,
        model,
        classes=comma_separated([classes or ""]),
        positive=positive,
        segment_by=segments if has_segments else (),
        fields=fields,
        skip_bad_rows=skip_bad_rows,
        encoding=encoding,
        weight_by=weight_by,
        scores=scores,
        alias=alias or (),
        missing_score=missing_score,
        missing_label=missing_label,
        answer=answer,
        records_at=records_at,
        decimal=decimal,
        thousands=thousands,
        buckets=scraped.buckets if scraped else "none",
    )
    with warnings_logged():
        try:
            fitted = fit_with(mix=mix, multi_label=multi_label)
        except SeveralLabels:
            if not reference.is_file():  # a pipe cannot be read again
                raise
            print("A record may have several labels, so this is a multi-label stream.")
            multi_label = True
            fitted = fit_with(mix=mix, multi_label=True)
        surveyed = None
        if scraped:
            surveyed = scraped.sample(model, fitted, settings)
        elif sample:
            surveyed = _read_sample(Path(sample), model, settings, fields, encoding, bool(classes))
        labelled_mix = surveyed.labelled_mix(fitted) if surveyed and not mix else None
        if not reference.is_file():  # a pipe cannot be read again
            labelled_mix = None
        if surveyed and labelled_mix is not None:
            print(
                printable(
                    f"The reference's mix is {mix_text(fitted.classes, fitted.mix)}, but the "
                    f"sample's {surveyed.labels:,} labels give "
                    f"{mix_text(fitted.classes, labelled_mix)}. The model takes "
                    "those for ordinary traffic; --mix overrides that."
                )
            )
            fitted = fit_with(mix=dict(zip(fitted.classes, labelled_mix.tolist(), strict=True)))
        print(fitted)
    print(f"Wrote {model}")
    if segments and not has_segments:
        problem = f"the reference lacks {listed(segments)}, so segments' estimates may be far off"
        log(WARNING, "segments", f"{problem}. If you can, add it and fit with --segment-by.")
    suspected = None
    if surveyed and labelled_mix is None and not multi_label:
        suspected = surveyed.suspected_mix(fitted)
    text, traffic = starter_config(name, model, surveyed, settings, suspected, scraped)
    _write(output, text, has_password=bool(scraped and "@" in str(sample)))
    print_forecast(load_plans(output)[1][name], traffic)
    print(f"Wrote {output}. Start the monitor with: prevalence-monitor run {output}")


def _write(output: Path, text: str, has_password: bool = False) -> None:
    try:
        output.touch(0o600 if has_password else 0o666)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}") from None


def _cold_config(
    name: str, sample: Path | None, settings: dict[str, Any], encoding: str | None
) -> str:
    from monitor._cli.sample import TrafficSample
    from monitor._cli.starter import cold_config
    from monitor._plan.options import plan_from_options

    if not (classes := settings["classes"]):
        raise InputError("--no-reference needs --classes, as in --classes ok,harmful")
    plan = plan_from_options(None, settings | {"window": "all"})
    if len(plan.model.classes) == 2 and not (sample or plan.model.schema.positive):
        raise InputError(f"say which class a lone score belongs to, as in --positive {classes[1]}")
    surveyed = TrafficSample.read(sample, None, settings, encoding, True) if sample else None
    return cold_config(name, surveyed, settings)


def _read_sample(
    path: Path,
    model: Path,
    settings: dict[str, Any],
    reference_fields: dict[str, str | None],
    encoding: str | None,
    is_ordered: bool,
) -> "TrafficSample":
    """Reads the sample. Unless it has fields of its own, it may have the reference's."""
    from monitor._cli.sample import TrafficSample

    try:
        return TrafficSample.read(path, model, settings, encoding, is_ordered)
    except InputError as error:
        if settings["fields"] or not reference_fields:
            raise
        shared = {field: key for field, key in reference_fields.items() if field != "label"}
        try:
            return TrafficSample.read(
                path, model, settings | {"fields": shared}, encoding, is_ordered
            )
        except InputError:
            raise error from None


def _has_columns(
    path: Path, names: list[str], fields: Any, encoding: str | None, records_at: str | None
) -> bool:
    from monitor._data.names import folded
    from monitor._read.files.inputs import inputs_of

    if not names or (file := inputs_of(path, fields, encoding, records_at=records_at)[0]).is_pipe:
        return True
    with file.open() as contents:
        keys = set(map(folded, contents.keys))
    return all({folded(name), folded(name.partition(".")[0])} & keys for name in names)
