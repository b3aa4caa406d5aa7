"""Makes a reference: a classifier's outputs for records that it was not trained on."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from mlquantify import _classifier, _inputs
from mlquantify.typing import Array, Data, Floats, Ints


class HeldOut(NamedTuple):
    classes: list[Any]
    labels: Ints
    predictions: Ints
    """Like ``labels``, positions in ``classes``."""
    posteriors: Floats | None


def held_out_outputs(classifier: Any, X: Data, y: Data, cv: Any = 5) -> HeldOut:
    """Each record's outputs from a copy of the classifier that was trained on the other folds.

    A number for ``cv`` gives stratified, shuffled folds with a fixed seed. A classifier that is
    wrapped in ``FrozenEstimator`` is used as it is.
    """
    y = _inputs.as_labels(y, "y")
    frozen = isinstance(classifier, FrozenEstimator)
    classes = np.asarray(classifier.classes_) if frozen else _inputs.distinct(y)[0]

    def outputs(soft: bool) -> Array:
        if frozen:
            return _classifier.read_outputs(classifier, X, classes, soft)
        folds = _classifier.splitter(cv, True, True, 0, y)
        return _classifier.out_of_fold(classifier, X, y, classes, soft, folds)

    soft = hasattr(classifier, "predict_proba")
    return HeldOut(
        _inputs.plain(classes),
        _inputs.class_indices(y, classes),
        _inputs.class_indices(outputs(False), classes),
        _inputs.as_posteriors(outputs(True), classes) if soft else None,
    )
