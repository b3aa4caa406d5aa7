"""Notices when a model's idea of ordinary traffic is not what other evidence says."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logit

from mlquantify.typing import Floats
from monitor._model.methods import BLEND
from monitor._plan.plan import Plan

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


def baseline_warnings(plan: Plan) -> Iterator[str]:
    """One for each model whose mix is far from the baseline that the config spells out."""
    for version in plan.versions:
        mixes = plan.index.chances(plan.given_baseline)
        for model, methods, given in zip(
            version.model.problems, version.methods, mixes, strict=True
        ):
            if BLEND in methods and differ(given, model.mix):
                yield (
                    f"`alerts.baseline` of {plan.name!r} is far from its model's mix, which is "
                    f"{mix_text(model.classes, model.mix)}. A baseline never moves an estimate. If "
                    "it is what ordinary traffic looks like, make the model again with "
                    f"`fit --mix {mix_text(model.classes, given)}`."
                )
