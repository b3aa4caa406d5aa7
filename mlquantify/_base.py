"""What all quantifiers share: classify the records, then aggregate the outputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_consistent_length, get_tags
from sklearn.utils.validation import validate_data

from mlquantify import _classifier, _inputs
from mlquantify._tally import Representation, Solver, Tally
from mlquantify.typing import Array, Data, Floats, Ints, Shares, Weights


class Quantifier(BaseEstimator, ABC):
    """Estimates class shares from a classifier's outputs.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of posterior columns and of results.
    estimator_ : classifier
        The trained classifier, after :meth:`fit`.
    n_features_in_ : int
        The columns of ``X`` at :meth:`fit`, where it has columns.
    feature_names_in_ : ndarray
        Their names, if ``X`` was a DataFrame. Later DataFrames are matched to them by name, as
        DataFrames of posteriors are to the reference's.
    """

    estimator: Any
    classes_: Array

    _output_names: Sequence[str] = ()
    _needs_posteriors: ClassVar[bool] = True
    _needs_reference: ClassVar[bool] = True

    def fit(
        self, X: Data, y: Data, estimator_fitted: bool = False, sample_weight: Data = None
    ) -> Self:
        """Train a copy of the classifier and learn how it errs.

        With ``estimator_fitted=True``, or a classifier wrapped in scikit-learn's
        ``FrozenEstimator``, the classifier is used as it is. ``X`` and ``y`` must then be
        records that it was not trained on. ``sample_weight`` is as for :meth:`fit_outputs`; the
        classifier is trained without it.
        """
        if self.estimator is None:
            raise ValueError(
                f"{type(self).__name__} has no estimator to train: pass one, or use "
                "fit_outputs or aggregate on precomputed outputs"
            )
        y = _inputs.as_labels(y, "y")
        check_consistent_length(X, y)
        soft = self._reads_posteriors(self.estimator)
        if estimator_fitted or isinstance(self.estimator, FrozenEstimator):
            classifier = self.estimator
            folds = None
        else:
            folds = self._splitter(y) if self._needs_reference else None
            classifier = _classifier.trained(self.estimator, X, y)
        classes = np.asarray(getattr(classifier, "classes_", _inputs.distinct(y)[0]))
        if not self._needs_reference:
            outputs = None
        elif folds is None:
            outputs = _classifier.read_outputs(classifier, X, classes, soft)
        else:
            outputs = _classifier.out_of_fold(self.estimator, X, y, classes, soft, folds)
        self._fit_reference(outputs, y, classes, sample_weight)
        self.estimator_ = classifier
        self._note_features(X)
        return self

    def fit_outputs(
        self,
        predictions: Data,
        labels: Data,
        classes: Sequence[Any] | None = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit on a *reference*: a classifier's outputs for records that it was not trained on.

        Posterior columns follow ``classes``, which defaults to the sorted distinct labels.
        Where records had different chances of being labelled, ``sample_weight`` is 1 over each
        one's chance. Intervals then rest on the effective number of records.
        """
        labels = _inputs.as_labels(labels)
        check_consistent_length(predictions, labels)
        known = _inputs.distinct(labels)[0] if classes is None else _inputs.as_classes(classes)
        self._fit_reference(predictions, labels, known, sample_weight)
        return self

    def outputs(self, X: Data) -> Array:
        """The classifier's outputs for ``X``, as :meth:`aggregate` takes them."""
        if not hasattr(self, "estimator_"):
            raise NotFittedError(
                f"this {type(self).__name__} has no trained classifier: call fit(X, y) first, "
                "with estimator_fitted=True to keep a classifier that is already trained"
            )
        soft = self._reads_posteriors(self.estimator_)
        return _classifier.read_outputs(self.estimator_, self._matched(X), self.classes_, soft)

    def predict(self, X: Data) -> Shares:
        """The estimated share of each class in ``X``."""
        return self.aggregate(self.outputs(X))

    def aggregate(
        self,
        predictions: Data,
        train_predictions: Data = None,
        train_labels: Data = None,
        *,
        classes: Sequence[Any] | None = None,
    ) -> Shares:
        """The estimated share of each class, from precomputed classifier outputs.

        ``train_predictions`` and ``train_labels`` are a reference for this call alone. Without
        them the quantifier must be fitted, unless it needs no reference (CC, PCC).
        """
        fitted = self
        if (train_predictions is None) != (train_labels is None):
            raise ValueError("pass train_predictions and train_labels together")
        if train_labels is not None:
            fitted = copy(self).fit_outputs(train_predictions, train_labels, classes)
        elif not self._needs_reference and (classes is not None or not hasattr(self, "classes_")):
            known = self._classes_in(predictions) if classes is None else classes
            fitted = copy(self)
            fitted._fit_reference(None, None, _inputs.as_classes(known))
        elif classes is not None:
            raise ValueError("classes goes with train_predictions and train_labels")
        fitted._check_fitted()
        return fitted._named(fitted._estimate(fitted._clean(predictions)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = getattr(self, "estimator", None)
        tags.target_tags.required = True
        tags.input_tags.sparse = (
            not hasattr(inner, "__sklearn_tags__") or get_tags(inner).input_tags.sparse
        )
        return tags

    def _note_features(self, X: Data) -> None:
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X, skip_check_array=True)

    def _matched(self, X: Data) -> Data:
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else _inputs.by_name(X, names.tolist(), strict=False)

    @abstractmethod
    def _learn(self, values: Array, labels: Ints, n_classes: int, weights: Weights) -> None:
        """Set the fitted attributes from clean reference outputs and class indices."""

    @abstractmethod
    def _estimate(self, values: Array) -> Floats:
        """Shares from clean outputs."""

    def _fit_reference(
        self, outputs: Data, labels: Array | None, classes: Array, sample_weight: Data = None
    ) -> None:
        values = np.empty(0)
        indices = np.empty(0, dtype=np.int64)
        weights = None
        if self._needs_reference:
            indices = self._reference_labels(labels, classes)
            values = self._clean_for(outputs, classes)
            weights = _inputs.as_weights(sample_weight, len(indices))
        self._learn(values, indices, len(classes), weights)
        self.classes_ = classes
        self._output_names = _inputs.output_names(outputs, classes)

    def _reference_labels(self, labels: Data, classes: Array) -> Ints:
        if len(classes) < 2:
            raise ValueError(f"at least two classes are needed, got {_inputs.plain(classes)}")
        indices = _inputs.class_indices(labels, classes)
        absent = classes[np.bincount(indices, minlength=len(classes)) == 0]
        if len(absent):
            raise ValueError(f"no labelled record has the class {_inputs.plain(absent)[0]!r}")
        return indices

    def _clean(self, outputs: Data) -> Array:
        if self._output_names and _inputs.output_names(outputs, self.classes_):
            outputs = _inputs.by_name(outputs, self._output_names, strict=True)
        return self._clean_for(outputs, self.classes_)

    def _clean_for(self, outputs: Data, classes: Array) -> Array:
        if self._needs_posteriors:
            return _inputs.as_posteriors(outputs, classes)
        return _inputs.as_decisions(outputs, classes)

    def _classes_in(self, outputs: Data) -> Array:
        if self._needs_posteriors or _inputs.are_scores(outputs):
            return _inputs.classes_of_scores(outputs)
        return _inputs.distinct(_inputs.as_labels(outputs, "predictions"))[0]

    def _reads_posteriors(self, classifier: Any) -> bool:
        if self._needs_posteriors and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f"{type(self).__name__} needs a classifier with predict_proba, which "
                f"{type(classifier).__name__} lacks; GACC works with hard predictions"
            )
        return self._needs_posteriors

    def _splitter(self, y: Array) -> Any:
        return _classifier.splitter(self.cv, self.stratified, self.shuffle, self.random_state, y)

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted: call fit or fit_outputs, or give "
                "aggregate its train_predictions and train_labels"
            )

    def _named(self, values: Array) -> dict[Any, Any]:
        return dict(zip(_inputs.plain(self.classes_), values.tolist(), strict=True))


