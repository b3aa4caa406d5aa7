"""The share of records that have some label."""

import numpy as np

from mlquantify.typing import Floats

ANY = "__any__"
"""The name of the share of records that have some label."""


def any_score(scores: Floats) -> Floats:
    """A record's score for having some label, from a column for each label. It would be a chance if
    the labels were independent. They are not, so it needs correcting as any other score does.

    >>> any_score(np.array([[0.5, 0.5], [0.1, 0.0]])).round(2).tolist()
    [0.75, 0.1]
    """
    return 1 - np.prod(1 - scores, axis=1)


def bounded_any(share: Floats, shares: Floats) -> Floats:
    """The share with some label, kept between the largest of the labels' ``shares`` and their sum.
    Those have the labels in their last axis, and are NaN where they are not known.

    >>> bounded_any(np.array([0.1, 0.9]), np.array([[0.2, 0.3], [0.2, 0.3]])).tolist()
    [0.3, 0.5]
    """
    largest = np.nan_to_num(shares).max(axis=-1)
    return np.clip(share, largest, np.nan_to_num(shares, nan=1).sum(axis=-1))
