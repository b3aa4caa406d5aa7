"""Each record's chance of each class, at the stream's own mix. It guides the choice of labels, and
is what they correct. A poor guess costs precision, but never biases anything."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mlquantify.representations import Recalibration
from mlquantify.typing import Array, Floats, Ints
from monitor._base.state import State, States
from monitor._data.batch import Batch
from monitor._data.evidence import Evidence
from monitor._estimate.window import SolvedWindow
from monitor._labels.resolved import Resolved
from monitor._labels.sample import even_part
from monitor._labels.sums import Entry
from monitor._model.model import Model
from monitor._plan.plan import Plan

# Until a window has closed, the mix is learnt by one EM step on each block of records. The first
# has 256, and each is twice as long as the last.
_BLOCK_ENDS = 256 << np.arange(54, dtype=np.int64)
_FADING = 0.5
"""The newest window's part in the mix."""
_RECENT_LABELS = 3000
"""A problem without a model learns its calibration from about this many."""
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


class Expectations:
    """Each problem's chances, from its model or else from its labels."""

    def __init__(self, plan: Plan, states: States) -> None:
        self._index = plan.index
        self._each: list[_Modelled | _Learnt] = []
        for problem, model in enumerate(plan.model.problems):
            fresh = ExpectationState(model.mix.copy(), 0 * model.mix, np.nan * model.mix)
            state = states.keep(f"expectation/{plan.index.names[problem]}", fresh)
            kind = _Modelled if model.has_reference else _Learnt
            self._each.append(kind(plan, problem, state))
        self.learnt = [each for each in self._each if isinstance(each, _Learnt)]
        """Those without a model, which are caches of the label rows."""

    def of(self, batch: Batch) -> Floats:
        """Each record's chance of each of the stream's classes."""
        if not self._index.is_multi_label:
            return self._each[0].of(batch)
        return np.stack([x.of(batch.of_label(i))[:, 1] for i, x in enumerate(self._each)], axis=1)

    def cuts(self, records: int) -> Ints:
        """After which of the next records some problem's mix may be learnt again."""
        seen = [x.state.seen for x in self._each if x.state.seen is not None]
        cuts = (_BLOCK_ENDS - np.array(seen, dtype=np.int64)[:, None]).ravel()
        return cuts[(cuts > 0) & (cuts < records)]

    def raw_problems(self) -> list[int]:
        """Those whose scores nothing has calibrated yet."""
        return [each.problem for each in self.learnt if each.state.calibration is None]

    def usual_shares(self) -> Floats:
        return self._index.by_class(np.array([each.state.usual for each in self._each]))[0]

    def even_part(self) -> float:
        return float(np.median([even_part(x.state.usual, x.state.drifted) for x in self._each]))

    def follow(self, window: SolvedWindow) -> None:
        for each in self._each:
            if isinstance(each, _Modelled):
                each.follow(window)


class _Modelled:
    def __init__(self, plan: Plan, problem: int, state: ExpectationState) -> None:
        self._problem = problem
        self._models = [version.model.problems[problem] for version in plan.versions]
        self._fading = 1 - (1 - _FADING) ** (1 / plan.config.window.panes)
        self.state = state

    def follow(self, window: SolvedWindow) -> None:
        """Take the whole stream's latest estimate. No class is ever taken to be absent.

        It is the one without labels, so that a figure does not depend on when they came.
        """
        state = self.state
        whole = window.by_scores[self._problem]
        kinds = (part.diagnosis.evidence[self._problem] for part in window.parts)
        state.drifted = any(kind == Evidence.DRIFTED for kind in kinds)
        shares = np.maximum(whole.shares, np.sqrt(whole.variance(whole.shares))) + 1e-9
        if not np.isnan(shares[0]):
            fading = self._fading if state.seen is None else 1
            state.mix += fading * (shares / shares.sum() - state.mix)
            usual = state.usual if state.seen is None else state.mix
            state.usual = usual + fading / 10 * (state.mix - usual)
            state.seen = None

    def of(self, batch: Batch) -> Floats:
        state = self.state
        likelihoods = self._likelihoods(batch)
        counts = batch.counts
        at = 0
        while at < len(batch):
            size = len(batch) - at
            if state.seen is not None:
                end = int(_BLOCK_ENDS[np.searchsorted(_BLOCK_ENDS, state.seen, "right")])
                size = int(np.searchsorted(counts[at:].cumsum(), end - state.seen, "right"))
            rows = slice(at, at + size)
            block = likelihoods[:, rows]
            block *= state.mix[:, None]
            block /= block.sum(axis=0)
            if state.seen is not None:
                state.sums = state.sums + block @ (batch.amounts[rows] * counts[rows])
                state.seen = state.seen + int(counts[rows].sum())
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
        likelihoods = np.empty((len(self.state.mix), len(batch)))
        for i in np.unique(batch.version).tolist():
            likelihoods[:, batch.version == i] = _under(self._models[i], batch[batch.version == i])
        return likelihoods


