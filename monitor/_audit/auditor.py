"""Adds the ``audited`` estimate to each window."""

from dataclasses import dataclass

import numpy as np

from mlquantify import Tally
from mlquantify._linear import LinearSolver
from mlquantify.audit import Sample, audited
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._audit.ledger import Ledger
from monitor._audit.randomness import RandomnessCheck
from monitor._engine.grouping import by_pane, summing
from monitor._model.model import Model

_LEAST_GAIN = 0.1
_NUMBERS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Labelled:
    """True labels, with what was known of their records."""

    panes: Ints
    slots: Ints | None
    scores: Floats
    labels: Ints
    weights: Floats


class Auditor:
    def __init__(self, model: Model, per_window: int, slots: int, least_labels: int) -> None:
        self._per_window, self._least = per_window, least_labels
        self._leverage = _leverage(model)
        self.ledger = Ledger(per_window, slots, Sample.width(len(model.classes)))
        self.check = RandomnessCheck()

    def observe(self, panes: Ints, scores: Floats) -> None:
        self.check.observe(panes // self._per_window, scores)

    def add(self, found: Labelled, withdrawn: Labelled | None = None) -> None:
        """``withdrawn`` are earlier labels that some of these correct."""
        self._tally(found, 1)
        self.check.label(found.panes // self._per_window, found.scores, found.weights)
        if withdrawn is not None:
            self._tally(withdrawn, -1)
            windows = withdrawn.panes // self._per_window
            self.check.label(windows, withdrawn.scores, -withdrawn.weights)

    def _tally(self, found: Labelled, sign: int) -> None:
        times = (found.panes + 0.5) / self._per_window
        rows = sign * Sample.rows(found.scores, found.labels, found.weights, times)
        for pane, cells in by_pane(found.panes, found.slots, summing(rows)):
            self.ledger.add(pane, cells)

    def close(self, pane: int) -> None:
        self.ledger.advance(pane)
        if (pane + 1) % max(self._per_window // 4, 1) == 0:
            self.check.judge()

    def estimate(self, slots: Ints, scores: Tally, enough: Bools) -> tuple[Floats, Uncertainty]:
        """For the current window: the labels in it, and shares, which are NaN with too few."""
        rows, spans = self.ledger.history(slots)
        solved = np.flatnonzero(enough & (rows[..., 0].sum(axis=0) > self._least - 0.5))
        now = ((self.ledger.closed or 0) + 1) / self._per_window - 0.5
        found = Uncertainty(*np.full((7, *scores.sums.shape), np.nan))
        at_once = max(_NUMBERS_AT_ONCE // scores.sums.shape[1], 1)
        for part in (solved[at : at + at_once] for at in range(0, len(solved), at_once)):
            mean, records = scores[part].mean, scores.count[part]
            audited(rows[:, part], spans, now, mean, records, self._leverage).placed(part, found)
        return rows[-1, :, 0].round(), found


def _leverage(model: Model) -> Floats:
    """Under label shift a score moves by only a part of its class's move: its gain."""
    method = model.methods.get("gpacc") or model.methods.get("gacc")
    if method is None or not isinstance(method.solver, LinearSolver):
        return np.ones(len(model.classes))
    means, mix = method.solver.moments.means, model.mix
    gain = (np.diag(means) - mix @ means) / (1 - mix)
    return 1 / np.maximum(gain, _LEAST_GAIN) - 1
