"""Corrects an estimate that was made without labels, with a random sample of true ones.

As in prediction-powered inference (Angelopoulos et al., 2023), a class's share is its mean score
plus the mean of (label - score), so each window's labels measure the estimate's error there.
Errors last, and so earlier windows help, through a Kalman filter. How large they are and how long
they last is not known, so a bank of filters runs, each weighted by how well it has lately done.

Time is counted in windows. Arrays end in an axis for the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from mlquantify._simplex import normalised
from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty

__all__ = ["Sample", "audited", "survey_rows", "surveyed"]

# The error's variance, as a multiple of what the estimate claims for itself, with prior weights
# under which that claim is right on average. The last entry is for drift that did not show at all.
_SIZES, _PRIORS = (0.03, 0.2, 1, 5, 1), (0.25, 0.27, 0.3, 0.15, 0.03)
# The part of it that is new in each window, and how much of the rest is left a window later.
_FRESH, _KEPT = (0.1, 0.6), (0.7, 0.98)
_SIZE, _PRIOR, _UNSEEN, _FRESH_PART, _KEPT_PART = np.array(
    [
        (_SIZES[i], np.log(_PRIORS[i]), i == len(_SIZES) - 1, fresh, kept)
        for i, fresh, kept in product(range(len(_SIZES)), _FRESH, _KEPT)
    ]
).T[..., None, None]
# What is left of a filter's merit as each window's labels come, and while none do.
_MERIT_KEPT, _MERIT_KEPT_IDLE = 0.8, 0.97
# Labels that show no mistakes do not prove that there are none.
_IMAGINED_MISTAKES = 1.0
# A label's variance is taken mostly from about this many of the newest.
_RECENT_LABELS = 300


@dataclass(frozen=True, eq=False)
class Sample:
    """What a tally of labels says, with the estimates of the same time. Its ``rows`` add."""

    labels: Floats
    effective: Floats
    """The number of equally weighted labels that would be as precise."""
    time: Floats
    correction: Floats
    shares: Floats
    scatter: Floats
    """The sum of squared deviations from the correction, for ``effective`` labels."""
    expected: Floats
    claimed: Floats
    """The correction that the estimates implied, and their variance. NaN where there were none."""

    @staticmethod
    def width(n_classes: int) -> int:
        return 5 + 6 * n_classes

    @staticmethod
    def rows(scores: Floats, labels: Ints, weights: Floats, times: Floats) -> Floats:
        """A row for each label. A weight is 1 over the chance of being labelled."""
        w, residuals = weights[:, None], np.eye(scores.shape[1])[labels] - scores
        counts = [np.ones_like(w), w, w**2, w * times[:, None]]
        sums = [w * residuals, w**2 * residuals, (w * residuals) ** 2, w * scores]
        return np.hstack([*counts, *sums, np.zeros((len(w), 1 + 2 * scores.shape[1]))])

    @staticmethod
    def estimate_rows(scores: Floats, shares: Floats, variance: Floats, records: Floats) -> Floats:
        """A row for each window's mean scores and its estimate without labels."""
        n, blank = records[:, None], np.zeros((len(scores), 4 + 4 * scores.shape[1]))
        return np.hstack([blank, n, n * (shares - scores), n * variance])

    @classmethod
    def of(cls, rows: Floats) -> Self:
        k = (rows.shape[-1] - 5) // 6
        ends = np.cumsum([1, 1, 1, 1, k, k, k, k, 1, k])
        labels, w, ww, wt, wr, wwr, wwrr, ws, n, expected, claimed = np.split(rows, ends, axis=-1)
        some = labels > 0.5
        w, ww, n = np.where(some, w, 1), np.where(some, ww, 1), np.where(n > 0, n, np.nan)
        effective, mean = some * w**2 / ww, wr / w
        scatter = np.maximum(wwrr - 2 * mean * wwr + mean**2 * ww, 0) * effective / ww
        return cls(
            labels, effective, wt / w, mean, mean + ws / w, scatter, expected / n, claimed / n
        )


