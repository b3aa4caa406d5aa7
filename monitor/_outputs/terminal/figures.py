"""Windows and periods, as ``replay`` prints them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from math import isnan, nan

import msgspec

from monitor._alerts.describing import without_mirrors
from monitor._base.logs import printable
from monitor._base.shares import share_text, span_text
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._model.methods import TEXTBOOK
from monitor._outputs.columns import as_csv
from monitor._outputs.documents import figure_documents
from monitor._outputs.tables import table_columns, tidy_table
from monitor._plan.plan import Plan

_USUAL: dict[str, Sequence[str]] = {"naive": ["cc"], "textbook": TEXTBOOK}
"""By heading, the methods of which a column shows the first that has an estimate."""


def _all_methods(plan: Plan) -> dict[str, Sequence[str]]:
    return {key: [key] for key in plan.methods}


class WindowTable:
    def __init__(self, plan: Plan, is_calendar: bool, has_all_methods: bool) -> None:
        self._plan = plan
        self._classes = plan.model.classes
        self._methods = _all_methods(plan) if has_all_methods else _USUAL
        self._time = "start" if is_calendar else "end"
        self._segmented = bool(plan.config.segment_by)
        end = 25 if is_calendar else 20 if plan.config.window.size.is_time else 11
        name = max(5, *(len(printable(name)) for name in self._classes))
        segment = [-16] if self._segmented else []
        widths = [max(len(heading), 7) for heading in self._methods]
        self._widths = [-end, *segment, 9, -name, 8, -15, *widths, 0]

    def header(self) -> str:
        segment = ["segment"] if self._segmented else []
        return self._line(
            [
                self._time,
                *segment,
                "records",
                "class",
                "estimate",
                "interval",
                *self._methods,
                "alerts" if self._time == "end" else "rests on",
            ]
        )

    def lines(self, figures: Figures, row: int) -> Iterator[str]:
        segment = ["/".join(figures.segments[row]) or "(all)"] if self._segmented else []
        time = figures.start if figures.period else figures.end
        start = [str(time), *segment, f"{figures.records[row]:,.0f}"]
        firing = [x for x in figures.alerts if x.segment == figures.segments[row]]
        alerts = [x.subject for x in without_mirrors(self._plan, firing)]
        general = [subject.kind for subject in alerts if not subject.class_name]
        general += _qualifiers(figures, row)
        primary, lower, upper, _ = figures.headline(row).tolist()
        evidence = figures.evidence_by_class(row)
        unknown = [nan] * len(self._classes)
        solved = {
            key: x.shares[row].tolist() for key, x in figures.estimates.items() if x.solved[row]
        }
        shares = [
            next((solved[key] for key in keys if key in solved), unknown)
            for keys in self._methods.values()
        ]
        period = figures.period
        for c, name in enumerate(self._classes):
            notes = [f"{x.kind} {x.direction}".strip() for x in alerts if x.class_name == name]
            if evidence.get(name) == "uncorrected":
                notes.append("uncorrected")
            skips = period.skips if period and period.skips_matter(row) else None
            if skips and skips.ranges[row, c, 1] > upper[c]:  # an earlier release closed it
                notes.append(f"{span_text(*skips.ranges[row, c])} at worst")
            estimate, *others = (
                "-" if isnan(x[c]) else share_text(x[c]) for x in (primary, *shares)
            )
            interval = "-" if isnan(lower[c]) else span_text(lower[c], upper[c])
            yield self._line(
                [*start, name, estimate, interval, *others, ", ".join(notes + general)]
            )
            start = [""] * len(start)
            general = []

    def _line(self, cells: list[str]) -> str:
        padded = (
            printable(cell).ljust(-width) if width < 0 else cell.rjust(width)
            for cell, width in zip(cells, self._widths, strict=True)
        )
        return "  ".join(padded).rstrip()


def _qualifiers(figures: Figures, row: int) -> list[str]:
    period = figures.period
    evidence = EVIDENCE[figures.evidence[row]]
    rests_on = f"{period.labels[row]:,.0f} labels" if period and evidence == "labels" else evidence
    notes = {
        rests_on: period or (evidence == "uncorrected" and not figures.index.is_multi_label),
        "(partial window)": figures.is_partial,
        "(open)": period and period.is_open,
        "(many rejected)": row == WHOLE and figures.rejections_matter(),
        "(many skipped)": period and period.skips_matter(row),
    }
    return [note for note, applies in notes.items() if applies]


def printer(
    plan: Plan, style: str, is_calendar: bool, has_all_methods: bool
) -> Callable[[Sequence[Figures]], None]:
    """Make a function that prints figures as they come. The header waits for the first."""
    table = WindowTable(plan, is_calendar, has_all_methods)
    fields = plan.config.segment_by
    encode = msgspec.json.Encoder().encode_lines
    header = [
        as_csv([table_columns(fields, is_calendar)]) if style == "csv" else f"{table.header()}\n"
    ]
    is_terminal = sys.stdout.isatty()

    def show(every: Sequence[Figures]) -> None:
        if style == "jsonl":
            for lines in map(encode, map(figure_documents, every)):
                if is_terminal:  # there, the progress bar must see it
                    print(lines.decode(), end="")
                else:
                    sys.stdout.buffer.write(lines)
        elif shown := [figures for figures in every if figures.is_shown]:
            if style == "csv":
                text = tidy_table(shown, fields, is_calendar).csv()
            else:
                rows = ((figures, row) for figures in shown for row in figures.in_order())
                text = "".join(f"{line}\n" for pair in rows for line in table.lines(*pair))
            print(*header, text, sep="", end="")
            header.clear()

    return show
