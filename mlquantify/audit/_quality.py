"""A classifier's precision and recall, by the same correction as a share.

Each class is split into two *outcomes*: its records that the classifier found, and those that it
missed. Their shares are estimated as those of twice as many classes.
"""

from typing import NamedTuple

import numpy as np

from mlquantify.audit._correction import wilson
from mlquantify.comparison import ratio, triples
from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty


def by_outcome(values: Floats, predictions: Ints) -> Floats:
    """Scores or one-hot labels, with a column for each class found and then for each missed.

    >>> by_outcome(np.array([[0.7, 0.3]]), np.array([0]))
    array([[0.7, 0. , 0. , 0.3]])
    """
    hits = values * (predictions[:, None] == np.arange(values.shape[1]))
    return np.hstack([hits, values - hits])


class Quality(NamedTuple):
    """Triples for each set of records and each class. They are NaN where there is nothing to
    divide by."""

    precision: Floats
    recall: Floats
    missed: Floats
    """As a share of all the records."""


def quality(outcomes: Uncertainty, predicted: Floats, confidence: float) -> Quality:
    """Each class's precision, recall and misses, given the share that was ``predicted`` as it."""
    k = predicted.shape[1]
    divisor = np.maximum(predicted, 1e-12)
    estimate = np.minimum(outcomes.shares[:, :k] / divisor, 1).reshape(-1, 1)
    variance = (outcomes.variance(outcomes.shares)[:, :k] / divisor**2).reshape(-1, 1)
    both = wilson(np.hstack([estimate, 1 - estimate]), variance, variance**0.5, np.ones(1))
    precision = triples(both, confidence)[:, 0].reshape(-1, k, 3)
    missed = triples(outcomes, confidence)[:, k:]
    hits = precision * predicted[..., None]
    recall = 1 / (1 + ratio(hits, missed)[..., [0, 2, 1]])
    is_present = hits[..., :1] + missed[..., :1] > 1e-12
    return Quality(
        precision=np.where(predicted[..., None] > 0, precision, np.nan),
        recall=np.where(is_present, recall, np.nan),
        missed=missed,
    )
