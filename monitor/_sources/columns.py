"""Looks at a query's columns before any row is taken, so that a mistake in it loses nothing."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from monitor._base.errors import InputError, suggestion
from monitor._data.schema import FIELDS
from monitor._plan.decoding import arrival_decoder, backlog_decoder, decoder_for
from monitor._plan.plan import Plan
from monitor._read.fields.columns import INPUT_FIELDS, choose, is_among
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.files.columnar import from_frame


class Identity(NamedTuple):
    columns: Sequence[str]
    """Those that tell one row from another."""
    labels: Sequence[str] = ()
    """Those in which a record's label may be written later."""
    outputs: Sequence[str] = ()
    """A row that had none of these was rejected, so with one it is another row."""
    counted_in: str | None = None
    """The column of a row's records. If that grows, only the difference is new."""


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
    inputs = (columns.single.get(field) for field in INPUT_FIELDS)
    keys = [*inputs, *columns.proba.values(), *columns.features.values(), *columns.others]
    outputs = [name for name in _holding(keys, schema.names) if name not in labels]
    count = columns.single.get("count")
    if count and count not in schema.names:
        raise InputError(f"the count, {count!r}, must be a column of its own")
    if id_ := id_column(plan, schema):
        named = _holding([id_, columns.single.get("ts")], schema.names)
        return Identity(named, () if count else labels, outputs, count)
    others = [*map(columns.single.get, ("ts", "model_version")), *columns.shared]
    return Identity(
        [*outputs, *_holding(others, schema.names), *(labels if count else ())], counted_in=count
    )


def _holding(keys: Iterable[str | None], names: Sequence[str]) -> list[str]:
    """The columns that have these keys, which may be paths into them."""
    wanted = list(keys)
    return [name for name in names if any(is_among(key, [name]) for key in wanted)]


def identity_of_labels(plan: Plan, schema: Any) -> Identity:
    """A label that has been changed is a new one."""
    decoder_for(plan).label_reader(tuple(schema.names), True)
    return Identity(schema.names)
