"""The proportion-weighted nearest-neighbour quantifier."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_consistent_length

from mlquantify import _inputs
from mlquantify.counting._plain import PlainCount
from mlquantify.neighbors._vote import NeighborVote
from mlquantify.typing import Array, Data


class PWK(PlainCount):
    """Counts the predictions of a k-NN classifier that gives small classes a larger vote.

    A neighbour of class ``c`` votes with weight ``(smallest class size / size of c) ** (1 /
    alpha)`` (Barranquero, Díez and del Coz, 2013). The count is not corrected afterwards.

    Parameters
    ----------
    alpha : float, default 1
        1 evens the classes out fully; large values approach a plain k-NN vote.
    n_neighbors : int, default 10
    algorithm : {'auto', 'ball_tree', 'kd_tree', 'brute'}, default 'auto'
    metric : str or callable, default 'euclidean'
        Any metric of scikit-learn's ``NearestNeighbors``.
    leaf_size : int, default 30
        Of the search tree; it changes speed only.
    p : float, default 2
        The Minkowski power, under 'euclidean' as well as 'minkowski': 1 is Manhattan.
    metric_params : dict, optional
        More arguments for the metric.
    n_jobs : int, optional
        Parallel searches; -1 uses every core.

    Attributes
    ----------
    vote_ : Representation
        The classifier, as a representation of features. Its tallies go to ``solver_``.

    Examples
    --------
    >>> q = PWK(n_neighbors=3).fit([[0], [1], [2], [3], [9]], ["a", "a", "a", "a", "b"])
    >>> q.classify([[1], [7]]).tolist()
    ['a', 'b']
    >>> q.predict([[1], [7]])
    {'a': 0.5, 'b': 0.5}
    """

    _needs_posteriors = False

    def __init__(
        self,
        alpha: float = 1,
        n_neighbors: int = 10,
        algorithm: str = "auto",
        metric: Any = "euclidean",
        leaf_size: int = 30,
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.metric = metric
        self.leaf_size = leaf_size
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data) -> Self:  # type: ignore[override]
        """Index the labelled records and weigh their classes."""
        y = _inputs.as_labels(y, "y")
        check_consistent_length(X, y)
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0, not {self.alpha!r}")
        classes, labels = _inputs.distinct(y)
        sizes = np.bincount(labels)
        search = self.get_params(deep=False)
        del search["alpha"]
        if self.metric == "euclidean" and self.p != 2:
            search["metric"] = "minkowski"  # under 'euclidean', scikit-learn ignores p
        vote = NeighborVote(X, labels, (sizes.min() / sizes) ** (1 / self.alpha), search)
        if self.n_neighbors > vote.index.n_samples_fit_:
            raise ValueError(f"n_neighbors is {self.n_neighbors}, but X has {len(y)} records")
        self._fit_reference(None, y, classes)
        self.vote_ = vote
        self._note_features(X)
        return self

    def classify(self, X: Data) -> Array:
        """The class that the weighted vote gives each record."""
        if not hasattr(self, "vote_"):
            raise NotFittedError("this PWK is not fitted: call fit(X, y) first")
        return self.classes_[self.vote_.classify(self._matched(X))]

    def outputs(self, X: Data) -> Array:
        return self.classify(X)
