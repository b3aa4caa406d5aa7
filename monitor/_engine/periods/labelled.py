"""A period's figure from its labels. docs/periods.md states the formula."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import LabelSums, corrected, expansions, reached, strangeness
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.periods.days import Counts, Days, Guesses, stacked
from monitor._engine.periods.scored import Scored
from monitor._engine.tally.cells import WHOLE

_HOURS = np.arange(52)
"""A day is long when the time zone has changed."""
_TINY = 1e-100


class Labelled(msgspec.Struct, frozen=True):
    """Arrays have a row for each of the period's slots. They are absent if no row used labels."""

    labels: Floats
    chosen: Floats
    is_biased: bool = False
    used: "Used | None" = None


class Used(msgspec.Struct, frozen=True):
    reached: Floats
    """The part of each row that the labels speak for. It is 0 where they are too few."""
    mean_scores: Floats
    """Of that part."""
    rest: Floats
    """The estimate for the other part."""
    shares: Floats
    bounds: Floats
    expansions: dict[int, float]
    """By day. The labels of other days were not used."""


class Sampled(NamedTuple):
    """What the labels of some days amount to."""

    sums: LabelSums
    guesses: Guesses
    """Of the records that they speak for."""
    expansions: dict[int, float]


def labelled(days: Days, span: range, found: Scored, least: int, confidence: float) -> Labelled:
    within = days.within(span)
    k = found.uncertainty.shape[2]
    sums = LabelSums(stacked(days.labels, within, found.slots, LabelSums.width(k)))
    guesses = stacked(days.guesses, within, found.slots, Guesses.width(k))
    everything = Guesses.of(guesses.sum(axis=0))
    counted = Labelled(sums.labels[..., 0].sum(axis=0), everything.chosen)
    if counted.labels[WHOLE] < least:
        return counted
    sample = _sampled(within, sums, _in_reach(days, span, guesses, least), least)
    if _is_strange(sample):
        return msgspec.structs.replace(counted, is_biased=True)
    enough = (sample.sums.labels[:, 0] >= least) & (sample.guesses.weight > 0)
    if not enough.any():
        return counted
    weight = np.maximum(Counts(*found.counts.T).weight, _TINY)
    part: Floats = np.where(enough, np.minimum(sample.guesses.weight / weight, 1.0), 0.0)
    part[part > 1 - 1e-9] = 1
    scores = _mean_scores(sample.guesses)
    own = corrected(sample.sums, scores, np.maximum(sample.guesses.records, 1))
    rest = _rest(Uncertainty(*found.uncertainty), own, part, scores - _mean_scores(everything))
    is_split = (part > 0) & (part < 1) & ~np.isnan(rest.shares[:, 0])
    combined = Uncertainty.of_sums(own.sums(part) + rest.sums(1 - part))
    shares = part[:, None] * own.shares + (1 - part[:, None]) * rest.shares
    combined = replace(combined, shares=shares, centre=shares)
    total = combined[is_split].placed(is_split, own[np.arange(len(part))])
    bounds = np.stack(total.interval(confidence), axis=-1)
    used = Used(part, scores, rest.shares, total.shares, bounds, sample.expansions)
    return msgspec.structs.replace(counted, used=used)


def _sampled(within: list[int], sums: LabelSums, guesses: Floats, least: int) -> Sampled:
    """The labels may miss some days of the period."""
    whole = (
        Guesses.of(guesses).records[:, WHOLE],
        sums.labels[:, WHOLE, 0],
        sums.records[:, WHOLE, 0],
    )
    kept: Bools = reached(*whole, least)
    factors = expansions(*(column[kept] for column in whole))
    return Sampled(
        LabelSums(sums[kept].expanded(factors[:, None]).rows.sum(axis=0)),
        Guesses.of(guesses[kept].sum(axis=0)),
        dict(zip(np.array(within)[kept].tolist(), factors.tolist(), strict=True)),
    )


