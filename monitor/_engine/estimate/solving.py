"""From tallies to estimates: by each model, then for all their records, then with labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import Parts
from monitor._data.batch import SegmentKey
from monitor._engine.correct.audited import Audited
from monitor._engine.correct.labels import LabelTallies
from monitor._engine.estimate.blend import Blend
from monitor._engine.estimate.estimates import (
    Closing,
    Diagnosis,
    Estimate,
    Estimator,
    Stack,
    choose_primary,
    diagnose,
    evidence_from,
)
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import Cells
from monitor._engine.tally.layout import RECORDS
from monitor._model.methods import BLEND
from monitor._model.model import SegmentReference
from monitor._model.precision import stand_in_uncertainty

ESTIMATORS: dict[str, type[Estimator]] = {BLEND: Blend}
"""The methods that need more than one window's tally."""

_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Reading:
    """What one model makes of its own records in some rows."""

    key: str
    plan: Plan
    stretch: slice
    records: Floats
    weight: Floats
    tallies: Floats
    """Its stretch of the rows, at their effective sizes."""
    references: list[SegmentReference | None]
    """Each row's own reference. The list is empty where the model has none."""
    estimates: Mapping[str, Estimate]
    diagnosis: Diagnosis

    @property
    def sizes(self) -> Floats:
        return self.tallies[:, RECORDS]

    def shown(self, rows: slice, with_estimates: bool) -> "Reading":
        own = {k: e.shown(rows) for k, e in self.estimates.items()} if with_estimates else {}
        columns = self.records[rows], self.weight[rows], self.tallies[rows], self.references[rows]
        return Reading(self.key, self.plan, self.stretch, *columns, own, self.diagnosis[rows])


class Solution(NamedTuple):
    readings: list[Reading]
    """Of the models that have records."""
    weight: Floats
    sizes: Floats
    estimates: dict[str, Estimate]
    primary: Ints
    evidence: Ints
    uncertainty: Uncertainty
    watched: Uncertainty


