"""Labels as columns by position, for programs that keep such rows. They lack the sums from which
a slope is fitted, so it is 0 here."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify.audit._correction import corrected
from mlquantify.audit._forecast import History, forecast
from mlquantify.audit._sums import LabelSums, Moments
from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty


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
        w = weights[:, None]
        residuals = np.eye(scores.shape[1])[labels] - scores
        counts = [np.ones_like(w), w, w**2, w * times[:, None]]
        sums = [w * residuals, w**2 * residuals, (w * residuals) ** 2, w * scores]
        return np.hstack([*counts, *sums, np.zeros((len(w), 1 + 2 * scores.shape[1]))])

    @staticmethod
    def estimate_rows(scores: Floats, shares: Floats, variance: Floats, records: Floats) -> Floats:
        """A row for each window's mean scores and its estimate without labels."""
        n = records[:, None]
        blank = np.zeros((len(scores), 4 + 4 * scores.shape[1]))
        return np.hstack([blank, n, n * (shares - scores), n * variance])

    @classmethod
    def of(cls, rows: Floats) -> Self:
        k = (rows.shape[-1] - 5) // 6
        ends = np.cumsum([1, 1, 1, 1, k, k, k, k, 1, k])
        labels, w, ww, wt, wr, wwr, wwrr, ws, n, expected, claimed = np.split(rows, ends, axis=-1)
        some = labels > 0.5
        w = np.where(some, w, 1)
        ww = np.where(some, ww, 1)
        n = np.where(n > 0, n, np.nan)
        effective = some * w**2 / ww
        mean = wr / w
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
    sample = Sample.of(rows)
    sums = sums_of_sample(rows)
    factors = np.full(rows.shape[:-1], 1e6)  # how much of the past was labelled is not known
    factors[-1] = np.maximum(records / np.maximum(sums.records[-1, :, 0], 1e-100), 1)
    sums = sums.expanded(factors)
    labelled = sums.once.score / np.maximum(sums.once.total, 1e-100)
    labelled[-1] = scores
    history = History(
        sums,
        labelled,
        labelled + np.where(np.isnan(sample.expected), shares - scores, sample.expected),
        np.where(np.isnan(sample.claimed), variance, sample.claimed),
        spans,
    )
    return corrected(sums[-1], scores, records, forecast(history, now)).as_drift(systematic)


def survey_rows(expected: Floats, labels: Ints, weights: Floats, amounts: Floats) -> Floats:
    """A row for each label, for :func:`surveyed`. ``expected`` is its record's chance of each
    class, as guessed beforehand, and a weight is 1 over the chance of being labelled."""
    r = np.eye(expected.shape[1])[labels] - expected
    w = amounts[:, None]
    u = weights[:, None] * w
    doubt = expected * (1 - expected)
    sums = [u * r, u**2 * r, u**2 * r**2, u * w * r**2, u * doubt, u**2 * doubt, u * w * doubt]
    return np.hstack([np.ones_like(u), u, u**2, *sums])


def surveyed(rows: Floats, expansions: Floats, expected: Floats, records: Floats) -> Uncertainty:
    """The shares in some sets of records, by the sampling design alone: their mean ``expected``
    chances, plus the labels' mean residual (Särndal et al., 1992). Poor guesses only widen it.

    ``rows`` has each set's summed :func:`survey_rows`, for each stratum. A stratum's weights are
    multiplied by its expansion, which makes up for chosen records that got no label.
    """
    sums = sums_of_survey(rows, expected, 1.0).expanded(expansions[:, None])
    return corrected(LabelSums(sums.rows.sum(axis=0)), expected, records)


def sums_of_sample(rows: Floats, amount: Floats | float = 1.0) -> LabelSums:
    """Of summed :meth:`Sample.rows`, whose records have about this ``amount`` each."""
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
    """Of summed :func:`survey_rows`, for records with these mean ``expected`` chances."""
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
