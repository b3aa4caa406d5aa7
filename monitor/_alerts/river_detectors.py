"""river's ADWIN and Page-Hinkley, on panes."""

from math import log
from typing import Any

# river's detectors cannot be stored, so their inputs are, and they are rebuilt from those. To
# bound that, a detector starts again from the later half of its inputs at this many.
_MOST_INPUTS = 1000
# ADWIN's bound has a term that assumes values in [0, 1]. On this scale only its variance counts.
_ADWIN_SCALE = 1000.0


class RiverDetectors:
    """One for each slot and signal. They take a pane's mean in units of its standard error."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._live: dict[tuple[int, int], Any] = {}
        self.inputs: dict[tuple[int, int], list[float]] = {}
        """The two settings that each detector was made with, and then what it was fed."""

    def update(self, key: tuple[int, int], z: float, step: float, chance: float) -> bool:
        """``step`` is the move to look for, and ``chance`` the budget for one pane."""
        inputs = self.inputs.setdefault(key, [min(max(step, 0.05), 3), min(chance, 0.01)])
        if len(inputs) >= _MOST_INPUTS:
            del inputs[2 : _MOST_INPUTS // 2]
            self._live.pop(key, None)
        scale = _ADWIN_SCALE if self._name == "adwin" else 1
        if key not in self._live:
            self._live[key] = self._make(*inputs[:2])
            for earlier in inputs[2:]:
                self._live[key].update(scale * earlier)
        inputs.append(z)
        self._live[key].update(scale * z)
        return bool(self._live[key].drift_detected)

    def _make(self, step: float, chance: float) -> Any:
        from river import drift  # slow to import, and most streams do without

        if self._name == "adwin":
            return drift.ADWIN(min(20 * chance, 0.1), clock=1, min_window_length=2, grace_period=4)
        threshold = log(1 + step**2 / chance) / step
        return drift.PageHinkley(min_instances=4, delta=step / 2, threshold=threshold, alpha=1)

    def forget(self, slots: list[int]) -> None:
        for key in [key for key in self.inputs if key[0] in slots]:
            del self.inputs[key]
            self._live.pop(key, None)
