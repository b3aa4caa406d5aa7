"""The sink's four tables: their columns, and their rows."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, starmap
from math import isnan, nan
from typing import Any, NamedTuple

from monitor._base.clock import rfc3339
from monitor._config.stream import Period
from monitor._data.answers import ReviewEntry
from monitor._data.figures import Figures
from monitor._data.label_rows import LabelRows
from monitor._data.rows import WHOLE
from monitor._outputs.sink.answers import ANSWER_COLUMNS, ANSWER_UPDATES, answer_rows
from monitor._outputs.sink.result_table import ResultTable
from monitor._outputs.tables import tidy_columns, tidy_rows
from monitor._periods.reading import PeriodReader
from monitor._plan.plan import Plan
from monitor._read.sql.connection import transaction
from monitor._read.sql.dialects import Connection
from monitor._store.outbox import WindowRows

_ROWS_AT_ONCE = 50_000
_ROUNDING = 1e-6
_BEFORE_SEGMENT = 3
"""The columns stream, start and end."""
_KINDS = {
    "whole": "records labels revision skipped position left_out",
    "flag": "primary partial open final skips_matter",
    "real": "estimate lower upper baseline count count_lower count_upper covers range_lower "
    "range_upper audit_probability",
    "time": "start end ts",
}
_KIND_OF = {column: kind for kind, columns in _KINDS.items() for column in columns.split()}
_REVIEW = ("stream", "reviewer", "position", "id", "ts", "audit_probability")


class SinkResults(NamedTuple):
    """What the sink is to be given. Any thread may read it."""

    windows: Iterable[WindowRows]
    calendar: PeriodReader | None
    unchanged: set[tuple[Period, range]]
    """The periods that it has as they are."""
    queues: Mapping[str | None, list[ReviewEntry]] | None
    """By reviewer. None if they are as they were."""
    labels: Iterable[LabelRows]
    """The blocks that have changed."""
    adds_labels: bool
    """Whether the sink is thought to have earlier ones."""


def check(plan: Plan) -> None:
    """Refuse tables of another shape, and write nothing."""
    assert plan.config.sink
    address = plan.config.sink.address
    if not address.path or address.path.exists():
        with transaction(address) as connection:
            for table in _tables(connection, plan, None):
                table.check()


def has_other_final(plan: Plan, figures: Figures) -> bool:
    """Whether the sink has this period as final with other shares, and is to keep those."""
    assert plan.config.sink
    assert figures.period
    address = plan.config.sink.address
    if address.path and not address.path.exists():
        return False
    with transaction(address, writes=True) as connection:
        table = _tables(connection, plan, None).periods
        if "final" in table.missing():
            return False
        key = {"period": figures.period.kind, "start": figures.start}
        key_and_flags = key | {"final": True, "primary": True}
        finals = table.rows_like(key_and_flags, ["revision", "class", "estimate"])
    if not finals or (_was_forced(figures) and finals[0]["revision"] < figures.period.revision):
        return False
    shares = dict(zip(figures.classes, figures.headline(WHOLE)[0].tolist(), strict=True))
    gaps = ((x["class"], abs(x["estimate"] - shares.get(x["class"], nan))) for x in finals)
    alike = {name for name, gap in gaps if gap < _ROUNDING}
    return any(name not in alike for name, share in shares.items() if not isnan(share))


def write(plan: Plan, results: SinkResults) -> bool:
    """Write the results, in one transaction. It says whether the sink had lost its table of labels,
    and must be given them all again."""
    assert plan.config.sink
    with transaction(plan.config.sink.address, writes=True) as connection:
        tables = _tables(connection, plan, results.calendar)
        has_lost_labels = results.adds_labels and bool(tables.labels.missing())
        for table, indexed in zip(tables, ("end", "start", "id", "id"), strict=True):
            table.prepare(indexed)
        for rows in _pieces(_window_rows(plan, results.windows)):
            tables.windows.merge(rows, ["end", "start"])
        if results.calendar:
            _write_periods(tables.periods, results.calendar, results.unchanged)
        if results.queues is not None:
            tables.review.delete()
            tables.review.append(list(_review_rows(plan, results.queues)))
        for rows in _pieces(answer_rows(plan.name, results.labels)):
            tables.labels.merge(rows, ["id", "ts", "reviewer"], updating=ANSWER_UPDATES)
        return has_lost_labels


class _Tables(NamedTuple):
    windows: ResultTable
    periods: ResultTable
    review: ResultTable
    labels: ResultTable


def _tables(connection: Connection, plan: Plan, calendar: PeriodReader | None) -> _Tables:
    config = plan.config
    sink = config.sink
    assert sink
    if sink.in_schema:
        connection.use_schema(sink.in_schema)

    def table(name: str, fixed: list[str], columns: list[str], **others: str) -> ResultTable:
        # Two of the databases ignore the case of names.
        columns = [f"segment_{x}" if x not in fixed and x.lower() in fixed else x for x in columns]
        kinds = {x: _KIND_OF.get(x, "text") if x in fixed else "text" for x in columns} | others
        added = [x for x in columns if x not in fixed or x == "left_out"]
        return ResultTable(connection, sink.prefix + name, plan.name, kinds, added)

    offsets = {} if config.window.size.is_time else {"start": "whole", "end": "whole"}
    fields = calendar.segment_fields if calendar else config.segment_by
    carried = config.audit.carry if config.audit else ()
    carried_columns = [f"carried_{x}" if x.lower() in _REVIEW else x for x in carried]
    return _Tables(
        table("windows", tidy_columns(()), tidy_columns(config.segment_by), **offsets),
        table("periods", tidy_columns((), True), tidy_columns(fields, True)),
        table("review", list(_REVIEW), [*_REVIEW, *carried_columns]),
        ResultTable(connection, sink.prefix + "labels", plan.name, ANSWER_COLUMNS, ()),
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
            yield [row for group in piece.values() for row in group]
            piece = {}
            size = 0
    yield [row for group in piece.values() for row in group]


def _window_rows(plan: Plan, windows: Iterable[WindowRows]) -> Iterator[Group]:
    """The rows by today's segment fields. Those that no longer fit the table are left out."""
    fields = plan.config.segment_by
    for earlier, rows in windows:
        end = rows[0][_BEFORE_SEGMENT - 1]
        if isinstance(end, str) == plan.config.window.size.is_time:
            yield end, rows if earlier == fields else list(_refitted(rows, earlier, fields))


