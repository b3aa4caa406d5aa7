"""Each record's chance of each class, at the stream's own mix. It guides the choice of labels, and
is what they correct. A poor guess costs precision, but never biases anything."""

from typing import Any

import numpy as np

from mlquantify.representations import Recalibration
from mlquantify.typing import Floats
from monitor._base.state import State
from monitor._data.batch import Batch
from monitor._engine.correct.reviewers import RECENT_LABELS, Reviewers
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Solved
from monitor._model.model import Model

# Until a window has closed, the mix is learnt by one EM step on each block of records. The first
# has this many, and each is twice as long as the last.
_FIRST_BLOCK = 256
_FADING = 0.5
"""The newest window's part in the mix."""
_LEAST_LABELS = 30
_LEAST_OF_A_CLASS = 3
_NEW_LABELS = 0.1
"""A calibration is learnt again once its labels have grown by this part."""


class ExpectationState(State):
    mix: Floats
    sums: Floats
    usual: Floats
    """The mix over many windows. It is NaN before the first."""
    drifted: bool = False
    seen: int | None = 0
    """None once windows give the mix."""
    calibration: Recalibration | None = None
    learnt_from: int = 0
    """Without a model: what has been learnt from labels, and from how many."""


class Expectation:
    def __init__(self, plan: Plan) -> None:
        self._models = [own.model for own in plan.versions.values()]
        self._fading = 1 - (1 - _FADING) ** (1 / plan.config.window.panes)
        mix = plan.model.mix.copy()
        self.state = ExpectationState(mix, 0 * mix, np.nan * mix)

    @property
    def is_raw(self) -> bool:
        """Whether nothing has calibrated the scores yet."""
        return False

    def learn(self, reviewers: Reviewers) -> None:
        """As a pane closes."""

    def follow(self, window: Solved) -> None:
        """Takes the whole stream's latest estimate. No class is ever taken to be absent."""
        found = window.uncertainty[:1]
        self.state.drifted = any(
            r.diagnosis.evidence[WHOLE] == Evidence.DRIFTED for r in window.readings
        )
        shares = np.maximum(found.shares, np.sqrt(found.variance(found.shares)))[0] + 1e-9
        if not np.isnan(shares[0]):
            fading = self._fading if self.state.seen is None else 1
            self.state.mix += fading * (shares / shares.sum() - self.state.mix)
            usual = self.state.usual if self.state.seen is None else self.state.mix
            self.state.usual = usual + fading / 10 * (self.state.mix - usual)
            self.state.seen = None

    def of(self, batch: Batch) -> Floats:
        state = self.state
        likelihoods = self._likelihoods(batch)
        at = 0
        while at < len(batch):
            end = max(_FIRST_BLOCK, 1 << (state.seen or 0).bit_length())
            size = len(batch) if state.seen is None else min(end - state.seen, len(batch) - at)
            block = likelihoods[:, at : at + size]
            block *= state.mix[:, None]
            block /= block.sum(axis=0)
            if state.seen is not None:
                amounts = batch.amounts[at : at + size]
                state.sums = state.sums + block @ amounts
                state.seen = state.seen + size
                if state.seen == end:
                    state.sums += state.sums.sum() / end + 1e-100
                    state.mix = state.sums / state.sums.sum()
                    state.sums = 0 * state.sums
            at += size
        return likelihoods.T

    def _likelihoods(self, batch: Batch) -> Floats:
        """A column for each record."""
        if batch.version is None:
            return _under(self._models[0], batch)
        found = np.empty((len(self.state.mix), len(batch)))
        for i in np.unique(batch.version).tolist():
            found[:, batch.version == i] = _under(self._models[i], batch[batch.version == i])
        return found


class LearntExpectation(Expectation):
    """For a stream without a model. The newest gold labels calibrate its scores."""

    @property
    def is_raw(self) -> bool:
        return self.state.calibration is None

    def learn(self, reviewers: Reviewers) -> None:
        state = self.state
        labels = int(reviewers.labels.sum())
        is_varied = np.count_nonzero(reviewers.labels >= _LEAST_OF_A_CLASS) > 1
        is_due = abs(labels - state.learnt_from) >= _NEW_LABELS * min(labels, RECENT_LABELS)
        if not (labels >= _LEAST_LABELS and is_varied and is_due):
            return
        rows = Batch.joined(list(reviewers.recent))[-RECENT_LABELS:]
        assert rows.label is not None
        k = len(state.mix)
        state.calibration = Recalibration.of(rows.scores(k), rows.label, False, rows.weights)
        state.learnt_from = labels
        totals = np.bincount(rows.label, rows.mass, k) + rows.mass.mean() / 2
        state.mix = totals / totals.sum()
        state.usual = state.mix.copy()
        state.seen = None

    def follow(self, window: Solved) -> None:
        """Its labels say what the mix is."""

    def of(self, batch: Batch) -> Floats:
        scores = batch.scores(len(self.state.mix))
        calibration = self.state.calibration
        found = calibration.columns(scores.T).T if calibration else scores
        is_scored: Any = scores.any(axis=1)
        return found if is_scored.all() else np.where(is_scored[:, None], found, self.state.mix)


def _under(model: Model, batch: Batch) -> Floats:
    methods: Any = model.methods
    found: Any = None
    if "wmm" in methods and batch.proba is not None:
        found = methods["wmm"].representation.recalibration.columns(batch.proba.T) + 1e-12
        if not np.isnan(found[0]).any():
            return found
    hard = np.ones((len(model.classes), len(batch)))
    if "gacc" in methods:
        moments = methods["gacc"].solver.moments
        rates = moments.means + 0.5 / moments.counts[:, None]
        hard = np.where(batch.pred >= 0, rates[:, batch.pred], hard)
    return hard if found is None else np.where(np.isnan(found), hard, found)
