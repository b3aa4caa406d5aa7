"""Forman's (2008) binary adjusted counts, which differ in where they put the threshold."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from mlquantify._base import CrossValidated, TallyQuantifier
from mlquantify._binary import Rates, positive_classes
from mlquantify._representations import Exceedances, OneHot
from mlquantify._tally import Representation, Solver
from mlquantify.counting._rates import AdjustingSolver, PositiveDecision
from mlquantify.typing import Array, Floats, Ints, Weights

_SWEPT_THRESHOLDS = 100


class BinaryAdjusted(CrossValidated, TallyQuantifier):
    _least_gap: ClassVar[float] = 0.0

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        return AdjustingSolver(
            Rates.of(representation, values, labels, n_classes, weights), self._least_gap
        )


class ACC(BinaryAdjusted):
    """Adjusted classify and count, from hard predictions.

    With two classes it equals GACC. With more, each is adjusted against the rest and the results
    are normalised, which is biased when the mix within "the rest" changes; prefer GACC.

    Parameters
    ----------
    estimator : classifier, optional
    cv, stratified, shuffle, random_state
        As for :class:`GACC`.

    Examples
    --------
    >>> round(ACC().aggregate([0, 1], [1, 0, 0, 0, 1, 1], [0, 0, 0, 0, 1, 1])[1], 4)
    0.3333
    """

    _needs_posteriors = False

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        return PositiveDecision() if n_classes == 2 else OneHot(n_classes)


class ThresholdAdjusted(BinaryAdjusted):
    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        rows = [self._thresholds(values[:, c], labels == c) for c in positive_classes(n_classes)]
        return Exceedances(np.array(rows, dtype=float))

    @abstractmethod
    def _thresholds(self, scores: Floats, positive: Array) -> Any:
        """The sorted thresholds of one binary problem."""


class TAC(ThresholdAdjusted):
    """The adjusted count of the scores above a fixed threshold.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
    threshold : float, default 0.5
    cv, stratified, shuffle, random_state
        As for :class:`GACC`.

    Examples
    --------
    >>> TAC(threshold=0.2).aggregate([0.1, 0.1, 0.1, 0.3], [0.1, 0.1, 0.3, 0.4], [0, 0, 1, 1])
    {0: 0.75, 1: 0.25}
    """

    def __init__(
        self,
        estimator: Any = None,
        threshold: float = 0.5,
        cv: Any = None,
        stratified: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(estimator, cv, stratified, shuffle, random_state)
        self.threshold = threshold

    def _thresholds(self, scores: Floats, positive: Array) -> Any:
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {self.threshold!r}")
        return [self.threshold]


class BestThreshold(ThresholdAdjusted):
    """Tries a threshold between each two neighbouring scores of the reference."""

    def _thresholds(self, scores: Floats, positive: Array) -> Any:
        distinct, ranks = np.unique(scores, return_inverse=True)
        if len(distinct) == 1:
            return distinct

        def rate_above(side: Array) -> Floats:
            return 1 - np.bincount(ranks[side], minlength=len(distinct)).cumsum()[:-1] / side.sum()

        true = rate_above(positive)
        false = rate_above(~positive)
        best = np.lexsort((false - true, self._cost(true, false).round(12)))[0]
        return [distinct[best : best + 2].mean()]

    @abstractmethod
    def _cost(self, true: Floats, false: Floats) -> Floats:
        """What to minimise, given the true and false positive rates."""


class TX(BestThreshold):
    """The adjusted count at the threshold where misses and false alarms are equally likely.

    It takes the parameters of :class:`ACC`, and needs ``predict_proba``.
    """

    def _cost(self, true: Floats, false: Floats) -> Floats:
        return np.abs(1 - true - false)


class TMAX(BestThreshold):
    """The adjusted count at the threshold with the largest ``tpr - fpr``.

    It takes the parameters of :class:`ACC`, and needs ``predict_proba``.
    """

    def _cost(self, true: Floats, false: Floats) -> Floats:
        return false - true


class T50(BestThreshold):
    """The adjusted count at the threshold that half of the positives exceed.

    It takes the parameters of :class:`ACC`, and needs ``predict_proba``.
    """

    def _cost(self, true: Floats, false: Floats) -> Floats:
        return np.abs(true - 0.5)


class MS(ThresholdAdjusted):
    """Median sweep: the median of the adjusted counts at 100 quantiles of the reference's scores.

    It takes the parameters of :class:`ACC`, and needs ``predict_proba``.
    """

    def _thresholds(self, scores: Floats, positive: Array) -> Any:
        return np.quantile(scores, (np.arange(_SWEPT_THRESHOLDS) + 0.5) / _SWEPT_THRESHOLDS)


class MS2(MS):
    """:class:`MS` over the thresholds at which ``tpr - fpr`` exceeds 1/4, if there are any."""

    _least_gap = 0.25
