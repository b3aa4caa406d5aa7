"""Counts corrected by the classifier's confusion matrix, for any number of classes."""

from typing import Any

from mlquantify._intervals import IntervalQuantifier
from mlquantify._linear import LinearSolver
from mlquantify._moments import Moments
from mlquantify._representations import OneHot, Posteriors
from mlquantify._tally import Representation, Solver
from mlquantify.typing import Array, Ints, Weights


class AdjustedCount(IntervalQuantifier):
    """Finds the mix of the classes' mean outputs that is closest to the counted shares."""

    solver_: LinearSolver

    def __init__(
        self,
        estimator: Any = None,
        loss: str = "ls",
        solver: str = "slsqp",
        cv: Any = None,
        stratified: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.solver = solver
        self.cv = cv
        self.stratified = stratified
        self.shuffle = shuffle
        self.random_state = random_state

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        moments = Moments.of(representation, values, labels, n_classes, weights)
        return LinearSolver(moments, self.loss, self.solver)


class GACC(AdjustedCount):
    """Generalised adjusted classify and count, from hard predictions (Firat, 2016).

    Parameters
    ----------
    estimator : classifier, optional
        Not needed with :meth:`fit_outputs`, or :meth:`aggregate` given a reference.
    loss : {'ls', 'l1'}, default 'ls'
        Minimise the squared or the absolute residuals.
    solver : {'slsqp', 'exact'}, default 'slsqp'
        'exact' reaches the optimum directly and is much faster.
    cv : int or cross-validator, optional
        The folds that measure the confusion matrix; 5 if not given.
    stratified : bool, default True
        Give every fold the same class mix.
    shuffle : bool, default False
        Shuffle the records before folding them.
    random_state : int, optional
        Seeds the shuffle. It is accepted, and unused, without one.

    Examples
    --------
    A classifier that flags a quarter of ham and all spam flags half of a set:

    >>> flagged = ["spam", "ham", "ham", "ham", "spam", "spam"]
    >>> truth = ["ham", "ham", "ham", "ham", "spam", "spam"]
    >>> round(GACC().aggregate(["ham", "spam"], flagged, truth)["spam"], 4)
    0.3333
    """

    _needs_posteriors = False

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        return OneHot(n_classes)


class GPACC(AdjustedCount):
    """GACC with mean posteriors in place of counts (Bella et al., 2010; Firat, 2016).

    It takes the parameters of :class:`GACC`. The classifier needs ``predict_proba``.

    Examples
    --------
    >>> q = GPACC(solver="exact").fit_outputs([[0.8, 0.2], [0.3, 0.7]], ["ham", "spam"])
    >>> window = q.tally([[0.9, 0.1]]) + q.tally([[0.5, 0.5]])
    >>> round(q.solve(window)["spam"], 4)
    0.2
    """

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        return Posteriors(n_classes)
