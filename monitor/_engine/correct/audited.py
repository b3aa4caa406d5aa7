"""``audited``: an estimate that has been corrected with true labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mlquantify.audit import (
    AnswerSums,
    History,
    LabelSums,
    Part,
    corrected,
    fitted_trust,
    forecast,
    lifted,
    unchecked,
)
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.correct.labels import LabelHistory, LabelTallies, Noted
from monitor._engine.correct.sums import are_enough
from monitor._engine.estimate.estimates import Estimate, Stack
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.plan import Plan
from monitor._engine.tally.layout import RECORDS
from monitor._model.methods import AUDITED, BLEND

RECENT_WINDOWS = 10
"""Labels of records that are older than this no longer count as evidence."""
_NUMBERS_AT_ONCE = 4096
# Where no method corrects it, the mean score is the estimate, with about this standard error.
_UNCORRECTED_ERROR = 0.15


class Audited:
    """It comes after every model has had its say, since a label is true under all of them."""

    def __init__(self, plan: Plan, labels: LabelTallies) -> None:
        assert plan.config.audit
        self._plan = plan
        self._labels = labels
        self._least_labels = plan.config.audit.min_labels

    def estimates(
        self, stack: Stack, sizes: Floats, earlier: Mapping[str, Estimate]
    ) -> dict[str, Estimate]:
        """Its own, and the blend's with the labels that look random. ``sizes`` are effective."""
        blend = earlier.get(BLEND)
        own = self._corrected(stack, sizes, blend.uncertainty if blend else None)
        used = own.solved.copy()
        for closing, place in stack.each():
            used[place] &= not (closing.labels and closing.labels.biased)
        if not (blend and used.any()):
            return {AUDITED: own}
        assert own.uncertainty
        assert own.evidence is not None
        before = blend.uncertainty[np.arange(len(used))] if blend.uncertainty else len(used)
        records = np.where(used, sizes, blend.records)
        merged = own.uncertainty[used].placed(used, before)
        blend = replace(
            Estimate.of(records, merged, self._plan.config.confidence), matched=blend.matched
        )
        return {BLEND: replace(blend, evidence=used * own.evidence), AUDITED: own}

    def _corrected(self, stack: Stack, sizes: Floats, guess: Uncertainty | None) -> Estimate:
        scores = self._plan.row.mean(stack.rows, AUDITED)
        shares = scores
        variance = np.full_like(scores, _UNCORRECTED_ERROR**2)
        systematic = np.zeros_like(scores)
        if guess:
            unsolved = np.isnan(guess.shares)
            shares = np.where(unsolved, shares, guess.shares)
            variance = np.where(unsolved, variance, sum(guess.errors))
            systematic = np.where(unsolved, 0, guess.drift / np.maximum(variance, 1e-30))
        estimated = Noted(stack.rows[:, RECORDS, None], scores, shares, variance)
        labels = np.empty(len(scores))
        is_recent = np.empty(len(scores), dtype=bool)
        is_unchecked = np.zeros(len(scores), dtype=bool)
        found = Uncertainty.unknown(*scores.shape)
        at_once = max(_NUMBERS_AT_ONCE // scores.shape[1], 1)
        for closing, place in stack.each():
            known = closing.labels
            assert known
            own = Noted(*(column[place] for column in estimated))
            counts = known.sums.labels[..., 0]
            labels[place] = counts[-1].round()
            is_new = known.sums.time >= (known.now - RECENT_WINDOWS) * known.sums.once.total
            is_recent[place] = ((counts > 0.5) & is_new[..., 0]).any(axis=0)
            verdicts: Floats | float = 0
            if known.answers:
                verdicts = known.answers.part(Part.JUDGED).labels[..., 0].sum(axis=0)
            enough = are_enough(counts.sum(axis=0), verdicts, self._least_labels)
            enough &= sizes[place] >= stack.least
            solved = np.flatnonzero(enough)
            for part in (solved[at : at + at_once] for at in range(0, len(solved), at_once)):
                rows = place.start + part
                history = _history(known, own, part)
                prior = forecast(history, known.now)
                noise = np.broadcast_to(history.noise, history.scores.shape)[-1]
                result = corrected(history.sums[-1], history.scores[-1], sizes[rows], prior, noise)
                result = result.as_drift(systematic[rows])
                if known.answers:
                    result = _with_skips(
                        result, known.sums[:, part], known.answers[:, part], is_new[:, part]
                    )
                result.placed(rows, found)
            if known.answers:
                votes = known.answers[-1].part(Part.VOTES)
                is_own = ~enough & (votes.labels[:, 0] > self._least_labels - 0.5)
                is_unchecked[place] = is_own
                if is_own.any():
                    rows = place.start + np.flatnonzero(is_own)
                    labels[rows] = votes.labels[is_own, 0].round()
                    votes = _for_all(votes[is_own], own.records[is_own])
                    rough = (shares[rows], variance[rows])
                    unchecked(votes, scores[rows], sizes[rows], *rough).placed(rows, found)
            if stack.is_new and own.records[0]:
                self._labels.note(closing.pane_index, closing.window.slots, own)
        estimate = Estimate.of(sizes, found, self._plan.config.confidence)
        evidence = np.where(is_recent & estimate.solved, Evidence.LABELS, Evidence.UNCHECKED)
        evidence[is_unchecked] = Evidence.UNCORRECTED
        return replace(estimate, records=labels, evidence=evidence)


def _history(known: LabelHistory, window: Noted, rows: Ints) -> History:
    """A stretch that was not solved is taken to have been estimated as the window is."""
    sums = known.sums[:, rows]
    noted = Noted(*(column[:, rows] for column in known.noted))
    own = Noted(*(column[rows] for column in window))
    is_noted = noted.records > 0
    scores = np.where(is_noted, noted.scores, sums.once.score / np.maximum(sums.once.total, 1e-100))
    scores[-1] = own.scores
    records = np.where(is_noted, noted.records, own.records * known.spans[:, None, None])
    history = History(
        sums=_for_all(sums, records),
        scores=scores,
        shares=np.where(is_noted, noted.shares, scores + own.shares - own.scores),
        variance=np.where(is_noted, noted.variance, own.variance),
        spans=known.spans,
    )
    if not known.answers:
        return history
    answers = known.answers[:, rows]
    answers = answers.expanded(
        _expansions(answers.first_phase, records), _expansions(sums, records)
    )
    trust = fitted_trust(
        LabelSums(history.sums.rows.sum(axis=0)), AnswerSums(answers.rows.sum(axis=0))
    )
    found = lifted(history.sums, answers, scores, trust)
    return history._replace(sums=found.sums, scores=found.scores, noise=found.noise)


def _with_skips(
    found: Uncertainty, sums: LabelSums, answers: AnswerSums, is_new: Bools
) -> Uncertainty:
    """The part of the recent records that was skipped could be of any class."""
    is_new = is_new & (sums.labels > 0.5)
    is_new[-1] = True
    skipped = AnswerSums((answers.rows * is_new).sum(axis=0)).skipped().once.total
    part = skipped / np.maximum(skipped + (sums.once.total * is_new).sum(axis=0), 1e-100)
    return replace(found, drift=found.drift + (part / ndtri(0.975)) ** 2)


def _expansions(sums: LabelSums, records: Floats) -> Floats:
    return np.maximum(records / np.maximum(sums.records, 1), 1)[..., 0]


def _for_all(sums: LabelSums, records: Floats) -> LabelSums:
    return sums.expanded(_expansions(sums, records))
