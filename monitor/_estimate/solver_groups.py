"""Finds which rows of a stack can be solved in one call."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mlquantify.solvers import MeanSolver, SolverStack
from mlquantify.typing import Bools, Ints
from monitor._base.arrays import numbered

# Each row of a joined stack has a copy of its reference. That pays only for references that are
# small, and that have too few rows to be worth a call of their own.
_LARGEST_JOINED = 20_000
_ROWS_FOR_A_CALL = 100


class SolverGroup(NamedTuple):
    key: Hashable
    """It is the same for the same kind of work in the next stack."""
    solver: Any
    rows: Ints
    numbers: Ints
    """Of each row's solver."""
    places: Ints | None
    """Each row's in ``solver``, if that is a stack of several."""

    def solver_of(self, rows: Ints | slice) -> Any:
        """For some of the group's rows."""
        return self.solver if self.places is None else self.solver[self.places[rows]]


class SolverGroups:
    def __init__(self, solver_of: Callable[[int], Any]) -> None:
        """``solver_of`` gives the solver that has a number."""
        self._solver_of = cache(lambda number: _as_stack(solver_of(number)))
        self._plan = lru_cache(2)(self._planned)

    def of(self, numbers: Ints, chosen: Bools) -> Iterator[SolverGroup]:
        """The groups of the chosen rows, whose solvers have these numbers."""
        if not len(rows := np.flatnonzero(chosen)):
            return
        numbers = numbers[rows]
        present, at = numbered(numbers)
        is_busy = np.bincount(at) >= _ROWS_FOR_A_CALL
        for key, solver, places in self._plan(tuple(present.tolist()), tuple(is_busy.tolist())):
            is_member = places[at] >= 0
            is_joined = isinstance(solver, SolverStack) and not solver.is_shared
            of_rows = places[at[is_member]] if is_joined else None
            yield SolverGroup(key, solver, rows[is_member], numbers[is_member], of_rows)

    def _planned(
        self, present: tuple[int, ...], are_busy: tuple[bool, ...]
    ) -> list[tuple[Hashable, Any, Ints]]:
        """Each group's key and solver, and the place in that of each present number, or -1."""
        members = defaultdict[Hashable, dict[int, Any]](dict)
        for i, (number, is_busy) in enumerate(zip(present, are_busy, strict=True)):
            solver = self._solver_of(number)
            key: Hashable = solver if isinstance(solver, MeanSolver) else id(solver)
            is_joinable = isinstance(solver, SolverStack) and not is_busy
            if is_joinable and sum(map(prod, solver.shapes)) <= _LARGEST_JOINED:
                key = solver.shapes
            members[key][i] = solver
        plan = []
        for key, solvers in members.items():
            places = np.full(len(present), -1)
            places[list(solvers)] = np.arange(len(solvers))
            first, *_ = every = list(solvers.values())
            plan.append((key, first.joined(every) if isinstance(key, tuple) else first, places))
        return plan


def _as_stack(solver: Any) -> Any:
    return getattr(solver, "stack", None) or solver