def _refitted(
    rows: list[list[Any]], earlier: Sequence[str], fields: Sequence[str]
) -> Iterator[list[Any]]:
    after = _BEFORE_SEGMENT + len(earlier)
    for row in rows:
        segment = dict(zip(earlier, row[_BEFORE_SEGMENT:after], strict=True))
        if all(value is None or field in fields for field, value in segment.items()):
            yield [*row[:_BEFORE_SEGMENT], *map(segment.get, fields), *row[after:]]


def _write_periods(
    table: ResultTable, calendar: PeriodReader, unchanged: set[tuple[Period, range]]
) -> None:
    """Rows that are final stay, whatever the state says, until ``recompute`` is forced on them.
    Only their count of the records that they lack goes on rising."""
    fields = calendar.segment_fields
    key = ["start", "period"]
    unchanged = set() if table.is_empty else unchanged
    table.delete("open")
    due = (x for x in calendar.chosen(calendar.plan.config.periods) if x not in unchanged)
    lacking = []

    def rows_of(figures: Figures) -> list[list[Any]]:
        rows = tidy_rows(figures, fields)
        if figures.period and figures.period.is_final and figures.period.left_out:
            lacking.extend(rows[:1])
        return rows

    for was_forced, periods in groupby(starmap(calendar.figures, due), _was_forced):
        replacing = 'not kept."final"'
        replacing += ' or kept."revision" < given."revision"' if was_forced else ""
        for rows in _pieces(enumerate(map(rows_of, periods))):
            table.merge(rows, key, replacing)
    higher = 'when kept."left_out" > given."left_out" then kept."left_out"'
    table.merge(lacking, key, updating={"left_out": f'case {higher} else given."left_out" end'})


def _was_forced(figures: Figures) -> bool:
    return bool(figures.period and any(was_final for _, was_final in figures.period.recomputed))


def _review_rows(plan: Plan, queues: Mapping[str | None, list[ReviewEntry]]) -> Iterator[list[Any]]:
    carried = plan.config.audit.carry if plan.config.audit else ()
    for reviewer, entries in queues.items():
        for position, entry in enumerate(entries, 1):
            texts = (_text(entry.carried.get(field)) for field in carried)
            yield [plan.name, reviewer, position, entry.id, rfc3339(entry.ts), entry.chance, *texts]


def _text(value: Any) -> str | None:
    is_text = value is None or isinstance(value, str)
    return value if is_text else json.dumps(value, ensure_ascii=False)
