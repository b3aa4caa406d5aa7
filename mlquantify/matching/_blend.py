"""The blend of WMM and the calibrated mean score."""

from typing import Any

import numpy as np

from mlquantify import _inputs
from mlquantify._base import CrossValidated
from mlquantify._intervals import IntervalQuantifier
from mlquantify._representations import OneHot
from mlquantify._simplex import normalised
from mlquantify._tally import Representation, Solver
from mlquantify.counting._adjusted import GACC
from mlquantify.matching._blend_solver import BlendSolver
from mlquantify.matching._features import WithDecisions
from mlquantify.matching._past import PastDrift
from mlquantify.matching._wmm import WMM
from mlquantify.typing import Array, Data, Ints, Weights


class Blend(CrossValidated, IntervalQuantifier):
    """Corrects as far as the scores fit a change of mix, with an interval that allows for drift.

    Where a change of mix explains a large move, it is near :class:`WMM`. Where the move is small,
    or the inputs have drifted, it is near the calibrated mean score, as far as the classifier's
    decisions confirm that. Give the reference
    in order of time if you can: it then learns how such moves went with the truth. Hard
    predictions show no drift, so with those it lies between GACC and the calibrated count.

    Parameters
    ----------
    estimator : classifier, optional
    cv, stratified, shuffle, random_state
        As for :class:`~mlquantify.counting.GACC`.

    Examples
    --------
    A calibrated classifier whose inputs move, so that 35% of the records are spam, not 25%:

    >>> rng = np.random.default_rng(0)
    >>> before, after = rng.beta(1, 3, 20_000), rng.beta(7, 13, 5000)
    >>> spam = rng.random(len(before)) < before
    >>> [round(q.aggregate(after, before, spam)[True], 1) for q in (WMM(), Blend())]
    [1.0, 0.3]
    """

    def _reads_posteriors(self, classifier: Any) -> bool:
        return hasattr(classifier, "predict_proba")

    def _fit_reference(
        self, outputs: Data, labels: Array | None, classes: Array, sample_weight: Data = None
    ) -> None:
        self._is_soft = _inputs.are_scores(outputs)
        super()._fit_reference(outputs, labels, classes, sample_weight)

    def _clean_for(self, outputs: Data, classes: Array) -> Array:
        clean = _inputs.as_posteriors if self._is_soft else _inputs.as_decisions
        return clean(outputs, classes)

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        of_matcher = _matcher(values)._representation(values, labels, n_classes, weights)
        return WithDecisions(of_matcher, n_classes) if values.ndim == 2 else of_matcher

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        decider: Any = None
        if isinstance(representation, WithDecisions):
            decisions = values.argmax(axis=1)
            decider = _matcher(decisions).solver_for(
                OneHot(n_classes), decisions, labels, n_classes, weights
            )
            representation = representation.scores
        matcher: Any = _matcher(values).solver_for(
            representation, values, labels, n_classes, weights
        )
        past = PastDrift.of(matcher, representation, values, labels, weights)
        mix = normalised(np.bincount(labels, weights) * 1.0)
        return BlendSolver(matcher, mix, past, representation.raw_scores, decider)


def _matcher(values: Array) -> WMM | GACC:
    return WMM() if values.ndim == 2 else GACC(solver="exact")
