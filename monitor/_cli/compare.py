"""The ``compare`` command."""

import json
import re
from datetime import date, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError, listed
from monitor._cli.options import Encoding, Fields, StreamName, WeightBy, comma_separated, field_map
from monitor._cli.remote import Url, ask
from monitor._cli.replay import Gold, Models, gold_reviewers, model_paths

_SIDE = "FROM..TO[,FIELD=VALUE...]"


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def compare(
    source: Annotated[
        list[Path],
        typer.Argument(metavar="CONFIG | FILE...", help="A daemon's config, or files of records."),
    ],
    a: Annotated[str, typer.Option("--a", metavar=_SIDE, help="What to compare with.")],
    b: Annotated[str, typer.Option("--b", metavar=_SIDE, help="TO is not included.")],
    by: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Split the difference by this.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--class", metavar="CLASS", help="The one to explain [the rarest]."),
    ] = None,
    output: Annotated[OutputFormat, typer.Option(help="What to print.")] = OutputFormat.TABLE,
    stream: StreamName = None,
    url: Url = None,
    config: Annotated[
        Path | None, typer.Option(metavar="PATH", help="This and the rest are as for replay.")
    ] = None,
    model: Models = None,
    classes: Annotated[str | None, typer.Option(metavar="A,B,...")] = None,
    positive: Annotated[str | None, typer.Option(metavar="CLASS")] = None,
    audit: Annotated[float | None, typer.Option(metavar="RATE")] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
    gold: Gold = None,
    weight_by: WeightBy = None,
    field: Fields = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE")] = None,
    time_format: Annotated[str | None, typer.Option(metavar="FORMAT")] = None,
    encoding: Encoding = None,
) -> None:
    """Say how side b differs from side a, in a daemon's state or in a log.

    A side is a range of days, as in 2026-11-02..2026-11-09,language=es or ...,model_version=v2.
    """
    from monitor._outputs.documents import comparison_document
    from monitor._outputs.terminal.comparison import comparison_text

    asked = {"a": _side(a, "--a"), "b": _side(b, "--b"), "by": comma_separated(by)}
    options = {
        "config": config,
        "model": model_paths(model),
        "classes": classes,
        "positive": positive,
        "audit": audit,
        "labels": labels,
        "reviewers": gold_reviewers(gold),
        "weight_by": weight_by,
        "fields": field_map(field) or None,
        "timezone": timezone,
        "time_format": time_format,
        "encoding": encoding,
    }
    if not (config or model or classes):
        if len(source) > 1 or source[0].suffix.lower() not in (".yml", ".yaml"):
            raise InputError("give a daemon's config (.yml), or records with --model or --config")
        if given := [key for key, value in options.items() if value is not None]:
            raise InputError(f"a daemon has its own settings, so leave out {listed(given)}")
        result = None if url else _of_state(source[0], stream, asked)
    else:
        result = _of_log(source, asked, options | {"stream": stream})
    is_json = output == OutputFormat.JSON
    if result:
        print(json.dumps(comparison_document(result)) if is_json else comparison_text(result, name))
    else:
        route = "compare" if name is None else f"compare?{urlencode({'class': name})}"
        accept = "application/json" if is_json else "text/plain"
        print(ask(source[0], stream, url, "POST", route, json.dumps(asked).encode(), accept))


def _side(text: str, option: str) -> dict[str, Any]:
    """
    >>> list(_side("2026-11-02,city=Bath, Avon,model_version=2", "--a").values())
    ['2026-11-02', '2026-11-03', {'city': 'Bath, Avon'}, '2']
    """
    days, *pairs = re.split(r",(?=[^,=]+=)", text)
    first, _, stop = days.partition("..")
    try:
        stop = stop or str(date.fromisoformat(first) + timedelta(days=1))
    except (ValueError, OverflowError):
        raise InputError(f"{option} takes {_SIDE}, as in 2026-11-02..2026-11-09") from None
    segment = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    if len(segment) < len(pairs):
        raise InputError(f"{option} names a field twice; a side has one value for each")
    version = segment.pop("model_version", None)
    return {"from": first, "to": stop, "segment": segment, "model_version": version}


def _of_state(config: Path, stream: str | None, asked: dict[str, Any]) -> Any:
    """Compare in a state on this machine, if there is one, whether or not its daemon runs."""
    from monitor._config.load import load_config
    from monitor._jobs.stored.session import pipeline_as_stored
    from monitor._periods import comparing
    from monitor._plan.making import plan_of
    from monitor._store.database import path_of

    settings = load_config(config, offline=True)
    plan = plan_of(settings, settings.choose(stream))
    if not (settings.state_dir and (path := path_of(settings.state_dir, plan.name)).exists()):
        return None
    return comparing.compare(pipeline_as_stored(plan, path).periods(with_old_models=True), **asked)


def _of_log(files: list[Path], asked: dict[str, Any], options: dict[str, Any]) -> Any:
    from monitor._base.runtime import tune_process
    from monitor._jobs.replay import Replay
    from monitor._periods import comparing

    if not options["config"]:
        fields = [*asked["a"]["segment"], *asked["b"]["segment"], *asked["by"]]
        options["segment_by"] = [x for x in dict.fromkeys(fields) if x != "model_version"] or None
    run = Replay(files, options.pop("model"), period="day", kinds=(), **options)
    tune_process()
    run.run()
    run.conclude()
    return comparing.compare(run.pipeline.periods(), **asked)
