"""From tallies to estimates: by each model, and then for all their records together."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from mlquantify.solvers import Residual
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import States
from monitor._data.evidence import Evidence
from monitor._data.figures import MethodFigures, VersionFigures
from monitor._data.rows import WHOLE
from monitor._estimate.blend import Blend
from monitor._estimate.diagnosis import Diagnosis, misfit_bar
from monitor._estimate.estimates import Estimate, Estimator, Stack
from monitor._model.methods import BLEND
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan, Version


@dataclass(frozen=True, eq=False)
class VersionPart:
    """What one model makes of its own records in some rows."""

    version: Version
    columns: slice
    """Of its stretch."""
    records: Floats
    weight: Floats
    sums: Floats
    """Its stretch of the rows, at their effective sizes."""
    references: Ints
    """The position of each row's among those of its model."""
    estimates: Mapping[str, MethodFigures]
    """They are kept only where the stream has versions to tell apart."""
    diagnosis: Diagnosis

    @property
    def sizes(self) -> Floats:
        return self.sums[:, RECORDS]

    def __getitem__(self, rows: slice) -> "VersionPart":
        return VersionPart(
            self.version,
            self.columns,
            self.records[rows],
            self.weight[rows],
            self.sums[rows],
            self.references[rows],
            {key: estimate[rows] for key, estimate in self.estimates.items()},
            self.diagnosis[rows],
        )


class Solution(NamedTuple):
    """Every method's estimates of a stack, without labels."""

    parts: list[VersionPart]
    """Of the models that have records."""
    weight: Floats
    sizes: Floats
    """The number of equal records that would be as precise."""
    estimates: dict[str, Estimate]


class Solvers:
    """A stream's estimators, for each of its models."""

    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self._estimators = {
            version: {
                key: Estimator(
                    key, [methods.get(key) for methods in version.methods], plan, version
                )
                for key in version.label_free
                if key != BLEND
            }
            for version in plan.versions
        }
        self._blends = {
            version: Blend(plan, version, states)
            for version in plan.versions
            if BLEND in version.label_free
        }

    def forget(self, rows: Ints) -> None:
        for blend in self._blends.values():
            blend.forget(rows)

    def solve(self, stack: Stack) -> Solution:
        plan = self._plan
        every = list(zip(plan.versions, plan.layout.columns, strict=True))
        used = [(x, columns) for x, columns in every if stack.sums[:, columns.start].any()]
        solved = [self._by_version(*pair, stack, len(used) > 1) for pair in used or every[:1]]
        parts = [part for part, _ in solved]
        estimates = {}
        for key in plan.main.label_free:
            weighted = [(part.weight, each[key]) for part, each in solved if key in each]
            is_alone = len(parts) == len(weighted) == 1
            estimates[key] = weighted[0][1] if is_alone else self._combined(weighted, stack)
        weight = np.sum([part.weight for part in parts], axis=0)
        return Solution(parts, weight, np.sum([part.sizes for part in parts], axis=0), estimates)

    def _by_version(
        self, version: Version, columns: slice, stack: Stack, is_part: bool
    ) -> tuple[VersionPart, dict[str, Estimate]]:
        """Solve one model's records. A part counts towards the whole, however few they are."""
        sums = stack.sums[:, columns]
        references = version.reference_numbers(stack.segments)
        effective = replace(
            stack,
            sums=version.stretch.effective(sums),
            references=references,
            least=0.5 if is_part else stack.least,
        )
        estimates = {key: x.estimate(effective) for key, x in self._estimators[version].items()}
        if version in self._blends:
            estimates[BLEND] = self._blends[version].estimate(effective, estimates)
        for estimate in estimates.values() if is_part else ():
            if estimate.residual:
                estimate.residual.statistic[effective.sums[:, RECORDS] < stack.least] = np.nan
        has_versions = len(self._plan.versions) > 1 or version.name
        part = VersionPart(
            version,
            columns,
            sums[:, RECORDS],
            version.stretch.weight(sums),
            effective.sums,
            references,
            {key: x.shown() for key, x in estimates.items()} if has_versions else {},
            _diagnosis(estimates, version.index.by_row(version.has_reference, len(sums))),
        )
        return part, estimates

    def _combined(self, parts: list[tuple[Floats, Estimate]], stack: Stack) -> Estimate:
        """Average the models' estimates, each by its part of the traffic."""
        n = len(stack.rows)
        records = sum((part.covered * part.solved for _, part in parts), np.zeros(n))
        solved = records >= stack.least
        sums = [part.uncertainty.sums(w * solved) for w, part in parts if part.uncertainty]
        if not sums:
            weighted = (np.nan_to_num(w[:, None] * part.shares) for w, part in parts)
            shares = sum(weighted, np.zeros((n, self._plan.index.k)))
            shares /= np.where(solved, shares.sum(axis=1), np.nan)[:, None]
            return Estimate(records, records, solved, shares)
        total = np.sum(sums, axis=0)
        estimate = Estimate.of(records, Uncertainty.of_sums(total), self._plan.config.confidence)
        if not (each := [part.matched.sums(w * solved) for w, part in parts if part.matched]):
            return estimate
        matched = np.sum(each, axis=0)
        has_every_model = np.abs(total[:, :1] - matched[:, :1]) <= 1e-9
        return replace(estimate, matched=Uncertainty.of_sums(matched * has_every_model))


