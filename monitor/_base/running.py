"""river's running statistics, as fields of a state.

river has no way to set a statistic's value, and a pickle is no file format. So each is stored as
plain numbers, and is brought back to them by one or two updates.
"""

from collections.abc import Sequence
from math import isnan, nan

from river import stats


class FadingMean:
    """An exponentially weighted mean. It is NaN until its first value."""

    def __init__(self, fading: float) -> None:
        self._fading = fading
        self.resume(nan)

    def update(self, value: float) -> None:
        self._mean.update(value)
        self._is_empty = False

    def get(self) -> float:
        return nan if self._is_empty else self._mean.get()

    def stored(self) -> float:
        return self.get()

    def resume(self, stored: float) -> None:
        self._mean = stats.EWMean(self._fading)
        self._is_empty = True
        if not isnan(stored):
            self.update(stored)


class FadingMoments:
    """The exponentially weighted mean and variance of each of several series."""

    def __init__(self, series: int, fading: float) -> None:
        self._fading = fading
        self._means = [FadingMean(fading) for _ in range(series)]
        self._variances = [stats.EWVar(fading) for _ in range(series)]

    def update(self, values: Sequence[float]) -> None:
        """Take a value for each series. One that is NaN leaves its series as it is."""
        for series, value in enumerate(values):
            if not isnan(value):
                self._update(series, value)

    def _update(self, series: int, value: float) -> None:
        self._means[series].update(value)
        self._variances[series].update(value)

    def get(self) -> list[tuple[float, float]]:
        """Each series' mean and standard deviation."""
        return [(mean, variance**0.5) for mean, variance in self.stored()]

    def stored(self) -> list[tuple[float, float]]:
        means = [mean.get() for mean in self._means]
        pairs = zip(means, self._variances, strict=True)
        return [(mean, nan if isnan(mean) else max(spread.get(), 0)) for mean, spread in pairs]

    def resume(self, stored: Sequence[Sequence[float]]) -> None:
        """Give each fresh series the two values that have its stored mean and variance."""
        fading = self._fading
        for series, (mean, variance) in enumerate(stored):
            if not isnan(mean):
                gap = (variance / (fading * (1 - fading))) ** 0.5
                self._update(series, mean - fading * gap)
                self._update(series, mean + (1 - fading) * gap)
