"""Trains a classifier and reads its outputs, on new records or out of fold."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from mlquantify._inputs import class_indices, distinct, plain
from mlquantify.typing import Array, Data

DEFAULT_FOLDS = 5


def trained(estimator: Any, X: Data, y: Array) -> Any:
    """A trained copy; the caller's estimator is left as it is."""
    copy = clone(estimator, safe=False)
    copy.fit(X, y)
    return copy


def read_outputs(classifier: Any, X: Data, classes: Array, soft: bool) -> Array:
    """Labels, or if ``soft`` posteriors with a column for each of ``classes``."""
    if not soft:
        return np.asarray(classifier.predict(X))
    scores = np.asarray(classifier.predict_proba(X))
    posteriors = np.zeros((len(scores), len(classes)))
    posteriors[:, class_indices(getattr(classifier, "classes_", classes), classes)] = scores
    return posteriors


def splitter(cv: Any, stratified: bool, shuffle: bool, random_state: Any, y: Array) -> Any:
    """The cross-validator that these parameters describe."""
    if cv is not None and not isinstance(cv, Integral):
        return check_cv(cv)
    folds = DEFAULT_FOLDS if cv is None else int(cv)
    classes, index = distinct(y)
    counts = np.bincount(index)
    if counts.min() < folds:
        name = plain(classes)[counts.argmin()]
        problem = f"class {name!r} has {counts.min()} records for {folds} folds"
        if counts.min() < 2:
            raise ValueError(f"{problem}; cross-validation needs at least 2 of each class")
        warnings.warn(f"{problem}; lower cv or label more of it", stacklevel=4)
    # scikit-learn refuses a seed that it would not use.
    seed = random_state if shuffle else None
    return (StratifiedKFold if stratified else KFold)(folds, shuffle=shuffle, random_state=seed)


def out_of_fold(estimator: Any, X: Data, y: Array, classes: Array, soft: bool, cv: Any) -> Array:
    """Each record's output from a copy of the classifier that was not trained on it.

    ``cross_val_predict`` would hand the classifier re-coded labels, which breaks parameters
    that name a class, such as ``class_weight``.
    """
    (X,) = indexable(X)
    rows = []
    parts = []
    for train, test in cv.split(X, y):
        fold = trained(estimator, _safe_indexing(X, train), y[train])
        parts.append(read_outputs(fold, _safe_indexing(X, test), classes, soft))
        rows.append(test)
    order = np.concatenate(rows)
    if not np.array_equal(np.sort(order), np.arange(len(y))):
        raise ValueError("cv must put every record in exactly one test fold")
    return np.concatenate(parts)[np.argsort(order)]
