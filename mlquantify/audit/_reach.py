"""Which parts of some records their labels can speak for."""

from itertools import starmap

import numpy as np
from scipy.special import pdtr

from mlquantify.typing import Bools, Floats

_THIN = 0.25
_CHANCE = 1e-4
# Each slice is imagined to have this many more labels, at the rate of all the slices.
_IMAGINED_LABELS = 10
# A gap must be this many standard errors, and this many standard deviations of one score.
_SIGNIFICANT = 5.0
_MATERIAL = 0.15


def reached(
    records: Floats, labels: Floats, weights: Floats, enough: float, in_runs: bool = True
) -> Bools:
    """Whether labels speak for each of some consecutive slices of time. ``weights`` has the sum of
    each slice's labels' weights.

    A run of slices is not reached if each is labelled at under a quarter of the usual rate, chance
    cannot explain that, and the run does not have ``enough`` labels of its own. For groups that
    have no order, turn ``in_runs`` off: each is then judged alone.

    >>> reached(np.full(4, 1000), np.array([50, 1, 0, 45]), np.array([50, 1, 0, 45]), 30).tolist()
    [True, False, False, True]
    """
    is_reached = np.full(len(records), labels.sum() > 0)
    parts = records / max(records.sum(), 1e-100)
    is_thin = weights <= _THIN * parts * weights.sum()
    edges = np.flatnonzero(np.diff(is_thin, prepend=False, append=False))
    runs = edges.reshape(-1, 2) if in_runs else np.flatnonzero(is_thin)[:, None] + [0, 1]
    for run in starmap(slice, runs):
        run_labels = labels[run].sum()
        if run_labels < enough and pdtr(run_labels, parts[run].sum() * labels.sum()) < _CHANCE:
            is_reached[run] = False
    return is_reached


def expansions(records: Floats, labels: Floats, weights: Floats) -> Floats:
    """For each slice, the factor that makes its labels' weights stand for all its records. One with
    few labels mostly takes that of all the slices, so that no lone label counts for a whole day."""
    imagined = _IMAGINED_LABELS / labels.sum()
    return np.maximum(
        (records + imagined * records.sum()) / (weights + imagined * weights.sum()), 1
    )


def strangeness(gaps: Floats, variances: Floats, effective: float) -> float:
    """How unlike a random sample some labelled records are; above 1, they are none. Their mean
    scores are ``gaps`` from those of all the records, and ``variances`` are of one record's."""
    # Two imagined extremes keep a rare class's first labelled record from looking strange.
    deviations = np.sqrt(np.maximum(variances, 0) + 2 / effective)
    return float((np.abs(gaps) / deviations).max() / max(_SIGNIFICANT / effective**0.5, _MATERIAL))
