"""Where a stream's own first windows lay. A move from there is free of the reference's error."""

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import State, States
from monitor._plan.plan import Plan

# It is learnt until its standard error is this part of the limit, or for this many windows.
PRECISE = 0.2
MOST_WINDOWS = 100


class PastState(State):
    """Its arrays are by row."""

    stepwise = True

    sums: Floats
    weights: Floats
    windows: Ints
    is_known: Bools
    measure: str = ""
    """The model that measured it. Any other has another bias."""
    since: int | None = None
    """The pane at which that took over from another."""


class OwnPast:
    def __init__(self, plan: Plan, states: States) -> None:
        n = plan.rows
        self._panes = plan.config.window.panes
        self._least_windows = plan.config.alerts.learn_windows
        fresh = PastState(
            np.zeros((n, 2, plan.index.k)), np.zeros(n), np.zeros(n, int), np.zeros(n, bool)
        )
        self.state = states.keep("past", fresh)

    def forget(self, rows: Ints | slice) -> None:
        self.state.sums[rows] = 0
        self.state.weights[rows] = 0
        self.state.windows[rows] = 0
        self.state.is_known[rows] = False

    def of(self, rows: Ints) -> tuple[Floats, Floats]:
        """Its shares and their variances. They are NaN where no window has been learnt."""
        return averaged(self.state.sums[rows], self.state.weights[rows])

    def is_new(self, pane: int) -> bool:
        """Whether the model has changed within the window that ends with this pane."""
        return self.state.since is not None and 0 <= pane - self.state.since < self._panes

    def add(self, rows: Ints, estimate: Uncertainty) -> None:
        self.state.sums[rows] += weighted(estimate)
        self.state.weights[rows] += estimate.records[:, 0]
        self.state.windows[rows] += 1

    def learn(self, rows: Ints, estimate: Uncertainty, limits: Floats) -> None:
        """Take calm windows that overlap no earlier ones."""
        state = self.state
        self.add(rows, estimate)
        is_precise = (self.of(rows)[1] <= (PRECISE * limits.min(axis=2)) ** 2).all(axis=1)
        needed = np.where(is_precise, self._least_windows, MOST_WINDOWS)
        state.is_known[rows] = state.windows[rows] >= needed


def rate_variance(estimate: Uncertainty) -> Floats:
    """How much a window's estimate varies around the stream's underlying rate."""
    share = estimate.shares
    return estimate.window_variance(share) + share * (1 - share) / estimate.records


def weighted(estimate: Uncertainty) -> Floats:
    """What a window adds to the sums of an average by records."""
    weight = estimate.records[:, :1]
    return np.stack([weight * estimate.centre, weight**2 * rate_variance(estimate)], axis=1)


def averaged(sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The average of some windows, and its variance."""
    total = np.where(weights > 0, weights, np.nan)[:, None]
    return sums[:, 0] / total, sums[:, 1] / total**2
