"""``audited``: an estimate that has been corrected with true labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlquantify.audit import Sample, audited
from mlquantify.uncertainty import Uncertainty
from monitor._engine.estimates import Estimate, Estimator, Stack
from monitor._engine.labels import LabelTallies
from monitor._engine.panes import Cells
from monitor._engine.plan import Plan

RECENT_WINDOWS = 10
"""Labels of records that are older than this no longer count as evidence."""
_NUMBERS_AT_ONCE = 4096
# Where no method corrects it, the mean score is the estimate, with about this standard error.
_UNCORRECTED_ERROR = 0.15


class Audited(Estimator):
    def __init__(self, key: str, plan: Plan, labels: LabelTallies | None = None) -> None:
        super().__init__(key, plan)
        assert labels
        assert plan.config.audit
        self._labels, self._least_labels = labels, plan.config.audit.min_labels

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        done = (found.by_labels for found in earlier.values() if found.by_labels)
        return next(done, None) or self.correct(stack, None)

    def correct(self, stack: Stack, guess: Uncertainty | None) -> Estimate:
        tallies = self._plan.layout.tallies(stack.rows, self._method)
        records, scores = tallies.count, tallies.sums / np.maximum(tallies.count, 1)[:, None]
        shares, variance = scores, np.full_like(scores, _UNCORRECTED_ERROR**2)
        systematic = np.zeros_like(scores)
        if guess:
            unsolved = np.isnan(guess.shares)
            shares = np.where(unsolved, shares, guess.shares)
            variance = np.where(unsolved, variance, guess.variance(guess.shares))
            systematic = np.where(unsolved, 0, guess.drift / np.maximum(variance, 1e-30))
        labels, recent = np.empty(len(records)), np.empty(len(records), dtype=bool)
        found = Uncertainty(*np.full((8, *scores.shape), np.nan))
        at_once = max(_NUMBERS_AT_ONCE // scores.shape[1], 1)
        for closing, place in stack.each():
            assert closing.labels
            rows, spans, now, _ = closing.labels
            counts, weight, time = rows[..., 0], rows[..., 1], rows[..., 3]
            labels[place] = counts[-1].round()
            recent[place] = ((counts > 0.5) & (time >= (now - RECENT_WINDOWS) * weight)).any(axis=0)
            enough = (records[place] >= self._least) & (
                counts.sum(axis=0) > self._least_labels - 0.5
            )
            solved = np.flatnonzero(enough)
            for part in (solved[at : at + at_once] for at in range(0, len(solved), at_once)):
                own = place.start + part
                given = (x[own] for x in (scores, shares, variance, records, systematic))
                audited(rows[:, part], spans, now, *given).placed(own, found)
            if stack.is_new and records[place.start]:
                noted = Sample.estimate_rows(
                    *(x[place] for x in (scores, shares, variance, records))
                )
                self._labels.note(closing.pane_index, Cells(closing.window.slots, noted))
        estimate = self._with_bounds(labels, records, found)
        return replace(estimate, labelled=recent & estimate.solved)
