"""The one correction of a share by true labels. docs/statistics.md states its formula."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from mlquantify._simplex import normalised
from mlquantify.audit._sums import LabelSums, Moments
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty

# Before the labels are seen, the slope of the residuals on the scores is 0, give or take this.
_SLOPE_SPREAD = 0.5
# Labels that show no mistakes do not prove that there are none.
_IMAGINED_MISTAKES = 0.75
# What the scores foresee counts as much as a sample in which they expect this many mistakes.
_FORESEEN_MISTAKES = 20
_NEXT_TO_NO_LABEL = 0.01
_TINY = 1e-100
_LEAST_DOUBT = 1e-9
_LEAST_SPREAD = 1e-8
"""Where one label has nearly all the weight, a smaller divisor would make a slope of rounding."""


@dataclass(frozen=True, eq=False)
class Line:
    """How the residuals depend on the scores, and how far they scatter about that."""

    slope: Floats
    scatter: Floats
    """The variance of one label's residual."""

    @classmethod
    def of(cls, moments: Moments, labels: Floats, are_calibrated: bool = True) -> Self:
        """Fits it to the ``unlabelled`` moments of this many labels. Only calibrated scores can
        foresee mistakes that the labels do not show."""
        means = Moments.of(moments.rows / np.maximum(moments.total, _TINY))
        spread = np.maximum(means.score_square - means.score**2, 0)
        covariance = means.product - means.residual * means.score
        variance = np.maximum(means.residual_square - means.residual**2, 0)
        noise = np.maximum(variance, means.doubt) / np.maximum(labels, 1)
        slope = np.clip(
            covariance / np.maximum(spread + noise / _SLOPE_SPREAD**2, _LEAST_SPREAD), -1, 1
        )
        seen = np.maximum(variance - 2 * slope * covariance + slope**2 * spread, 0)
        seen *= labels / np.maximum(labels - 2, 1)
        # A sample that happens to miss the rare, heavy mistakes would be both too low and too sure.
        foreseen = are_calibrated * np.minimum(1 + slope, 1) * means.doubt
        trust = _FORESEEN_MISTAKES / (_FORESEEN_MISTAKES + labels * foreseen)
        return cls(slope, seen + trust * np.maximum(foreseen - seen, 0))


class Prior(NamedTuple):
    """A mixture of normal beliefs about the shares, with the components in the first axis."""

    log_weights: Floats
    means: Floats
    variances: Floats
    line: Line
    """The line, fitted to more labels than the set's own."""


