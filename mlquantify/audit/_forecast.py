"""What earlier labels say of the error of an estimate that was made without labels.

Each window's labels measure that error. Errors last, so earlier windows help, through a Kalman
filter. How large they are and how long they last is not known, so a bank of filters runs, each
weighted by how well it has done. Time is counted in windows.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from mlquantify.audit._correction import Line, Prior, measured
from mlquantify.audit._sums import LabelSums, Moments
from mlquantify.typing import Floats

# The error's variance, as a multiple of what the estimate claims for itself, and the prior weights.
# The last entry is for a classifier that has got worse in a way that its scores do not show.
_SIZES = (0.03, 0.2, 1, 5, 1)
_PRIORS = (0.18, 0.19, 0.22, 0.11, 0.3)
# The part of it that is new in each window, and how much of the rest is left a window later.
_FRESH = (0.03, 0.5)
_KEPT = (0.8, 0.99)
_SIZE, _PRIOR, _UNSEEN, _FRESH_PART, _KEPT_PART = np.array(
    [
        (_SIZES[i], _PRIORS[i] / len(_FRESH) / len(_KEPT), i == len(_SIZES) - 1, fresh, kept)
        for i, fresh, kept in product(range(len(_SIZES)), _FRESH, _KEPT)
    ]
).T[..., None, None]
# The chance, in each window, that the filter which suits the stream is drawn afresh.
_RENEWAL = 0.15
# A classifier that gets worse looks like a class that gets rarer. So when the estimate without
# labels moves, its error moves too, by about this part of that.
_DOUBTED_MOVE = 0.35
# Only labels can reveal such a classifier, so the allowance fades between these ages of the last.
_UNSEEN_FADES = (10, 40)
# The line is fitted mostly to about this many of the newest labels.
_RECENT_LABELS = 300
_TINY = 1e-100


class History(NamedTuple):
    """Stretches of time in the first axis, oldest first, and last the window itself."""

    sums: LabelSums
    """The labels, with weights that stand for all the records."""
    scores: Floats
    """The mean over all the records."""
    shares: Floats
    variance: Floats
    """The estimate without labels, and what it claims for itself."""
    spans: Floats
    """The length of each, in windows."""
    noise: Floats | float = 0.0
    """The variance of ``scores``."""


def forecast(history: History, now: float) -> Prior:
    """The belief about the window's shares before its own labels are seen."""
    sums = history.sums
    line = _recent_line(sums)
    shares, noise = measured(sums, history.scores, line, history.noise)
    errors = shares - history.shares
    has_labels = sums.labels > 0
    times = sums.time / np.where(has_labels, sums.once.total, 1)
    unseen = _UNSEEN * line.scatter**2
    # The lasting part of the error, in its own standard deviations, and the doubt about it.
    level = np.zeros((len(_SIZE), *shares.shape[1:]))
    doubt = level + 1
    weights = level + _PRIOR
    earlier = np.full_like(shares[0], np.nan)
    last = np.full_like(times[0], now)
    for i in [*np.flatnonzero(has_labels[:-1].any(axis=(1, 2))).tolist(), -1]:
        time = np.where(has_labels[i], times[i], last) if i >= 0 else np.full_like(last, now)
        gap = np.abs(time - last)
        last = time
        kept = _KEPT_PART**gap
        level = kept * level
        doubt = 1 - kept**2 * (1 - doubt)
        weights = _PRIOR + (1 - _RENEWAL) ** gap * (weights - _PRIOR)
        allowed = np.where(has_labels[i] | (i >= 0), 1, np.interp(gap, _UNSEEN_FADES, (1, 0)))
        size = _SIZE * history.variance[i] + allowed * unseen
        lasting = np.sqrt(size * (1 - _FRESH_PART))
        move = np.nan_to_num(history.shares[i] - earlier) * (has_labels[i] | (i < 0))
        earlier = np.where(has_labels[i], history.shares[i], earlier)
        doubt = doubt + (_DOUBTED_MOVE * move) ** 2 / (lasting**2 + 1e-18)
        mean = lasting * level
        variance = lasting**2 * doubt + size * _FRESH_PART / history.spans[i]
        if i < 0:
            break
        total = variance + noise[i] + 1e-18
        surprise = (errors[i] - mean) * has_labels[i]
        deviance = has_labels[i] * (np.log(total) + surprise**2 / total)
        weights = weights * np.exp((deviance.min(axis=0) - deviance) / 2) + _TINY
        weights /= weights.sum(axis=0)
        gain = has_labels[i] * lasting * doubt / total
        level = level + gain * surprise
        doubt = doubt * (1 - gain * lasting)
    return Prior(np.log(weights), history.shares[-1] + mean, variance, line)


def _recent_line(sums: LabelSums) -> Line:
    """Fits the line to the newest labels. A stretch counts less for each label that is newer."""
    unlabelled = sums.unlabelled
    is_sampled = unlabelled.total > 1e-9 * sums.twice.total
    effective = is_sampled * sums.once.total**2 / (sums.twice.total + 1e-100)
    newer = np.cumsum(effective[::-1], axis=0)[::-1] - effective
    recency = 1 / (1 + newer / _RECENT_LABELS) ** 2
    recency *= np.where(newer > 0, _RECENT_LABELS / (_RECENT_LABELS + effective), 1)
    counts = recency * effective
    pooled = (counts / np.where(is_sampled, unlabelled.total, 1) * unlabelled.rows).sum(axis=0)
    labels = counts.sum(axis=0)
    line = Line.of(Moments.of(pooled), labels, are_calibrated=False)
    return Line(line.slope, (labels * line.scatter + 1) / (labels + 4))