def audited(
    rows: Floats,
    spans: Floats,
    now: float,
    scores: Floats,
    shares: Floats,
    variance: Floats,
    records: Floats,
    systematic: Floats,
) -> Uncertainty:
    """The true shares in a stack of windows with these mean ``scores``, and these estimates.

    ``rows`` has a stack of tallies for each past period, oldest first, and last for the windows
    themselves. ``spans`` has their lengths. ``systematic`` is the part of each ``variance`` that
    comes of drift.
    """
    sample, n = Sample.of(rows), records[:, None]
    spread, some = _spread(sample), sample.effective > 0
    errors = sample.correction - np.where(
        np.isnan(sample.expected), shares - scores, sample.expected
    )
    claimed = np.where(np.isnan(sample.claimed), variance, sample.claimed)
    noise = spread / np.maximum(sample.effective, 1)
    noise[-1] *= np.maximum(1 - sample.labels[-1] / n, 0)
    # The lasting part of the error, in its own standard deviations.
    level, merit = np.zeros((2, len(_SIZE), *scores.shape))
    doubt, last, unseen = level + 1, np.full((len(scores), 1), now), _UNSEEN * spread**2
    for i in [*np.flatnonzero(some[:-1].any(axis=(1, 2))).tolist(), -1]:
        time = np.where(some[i], sample.time[i], last) if i >= 0 else np.full_like(last, now)
        gap, last = np.abs(time - last), time
        kept = _KEPT_PART**gap
        level, doubt = kept * level, 1 - kept**2 * (1 - doubt)
        size = _SIZE * claimed[i] + unseen
        lasting = np.sqrt(size * (1 - _FRESH_PART))
        mean, prior = lasting * level, lasting**2 * doubt + size * _FRESH_PART / spans[i]
        total, surprise = prior + noise[i], errors[i] - mean
        merit *= _MERIT_KEPT_IDLE**gap * np.where(some[i], _MERIT_KEPT, 1)
        merit -= some[i] * (np.log(total) + surprise**2 / total) / 2
        gain = some[i] * lasting * doubt / total
        level, doubt = level + gain * surprise, doubt * (1 - gain * lasting)
    belief = np.exp(merit + _PRIOR - (merit + _PRIOR).max(axis=0))
    belief /= belief.sum(axis=0)
    gain = some[-1] * prior / total
    each = shares + mean + gain * surprise
    centre = (belief * each).sum(axis=0)
    doubt = (belief * (prior * (1 - gain) + (each - centre) ** 2)).sum(axis=0)
    # For a class that no label has, the likelihood is (1 - share) ** labels, and far from normal.
    likeliest = (belief * np.maximum(shares + mean - prior * sample.effective[-1], 0)).sum(axis=0)
    absent = some[-1] & (sample.shares[-1] < 1e-9)
    centre = np.where(absent, np.minimum(centre, likeliest), centre)
    found = _uncertainty(centre, doubt * (1 - systematic), n, lambda x: np.maximum(spread, 2 * x))
    return replace(found, drift=doubt * systematic)


def survey_rows(expected: Floats, labels: Ints, weights: Floats, amounts: Floats) -> Floats:
    """A row for each label, for :func:`surveyed`. ``expected`` is its record's chance of each
    class, as guessed beforehand, and a weight is 1 over the chance of being labelled."""
    r, w = np.eye(expected.shape[1])[labels] - expected, amounts[:, None]
    u, doubt = weights[:, None] * w, expected * (1 - expected)
    sums = [u * r, u**2 * r, u**2 * r**2, u * w * r**2, u * doubt, u**2 * doubt, u * w * doubt]
    return np.hstack([np.ones_like(u), u, u**2, *sums])


def surveyed(rows: Floats, expansions: Floats, expected: Floats, records: Floats) -> Uncertainty:
    """The shares in some sets of records, by the sampling design alone: their mean ``expected``
    chances, plus the labels' mean residual (Särndal et al., 1992). Poor guesses only widen it.

    ``rows`` has each set's summed :func:`survey_rows`, for each stratum. A stratum's weights are
    multiplied by its expansion, which makes up for chosen records that got no label.
    """
    once, twice = (np.tensordot(expansions**power, rows, 1) for power in (1, 2))
    total, weight_squares = np.maximum(once[:, 1:2], 1e-100), twice[:, 2:3]
    residuals, _, _, own_squares, mistakes, _, own_doubts = np.split(once[:, 3:], 7, axis=1)
    _, leverage, squares, _, _, doubts, _ = np.split(twice[:, 3:], 7, axis=1)
    correction, unlabelled = residuals / total, 1 - own_squares / np.maximum(squares, 1e-100)
    seen = (squares - 2 * correction * leverage + correction**2 * weight_squares) * unlabelled
    # A sample that happens to miss the rare, heavy mistakes would be both too low and too sure.
    foreseen = (doubts - own_doubts).clip(0)
    imagined = _IMAGINED_MISTAKES * (foreseen / np.maximum(mistakes, 1e-100)) ** 2
    variance = (np.maximum(seen, foreseen) + imagined) / total**2
    centre = expected + correction
    return _uncertainty(centre, variance, records[:, None], lambda rarity: rarity)


def _spread(sample: Sample) -> Floats:
    """The variance of one label's residual."""
    newer = np.cumsum(sample.effective[::-1], axis=0)[::-1] - sample.effective
    recency = 1 / (1 + newer / _RECENT_LABELS) ** 2
    recency *= np.where(newer > 0, _RECENT_LABELS / (_RECENT_LABELS + sample.effective), 1)
    total = (recency * np.maximum(sample.effective - 1, 0)).sum(axis=0) + 4 * _IMAGINED_MISTAKES
    return ((recency * sample.scatter).sum(axis=0) + _IMAGINED_MISTAKES) / total


def _uncertainty(
    centre: Floats, variance: Floats, records: Floats, reach: Callable[[Floats], Floats]
) -> Uncertainty:
    """A rare class would make more mistakes if it were commoner, so its interval leans up.
    ``reach`` takes its share, and gives the rise that would double the variance."""
    shares = normalised(np.maximum(centre, 1e-12))
    rarity = np.minimum(shares, 1 - shares)
    lean = (1 - 2 * shares) / np.maximum(reach(rarity), 1e-12)
    each, none = variance * records, np.zeros_like(shares)
    own, rest = each * (1 + lean * (1 - shares)), each * (1 - lean * shares)
    return Uncertainty(
        shares, centre, np.maximum(own, 0), np.maximum(rest, 0), none, none, none + records, none
    )
