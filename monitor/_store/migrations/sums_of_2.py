"""The sums of labels that a state of version 2 has, as today's. They lack those from which a
slope is fitted, so it is 0."""

import numpy as np

from mlquantify.audit import LabelSums, Moments
from mlquantify.typing import Floats


def sums_of_sample(rows: Floats, amount: Floats | float = 1.0) -> LabelSums:
    """Convert a window's sums, whose records have about this ``amount`` each."""
    k = (rows.shape[-1] - 5) // 6
    ends = np.cumsum([1, 1, 1, 1, k, k, k, k])
    labels, mass, squares, time, residuals, leverage, scatter, scores, _ = np.split(rows, ends, -1)
    mean = scores / np.where(mass > 0, mass, 1)
    twice = _about(mean, squares, leverage, scatter, scatter)
    per_mass = mass / np.where(squares > 0, squares, 1)
    once = _about(mean, mass, residuals, scatter * per_mass, scatter * per_mass)
    own = Moments.of(twice.rows * np.minimum(amount * per_mass, 1))
    return LabelSums.from_parts(labels, mass / amount, time, once, twice, own)


def sums_of_survey(rows: Floats, expected: Floats, amount: Floats | float) -> LabelSums:
    """Convert a day's sums, for records with these mean ``expected`` chances."""
    labels, mass, squares = np.split(rows[..., :3], 3, axis=-1)
    residuals, leverage, scatter, own_scatter, doubt, square_doubt, own_doubt = np.split(
        rows[..., 3:], 7, axis=-1
    )
    once = _about(expected, mass, residuals, own_scatter / amount, doubt)
    twice = _about(expected, squares, leverage, scatter, square_doubt)
    own = _about(expected, mass * amount, residuals * amount, own_scatter, own_doubt)
    return LabelSums.from_parts(labels, mass / amount, 0 * mass, once, twice, own)


def _about(
    score: Floats, total: Floats, residual: Floats, square: Floats, doubt: Floats
) -> Moments:
    """With residuals that do not depend on the scores."""
    return Moments(total, residual, score * total, square, score * residual, score * total - doubt)
