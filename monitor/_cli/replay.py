"""The ``replay`` command."""

import sys
from dataclasses import replace
from enum import StrEnum
from logging import INFO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor._cli.options import Encoding, Fields, SegmentBy, StreamName, comma_separated, field_map
from monitor._errors import InputError
from monitor._logs import log

if TYPE_CHECKING:
    from monitor._engine.engine import Window
    from monitor._plan import Plan
    from monitor._replay import Replay
    from monitor._views.report import Report


class Output(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The records; - is standard input.")],
    model: Annotated[Path | None, _option("PATH", "A model file, from fit.")] = None,
    window: Annotated[str | None, _option("SIZE", "Records (10000) or a duration (1h).")] = None,
    step: Annotated[str | None, _option("SIZE", "How far it slides; by default, its size.")] = None,
    lateness: Annotated[str | None, _option("DURATION", "How long to wait for records.")] = None,
    segment_by: SegmentBy = None,
    tolerance: Annotated[str | None, _option("X", "The shift that matters: 0.05, or 2x.")] = None,
    baseline: Annotated[str | None, _option("KIND", "reference (the default) or learn.")] = None,
    methods: Annotated[list[str] | None, _option("A,B,...", "Only these methods.")] = None,
    confidence: Annotated[float | None, _option("X", "Of the intervals [0.95].")] = None,
    audit: Annotated[
        float | None, _option("RATE", "Use this fraction of the labels; 1 is all.")
    ] = None,
    labels: Annotated[Path | None, _option("FILE", "True labels, joined by id.")] = None,
    seed: Annotated[int, _option("N", "Of the labels that --audit draws.")] = 0,
    primary: Annotated[str | None, _option("METHOD", "The method that drives alerts.")] = None,
    config: Annotated[Path | None, _option("PATH", "Take the settings from a config.")] = None,
    stream: StreamName = None,
    output: Annotated[Output, typer.Option(help="What to print.")] = Output.TABLE,
    report: Annotated[Path | None, _option("FILE.html", "Also write a page with charts.")] = None,
    format: Annotated[
        str | None, _option("NAME", "A model server's format, such as kserve.")
    ] = None,
    field: Fields = None,
    timezone: Annotated[str | None, _option("ZONE", "Of times that name none [UTC].")] = None,
    time_format: Annotated[
        str | None, _option("FORMAT", "day-first, month-first, epoch, excel or a strptime pattern.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Run a file of records through the monitor, and print every window.

    Give --model and --window, or --config. Options override the config.
    """
    from monitor._decode.files import RecordFile
    from monitor._replay import Replay
    from monitor._runtime import tune_process
    from monitor._views.report import Report

    settings = {
        "model": model and model.absolute(),
        "window": {"size": window, "step": step, "lateness": lateness},
        "segment_by": comma_separated(segment_by) or None,
        "alerts": {"tolerance": tolerance, "baseline": baseline, "method": primary},
        "methods": comma_separated(methods) or None,
        "fields": field_map(field) or None,
        "confidence": confidence,
        "format": format,
        "audit": True if audit or labels else None,
        "timezone": timezone,
        "time_format": time_format,
    }
    if config is None and (model is None or window is None or stream):
        raise InputError("give --model and --window, or --config with an optional --stream")
    if audit is not None and not 0 < audit <= 1:
        raise InputError(f"--audit takes a fraction above 0 and at most 1, not {audit:g}")
    plan = replace(_plan(settings, config, stream), with_truth=report is not None)
    page = Report(plan, report) if report else None
    second = RecordFile(labels, plan.config.audit.fields) if labels and plan.config.audit else None
    run = Replay(plan, RecordFile(file, plan.config.fields, encoding), config is None, second)
    if audit:
        run.audit(audit, abs(seed))
    tune_process()
    _print(run, plan, output, page)
    run.conclude()
    if page:
        page.write(file.name if str(file) != "-" else "standard input", run.stream)
        log(INFO, "report", f"wrote {report}")


def _plan(settings: dict[str, Any], config: Path | None, name: str | None) -> "Plan":
    from pydantic import ValidationError

    from monitor._config.load import describe, load_config
    from monitor._config.stream import StreamConfig
    from monitor._errors import SettingError
    from monitor._plan import make_plan

    base, folder = {}, Path()
    if config:
        whole, source = load_config(config, offline=True)
        name = whole.choose(name)
        streams = dict(zip(whole.streams, source.data["streams"].values(), strict=True))
        base, folder = streams[name], config.absolute().parent
        if settings["window"]["size"]:  # the config's step may not suit another size
            timed = ("lateness", "idle_timeout") * settings["window"]["size"][-1].isdigit()
            base["window"] = {k: v for k, v in base["window"].items() if k not in ("step", *timed)}
    try:
        context = {"folder": folder, "offline": True}
        chosen = StreamConfig.model_validate(_overlaid(base, settings), context=context)
        return make_plan(name or "default", chosen)
    except ValidationError as error:
        keys, problem = describe(error.errors()[0], StreamConfig)
        keys = keys or ["model"]
        key = str(keys[1] if keys[0] in ("window", "alerts") and keys[1:] else keys[0])
        option = {"size": "window", "fields": "field", "method": "primary"}.get(key, key).replace(
            "_", "-"
        )
        raise InputError(f"--{option}: {problem}") from None
    except SettingError as error:
        if config and not settings.get(error.keys[0]):
            raise InputError(
                source.explain(["streams", str(name), *error.keys], str(error))
            ) from None
        raise


def _overlaid(base: Any, options: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in options.items():
        if key == "fields" and value:
            merged[key] = merged.get(key, {}) | value
        elif isinstance(value, dict):
            merged |= {key: inner} if (inner := _overlaid(merged.get(key), value)) else {}
        elif value is not None and not (key == "audit" and merged.get(key)):
            merged[key] = value
    return merged


def _print(run: "Replay", plan: "Plan", output: Output, page: "Report | None") -> None:
    import msgspec

    from monitor._views.documents import window_documents
    from monitor._views.window_table import WindowTable

    table, encoder = WindowTable(plan), msgspec.json.Encoder()
    header = [table.header()]

    def show(windows: "list[Window]") -> None:
        if page:
            for window in windows:
                page.add(window)
        documents = [d for window in windows for d in window_documents(plan, window)]
        if output is Output.JSONL and sys.stdout.isatty():  # the progress bar must see it
            print(encoder.encode_lines(documents).decode(), end="")
        elif output is Output.JSONL:
            sys.stdout.buffer.write(encoder.encode_lines(documents))
        elif documents:
            print(*header, *(line for d in documents for line in table.lines(d)), sep="\n")
            header.clear()
        sys.stdout.flush()

    run.stream.engine.sink = show
    for unfinished in run.windows():
        show(unfinished)
