"""Fallible reviewers, and answers that are no class. docs/statistics.md states the formulas.

This is sampling in two phases. Fallible reviewers judge a sample of the records, and gold ones
label a sample of that. The verdicts only improve each record's score, so poor ones bias nothing.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from mlquantify.audit._correction import Line, corrected, measured
from mlquantify.audit._reach import strangeness
from mlquantify.audit._sums import LabelSums, Moments, Move
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty

# The odds that a unanimous verdict gives its class: those of a reviewer who errs once in twenty.
_VERDICT_ODDS = 20
# Before gold labels are seen, the trust in that is 1, give or take this.
_TRUST_SPREAD = 0.5
# A verdict can outweigh a score of 0, and a hard prediction is taken to be wrong this often.
_LEAST_SCORE = 1e-4
_WRONG_PREDICTIONS = 0.05
_TINY = 1e-100


def hinted(scores: Floats, votes: Floats) -> Floats:
    """Each record's chance of each class, given its scores and the ``votes`` for each.

    >>> hinted(np.array([[0.95, 0.05]] * 3), np.array([[0, 1], [1, 1], [0, 0]])).round(2)[:, 1]
    array([0.51, 0.05, 0.05])
    """
    voters = votes.sum(axis=1, keepdims=True)
    is_hard = scores.max(axis=1, keepdims=True) >= 1
    floor = np.where(is_hard, _WRONG_PREDICTIONS / scores.shape[1], _LEAST_SCORE)
    logs = np.log(scores + floor) + np.log(_VERDICT_ODDS) * votes / np.maximum(voters, 1)
    return np.where(voters > 0, softmax(logs, axis=1), scores)


class Part(IntEnum):
    """The sets of records in :class:`AnswerSums`. A *lift* is :func:`hinted` less the score."""

    JUDGED = 0
    """Those with a fallible answer. The residuals are the lifts."""
    VOTES = 1
    """Those of them with a vote for a class, and each class's part of the votes for a label."""
    CHECKED = 2
    """As JUDGED, for those of them that have a gold label, by that label's weight."""
    ERRORS = 3
    """Those again, with the lifts for scores, and the gold labels' residuals."""
    UNSURE = 4
    GONE = 5
    """Those that gold reviewers skipped, as in CHECKED."""
    GONE_EARLY = 6
    """Those that were gone before anyone had judged them."""


_BY_FIRST_WEIGHT = [Part.VOTES, Part.JUDGED, Part.GONE_EARLY]


@dataclass(frozen=True, eq=False)
class AnswerSums:
    """A :class:`LabelSums` for each :class:`Part`, side by side in ``rows``, which adds."""

    rows: Floats

    @staticmethod
    def width(n_classes: int) -> int:
        return len(Part) * LabelSums.width(n_classes)

    def __getitem__(self, sets: Any) -> Self:
        return type(self)(self.rows[sets])

    def part(self, part: Part) -> LabelSums:
        size = self.rows.shape[-1] // len(Part)
        return LabelSums(self.rows[..., part * size : (part + 1) * size])

    @property
    def first_phase(self) -> LabelSums:
        """The records that fallible reviewers have answered."""
        return LabelSums(self.part(Part.JUDGED).rows + self.part(Part.GONE_EARLY).rows)

    def expanded(self, first: Floats, gold: Floats) -> Self:
        """A copy with the weights of the fallible answers and of the gold ones multiplied."""
        parts = [self.part(x).expanded(first if x in _BY_FIRST_WEIGHT else gold) for x in Part]
        return type(self)(np.concatenate([part.rows for part in parts], axis=-1))

    def skipped(self) -> LabelSums:
        """The skipped records, with weights on the scale of the gold labels'."""
        checked = self.part(Part.CHECKED).records
        late = self.part(Part.UNSURE).rows + self.part(Part.GONE).rows
        gold = checked + LabelSums(late).records
        rate = np.where(checked > 0, gold / np.maximum(self.part(Part.JUDGED).records, _TINY), 1)
        return LabelSums(late + self.part(Part.GONE_EARLY).expanded(rate[..., 0]).rows)


