"""Looks at a query's columns before any row is taken, so that a mistake in it loses nothing."""

from typing import Any

from monitor._base.errors import InputError, suggestion
from monitor._data.schema import FIELDS
from monitor._plan.decoding import arrival_decoder, backlog_decoder, decoder_for
from monitor._plan.plan import Plan
from monitor._read.fields.columns import choose
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.files.columnar import from_frame


def id_column(plan: Plan, schema: Any) -> str | None:
    others = [field for field in FIELDS if field != "id"]
    column = choose(schema.names, plan.config.fields, complete=True, unread=others).single.get("id")
    return column if column in schema.names else None


def identity_of_records(plan: Plan, schema: Any, is_backlog: bool = False) -> list[str]:
    """A record's id, or else all its columns."""
    rows = ArrowRows(schema.empty_table(), 1)
    rows.keys = tuple(from_frame(schema.empty_table())[0])
    reader = (backlog_decoder if is_backlog else arrival_decoder)(plan).reader(rows.keys, True)
    reader.check_columns(rows)
    for key in reader.columns.carried:
        if key not in rows.keys:
            raise InputError(f"there is no column {key!r} to carry. {suggestion(key, rows.keys)}")
    return [column] if (column := id_column(plan, schema)) else schema.names


def identity_of_labels(plan: Plan, schema: Any) -> list[str]:
    """A label that has been changed is a new one."""
    decoder_for(plan).label_reader(tuple(schema.names), True)
    return schema.names
