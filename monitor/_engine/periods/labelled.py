"""A period's figure from its labels. docs/periods.md states the formula."""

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
from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty
from monitor._engine.correct.sums import are_enough
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.periods.days import Counts, Days, Guesses
from monitor._engine.periods.sampled import DaySums, Sampled, is_strange, mean_scores, sampled
from monitor._engine.periods.scored import Scored
from monitor._engine.tally.cells import WHOLE

_TINY = 1e-100
_UNSEEN_MOVE = 0.15
"""Without a model, records that labels do not reach may be this many standard deviations off."""


class Labelled(msgspec.Struct, frozen=True):
    """Arrays have a row for each of the period's slots. They are absent if no row used labels."""

    labels: Floats
    chosen: Floats
    is_biased: bool = False
    used: "Used | None" = None
    answers: "Answers | None" = None
    unchecked: "Used | None" = None
    """From the fallible answers alone, for the rows that have too few gold labels."""


class Answers(msgspec.Struct, frozen=True):
    """Counts of records."""

    judged: Floats
    judged_unsure: Floats
    unsure: Floats
    gone: Floats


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
    first_expansions: dict[int, float] = {}
    trust: Floats | None = None
    lines: dict[int, Floats] = {}
    """For each day of raw scores, the offset and the slope of what was added to them."""
    skipped: Floats | None = None
    ranges: Floats | None = None
    """The part of the traffic that skipped records stand for, and the bounds whatever they are."""
    uncertainty: Floats | None = None
    """The fields of the figure's, stacked."""
    quality: Floats | None = None
    """Those of a ``Quality``, with ``missed`` as a count."""


def labelled(days: Days, span: range, found: Scored, least: int, confidence: float) -> Labelled:
    given = DaySums.of(days, span, found.slots, found.uncertainty.shape[2])
    everything = Guesses.of(given.guesses.sum(axis=0))
    result = Labelled(given.sums.labels[..., 0].sum(axis=0), everything.chosen)
    solver = _Solver(found, everything, least, confidence)
    verdicts = given.answers.part(Part.JUDGED).labels[:, WHOLE].sum() if given.answers else 0
    if are_enough(result.labels[WHOLE], verdicts, least):
        in_reach = given.in_reach(days, span, least)
        sample = sampled(in_reach, least)
        if is_strange(sample) or (
            sample.answers and not is_checked_at_random(sample.answers[WHOLE])
        ):
            result = msgspec.structs.replace(result, is_biased=True)
        else:
            used = solver.checked(sample, days.raw)
            # A state of version 2 kept no predictions beside its scores.
            if used and Guesses.of(sample.by_day.guesses[:, WHOLE]).predicted.any(axis=1).all():
                outcomes = sampled(in_reach.of_outcomes(days, found.slots), least)
                used = msgspec.structs.replace(
                    used, quality=solver.quality(outcomes, sample.guesses, days.raw, used)
                )
            result = msgspec.structs.replace(result, used=used)
    if not given.answers:
        return result
    counts = {part: given.answers.part(part).labels[..., 0].sum(axis=0) for part in Part}
    gone = counts[Part.GONE] + counts[Part.GONE_EARLY]
    voteless = counts[Part.JUDGED] - counts[Part.VOTES]
    answers = Answers(counts[Part.JUDGED], voteless, counts[Part.UNSURE], gone)
    result = msgspec.structs.replace(result, answers=answers)
    if counts[Part.VOTES][WHOLE] < least or (result.used and result.used.reached.all()):
        return result
    votes = sampled(given._replace(sums=given.answers.part(Part.VOTES)), least)
    return msgspec.structs.replace(result, unchecked=solver.unchecked(votes))


class _Corrected(NamedTuple):
    uncertainty: Uncertainty
    moved: Lifted
    lines: dict[int, Floats]


