"""The ``replay`` command."""

import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from logging import INFO
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._cli.fit import MissingLabel, MissingScore, MultiLabel
from monitor._cli.options import (
    ClassLabel,
    Decimal,
    Encoding,
    Fields,
    HeaderEnv,
    Metric,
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
    headers_in,
)


class OutputFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Models = Annotated[
    list[str] | None, _option("PATH", "A model file, from fit; or VERSION=PATH for each version.")
]
Gold = Annotated[
    list[str] | None,
    _option("NAME[=BUDGET]", "A gold reviewer; the others are then fallible. Repeatable."),
]


def replay(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Files, folders, - for standard input, or a URL with --metric."
        ),
    ],
    model: Models = None,
    window: Annotated[
        str | None, _option("SIZE", "Records (10000), a duration (1h) or all.")
    ] = None,
    step: Annotated[str | None, _option("SIZE", "How far it slides; by default, its size.")] = None,
    lateness: Annotated[str | None, _option("DURATION", "How long to wait for records.")] = None,
    segment_by: SegmentBy = None,
    tolerance: Annotated[
        str | None, _option("X", "A move that must not page: 0.05, or 2x.")
    ] = None,
    catch: Annotated[str | None, _option("X", "A move that must page: 0.1, or 2x.")] = None,
    season: Annotated[str | None, _option("1d|7d", "A baseline for each time of it.")] = None,
    baseline: Annotated[
        str | None, _option("KIND", "reference, learn or ham=0.9,spam=0.1.")
    ] = None,
    methods: Annotated[list[str] | None, _option("A,B,...", "Only these methods.")] = None,
    all_methods: Annotated[
        bool, typer.Option("--all-methods", help="Give the table a column for every method.")
    ] = False,
    confidence: Annotated[float | None, _option("X", "Of the intervals [0.95].")] = None,
    audit: Annotated[
        float | None, _option("RATE", "Use this fraction of the labels; 1 is all.")
    ] = None,
    labels: Annotated[str | None, _option("FILE", "True labels, joined by id.")] = None,
    query: Query = None,
    labels_query: Annotated[str | None, _option("SQL", "With a URI as --labels.")] = None,
    metric: Metric = None,
    class_label: ClassLabel = None,
    header_env: HeaderEnv = None,
    from_: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="With --metric: where to start.")
    ] = None,
    to: Annotated[str | None, _option("DATE", "With --metric: where to stop [now].")] = None,
    unique_ids: Annotated[
        bool | None, typer.Option("--unique-ids", help="Count each id once.")
    ] = None,
    review: Annotated[int | None, _option("N", "Let the monitor choose N labels a window.")] = None,
    period: Annotated[
        str | None, _option("day|week|month", "Print these, not the windows.")
    ] = None,
    periods: Annotated[
        list[str] | None, _option("A,B,...", "These periods, for the report.")
    ] = None,
    week_start: Annotated[str | None, _option("DAY", "Of the weeks [monday].")] = None,
    weight_by: WeightBy = None,
    scores: Annotated[
        str | None, _option("KIND", "What the numbers are: logits, percent or confidence.")
    ] = None,
    label_delay: Annotated[int, _option("W", "Labels come this many windows late.")] = 0,
    seed: Annotated[int, _option("N", "Of the labels that --audit or --review draws.")] = 0,
    primary: Annotated[str | None, _option("METHOD", "The method that drives alerts.")] = None,
    config: Annotated[Path | None, _option("PATH", "Take the settings from a config.")] = None,
    stream: StreamName = None,
    output: Annotated[OutputFormat, typer.Option(help="What to print.")] = OutputFormat.TABLE,
    report: Annotated[Path | None, _option("FILE.html", "Also write a page with charts.")] = None,
    summary: Annotated[Path | None, _option("FILE.json", "Also write the incidents.")] = None,
    format: Annotated[
        str | None, _option("NAME", "A model server's format, such as kserve.")
    ] = None,
    field: Fields = None,
    timezone: Annotated[str | None, _option("ZONE", "Of times that name none [UTC].")] = None,
    time_format: TimeFormat = None,
    answer: VerdictAt = None,
    records_at: RecordsAt = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    labels_answer: Annotated[
        str | None, _option("X", "As --answer, for a judge's --labels.")
    ] = None,
    encoding: Encoding = None,
    min_records: Annotated[
        str | None, _option("N", "The fewest records for an estimate [10].")
    ] = None,
    max_future: Annotated[
        str | None, _option("DURATION", "Reject times that are further ahead [1h].")
    ] = None,
    max_segments: Annotated[str | None, _option("N", "Further segments are pooled [1000].")] = None,
    model_version: Annotated[
        str | None, _option("NAME", "Count only this version's records.")
    ] = None,
    kinds: Annotated[list[str] | None, _option("A,B,...", "Only these kinds of alert.")] = None,
    direction: Annotated[
        str | None, _option("WAY", "Which moves page: both, up, down or none.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        _option(
            "CLASS.KEY=X",
            "For one class: fraud.tolerance=2x. Repeatable. Or A,B,... in place of --model.",
        ),
    ] = None,
    positive: Annotated[
        str | None, _option("CLASS", "Without a model: the class of a lone score.")
    ] = None,
    gold: Gold = None,
    trust_labels: Annotated[
        bool | None, typer.Option("--trust-labels", help="Count labels that look wrong.")
    ] = None,
    multi_label: MultiLabel = False,
    missing_score: MissingScore = None,
    missing_label: MissingLabel = None,
    learn_windows: Annotated[
        str | None, _option("N", "The windows from which a baseline is learnt [3].")
    ] = None,
    false_alarm_every: Annotated[
        str | None, _option("SIZE", "How rare a false alert should be.")
    ] = None,
    detector: Annotated[
        str | None, _option("NAME", "For `change`: shiryaev_roberts, adwin or page_hinkley.")
    ] = None,
    misfit_floor: Annotated[
        str | None, _option("X", "The smallest drift that raises `misfit` [0.2].")
    ] = None,
    min_labels: Annotated[
        str | None, _option("N", "The fewest labels for an estimate from them [30].")
    ] = None,
) -> None:
    """Run files of records through the monitor, and print every window.

    Give --model, or else --config, which options override. Without --window or --period, a model
    gives one estimate for all the records.
    """
    from monitor._base.runtime import tune_process
    from monitor._config.stream import shares_in
    from monitor._data.figures import Figures
    from monitor._jobs.replay import Replay
    from monitor._outputs.pages.report import Report, check_report_path, write_report
    from monitor._outputs.summary_file import check_summary_path, write_summary
    from monitor._outputs.terminal.figures import printer

    apart = {"files", "model", "field", "gold", "primary", "header_env"}
    apart |= {"output", "report", "summary", "all_methods"}
    options = {name: value for name, value in context.params.items() if name not in apart}
    for name in ("segment_by", "methods", "kinds", "periods"):
        options[name] = comma_separated(options[name]) or None
    options |= {"fields": field_map(field) or None, "classes": _by_class(classes)}
    options["method"] = primary
    options["headers_env"] = headers_in(header_env) or None
    options["multi_label"] = multi_label or None
    options["reviewers"] = gold_reviewers(gold)
    if baseline and "=" in baseline:
        options["baseline"] = shares_in(baseline)
    run = Replay(files, model_paths(model), report is not None, **options)
    page = Report(run.plan)
    show = printer(run.plan, output, bool(run.period), all_methods or bool(methods))
    if report:
        check_report_path(report)
    if summary:
        check_summary_path(summary)
    tune_process()

    def take(windows: Sequence[Figures]) -> None:
        for window in windows if report else ():
            page.add(window)
        if not run.period:
            show(windows)

    run.run(take)
    if run.period:
        show(run.periods())
    sys.stdout.flush()
    run.conclude()
    if summary:
        write_summary(summary, run.summary())
    if report:
        write_report(report, page.page(run.name, run.pipeline.snapshot()))
        log(INFO, "report", f"wrote {report}")


def model_paths(given: list[str] | None) -> str | dict[str, str] | None:
    if not given or "=" not in given[-1] or Path(given[-1]).exists():
        return given[-1] if given else None
    if not all("=" in pair for pair in given):
        raise InputError("with several models, give each as --model VERSION=PATH")
    return dict(pair.split("=", 1) for pair in given)


def gold_reviewers(given: list[str] | None) -> dict[str, dict[str, object]] | None:
    pairs = (pair.partition("=") for pair in comma_separated(given))
    return {name: {"gold": True, "budget": budget or None} for name, _, budget in pairs} or None


def _by_class(pairs: list[str] | None) -> dict[str, dict[str, str]] | list[str] | None:
    if pairs and not any("=" in pair for pair in pairs) and len(comma_separated(pairs)) > 1:
        return comma_separated(pairs)
    settings: dict[str, dict[str, str]] = {}
    for pair in pairs or ():
        if not (parts := re.fullmatch(r"(.+)\.(\w+)=(.+)", pair)):
            raise InputError(
                f"--classes takes CLASS.KEY=VALUE, as in fraud.tolerance=2x, not {pair!r}"
            )
        settings.setdefault(parts[1], {})[parts[2]] = parts[3]
    return settings or None
