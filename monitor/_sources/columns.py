"""Looks at a query's columns before any row is taken, so that a mistake in it loses nothing."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from monitor._base.errors import InputError, suggestion
from monitor._data.schema import FIELDS
from monitor._plan.decoding import arrival_decoder, backlog_decoder, decoder_for
from monitor._plan.plan import Plan
from monitor._read.fields.columns import choose, is_among
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.files.columnar import from_frame

_OF_LABELS = ("reviewer", "audit_probability")


class Identity(NamedTuple):
    columns: Sequence[str]
    """Those that tell one row from another."""
    labels: Sequence[str] = ()
    """Those in which a record's label may be written later."""


def id_column(plan: Plan, schema: Any) -> str | None:
    others = [field for field in FIELDS if field != "id"]
    column = choose(schema.names, plan.config.fields, complete=True, unread=others).single.get("id")
    return column if column in schema.names else None


def identity_of_records(plan: Plan, schema: Any, is_backlog: bool = False) -> Identity:
    """A record's id and time, or without an id, all the columns that are read but its label."""
    rows = ArrowRows(schema.empty_table(), 1)
    rows.keys = tuple(from_frame(schema.empty_table())[0])
    reader = (backlog_decoder if is_backlog else arrival_decoder)(plan).reader(rows.keys, True)
    reader.check_columns(rows)
    for key in reader.columns.carried:
        if key not in rows.keys:
            raise InputError(f"there is no column {key!r} to carry. {suggestion(key, rows.keys)}")
    columns = reader.columns
    labels = _holding(reader.label_keys, schema.names)
    if id_ := id_column(plan, schema):
        return Identity(_holding([id_, columns.single.get("ts")], schema.names), labels)
    fields = (key for field, key in columns.single.items() if field not in _OF_LABELS)
    keys = [*fields, *columns.proba.values(), *columns.features.values(), *columns.others]
    return Identity(
        [x for x in _holding([*keys, *columns.shared], schema.names) if x not in labels]
    )


def _holding(keys: Iterable[str | None], names: Sequence[str]) -> list[str]:
    """The columns that have these keys, which may be paths into them."""
    wanted = list(keys)
    return [name for name in names if any(is_among(key, [name]) for key in wanted)]


def identity_of_labels(plan: Plan, schema: Any) -> Identity:
    """A label that has been changed is a new one."""
    decoder_for(plan).label_reader(tuple(schema.names), True)
    return Identity(schema.names)
