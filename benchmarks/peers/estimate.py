"""Runs one peer's method on prepared windows: estimate.py PEER METHOD WINDOWS.npz OUT.npy

It runs in the peers' own environment, where ``mlquantify`` is the PyPI package of that name.
"""

import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class PassThrough(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its posteriors, so that peers see the same outputs."""

    def fit(self, X: Any, y: Any) -> "PassThrough":
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(X)

    def decision_function(self, X: Any) -> np.ndarray:
        return np.asarray(X)[:, 1]

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(X).argmax(axis=1)


def fitted(peer: str, method: str, X: np.ndarray, y: np.ndarray) -> Callable[[Any], Any]:
    if peer == "quapy":
        name, _, calibration = method.partition("+")
        options = {"calib": calibration.lower(), "val_split": 5} if calibration else {}
        module = importlib.import_module("quapy.method.aggregative")
        quantifier = getattr(module, name)(PassThrough(), **options)
    else:
        family, name = method.split(".")
        quantifier = getattr(importlib.import_module(f"mlquantify.{family}"), name)(PassThrough())
    quantifier.fit(X, y)
    return quantifier.predict


def main(peer: str, method: str, source: str, target: str) -> None:
    warnings.simplefilter("ignore")
    data = np.load(source)
    predict = fitted(peer, method, data["reference"], data["labels"])
    pool = data["pool"]
    results = [predict(pool[rows]) for rows in data["windows"]]
    np.save(target, [[r[c] for c in range(pool.shape[1])] for r in results])


if __name__ == "__main__":
    main(*sys.argv[1:])
