"""The tables of the reference pages, from the config's classes, the commands and the metrics."""

import ast
import inspect
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import typer
from pydantic import ByteSize
from pydantic.fields import FieldInfo

from monitor._base.clock import format_duration
from monitor._cli import app
from monitor._cli.help import USUAL
from monitor._config import databases, prometheus, root, sources, stream, tokens
from monitor._config.values import Duration, Section
from monitor._outputs.metrics.catalogue import FAMILIES, OF_UPDATE, OWN, full_names

SECTIONS: dict[str, tuple[type[Section], str]] = {
    "Top level": (root.Config, "operations.md"),
    "tls": (root.Tls, ""),
    "tokens": (tokens.Tokens, "operations.md#access"),
    "A stream": (stream.StreamConfig, ""),
    "window": (stream.WindowConfig, "alerts.md#windows"),
    "alerts": (stream.AlertsConfig, "alerts.md#alerts"),
    "audit": (stream.AuditConfig, "labels.md"),
    "review": (stream.ReviewConfig, "labels.md#the-review-queue"),
    "A reviewer": (stream.ReviewerConfig, "labels.md#fallible-reviewers"),
    "dead_letter": (stream.DeadLetterConfig, ""),
    "unique_ids": (stream.UniqueIds, "inputs.md#databases"),
    "An http source": (sources.HttpSource, "producers.md#tallies"),
    "A file source": (sources.FileSource, "inputs.md#following-files"),
    "A kafka source": (sources.KafkaSource, "producers.md#kafka"),
    "An sql source": (sources.SqlSource, "inputs.md#databases"),
    "A prometheus source": (prometheus.PrometheusSource, "inputs.md#histograms"),
    "sink": (databases.SinkConfig, "periods.md#the-sink"),
}
"""By heading: each section, and the guide that explains it."""


def config_keys() -> Iterator[str]:
    for heading, (section, guide) in SECTIONS.items():
        meanings = _docstrings(section)
        rows = [
            [f"`{field.alias or name}`", _default(field), meanings[name]]
            for name, field in section.model_fields.items()
            if name != "type"
        ]
        yield f"## {heading}"
        if guide:
            yield f"See [the guide]({guide})."
        yield _table(["key", "default", "meaning"], rows)


def _docstrings(section: type[Section]) -> dict[str, str]:
    """Of its keys. pydantic could read them, but would do so at every start."""
    found = {}
    for owner in (x for x in section.__mro__ if issubclass(x, Section)):
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    match value := field.default:
        case bool():
            text = str(value).lower()
        case sources.HttpSource():
            text = f"{{type: {value.type}}}"
        case root.ListenAddress(host, port):
            text = f"{host}:{port}"
        case Section() | None | "" | () | dict():
            return ""
        case ByteSize():
            text = value.human_readable().replace(".0", "")
        case int() if value and _is_duration(field):
            text = format_duration(value)
        case tuple():
            text = f"[{', '.join(value)}]"
        case _:
            text = str(value)
    return f"`{text}`"


def _is_duration(field: FieldInfo) -> bool:
    return FieldInfo.from_annotation(Duration).metadata[0] in field.metadata  # type: ignore[arg-type]


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    rows = []
    for name, command in group.commands.items():
        options = [max(x.opts, key=len) for x in command.params if x.param_type_name == "option"]
        usual = [f"--{x.replace('_', '-')}" for x in USUAL.get(name, "").split()]
        arguments = [x.metavar for x in command.params if x.param_type_name == "argument"]
        usage = " ".join([name, *arguments]).replace("|", r"\|")
        summary = " ".join(command.help.split("\n\n")[0].split())
        shown = " ".join(f"`{option}`" for option in usual or options)
        rows.append([f"`{usage}`", summary, shown])
    yield _table(["command", "what it does", "usual options"], rows)


def metrics() -> Iterator[str]:
    names = full_names()
    groups: dict[str, list[list[str]]] = {}
    for name, family in (FAMILIES | OWN | OF_UPDATE).items():
        is_whole = name not in FAMILIES or f"prevalence_{name}" in names
        full = f"prevalence_{name}" if is_whole else f"prevalence_segment_{name}"
        heading = "Of a stream" if "stream" in family.labels else "Of the daemon"
        if family.per_segment:
            heading = "Of a stream and its segments" if is_whole else "Of segments alone"
        labels = ", ".join(label for label in family.labels if label != "stream")
        groups.setdefault(heading, []).append([f"`{full}`", labels, family.help])
    for heading, rows in groups.items():
        yield f"## {heading}"
        yield _table(["name", "labels", "meaning"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    top, *lines = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([top, "|---" * len(header) + "|", *lines])
