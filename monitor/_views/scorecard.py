"""Each method's error and coverage, against the labels in a replayed file."""

from collections import defaultdict

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.step import Step
from monitor._engine.table import WHOLE
from monitor._views.documents import Document

# With fewer labels than this the "truth" is a sample, which an interval does not claim to hold.
_NEARLY_ALL = 0.99


class Scorecard:
    def __init__(self, least_labels: int) -> None:
        self._least, self._labels, self._records = least_labels, 0.0, 0.0
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
        """Windows, their error, those with intervals, and their coverage."""

    def add(self, step: Step) -> None:
        if step.truth is None or (labels := float(step.truth.count[WHOLE])) < self._least:
            return
        truth, records = step.truth[WHOLE].mean, float(step.estimates.records[WHOLE])
        self._labels, self._records = self._labels + labels, self._records + records
        for key, estimate in step.estimates.methods.items():
            if estimate.solved[WHOLE]:
                self._sums[key][:2] += 1, np.abs(estimate.shares[WHOLE] - truth).mean()
                if estimate.bounds is not None and labels >= _NEARLY_ALL * records:
                    lower, upper = estimate.bounds[WHOLE].T
                    held = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
                    self._sums[key][2:] += 1, held.mean()

    def document(self) -> Document | None:
        if not self._sums:
            return None
        methods = [
            {"method": key, "windows": n, "error": error / n, "coverage": held / m if m else None}
            for key, (n, error, m, held) in ((k, s.tolist()) for k, s in self._sums.items())
        ]
        return {
            "labelled": self._labels / self._records,
            "methods": sorted(methods, key=lambda entry: entry["error"]),
        }
