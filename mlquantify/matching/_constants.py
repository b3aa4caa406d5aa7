"""The fitted constants of the blend's model. docs/statistics.md states the model."""

import json
from importlib.resources import files
from typing import NamedTuple, Self


class BlendConstants(NamedTuple):
    """The model's constants, all above 0. Moves are in standard deviations of one record."""

    typical_mix_move: float
    """The median size of a change of mix, over streams."""
    typical_drift: float
    """The median size of input drift, over the streams that have any."""
    size_spread: float
    """The scale of the logarithm of either size."""
    no_drift: float
    """The chance that a stream's inputs do not drift at all."""
    renewal: float
    """The chance that either size is drawn afresh between two windows."""
    residual_part: float
    """κ: the variance that drift adds to the residual, as a part of what it adds to the move."""
    raw_trust: float
    """λ: how far a useless classifier's raw move counts, against its calibrated one."""
    lucky_gap: float
    """g₀: a gap of this size between the reference's mean score and its labels is half luck."""
    slope_spread: float
    """How much streams differ in how far their truth follows their scores."""
    hidden_drift: float
    """h: the size, in log odds, of the drift that leaves the scores alone."""
    drift_damage: float
    """D: the error that very large drift leaves, however it is allowed for."""
    wander_growth: float
    """c: how much more the truth wanders later on than it did inside the reference, in variance."""
    sureness_part: float
    """k: the variance of a loss of sureness, as a part of that of the drift."""
    sureness_doubt: float
    """e: the error of what is put down to a loss of sureness, as a part of that."""

    @classmethod
    def shipped(cls) -> Self:
        """What ``benchmarks/constants.py --write`` last wrote."""
        return cls(**json.loads(files(__package__).joinpath("constants.json").read_text()))
