"""Notices when a model's idea of ordinary traffic is not what other evidence says."""

import shlex
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from mlquantify.typing import Floats
from monitor._engine.plan import Plan
from monitor._model.methods import BLEND

_OTHER_ODDS = 1.5
_LEAST_SHARE = 1e-6


def differ(a: Floats, b: Floats) -> bool:
    """Whether some class's odds are plainly not the same."""
    first, second = logit(np.clip([a, b], _LEAST_SHARE, 1 - _LEAST_SHARE))
    return bool(np.abs(first - second).max() > np.log(_OTHER_ODDS))


def mix_text(classes: Sequence[str], mix: Floats) -> str:
    """As ``--mix`` takes it, quoted for a shell.

    >>> mix_text(["ok", "fraud"], np.array([0.99704, 0.00296]))
    'ok=0.997,fraud=0.00296'
    """
    shares = np.maximum(mix, _LEAST_SHARE)
    return shlex.quote(",".join(f"{c}={x:.3g}" for c, x in zip(classes, shares, strict=True)))


def baseline_warning(plan: Plan) -> str | None:
    model = plan.model
    if (given := plan.given_baseline) is None or BLEND not in plan.methods:
        return None
    option = f"--mix {mix_text(model.classes, given)}"
    if not model.knows_its_mix:
        return (
            f"the model of {plan.name!r} is from an earlier release, so its estimates take "
            "`alerts.baseline` for the mix of ordinary traffic. A model that is fitted now does "
            f"not: to keep that effect, make it with `fit {option}`."
        )
    if not differ(given, model.mix):
        return None
    return (
        f"`alerts.baseline` of {plan.name!r} is far from its model's mix, which is "
        f"{mix_text(model.classes, model.mix)}. A baseline never moves an estimate. If it is what "
        f"ordinary traffic looks like, make the model again with `fit {option}`."
    )