class _Labels(NamedTuple):
    scores: Floats
    labels: Ints
    weights: Floats
    amounts: Floats


def _newest(parts: list[_Labels]) -> _Labels:
    return _Labels(*(np.concatenate(x)[-_RECENT_LABELS:] for x in zip(*parts, strict=True)))


class _Learnt:
    """For a problem without a model. The newest gold labels calibrate its scores."""

    def __init__(self, plan: Plan, problem: int, state: ExpectationState) -> None:
        self.problem = problem
        self.state = state
        self._k = plan.index.k
        self._basis = plan.basis
        self.clear()

    def clear(self) -> None:
        self._counts = np.zeros(self._k, dtype=np.int64)
        self._recent: list[_Labels] | None = []
        """It is None once one of them may have changed."""

    def enter(self, given: Resolved, entry: Entry) -> None:
        if entry.is_stored or (labels := self._gold(given)) is None:
            return
        self._counts += entry.sign * np.bincount(labels.labels, minlength=self._k)
        if entry is Entry.REMOVED or self._recent is None:
            self._recent = None
        elif len(self._recent) < _RECENT_LABELS // 100:
            self._recent.append(labels)
        else:
            self._recent = [_newest([*self._recent, labels])]

    def _gold(self, given: Resolved) -> _Labels | None:
        labels = given.under(self._basis)
        if not (labels and (is_gold := labels.has_truth[:, self.problem]).any()):
            return None
        scores = labels.rows.scores(labels.index)
        columns: tuple[Array, ...] = (scores, labels.label, labels.weight, labels.amounts)
        return _Labels(*(column[is_gold, self.problem] for column in columns))

    def _read_again(self, newest_first: Iterable[Resolved]) -> list[_Labels]:
        recent = list[_Labels]()
        for labels in filter(None, map(self._gold, newest_first)):
            recent.insert(0, labels)
            if sum(len(x.labels) for x in recent) >= _RECENT_LABELS:
                break
        return recent

    def learn(self, newest_first: Iterable[Resolved]) -> None:
        """Calibrate again, if enough labels have come. It is called as a pane closes."""
        state = self.state
        count = int(self._counts.sum())
        is_varied = np.count_nonzero(self._counts >= _LEAST_OF_A_CLASS) > 1
        is_due = abs(count - state.learnt_from) >= _NEW_LABELS * min(count, _RECENT_LABELS)
        if not (count >= _LEAST_LABELS and is_varied and is_due):
            return
        self._recent = self._recent or self._read_again(newest_first)
        scores, labels, weights, amounts = _newest(self._recent)
        state.calibration = Recalibration.of(scores, labels, False, weights)
        state.learnt_from = count
        mass = weights * amounts
        totals = np.bincount(labels, mass, self._k) + mass.mean() / 2
        state.mix = totals / totals.sum()
        state.usual = state.mix.copy()
        state.seen = None

    def of(self, batch: Batch) -> Floats:
        scores = batch.scores(self._k)
        calibration = self.state.calibration
        chances = calibration.columns(scores.T).T if calibration else scores
        is_scored: Any = scores.any(axis=1)
        return chances if is_scored.all() else np.where(is_scored[:, None], chances, self.state.mix)


def _under(model: Model, batch: Batch) -> Floats:
    methods: Any = model.methods
    soft: Any = None
    if "wmm" in methods and batch.proba is not None:
        soft = methods["wmm"].representation.recalibration.columns(batch.proba.T) + 1e-12
        if not np.isnan(soft[0]).any():
            return soft
    hard = np.ones((len(model.classes), len(batch)))
    if "gacc" in methods:
        moments = methods["gacc"].solver.moments
        rates = moments.means + 0.5 / moments.counts[:, None]
        hard = np.where(batch.pred >= 0, rates[:, batch.pred], hard)
    return hard if soft is None else np.where(np.isnan(soft), hard, soft)
