"""Sums records by pane and slot."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._engine.table import ONLY_WHOLE, WHOLE, Cells

Summer = Callable[[Ints, int], Floats]
"""Takes each record's group and the number of groups, and gives a row for each group."""


def by_pane(panes: Ints, slots: Ints | None, summer: Summer) -> Iterator[tuple[int, Cells]]:
    """Every record counts for the whole stream, and also for its slot unless that is WHOLE."""
    indices, in_pane = numbered(panes)
    if slots is None:
        rows = summer(in_pane, len(indices))
        for i, index in enumerate(indices.tolist()):
            yield index, Cells(ONLY_WHOLE, rows[i : i + 1].copy())
        return
    size = int(slots.max()) + 1
    cells, groups = numbered(in_pane * size + slots)
    rows = summer(groups, len(cells))
    owner, slots = np.divmod(cells, size)
    edges = np.searchsorted(owner, np.arange(len(indices) + 1)).tolist()
    for index, (a, b) in zip(indices.tolist(), pairwise(edges), strict=True):
        whole, own = rows[a:b].sum(axis=0, keepdims=True), slice(a + (slots[a] == WHOLE), b)
        yield index, Cells(np.append(ONLY_WHOLE, slots[own]), np.concatenate([whole, rows[own]]))


def summing(rows: Floats) -> Summer:
    def summer(groups: Ints, n_groups: int) -> Floats:
        sums = np.zeros((n_groups, rows.shape[1]))
        np.add.at(sums, groups, rows)
        return sums

    return summer


def numbered(codes: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct codes, and each one's place among them."""
    least = codes.min()
    if codes.max() - least > 4 * len(codes) + 4096:
        return np.unique(codes, return_inverse=True)
    offsets = codes - least
    present = np.bincount(offsets) > 0
    places = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return np.flatnonzero(present) + least, places
