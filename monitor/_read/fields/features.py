"""Reads each record's features."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed, quoted
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import ClassIndex, is_blank
from monitor._data.schema import Schema
from monitor._read.fields.columns import Columns
from monitor._read.fields.notation import ReadNumbers
from monitor._read.fields.numbers import numbers, unpacked
from monitor._read.files.rows import Rows

# Squared distances between larger values overflow.
_LARGEST = 1e150


class FeatureReader:
    """Gives a record with a gap no features at all: PWK skips it, and other methods do not."""

    def __init__(self, schema: Schema, columns: Columns, read_numbers: ReadNumbers) -> None:
        self._read_numbers = read_numbers
        self._names = schema.features
        self._key = columns.single.get("features")
        self._keys = _in_order(columns.features, self._names) if self._names else []

    def read(self, rows: Rows, faults: Faults) -> Floats | None:
        matrix = self._from_columns(rows, faults)
        if self._key and (vectors := self._from_vectors(rows, self._key, faults)) is not None:
            matrix = vectors if matrix is None else np.where(np.isnan(vectors), matrix, vectors)
        if matrix is not None and not (usable := np.abs(matrix) < _LARGEST).all():
            matrix[~usable.all(axis=1)] = np.nan
        return matrix

    def _from_columns(self, rows: Rows, faults: Faults) -> Floats | None:
        columns = []
        for key in self._keys:
            if (values := rows.array_or_column(key)) is None:
                return None
            column, other = self._read_numbers(key, values)
            for row in np.flatnonzero(other).tolist():
                problem = f"{quoted(key)} is {quoted(values[row])}, which is not a number"
                faults.setdefault(row, Fault(Reason.BAD_FEATURES, problem))
            columns.append(column)
        return np.column_stack(columns) if columns else None

    def _from_vectors(self, rows: Rows, key: str, faults: Faults) -> Floats | None:
        width = len(self._names)
        if (vectors := rows.vectors(key, width)) is None:
            return None
        matrix = vectors.matrix
        for row, value in vectors.others.items():
            if is_blank(value := unpacked(value)):
                continue
            if isinstance(value, dict) and value.keys() >= set(self._names):
                value = [value[name] for name in self._names]
            if isinstance(value, list) and len(value) == width:
                matrix[row], other = numbers(value)
                if not other.any():
                    continue
            problem = f"features must be a list of {width} numbers, not {quoted(value)}"
            faults.setdefault(row, Fault(Reason.BAD_FEATURES, problem))
        return matrix


def _in_order(keys: Mapping[str, str], names: Sequence[str]) -> list[str]:
    """The keys in the model's order: by name, or as they stand if the model was fitted on lists."""
    index = ClassIndex(names)
    by_position = {index[name]: key for name, key in keys.items()}
    if all(i in by_position for i in range(len(names))):
        return [by_position[i] for i in range(len(names))]
    if not keys or (len(keys) == len(names) and names[0] == "0"):
        return list(keys.values())
    absent = [name for i, name in enumerate(names) if i not in by_position]
    raise InputError(
        f"the model's features {listed(absent)} have no column. Add them, or go without PWK by "
        "--field features= (in a config, `fields: {features: null}`)."
    )
