"""Draws records with given chances, from a seed."""

import numpy as np

from mlquantify.typing import Bools, Floats
from monitor._base.state import State


class SpreadState(State):
    units: int = 0
    part: float = 0.0
    """The sum of all the chances so far: its whole number, and the rest."""


def uniforms(seed: list[int], first: int, n: int) -> Floats:
    return np.random.Generator(np.random.PCG64(seed).advance(first)).random(n)


def spread(chances: Floats, state: SpreadState, seed: list[int]) -> tuple[Floats, Bools]:
    """Draw records, and give their exact chances and which were drawn.

    The chances are laid end to end, and one point falls at random in each unit of their sum. So
    the sample is spread over the records, and a burst gets its due. A record that lies across two
    units could get both points, which leaves its chance a little lower.
    """
    ends = np.cumsum(np.append(state.part, chances))
    units = ends.astype(int)
    within = ends - units
    points = uniforms(seed, state.units, int(units[-1]) + 1)[units]
    is_across = units[1:] > units[:-1]
    is_after_start = points[:-1] >= within[:-1]
    is_before_end = points[1:] < within[1:]
    is_chosen = np.where(is_across, is_after_start | is_before_end, is_after_start & is_before_end)
    state.units += int(units[-1])
    state.part = float(within[-1])
    is_sure = chances >= 1
    both = is_across * ~is_sure * (1 - within[:-1]) * within[1:]
    return chances - both, is_chosen | is_sure