def fitted_trust(gold: LabelSums, answers: AnswerSums) -> Floats:
    """The part of the lifts that the gold labels bear out, from 0 to 1, for each class."""
    gold_moments = gold.unlabelled
    total = np.maximum(gold_moments.total, _TINY)
    means = Moments.of(gold_moments.rows / total)
    errors = Moments.of(answers.part(Part.ERRORS).unlabelled.rows / total)
    spread = np.maximum(errors.score_square - errors.score**2, 0)
    covariance = errors.product - errors.score * means.residual
    variance = np.maximum(means.residual_square - means.residual**2, means.doubt)
    prior = variance / np.maximum(gold.labels, 1) / _TRUST_SPREAD**2 + 1e-12
    return np.clip((covariance + prior) / (spread + prior), 0, 1)


class Lifted(NamedTuple):
    """What :func:`corrected` takes, once the verdicts have moved the scores."""

    sums: LabelSums
    scores: Floats
    noise: Floats
    """The variance of those mean scores, since only a sample was judged."""


def lifted(gold: LabelSums, answers: AnswerSums, scores: Floats, trust: Floats) -> Lifted:
    """Adds ``trust`` times its lift to each judged record's score."""
    checked = answers.part(Part.CHECKED)
    judged = answers.part(Part.JUDGED)
    moves = [
        Move(
            trust * lifts.residual,
            trust**2 * lifts.residual_square,
            trust * lifts.product,
            trust * errors.product,
        )
        for lifts, errors in zip(checked.moments, answers.part(Part.ERRORS).moments, strict=True)
    ]
    part = trust * checked.once.total / np.maximum(gold.once.total, _TINY)
    means = Moments.of(judged.unlabelled.rows / np.maximum(judged.unlabelled.total, _TINY))
    scatter = np.maximum(means.residual_square - means.residual**2, 0)
    lift, variance = measured(judged, np.zeros_like(scores), Line(np.zeros_like(scatter), scatter))
    return Lifted(gold.moved(moves), scores + part * lift, part**2 * variance)


def is_checked_at_random(answers: AnswerSums) -> bool:
    """Whether, in one set, the records that gold reviewers got have verdicts like the others'."""
    judged = answers.part(Part.JUDGED).once
    sent = LabelSums(
        np.sum([answers.part(x).rows for x in (Part.CHECKED, Part.UNSURE, Part.GONE)], axis=0)
    )
    if not answers.part(Part.CHECKED).labels.item():
        return True
    mean = judged.residual / judged.total
    variances = judged.residual_square / judged.total - mean**2
    effective = (sent.once.total**2 / sent.twice.total).item()
    return strangeness(sent.once.residual / sent.once.total - mean, variances, effective) <= 1


def unchecked(
    votes: LabelSums, scores: Floats, records: Floats, guess: Floats, variance: Floats
) -> Uncertainty:
    """The shares if the ``votes`` were true. Nothing says that they are, so the interval also
    reaches over that of a ``guess`` that was made without them, and has this ``variance``."""
    by_votes = corrected(votes, scores, records)
    reach = np.abs(by_votes.shares - guess) / ndtri(0.975) + np.sqrt(variance)
    return replace(by_votes, drift=np.nan_to_num(reach) ** 2)


class Skipped(NamedTuple):
    part: Floats
    """The part of the traffic that the skipped records stand for."""
    down: Floats
    up: Floats
    """How far a share falls if none of them is of its class, and rises if all are."""


def skip_range(
    answered: Lifted, skipped: LabelSums, shares: Floats, trust: Floats, confidence: float
) -> Skipped:
    """How far the ``skipped`` records could move the shares. An estimate takes them to be like
    answered ones with the same scores, and their part is known only from a sample."""
    skips = skipped.once
    total = np.maximum(skips.total + answered.sums.once.total, _TINY)
    part = skips.total / total
    error = (1 - part) * np.sqrt(np.maximum(skipped.unlabelled.total, 0)) / total
    most = np.minimum(part + ndtri(0.5 + confidence / 2) * error, 1)
    scores = (skips.score + trust * skips.residual) / np.maximum(skips.total, _TINY)
    slope = Line.of(answered.sums.unlabelled, answered.sums.labels).slope
    assumed = shares + (1 + slope) * (scores - answered.scores)
    return Skipped(part, most * np.maximum(assumed, 0), most * np.maximum(1 - assumed, 0))
