"""Reads a score for each label. One that is missing is low, or was not given; it is never 0."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET
from scipy.special import expit

from mlquantify.typing import Bools, Floats
from monitor._base.errors import Question, listed, quoted
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import folded, is_blank
from monitor._data.schema import MAX_LABELS, LabelSchema
from monitor._read import questions
from monitor._read.fields.numbers import number, numbers, parsed_if_packed
from monitor._read.files.json_text import dig
from monitor._read.files.rows import Rows
from monitor._read.multilabel.keys import FieldKeys, values_at

USUAL_LOW = 0.01
"""What stands in for a low score that was left out, where no reference has shown better."""
_OFTEN = 50
_NAME_KEYS = ("label", "Name", "name", "class", "category")
_SCORE_KEYS = ("score", "Score", "Confidence", "confidence", "probability")
_IN_PERCENT = "Confidence"
"""As Rekognition has it."""


class _Matrices(NamedTuple):
    """The scores that have been read so far, with a column for each label."""

    values: Floats
    """NaN where there is none."""
    is_low: Bools
    is_in_doubt: Bools
    """Of those: left out for being low; and left out for a reason that the shape does not show."""


def entries_of(value: Any) -> dict[str, Any] | None:
    """A list of names with their scores, by name. None for any other value."""
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        return None
    scores = {}
    for entry in value:
        name = next((entry[key] for key in _NAME_KEYS if key in entry), None)
        key = next((key for key in _SCORE_KEYS if key in entry), None)
        if not isinstance(name, str | int) or key is None:
            return None
        score = number(entry[key])
        scores[str(name)] = score / 100 if score and key == _IN_PERCENT else entry[key]
    return scores


class ScoreReader:
    def __init__(self, schema: LabelSchema, keys: FieldKeys) -> None:
        self._schema = schema
        self._keys = keys
        self._width = len(schema.scored)
        self._ignored = set(map(folded, schema.ignored))
        self._unknown_names = Counter[str]()
        self._were_named = np.zeros(self._width, bool)

    def read(self, rows: Rows, faults: Faults) -> tuple[Floats, Question | None]:
        """A column for each label, and a question if some score is missing for no known reason."""
        shape = (len(rows), self._width)
        values = np.full(shape, nan, order="F")
        matrices = _Matrices(values, np.zeros(shape, bool), np.zeros(shape, bool))
        self._columns(rows, matrices, faults)
        for key in self._keys.whole:
            self._values(rows, key, matrices, faults)
        values = self._as_chances(matrices.values, faults)
        meaning = self._schema.missing_score
        is_missing = np.isnan(values)
        is_low = matrices.is_low
        if meaning and is_missing.any():
            has_scores = (~is_missing | is_low | matrices.is_in_doubt).any(axis=1, keepdims=True)
            is_low = is_missing & has_scores & (meaning == "low")
        if is_low.any():
            np.copyto(values, self._schema.low or USUAL_LOW, where=is_low & is_missing)
        is_gap = is_missing & ~is_missing.all(axis=1, keepdims=True)
        in_doubt = np.flatnonzero((matrices.is_in_doubt & is_gap).any(axis=0))
        unknown = [name for name, count in self._unknown_names.items() if count >= _OFTEN]
        if unknown and not (meaning or self._were_named.all()):
            unnamed = [self._schema.scored[c] for c in np.flatnonzero(~self._were_named)]
            return values, questions.never_scored(unnamed, unknown)
        if meaning or not len(in_doubt):
            return values, None
        return values, questions.missing_score([self._schema.scored[c] for c in in_doubt])

    def _columns(self, rows: Rows, into: _Matrices, faults: Faults) -> None:
        columns = {
            c: column
            for c, name in enumerate(self._schema.scored)
            if (key := self._keys.by_label.get(name)) and (column := _cells(rows, key)) is not None
        }
        if not columns:
            return
        is_absent = np.ones_like(into.is_in_doubt)
        for c, column in columns.items():
            into.values[:, c], are_others = numbers(column)
            for row in np.flatnonzero(are_others).tolist():
                faults.setdefault(row, _bad(f"{quoted(column[row])} is no number"))
            gaps = np.flatnonzero(np.isnan(into.values[:, c]))
            is_absent[:, c] = False
            is_absent[gaps, c] = rows.is_table or [column[row] is UNSET for row in gaps.tolist()]
        # A JSON record with none of these keys has its scores elsewhere, or has none.
        into.is_in_doubt[:] = is_absent & (rows.is_table | ~is_absent.all(axis=1, keepdims=True))

    def _values(self, rows: Rows, key: str, into: _Matrices, faults: Faults) -> None:
        if vectors := rows.vectors(key, self._width):
            into.values[vectors.ready] = vectors.matrix[vectors.ready]
            values: Mapping[int, Any] = vectors.others
        else:
            values = dict(enumerate(values_at(rows, key) or ()))
        # A table cannot tell a key that is absent from one that is null, but OpenAI omits none.
        are_nulls_certain = not rows.has_nulls or key.endswith("category_scores")
        for row, value in values.items():
            if not is_blank(value):
                try:
                    self._value(parsed_if_packed(value), row, into, are_nulls_certain)
                except ValueError as error:
                    faults.setdefault(row, _bad(str(error)))

    def _value(self, value: Any, row: int, into: _Matrices, are_nulls_certain: bool) -> None:
        if isinstance(value, list) and len(value) == 1 and entries_of(value[0]):
            value = value[0]  # a pipeline's output for a batch of one
        if isinstance(value, dict) and value.keys() >= {"labels", "scores"}:
            value = dict(zip(map(str, value["labels"]), value["scores"], strict=True))
        if (entries := entries_of(value)) is not None:
            into.is_low[row] = ~self._named(entries, into.values[row], True)
        elif isinstance(value, dict):
            into.is_in_doubt[row] = ~self._named(value, into.values[row], are_nulls_certain)
        elif isinstance(value, list) and len(value) == self._width:
            into.values[row] = list(map(_by_position, value))
        else:
            raise ValueError(
                f"{quoted(value)} has no score for each of the labels {listed(self._schema.scored)}"
            )

    def _named(self, scores: Mapping[str, Any], into: Floats, with_nulls: bool) -> Bools:
        """Reads scores by name, and says which labels had one. Others are passed over."""
        were_there = np.zeros(self._width, dtype=bool)
        for name, score in scores.items():
            if (c := self._schema.index[name] - 1) >= 0 and (with_nulls or score is not None):
                if isinstance(score, dict):  # as Perspective has it
                    score = dig(score, "summaryScore.value")
                into[c] = _number(score)
                were_there[c] = True
            elif (
                c < 0
                and len(self._unknown_names) < MAX_LABELS
                and folded(name) not in self._ignored
            ):
                self._unknown_names[name] += 1
        self._were_named |= were_there
        return were_there

    def _as_chances(self, values: Floats, faults: Faults) -> Floats:
        if self._schema.scores == "logits":
            values = expit(values)
        elif self._schema.scores == "percent":
            values = values / 100
        for row in np.flatnonzero((np.abs(values - 0.5) > 0.5 + 1e-9).any(axis=1)).tolist():
            given = values[row][~np.isnan(values[row])]
            option = "percent" if given.min() >= 0 and 1 < given.max() <= 100 else "logits"
            problem = f"its scores are not all from 0 to 1; give --scores {option} (`scores`)"
            faults.setdefault(row, _bad(problem))
        return values.clip(0, 1)


def _cells(rows: Rows, key: str) -> Sequence[Any] | None:
    values = rows.floats_or_column(key)
    return values_at(rows, key) if values is None else values


def _by_position(entry: Any) -> float:
    """Reads one entry of a list of scores.

    scikit-learn gives the chances of 0 and of 1, or only the first if it never saw a 1.
    """
    if not isinstance(entry, list):
        return _number(entry)
    if len(entry) not in (1, 2):
        raise ValueError(f"{quoted(entry)} is not the chances of a label's 0 and 1")
    return _number(entry[1]) if len(entry) == 2 else 1 - _number(entry[0])


def _number(value: Any) -> float:
    if (score := value if type(value) is float else number(value)) is None:
        raise ValueError(f"{quoted(value)} is no number")
    return score


def _bad(problem: str) -> Fault:
    return Fault(Reason.BAD_PROBA, problem)
