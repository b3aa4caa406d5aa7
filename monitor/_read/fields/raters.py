"""A reference that has a row for each rater of a record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor._data.answers import agreed
from monitor._data.batch import Batch
from monitor._data.names import identifier, is_blank
from monitor._data.schema import FIELDS, FieldMap
from monitor._read.fields.columns import Columns, choose
from monitor._read.fields.values import reviewer_column
from monitor._read.files.rows import Rows

Rated = tuple[Any, Any]
"""A row's id and reviewer, as they came."""


def repeated_ids(count: int, reading: str) -> str:
    return (
        f"{count:,} labels disagree with an earlier one for the same id. {reading}. If they are "
        "from several raters, add a reviewer column, or name it with --field reviewer=COLUMN."
    )


def one_for_each_record(records: Batch, rows: Sequence[Rated]) -> tuple[Batch, list[str]]:
    """Where rows name their reviewers, a record gets the label that most of them gave it. It also
    gives some warnings."""
    assert records.label is not None
    if all(id_ is None for id_, _ in rows):
        return records, []
    labels = records.label.tolist()
    first: dict[str, int] = {}
    answers: dict[int, dict[str, int]] = {}
    disagreements = 0
    for row, (id_, reviewer) in enumerate(rows):
        own = row if is_blank(id_) else first.setdefault(identifier(id_), row)
        name = "" if is_blank(reviewer) else identifier(reviewer)
        answers.setdefault(own, {})[name] = labels[row]
        disagreements += labels[own] != labels[row]
    if not any(name for own in answers.values() for name in own):
        return records, [repeated_ids(disagreements, "Each row counts")] if disagreements else []
    found = np.array([agreed(own.values()) for own in answers.values()])
    records = replace(records[np.array(list(answers))], label=found)[found >= 0]
    if not (ties := np.count_nonzero(found < 0)):
        return records, []
    return records, [
        f"left out {ties:,} records whose raters are tied. They are the hard ones, so the "
        "classifier will seem better than it is: have one more rater decide them."
    ]


def about_raters(keys: Sequence[str], given: FieldMap, is_table: bool) -> Columns:
    unread = [field for field in FIELDS if field not in ("id", "reviewer")]
    return choose(keys, given, complete=is_table, unread=unread)


def raters_of(rows: Rows, columns: Columns, wanted: list[int]) -> list[Rated]:
    blank = [None] * len(rows)
    ids = (rows.column(columns.single["id"]) if "id" in columns.single else None) or blank
    reviewers = reviewer_column(rows, columns) or blank
    return [(ids[row], reviewers[row]) for row in wanted]
