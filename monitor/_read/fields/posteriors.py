"""Reads and checks each record's posteriors."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import nan
from typing import Any

import numpy as np
from msgspec import UNSET

from mlquantify.representations import sum_slack
from mlquantify.typing import Bools, Floats, Ints
from monitor._base.errors import InputError, listed, quoted
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import ABSENT, is_blank
from monitor._data.schema import Schema
from monitor._read.fields.columns import NO_KEY, Columns
from monitor._read.fields.notation import ReadNumbers
from monitor._read.fields.numbers import HAIR, number, numbers, unpacked
from monitor._read.fields.scores import (
    diagnosis,
    lone_diagnosis,
    lone_posterior,
    posteriors_of,
)
from monitor._read.files.rows import Rows

_REACH = 0.5 + HAIR


class _Refused(Exception):
    pass


class PosteriorReader:
    """Takes a record's ``proba``, or else its column for each class, or else its ``score``."""

    def __init__(self, schema: Schema, columns: Columns, read_numbers: ReadNumbers) -> None:
        """``read_numbers`` is for raw scores, which may have thousands."""
        self._read_numbers = read_numbers
        self._schema = schema
        self._single = columns.single
        self._k = len(schema.classes)
        self._by_class = {schema.index.find(name): key for name, key in columns.proba.items()}
        enough = len(self._by_class) == self._k or (self._k, len(self._by_class)) == (2, 1)
        if columns.proba and (min(self._by_class) < 0 or not enough):
            raise InputError(
                f"the columns {listed(columns.proba.values())} do not match the classes "
                f"{listed(schema.classes)}: there must be one for each. Choose them with "
                "--field proba=A,B,..., or name their classes with --alias"
            )

    def read(self, rows: Rows, pred: Ints | None) -> tuple[Floats | None, Faults]:
        """Rows that sum to 1, with NaN for records that have none or are at fault."""
        matrix = None
        given = np.zeros(len(rows), dtype=bool)
        faults = Faults()
        is_confidence = self._schema.scores == "confidence"
        lone = partial(self._confidences, pred) if is_confidence else self._scores
        for form in (self._vectors, self._class_columns, lone):
            new_faults = Faults()
            if not (in_form := form(rows, new_faults)):
                continue
            if matrix is None:
                matrix, given = in_form
                faults = new_faults
            else:
                new_matrix, new_given = in_form
                fill = new_given & np.isnan(matrix).all(axis=1)
                fill[list(faults)] = False
                matrix[fill] = new_matrix[fill]
                given = given | new_given
                faults |= {row: fault for row, fault in new_faults.items() if fill[row]}
            if given.all() and not np.isnan(matrix[:, 0]).any():
                break
        if matrix is not None:
            self._normalise(matrix, given, faults)
        return matrix, faults

    def _vectors(
        self, rows: Rows, faults: Faults, field: str = "proba"
    ) -> tuple[Floats, Bools] | None:
        key = self._single.get(field)
        if (vectors := rows.vectors(key, self._k) if key else None) is None:
            return None
        matrix, given, others = vectors
        if not self._schema.ordered or self._schema.scores == "raw":
            others |= {row: matrix[row].tolist() for row in np.flatnonzero(given).tolist()}
        matrix = posteriors_of(matrix, self._schema)
        for row, value in others.items():
            given[row] = True
            try:
                matrix[row] = self._vector(unpacked(value))
            except _Refused as refusal:
                faults[row] = Fault(Reason.BAD_PROBA, str(refusal))
        return matrix, given

    def _vector(self, value: Any) -> Sequence[float]:
        classes = self._schema.classes
        if is_blank(value):
            return [nan] * self._k
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if not isinstance(value, list | tuple | Mapping):
            score = float(lone_posterior(_posterior(value), self._schema))
            if abs(score - 0.5) > _REACH:
                raise _Refused(lone_diagnosis(_posterior(value)))
            return [1 - score, score] if self._positive() else [score, 1 - score]
        if self._schema.scores == "raw":
            raise _Refused("this model was fitted with --scores raw, so it takes one number")
        if isinstance(value, Mapping):
            return self._from_object(value)
        if not self._schema.ordered:
            raise _Refused(
                "the order of the classes in a list is not known; send an object by class, or "
                "fit the model with --classes"
            )
        if len(value) != self._k:
            raise _Refused(
                f"proba has {len(value)} values for the {self._k} classes {listed(classes)}"
            )
        return self._converted([_posterior(item) for item in value])

    def _converted(self, values: list[float]) -> list[float]:
        return posteriors_of(np.array(values), self._schema).tolist()

    def _from_object(self, value: Mapping[str, Any]) -> Sequence[float]:
        by_class = {self._schema.index[name]: _posterior(p) for name, p in value.items()}
        if len(by_class) < len(value) or min(by_class, default=-1) < 0:
            raise _Refused(
                f"proba has the keys {listed(value)}, but the classes are "
                f"{listed(self._schema.classes)}. If they spell those, fit with --alias KEY=CLASS"
            )
        if len(by_class) == self._k:
            return self._converted([by_class[c] for c in range(self._k)])
        by_class = {c: float(lone_posterior(p, self._schema)) for c, p in by_class.items()}
        rest = 1 - sum(by_class.values())
        if self._k > 2 and (self._schema.scores == "logits" or rest > sum_slack(self._k)):
            raise _Refused(f"proba gives only {len(by_class)} of {self._k} classes; send them all")
        return [by_class.get(c, rest if self._k == 2 else 0) for c in range(self._k)]

    def _class_columns(self, rows: Rows, faults: Faults) -> tuple[Floats, Bools] | None:
        columns = {c: rows.floats_or_column(key) for c, key in self._by_class.items()}
        present = {c: values for c, values in columns.items() if values is not None}
        if not present:
            return None
        matrix = np.full((len(rows), self._k), nan, order="F")
        given = np.zeros(len(rows), dtype=bool)
        for c, values in present.items():
            matrix[:, c], has = _cells(values, faults)
            given |= has
        if len(self._by_class) > 1:
            return posteriors_of(matrix, self._schema), given
        matrix[:, c] = lone_posterior(matrix[:, c], self._schema)
        matrix[:, 1 - c] = 1 - matrix[:, c]
        return matrix, given

    def _confidences(
        self, pred: Ints | None, rows: Rows, faults: Faults
    ) -> tuple[Floats, Bools] | None:
        """Reads the predicted class's score. The other classes share what is left evenly."""
        if "score" not in self._single or (values := rows.column(self._single["score"])) is None:
            return None
        scores, given = _cells(values, faults)
        pred = np.full(len(rows), ABSENT) if pred is None else pred
        problem = (
            "with --scores confidence it needs the predicted class; name it with --field "
            "pred=COLUMN"
        )
        for row in np.flatnonzero(given & (pred < 0)).tolist():
            faults[row] = Fault(Reason.BAD_PROBA, problem)
        _check_range(scores, faults)
        rest = (1 - scores[:, None]) / (self._k - 1)
        return np.where(pred[:, None] == np.arange(self._k), scores[:, None], rest), given

    def _scores(self, rows: Rows, faults: Faults) -> tuple[Floats, Bools] | None:
        is_raw = self._schema.scores == "raw"
        column = rows.array_or_column if is_raw else rows.floats_or_column
        if (values := column(self._single.get("score", NO_KEY))) is None:
            return None
        first = unpacked(next((value for value in values if not is_blank(value)), None))
        if isinstance(first, list | dict) and len(first) > 1:  # Spark calls its vector probability
            return self._vectors(rows, faults, "score")
        read = partial(self._read_numbers, self._single["score"]) if is_raw else numbers
        scores, given = _cells(values, faults, read)
        try:
            positive = self._positive()
        except _Refused as refusal:
            fault = Fault(Reason.BAD_PROBA, str(refusal))
            faults |= dict.fromkeys(np.flatnonzero(given).tolist(), fault)
            return np.full((len(rows), self._k), nan), given
        scores = lone_posterior(scores, self._schema)
        _check_range(scores, faults)
        return np.array([1 - scores, scores] if positive else [scores, 1 - scores]).T, given

    def _positive(self) -> int:
        if self._k != 2:
            raise _Refused(f"one score cannot describe {self._k} classes; send one for each")
        if self._schema.positive is None:
            raise _Refused(
                "the class that a lone score belongs to is not known; fit the model with "
                "--positive, or without a model, set `positive`"
            )
        return self._schema.classes.index(self._schema.positive)

    def _normalise(self, matrix: Floats, given: Bools, faults: Faults) -> None:
        with np.errstate(all="ignore"):
            totals = matrix @ np.ones(self._k)
            fine = np.abs(totals - 1) <= sum_slack(self._k)
            if not fine.all():
                fine[~fine] = _are_rounded(matrix[~fine])
            if (below := matrix < 0).any():
                fine &= ~(matrix < -HAIR).any(axis=1)
                matrix[below & fine[:, None]] = 0
            for row in np.flatnonzero(given & ~fine).tolist():
                if row not in faults:
                    faults[row] = Fault(Reason.BAD_PROBA, diagnosis(matrix[row].tolist()))
            totals[~fine] = nan
            totals[list(faults)] = nan
            matrix /= totals[:, None]


