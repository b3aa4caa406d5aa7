"""What ``check`` says about many streams: a line for each, or JSON."""

from collections.abc import Mapping, Sequence

import msgspec

from monitor._alerts.kind import DIRECTIONS
from monitor._base.errors import counted
from monitor._base.logs import printable
from monitor._base.shares import share_text
from monitor._config.fleet import Broken, Fleet
from monitor._outputs.documents import Document
from monitor._outputs.pages.status import broken_document
from monitor._outputs.terminal.budget import size_text
from monitor._outputs.terminal.check_report import CheckedStream, Outlook, memory_text

_HEADINGS = ["stream", "labels", "window", "rarest class", "interval", "rise", "memory", "verdict"]
_LEGEND = (
    "The interval, and the rise that pages within a window, are that class's, in points. "
    "--stream NAME tells more."
)


def fleet_text(streams: Sequence[CheckedStream], broken: Sequence[Broken]) -> str:
    """No row is folded, so that each stream's line can be searched for."""
    rows = [_HEADINGS, *map(_row, streams)]
    for each in broken:
        labels = _labels_text(each.metric_labels)
        rows.append([each.stream or each.file.name, labels, *[""] * 5, "broken"])
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, _LEGEND])


def _row(stream: CheckedStream) -> list[str]:
    plan = stream.plan
    figures = ["" if plan.model.has_reference else "no model", "", ""]
    if outlook := stream.outlook:
        c = stream.traffic.mix.argmin()
        figures = [
            f"{plan.model.classes[c]} {share_text(stream.traffic.mix[c])}",
            f"±{size_text(outlook.half_widths[c])}",
            size_text(outlook.smallest[c, 0]),
        ]
    return [
        plan.name,
        _labels_text(plan.config.metric_labels),
        str(plan.config.window.size) if plan.config.has_windows else "none",
        *figures,
        memory_text(stream.cost),
        counted(len(stream.warnings), "warning") if stream.warnings else "ok",
    ]


def _labels_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in labels.items())


def fleet_json(
    fleet: Fleet,
    streams: Sequence[CheckedStream],
    broken: Sequence[Broken],
    warnings: Sequence[str],
) -> str:
    documents = [_document(fleet, stream) for stream in streams]
    return _report(documents, list(map(broken_document, broken)), warnings)


def refusal_json(main_file: Broken, warnings: Sequence[str]) -> str:
    return _report([], [broken_document(main_file)], warnings)


def _report(streams: list[Document], broken: list[Document], warnings: Sequence[str]) -> str:
    report = {
        "valid": not broken,
        "streams": streams,
        "broken": broken,
        "warnings": list(map(printable, warnings)),
    }
    return msgspec.json.encode(report).decode()


def _document(fleet: Fleet, stream: CheckedStream) -> Document:
    plan = stream.plan
    return {
        "name": plan.name,
        "file": printable(str(fleet.written[plan.name].file.path)),
        "metric_labels": plan.config.metric_labels,
        "classes": plan.model.classes,
        "source": plan.config.source.type,
        "window": str(plan.config.window) if plan.config.has_windows else None,
        "forecast": stream.outlook and _forecast(stream, stream.outlook),
        "memory_bytes": round(stream.cost.memory),
        "step_seconds": float(stream.cost.step_seconds),
        "series": int(stream.cost.series),
        "keeps_up": stream.keeps_up,
        "warnings": list(map(printable, stream.warnings)),
    }


def _forecast(stream: CheckedStream, outlook: Outlook) -> Document:
    classes: Document = {}
    for c, name in enumerate(stream.plan.model.classes):
        classes[name] = {
            "share": float(stream.traffic.mix[c]),
            "half_width": float(outlook.half_widths[c]),
        }
        for side, direction in enumerate(DIRECTIONS):
            classes[name][direction] = {
                "pages_in_a_window": float(outlook.smallest[c, side]),
                "lasting_move": float(outlook.lasting[c, side]),
                "pages_after_windows": float(outlook.delays[c, side]),
            }
    return {"records": float(outlook.records), "classes": classes}
