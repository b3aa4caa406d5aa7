"""The blend's solver, for tallies that have no past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._linear import LinearSolver
from mlquantify._tally import Tally
from mlquantify.matching._blending import BlendStack, Moves
from mlquantify.matching._past import PastDrift
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class BlendSolver(IntervalSolver):
    """Blends the matcher's estimate with the calibrated mean score. It judges each tally alone:
    for a series of windows, see its ``stack``."""

    matcher: WeightedSolver | LinearSolver
    mix: Floats
    """The class mix of ordinary traffic."""
    past: PastDrift
    raw_scores: Floats | None
    """The representation's ``raw_scores``, if it has any."""
    decider: LinearSolver | None = None
    """GACC's solver, if the tallies that :meth:`read` takes end with the decisions' counts."""

    @cached_property
    def stack(self) -> BlendStack:
        return BlendStack.of(self.matcher.moments, self.mix, self.past, self.raw_scores)

    def solve(self, tallies: Tally) -> Floats:
        return self.uncertainty(tallies).shares

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        moves, matched = self.read(tallies)
        likelihood = self.stack.likelihood(moves)
        beliefs = self.stack.updated(np.zeros_like(likelihood), likelihood)
        return self.stack.posterior(moves, matched, beliefs)

    def typical(self, records: float) -> Uncertainty:
        """That of a window at the usual mix, on a stream that drifts as streams usually do."""
        tallies = Tally([records * self.mix @ self.matcher.moments.means], [records])
        matched = self.matcher.uncertainty(tallies)
        moves = self.stack.moves(tallies, matched, None, None)
        no_news = np.ones((1, self.stack.belief_size))
        prior = self.stack.updated(0 * no_news, no_news)
        return self.stack.posterior(moves, matched, prior)

    def read(self, tallies: Tally) -> tuple[Moves, Uncertainty]:
        """The tallies' moves, and the matcher's estimate. Hard predictions leave no residual."""
        decided = None
        if self.decider:
            scores, decisions = np.hsplit(tallies.sums, [-len(self.mix)])
            decided = self.decider.uncertainty(Tally(decisions, tallies.count))
            tallies = Tally(scores, tallies.count)
        if isinstance(self.matcher, WeightedSolver):
            matched, residual = self.matcher.analyse(tallies)
            return self.stack.moves(tallies, matched, residual, decided), matched
        matched = self.matcher.uncertainty(tallies)
        return self.stack.moves(tallies, matched, None, decided), matched