def _are_rounded(matrix: Floats) -> Bools:
    """Which rows sum to 1 but for rounding to one decimal, by which each may be 0.05 off."""
    is_coarse = (np.abs(matrix - matrix.round(1)) < 1e-9).all(axis=1)
    slack = min(0.05 * matrix.shape[1], 0.3) + 1e-9
    return is_coarse & (np.abs(matrix.sum(axis=1) - 1) <= slack) & (matrix.max(axis=1) <= 1)


def _posterior(value: Any) -> float:
    score = value if type(value) is float else number(value)
    if score is None or isinstance(value, bool | list | dict):
        raise _Refused(f"{quoted(value)} is not a probability")
    return score


def _check_range(scores: Floats, faults: Faults) -> None:
    for row in np.flatnonzero((np.abs(scores - 0.5) > _REACH) & np.isfinite(scores)).tolist():
        faults[row] = Fault(Reason.BAD_PROBA, lone_diagnosis(scores[row]))


def _cells(values: Sequence[Any], faults: Faults, read: Any = numbers) -> tuple[Floats, Bools]:
    """A column of posteriors, and which records gave it at all."""
    scores, other = read(values)
    given = np.ones(len(values), dtype=bool)
    for row in np.flatnonzero(np.isnan(scores)).tolist():
        given[row] = values[row] is not UNSET
        if other[row]:
            faults[row] = Fault(Reason.BAD_PROBA, f"{quoted(values[row])} is not a probability")
    return scores, given
