"""A reference that has a row for each rater of a record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor._data.answers import agreed
from monitor._data.batch import Batch
from monitor._data.names import identifier, is_blank
from monitor._read.fields.columns import Columns
from monitor._read.fields.values import reviewer_column
from monitor._read.files.rows import Rows

IdAndReviewer = tuple[Any, Any]
"""Of a row, as they came."""


def repeated_ids(count: int, reading: str) -> str:
    return (
        f"{count:,} labels disagree with an earlier one for the same id. {reading}. If they are "
        "from several raters, add a reviewer column, or name it with --field reviewer=COLUMN."
    )


def one_for_each_record(records: Batch, raters: Sequence[IdAndReviewer]) -> tuple[Batch, list[str]]:
    """Gives each record the label that most of its reviewers gave it; with some warnings."""
    assert records.label is not None
    if all(id_ is None for id_, _ in raters):
        return records, []
    labels = records.label.tolist()
    first_rows: dict[str, int] = {}
    answers: dict[int, dict[str, int]] = {}
    disagreements = 0
    for row, (id_, reviewer) in enumerate(raters):
        first = row if is_blank(id_) else first_rows.setdefault(identifier(id_), row)
        name = "" if is_blank(reviewer) else identifier(reviewer)
        answers.setdefault(first, {})[name] = labels[row]
        disagreements += labels[first] != labels[row]
    if not any(name for by_reviewer in answers.values() for name in by_reviewer):
        return records, [repeated_ids(disagreements, "Each row counts")] if disagreements else []
    majority = np.array([agreed(by_reviewer.values()) for by_reviewer in answers.values()])
    records = replace(records[np.array(list(answers))], label=majority)[majority >= 0]
    if not (ties := np.count_nonzero(majority < 0)):
        return records, []
    return records, [
        f"left out {ties:,} records whose raters are tied. They are the hard ones, so the "
        "classifier will seem better than it is: have one more rater decide them."
    ]


def raters_of(rows: Rows, columns: Columns, wanted: list[int]) -> list[IdAndReviewer]:
    blank = [None] * len(rows)
    ids = (rows.column(columns.single["id"]) if "id" in columns.single else None) or blank
    reviewers = reviewer_column(rows, columns) or blank
    return [(ids[row], reviewers[row]) for row in wanted]
