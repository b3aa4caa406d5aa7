"""Each method against a log's own labels, and what follows from that."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Document, Window
from monitor._model.methods import RECIPES
from monitor._views.findings import Finding

# Another method is advised only if it has under this part of the error, in nearly as many windows.
_CLEARLY_BETTER = 0.8
_FAR_BELOW = 0.15
# With fewer labels than this the "truth" is a sample, which an interval does not claim to hold.
_NEARLY_ALL = 0.99


class Scorecard:
    def __init__(self, least_labels: int) -> None:
        self._least = least_labels
        self._labels = 0.0
        self._records = 0.0
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
        """Windows, their error, those with intervals, and their coverage."""

    def add(self, window: Window) -> None:
        if window.truth is None or window.weight[WHOLE] <= 0:
            return
        records = float(window.records[WHOLE])
        if (labels := float(window.truth.labels[WHOLE])) < self._least:
            return
        truth = window.truth.shares[WHOLE]
        self._labels = self._labels + labels
        self._records = self._records + records
        for key, estimate in window.estimates.items():
            errors = np.abs(estimate.shares[WHOLE] - truth)
            if estimate.solved[WHOLE] and (known := ~np.isnan(errors)).any():
                self._sums[key][:2] += 1, errors[known].mean()
                if estimate.bounds is not None and labels >= _NEARLY_ALL * records:
                    lower, upper = estimate.bounds[WHOLE].T
                    held = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
                    self._sums[key][2:] += 1, held[known].mean()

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


def _points(method: Document) -> str:
    held = (
        ""
        if method["coverage"] is None
        else f", and its intervals held the truth {method['coverage']:.1%} of the time"
    )
    return f"was off by {100 * method['error']:.2g} points on average{held}"


def against_labels(card: Document | None, primary: str, confidence: float) -> Iterator[Finding]:
    for own in card["methods"] if card else ():
        if (
            own["method"] == primary
            and own["coverage"] is not None
            and own["coverage"] < confidence - _FAR_BELOW
        ):
            name = "missed" if own["coverage"] < confidence / 2 else "narrow"
            yield Finding(name, f"Against the labels, {primary} {_points(own)}.")


def advice(card: Document, primary: str, confidence: float) -> Document:
    """Which method to believe."""
    most = max(method["windows"] for method in card["methods"])
    best = next(m for m in card["methods"] if m["windows"] >= _CLEARLY_BETTER * most)
    own = next((m for m in card["methods"] if m["method"] == primary), best)
    is_better = best["error"] < _CLEARLY_BETTER * own["error"]
    aside = ""
    # A plain count is near only while the mix stays where the classifier was trained.
    if (
        is_better
        and not RECIPES[best["method"]].corrects
        and not any(against_labels(card, primary, confidence))
    ):
        is_better = False
        aside = (
            f" Here {best['method']} {_points(best)}, but it has no interval, and misses "
            f"much of a real move."
        )
    best = best if is_better else own
    name = best["method"]
    text = f"Against this log's labels, it {_points(best)}.{aside}"
    is_narrow = any(against_labels(card, name, confidence))
    if name != primary:
        text += (
            f" The method in use, {primary}, {_points(own)}. `alerts: {{method: {name}}}` switches."
        )
    title = f"Believe {name}" + ", but not its intervals" * is_narrow
    return {
        "name": "advice",
        "tone": "warn" if is_narrow or name != primary else "plain",
        "title": title,
        "text": text,
    }
