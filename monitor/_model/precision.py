"""What precision a model will give."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import BlendSolver, LinearSolver, PastDrift, WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._model.methods import BLEND, RECIPES
from monitor._model.model import Method, Model, SegmentReference

_USELESS = 0.04
"""Scores that explain less of a label's variance than this, at an even mix, say next to nothing.
That is an AUC of about 0.6."""
TOO_WEAK = (
    "the classifier is too weak to be of use: its scores say next to nothing of the true class. "
    "Estimates will stay near the reference's mix whatever happens, and no larger window or "
    "reference changes that. Use a better classifier, or go by labels alone, with `audit`."
)


def blend_solver(
    model: Model, key: str, reference: SegmentReference, is_part: bool = False
) -> BlendSolver:
    """The one that builds on a method. ``is_part`` is for segments on the pooled reference."""
    past = reference.past_drift.get(key, PastDrift())
    # How the truth followed the scores over time says nothing of how segments differ.
    past = replace(past, slope=1.0) if is_part else past
    matcher: Any = reference.solvers[key]
    raw_scores = model.methods[key].representation.raw_scores
    return BlendSolver(matcher, reference.known_mix.shares, past, raw_scores)


def _matcher_of(model: Model) -> str | None:
    return next((key for key in RECIPES[BLEND].builds_on if key in model.methods), None)


def strength(model: Model) -> float | None:
    """The part of a label's variance that the scores explain, at an even mix and beyond chance."""
    if (key := _matcher_of(model)) is None:
        return None
    moments = blend_solver(model, key, model.pooled).matcher.moments
    k, width = moments.means.shape
    by_chance = width * np.mean(1 / moments.counts) / k
    return float(moments.strength - by_chance)


def is_too_weak(model: Model) -> bool:
    explained = strength(model)
    return explained is not None and explained < _USELESS


def typical_blend(model: Model, records: float, mix: Floats | None = None) -> Uncertainty | None:
    """The blend's uncertainty in a typical window of a typical stream, if the model has it."""
    if (key := _matcher_of(model)) is None:
        return None
    solver = blend_solver(model, key, model.pooled)
    return replace(solver, mix=model.mix if mix is None else mix).typical(records)


def half_widths(uncertainty: Uncertainty, confidence: float = 0.95) -> Floats:
    lower, upper = uncertainty.interval(confidence)
    return (upper - lower)[0] / 2


def expected_uncertainty(method: Method, mix: Floats, records: float) -> Uncertainty | None:
    """The uncertainty of a typical window with this mix, if the method has intervals."""
    if not isinstance(method.solver, LinearSolver | WeightedSolver):
        return None
    typical = Tally([records * mix @ method.solver.moments.means], [records])
    return method.solver.uncertainty(typical)


def stand_in_uncertainty(
    model: Model, records: float = 1, mix: Floats | None = None
) -> Uncertainty:
    """An uncertainty for a method that has none of its own: GACC's, or else a plain count's."""
    mix = model.mix if mix is None else mix
    gacc = model.methods.get("gacc")
    if gacc and (uncertainty := expected_uncertainty(gacc, mix, records)):
        return uncertainty
    mix = mix[None]
    zeros = np.zeros((1, len(model.classes)))
    return Uncertainty(mix, mix, zeros + 0.25, zeros + 0.25, zeros, zeros, zeros + records, zeros)


@dataclass(frozen=True, eq=False)
class ScoreCurves:
    """Two normal curves that stand in for a model's scores, of which it keeps no records. They are
    as far apart as its classes. Without a model, the scores are taken to say nothing."""

    density: Floats
    chance: Floats
    """The chance of the class, at each point."""

    @classmethod
    def of(cls, model: Model, mix: Floats, c: int) -> Self:
        share = float(np.clip(mix[c], 1e-6, 1 - 1e-6))
        method = model.methods.get("wmm") or model.methods.get("gacc")
        if not (uncertainty := method and expected_uncertainty(method, mix, 1e4)):
            return cls(np.ones(1), np.array([share]))
        noise = 1e4 * uncertainty.window_variance(mix)[0, c]
        x = np.linspace(-6, 16, 2000)
        gaps = np.linspace(0.01, 10, 500)[:, None]
        of_class = share * np.exp(-((x - gaps) ** 2) / 2)
        both = of_class + (1 - share) * np.exp(-(x**2) / 2)
        density = both / both.sum(axis=1)[:, None]
        chance = of_class / both
        left = (density * chance * (1 - chance)).sum(axis=1) / (share * (1 - share))
        at = np.abs(left - noise / (noise + share * (1 - share))).argmin()
        return cls(density[at], chance[at])

    @property
    def doubt(self) -> Floats:
        return self.chance * (1 - self.chance)

    def label_variance(self, even_part: float, of: Floats | None = None) -> float:
        """The variance of the class's share from one label that is chosen by the doubt. ``of`` is
        what a label settles at each point, if that is not all the doubt."""
        spread = np.sqrt(self.doubt)
        chosen = (1 - even_part) * spread / (self.density @ spread) + even_part
        return float(self.density @ ((self.doubt if of is None else of) / chosen))

    def judged(self, misses: float, mistakes: float) -> tuple[Self, Floats]:
        """The curves after a verdict that errs this often on the class, and on the others; and the
        doubt that it settles."""
        of_class = self.chance * np.array([[1 - misses], [misses]])
        verdicts = of_class + (1 - self.chance) * np.array([[mistakes], [1 - mistakes]])
        after = of_class / verdicts
        left = (verdicts * after * (1 - after)).sum(axis=0)
        return type(self)((verdicts * self.density).ravel(), after.ravel()), self.doubt - left
