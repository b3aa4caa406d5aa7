"""``audited``: a window's estimate, corrected with true labels."""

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
from monitor._data.evidence import Evidence
from monitor._data.rows import WHOLE
from monitor._estimate.estimates import Estimate, Stack
from monitor._estimate.solving import Solution
from monitor._labels.gate import LabelGate
from monitor._labels.sums import are_enough
from monitor._labels.windows import LabelHistory, Unlabelled, WindowLabels
from monitor._model.methods import AUDITED, BLEND
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan

RECENT_WINDOWS = 10
"""Labels of records that are older than this no longer count as evidence."""
_NUMBERS_AT_ONCE = 4096
# Where no method corrects it, the mean score is the estimate, with about this standard error.
_UNCORRECTED_ERROR = 0.15


class WindowCorrection:
    """It comes after every model has had its say, since a label is true under all of them."""

    def __init__(self, plan: Plan, labels: WindowLabels, gate: LabelGate) -> None:
        assert plan.config.audit
        self._plan = plan
        self._labels = labels
        self._gate = gate
        self._least_labels = plan.config.audit.min_labels
        self._has_blend = np.array([BLEND in methods for methods in plan.main.methods])

    def estimates(self, stack: Stack, solution: Solution) -> dict[str, Estimate]:
        """Give ``audited``, and the blend with the labels that look random. The stack must have
        just the latest window."""
        blend = solution.estimates.get(BLEND)
        audited = self._corrected(stack, solution.sizes, blend.uncertainty if blend else None)
        takes_labels = self._has_blend & ~self._labels.randomness.state.biased
        used = audited.solved & self._plan.index.by_row(takes_labels, len(stack.rows))
        if not (blend and used.any()):
            return {AUDITED: audited}
        assert audited.uncertainty
        assert audited.evidence is not None
        before = blend.uncertainty[np.arange(len(used))] if blend.uncertainty else len(used)
        records = np.where(used, solution.sizes, blend.records)
        merged = audited.uncertainty[used].placed(used, before)
        labelled = Estimate.of(records, merged, self._plan.config.confidence)
        blend = replace(
            labelled,
            matched=blend.matched,
            watched=audited.watched,
            evidence=used * audited.evidence,
        )
        return {BLEND: blend, AUDITED: audited}

    def _corrected(self, stack: Stack, sizes: Floats, guess: Uncertainty | None) -> Estimate:
        window, systematic = self._without_labels(stack, guess)
        known = self._labels.history(stack.rows)
        counts = known.sums.labels[..., 0]
        is_recent = known.sums.time >= (known.now - RECENT_WINDOWS) * known.sums.once.total
        verdicts: Floats | float = 0
        if known.answers:
            verdicts = known.answers.part(Part.JUDGED).labels[..., 0].sum(axis=0)
        enough = are_enough(counts.sum(axis=0), verdicts, self._least_labels)
        enough &= sizes >= stack.least
        enough &= ~self._plan.index.by_row(self._gate.is_shut, len(enough))
        merged = Uncertainty.unknown(*window.scores.shape)
        solved = np.flatnonzero(enough)
        at_once = max(_NUMBERS_AT_ONCE // self._plan.index.k, 1)
        for rows in (solved[at : at + at_once] for at in range(0, len(solved), at_once)):
            history = _history(known, window, rows)
            prior = forecast(history, known.now)
            noise = np.broadcast_to(history.noise, history.scores.shape)[-1]
            result = corrected(history.sums[-1], history.scores[-1], sizes[rows], prior, noise)
            if known.answers:
                answers = known.answers[:, rows]
                result = _with_skips(result, known.sums[:, rows], answers, is_recent[:, rows])
            result.placed(rows, merged)
        labels = counts[-1].round()
        has_recent = ((counts > 0.5) & is_recent[..., 0]).any(axis=0)
        is_labelled = has_recent & ~np.isnan(merged.shares[:, 0])
        evidence = np.where(is_labelled, Evidence.LABELS, Evidence.UNCHECKED)
        if known.answers:
            votes = known.answers[-1].part(Part.VOTES)
            if (by_votes := ~enough & (votes.labels[:, 0] > self._least_labels - 0.5)).any():
                labels[by_votes] = votes.labels[by_votes, 0].round()
                evidence[by_votes] = Evidence.UNCORRECTED
                records, scores, shares, variance = (column[by_votes] for column in window)
                votes = _for_all(votes[by_votes], records)
                result = unchecked(votes, scores, sizes[by_votes], shares, variance)
                result.placed(by_votes, merged)
        shown = merged.as_drift(systematic * enough[:, None])
        if stack.is_new and window.records[WHOLE]:
            ((pane, _),) = stack.windows
            self._labels.note(pane, stack.rows, window)
        estimate = Estimate.of(sizes, shown, self._plan.config.confidence)
        return replace(estimate, records=labels, evidence=evidence, watched=merged)

    def _without_labels(self, stack: Stack, guess: Uncertainty | None) -> tuple[Unlabelled, Floats]:
        """The window's estimate before its labels, and the part of its variance that is drift."""
        scores = self._plan.layout.mean(stack.sums, AUDITED)
        shares = scores
        variance = np.full_like(scores, _UNCORRECTED_ERROR**2)
        systematic = np.zeros_like(scores)
        if guess:
            unsolved = np.isnan(guess.shares)
            shares = np.where(unsolved, shares, guess.shares)
            variance = np.where(unsolved, variance, sum(guess.errors))
            systematic = np.where(unsolved, 0, guess.drift / np.maximum(variance, 1e-30))
        return Unlabelled(stack.sums[:, RECORDS, None], scores, shares, variance), systematic


def _history(known: LabelHistory, window: Unlabelled, rows: Ints) -> History:
    """Some rows' past. A stretch that was not solved counts as estimated like the window."""
    sums = known.sums[:, rows]
    noted = Unlabelled(*(column[:, rows] for column in known.unlabelled))
    latest = Unlabelled(*(column[rows] for column in window))
    is_noted = noted.records > 0
    scores = np.where(is_noted, noted.scores, sums.once.score / np.maximum(sums.once.total, 1e-100))
    scores[-1] = latest.scores
    records = np.where(is_noted, noted.records, latest.records * known.spans[:, None, None])
    history = History(
        sums=_for_all(sums, records),
        scores=scores,
        shares=np.where(is_noted, noted.shares, scores + latest.shares - latest.scores),
        variance=np.where(is_noted, noted.variance, latest.variance),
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
    moved = lifted(history.sums, answers, scores, trust)
    return history._replace(sums=moved.sums, scores=moved.scores, noise=moved.noise)


def _with_skips(
    estimate: Uncertainty, sums: LabelSums, answers: AnswerSums, is_recent: Bools
) -> Uncertainty:
    """Widen an estimate, since the recent records that were skipped could be of any class."""
    is_recent = is_recent & (sums.labels > 0.5)
    is_recent[-1] = True
    skipped = AnswerSums((answers.rows * is_recent).sum(axis=0)).skipped().once.total
    part = skipped / np.maximum(skipped + (sums.once.total * is_recent).sum(axis=0), 1e-100)
    return replace(estimate, drift=estimate.drift + (part / ndtri(0.975)) ** 2)


def _expansions(sums: LabelSums, records: Floats) -> Floats:
    return np.maximum(records / np.maximum(sums.records, 1), 1)[..., 0]


def _for_all(sums: LabelSums, records: Floats) -> LabelSums:
    return sums.expanded(_expansions(sums, records))