class _Solver(NamedTuple):
    scored: Scored
    everything: Guesses
    least: int
    confidence: float

    def _corrected(self, sample: Sampled, raw: frozenset[int], trust: Floats | None) -> _Corrected:
        scores = mean_scores(sample.guesses)
        found = Lifted(sample.sums, scores, 0 * scores)
        lines: dict[int, Floats] = {}
        if sample.answers and trust is not None:
            found = lifted(sample.sums, sample.answers, scores, trust)
        elif raw & sample.expansions.keys():
            found, lines = _with_own_lines(sample, raw, self.least)
        records = np.maximum(sample.guesses.records, 1)
        own = corrected(found.sums, found.scores, records, noise=found.noise)
        return _Corrected(own, found, lines)

    def quality(
        self, outcomes: Sampled, guesses: Guesses, raw: frozenset[int], used: Used
    ) -> Floats:
        """A class's two outcomes share its trust in the verdicts."""
        trust = None if used.trust is None else np.tile(used.trust, 2)
        predicted = guesses.predicted / np.maximum(guesses.weight, _TINY)[:, None]
        found = quality(
            self._corrected(outcomes, raw, trust).uncertainty, predicted, self.confidence
        )
        return np.stack(found._replace(missed=found.missed * guesses.weight[:, None, None]))

    def checked(self, sample: Sampled, raw: frozenset[int]) -> Used | None:
        trust = None
        if sample.answers and sample.answers.part(Part.CHECKED).labels.any():
            trust = fitted_trust(sample.sums, sample.answers)
        own, found, lines = self._corrected(sample, raw, trust)
        verdicts = sample.answers.part(Part.JUDGED).labels[:, 0] if sample.answers else 0
        enough = are_enough(sample.sums.labels[:, 0], verdicts, self.least)
        if not (used := self._with_rest(sample, own, enough)):
            return None
        if lines:
            used = msgspec.structs.replace(used, lines=lines, mean_scores=found.scores)
        if trust is not None:
            used = msgspec.structs.replace(
                used, trust=trust, first_expansions=sample.first_expansions
            )
        if sample.answers is None:
            return used
        return self._with_range(used, found, sample.answers.skipped(), own)

    def unchecked(self, sample: Sampled) -> Used | None:
        assert sample.answers
        scores = mean_scores(sample.guesses)
        guess = Uncertainty(*self.scored.uncertainty)
        records = np.maximum(sample.guesses.records, 1)
        own = unchecked(sample.sums, scores, records, guess.shares, np.sum(guess.errors, axis=0))
        used = self._with_rest(sample, own, sample.sums.labels[:, 0] >= self.least)
        found = Lifted(sample.sums, scores, 0 * scores)
        skipped = sample.answers.first_phase.rows - sample.answers.part(Part.VOTES).rows
        return used and self._with_range(used, found, LabelSums(skipped), own)

    def _with_rest(self, sample: Sampled, own: Uncertainty, enough: Bools) -> Used | None:
        enough = enough & (sample.guesses.weight > 0)
        if not enough.any():
            return None
        weight = np.maximum(Counts(*self.scored.counts.T).weight, _TINY)
        part: Floats = np.where(enough, np.minimum(sample.guesses.weight / weight, 1.0), 0.0)
        part[part > 1 - 1e-9] = 1
        scores = mean_scores(sample.guesses)
        scored = Uncertainty(*self.scored.uncertainty)
        rest = _rest(scored, own, part, scores - mean_scores(self.everything))
        is_raw = self.scored.evidence == Evidence.UNCORRECTED
        rest = _like_reached(own)[is_raw].placed(is_raw, rest[np.arange(len(part))])
        is_split: Bools = (part > 0) & (part < 1) & ~np.isnan(rest.shares[:, 0])
        combined = Uncertainty.of_sums(own.sums(part) + rest.sums(1 - part))
        shares = part[:, None] * own.shares + (1 - part[:, None]) * rest.shares
        combined = replace(combined, shares=shares, centre=shares)
        total = combined[is_split].placed(is_split, own[np.arange(len(part))])
        bounds = np.stack(total.interval(self.confidence), axis=-1)
        return Used(
            part,
            scores,
            rest.shares,
            total.shares,
            bounds,
            sample.expansions,
            uncertainty=np.stack(list(vars(total).values())),
        )

    def _with_range(self, used: Used, found: Lifted, skipped: LabelSums, own: Uncertainty) -> Used:
        if not skipped.labels.any():
            return used
        trust = np.zeros(1) if used.trust is None else used.trust
        moves = skip_range(found, skipped, own.shares, trust, self.confidence)
        ranges = used.bounds + np.stack([-moves.down, moves.up], axis=-1)
        return msgspec.structs.replace(used, skipped=moves.part[:, 0], ranges=ranges.clip(0, 1))


def _with_own_lines(
    sample: Sampled, raw: frozenset[int], least: int
) -> tuple[Lifted, dict[int, Floats]]:
    """Raw scores would spoil the line that the calibrated days share, so each such day's own labels
    calibrate it first."""
    days, sums, _, guesses = sample.by_day
    is_own = np.isin(days, list(raw)) & (sums.labels[:, WHOLE, 0] >= least)
    offset, slope = (x[:, None] * is_own[:, None, None] for x in recalibrated(sums[:, WHOLE]))
    moved = sums.moved([moments.along(offset, slope) for moments in sums.moments])
    each = Guesses.of(guesses)
    added = (offset * each.weight[..., None] + slope * each.scores).sum(axis=0)
    scores = mean_scores(sample.guesses) + added / np.maximum(sample.guesses.weight, _TINY)[:, None]
    lines = np.stack([offset[:, 0], slope[:, 0]], axis=-1)
    return (
        Lifted(LabelSums(moved.rows.sum(axis=0)), scores, 0 * scores),
        dict(zip(days[is_own].tolist(), lines[is_own], strict=True)),
    )


def _like_reached(own: Uncertainty) -> Uncertainty:
    """For the records that the labels do not reach, where no model says anything of them."""
    moved = _UNSEEN_MOVE**2 * own.shares * (1 - own.shares)
    return replace(own, drift=moved + own.variance(own.shares))


def _rest(scored: Uncertainty, own: Uncertainty, part: Floats, gap: Floats) -> Uncertainty:
    """For the records that the labels do not reach. It starts from what the estimate without labels
    leaves for them, if the reached ones are ``gap`` from it as their scores are. That estimate's
    error on the reached ones may or may not have lasted, so half is added, with as much doubt.
    Mean scores understate how far a share differs, so what they add is in doubt too.
    """
    other = np.maximum(1 - part, 1e-9)[:, None]
    error = own.shares - (scored.shares + gap)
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
