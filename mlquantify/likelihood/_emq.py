"""Expectation-maximisation of the class mix."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mlquantify._base import CrossValidated
from mlquantify._calibration import Recalibration
from mlquantify._simplex import normalised
from mlquantify.typing import Array, Floats, Ints, Weights


class EMQ(CrossValidated):
    """Reweighs every posterior by the estimated mix until the two agree (Saerens et al., 2002).

    Each round goes over all the records again, so EMQ has no tally and cannot stream. It is
    accurate only if the posteriors are calibrated.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
    recalibrate : bool, default False
        First fit a temperature and a bias for each class, on cross-validated posteriors.
    tol : float, default 1e-6
        Stop when no share moves by more than this in a round.
    max_iter : int, default 10000
    cv, stratified, shuffle, random_state
        As for :class:`~mlquantify.counting.GACC`; used only to recalibrate.

    Attributes
    ----------
    prior_ : ndarray
        The class mix that the posteriors are taken to assume: that of the labelled records.

    Examples
    --------
    >>> shares = EMQ().aggregate([0.2] * 13 + [0.8] * 7, [0.2, 0.8], ["ham", "spam"])
    >>> round(shares["spam"], 3)
    0.25
    """

    def __init__(
        self,
        estimator: Any = None,
        recalibrate: bool = False,
        tol: float = 1e-6,
        max_iter: int = 10_000,
        cv: Any = None,
        stratified: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(estimator, cv, stratified, shuffle, random_state)
        self.recalibrate = recalibrate
        self.tol = tol
        self.max_iter = max_iter

    def _splitter(self, y: Array) -> Any:
        return super()._splitter(y) if self.recalibrate else None

    def _learn(self, values: Array, labels: Ints, n_classes: int, weights: Weights) -> None:
        if self.max_iter < 1 or self.tol < 0:
            raise ValueError("max_iter must be at least 1, and tol at least 0")
        self.prior_ = normalised(np.bincount(labels, weights, n_classes).astype(float))
        self._recalibration = (
            Recalibration.of(values, labels, False, weights) if self.recalibrate else None
        )
        self._stop = (self.tol, self.max_iter)

    def _estimate(self, values: Array) -> Floats:
        posteriors = self._recalibration.columns(values.T) if self._recalibration else values.T
        ratios = posteriors / self.prior_[:, None]
        shares = self.prior_
        tolerance, rounds = self._stop
        for _ in range(rounds):
            before = shares
            shares = shares * (ratios @ (1 / (shares @ ratios))) / len(values)
            if np.abs(shares - before).max() <= tolerance:
                return shares
        warnings.warn("EMQ has not converged; raise max_iter", ConvergenceWarning, stacklevel=3)
        return shares
