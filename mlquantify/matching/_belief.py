"""A belief about how much a stream's mix moves and its inputs drift, on a grid of both sizes."""

from functools import lru_cache

import numpy as np

from mlquantify.matching._constants import BlendConstants
from mlquantify.typing import Floats

_MIX_SIZES = 0.008 * 2.0 ** np.arange(12)
_DRIFT_SIZES = np.append(0, _MIX_SIZES[:-1])
MIX_VARIANCE = np.repeat(_MIX_SIZES, len(_DRIFT_SIZES)) ** 2
DRIFT_VARIANCE = np.tile(_DRIFT_SIZES, len(_MIX_SIZES)) ** 2
"""Both have a value for each point of the grid."""
DRIFT_LEVELS = _DRIFT_SIZES**2
"""The distinct values of the second."""


def on_grid(by_level: Floats) -> Floats:
    """Rows of values for each level of drift, as values for each point."""
    return np.tile(by_level, len(_MIX_SIZES))


def about_drift(beliefs: Floats) -> Floats:
    """The chance of each level of drift."""
    return np.einsum("nml->nl", beliefs.reshape(len(beliefs), -1, len(DRIFT_LEVELS)))


@lru_cache(maxsize=1)
def _transitions(constants: BlendConstants) -> tuple[Floats, Floats]:
    """The prior, and the chances of going from each point to each other between two windows."""

    def log_logistic(sizes: Floats, median: float) -> Floats:
        density = np.cosh(np.log(sizes / median) / (2 * constants.size_spread)) ** -2.0
        return density / density.sum()

    def renewed(prior: Floats) -> Floats:
        return (1 - constants.renewal) * np.eye(len(prior)) + constants.renewal * prior

    mix = log_logistic(_MIX_SIZES, constants.typical_mix_move)
    drifting = log_logistic(_DRIFT_SIZES[1:], constants.typical_drift)
    drift = np.append(constants.no_drift, (1 - constants.no_drift) * drifting)
    return np.kron(mix, drift), np.kron(renewed(mix), renewed(drift))


def updated(earlier: Floats, likelihood: Floats, constants: BlendConstants) -> Floats:
    """Beliefs after one more window. An ``earlier`` row of zeros has seen none."""
    prior, transitions = _transitions(constants)
    is_first = ~earlier.any(axis=-1, keepdims=True)
    posterior = likelihood * (earlier @ transitions + is_first * prior)
    return posterior / posterior.sum(axis=-1, keepdims=True)
