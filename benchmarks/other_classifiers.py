"""More evaluation sets: badly calibrated scores, exact zeros and many classes.

They are made here, from data that scikit-learn and river ship or generate.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from river.datasets import Bananas, ImageSegments
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.datasets import Labelled

Data = tuple[np.ndarray, np.ndarray]


def _from_river(dataset: Any) -> Data:
    X, y = zip(*((list(x.values()), y) for x, y in dataset), strict=True)
    return np.array(X), np.unique(y, return_inverse=True)[1]


def _generated(k: int, n: int, separation: float, clusters: int = 2) -> Data:
    return make_classification(
        n,
        n_features=24,
        n_informative=14,
        n_redundant=8,
        n_classes=k,
        n_clusters_per_class=clusters,
        class_sep=separation,
        random_state=k,
    )


# The data, the classifier, and the sizes of the training set and of the reference.
OTHERS: dict[str, tuple[Callable[[], Data], Any, int, int]] = {
    "bananas-knn": (lambda: _from_river(Bananas()), KNeighborsClassifier(5), 300, 1500),
    "digits-bayes": (lambda: load_digits(return_X_y=True), GaussianNB(), 300, 600),
    "segments-bayes": (lambda: _from_river(ImageSegments()), GaussianNB(), 300, 800),
    "2-forest": (
        lambda: _generated(2, 20_000, 0.8),
        RandomForestClassifier(20, random_state=0),
        500,
        300,
    ),
    "5-bayes": (lambda: _generated(5, 30_000, 1.2), GaussianNB(), 2000, 3000),
    "100-linear": (
        lambda: _generated(100, 40_000, 1.3, 1),
        LogisticRegression(max_iter=999),
        5000,
        4000,
    ),
}


def make(name: str) -> tuple[Labelled, Labelled]:
    """A reference and a pool."""
    load, classifier, trained, labelled = OTHERS[name]
    X, y = load()
    order = np.random.default_rng(0).permutation(len(y))
    X = X[order]
    y = y[order]
    proba = classifier.fit(X[:trained], y[:trained]).predict_proba(X[trained:])
    rest = Labelled(list(map(str, classifier.classes_)), proba.round(5), y[trained:])
    rest.proba[:] /= rest.proba.sum(axis=1, keepdims=True)
    return rest[np.arange(labelled)], rest[np.arange(labelled, len(rest.labels))]
