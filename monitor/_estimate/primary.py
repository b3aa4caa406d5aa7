"""Chooses each row's primary method, and says what its estimate rests on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.evidence import Evidence
from monitor._data.figures import NO_METHOD
from monitor._estimate.estimates import Estimate
from monitor._estimate.solving import Solution
from monitor._model.methods import BLEND
from monitor._model.precision import stand_in_uncertainty
from monitor._plan.plan import Plan

_CONTRADICTS = 2.0
"""Standard errors of the estimate with labels, between it and the one without."""


class Primary(NamedTuple):
    methods: Ints
    """Each row's, as a position among the estimates."""
    evidence: Ints
    uncertainty: Uncertainty
    watched: Uncertainty
    """What `shift` tests: the same, but with small moves taken in full where the scores fit, and
    without unchecked verdicts. It is NaN for raw scores."""
    by_mix: Uncertainty
    """What the scores mean if only the mix has changed, however weak they are. It is NaN where they
    have drifted, or where labels contradict them."""
    unlabelled: Uncertainty | None = None
    """Where a row rests on labels that agree with its scores: what `shift` tests without them."""


class PrimaryChooser:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._index = plan.index
        self._stand_in = Uncertainty.joined(list(map(stand_in_uncertainty, plan.model.problems)))

    def choose(
        self, solution: Solution, estimates: Mapping[str, Estimate], ranked: list[str]
    ) -> Primary:
        """``estimates`` are the solution's, with any that labels have corrected."""
        plan = self._plan
        n = len(solution.sizes)
        methods, uncertainty = self._first_that_covers(ranked, estimates, solution.sizes)
        kinds = np.array([part.diagnosis.evidence for part in solution.parts])
        busiest = np.argmax([part.weight for part in solution.parts], axis=0)
        evidence = _evidence(kinds[busiest, np.arange(n)], estimates, methods)
        is_trusted = self._index.by_row(plan.catches, n) & (evidence == Evidence.UNCHECKED)
        fits = is_trusted | (evidence == Evidence.SCORES)
        watched = _unshrunk(uncertainty, estimates, methods, fits)
        for method, estimate in enumerate(estimates.values()):
            if (
                estimate.watched
                and (rows := (methods == method) & (evidence == Evidence.LABELS)).any()
            ):
                watched = estimate.watched[rows].placed(rows, watched[np.arange(n)])
        if (is_uncorrected := evidence == Evidence.UNCORRECTED).any():
            unlabelled = self.without_labels(solution)
            has_reference = np.all([part.version.has_reference for part in solution.parts], axis=0)
            rows = is_uncorrected & self._index.by_row(has_reference, n)
            instead = unlabelled[rows].placed(rows, n)
            watched = instead[is_uncorrected].placed(is_uncorrected, watched[np.arange(n)])
        may_fit = (evidence == Evidence.SCORES) | (evidence == Evidence.UNCHECKED)
        by_mix = _unshrunk(uncertainty, estimates, methods, may_fit)[may_fit].placed(may_fit, n)
        chosen = Primary(methods, evidence, uncertainty, watched, by_mix)
        return self._with_scores(solution, chosen) if Evidence.LABELS in evidence else chosen

    def _with_scores(self, solution: Solution, labelled: Primary) -> Primary:
        """A few labels are noisy. They must not hide a move that the scores show, and that they
        do not contradict."""
        n = len(solution.sizes)
        plain = self.choose(solution, solution.estimates, self._plan.main.ranked_without_labels)
        gaps = plain.uncertainty.shares - labelled.uncertainty.shares
        agrees = (gaps**2 <= _CONTRADICTS**2 * sum(labelled.uncertainty.errors)).all(axis=1)
        has_reference = np.all([part.version.has_reference for part in solution.parts], axis=0)
        rows = (
            agrees & (labelled.evidence == Evidence.LABELS) & self._index.by_row(has_reference, n)
        )
        return labelled._replace(
            by_mix=plain.by_mix[rows].placed(rows, labelled.by_mix[np.arange(n)]),
            unlabelled=plain.watched[rows].placed(rows, n),
        )

    def without_labels(self, solution: Solution) -> Uncertainty:
        ranked = self._plan.main.ranked_without_labels
        return self._first_that_covers(ranked, solution.estimates, solution.sizes)[1]

    def _first_that_covers(
        self, ranked: list[str], estimates: Mapping[str, Estimate], records: Floats
    ) -> tuple[Ints, Uncertainty]:
        """For each row, the first method that covers half of its records, and that method's
        uncertainty. One that has none borrows a typical one."""
        n = len(records)
        methods = np.full(n, NO_METHOD)
        merged = None
        for key in ranked:
            estimate = estimates[key]
            fits = estimate.solved & (2 * estimate.covered >= records) & (methods == NO_METHOD)
            if not fits.any():
                continue
            methods[fits] = list(estimates).index(key)
            uncertainty = estimate.uncertainty
            if uncertainty is None:
                typical = self._stand_in[np.arange(n) % self._index.problems]
                counts = typical.records * estimate.records[:, None]
                shares = estimate.shares
                uncertainty = replace(typical, shares=shares, centre=shares, records=counts)
            if fits.all():
                return methods, uncertainty
            merged = uncertainty[fits].placed(fits, merged or n)
        return methods, merged or Uncertainty.unknown(n, self._index.k)


def _evidence(of_scores: Ints, estimates: Mapping[str, Estimate], methods: Ints) -> Ints:
    """That of the scores, unless the primary method rests on labels or verdicts."""
    evidence = of_scores
    for i, estimate in enumerate(estimates.values()):
        if (kinds := estimate.evidence) is not None:
            is_answered = (kinds == Evidence.LABELS) | (kinds == Evidence.UNCORRECTED)
            evidence = np.where(is_answered & (methods == i), kinds, evidence)
    return np.where(methods == NO_METHOD, Evidence.UNCHECKED, evidence)


def _unshrunk(
    primary: Uncertainty, estimates: Mapping[str, Estimate], methods: Ints, fits: Bools
) -> Uncertainty:
    """Take a small move in full where the scores fit, by the correction that the blend builds on.
    The blend itself takes it partly for drift, however long it lasts."""
    matched = estimates[BLEND].matched if BLEND in estimates else None
    if matched is None:
        return primary
    rows = fits & (methods == list(estimates).index(BLEND)) & ~np.isnan(matched.shares[:, 0])
    return matched[rows].placed(rows, primary[np.arange(len(rows))])
