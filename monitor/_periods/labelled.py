"""A period's figures from its labels. docs/statistics.md states the formula."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import (
    LabelSums,
    Lifted,
    Part,
    corrected,
    fitted_trust,
    is_checked_at_random,
    lifted,
    quality,
    recalibrated,
    skip_range,
    unchecked,
)
from mlquantify.typing import Array, Bools, Floats
from mlquantify.uncertainty import Uncertainty
from monitor._data.evidence import Evidence
from monitor._data.figures import DayFactors
from monitor._data.periods import Correction, Counts, Labelled, Scored, Terms, packed, unpacked
from monitor._data.rows import WHOLE
from monitor._labels.sums import are_enough
from monitor._periods.days import Days, Guesses
from monitor._periods.sampled import ByDay, Sampled, is_strange, mean_scores, sampled

_TINY = 1e-100
_UNSEEN_MOVE = 0.15
"""Without a model, records that labels do not reach may be this many standard deviations off."""


def labelled(days: Days, span: range, scored: Scored, terms: Terms) -> Labelled:
    """Correct each problem by itself, since its labels may reach other days than another's."""
    index = terms.index
    each = [
        _Problem(days, span, scored, terms, problem).labelled() for problem in range(index.problems)
    ]
    slots = len(scored.slots)
    answers = None
    if any(x.answers is not None for x in each):
        answers = _by_row([np.zeros((slots, 4)) if x.answers is None else x.answers for x in each])
    correction = None
    if any(x.correction for x in each):
        parts = (msgspec.structs.astuple(x.correction or _none(slots, index.k)) for x in each)
        correction = Correction(*map(_by_row, zip(*parts, strict=True)))
    return Labelled(
        labels=_by_row([x.labels for x in each]),
        chosen=_by_row([x.chosen for x in each]),
        is_biased=any(x.is_biased for x in each),
        answers=answers,
        correction=correction,
        factors=[x.factors[0] for x in each],
    )


def _by_row(of_problems: Sequence[Array]) -> Array:
    return np.stack(of_problems, axis=1).reshape(-1, *of_problems[0].shape[1:])


def _none(slots: int, k: int) -> Correction:
    def unknown(*shape: int) -> Floats:
        return np.full((slots, *shape), np.nan)

    return Correction(
        reached=np.zeros(slots),
        is_gold=np.zeros(slots, dtype=bool),
        mean_scores=unknown(k),
        rest=unknown(k),
        uncertainty=packed(Uncertainty.unknown(slots, k)),
        bounds=unknown(k, 2),
        trust=unknown(k),
        skipped=unknown(),
        ranges=unknown(k, 2),
        of_answers=unknown(k, 2),
        quality=unknown(k, 3, 3),
        has_quality=np.zeros(slots, dtype=bool),
    )


def _first_of(gold: Correction, votes: Correction) -> Correction:
    """The gold labels' figures, and the fallible answers' in the slots that have too few."""
    by_votes = gold.reached == 0
    for kept, other in zip(*map(msgspec.structs.astuple, (gold, votes)), strict=True):
        kept[by_votes] = other[by_votes]
    return gold


class _Corrected(NamedTuple):
    uncertainty: Uncertainty
    moved: Lifted
    lines: dict[int, Floats]


