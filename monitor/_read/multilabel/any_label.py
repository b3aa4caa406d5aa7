"""The column of ``__any__``, which goes before those of the labels."""

import numpy as np

from mlquantify.multilabel import any_score
from mlquantify.typing import Array, Floats
from monitor._data.names import ABSENT


def with_any(scores: Floats) -> Floats:
    """Puts the score of any label before the others, in the layout that is fast for tallying."""
    return np.vstack([any_score(scores), scores.T]).T


def with_any_decision(pred: Array) -> Array:
    """As with the truth, it is said only of whole records that they have some label."""
    some = np.where(pred.min(axis=1, initial=0) < 0, ABSENT, pred.max(axis=1, initial=0))
    return np.vstack([some, pred.T]).astype(np.int8).T
