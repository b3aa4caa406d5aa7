"""Running statistics, kept by river."""

import numpy as np
from river import stats

from mlquantify.typing import Floats
from monitor._records.clock import SECOND

_HALF_LIFE_IN_WINDOWS = 3
_LAG_FADING = 0.3


class Trend:
    """The smoothed level and variability of each class's primary estimate."""

    def __init__(self, k: int, panes_per_window: int) -> None:
        self._fading = 1 - 0.5 ** (1 / (_HALF_LIFE_IN_WINDOWS * panes_per_window))
        self._means = [stats.EWMean(self._fading) for _ in range(k)]
        self._variances = [stats.EWVar(self._fading) for _ in range(k)]
        self._started = False

    def update(self, shares: Floats) -> None:
        self._started = True
        for mean, variance, share in zip(
            self._means, self._variances, shares.tolist(), strict=True
        ):
            mean.update(share)
            variance.update(share)

    def get(self) -> list[tuple[float, float]]:
        """Each class's mean and standard deviation, once there has been an estimate."""
        pairs = zip(self._means, self._variances, strict=True)
        return [(m.get(), max(v.get(), 0) ** 0.5) for m, v in pairs] if self._started else []

    @property
    def state(self) -> list[tuple[float, float]]:
        return self.get()

    @state.setter
    def state(self, stored: list[tuple[float, float]]) -> None:
        """river's objects cannot be set, so they are fed two values with that mean and spread."""
        if stored:
            (means, spreads), weight = np.array(stored).T, self._fading
            gap = spreads / (weight * (1 - weight)) ** 0.5
            self.update(means - weight * gap)
            self.update(means + (1 - weight) * gap)


class Lag:
    """How long after their event time records arrive, in seconds."""

    def __init__(self) -> None:
        self._mean = stats.EWMean(_LAG_FADING)
        self.seconds: float | None = None

    def update(self, arrival: int, event_time: int) -> None:
        self._mean.update(max(arrival - event_time, 0) / SECOND)
        self.seconds = self._mean.get()

    @property
    def state(self) -> float | None:
        return self.seconds

    @state.setter
    def state(self, seconds: float | None) -> None:
        if seconds is not None:
            self.update(round(seconds * SECOND), 0)
