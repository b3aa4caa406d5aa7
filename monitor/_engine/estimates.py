"""Three stages over a stack of windows: every method's estimate, the diagnosis, and the primary."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from mlquantify import IntervalSolver, Solver, Tally
from mlquantify.solvers import BlendSolver, Residual, WeightedSolver
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.labels import LabelHistory
from monitor._engine.panes import Cells
from monitor._engine.plan import Plan
from monitor._model.model import SegmentReference
from monitor._state import State

NO_METHOD = -1
EVIDENCE = ("unchecked", "scores", "drifted", "labels")
"""What a primary estimate may rest on."""


_COLUMNS = len(fields(Uncertainty))


class Closing(NamedTuple):
    """What the tally stage knows as a pane closes."""

    pane_index: int
    pane: Cells
    window: Cells
    labels: LabelHistory | None
    is_judged: bool = True


@dataclass(frozen=True, eq=False)
class Stack:
    """Several windows' rows, one under another. Solving them in one call is far cheaper."""

    closings: list[Closing]
    rows: Floats
    own: Mapping[SegmentReference, list[int]]
    """The rows that each segment's own reference solves."""
    least: float
    """The fewest records that get an estimate."""
    is_new: bool = True
    """Unless it is, these windows have been solved before, and nothing is learnt from them."""

    @cached_property
    def slots(self) -> Ints:
        return np.concatenate([closing.window.slots for closing in self.closings])

    def each(self) -> Iterator[tuple[Closing, slice]]:
        at = 0
        for closing in self.closings:
            yield closing, slice(at, at := at + len(closing.window.slots))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's results for a stack's rows. They are NaN where it is not ``solved``."""

    records: Floats
    """What it rests on: the records that it could use, or the labels."""
    covered: Floats
    """The records that it describes."""
    solved: Bools
    shares: Floats
    bounds: Floats | None = None
    """Each class's lower and upper bound, if the method has intervals."""
    uncertainty: Uncertainty | None = None
    residual: Residual | None = None
    drift: Floats | None = None
    """How much of the scores no mix explains, if it keeps track; NaN where it cannot tell."""
    labelled: Bools | None = None
    """The rows that rest on recent labels."""

    @classmethod
    def of(
        cls,
        records: Floats,
        found: Uncertainty,
        confidence: float,
        residual: Residual | None = None,
    ) -> Self:
        bounds, solved = (
            np.stack(found.interval(confidence), axis=-1),
            ~np.isnan(found.shares[:, 0]),
        )
        return cls(records, records, solved, found.shares, bounds, found, residual)

    def shown(self, rows: slice) -> "Estimate":
        """Some of the rows, without the working."""
        bounds = None if self.bounds is None else self.bounds[rows]
        columns = self.records[rows], self.covered[rows], self.solved[rows], self.shares[rows]
        return Estimate(*columns, bounds)


class Estimator:
    """Solves each row's tally by itself. Methods that need more are subclasses."""

    state: State | None = None

    def __init__(self, key: str, plan: Plan) -> None:
        self._key, self._plan, self._confidence = key, plan, plan.config.confidence
        self._method = plan.methods.get(key) or plan.model.methods[key]
        self._last: dict[int, tuple[dict[bytes, int], list[Floats]]] = {}

    def forget(self, slots: list[int]) -> None:
        """These slots start afresh."""

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        tallies = self._plan.layout.tallies(stack.rows, self._method)
        enough, n = tallies.count >= stack.least, len(tallies.count)
        pooled, work = enough.copy(), []
        for reference, rows in stack.own.items():
            if self._key in reference.solvers:
                work.append((reference.solvers[self._key], np.array(rows)[enough[rows]]))
                pooled[rows] = False
        work.append((self._method.solver, np.flatnonzero(pooled)))
        shares = np.full((n, len(self._plan.model.classes)), np.nan)
        uncertainty, residual = None, None
        for solver, chosen in ((solver, chosen) for solver, chosen in work if len(chosen)):
            part = tallies if len(chosen) == n else tallies[chosen]
            found = self._recall(solver, part) if self._plan.slots > 1 else _solve(solver, part)
            if len(found) == 1:
                shares[chosen] = found[0]
                continue
            errors, rest = Uncertainty(*found[:_COLUMNS]), found[_COLUMNS:]
            uncertainty = errors if part is tallies else errors.placed(chosen, uncertainty or n)
            if rest:
                leftover = Residual(*rest)
                residual = leftover if part is tallies else leftover.placed(chosen, residual or n)
        if uncertainty is None:
            return Estimate(tallies.count, tallies.count, enough, shares)
        return Estimate.of(tallies.count, uncertainty, self._confidence, residual)

    def _recall(self, solver: Solver, tallies: Tally) -> list[Floats]:
        """As ``_solve``, but a segment whose tally is as it last was is not solved again."""
        rows = np.column_stack([tallies.count, tallies.sums]).astype(float, order="C")
        keys = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()
        known, columns = self._last.get(id(solver), ({}, []))
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            fresh = _solve(solver, tallies[list(new.values())])
            start = len(columns[0]) if columns else 0
            known = known | dict(zip(new, count(start)))
            columns = (
                list(map(np.concatenate, zip(columns, fresh, strict=True))) if columns else fresh
            )
        places = list(map(known.__getitem__, keys))
        self._last[id(solver)] = dict(zip(keys, count())), (found := [x[places] for x in columns])
        return [column.copy() for column in found]


