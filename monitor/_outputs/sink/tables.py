"""The sink's three tables: their columns, and their rows."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from monitor._config.stream import Period
from monitor._engine.periods.calendars import Calendars
from monitor._engine.plan import Plan
from monitor._engine.windows import Document
from monitor._outputs.sink.result_table import ResultTable
from monitor._outputs.tables import tidy_columns, tidy_rows
from monitor._read.sql.connection import Connection, transaction

_ROWS_AT_ONCE = 50_000
_KINDS = {
    "whole": "records labels revision skipped position",
    "flag": "primary partial open final skips_matter",
    "real": "estimate lower upper baseline count count_lower count_upper covers range_lower "
    "range_upper audit_probability",
    "time": "start end ts",
}
_KIND_OF = {column: kind for kind, columns in _KINDS.items() for column in columns.split()}
_REVIEW = ("stream", "reviewer", "position", "id", "ts", "audit_probability")


class Results(NamedTuple):
    """What the sink is to be given. Any thread may read it."""

    windows: Iterable[list[Document]]
    calendar: Calendars | None
    unchanged: set[tuple[Period, range]]
    """The periods that it has as they are."""
    queues: Mapping[str | None, list[Document]] | None
    """By reviewer. None if they are as they were."""


def check(plan: Plan) -> None:
    """Refuses tables of another shape, and writes nothing."""
    assert plan.config.sink
    address = plan.config.sink.address
    if not address.path or address.path.exists():
        with transaction(address) as connection:
            for table in _tables(connection, plan, None):
                table.missing()


def write(plan: Plan, results: Results) -> None:
    """In one transaction."""
    assert plan.config.sink
    with transaction(plan.config.sink.address, writes=True) as connection:
        tables = _tables(connection, plan, results.calendar)
        for table, indexed in zip(tables, ("end", "start", "id"), strict=True):
            table.prepare(indexed)
        for rows in _pieces(_window_rows(plan, results.windows)):
            tables.windows.replace(rows, ["end"])
        if results.calendar:
            _write_periods(tables.periods, results.calendar, results.unchanged)
        if results.queues is not None:
            tables.review.delete()
            tables.review.replace(list(_review_rows(plan, results.queues)), [])


class _Tables(NamedTuple):
    windows: ResultTable
    periods: ResultTable
    review: ResultTable


def _tables(connection: Connection, plan: Plan, calendar: Calendars | None) -> _Tables:
    config = plan.config
    sink = config.sink
    assert sink

    def table(name: str, fixed: list[str], columns: list[str], **others: str) -> ResultTable:
        # Two of the databases ignore the case of names.
        columns = [f"segment_{x}" if x not in fixed and x.lower() in fixed else x for x in columns]
        kinds = {x: _KIND_OF.get(x, "text") if x in fixed else "text" for x in columns} | others
        own = [column for column in columns if column not in fixed]
        return ResultTable(connection, sink.prefix + name, plan.name, kinds, own)

    offsets = {} if config.window.size.is_time else {"start": "whole", "end": "whole"}
    fields = calendar.first.segment_fields if calendar else config.segment_by
    carried = config.audit.carry if config.audit else ()
    carried_columns = [f"carried_{x}" if x.lower() in _REVIEW else x for x in carried]
    return _Tables(
        table("windows", tidy_columns(()), tidy_columns(config.segment_by), **offsets),
        table("periods", tidy_columns((), True), tidy_columns(fields, True)),
        table("review", list(_REVIEW), [*_REVIEW, *carried_columns]),
    )


Group = tuple[Any, list[list[Any]]]
"""A window's or a period's key, and all its rows."""


def _pieces(groups: Iterable[Group]) -> Iterator[list[list[Any]]]:
    """Whole groups. Of two with one key, the later stands."""
    piece = {}
    size = 0
    for key, rows in groups:
        piece[key] = rows
        size += len(rows)
        if size >= _ROWS_AT_ONCE:
            yield [row for own in piece.values() for row in own]
            piece = {}
            size = 0
    yield [row for own in piece.values() for row in own]


def _window_rows(plan: Plan, windows: Iterable[list[Document]]) -> Iterator[Group]:
    """Those from before a change of window or segments are left out if they no longer fit."""
    fields = plan.config.segment_by
    for documents in windows:
        end = documents[0]["end"]
        if isinstance(end, str) == plan.config.window.size.is_time:
            fitting = (x for x in documents if x["segment"].keys() <= set(fields))
            yield end, [row for document in fitting for row in tidy_rows(document, fields)]


def _write_periods(
    table: ResultTable, calendar: Calendars, unchanged: set[tuple[Period, range]]
) -> None:
    fields = calendar.first.segment_fields
    unchanged = set() if table.is_empty else unchanged
    table.delete("open")
    for period, chosen in groupby(
        calendar.first.chosen(calendar.plan.config.periods), lambda x: x[0]
    ):
        groups = (
            (span, [row for x in calendar.documents(period, span) for row in tidy_rows(x, fields)])
            for _, span in chosen
            if (period, span) not in unchanged
        )
        for rows in _pieces(groups):
            table.replace(rows, ["period", "start"])


def _review_rows(plan: Plan, queues: Mapping[str | None, list[Document]]) -> Iterator[list[Any]]:
    carried = plan.config.audit.carry if plan.config.audit else ()
    for reviewer, entries in queues.items():
        for position, entry in enumerate(entries, 1):
            own = (entry[key] for key in _REVIEW[3:])
            yield [plan.name, reviewer, position, *own, *(_text(entry[x]) for x in carried)]


def _text(value: Any) -> str | None:
    is_text = value is None or isinstance(value, str)
    return value if is_text else json.dumps(value, ensure_ascii=False)
