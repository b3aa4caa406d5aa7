"""What precision a model will give."""

from dataclasses import dataclass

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


def precision(uncertainty: Uncertainty, factor: float = 4) -> Precision:
    """As things are, and with ``factor`` times the window or the reference."""
    window = uncertainty.window_variance(uncertainty.shares)[0]
    reference = uncertainty.reference_variance(uncertainty.shares)[0]
    variances = (window + reference, window / factor + reference, window + reference / factor)
    return Precision(*(np.minimum(1.96 * np.sqrt(variance), 1) for variance in variances))


def label_variance(model: Model, mix: Floats, c: int, even_part: float) -> float:
    """Of a class's share from one label that the review queue has chosen.

    The model keeps no records, so two normal curves that are as far apart stand in for its scores.
    """
    share = float(np.clip(mix[c], 1e-6, 1 - 1e-6))
    method = model.methods.get("wmm") or model.methods.get("gacc")
    found = method and expected_uncertainty(method, mix, 1e4)
    if not found:
        return share * (1 - share)
    noise = 1e4 * found.window_variance(mix)[0, c]
    x = np.linspace(-6, 16, 2000)
    gaps = np.linspace(0.01, 10, 500)[:, None]
    own = share * np.exp(-((x - gaps) ** 2) / 2)
    rest = (1 - share) * np.exp(-(x**2) / 2)
    density = (own + rest) / (own + rest).sum(axis=1)[:, None]
    doubt = own * rest / (own + rest) ** 2
    left = (density * doubt).sum(axis=1) / (share * (1 - share))
    at = np.abs(left - noise / (noise + share * (1 - share))).argmin()
    chance = (1 - even_part) * np.sqrt(doubt[at]) / (density[at] @ np.sqrt(doubt[at])) + even_part
    return float(density[at] @ (doubt[at] / chance))
