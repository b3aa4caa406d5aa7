"""Checks labels and classifier outputs, and turns them into clean arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Array, Data, Floats, Ints, Weights

# Rounding to two decimals moves a row's sum by up to 0.005 a class. The cap keeps rows such as
# multi-label scores from passing when there are many classes.
_ROUNDING_PER_CLASS = 0.005
_LEAST_SLACK = 0.02
_MOST_SLACK = 0.1


def sum_slack(n_classes: int) -> float:
    """How far from 1 a row of posteriors may sum and still be put down to rounding."""
    return min(max(_LEAST_SLACK, _ROUNDING_PER_CLASS * n_classes), _MOST_SLACK) + 1e-9


def plain(classes: Array) -> list[Any]:
    """Classes as plain Python values."""
    return [c.item() if isinstance(c, np.generic) else c for c in classes.tolist()]


def as_labels(labels: Data, name: str = "labels") -> Array:
    """A non-empty vector of labels, none of them missing."""
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one class for each record, not shape {values.shape}")
    if not len(values):
        raise ValueError(f"{name} is empty")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"{name} has missing values")
    return values


def distinct(labels: Array) -> tuple[Array, Ints]:
    """The sorted distinct labels, and each label's place among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("labels must be all strings or all numbers, with none missing") from None


def as_classes(classes: Sequence[Any] | Array) -> Array:
    """Classes in the order given."""
    values = as_labels(classes, "classes")
    if len(distinct(values)[0]) != len(values):
        raise ValueError(f"classes must be distinct, got {plain(values)}")
    return values


def class_indices(labels: Data, classes: Array) -> Ints:
    """The position of each label in ``classes``."""
    seen, inverse = distinct(as_labels(labels))
    position = {c: i for i, c in enumerate(plain(classes))}
    unknown = [c for c in plain(seen) if c not in position]
    if unknown:
        raise ValueError(f"unknown classes {unknown[:5]}; the known ones are {plain(classes)}")
    return np.array([position[c] for c in plain(seen)])[inverse]


def are_scores(outputs: Data) -> bool:
    """Whether outputs are posteriors or binary scores rather than labels."""
    values = np.asarray(outputs)
    if values.ndim == 2 and values.shape[1] > 1:
        return True
    return values.dtype.kind == "f" and bool((values != np.round(values)).any())


def _column_names(table: Data) -> list[Any]:
    return list(getattr(table, "column_names", None) or getattr(table, "columns", ()))


def by_name(table: Data, names: Sequence[Any], strict: bool) -> Data:
    """A table with its columns in this order. Other columns are an error only if ``strict``."""
    columns = _column_names(table)
    if len(columns) == len(names) and set(columns) == set(names):
        return table.loc[:, list(names)] if hasattr(table, "iloc") else table.select(list(names))
    if strict:
        raise ValueError(f"the columns are {columns}, and the reference's were {list(names)}")
    return table


def _class_columns(outputs: Data, classes: Array) -> list[Any] | None:
    """Each class's column, where they are named as ``spam`` or ``proba_spam`` for every class."""
    columns = _column_names(outputs)
    names = plain(classes)
    if len(columns) != len(names):
        return None
    if set(columns) == set(names):
        return names
    texts = {str(column): column for column in columns}
    first = str(names[0])
    for prefix in (text.removesuffix(first) for text in texts if text.endswith(first)):
        are_names = prefix or isinstance(columns[0], str)
        if are_names and {f"{prefix}{name}" for name in names} == texts.keys():
            return [texts[f"{prefix}{name}"] for name in names]
    return None


def output_names(outputs: Data, classes: Array) -> list[str]:
    """The names of posterior columns, where they have some that do not say their classes."""
    columns = _column_names(outputs)
    named = len(columns) > 1 and all(isinstance(column, str) for column in columns)
    return columns if named and not _class_columns(outputs, classes) else []


def as_posteriors(outputs: Data, classes: Array) -> Floats:
    """Rows that sum to 1, in class order. A vector is the score of the second of two classes."""
    names = plain(classes)
    if columns := _class_columns(outputs, classes):
        outputs = by_name(outputs, columns, strict=True)
    try:
        values = np.asarray(outputs, dtype=float)
    except ValueError:
        raise ValueError("this method needs posteriors (predict_proba), not labels") from None
    if not values.size:
        raise ValueError("there are no predictions")
    if len(names) == 2 and values.shape[1:] in ((), (1,)):
        values = np.column_stack([1 - values, values])
    if values.ndim != 2 or values.shape[1] != len(names):
        raise ValueError(
            f"expected posteriors of shape (records, {len(names)}) for the classes {names}, "
            f"got {values.shape}"
        )
    totals = np.einsum("nc->n", values)
    least = values.min()
    misses = np.abs(totals - 1)
    if not (misses.max() <= sum_slack(len(names)) and least >= -1e-6):
        fine = misses <= sum_slack(len(names))
        row = int(np.argmin(fine & (values.min(axis=1) >= -1e-6)))
        raise ValueError(
            f"row {row} is {values[row].tolist()}: posteriors must be finite, at least 0, "
            "and sum to 1"
        )
    return (np.maximum(values, 0) if least < 0 else values) / totals[:, None]


def as_decisions(outputs: Data, classes: Array, threshold: float = 0.5) -> Ints:
    """Class indices from labels, or from posteriors.

    With two classes, a score above ``threshold`` decides for the second. With more, the largest
    posterior decides.
    """
    values = np.asarray(outputs)
    labelled_by_floats = values.ndim == 1 and classes.dtype.kind == "f"
    if not are_scores(values) or (labelled_by_floats and np.isin(values, classes).all()):
        return class_indices(values, classes)
    posteriors = as_posteriors(outputs, classes)
    if len(classes) == 2:
        return (posteriors[:, 1] > threshold).astype(np.int64)
    return posteriors.argmax(axis=1)


def classes_of_scores(outputs: Data) -> Array:
    """The classes that posteriors imply by themselves: their column names, or 0 to k - 1."""
    shape = np.shape(outputs)
    if len(shape) != 2 or shape[1] == 1:
        return np.arange(2)
    return as_classes(list(getattr(outputs, "columns", range(shape[1]))))


def as_weights(sample_weight: Data, n: int) -> Weights:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"sample_weight must be {n} finite numbers above 0, one for each record")
    return weights if np.ptp(weights) else None