class _Problem:
    """Corrects one problem. Its arrays are by slot."""

    def __init__(self, days: Days, span: range, scored: Scored, terms: Terms, problem: int):
        problems = terms.index.problems
        self._days = days
        self._span = span
        self._problem = problem
        self._rows = scored.slots * problems + problem
        self._least = terms.min_labels
        self._confidence = terms.confidence
        self._raw = {day for day, of_problem in days.raw if of_problem == problem}
        self._weight = Counts(*scored.counts.T).weight
        self._by_scores = unpacked(scored.uncertainty[problem::problems])
        self._is_raw = scored.evidence[problem::problems] == Evidence.UNCORRECTED
        self._given = ByDay.of(days, span, self._rows)
        self._everything = Guesses.of(self._given.guesses.sum(axis=0))

    def labelled(self) -> Labelled:
        given = self._given
        labels = given.sums.labels[..., 0].sum(axis=0)
        verdicts = given.answers.part(Part.JUDGED).labels[:, WHOLE].sum() if given.answers else 0
        is_biased = False
        correction = None
        factors = DayFactors()
        if are_enough(labels[WHOLE], verdicts, self._least):
            in_reach = given.in_reach(self._days, self._span, self._problem, self._least)
            sample = sampled(in_reach, self._least)
            is_picked = sample.answers and not is_checked_at_random(sample.answers[WHOLE])
            is_biased = bool(is_strange(sample) or is_picked or self._problem in self._days.doubted)
            if not is_biased:
                correction, factors = self._by_gold(sample, in_reach)
        answers = None
        if given.answers:
            counts = {part: given.answers.part(part).labels[..., 0].sum(axis=0) for part in Part}
            voteless = counts[Part.JUDGED] - counts[Part.VOTES]
            gone = counts[Part.GONE] + counts[Part.GONE_EARLY]
            answers = np.column_stack([counts[Part.JUDGED], voteless, counts[Part.UNSURE], gone])
            is_done = correction and correction.reached.all()
            if counts[Part.VOTES][WHOLE] >= self._least and not is_done:
                votes = given._replace(sums=given.answers.part(Part.VOTES))
                if by_votes := self._by_votes(sampled(votes, self._least)):
                    correction = _first_of(correction, by_votes) if correction else by_votes
        return Labelled(labels, self._everything.chosen, is_biased, answers, correction, [factors])

    def _corrected(self, sample: Sampled, trust: Floats | None) -> _Corrected:
        scores = mean_scores(sample.guesses)
        moved = Lifted(sample.sums, scores, 0 * scores)
        lines: dict[int, Floats] = {}
        if sample.answers and trust is not None:
            moved = lifted(sample.sums, sample.answers, scores, trust)
        elif self._raw & sample.expansions.keys():
            moved, lines = _with_own_lines(sample, self._raw, self._least)
        records = np.maximum(sample.guesses.records, 1)
        uncertainty = corrected(moved.sums, moved.scores, records, noise=moved.noise)
        return _Corrected(uncertainty, moved, lines)

    def _by_gold(self, sample: Sampled, in_reach: ByDay) -> tuple[Correction | None, DayFactors]:
        trust = None
        if sample.answers and sample.answers.part(Part.CHECKED).labels.any():
            trust = fitted_trust(sample.sums, sample.answers)
        reached, moved, lines = self._corrected(sample, trust)
        verdicts = sample.answers.part(Part.JUDGED).labels[:, 0] if sample.answers else 0
        enough = are_enough(sample.sums.labels[:, 0], verdicts, self._least)
        if not (correction := self._with_rest(sample, reached, enough)):
            return None, DayFactors()
        correction.is_gold[:] = True
        if lines:
            correction.mean_scores[:] = moved.scores
        if trust is not None:
            correction.trust[:] = trust
        if sample.answers:
            self._add_range(correction, moved, sample.answers.skipped(), reached, trust)
        # Precision and recall need the predictions of every day.
        if Guesses.of(sample.by_day.guesses[:, WHOLE]).predicted.any(axis=1).all():
            outcomes = sampled(in_reach.of_outcomes(self._days, self._rows), self._least)
            correction.quality[:] = self._quality(outcomes, sample.guesses, trust)
            correction.has_quality[:] = True
        judged = {} if trust is None else sample.first_expansions
        return correction, DayFactors(sample.expansions, judged, lines)

    def _quality(self, outcomes: Sampled, guesses: Guesses, trust: Floats | None) -> Floats:
        """Each class's precision, recall and missed records. Its two outcomes share its trust."""
        estimate = self._corrected(outcomes, None if trust is None else np.tile(trust, 2))
        predicted = guesses.predicted / np.maximum(guesses.weight, _TINY)[:, None]
        figures = quality(estimate.uncertainty, predicted, self._confidence)
        missed = figures.missed * guesses.weight[:, None, None]
        return np.stack(figures._replace(missed=missed), axis=2)

    def _by_votes(self, sample: Sampled) -> Correction | None:
        assert sample.answers
        scores = mean_scores(sample.guesses)
        guess = self._by_scores
        records = np.maximum(sample.guesses.records, 1)
        variance = np.sum(guess.errors, axis=0)
        reached = unchecked(sample.sums, scores, records, guess.shares, variance)
        correction = self._with_rest(sample, reached, sample.sums.labels[:, 0] >= self._least)
        if correction:
            skipped = sample.answers.first_phase.rows - sample.answers.part(Part.VOTES).rows
            unmoved = Lifted(sample.sums, scores, 0 * scores)
            self._add_range(correction, unmoved, LabelSums(skipped), reached, None)
        return correction

    def _with_rest(self, sample: Sampled, reached: Uncertainty, enough: Bools) -> Correction | None:
        """Join the estimate for the records that the labels reach with one for the others."""
        enough = enough & (sample.guesses.weight > 0)
        if not enough.any():
            return None
        weight = np.maximum(self._weight, _TINY)
        part: Floats = np.where(enough, np.minimum(sample.guesses.weight / weight, 1.0), 0.0)
        part[part > 1 - 1e-9] = 1
        every = np.arange(len(part))
        scores = mean_scores(sample.guesses)
        rest = _rest(self._by_scores, reached, part, scores - mean_scores(self._everything))
        rest = _like_reached(reached)[self._is_raw].placed(self._is_raw, rest[every])
        is_split: Bools = (part > 0) & (part < 1) & ~np.isnan(rest.shares[:, 0])
        combined = Uncertainty.of_sums(reached.sums(part) + rest.sums(1 - part))
        shares = part[:, None] * reached.shares + (1 - part[:, None]) * rest.shares
        combined = replace(combined, shares=shares, centre=shares)
        total = combined[is_split].placed(is_split, reached[every])
        return msgspec.structs.replace(
            _none(*scores.shape),
            reached=part,
            mean_scores=scores,
            rest=rest.shares,
            uncertainty=packed(total),
            bounds=np.stack(total.interval(self._confidence), axis=-1),
        )

    def _add_range(
        self,
        correction: Correction,
        moved: Lifted,
        skipped: LabelSums,
        reached: Uncertainty,
        trust: Floats | None,
    ) -> None:
        if skipped.labels.any():
            trust = np.zeros(1) if trust is None else trust
            moves = skip_range(moved, skipped, reached.shares, trust, self._confidence)
            ranges = correction.bounds + np.stack([-moves.down, moves.up], axis=-1)
            assert correction.of_answers is not None
            correction.of_answers[:] = correction.bounds
            correction.skipped[:] = moves.part[:, 0]
            correction.ranges[:] = ranges.clip(0, 1)
            correction.bounds[:] = correction.ranges


