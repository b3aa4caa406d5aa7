"""The mean of a Gaussian that is confined to the simplex."""

import numpy as np
from scipy.special import erfcx

from mlquantify._simplex import normalised
from mlquantify.typing import Floats

# A fixed number of damped rounds keeps the result a smooth function of its input.
_ROUNDS = 10
_DAMPING = 0.6


def confined_mean(means: Floats, covariances: Floats) -> Floats:
    """By expectation propagation (Minka, 2001), with one factor for each share's bound at 0."""
    identity = np.eye(means.shape[1])
    precision, shift = np.zeros_like(means), np.zeros_like(means)
    mean, variance = means, np.einsum("bii->bi", covariances)
    for _ in range(_ROUNDS):
        # Each share without its own factor, and then cut off at 0.
        free_variance = 1 / np.maximum(1 / variance - precision, 1e-9)
        free_mean = free_variance * (mean / variance - shift)
        z = free_mean / np.sqrt(free_variance)
        hazard = np.sqrt(2 / np.pi) / erfcx(-np.minimum(z, 25) / np.sqrt(2))
        cut_mean = free_mean + np.sqrt(free_variance) * hazard
        cut_variance = free_variance * np.clip(1 - hazard * (hazard + z), 1e-4, 1)
        precision += _DAMPING * (1 / cut_variance - 1 / free_variance - precision)
        shift += _DAMPING * (cut_mean / cut_variance - free_mean / free_variance - shift)
        joint = np.linalg.solve(identity + covariances * precision[:, None, :], covariances)
        mean = means + np.einsum("bij,bj->bi", joint, shift - precision * means)
        variance = np.einsum("bii->bi", joint)
    return normalised(mean)
