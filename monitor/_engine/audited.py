"""``audited``: an estimate that has been corrected with true labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlquantify.audit import Sample, audited
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._engine.estimates import Estimate, Stack
from monitor._engine.evidence import Evidence
from monitor._engine.labels import LabelTallies
from monitor._engine.layout import RECORDS
from monitor._engine.panes import Cells
from monitor._engine.plan import Plan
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
        self._plan, self._labels, self._least_labels = plan, labels, plan.config.audit.min_labels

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
        records, merged = (
            np.where(used, sizes, blend.records),
            own.uncertainty[used].placed(used, before),
        )
        blend = replace(
            Estimate.of(records, merged, self._plan.config.confidence), matched=blend.matched
        )
        return {BLEND: replace(blend, evidence=used * own.evidence), AUDITED: own}

    def _corrected(self, stack: Stack, sizes: Floats, guess: Uncertainty | None) -> Estimate:
        tallies, records = self._plan.row.shared(stack.rows, AUDITED), stack.rows[:, RECORDS]
        scores = tallies.sums / np.maximum(tallies.count, 1e-100)[:, None]
        shares, variance = scores, np.full_like(scores, _UNCORRECTED_ERROR**2)
        systematic = np.zeros_like(scores)
        if guess:
            unsolved = np.isnan(guess.shares)
            shares = np.where(unsolved, shares, guess.shares)
            variance = np.where(unsolved, variance, guess.variance(guess.shares))
            systematic = np.where(unsolved, 0, guess.drift / np.maximum(variance, 1e-30))
        labels, recent = np.empty(len(records)), np.empty(len(records), dtype=bool)
        found = Uncertainty.unknown(*scores.shape)
        at_once = max(_NUMBERS_AT_ONCE // scores.shape[1], 1)
        for closing, place in stack.each():
            assert closing.labels
            rows, spans, now, _ = closing.labels
            counts, weight, time = rows[..., 0], rows[..., 1], rows[..., 3]
            labels[place] = counts[-1].round()
            recent[place] = ((counts > 0.5) & (time >= (now - RECENT_WINDOWS) * weight)).any(axis=0)
            enough = (sizes[place] >= stack.least) & (counts.sum(axis=0) > self._least_labels - 0.5)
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
        if self._plan.config.weight_by:
            for column in (found.own_spread, found.rest_spread, found.records):
                column *= (sizes / np.maximum(records, 1))[:, None]
        estimate = Estimate.of(sizes, found, self._plan.config.confidence)
        return replace(
            estimate, records=labels, evidence=(recent & estimate.solved) * Evidence.LABELS
        )