def _with_own_lines(sample: Sampled, raw: set[int], least: int) -> tuple[Lifted, dict[int, Floats]]:
    """Calibrate each day of raw scores by its own labels. Otherwise it would spoil the line that
    the calibrated days share."""
    days, sums, _, guesses = sample.by_day
    has_line = np.isin(days, list(raw)) & (sums.labels[:, WHOLE, 0] >= least)
    offset, slope = (x[:, None] * has_line[:, None, None] for x in recalibrated(sums[:, WHOLE]))
    moved = sums.moved([moments.along(offset, slope) for moments in sums.moments])
    each = Guesses.of(guesses)
    added = (offset * each.weight[..., None] + slope * each.scores).sum(axis=0)
    scores = mean_scores(sample.guesses) + added / np.maximum(sample.guesses.weight, _TINY)[:, None]
    lines = np.stack([offset[:, 0], slope[:, 0]], axis=-1)
    return (
        Lifted(LabelSums(moved.rows.sum(axis=0)), scores, 0 * scores),
        dict(zip(days[has_line].tolist(), lines[has_line], strict=True)),
    )


def _like_reached(reached: Uncertainty) -> Uncertainty:
    """Estimate the records that the labels do not reach, where no model says anything of them."""
    moved = _UNSEEN_MOVE**2 * reached.shares * (1 - reached.shares)
    return replace(reached, drift=moved + reached.variance(reached.shares))


def _rest(scored: Uncertainty, reached: Uncertainty, part: Floats, gap: Floats) -> Uncertainty:
    """Estimate the records that the labels do not reach.

    It starts from what the estimate without labels leaves for them, if the reached ones are ``gap``
    from it as their scores are. That estimate's error on the reached ones may or may not have
    lasted, so half is added, with as much doubt. Mean scores understate how far a share differs,
    so what they add is in doubt too.
    """
    other = np.maximum(1 - part, 1e-9)[:, None]
    error = reached.shares - (scored.shares + gap)
    offset = -gap * (1 - other) / other
    shares = np.maximum(scored.shares + offset + error / 2, 0) + _TINY
    shares /= shares.sum(axis=1, keepdims=True)
    return replace(
        scored,
        shares=shares,
        centre=shares,
        records=scored.records * other,
        drift=scored.drift + (error / 2) ** 2 + offset**2,
    )
