"""Spares the work for segments whose tallies are as they last were."""

from collections.abc import Callable
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np

from mlquantify.typing import Array, Ints

Result = TypeVar("Result", bound=tuple[Any, ...])
"""A named tuple of arrays or stacks that have a row for each input, or are None."""


class Recall(Generic[Result]):
    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._places: dict[bytes, int] = {}
        self._last: Result | None = None

    def __call__(self, inputs: list[Array], work: Callable[[Ints | slice], Result]) -> Result:
        """Give the result for each row, which must not be changed. ``work`` does those whose
        ``inputs`` are new."""
        if not self._is_on:
            return work(slice(None))
        rows = np.column_stack(inputs).astype(float, order="C")
        keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
        places = self._places
        known = self._last
        new = {key: row for row, key in enumerate(keys) if key not in places}
        self._places = dict(zip(keys, count()))
        if len(new) == len(keys):
            self._last = work(slice(None))
            return self._last
        if new:
            fresh = work(np.array(list(new.values())))
            start = 0 if known is None else len(known[0])
            places = places | dict(zip(new, count(start)))
            known = fresh if known is None else type(fresh)(*map(_joined, known, fresh))
        assert known is not None
        self._last = _rows(known, np.fromiter(map(places.__getitem__, keys), np.int64, len(keys)))
        return self._last


def _rows(result: Result, rows: Ints) -> Result:
    columns: list[Any] = [None if column is None else column[rows] for column in result]
    return type(result)(*columns)


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    return first and first.joined([first, second])
