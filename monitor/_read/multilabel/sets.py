"""Reads which labels a record has, or was given: 1, 0, or ABSENT where that is not known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Bools, Ints
from monitor._base.errors import listed, quoted
from monitor._data.answers import NO, NOT_KNOWN, SKIPS, YES
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import ABSENT, NO_VALUE, folded, is_blank
from monitor._data.schema import LabelSchema, MissingLabel
from monitor._read.fields.numbers import parsed_if_packed
from monitor._read.files.rows import Rows
from monitor._read.multilabel.keys import FieldKeys, values_at
from monitor._read.multilabel.names import is_guard_output, names_in

MANY_GAPS = 10
_MARKS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "-1": ABSENT}
_LETTERS = np.frombuffer((NO + YES + NOT_KNOWN).encode(), np.uint8)


class Sets(NamedTuple):
    has: Ints
    """A column for each label."""
    is_given: Bools
    """Whether a record says anything, if only that its labels are not known."""
    skips: dict[int, str]
    is_in_doubt: bool
    """Whether empty cells may mean no label, or no answer."""

    def answers(self) -> list[str | None]:
        """Each record's answer, as a letter for each label. None where nothing is known."""
        letters = np.ascontiguousarray(_LETTERS[self.has]).view(f"S{self.has.shape[1]}").ravel()
        is_known = (self.has.max(axis=1, initial=ABSENT) >= 0).tolist()
        return [
            x.decode() if ok else None for x, ok in zip(letters.tolist(), is_known, strict=True)
        ]


def mark_of(value: Any) -> int | None:
    """1 for a yes, 0 for a no, ABSENT for a blank, and None for any other value."""
    if is_blank(value):
        return ABSENT
    text = "" if isinstance(value, list | dict) else folded(value)
    return ABSENT if text in NO_VALUE else _MARKS.get(text)