def _in_reach(days: Days, span: range, guesses: Floats, least: int) -> Floats:
    """Each day's ``guesses``, without the hours and the segments that the labels miss."""
    within = days.within(span)
    width = guesses.shape[2]
    skipped = stacked(days.guesses, within, _skipped_segments(days, span, width, least), width)
    guesses = np.concatenate([guesses, skipped.sum(axis=1, keepdims=True)], axis=1)
    by_hour = stacked(days.guesses_by_hour, within, _HOURS, width)
    labels = stacked(days.labels_by_hour, within, _HOURS, 2)
    counts = np.stack([Guesses.of(by_hour).records, labels[..., 0], labels[..., 1]])
    is_labelled = labels[..., 0].any(axis=1)
    # A gap that comes every night is too short to show in one day's few labels.
    usually = _reached_hours(counts[:, is_labelled].sum(axis=1), least)
    for at, hours in enumerate(by_hour):
        missed = ~(usually & _reached_hours(counts[:, at], least))
        guesses[at] = _without(guesses[at], hours[missed])
    guesses[:, WHOLE] = np.maximum(guesses[:, WHOLE] - guesses[:, -1], 0)
    return guesses[:, :-1]


def _reached_hours(counts: Floats, least: int) -> Bools:
    records, labels, weights = counts
    return reached(records, labels, weights, least) | (not labels.any())


def _skipped_segments(days: Days, span: range, width: int, least: int) -> Ints:
    within = days.within(span)
    slots = days.slots(span)[1:]
    guesses = Guesses.of(stacked(days.guesses, within, slots, width).sum(axis=0))
    columns = LabelSums.width(guesses.scores.shape[1])
    sums = LabelSums(stacked(days.labels, within, slots, columns).sum(axis=0))
    labels = sums.labels[:, 0]
    if not labels.any():
        return slots[:0]
    if guesses.chosen.any():
        return slots[~reached(guesses.chosen, labels, labels, least, in_runs=False)]
    return slots[~reached(guesses.records, labels, sums.records[:, 0], least, in_runs=False)]


def _without(guesses: Floats, hours: Floats) -> Floats:
    """Segments are not kept by the hour, so each is taken to follow the whole stream's day."""
    if not hours.any():
        return guesses
    whole = guesses[WHOLE]
    left = np.maximum(whole - hours.sum(axis=0), 0)
    found = guesses * (left / np.maximum(whole, _TINY))
    own = Guesses.of(found)
    own.scores[:] = own.weight[:, None] * _mean_scores(own)
    return found


def _mean_scores(guesses: Guesses) -> Floats:
    scores = guesses.scores + _TINY
    return scores / scores.sum(axis=1, keepdims=True)


def _is_strange(sample: Sampled) -> bool:
    """Whether the labelled records' scores, or their sureness, are unlike the others'."""
    sums = sample.sums[WHOLE]
    guesses = Guesses(*(column[WHOLE] for column in sample.guesses))
    weight = max(float(guesses.weight), _TINY)
    means = np.append(guesses.scores, guesses.sureness) / weight
    squares = np.append(guesses.score_squares, guesses.sureness_square) / weight
    own = np.append(sums.once.score, sums.once.score_square.sum()) / sums.once.total
    effective = (sums.once.total**2 / sums.twice.total).item()
    return strangeness(own - means, squares - means**2, effective) > 1


def _rest(scored: Uncertainty, own: Uncertainty, part: Floats, gap: Floats) -> Uncertainty:
    """For the records that the labels do not reach. It starts from what the estimate without labels
    leaves for them, if the reached ones are ``gap`` from it as their scores are. That estimate's
    error on the reached ones may or may not have lasted, so half is added, with as much doubt.
    """
    other = np.maximum(1 - part, 1e-9)[:, None]
    error = own.shares - (scored.shares + gap)
    shares = np.maximum(scored.shares - gap * (1 - other) / other + error / 2, 0) + _TINY
    shares /= shares.sum(axis=1, keepdims=True)
    return replace(
        scored,
        shares=shares,
        centre=shares,
        records=scored.records * other,
        drift=scored.drift + (error / 2) ** 2,
    )
