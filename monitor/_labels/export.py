"""The label rows of some days, for whoever audits them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from mlquantify.typing import Ints
from monitor._data.label_rows import LabelRows
from monitor._data.rows import RowIndex
from monitor._labels.resolved import Resolved, resolve


@dataclass(frozen=True, eq=False)
class LabelExport:
    """The label rows of some days. Any thread may read it."""

    index: RowIndex
    """The stream's, today. Each run of rows has its own."""
    parts: list[tuple[Resolved, Ints]]
    """Runs of rows, each with its records' days."""
    folded: dict[int, int]
    """By day, the labels that an earlier release kept only as sums."""

    @classmethod
    def of(
        cls,
        index: RowIndex,
        parts: Iterable[LabelRows],
        days: Callable[[Ints], Ints],
        folded: dict[int, int],
    ) -> Self:
        answered = (replace(rows, features=None).where(rows.is_answered) for rows in parts)
        return cls(
            index, [(resolve(rows), days(rows.ts)) for rows in answered if len(rows)], folded
        )
