"""Scores a quantifier under a protocol, and searches a grid of parameters by that score."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, train_test_split
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from mlquantify import _inputs
from mlquantify._base import Quantifier
from mlquantify.metrics import MAE
from mlquantify.model_selection._protocols import UPP
from mlquantify.typing import Array, Data, Floats, Ints, Shares

Error = Callable[[Shares, Shares], float]


def evaluate(quantifier: Quantifier, X: Data, y: Data, protocol: Any, error: Error = MAE) -> Floats:
    """A fitted quantifier's error on each of a protocol's samples. ``X`` is classified once."""
    y = _inputs.as_labels(y, "y")
    return _errors(quantifier, X, y, protocol.split(X, y), error)


def _errors(q: Quantifier, X: Data, y: Array, samples: Iterable[Ints], error: Error) -> Floats:
    outputs = q.outputs(X)
    labels = _inputs.class_indices(y, q.classes_)

    def truth(rows: Ints) -> Shares:
        return q._named(np.bincount(labels[rows], minlength=len(q.classes_)) / len(rows))

    return np.array([error(truth(rows), q.aggregate(outputs[rows])) for rows in samples])


class GridSearchQ(BaseEstimator):
    """Chooses the parameters with the lowest mean error on held-out samples.

    Every grid point is scored on the same samples.

    Parameters
    ----------
    quantifier : Quantifier
    param_grid : dict or list of dicts
        As in scikit-learn; ``estimator__C`` reaches the classifier.
    protocol : APP, UPP or NPP, optional
        By default, UPP with samples of 100 records.
    error : callable, default MAE
        Takes the true and the estimated shares, as dicts.
    val_split : float, default 0.4
        The share of the records that is held out.
    refit : bool, default True
        Fit the best quantifier again on all the records.
    n_jobs : int, optional
    random_state : int, default 0
        Seeds the split, and the default protocol.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The lowest mean error.
    best_estimator_ : Quantifier
    results_ : list of (dict, float)
        Each grid point with its mean error.

    Examples
    --------
    >>> from mlquantify.neighbors import PWK
    >>> X, y = [[i] for i in range(100)], [i // 10 % 2 for i in range(100)]
    >>> GridSearchQ(PWK(), {"n_neighbors": [1, 40]}).fit(X, y).best_params_
    {'n_neighbors': 1}
    """

    def __init__(
        self,
        quantifier: Quantifier,
        param_grid: Any,
        protocol: Any = None,
        error: Error = MAE,
        val_split: float = 0.4,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.quantifier = quantifier
        self.param_grid = param_grid
        self.protocol = protocol
        self.error = error
        self.val_split = val_split
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Data, y: Data) -> Self:
        y = _inputs.as_labels(y, "y")
        X_train, X_held, y_train, y_held = train_test_split(
            X, y, test_size=self.val_split, stratify=y, random_state=self.random_state
        )
        protocol = self.protocol or UPP(100, random_state=self.random_state)
        samples = list(protocol.split(X_held, y_held))
        grid = list(ParameterGrid(self.param_grid))

        def score(params: dict[str, Any]) -> float:
            fitted = self._candidate(params).fit(X_train, y_train)
            return float(_errors(fitted, X_held, y_held, samples, self.error).mean())

        scores = Parallel(self.n_jobs)(delayed(score)(params) for params in grid)
        self.results_ = list(zip(grid, scores, strict=True))
        self.best_params_, self.best_score_ = self.results_[np.nanargmin(scores)]
        records = (X, y) if self.refit else (X_train, y_train)
        self.best_estimator_ = self._candidate(self.best_params_).fit(*records)
        return self

    def predict(self, X: Data) -> Shares:
        """The best quantifier's estimate."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def _candidate(self, params: dict[str, Any]) -> Quantifier:
        return clone(self.quantifier).set_params(**clone(params, safe=False))
