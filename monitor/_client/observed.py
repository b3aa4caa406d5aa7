"""Takes what a model server hands over, in whatever shape, as rows to be checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import UNSET

from monitor._read.files.rows import Rows


def columns_of(given: Mapping[str, Any], widths: Mapping[str, int]) -> dict[str, list[Any]]:
    """A copy with a value for each record. Fields in ``widths`` hold a vector for each."""
    columns: dict[str, list[Any]] = {}
    for key, value in given.items():
        if isinstance(value, Mapping):
            columns[key] = [dict(value)]
        elif key in widths and not _holds_objects(value):
            try:
                columns[key] = np.atleast_2d(np.asarray(value, dtype=float)).tolist()
            except (TypeError, ValueError):
                raise ValueError(f"{key} must be rows of numbers; classes go in pred=") from None
        elif isinstance(value, list | tuple):
            columns[key] = [dict(v) if isinstance(v, Mapping) else _plain(v) for v in value]
        else:
            plain = _plain(value)
            columns[key] = plain if isinstance(plain, list) else [plain]
    n = max(map(len, columns.values()))
    for key, column in columns.items():
        if len(column) != n and (len(column) > 1 or key in ("score", "pred", *widths)):
            if not column:
                return {}
            raise ValueError(f"{key} has {len(column)} entries for {n} records")
    return {key: column * n if len(column) < n else column for key, column in columns.items()}


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list | tuple) and (not value or isinstance(value[0], Mapping))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.datetime64) and value.dtype.kind == "M":
        value = value.astype("datetime64[ns]").astype(np.int64)
    return value.tolist() if hasattr(value, "tolist") else value


class ObservedRows(Rows):
    is_table = False

    def __init__(self, parts: Sequence[tuple[int, Mapping[str, list[Any]]]]) -> None:
        """Joins parts, each of which is a number of records and their columns."""
        self._parts = parts
        self.faults = {}
        self.places = range(sum(n for n, _ in parts))

    def column(self, key: str) -> Sequence[Any] | None:
        if not any(key in columns for _, columns in self._parts):
            return None
        return [value for n, columns in self._parts for value in columns.get(key) or [UNSET] * n]

    def text(self, row: int) -> str:
        return ""