def _solve(solver: Solver, tallies: Tally) -> list[Floats]:
    """The shares, or the columns of their Uncertainty and of any Residual."""
    if isinstance(solver, WeightedSolver):
        return [column for found in solver.analyse(tallies) for column in vars(found).values()]
    if isinstance(solver, IntervalSolver):
        return list(vars(solver.uncertainty(tallies)).values())
    return [solver.solve(tallies)]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    residual: Residual | None
    own_residual: Residual | None
    """The same, but where segments have their own references, the whole stream's is by those."""
    drift: Floats
    """Above 0 where no class mix explains the scores, and NaN where no method can tell."""

    def __getitem__(self, rows: Any) -> "Diagnosis":
        residual, own = self.residual and self.residual[rows], self.own_residual
        own = residual if own is self.residual else own and own[rows]
        return Diagnosis(residual, own, self.drift[rows])


def evidence_from(drift: Floats, estimates: Mapping[str, Estimate], primary: Ints) -> Ints:
    """Each row's position in EVIDENCE."""
    found = (drift >= 0).astype(int) + (drift > 0)
    for i, estimate in enumerate(estimates.values()):
        if estimate.labelled is not None:
            found[estimate.labelled & (primary == i)] = EVIDENCE.index("labels")
    return np.where(primary == NO_METHOD, 0, found)


def diagnose(estimates: Mapping[str, Estimate], records: Floats) -> Diagnosis:
    residuals = [found.residual for found in estimates.values() if found.residual]
    residual = residuals[0] if residuals else None
    drift = next((found.drift for found in estimates.values() if found.drift is not None), None)
    if drift is None and residual:
        own = np.log(residual.statistic / residual.critical(0.05) + 1e-9)
        drift = BlendSolver.drift(residual, records, own, own - np.inf)
    return Diagnosis(
        residual,
        residuals[-1] if residuals else None,
        np.full(len(records), np.nan) if drift is None else drift,
    )


def choose_primary(
    ranked: list[str], estimates: Mapping[str, Estimate], records: Floats, stand_in: Uncertainty
) -> tuple[Ints, Uncertainty]:
    """For each row, the first method that covers half of its records, as a position in
    ``estimates``, and that method's uncertainty. One that has none borrows ``stand_in``."""
    primary, merged = np.full(len(records), NO_METHOD), None
    for key in ranked:
        found = estimates[key]
        fits = found.solved & (2 * found.covered >= records) & (primary == NO_METHOD)
        if not fits.any():
            continue
        primary[fits], uncertainty = list(estimates).index(key), found.uncertainty
        if uncertainty is None:
            typical = stand_in[np.zeros(len(records), dtype=int)]
            counts = typical.records * found.records[:, None]
            uncertainty = replace(typical, shares=found.shares, centre=found.shares, records=counts)
        if fits.all():
            return primary, uncertainty
        merged = uncertainty[fits].placed(fits, merged or len(records))
    return primary, merged or stand_in[:0].placed([], len(records))
