"""Looks at a table's first rows for columns that may not mean what their names say."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from monitor._decode.fields.columns import Columns
from monitor._decode.fields.numbers import numbers
from monitor._decode.files.rows import Rows
from monitor._decode.files.tables import UNNAMED
from monitor._errors import InputError, listed

_LOOKED_AT = 200


def score_like(rows: Rows, columns: Columns) -> list[str]:
    """The unused columns that hold fractions from 0 to 1."""
    used = {
        *columns.single.values(),
        *columns.proba.values(),
        *columns.features.values(),
        *columns.shared,
    }
    found = []
    for key in [key for key in rows.keys if key not in used][:_LOOKED_AT]:
        values = numbers((rows.column(key) or ())[:_LOOKED_AT])[0]
        if (
            len(values := values[~np.isnan(values)])
            and (np.abs(values - 0.5) <= 0.5).all()
            and (values % 1).any()
        ):
            found.append(key)
    return found


def header_note(keys: Sequence[str]) -> str:
    is_headless = keys and keys[0] == f"{UNNAMED}1"
    return "It has no header row, so they have those names. " if is_headless else ""


def naming_advice(rows: Rows, columns: Columns) -> str:
    found = score_like(rows, columns)
    start = header_note(rows.keys)
    if len(found) == 1:
        return (
            f"{start}If {found[0]!r} is the score, say so with --field "
            f"score={shlex.quote(found[0])}."
        )
    if found:
        pairs = ",".join(f"CLASS={key}" for key in found[:12])
        return (
            f"{start}If {listed(found)} are the scores, say so with --field "
            f"{shlex.quote(f'proba={pairs}')}, or give one as --field score=COLUMN."
        )
    return (
        f"{start}Name them with --field pred=COLUMN, --field score=COLUMN or --field "
        f"'proba=PREFIX*'."
    )


def unused_scores(rows: Rows, columns: Columns) -> str | None:
    """A warning, where only hard predictions are read although there seem to be scores."""
    has_scores = columns.proba or any(
        columns.single.get(x) in rows.keys for x in ("proba", "score")
    )
    if has_scores or not rows.is_table or not score_like(rows, columns):
        return None
    return (
        f"no scores are read, which makes the estimates far weaker. {naming_advice(rows, columns)}"
    )


def check_time_column(rows: Rows, key: str) -> None:
    """Small numbers under a name such as "time" are as likely to be durations."""
    values = numbers(rows.column(key) or ())[0]
    if not len(values) or not np.nanmax(values, initial=0) < 1e7 or np.isnan(values).all():
        return
    dated = [x for x in rows.keys if re.match(r"\d{4}-\d\d-\d\d", str((rows.column(x) or [""])[0]))]
    if dated or np.count_nonzero(np.diff(values) < 0) > len(values) / 4:
        other = f"--field ts={shlex.quote(dated[0])}" if dated else "--field ts=COLUMN"
        raise InputError(
            f"the column {key!r} holds small numbers, which may be durations. Name the time with "
            f"{other}, or confirm this one with --field ts={shlex.quote(key)}."
        )
