"""Corrects a window's mean score with a random sample of true labels.

As in prediction-powered inference (Angelopoulos et al., 2023), a class's share is its mean score
plus the mean of (label - score), and the labelled records estimate that correction. Earlier
windows' labels help through a local-level Kalman filter. How fast the correction drifts is not
known, so a bank of filters runs, each weighted by how well it predicted the labels.

Time is counted in windows. Arrays end in an axis for the classes.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from mlquantify._simplex import normalised
from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty

__all__ = ["Sample", "audited"]

# For each filter, as fractions of one label's variance: how far the correction wanders in a
# window, and how far each window strays from it. The third number says what a move of the scores
# is taken for: mostly noise (-1), the same move of the truth (0), or label shift (1), under which
# the truth moves further.
_WANDER, _STRAY, _READING = np.array(
    list(product([1e-6, 3e-5, 1e-3, 1e-2], [0, 3e-3, 2e-2, 0.1], [-1, 0, 1]))
).T[..., None, None]
_NOISE_SLOPE, _SLOPE_ERROR = -0.7, 0.3
# Labels that show no mistakes do not prove that there are none.
_IMAGINED_MISTAKES = 2.0
# A label's variance is taken mostly from about this many of the newest.
_RECENT_LABELS = 300
# The scores count as having moved once they are this many variances from where they were.
_MOVED = 4.0


@dataclass(frozen=True, eq=False)
class Sample:
    """What a tally of labels says. Its ``rows`` add."""

    labels: Floats
    effective: Floats
    """The number of equally weighted labels that would be as precise."""
    time: Floats
    correction: Floats
    score: Floats
    scatter: Floats
    """The sum of squared deviations from the correction, for ``effective`` labels."""
    score_variance: Floats

    @staticmethod
    def width(n_classes: int) -> int:
        return 4 + 5 * n_classes

    @staticmethod
    def rows(scores: Floats, labels: Ints, weights: Floats, times: Floats) -> Floats:
        """A row for each label. A weight is 1 over the chance of being labelled."""
        w, residuals = weights[:, None], np.eye(scores.shape[1])[labels] - scores
        counts = [np.ones_like(w), w, w**2, w * times[:, None]]
        sums = [w * residuals, w**2 * residuals, (w * residuals) ** 2, w * scores, w * scores**2]
        return np.hstack(counts + sums)

    @classmethod
    def of(cls, rows: Floats) -> Self:
        labels, w, ww, wt = np.split(rows[..., :4], 4, axis=-1)
        wr, wwr, wwrr, ws, wss = np.split(rows[..., 4:], 5, axis=-1)
        some = labels > 0.5
        w, ww = np.where(some, w, 1), np.where(some, ww, 1)
        effective, mean = some * w**2 / ww, wr / w
        scatter = np.maximum(wwrr - 2 * mean * wwr + mean**2 * ww, 0) * effective / ww
        spread = np.maximum(wss / w - (ws / w) ** 2, 0)
        return cls(labels, effective, wt / w, mean, ws / w, scatter, spread)


def audited(
    rows: Floats, spans: Floats, now: float, scores: Floats, records: Floats, leverage: Floats
) -> Uncertainty:
    """The true shares in a stack of windows with these mean ``scores``.

    ``rows`` has a stack of label tallies for each past period, oldest first, and last for the
    windows themselves. ``leverage`` is how far label shift moves the correction for each unit
    that it moves the score.
    """
    sample, n = Sample.of(rows), records[:, None]
    spread, score_spread = _spreads(sample)
    shape = (len(_WANDER), *scores.shape)
    level, variance, likelihood = np.zeros(shape), np.ones(shape), np.zeros(shape)
    score, score_variance = np.zeros(shape), np.ones(shape)
    last = np.full((len(scores), 1), np.nan)
    slope = np.where(_READING < 0, _NOISE_SLOPE, _READING * leverage)
    for i, span in enumerate(spans):
        current, some = i == len(spans) - 1, sample.effective[i] > 0
        each = 1 / np.maximum(sample.effective[i], 1)
        time, seen, noise = sample.time[i], sample.score[i], score_spread * each
        stray, error = spread * _STRAY / span, spread * each
        if current:
            time, seen, noise = np.full_like(time, now), scores, score_spread / n
            error = error * np.maximum(1 - sample.labels[i] / n, 0)
        gap = (seen - score) * ((some | current) & ~np.isnan(last))
        move = gap * np.maximum(1 - _MOVED * (score_variance + noise) / (gap**2 + 1e-30), 0)
        level, score = level + slope * move, score + move
        drift = spread * _WANDER * np.nan_to_num(np.abs(time - last))
        drift = drift + _SLOPE_ERROR**2 * (1 + slope**2) * move**2
        if current:
            variance, stray = variance + drift + stray + spread / n, np.zeros(1)
        else:
            variance = variance + some * drift
        total, surprise = variance + stray + error, sample.correction[i] - level
        likelihood -= (some & ~np.isnan(last)) * (np.log(total) + surprise**2 / total) / 2
        gain = some * variance / total
        level, variance = level + gain * surprise, (1 - gain) * variance
        score = score + gain * (seen - score)
        score_variance = (1 - gain) ** 2 * score_variance + gain**2 * noise
        last = np.where(some, time, last)
    belief = np.exp(likelihood - likelihood.max(axis=0))
    belief /= belief.sum(axis=0)
    correction = (belief * level).sum(axis=0)
    doubt = (belief * (variance + (level - correction) ** 2)).sum(axis=0)
    return _uncertainty(scores + correction, doubt, spread, n)


def _spreads(sample: Sample) -> tuple[Floats, Floats]:
    """The variance of one label's residual, and of one score."""
    newer = np.cumsum(sample.effective[::-1], axis=0)[::-1] - sample.effective
    recency = 1 / (1 + newer / _RECENT_LABELS) ** 2
    recency *= np.where(newer > 0, _RECENT_LABELS / (_RECENT_LABELS + sample.effective), 1)
    free = np.maximum(sample.effective - 1, 0)
    total = (recency * free).sum(axis=0) + 2 * _IMAGINED_MISTAKES
    spread = ((recency * sample.scatter).sum(axis=0) + _IMAGINED_MISTAKES) / total
    return spread, (recency * sample.effective * sample.score_variance).sum(axis=0) / total


def _uncertainty(centre: Floats, variance: Floats, spread: Floats, records: Floats) -> Uncertainty:
    """A rare class would make more mistakes if it were commoner, so its interval leans up."""
    shares = normalised(np.maximum(centre, 1e-12))
    rarity = np.minimum(shares, 1 - shares)
    lean = (1 - 2 * shares) / np.maximum(spread, 2 * rarity)
    each, none = variance * records, np.zeros_like(shares)
    own, rest = each * (1 + lean * (1 - shares)), each * (1 - lean * shares)
    return Uncertainty(
        shares, centre, np.maximum(own, 0), np.maximum(rest, 0), none, none, none + records
    )