def _diagnosis(estimates: Mapping[str, Estimate], has_reference: Bools) -> Diagnosis:
    """Take the evidence of the last method that gives any. Later ones build on the earlier."""
    residuals = [x.residual for x in estimates.values() if x.residual]
    kinds = [x.evidence for x in estimates.values() if x.evidence is not None]
    evidence = kinds[-1] if kinds else Evidence.UNCHECKED
    return Diagnosis(
        residuals[0] if residuals else None,
        residuals[-1] if residuals else None,
        np.where(has_reference, evidence, Evidence.UNCORRECTED),
    )


def misfits(
    parts: Sequence[VersionPart], floor: float, peers: Floats
) -> Iterator[tuple[Residual, Floats]]:
    """Each model's residual, with its statistic over the bar for a misfit."""
    for residual in filter(None, (part.diagnosis.residual for part in parts)):
        yield residual, residual.statistic / misfit_bar(residual, floor, peers)


def worst_misfit(parts: Sequence[VersionPart], floor: float, peers: Floats) -> Floats:
    """Each row's misfit score. It is NaN where that cannot be tested."""
    scores = [score for _, score in misfits(parts, floor, peers)]
    return reduce(np.fmax, scores or [np.full(len(peers), np.nan)])


def version_figures(parts: Sequence[VersionPart]) -> list[VersionFigures]:
    """Each model's best estimate, by row. If a version was refitted, its name tells them apart."""
    parts = [part for part in parts if part.estimates]
    if not parts:
        return []
    names = Counter(part.version.name for part in parts)
    records = max(sum(part.records[WHOLE] for part in parts), 1)
    figures = []
    for part in parts:
        name = part.version.name
        if name and names[name] > 1:
            name = f"{name}@{part.version.model.fingerprint}"
        if name or len(parts) > 1:
            traffic = float(part.records[WHOLE] / records)
            figures.append(VersionFigures(name or part.version.key, traffic, _best(part)))
    return figures


def _best(part: VersionPart) -> MethodFigures:
    """For each problem, the best method that has an estimate of its whole stream."""
    problems = part.version.index.problems
    ranked = [part.estimates[key] for key in part.version.ranked_without_labels]
    places = np.argmax([estimate.solved[:problems] for estimate in ranked], axis=0)
    best = MethodFigures.unknown(*ranked[0].shares.shape)
    for problem, place in enumerate(places.tolist()):
        best.take(ranked[place], slice(problem, None, problems))
    if all(ranked[place].bounds is None for place in places):
        return MethodFigures(best.records, best.shares)
    return best
