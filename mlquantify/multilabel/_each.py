"""A two-class quantifier for each label."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import check_is_fitted

from mlquantify.matching import Blend
from mlquantify.multilabel._any import ANY, any_score, bounded_any
from mlquantify.typing import Data, Floats


class MultiLabel(BaseEstimator):
    """Estimates each label's share, and under ``"__any__"`` the share that has some label.

    Each is a two-class problem for a copy of ``quantifier``. The shares need not sum to 1. That
    with some label is never below the largest label's, nor above their sum.

    Parameters
    ----------
    quantifier : quantifier, optional
        By default :class:`~mlquantify.matching.Blend`. For :meth:`fit` it needs a classifier.

    Attributes
    ----------
    labels_ : list
        The columns of a DataFrame of labels, or else their positions.
    quantifiers_ : dict
        The fitted copies, by label.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> def scored(n, shares):
    ...     labels = rng.random((n, 2)) < shares
    ...     return np.where(labels, rng.beta(8, 2, (n, 2)), rng.beta(2, 8, (n, 2))), labels
    >>> q = MultiLabel().fit_outputs(*scored(5000, [0.2, 0.2]))
    >>> {name: round(x, 1) for name, x in q.aggregate(scored(5000, [0.2, 0.5])[0]).items()}
    {'__any__': 0.6, 0: 0.2, 1: 0.5}
    """

    def __init__(self, quantifier: Any = None) -> None:
        self.quantifier = quantifier

    def fit(self, X: Data, y: Data) -> Self:
        """Train a classifier for each column of ``y``: 1, 0, or NaN or -1 where it is not known."""
        self.quantifiers_ = {
            name: self._copy().fit(_safe_indexing(X, known), truth)
            for name, known, truth in self._problems(y, X)
        }
        self._reads_scores = False
        return self

    def fit_outputs(self, scores: Data, y: Data) -> Self:
        """Fit on a multi-label classifier's scores for records that it was not trained on. They
        have a column for each label, with NaN where one was not scored."""
        problems = self._problems(y, scores)
        columns = self._columns(scores)
        self.quantifiers_ = {}
        for (name, known, truth), column in zip(problems, columns, strict=True):
            score = column[known]
            is_scored = ~np.isnan(score)
            posteriors = np.column_stack([1 - score, score])[is_scored]
            self.quantifiers_[name] = self._copy().fit_outputs(posteriors, truth[is_scored], [0, 1])
        self._reads_scores = True
        return self

    def predict(self, X: Data) -> dict[Any, float]:
        """Each label's estimated share in ``X``, after :meth:`fit`."""
        check_is_fitted(self)
        return self._shares([q.predict(X)[1] for q in self.quantifiers_.values()])

    def aggregate(self, scores: Data) -> dict[Any, float]:
        """Each label's estimated share from a classifier's scores, after :meth:`fit_outputs`."""
        check_is_fitted(self)
        if not self._reads_scores:
            raise ValueError("aggregate follows fit_outputs; after fit, use predict")
        scored = (column[~np.isnan(column)] for column in self._columns(scores))
        pairs = zip(self.quantifiers_.values(), scored, strict=True)
        return self._shares([q.aggregate(np.column_stack([1 - x, x]))[1] for q, x in pairs])

    def _copy(self) -> Any:
        return Blend() if self.quantifier is None else clone(self.quantifier)

    def _problems(self, y: Data, records: Data) -> list[tuple[Any, Any, Any]]:
        """Each two-class problem's name, the records whose truth is known, and that truth."""
        try:
            truth = check_array(y, dtype=float, ensure_all_finite="allow-nan", input_name="y")
        except ValueError as error:
            problem = "y needs a column for each label, as MultiLabelBinarizer makes from sets"
            raise ValueError(problem) from error
        truth = np.where(truth == -1, np.nan, truth)
        if not np.isin(truth[~np.isnan(truth)], [0, 1]).all():
            raise ValueError("y must hold 1 or 0 for each label, and NaN or -1 where it is unknown")
        if len(truth) != np.shape(records)[0]:
            raise ValueError(f"y has {len(truth)} rows, for {np.shape(records)[0]} records")
        self.labels_ = list(getattr(y, "columns", range(truth.shape[1])))
        problems = []
        for name, column in zip([ANY, *self.labels_], [truth.max(axis=1), *truth.T], strict=True):
            known = np.flatnonzero(~np.isnan(column))
            if len(np.unique(column[known])) < 2:
                raise ValueError(f"the label {name!r} needs records with it and records without")
            problems.append((name, known, column[known].astype(int)))
        return problems

    def _columns(self, scores: Data) -> list[Floats]:
        """Each problem's scores. Columns that are named as the labels are matched by name."""
        if set(getattr(scores, "columns", ())) == set(self.labels_):
            scores = scores[self.labels_]
        table = check_array(scores, dtype=float, ensure_all_finite="allow-nan", input_name="scores")
        if table.shape[1] != len(self.labels_) or (np.abs(table - 0.5) > 0.5).any():
            raise ValueError(f"give a score from 0 to 1 for each of {len(self.labels_)} labels")
        return [any_score(table), *table.T]

    def _shares(self, shares: list[float]) -> dict[Any, float]:
        any_share = float(bounded_any(np.array(shares[0]), np.array(shares[1:])))
        return dict(zip(self.quantifiers_, [any_share, *shares[1:]], strict=True))
