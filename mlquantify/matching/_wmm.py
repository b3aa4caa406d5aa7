"""Weighted moment matching."""

from mlquantify._base import CrossValidated
from mlquantify._calibration import Recalibration
from mlquantify._intervals import IntervalQuantifier
from mlquantify._moments import Moments
from mlquantify._tally import Representation, Solver
from mlquantify.matching._features import ShiftedPosteriors
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Array, Ints, Weights


class WMM(CrossValidated, IntervalQuantifier):
    """Weighted moment matching: the most accurate method here that needs only a tally.

    GPACC matches the mean posterior. WMM recalibrates the posteriors, matches the means of
    several functions of them, and weighs the residuals by their covariance, which includes the
    reference's own error. It is Hansen's (1982) generalised method of moments.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
    cv, stratified, shuffle, random_state
        As for :class:`~mlquantify.counting.GACC`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ham, spam = rng.beta(2, 5, 5000), rng.beta(5, 2, 5000)
    >>> q = WMM().fit_outputs(np.r_[ham[:2000], spam[:2000]], ["ham"] * 2000 + ["spam"] * 2000)
    >>> window = q.tally(np.r_[ham[2000:4700], spam[2000:2300]])
    >>> round(q.solve(window)["spam"], 2)  # the truth is 0.1
    0.09
    >>> low, high = q.interval(window)["spam"]
    >>> 0.07 < low < 0.1 < high < 0.13
    True
    """

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        recalibration = Recalibration.of(values, labels, balanced=True, weights=weights)
        # A solve costs the cube of the number of features, so many classes get fewer each.
        if n_classes <= 6:
            return ShiftedPosteriors(recalibration, (1 / 32, 1 / 6, 1, 6, 32), True)
        if n_classes <= 30:
            return ShiftedPosteriors(recalibration, (1 / 8, 1, 8), True)
        return ShiftedPosteriors(recalibration, (1, n_classes) if n_classes <= 100 else (8,), False)

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        return WeightedSolver.of(Moments.of(representation, values, labels, n_classes, weights))