class SetReader:
    def __init__(
        self,
        schema: LabelSchema,
        keys: FieldKeys,
        field: str,
        missing: MissingLabel | None = None,
        is_reference: bool = False,
    ) -> None:
        self._empty_is_none = missing == "none" or (is_reference and not missing)
        self._schema = schema
        self._keys = keys
        self._field = field
        self._missing = missing
        self._width = len(schema.scored)
        self._ignored = set(map(folded, schema.ignored))

    def read(self, rows: Rows, faults: Faults) -> Sets:
        columns = {
            c: cells
            for c, name in enumerate(self._schema.scored)
            if (key := self._keys.by_label.get(name)) and (cells := values_at(rows, key))
        }
        values = [cells for key in self._keys.whole if (cells := values_at(rows, key))]
        is_plain_table = rows.is_table and not rows.has_nulls
        return self.of(len(rows), columns, values, is_plain_table, faults)

    def of(
        self,
        n: int,
        columns: dict[int, Sequence[Any]],
        values: list[Sequence[Any]],
        is_plain_table: bool,
        faults: Faults,
    ) -> Sets:
        """Reads a column for each of some labels, and columns whose values hold all of them."""
        sets = Sets(np.full((n, self._width), ABSENT, np.int8), np.zeros(n, bool), {}, False)
        for c, cells in columns.items():
            self._column(cells, c, sets, faults)
        is_in_doubt = False
        for cells in values:
            self._values(cells, is_plain_table, sets, faults)
            is_in_doubt |= is_plain_table and not sets.is_given.all()
        if self._missing or self._field != "label":
            return sets
        partial = sets.has[(sets.has == ABSENT).any(axis=1)]
        if (partial == 1).sum() >= MANY_GAPS and not (partial == 0).any():  # only what applies
            return sets._replace(is_in_doubt=True)
        if not is_in_doubt or self._empty_is_none:
            return sets
        has_label = sets.has.max(axis=1, initial=0) == 1
        return sets._replace(is_in_doubt=bool(has_label.any() and has_label[sets.is_given].all()))

    def _column(self, cells: Sequence[Any], c: int, sets: Sets, faults: Faults) -> None:
        plain = [str(x) if isinstance(x, list | dict) else x for x in cells]
        marks = {value: mark_of(value) for value in set(plain)}
        if None in marks.values():
            for row in (row for row, x in enumerate(plain) if marks[x] is None):
                faults.setdefault(row, Fault(Reason.BAD_FIELD, self._no_mark(c, cells[row])))
        blank = 0 if self._missing == "none" else ABSENT
        marks = {
            x: blank if mark == ABSENT and x is not UNSET else mark for x, mark in marks.items()
        }
        said = {value: not is_blank(value) for value in marks}
        sets.has[:, c] = np.fromiter((marks[x] or 0 for x in plain), np.int8, len(plain))
        sets.is_given[:] |= np.fromiter(map(said.__getitem__, plain), bool, len(plain))

    def _values(
        self, cells: Sequence[Any], is_plain_table: bool, sets: Sets, faults: Faults
    ) -> None:
        readings: dict[str, Any] = {}
        for row, value in enumerate(cells):
            is_empty_text = isinstance(value, str) and is_blank(value)
            means_none = is_empty_text and (not is_plain_table or self._empty_is_none)
            if is_blank(value) and not means_none:
                continue
            if (key := repr(value)) not in readings:
                try:
                    readings[key] = self._value(value)
                except ValueError as error:
                    readings[key] = Fault(Reason.UNKNOWN_CLASS, str(error))
            sets.is_given[row] = True
            if isinstance(reading := readings[key], Fault):
                faults.setdefault(row, reading)
            elif isinstance(reading, str):
                sets.skips[row] = reading
            else:
                sets.has[row] = reading

    def _value(self, value: Any) -> list[int] | str:
        """A mark for each label, or else how the record was skipped."""
        is_guarded = is_guard_output(value)
        value = [] if value == "{}" else parsed_if_packed(value)  # PostgreSQL's empty array
        if isinstance(value, dict) and value.keys() == {"choices"}:  # as Label Studio has them
            value = value["choices"]
        if isinstance(value, dict):
            return self._by_name(value)
        if isinstance(value, list) and self._are_indicators(value):
            return [mark_of(x) or 0 for x in value]
        is_word = not (isinstance(value, list) or is_blank(value) or self._is_name(value))
        if is_word and mark_of(value) == ABSENT:
            return [ABSENT] * self._width
        names = value if isinstance(value, list) else names_in(str(value), self._is_name)
        if names is None:
            raise ValueError(f"the {self._field} {quoted(value)} names no label")
        if len(names) == 1 and folded(names[0]) in SKIPS and not self._is_name(names[0]):
            return folded(names[0])
        marks = [0] * self._width
        for name in names:
            if (c := self._position(name, may_be_new=is_guarded and self._field == "pred")) >= 0:
                marks[c] = 1
        return marks

    def _by_name(self, by_name: dict[str, Any]) -> list[int]:
        marks = [0 if self._missing == "none" else ABSENT] * self._width
        for name, value in by_name.items():
            if (c := self._position(name, may_be_new=self._field == "pred")) >= 0:
                if (mark := mark_of(value)) is None:
                    raise ValueError(self._no_mark(c, value))
                marks[c] = mark
        return marks

    def _are_indicators(self, values: list[Any]) -> bool:
        if len(values) != self._width or None in map(mark_of, values):
            return False
        return self._schema.has_indicators or not all(map(self._is_name, values))

    def _is_name(self, name: Any) -> bool:
        return self._schema.index.find(name) > 0 or folded(name) in self._ignored

    def _position(self, name: Any, may_be_new: bool) -> int:
        """A label's column, which is negative for one that is not monitored."""
        if not (may_be_new or self._is_name(name)):
            raise ValueError(
                f"the {self._field} {quoted(name)} is unknown; the labels are "
                f"{listed(self._schema.scored)}. If it spells one of them, fit with --alias."
            )
        return self._schema.index.find(name) - 1

    def _no_mark(self, c: int, value: Any) -> str:
        name = self._schema.scored[c]
        return f"the {self._field} for {name!r} is {quoted(value)}; give 1, 0, or -1 if unknown"
