"""Running statistics, which river updates. Only plain numbers are stored."""

from river import stats


def faded(mean: float | None, value: float, fading: float) -> float:
    """river's fading mean after one more value. It starts at its first, which restores it."""
    running = stats.EWMean(fading)
    if mean is not None:
        running.update(mean)
    running.update(value)
    return running.get()
