"""Each method against a log's own labels, and what follows from that."""

from collections import defaultdict
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._base.shares import points_text, share_text
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._model.methods import RECIPES
from monitor._outputs.documents import Document
from monitor._outputs.pages.findings import Finding

# Another method is advised only if it has under this part of the error, in nearly as many windows.
_CLEARLY_BETTER = 0.8
_FAR_BELOW = 0.15
# With fewer labels than this the "truth" is a sample, which an interval does not claim to hold.
_NEARLY_ALL = 0.99


class MethodScore(msgspec.Struct):
    method: str
    windows: float
    error: float
    coverage: float | None


class MethodScores(msgspec.Struct):
    labelled: float
    """The part of the records that has labels."""
    methods: list[MethodScore]
    """The best first."""


class Scorecard:
    def __init__(self, least_labels: int) -> None:
        self._least = least_labels
        self._labels = 0.0
        self._records = 0.0
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
        """Windows, their error, those with intervals, and their coverage."""

    def add(self, window: Figures) -> None:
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

    def scores(self) -> MethodScores | None:
        if not self._sums:
            return None
        methods = []
        for key, sums in self._sums.items():
            windows, error, with_bounds, held = sums.tolist()
            coverage = held / with_bounds if with_bounds else None
            methods.append(MethodScore(key, windows, error / windows, coverage))
        return MethodScores(self._labels / self._records, sorted(methods, key=lambda x: x.error))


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


def _record(method: MethodScore) -> str:
    error = f"was off by {points_text(method.error)} points on average"
    if method.coverage is None:
        return error
    return f"{error}, and its intervals held the truth {share_text(method.coverage)} of the time"


def _against(method: MethodScore, confidence: float) -> list[Finding]:
    coverage = method.coverage
    if coverage is None or coverage >= confidence - _FAR_BELOW:
        return []
    name = "missed" if coverage < confidence / 2 else "narrow"
    return [Finding(name, f"Against the labels, {method.method} {_record(method)}.")]


def advice(card: MethodScores, primary: str, confidence: float) -> Advice:
    most = max(method.windows for method in card.methods)
    best = next(m for m in card.methods if m.windows >= _CLEARLY_BETTER * most)
    in_use = next((m for m in card.methods if m.method == primary), best)
    on_primary = _against(in_use, confidence)
    is_better = best.error < _CLEARLY_BETTER * in_use.error
    aside = ""
    # A plain count is near only while the mix stays where the classifier was trained.
    if is_better and not RECIPES[best.method].corrects and not on_primary:
        is_better = False
        aside = (
            f" Here {best.method} {_record(best)}, but it has no interval, and misses "
            f"much of a real move."
        )
    best = best if is_better else in_use
    name = best.method
    text = f"Against this log's labels, it {_record(best)}.{aside}"
    if name != primary:
        text += (
            f" The method in use, {primary}, {_record(in_use)}. The charts show both, and "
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