class CrossValidated(Quantifier):
    """A quantifier whose only parameters are its classifier and the folds of its reference."""

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = None,
        stratified: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.stratified = stratified
        self.shuffle = shuffle
        self.random_state = random_state


class TallyQuantifier(Quantifier):
    """A quantifier that needs only a :class:`Tally` of the records, so that it can stream.

    ``q.solve(q.tally(a) + q.tally(b))`` equals ``q.aggregate`` on ``a`` and ``b`` together.

    Attributes
    ----------
    representation_ : Representation
        Maps records to vectors.
    solver_ : Solver
        Maps tallies of those vectors to shares.
    """

    representation_: Representation
    solver_: Solver

    def tally(self, predictions: Data) -> Tally:
        """The tally of some classifier outputs, of which there may be none."""
        self._check_fitted()
        if not len(predictions):
            return Tally(np.zeros(self.representation_.width), 0)
        return self._tallies(self._clean(predictions))[0]

    def solve(self, tally: Tally) -> Shares:
        """The estimated share of each class among the records of a tally."""
        stack = self._stacked(tally)
        return self._named(self.solver_.solve(stack)[0])

    @abstractmethod
    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        """The representation for this reference."""

    @abstractmethod
    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        """A solver from a reference, for a representation's tallies. It checks nothing."""

    def _learn(self, values: Array, labels: Ints, n_classes: int, weights: Weights) -> None:
        representation = self._representation(values, labels, n_classes, weights)
        self.solver_ = self.solver_for(representation, values, labels, n_classes, weights)
        self.representation_ = representation

    def _estimate(self, values: Array) -> Floats:
        return self.solver_.solve(self._tallies(values))[0]

    def _tallies(self, values: Array) -> Tally:
        return self.representation_.tally(values, np.zeros(len(values), dtype=np.int64), 1)

    def _stacked(self, tally: Tally) -> Tally:
        self._check_fitted()
        if tally.sums.shape != (self.representation_.width,):
            raise ValueError(
                f"expected one tally of width {self.representation_.width}, got shape "
                f"{tally.sums.shape}: make it with this quantifier's tally method"
            )
        return tally[None]
