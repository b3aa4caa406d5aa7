"""Makes a model file from a scikit-learn classifier and labelled data."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from mlquantify import _classifier, _inputs
from mlquantify.typing import Array, Data
from monitor._errors import InputError, listed
from monitor._model import file, fitting
from monitor._model.quality import warnings_about
from monitor._records.batch import Batch
from monitor._records.classes import ClassIndex, spelling
from monitor._records.schema import Schema


def fit_model(
    classifier: Any,
    X: Data,
    y: Data,
    output: str | PathLike[str],
    *,
    cv: Any = 5,
    positive: Any = None,
    features: bool = False,
) -> list[str]:
    """Write the model file for a classifier, and return its class order.

    The reference is each record's output from a copy of the classifier that was trained on the
    other folds. The class order is that of the classifier's ``predict_proba``.

    Parameters
    ----------
    classifier : scikit-learn classifier
        It is not changed. One that is wrapped in ``FrozenEstimator`` is used as it is, and must
        not have been trained on ``X``. Without ``predict_proba``, the model has CC and GACC only.
    X, y : labelled records
    output : path
    cv : int or cross-validator, default 5
        A number gives stratified, shuffled folds with a fixed seed.
    positive : class, optional
        The class that a stream's lone ``score`` belongs to.
    features : bool, default False
        Keep ``X``, which must be numeric, in the file so that the stream gets PWK too.
    """
    y = _inputs.as_labels(y, "y")
    classes = _inputs.distinct(y)[0]
    if isinstance(classifier, FrozenEstimator):
        classes = np.asarray(classifier.classes_)
    soft = hasattr(classifier, "predict_proba")

    def outputs(posteriors: bool) -> Array:
        if isinstance(classifier, FrozenEstimator):
            return _classifier.read_outputs(classifier, X, classes, posteriors)
        folds = _classifier.splitter(cv, True, True, 0, y)
        return _classifier.out_of_fold(classifier, X, y, classes, posteriors, folds)

    labels = _inputs.class_indices(y, classes)
    records = Batch(
        rows=np.arange(len(y)),
        ts=np.zeros(len(y), dtype=np.int64),
        pred=_inputs.class_indices(outputs(False), classes),
        proba=_inputs.as_posteriors(outputs(True), classes) if soft else None,
        features=np.asarray(X.toarray() if sparse.issparse(X) else X, float) if features else None,
    )
    names = tuple(map(spelling, _inputs.plain(classes)))
    width = 0 if records.features is None else records.features.shape[1]
    columns = tuple(map(str, getattr(X, "columns", range(width)))) if features else ()
    schema = Schema(names, _positive(names, positive), True, soft, columns)
    reference = fitting.Reference(schema, records, labels)
    model = file.save(fitting.fit(reference), Path(output))
    for message in warnings_about(reference, model):
        warnings.warn(message, stacklevel=2)
    return list(names)


def _positive(names: tuple[str, ...], chosen: Any) -> str | None:
    if chosen is None:
        return max(names) if sorted(names) in (["0", "1"], ["false", "true"]) else None
    if len(names) != 2 or (found := ClassIndex(names).find(chosen)) < 0:
        raise InputError(f"positive must be one of two classes; the classes are {listed(names)}")
    return names[found]
