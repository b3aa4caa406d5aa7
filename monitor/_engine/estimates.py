"""Three stages over a stack of windows: every method's estimate, the diagnosis, and the primary."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlquantify import IntervalSolver
from mlquantify.audit import audited
from mlquantify.solvers import LinearSolver, Residual, WeightedSolver
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.labels import LabelHistory
from monitor._engine.panes import Cells
from monitor._engine.plan import Plan
from monitor._model.methods import AUDITED
from monitor._model.model import SegmentReference

NO_METHOD = -1
_LEAST_GAIN = 0.1
_NUMBERS_AT_ONCE = 4096


class Closing(NamedTuple):
    """What the tally stage knows as a pane closes."""

    pane_index: int
    pane: Cells
    window: Cells
    labels: LabelHistory | None


@dataclass(frozen=True, eq=False)
class Stack:
    """Several windows' rows, one under another. Solving them in one call is far cheaper."""

    closings: list[Closing]
    rows: Floats
    own: Mapping[SegmentReference, list[int]]
    """The rows that each segment's own reference solves."""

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

    def shown(self, rows: slice) -> "Estimate":
        """Some of the rows, without the working."""
        bounds = None if self.bounds is None else self.bounds[rows]
        columns = self.records[rows], self.covered[rows], self.solved[rows], self.shares[rows]
        return Estimate(*columns, bounds)


class Estimator:
    """Solves each row's tally by itself. Methods that need more are subclasses."""

    def __init__(self, key: str, plan: Plan) -> None:
        self._key, self._plan, self._least = key, plan, plan.config.window.least_records

    def estimate(self, stack: Stack) -> Estimate:
        tallies = self._plan.layout.tallies(stack.rows, self._key)
        enough, n = tallies.count >= self._least, len(tallies.count)
        pooled, work = enough.copy(), []
        for reference, rows in stack.own.items():
            if self._key in reference.solvers:
                work.append((reference.solvers[self._key], np.array(rows)[enough[rows]]))
                pooled[rows] = False
        work.append((self._plan.methods[self._key].solver, np.flatnonzero(pooled)))
        shares = np.full((n, len(self._plan.model.classes)), np.nan)
        uncertainty, residual = None, None
        for solver, chosen in ((solver, chosen) for solver, chosen in work if len(chosen)):
            part = tallies if len(chosen) == n else tallies[chosen]
            if isinstance(solver, WeightedSolver):
                errors, leftover = solver.analyse(part)
                residual = leftover if part is tallies else leftover.placed(chosen, residual or n)
            elif isinstance(solver, IntervalSolver):
                errors = solver.uncertainty(part)
            else:
                shares[chosen] = solver.solve(part)
                continue
            uncertainty = errors if part is tallies else errors.placed(chosen, uncertainty or n)
        if uncertainty is None:
            return Estimate(tallies.count, tallies.count, enough, shares)
        return self._with_bounds(tallies.count, tallies.count, uncertainty, residual)

    def _with_bounds(
        self, records: Floats, covered: Floats, found: Uncertainty, residual: Residual | None = None
    ) -> Estimate:
        bounds = np.stack(found.interval(self._plan.config.confidence), axis=-1)
        solved = ~np.isnan(found.shares[:, 0])
        return Estimate(records, covered, solved, found.shares, bounds, found, residual)


class Audited(Estimator):
    """Corrects each window's mean score with true labels."""

    def estimate(self, stack: Stack) -> Estimate:
        audit, scores = self._plan.config.audit, self._plan.layout.tallies(stack.rows, self._key)
        labels, found = (
            np.empty(len(stack.rows)),
            Uncertainty(*np.full((7, *scores.sums.shape), np.nan)),
        )
        at_once = max(_NUMBERS_AT_ONCE // scores.sums.shape[1], 1)
        for closing, place in stack.each():
            assert closing.labels
            assert audit
            (rows, spans, now), own = closing.labels, scores[place]
            labels[place], known = rows[-1, :, 0].round(), rows[..., 0].sum(axis=0)
            solved = np.flatnonzero((own.count >= self._least) & (known > audit.min_labels - 0.5))
            for part in (solved[at : at + at_once] for at in range(0, len(solved), at_once)):
                mean, n = own[part].mean, own.count[part]
                audited(rows[:, part], spans, now, mean, n, self._leverage).placed(
                    place.start + part, found
                )
        return self._with_bounds(labels, scores.count, found)

    @cached_property
    def _leverage(self) -> Floats:
        """Under label shift a score moves by only a part of its class's move: its gain."""
        model = self._plan.model
        method = model.methods.get("gpacc") or model.methods.get("gacc")
        if method is None or not isinstance(method.solver, LinearSolver):
            return np.ones(len(model.classes))
        means, mix = method.solver.moments.means, model.mix
        gain = (np.diag(means) - mix @ means) / (1 - mix)
        return 1 / np.maximum(gain, _LEAST_GAIN) - 1


ESTIMATORS: dict[str, type[Estimator]] = {AUDITED: Audited}


def diagnose(estimates: Mapping[str, Estimate]) -> Residual | None:
    """What no class mix explains, where a method can tell."""
    return next((found.residual for found in estimates.values() if found.residual), None)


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
