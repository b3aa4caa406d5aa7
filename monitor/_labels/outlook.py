"""What precision a number of labels will give."""

from dataclasses import dataclass
from functools import lru_cache
from math import inf, isnan
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Floats
from monitor._data.answers import ReviewerFigures
from monitor._data.evidence import Evidence
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._labels import gold
from monitor._labels.sample import even_part
from monitor._model.model import Model
from monitor._model.precision import ScoreCurves
from monitor._plan.plan import Plan

_LEAST_CHECKED = 10
"""An error rate counts as measured once this many verdicts of its class have been checked."""
_LEAST_RATE = 0.005


class ErrorRates(NamedTuple):
    """Of fallible reviewers, on the records of a class and on the others."""

    of_class: float
    of_others: float


USUAL_ERRORS = ErrorRates(0.15, 0.15)


@dataclass(frozen=True, eq=False)
class Precision:
    """Of one class's share."""

    model: Model
    c: int
    share: float
    curves: ScoreCurves
    even: float
    z: float

    @classmethod
    def of(cls, plan: Plan, mix: Floats, position: int | None = None) -> Self:
        """Of the class at a position among the stream's, or else of the rarest of any problem."""
        mixes = plan.index.chances(mix)
        problem, c = divmod(int(mixes.argmin()), plan.index.k)
        if position is not None:
            problem = position if plan.index.is_multi_label else 0
            c = 1 if plan.index.is_multi_label else position
        model = plan.model.problems[problem]
        rounded = tuple(float(f"{share:.2g}") for share in mixes[problem])
        return cls(
            model=model,
            c=c,
            share=float(mixes[problem, c]),
            curves=_curves(model, rounded, c),
            even=even_part(mixes[problem]),
            z=float(ndtri(0.5 + plan.config.confidence / 2)),
        )

    @property
    def name(self) -> str:
        return self.model.classes[self.c]

    def reach(self, labels: float) -> float:
        """Half the width of the interval from this many gold labels."""
        return float(self.z * np.sqrt(self.curves.label_variance(self.even) / labels))

    def reach_with_verdicts(self, verdicts: float, labels: float, errors: ErrorRates) -> float:
        """The same where they check verdicts, which are ``inf`` if every record has one."""
        after, settled = self.curves.judged(*errors)
        variance = after.label_variance(gold.EVEN_PART) / labels
        if verdicts < inf:
            variance += self.curves.label_variance(self.even, settled) / verdicts
        return float(self.z * np.sqrt(variance))

    def measured(self, reviewers: list[ReviewerFigures]) -> ErrorRates | None:
        """The fallible reviewers' rates, by how many verdicts each has had checked."""
        others = [name for name in self.model.classes if name != self.name]
        rates = []
        for names in ([self.name], others):
            pairs = [(x, name) for x in reviewers for name in names if name in x.checked]
            counts = [x.checked[name] for x, name in pairs]
            if sum(counts) < _LEAST_CHECKED:
                return None
            rate = np.average([x.error_rates[name][0] for x, name in pairs], weights=counts)
            rates.append(float(np.clip(rate, _LEAST_RATE, 1 - _LEAST_RATE)))
        return ErrorRates(*rates)


@lru_cache(maxsize=64)
def _curves(model: Model, mix: tuple[float, ...], c: int) -> ScoreCurves:
    return ScoreCurves.of(model, np.array(mix) / sum(mix), c)


class Widths(NamedTuple):
    """Of a class's interval in a period. Either is None where it is not known."""

    name: str
    now: float | None = None
    when_done: float | None = None
    is_at_most: bool = False
    """Whether that takes the scores to be of no help, for want of a model."""


def widths(
    plan: Plan, period: Figures, listed: int, is_gold: bool, reviewers: list[ReviewerFigures]
) -> Widths:
    """The widest interval's width, and what it should be once ``listed`` more records have answers.

    Of several labels, it is that of ``__any__``.

    A width that rests on labels is scaled, but for the part that skipped records have added.
    """
    facts = period.period
    assert facts
    shares, lower, upper, _ = period.headline(WHOLE)
    mix = np.where(np.isnan(shares), plan.model.mix, shares).clip(1e-4, 1 - 1e-4)
    c = 0 if plan.index.is_multi_label else _widest(mix, upper - lower)
    name = period.classes[c]
    precision = Precision.of(plan, mix, c)
    evidence = (
        period.evidence[WHOLE] if period.label_evidence is None else period.label_evidence[WHOLE, c]
    )
    width = float(upper[c] - lower[c])
    now = None if isnan(width) or evidence == Evidence.UNCORRECTED else width
    labels = float(facts.labels[WHOLE])
    verdicts = 0 if facts.judged is None else float(facts.judged[WHOLE, 0])
    errors = precision.measured(reviewers) or USUAL_ERRORS

    def expected(more: int) -> float:
        gold_labels = labels + more * is_gold
        if is_gold and not verdicts:
            return 2 * precision.reach(gold_labels)
        judged = max(verdicts + more * (not is_gold), gold_labels)
        return 2 * precision.reach_with_verdicts(judged, gold_labels, errors)

    least = plan.config.audit.min_labels if plan.config.audit else inf
    if now is not None and evidence == Evidence.LABELS and labels:
        allowance = facts.labelling.allowance[WHOLE, 0, precision.c] if facts.labelling else 0
        fixed = float(np.abs(allowance).sum())
        return Widths(name, now, fixed + (now - fixed) * expected(listed) / expected(0))
    are_enough = labels + listed * is_gold >= (least / 2 if verdicts else least)
    when_done = min(expected(listed), 1.0) if are_enough else None
    return Widths(name, now, when_done, not precision.model.has_reference)


def _widest(mix: Floats, widths: Floats) -> int:
    """Without intervals, it is the class nearest to a half. Of two, the last speaks for both."""
    if len(mix) == 2:
        return 1
    return int((mix * (1 - mix) if np.isnan(widths).any() else widths).argmax())