def measured(
    sums: LabelSums, scores: Floats, line: Line, noise: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """The shares by the labels alone, without bounds, and their variance."""
    once = sums.once
    mass = np.maximum(once.total, _TINY)
    shares = scores + once.residual / mass + line.slope * (scores - once.score / mass)
    variance = line.scatter * np.maximum(sums.unlabelled.total, 0) / mass**2
    return shares, variance + (1 + line.slope) ** 2 * noise


def recalibrated(sums: LabelSums) -> tuple[Floats, Floats]:
    """The offset and the slope of the line that the residuals follow.

    Where no label has a class, or all do, that line would leave its scores no doubt, or less than
    none. They are then scaled instead, until they foresee next to no label of the other kind.
    """
    once = sums.once
    total = np.maximum(once.total, _TINY)
    slope = Line.of(sums.unlabelled, sums.labels).slope
    offset = (once.residual - slope * once.score) / total
    share = (once.residual + once.score) / total
    is_all = share > 1 - 1e-9
    is_unanimous = is_all | (share < 1e-9)
    foreseen = sums.labels * np.abs(once.residual) / total
    scale = _NEXT_TO_NO_LABEL / np.maximum(foreseen, _NEXT_TO_NO_LABEL)
    offset = np.where(is_unanimous, is_all * (1 - scale), offset)
    return offset, np.where(is_unanimous, scale - 1, slope)


def corrected(
    sums: LabelSums,
    scores: Floats,
    records: Floats,
    prior: Prior | None = None,
    noise: Floats | float = 0.0,
) -> Uncertainty:
    """The true shares in some sets of records, from their mean ``scores`` and their labels.

    A share is the labels' weighted mean, with the scores as a control variate whose slope is fitted
    (PPI++; Angelopoulos, Duchi and Zrnic, 2023). Poor scores only widen its interval, which is
    Wilson's at the effective number of labels. With a ``prior`` it is the posterior.

    The weights must stand for all the ``records``: see :meth:`LabelSums.expanded`. ``noise`` is the
    variance of the mean scores, where they are themselves estimates.

    >>> rng = np.random.default_rng(0)
    >>> score = rng.beta(1, 9, 10_000)
    >>> spam = rng.random(10_000) < 2 * score  # the classifier sees half of it
    >>> scores = np.column_stack([1 - score, score])
    >>> sums = LabelSums.of(scores[::20], spam[::20].astype(int), np.full(500, 20.0))
    >>> lower, upper = corrected(sums, scores.mean(axis=0), np.array([10_000])).interval(0.95)
    >>> bool(0.12 < lower[0, 1] < spam.mean() < upper[0, 1] < 0.28)
    True
    """
    unlabelled = sums.unlabelled
    line = prior.line if prior else Line.of(unlabelled, sums.labels)
    shares, variance = measured(sums, scores, line, noise)
    once = sums.once
    mass = np.maximum(once.total, _TINY)
    # What one mistake of the usual weight adds to a share. For an even sample it is 1 / labels.
    unlabelled_doubt = np.maximum(unlabelled.doubt + _LEAST_DOUBT * unlabelled.total, 0)
    doubt = np.maximum(once.doubt + _LEAST_DOUBT * once.total, _TINY)
    mistake = unlabelled_doubt / doubt / mass
    if prior is None:
        return wilson(shares, variance + _IMAGINED_MISTAKES * mistake**2, mistake, records)
    shares, variance = _posterior(prior, sums, shares, variance)
    return wilson(shares, variance, variance**0.5, records)


def _posterior(
    prior: Prior, sums: LabelSums, measurement: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    is_measured = sums.labels > 0
    total = prior.variances + noise + 1e-18
    surprise = (measurement - prior.means) * is_measured
    weights = softmax(
        prior.log_weights - is_measured * (np.log(total) + surprise**2 / total) / 2, 0
    )
    gain = is_measured * (1 - noise / total)
    component_means = prior.means + gain * surprise
    mean = (weights * component_means).sum(axis=0)
    variance = (weights * (prior.variances * (1 - gain) + (component_means - mean) ** 2)).sum(
        axis=0
    )
    # For a class that no label has, the likelihood is (1 - share) ** labels, and far from normal.
    once = sums.once
    effective = once.total**2 / np.maximum(sums.twice.total, _TINY)
    likeliest = (weights * np.maximum(prior.means - prior.variances * effective, 0)).sum(axis=0)
    is_absent = is_measured & (once.residual + once.score < 1e-9 * once.total)
    return np.where(is_absent, np.minimum(mean, likeliest), mean), variance


def wilson(centre: Floats, variance: Floats, least: Floats, records: Floats) -> Uncertainty:
    """An estimate whose variance grows with the share as a count's does, so that a rare class's
    interval leans up. ``least`` is a share that the labels could hardly tell from 0."""
    shares = normalised(np.clip(centre, 0, 1) + _TINY)
    growth = variance * (1 - 2 * shares) / (shares * (1 - shares) + least + _TINY)
    zeros = np.zeros_like(shares)
    return Uncertainty(
        shares=shares,
        centre=shares,
        own_spread=records[:, None] * (variance + growth * (1 - shares)),
        rest_spread=records[:, None] * (variance - growth * shares),
        own_error=zeros,
        rest_error=zeros,
        records=zeros + records[:, None],
        drift=zeros,
    )
