"""Each method against a log's own labels, and what follows from that."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Floats
from monitor._base.shares import points_text, share_text
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Document, Window
from monitor._model.methods import RECIPES
from monitor._outputs.pages.findings import Finding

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


class Advice(NamedTuple):
    """Which method to believe."""

    method: str
    is_in_use: bool
    is_narrow: bool
    """Whether its intervals held the truth too seldom."""
    text: str
    on_primary: list[Finding]
    """What the labels say against the method in use."""

    def document(self) -> Document:
        return {
            "name": "advice",
            "tone": "plain" if self.is_in_use and not self.is_narrow else "warn",
            "title": f"Believe {self.method}"
            + (", but not its intervals" if self.is_narrow else ""),
            "text": self.text,
        }


def _record(method: Document) -> str:
    error = f"was off by {points_text(method['error'])} points on average"
    if method["coverage"] is None:
        return error
    return f"{error}, and its intervals held the truth {share_text(method['coverage'])} of the time"


def _against(method: Document, confidence: float) -> list[Finding]:
    coverage = method["coverage"]
    if coverage is None or coverage >= confidence - _FAR_BELOW:
        return []
    name = "missed" if coverage < confidence / 2 else "narrow"
    return [Finding(name, f"Against the labels, {method['method']} {_record(method)}.")]


def advice(card: Document, primary: str, confidence: float) -> Advice:
    most = max(method["windows"] for method in card["methods"])
    best = next(m for m in card["methods"] if m["windows"] >= _CLEARLY_BETTER * most)
    own = next((m for m in card["methods"] if m["method"] == primary), best)
    on_primary = _against(own, confidence)
    is_better = best["error"] < _CLEARLY_BETTER * own["error"]
    aside = ""
    # A plain count is near only while the mix stays where the classifier was trained.
    if is_better and not RECIPES[best["method"]].corrects and not on_primary:
        is_better = False
        aside = (
            f" Here {best['method']} {_record(best)}, but it has no interval, and misses "
            f"much of a real move."
        )
    best = best if is_better else own
    name = best["method"]
    text = f"Against this log's labels, it {_record(best)}.{aside}"
    if name != primary:
        text += (
            f" The method in use, {primary}, {_record(own)}. The charts show both, and "
            f"`alerts: {{method: {name}}}` switches."
        )
    return Advice(name, name == primary, bool(_against(best, confidence)), text, on_primary)


def in_the_light_of(advised: Advice, findings: list[Finding]) -> list[Finding]:
    """What the scores suggest of the method in use gives way to what the labels show of it."""
    doubts = ("doubted", "confounded")
    if advised.is_in_use and any(finding.name in doubts for finding in findings):
        text = f"The scores have drifted, but against the labels no method beat {advised.method}."
        findings = [finding for finding in findings if finding.name not in doubts]
        findings.append(Finding("misfit", text))
    return findings + advised.on_primary
