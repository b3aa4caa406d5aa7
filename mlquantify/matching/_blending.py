"""The blend's solver: it corrects as far as the scores fit a change of mix.

There are two readings of a window. If only the mix moved, the matcher (WMM, or GACC) is right.
If the inputs moved, it magnifies that move many times, and the calibrated mean score is nearer.
A change of mix leaves no residual, and drift nearly always does, so the residual decides.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._linear import LinearSolver
from mlquantify._simplex import normalised
from mlquantify._tally import Tally
from mlquantify.matching._past import PastDrift
from mlquantify.matching._residual import Residual
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty

# A residual is measured in units of its 5% critical value. Under a pure change of mix it is
# typically the first of these. One window shows drift beyond the second. A running mean shows it
# beyond the third, which rises to the fourth as the reference's error, the same in every window,
# takes over from the windows' own.
_TYPICAL, _AT_ONCE, _LASTING, _LASTING_ERROR = 0.35, 2.5, 0.6, 0.9
# Where the reference itself showed no drift, a small residual is likelier to be its bad luck.
_UNLUCKY_ERROR = 2.5
# With fewer degrees of freedom than this, as with scores of just 0 and 1, nothing can be left over.
_LEAST_FREEDOM = 0.5


class Tuning(NamedTuple):
    """The constants that were chosen on real streams, by benchmarks/blend.py."""

    magnification: float = 700
    """Drift moves the scores this many times more, squared, in the direction of a change of mix
    than in the others. Both readings count equally when that could account for the move."""
    fading: float = 2
    """How fast the scores lose their meaning as drift grows."""
    hidden: float = 0.35
    """The variance of what even large drift does not show, as a fraction of one label's."""
    slope_error: float = 0.5
    """The variance of how far the truth moves for each point that the calibrated score does."""
    unchecked: float = 0.1
    """The drift that is assumed where it cannot be measured: that of a typical real stream."""


@dataclass(frozen=True, eq=False)
class BlendSolver(IntervalSolver):
    """:meth:`uncertainty` judges each tally alone. A caller that has a series of windows does
    better with :meth:`drift` and :meth:`blend`, and running means of its own."""

    matcher: WeightedSolver | LinearSolver
    mix: Floats
    past: PastDrift
    tuning: ClassVar[Tuning] = Tuning()
    memory: ClassVar[float] = 0.15
    """The newest window's part in a running mean."""

    def solve(self, tallies: Tally) -> Floats:
        return self.uncertainty(tallies).shares

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        usual = np.tile(self.mix, (len(tallies.count), 1))
        if isinstance(self.matcher, LinearSolver):
            unknown = np.full(len(usual), np.nan)
            return self.blend(tallies, self.matcher.uncertainty(tallies), unknown, unknown, usual)
        found, residual = self.matcher.analyse(tallies)
        own, start = self.levels(residual)
        running = start + self.memory * (own - start)
        drift = self.drift(residual, tallies.count, own, running, self.allowance)
        return self.blend(tallies, found, drift, residual.scale, usual)

    def levels(self, residual: Residual) -> tuple[Floats, Floats]:
        """The logarithm of each residual's size, and what the reference leads one to expect."""
        critical = residual.critical(0.05)
        expected = _TYPICAL + self.past.drift / (critical * residual.scale)
        return np.log(np.maximum(residual.statistic / critical, _TYPICAL / 10)), np.log(expected)

    @property
    def allowance(self) -> float:
        """The lasting level that is put down to the reference's own error."""
        return _UNLUCKY_ERROR if self.past == PastDrift() else _LASTING_ERROR

    @staticmethod
    def drift(
        residual: Residual, records: Floats, own: Floats, running: Floats, allowance: Any = 1.0
    ) -> Floats:
        """The squared size of what chance does not explain, in standard deviations of a record's
        features, from each row's own level and its running mean. It is NaN where none can show."""
        lasting = allowance - (allowance - _LASTING) / (records * residual.scale)
        excess = np.maximum(np.maximum(np.exp(own) - _AT_ONCE, np.exp(running) - lasting), 0)
        size = excess * residual.critical(0.05) * residual.scale
        return np.where(residual.degrees_of_freedom > _LEAST_FREEDOM, size, np.nan)

    def blend(
        self, tallies: Tally, matched: Uncertainty, drift: Floats, scale: Floats, usual: Floats
    ) -> Uncertainty:
        """``scale`` is the residual's, and ``usual`` is the mix from which each row has drifted."""
        if not len(rows := np.flatnonzero(drift != 0)):
            return matched
        w, usual, tuning, k = matched[rows], usual[rows], self.tuning, usual.shape[1]
        usual = normalised(np.maximum(usual, 1e-6))
        scores, gain = self.matcher.moments.calibrated(tallies[rows].mean, usual)
        unchecked, gain = np.isnan(drift[rows, None]), gain[:, None]
        size = np.where(unchecked, tuning.unchecked, drift[rows, None])

        # The better the classifier, the less drift can do to the count of its answers.
        harm = size * (1 - gain) ** 2
        moved = ((w.shares - usual) ** 2 / w.variance(w.shares)).sum(axis=1) * (k - 1) / k
        moved = (moved * scale[rows])[:, None] + 1e-12
        trust = np.where(unchecked, gain**2, 1 / (1 + (tuning.magnification * harm / moved) ** 2))
        slope = self.past.slope / (1 + tuning.fading * harm)
        drifted = normalised(np.maximum(usual + slope * (scores - usual), 1e-12))
        shares = trust * w.shares + (1 - trust) * drifted

        label = (between := shares + (1 - gain) * (usual - shares) / 2) * (1 - between)
        doubt = label * self.past.wander + tuning.slope_error * (scores - usual) ** 2
        hidden = tuning.hidden * (1 - gain) * label + trust * (w.shares - scores) ** 2
        hidden *= np.sqrt(size) / (1 + np.sqrt(size))
        # Unchecked, the matcher may well be right, so the interval reaches it.
        reach = unchecked * ((w.shares - shares) / 2) ** 2
        noise = (1 - trust) * (1 - gain) * label
        return Uncertainty(
            shares,
            trust * w.centre + (1 - trust) * drifted,
            trust**2 * w.own_spread + noise,
            trust**2 * w.rest_spread + noise,
            trust**2 * w.own_error,
            trust**2 * w.rest_error,
            w.records,
            hidden + (1 - trust) * doubt + reach,
        ).placed(rows, matched[np.arange(len(drift))])