class Solving:
    def __init__(self, plan: Plan, labels: LabelTallies | None) -> None:
        self._plan = plan
        self._stand_in = stand_in_uncertainty(plan.model)
        self._estimators = {
            key: {name: ESTIMATORS.get(name, Estimator)(name, own) for name in own.label_free}
            for key, own in plan.versions.items()
        }
        self._audited = Audited(plan, labels) if labels else None
        self.state = Parts(
            (f"{key}.{name}", estimator.state)
            for key, estimators in self._estimators.items()
            for name, estimator in estimators.items()
            if estimator.state
        )

    def forget(self, slots: list[int]) -> None:
        for estimators in self._estimators.values():
            for estimator in estimators.values():
                estimator.forget(slots)

    def windows(self, closings: list[Closing], keys: list[SegmentKey], is_new: bool) -> Solution:
        rows = np.concatenate([closing.window.rows for closing in closings])
        least = self._plan.config.window.least_records - _ROUNDING
        return self._solve(Stack(closings, rows, {}, least, is_new), keys, self._plan.ranked)

    def aside(self, cells: Cells, keys: list[SegmentKey]) -> Solution:
        """Tallies that are no window: however few, without labels, and learning nothing."""
        stack = Stack([Closing(0, cells, cells, None)], cells.rows, {}, 0.5, False, True)
        return self._solve(stack, keys, self._plan.ranked_without_labels)

    def _solve(self, stack: Stack, keys: list[SegmentKey], ranked: list[str]) -> Solution:
        plan = self._plan
        stretches = list(zip(plan.versions, plan.row.stretches, strict=True))
        used = [(key, at) for key, at in stretches if stack.rows[:, at.start].any()]
        readings = [
            self._read(key, at, stack, keys, len(used) > 1) for key, at in used or stretches[:1]
        ]
        weights = np.array([r.weight for r in readings])
        sizes = np.sum([r.sizes for r in readings], 0)
        estimates = {name: self._combined(name, readings, stack.least) for name in plan.label_free}
        unlabelled = dict(estimates)
        if self._audited and stack.closings[0].labels:
            estimates |= self._audited.estimates(stack, sizes, estimates)
        primary, uncertainty = choose_primary(ranked, estimates, sizes, self._stand_in)
        kinds = np.array([reading.diagnosis.evidence for reading in readings])
        of_busiest = kinds[weights.argmax(axis=0), np.arange(len(sizes))]
        evidence = evidence_from(of_busiest, estimates, primary)
        fitting = [Evidence.SCORES, *([Evidence.UNCHECKED] if plan.config.alerts.catches else [])]
        watched = _unshrunk(uncertainty, estimates, primary, np.isin(evidence, fitting))
        if (is_uncorrected := evidence == Evidence.UNCORRECTED).any():
            instead = Uncertainty.unknown(*watched.shares.shape)
            if all(reading.plan.model.has_reference for reading in readings):
                ranked = plan.ranked_without_labels
                instead = choose_primary(ranked, unlabelled, sizes, self._stand_in)[1]
            watched = instead[is_uncorrected].placed(is_uncorrected, watched[np.arange(len(sizes))])
        return Solution(
            readings, weights.sum(axis=0), sizes, estimates, primary, evidence, uncertainty, watched
        )

    def _read(
        self, key: str, stretch: slice, stack: Stack, keys: list[SegmentKey], is_part: bool
    ) -> Reading:
        """A part counts towards the whole, however few its records are."""
        plan = self._plan.versions[key]
        rows = stack.rows[:, stretch]
        references = list(map(plan.reference_of, keys)) if plan.model.segments else []
        own: dict[SegmentReference, list[int]] = {}
        for row, reference in enumerate(references):
            if reference:
                own.setdefault(reference, []).append(row)
        least = stack.least
        stack = replace(
            stack,
            rows=plan.layout.effective(rows),
            own=own,
            least=0.5 if is_part else stack.least,
        )
        estimates: dict[str, Estimate] = {}
        for name, estimator in self._estimators[key].items():
            estimates[name] = estimator.estimate(stack, estimates)
        for found in estimates.values() if is_part else ():
            if found.residual:
                found.residual.statistic[stack.rows[:, RECORDS] < least] = np.nan
        columns = rows[:, RECORDS], plan.layout.weight(rows), stack.rows, references
        diagnosis = diagnose(estimates, len(rows), plan.model.has_reference)
        return Reading(key, plan, stretch, *columns, estimates, diagnosis)

    def _combined(self, name: str, readings: list[Reading], least: float) -> Estimate:
        """Each model's estimate counts by its part of the traffic."""
        parts = [(r.weight, r.estimates[name]) for r in readings if name in r.estimates]
        if len(readings) == len(parts) == 1:
            return parts[0][1]
        n = len(readings[0].weight)
        k = len(self._plan.model.classes)
        records = sum((found.covered * found.solved for _, found in parts), np.zeros(n))
        solved = records >= least
        if sums := [
            found.uncertainty.sums(weight * solved) for weight, found in parts if found.uncertainty
        ]:
            total = Uncertainty.of_sums(np.sum(sums, axis=0))
            matched = [e.matched.sums(weight * solved) for weight, e in parts if e.matched]
            if matched:  # a row needs every one of its models
                lacking = (
                    np.abs(np.sum(sums, axis=0)[:, :1] - np.sum(matched, axis=0)[:, :1]) > 1e-9
                )
                matched = [part * ~lacking for part in matched]
            return replace(
                Estimate.of(records, total, self._plan.config.confidence),
                matched=Uncertainty.of_sums(np.sum(matched, axis=0)) if matched else None,
            )
        shares = sum(
            (np.nan_to_num(w[:, None] * found.shares) for w, found in parts), np.zeros((n, k))
        )
        shares /= np.where(solved, shares.sum(axis=1), np.nan)[:, None]
        return Estimate(records, records, solved, shares)


def _unshrunk(
    found: Uncertainty, estimates: Mapping[str, Estimate], primary: Ints, fits: Bools
) -> Uncertainty:
    """The blend takes a small move partly for drift, however long it lasts. Where the scores fit,
    `shift` measures it in full, by the correction that the blend builds on."""
    matched = estimates[BLEND].matched if BLEND in estimates else None
    if matched is None:
        return found
    rows = (primary == list(estimates).index(BLEND)) & ~np.isnan(matched.shares[:, 0])
    rows &= fits
    return matched[rows].placed(rows, found[np.arange(len(rows))])
