"""Windows as tables: a plain one to read, and a tidy one for programs."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import msgspec

from monitor._base.logs import printable
from monitor._base.shares import share_text, span_text
from monitor._engine.plan import Plan
from monitor._engine.windows import Document
from monitor._model.methods import AUDITED


class WindowTable:
    def __init__(self, plan: Plan, is_calendar: bool) -> None:
        self._classes = plan.model.classes
        shown = (
            ("cc", "pcc", plan.ranked_without_labels[0], AUDITED) if is_calendar else plan.methods
        )
        self._methods = [key for key in plan.methods if key in shown]
        self._time = "start" if is_calendar else "end"
        self._segmented = bool(plan.config.segment_by)
        end = 25 if is_calendar else 20 if plan.config.window.size.is_time else 11
        name = max(5, *(len(printable(name)) for name in self._classes))
        self._widths = [-end, *[-16] * self._segmented, 9, -name, *[7] * len(self._methods), -15, 0]

    def header(self) -> str:
        segment = ["segment"] * self._segmented
        return self._line(
            [
                self._time,
                *segment,
                "records",
                "class",
                *self._methods,
                "interval",
                "alerts" if self._time == "end" else "rests on",
            ]
        )

    def lines(self, window: Document) -> Iterator[str]:
        segment = ["/".join(window["segment"].values()) or "(all)"] * self._segmented
        start = [str(window[self._time]), *segment, f"{window['records']:,}"]
        general = [alert["kind"] for alert in window["alerts"] if "class" not in alert]
        if "period" in window:
            general = [
                f"{window['labels']:,} labels"
                if window["evidence"] == "labels"
                else window["evidence"]
            ]
        elif window["evidence"] == "uncorrected" and "evidence_by_class" not in window:
            general.append("uncorrected")
        notes = {
            "partial": "(partial window)",
            "open": "(open)",
            "rejections_matter": "(many rejected)",
            "skips_matter": "(many skipped)",
        }
        general += [note for key, note in notes.items() if window.get(key)]
        for name in self._classes:
            shares = [window["estimates"].get(key, {}).get(name) for key in self._methods]
            bounds = window["intervals"].get(window["primary"], {}).get(name)
            own = [
                f"{a['kind']} {a.get('direction', '')}".strip()
                for a in window["alerts"]
                if a.get("class") == name
            ]
            if window.get("evidence_by_class", {}).get(name) == "uncorrected":
                own.append("uncorrected")
            if window.get("skips_matter") and name in window["range"]:
                own.append(span_text(*window["range"][name]) + " at worst")
            yield self._line(
                [
                    *start,
                    name,
                    *("-" if share is None else share_text(share) for share in shares),
                    span_text(*bounds) if bounds else "-",
                    ", ".join(own + general),
                ]
            )
            start = [""] * len(start)
            general = []

    def _line(self, cells: list[str]) -> str:
        padded = (
            printable(cell).ljust(-width) if width < 0 else cell.rjust(width)
            for cell, width in zip(cells, self._widths, strict=True)
        )
        return "  ".join(padded).rstrip()


_TIDY = ("records", "method", "primary", "class", "estimate", "lower", "upper", "baseline")
_TIDY_TAIL = ("alerts", "partial", "evidence", "count", "count_lower", "count_upper")
_OF_PERIODS = ("period", "open", "labels", "final", "revision", "model", "covers")
_OF_SKIPS = ("skipped", "range_lower", "range_upper", "skips_matter")


def tidy_columns(segment_by: Sequence[str], is_calendar: bool = False) -> list[str]:
    taken = (
        "stream",
        "start",
        "end",
        *_TIDY,
        *_TIDY_TAIL,
        *((*_OF_PERIODS, *_OF_SKIPS) if is_calendar else ()),
    )
    fields = (f"segment_{name}" if name in taken else name for name in segment_by)
    return [*taken[:3], *fields, *taken[3:]]


def tidy_rows(window: Document, segment_by: Sequence[str]) -> Iterator[list[Any]]:
    """One for each method and class. The whole stream has no value for the segment fields."""
    segment = map(window["segment"].get, segment_by)
    of_period = {"covers": 1.0} | window
    ends = [_cell(of_period[key]) for key in _OF_PERIODS] if "period" in window else []
    start = [window["stream"], window["start"], window["end"], *segment, window["records"]]
    for method, shares in window["estimates"].items():
        for name, share in shares.items():
            bounds = window["intervals"].get(method, {}).get(name, (None, None))
            kinds = " ".join(a["kind"] for a in window["alerts"] if a.get("class", name) == name)
            figures = [share, *bounds, (window["baseline"] or {}).get(name)]
            yield [
                *start,
                method,
                method == window["primary"],
                name,
                *figures,
                kinds,
                "partial" in window,
                window.get("evidence_by_class", {}).get(name, window["evidence"]),
                *(
                    x if x is None else x * window.get("weight", window["records"])
                    for x in figures[:3]
                ),
                *ends,
                *(_skips(window, method, name) if ends else ()),
            ]


def _skips(period: Document, method: str, name: str) -> list[Any]:
    has_range = "range" in period and method in (period["primary"], AUDITED)
    bounds = period["range"].get(name, (None, None)) if has_range else (None, None)
    return [sum(period.get("skipped", {}).values()), *bounds, period.get("skips_matter", False)]


def _cell(value: Any) -> Any:
    return " ".join(value) if isinstance(value, list) else value


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value

    # The writer quotes only the characters of its own line end, so that must have both.
    text = io.StringIO()
    lines = SimpleNamespace(write=lambda line: text.write(line.removesuffix("\r\n") + "\n"))
    csv.writer(lines, lineterminator="\r\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def printer(plan: Plan, style: str, is_calendar: bool) -> Callable[[list[Document]], None]:
    """Prints windows as they come. The header waits for the first."""
    table = WindowTable(plan, is_calendar)
    fields = plan.config.segment_by
    encode = msgspec.json.Encoder().encode_lines
    header = [
        as_csv([tidy_columns(fields, is_calendar)]) if style == "csv" else f"{table.header()}\n"
    ]
    is_terminal = sys.stdout.isatty()

    def show(windows: list[Document]) -> None:
        if style == "jsonl" and not is_terminal:  # there, the progress bar must see it
            sys.stdout.buffer.write(encode(windows))
        elif style == "jsonl":
            print(encode(windows).decode(), end="")
        elif windows:
            if style == "csv":
                text = as_csv(row for window in windows for row in tidy_rows(window, fields))
            else:
                text = "".join(f"{line}\n" for window in windows for line in table.lines(window))
            print(*header, text, sep="", end="")
            header.clear()

    return show
