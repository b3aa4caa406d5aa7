"""Counts that make no correction."""

from typing import Any

from mlquantify import _inputs
from mlquantify._base import TallyQuantifier
from mlquantify._linear import MeanSolver
from mlquantify._representations import OneHot, Posteriors
from mlquantify._tally import Representation, Solver
from mlquantify.typing import Array, Data, Ints, Weights


class PlainCount(TallyQuantifier):
    """Reports the mean of the outputs, so it needs no reference."""

    _needs_reference = False

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        return Posteriors(n_classes) if self._needs_posteriors else OneHot(n_classes)

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        return MeanSolver()


class CC(PlainCount):
    """Classify and count: the share of records predicted as each class.

    It is biased whenever the classifier errs and the mix differs from that of training
    (Forman, 2005).

    Parameters
    ----------
    estimator : classifier, optional
        Not needed for :meth:`aggregate`.
    threshold : float, default 0.5
        With two classes and posteriors, a record counts for the second class when its score is
        above this. With more classes the largest posterior decides.

    Examples
    --------
    >>> CC().aggregate(["ham", "spam", "ham", "ham"])
    {'ham': 0.75, 'spam': 0.25}
    >>> CC(threshold=0.2).aggregate([[0.9, 0.1], [0.7, 0.3]])
    {0: 0.5, 1: 0.5}
    """

    _needs_posteriors = False

    def __init__(self, estimator: Any = None, threshold: float = 0.5) -> None:
        self.estimator = estimator
        self.threshold = threshold

    def _learn(self, values: Array, labels: Ints, n_classes: int, weights: Weights) -> None:
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {self.threshold!r}")
        super()._learn(values, labels, n_classes, weights)
        self.threshold_ = self.threshold

    def _reads_posteriors(self, classifier: Any) -> bool:
        return (
            hasattr(classifier, "predict_proba") and len(getattr(classifier, "classes_", ())) == 2
        )

    def _clean_for(self, outputs: Data, classes: Array) -> Array:
        return _inputs.as_decisions(outputs, classes, self.threshold_)


class PCC(PlainCount):
    """Probabilistic classify and count: the mean posterior of each class (Bella et al., 2010).

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
        Not needed for :meth:`aggregate`.

    Examples
    --------
    >>> PCC().aggregate([[1.0, 0.0], [0.5, 0.5]])
    {0: 0.75, 1: 0.25}
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator
