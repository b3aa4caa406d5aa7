"""Which of a period's records its labels speak for, and with what weights."""

from typing import NamedTuple, Self

import numpy as np

from mlquantify.audit import AnswerSums, LabelSums, expansions, reached, strangeness
from mlquantify.typing import Bools, Floats, Ints
from monitor._engine.periods.days import Days, Guesses, stacked
from monitor._engine.tally.cells import WHOLE

_HOURS = np.arange(52)
"""A day is long when the time zone has changed."""
_TINY = 1e-100


class DaySums(NamedTuple):
    """With a row for each day, and then for each slot."""

    days: Ints
    sums: LabelSums
    answers: AnswerSums | None
    guesses: Floats

    @classmethod
    def of(cls, days: Days, span: range, slots: Ints, k: int) -> Self:
        within = days.within(span)
        answers = None
        if any(day in days.answers for day in within):
            answers = AnswerSums(stacked(days.answers, within, slots, AnswerSums.width(k)))
        sums = LabelSums(stacked(days.labels, within, slots, LabelSums.width(k)))
        guesses = stacked(days.guesses, within, slots, Guesses.width(k))
        return cls(np.array(within), sums, answers, guesses)

    def of_outcomes(self, days: Days, slots: Ints) -> Self:
        """The same for the classifier's outcomes."""
        within = self.days.tolist()
        k = 2 * Guesses.of(self.guesses).scores.shape[-1]
        sums = LabelSums(stacked(days.outcomes, within, slots, LabelSums.width(k)))
        answers = self.answers and AnswerSums(
            stacked(days.outcome_answers, within, slots, AnswerSums.width(k))
        )
        return type(self)(self.days, sums, answers, Guesses.of_outcomes(self.guesses))

    def in_reach(self, days: Days, span: range, least: int) -> Self:
        return self._replace(guesses=_in_reach(days, span, self.guesses, least))


class Sampled(NamedTuple):
    """What the labels of some days amount to."""

    sums: LabelSums
    answers: AnswerSums | None
    guesses: Guesses
    """Of the records that they speak for."""
    expansions: dict[int, float]
    first_expansions: dict[int, float]
    """Of the fallible answers."""
    by_day: DaySums


def sampled(given: DaySums, least: int) -> Sampled:
    """The labels may miss some days of the period."""
    records = Guesses.of(given.guesses).records[:, WHOLE]
    whole = (records, given.sums.labels[:, WHOLE, 0], given.sums.records[:, WHOLE, 0])
    kept: Bools = reached(*whole, least)
    factors = expansions(*(column[kept] for column in whole))
    days = given.days[kept]
    sums = given.sums[kept].expanded(factors[:, None])
    answers = None
    first_factors = {}
    if given.answers:
        first = given.answers[kept, WHOLE].first_phase
        own: Floats = np.ones(len(days))
        if first.labels.any():
            own = expansions(records[kept], first.labels[:, 0], first.records[:, 0])
            first_factors = dict(zip(days.tolist(), own.tolist(), strict=True))
        answers = given.answers[kept].expanded(own[:, None], factors[:, None])
    return Sampled(
        sums=LabelSums(sums.rows.sum(axis=0)),
        answers=answers and AnswerSums(answers.rows.sum(axis=0)),
        guesses=Guesses.of(given.guesses[kept].sum(axis=0)),
        expansions=dict(zip(days.tolist(), factors.tolist(), strict=True)),
        first_expansions=first_factors,
        by_day=DaySums(days, sums, answers, given.guesses[kept]),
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
    own.scores[:] = own.weight[:, None] * mean_scores(own)
    return found


def mean_scores(guesses: Guesses) -> Floats:
    scores = guesses.scores + _TINY
    return scores / scores.sum(axis=1, keepdims=True)


def is_strange(sample: Sampled) -> bool:
    """Whether the labelled records' scores, or their sureness, are unlike the others'."""
    sums = sample.sums[WHOLE]
    if sample.answers:
        sums = LabelSums(sums.rows + sample.answers[WHOLE].skipped().rows)
    guesses = Guesses(*(column[WHOLE] for column in sample.guesses))
    weight = max(float(guesses.weight), _TINY)
    means = np.append(guesses.scores, guesses.sureness) / weight
    squares = np.append(guesses.score_squares, guesses.sureness_square) / weight
    own = np.append(sums.once.score, sums.once.score_square.sum()) / sums.once.total
    effective = (sums.once.total**2 / sums.twice.total).item()
    return strangeness(own - means, squares - means**2, effective) > 1
