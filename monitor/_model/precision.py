"""What precision a model will give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import LinearSolver, WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._model.model import Method, Model


def expected_uncertainty(method: Method, mix: Floats, records: float) -> Uncertainty | None:
    """Of a typical window with this mix, if the method has intervals."""
    if not isinstance(method.solver, LinearSolver | WeightedSolver):
        return None
    typical = Tally([records * mix @ method.solver.moments.means], [records])
    return method.solver.uncertainty(typical)


def stand_in_uncertainty(
    model: Model, records: float = 1, mix: Floats | None = None
) -> Uncertainty:
    """For a method that has none of its own: GACC's, or else a plain count's."""
    mix = model.mix if mix is None else mix
    if "gacc" in model.methods and (
        found := expected_uncertainty(model.methods["gacc"], mix, records)
    ):
        return found
    mix = mix[None]
    none = np.zeros((1, len(model.classes)))
    return Uncertainty(mix, mix, none + 0.25, none + 0.25, none, none, none + records, none)


@dataclass(frozen=True, eq=False)
class Precision:
    """Half the width of each class's 95% interval."""

    expected: Floats
    with_larger_window: Floats
    with_more_labels: Floats


def precision(uncertainty: Uncertainty) -> Precision:
    """As things are, and with four times the window or the reference."""
    window = uncertainty.window_variance(uncertainty.shares)[0]
    reference = uncertainty.reference_variance(uncertainty.shares)[0]
    variances = (window + reference, window / 4 + reference, window + reference / 4)
    return Precision(*(np.minimum(1.96 * np.sqrt(variance), 1) for variance in variances))


@dataclass(frozen=True, eq=False)
class ScoreCurves:
    """A model keeps no records, so two normal curves that are as far apart stand in for its scores.
    Without a model, they are taken to say nothing."""

    density: Floats
    chance: Floats
    """Of the class, at each point."""

    @classmethod
    def of(cls, model: Model, mix: Floats, c: int) -> Self:
        share = float(np.clip(mix[c], 1e-6, 1 - 1e-6))
        method = model.methods.get("wmm") or model.methods.get("gacc")
        if not (found := method and expected_uncertainty(method, mix, 1e4)):
            return cls(np.ones(1), np.array([share]))
        noise = 1e4 * found.window_variance(mix)[0, c]
        x = np.linspace(-6, 16, 2000)
        gaps = np.linspace(0.01, 10, 500)[:, None]
        own = share * np.exp(-((x - gaps) ** 2) / 2)
        both = own + (1 - share) * np.exp(-(x**2) / 2)
        density = both / both.sum(axis=1)[:, None]
        chance = own / both
        left = (density * chance * (1 - chance)).sum(axis=1) / (share * (1 - share))
        at = np.abs(left - noise / (noise + share * (1 - share))).argmin()
        return cls(density[at], chance[at])

    @property
    def doubt(self) -> Floats:
        return self.chance * (1 - self.chance)

    def label_variance(self, even_part: float, of: Floats | None = None) -> float:
        """Of the class's share from one label that is chosen by the doubt. ``of`` is what a label
        settles at each point, if that is not all the doubt."""
        spread = np.sqrt(self.doubt)
        chosen = (1 - even_part) * spread / (self.density @ spread) + even_part
        return float(self.density @ ((self.doubt if of is None else of) / chosen))

    def judged(self, errs: float) -> tuple[Self, Floats]:
        """After the verdict of a reviewer who errs this often, and the doubt that it settles."""
        own = self.chance * np.array([[1 - errs], [errs]])
        verdicts = own + (1 - self.chance) * np.array([[errs], [1 - errs]])
        after = own / verdicts
        left = (verdicts * after * (1 - after)).sum(axis=0)
        return type(self)((verdicts * self.density).ravel(), after.ravel()), self.doubt - left
