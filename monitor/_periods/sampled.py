"""Which of a period's records its labels speak for, and with what weights."""

from typing import NamedTuple, Self

import numpy as np

from mlquantify.audit import AnswerSums, LabelSums, expansions, reached, strangeness
from mlquantify.typing import Bools, Floats, Ints
from monitor._data.cells import stacked
from monitor._data.rows import WHOLE
from monitor._periods.days import Days, Guesses

_HOURS = np.arange(52)
"""A day is long when the time zone has changed."""
_TINY = 1e-100


class ByDay(NamedTuple):
    """One problem's sums, with an axis for the days and then one for the slots."""

    days: Ints
    sums: LabelSums
    answers: AnswerSums | None
    guesses: Floats

    @classmethod
    def of(cls, days: Days, span: range, rows: Ints) -> Self:
        within = days.within(span)
        has_answers = any(day in days.labels.answers for day in within)
        answers = days.labels.answers_of(within, rows) if has_answers else None
        return cls(
            np.array(within),
            days.labels.gold_of(within, rows),
            answers if answers and answers.rows.any() else None,
            stacked(days.guesses, within, rows, Guesses.width(days.index.k)),
        )

    def of_outcomes(self, days: Days, rows: Ints) -> Self:
        """The same for the classifier's outcomes."""
        within = self.days.tolist()
        sums = days.outcomes.gold_of(within, rows)
        answers = self.answers and days.outcomes.answers_of(within, rows)
        return type(self)(self.days, sums, answers, Guesses.of_outcomes(self.guesses))

    def in_reach(self, days: Days, span: range, problem: int, least: int) -> Self:
        return self._replace(guesses=_in_reach(days, span, problem, self.guesses, least))


class Sampled(NamedTuple):
    """What the labels of some days amount to."""

    sums: LabelSums
    answers: AnswerSums | None
    guesses: Guesses
    """Of the records that they speak for."""
    expansions: dict[int, float]
    first_expansions: dict[int, float]
    """Of the fallible answers."""
    by_day: ByDay


def sampled(given: ByDay, least: int) -> Sampled:
    """Add up the days that the labels reach. They may miss some."""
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
        of_verdicts: Floats = np.ones(len(days))
        if first.labels.any():
            of_verdicts = expansions(records[kept], first.labels[:, 0], first.records[:, 0])
            first_factors = dict(zip(days.tolist(), of_verdicts.tolist(), strict=True))
        answers = given.answers[kept].expanded(of_verdicts[:, None], factors[:, None])
    return Sampled(
        sums=LabelSums(sums.rows.sum(axis=0)),
        answers=answers and AnswerSums(answers.rows.sum(axis=0)),
        guesses=Guesses.of(given.guesses[kept].sum(axis=0)),
        expansions=dict(zip(days.tolist(), factors.tolist(), strict=True)),
        first_expansions=first_factors,
        by_day=ByDay(days, sums, answers, given.guesses[kept]),
    )


def _in_reach(days: Days, span: range, problem: int, guesses: Floats, least: int) -> Floats:
    """Each day's ``guesses``, without the hours and the segments that the labels miss."""
    within = days.within(span)
    width = guesses.shape[2]
    hours = _HOURS * days.index.problems + problem
    skipped = stacked(days.guesses, within, _skipped_rows(days, span, problem, least), width)
    guesses = np.concatenate([guesses, skipped.sum(axis=1, keepdims=True)], axis=1)
    by_hour = stacked(days.guesses_by_hour, within, hours, width)
    labels = stacked(days.labels_by_hour, within, hours, 2)
    counts = np.stack([Guesses.of(by_hour).records, labels[..., 0], labels[..., 1]])
    is_labelled = labels[..., 0].any(axis=1)
    # A gap that comes every night is too short to show in one day's few labels.
    usually = _reached_hours(counts[:, is_labelled].sum(axis=1), least)
    for at, of_day in enumerate(by_hour):
        missed = ~(usually & _reached_hours(counts[:, at], least))
        guesses[at] = _without(guesses[at], of_day[missed])
    guesses[:, WHOLE] = np.maximum(guesses[:, WHOLE] - guesses[:, -1], 0)
    return guesses[:, :-1]


def _reached_hours(counts: Floats, least: int) -> Bools:
    records, labels, weights = counts
    return reached(records, labels, weights, least) | (not labels.any())


def _skipped_rows(days: Days, span: range, problem: int, least: int) -> Ints:
    """Those of the segments that the labels miss."""
    within = days.within(span)
    rows = days.slots(span)[1:] * days.index.problems + problem
    width = Guesses.width(days.index.k)
    guesses = Guesses.of(stacked(days.guesses, within, rows, width).sum(axis=0))
    sums = LabelSums(days.labels.gold_of(within, rows).rows.sum(axis=0))
    labels = sums.labels[:, 0]
    if not labels.any():
        return rows[:0]
    if guesses.chosen.any():
        return rows[~reached(guesses.chosen, labels, labels, least, in_runs=False)]
    return rows[~reached(guesses.records, labels, sums.records[:, 0], least, in_runs=False)]


def _without(guesses: Floats, hours: Floats) -> Floats:
    """Take some hours out of a day. Each segment is taken to follow the whole stream's day."""
    if not hours.any():
        return guesses
    whole = guesses[WHOLE]
    left = np.maximum(whole - hours.sum(axis=0), 0)
    rest = guesses * (left / np.maximum(whole, _TINY))
    parts = Guesses.of(rest)
    parts.scores[:] = parts.weight[:, None] * mean_scores(parts)
    return rest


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
    of_labels = np.append(sums.once.score, sums.once.score_square.sum()) / sums.once.total
    effective = (sums.once.total**2 / sums.twice.total).item()
    return strangeness(of_labels - means, squares - means**2, effective) > 1
