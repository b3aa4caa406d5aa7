"""The mean of a Gaussian that is confined to the simplex."""

import numpy as np
from scipy.special import erfcx

from mlquantify._simplex import normalised
from mlquantify.typing import Floats

# A fixed number of damped rounds keeps the result a smooth function of its input.
_ROUNDS = 10
_DAMPING = 0.6


def confined_mean(means: Floats, covariances: Floats) -> Floats:
    """Each row's mean, by expectation propagation (Minka, 2001) with a factor for each bound."""
    identity = np.eye(means.shape[1])
    precision = np.zeros_like(means)
    shift = np.zeros_like(means)
    mean = means
    variance = np.einsum("bii->bi", covariances)
    for _ in range(_ROUNDS):
        free_mean, free_variance = _without_factors(mean, variance, precision, shift)
        cut_mean, cut_variance = _cut_off(free_mean, free_variance)
        precision += _DAMPING * (1 / cut_variance - 1 / free_variance - precision)
        shift += _DAMPING * (cut_mean / cut_variance - free_mean / free_variance - shift)
        joint = np.linalg.solve(identity + covariances * precision[:, None, :], covariances)
        mean = means + np.einsum("bij,bj->bi", joint, shift - precision * means)
        variance = np.einsum("bii->bi", joint)
    return normalised(mean)


def confined_mean_of_many(means: Floats, covariance: Floats, scales: Floats) -> Floats:
    """Each row's mean, where its covariance is a multiple of a common one. A row's factors then
    share one precision (Rangan, Schniter and Fletcher, 2019), so that no row needs its own
    solve."""
    deviations = np.sqrt(np.diag(covariance))
    sizes, axes = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    sizes = np.maximum(sizes, 0) * scales[:, None]
    start = means / deviations
    precision = np.zeros((len(means), 1))
    shift = np.zeros_like(means)
    for _ in range(2 * _ROUNDS):
        joint = sizes / (1 + sizes * precision)
        mean = start + ((shift - precision * start) @ axes * joint) @ axes.T
        variance = joint.mean(axis=1, keepdims=True)
        free_mean, free_variance = _without_factors(mean, variance, precision, shift)
        cut_mean, cut_variances = _cut_off(free_mean, free_variance)
        cut_variance = cut_variances.mean(axis=1, keepdims=True)
        precision += _DAMPING * (1 / cut_variance - 1 / free_variance - precision)
        shift += _DAMPING * (cut_mean / cut_variance - free_mean / free_variance - shift)
    return normalised(cut_mean * deviations)


def _without_factors(
    mean: Floats, variance: Floats, precision: Floats, shift: Floats
) -> tuple[Floats, Floats]:
    """The mean and the variance of each share without its own factor."""
    free_variance = 1 / np.maximum(1 / variance - precision, 1e-9)
    return free_variance * (mean / variance - shift), free_variance


def _cut_off(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of a normal distribution's part above 0."""
    z = mean / np.sqrt(variance)
    hazard = np.sqrt(2 / np.pi) / erfcx(-np.minimum(z, 25) / np.sqrt(2))
    return mean + np.sqrt(variance) * hazard, variance * np.clip(1 - hazard * (hazard + z), 1e-4, 1)
