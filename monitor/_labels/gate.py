"""Decides whether labels can be the truth, whichever way they came.

Labels are on probation until they have shown that they go with the scores without copying them.
After that they are believed whatever they say, so that they can expose a classifier that breaks.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice
from logging import WARNING
from typing import Any

import numpy as np
from scipy.special import logit

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.logs import log
from monitor._base.state import State, States
from monitor._config.stream import AuditConfig
from monitor._data.answers import LabelOutcome
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.label_rows import NO_PANE, LabelRows
from monitor._labels.resolved import Resolved, classes_in, kinds_of, resolve
from monitor._labels.sums import Entry
from monitor._model.model import Model
from monitor._plan.plan import Plan

GATE = "label_gate"
_BINS = 200
_FURTHEST_LOGIT = 10
_LEAST_LABELS = 10
"""Of a class, and of the others, for the class to be judged."""
_EXPECTED_ERRORS = 15
"""Labels without a single error are copies once the reference expects this many."""
_ERRORS_WITHOUT_A_MODEL = 0.03
_CROWDED = 0.2
"""A bin of scores that has this part of the labels is no threshold between them."""
_SURE = 3
"""Standard errors of an AUC."""
_GOOD_RECALL = 0.75
_POOR_AUC = 0.66
"""Below this, labels have too little to do with a classifier of that mean recall."""
_UNEXPLAINED = 0.1
"""Labels of one class are doubted if this part of their records, beyond the reference's errors,
are predicted to be of others."""
_LEAST_DISPUTES = 5
_DISPUTED_PART = 0.3
"""Of the records on which one of several gold reviewers names some class."""
_MOST_UNPROVEN = 20_000
_IF_RIGHT = "If they are right, set `audit.trust_labels: true`, or give replay --trust-labels."
_FIELDS = (
    "the records' own labels equal the predictions, or follow from the scores alone, so they are "
    f"left out. Name the true labels' field with `fields`, or --field label=COLUMN. {_IF_RIGHT}"
)


class Doubt(StrEnum):
    """Why labels do not count."""

    COPIED = "copied"
    REVERSED = "reversed"
    UNRELATED = "unrelated"
    UNIFORM = "uniform"
    DISPUTED = "disputed"

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    Doubt.COPIED: "the labels equal the predictions, or follow from the scores alone, so they do "
    f"not count. Check that the label's field holds the truth. {_IF_RIGHT}",
    Doubt.REVERSED: "the labels run against the scores, so they do not count. Check that neither "
    f"has its classes swapped. {_IF_RIGHT}",
    Doubt.UNRELATED: "the labels have nothing to do with their records' scores, so they do not "
    "count. If ids repeat, they may have joined the wrong records: give each label its record's "
    f"`ts`. {_IF_RIGHT}",
    Doubt.UNIFORM: "the labels all name one class, though the scores show others, so they do not "
    f"count. Check that a form's default is not being sent. {_IF_RIGHT}",
    Doubt.DISPUTED: "the reviewers contradict each other too often to be all right, so their "
    "labels do not count. Say who is gold in `audit.reviewers` and send the answers again, or "
    "give replay --gold.",
}


class _Evidence:
    """What one problem's labels say of its scores. It adds."""

    def __init__(self, model: Model, k: int) -> None:
        self._recalls = _recalls(model, k)
        self._is_good = model.has_reference and self._recalls.mean() >= _GOOD_RECALL
        self._counts = np.zeros((k, 2, _BINS))
        """By class, by whether the label is that class, and by the class's score."""
        self._weights = np.zeros_like(self._counts)
        self._squares = np.zeros((k, 2))
        self._errors = 0
        self._weight_of_errors = 0.0
        self._has_reference = model.has_reference

    def add(self, labels: Resolved, problem: int, sign: int) -> None:
        has_truth = labels.has_truth[:, problem]
        truth = labels.label[has_truth, problem]
        weights = labels.weight[has_truth, problem]
        scores = labels.rows.scores(labels.index)[has_truth, problem]
        places = (logit(scores.clip(0, 1)) / (2 * _FURTHEST_LOGIT) + 0.5) * _BINS
        bins = np.nan_to_num(places).clip(0, _BINS - 1).astype(int)
        classes = np.arange(scores.shape[1])
        is_of = (truth[:, None] == classes).astype(int)
        np.add.at(self._counts, (classes, is_of, bins), sign)
        np.add.at(self._weights, (classes, is_of, bins), sign * weights[:, None])
        np.add.at(self._squares, (classes, is_of), sign * weights[:, None] ** 2)
        pred = labels.rows.predictions(labels.index)[has_truth, problem]
        self._errors += sign * int(np.count_nonzero(pred != truth))
        self._weight_of_errors += sign * float(weights @ (pred != truth))

    @property
    def _are_judged(self) -> Bools:
        return self._counts.sum(axis=2).min(axis=1) >= _LEAST_LABELS

    @property
    def has_errors(self) -> bool:
        """Whether neither the predictions nor a threshold on each score give the labels."""
        others, members = self._counts.transpose(1, 0, 2)
        below = members.cumsum(axis=1) - members
        above = others.sum(axis=1, keepdims=True) - others.cumsum(axis=1)
        every = members + others
        is_threshold = (below + above == 0) & (every <= _CROWDED * every.sum(axis=1, keepdims=True))
        return bool(self._errors and not is_threshold.any(axis=1).all())

    @property
    def is_copied(self) -> bool:
        expected = self._counts[:, 1].sum(axis=1) @ (1 - self._recalls)
        return bool(expected >= _EXPECTED_ERRORS and self._are_judged.any() and not self.has_errors)

    @property
    def is_uniform(self) -> bool:
        named = np.flatnonzero(self._counts[:, 1].sum(axis=1) > 0.5)
        if len(named) != 1 or self._errors < 2 * _EXPECTED_ERRORS or not self._has_reference:
            return False
        part = self._weight_of_errors / self._weights[named, 1].sum()
        return bool(part > 1 - self._recalls[named[0]] + _UNEXPLAINED)

    def auc(self) -> tuple[float, float]:
        """The bounds of the classes' mean AUC."""
        if not (are_judged := self._are_judged).any():
            return 0, 1
        weights = self._weights[are_judged]
        totals = weights.sum(axis=2)
        others, members = (weights / totals[..., None]).transpose(1, 0, 2)
        auc = (members * (others.cumsum(axis=1) - others / 2)).sum(axis=1).mean()
        errors = np.sqrt((self._squares[are_judged] / totals**2).sum(axis=1) / 12)
        return auc - _SURE * errors.mean(), auc + _SURE * errors.mean()

    def doubt(self, may_be_misjoined: bool) -> Doubt | None:
        _, highest = self.auc()
        if self.is_copied:
            return Doubt.COPIED
        if self.is_uniform:
            return Doubt.UNIFORM
        if highest < 0.5:
            return Doubt.REVERSED
        is_unrelated = may_be_misjoined and self._is_good and highest < _POOR_AUC
        return Doubt.UNRELATED if is_unrelated else None


def _recalls(model: Model, k: int) -> Floats:
    if not (counting := model.methods.get("gacc")):
        return np.full(k, 1 - _ERRORS_WITHOUT_A_MODEL)
    solver: Any = counting.solver
    return np.diagonal(solver.moments.means)


@dataclass
class _Disputes:
    """Counts of records, by problem and class."""

    named: Ints
    """Those that several gold reviewers answered, of whom one named the class."""
    disputed: Ints
    alone: Ints = field(default_factory=lambda: np.zeros(2, int))
    """Those that one answered, and those that several did."""

    def add(self, labels: Resolved, sign: int) -> None:
        answers = labels.rows.answers
        kinds, distinct = kinds_of(() if answers is None else filter(None, answers))
        for each, records in zip(distinct, (sign * np.bincount(kinds)).tolist(), strict=True):
            for problem in range(len(self.named)):
                pairs = classes_in(each, problem).items()
                said = [c for name, c in pairs if name not in each.fallible and c >= 0]
                self.alone[int(len(said) > 1)] += records * bool(said)
                if len(said) > 1:
                    self.named[problem, list(set(said))] += records
                    self.disputed[problem, list(set(said))] += records * (len(set(said)) > 1)

    def are_many(self, problem: int) -> bool:
        """Where most records have several answers, the majority settles a dispute."""
        disputed = self.disputed[problem]
        is_high = (disputed >= _LEAST_DISPUTES) & (disputed > _DISPUTED_PART * self.named[problem])
        return bool(is_high.any() and self.alone[0] > self.alone[1])


class GateState(State):
    doubts: dict[str, Doubt] = {}
    proven: set[str] = set()
    """Both go by the problems' names."""
    fields_are_copies: bool = False
    fields_are_proven: bool = False
    unproven: list[int] = []
    """Until then, the numbers of the rows whose labels were fields of their records."""


class LabelGate:
    """A cache of the label rows."""

    def __init__(self, plan: Plan, states: States, counters: Counters) -> None:
        self._plan = plan
        self._config = plan.config.audit or AuditConfig()
        self._outcomes = counters.labels
        self.state = states.keep(GATE, GateState())
        self._names = plan.index.names if plan.index.is_multi_label else ("",)
        self._of_fields = self._no_evidence()
        self._has_warned = False
        self.clear()

    def _no_evidence(self) -> list[_Evidence]:
        return [_Evidence(model, self._plan.index.k) for model in self._plan.model.problems]

    def clear(self) -> None:
        self._evidence = self._no_evidence()
        shape = (self._plan.index.problems, self._plan.index.k)
        self._disputes = _Disputes(np.zeros(shape, int), np.zeros(shape, int))

    def enter(self, given: Resolved, entry: Entry) -> None:
        if entry.is_stored or not (labels := given.under(self._plan.basis)):
            return
        for problem, name in enumerate(self._names):
            if name not in self.state.proven:
                self._evidence[problem].add(labels, problem, entry.sign)
        if not self._config.reviewers:
            self._disputes.add(labels, entry.sign)

    @property
    def is_shut(self) -> Bools:
        """For each problem."""
        return np.array([name in self.state.doubts for name in self._names])

    def judge(self) -> bool:
        """Go by the labels as they stand, and say whether that has changed what counts."""
        each = ((name, self._doubt(problem, name)) for problem, name in enumerate(self._names))
        doubts = {name: doubt for name, doubt in each if doubt and not self._config.trust_labels}
        before = self.state.doubts
        self.state.doubts = doubts
        for doubt in set(doubts.values()) - set(before.values()):
            log(WARNING, "labels_doubted", doubt.message, stream=self._plan.name)
        return doubts.keys() != before.keys()

    def _doubt(self, problem: int, name: str) -> Doubt | None:
        if self._disputes.are_many(problem):
            return Doubt.DISPUTED
        if name in self.state.proven:
            return None
        evidence = self._evidence[problem]
        if self.state.doubts.get(name) == Doubt.COPIED and not evidence.has_errors:
            return Doubt.COPIED  # though a new model may expect no errors
        came_apart = self._outcomes[LabelOutcome.JOINED] > self._outcomes[LabelOutcome.INLINE]
        doubt = evidence.doubt(came_apart and not self._config.review)
        if not doubt and evidence.auc()[0] > 0.5 and evidence.has_errors:
            self.state.proven.add(name)
        return doubt

    def refuses_fields(self, batch: Batch) -> bool:
        """Whether the labels on these records are copies. They must not answer the review queue,
        so all are looked at as they come, whether or not their records are chosen."""
        if self.state.fields_are_proven or self._config.trust_labels:
            return False
        rows = LabelRows.of(batch, self._plan.basis, (), pane=np.full(len(batch), NO_PANE))
        labels = resolve(rows.where(rows.is_answered))
        for problem, evidence in enumerate(self._of_fields):
            evidence.add(labels, problem, 1)
        if any(evidence.has_errors for evidence in self._of_fields[-self._own_problems :]):
            self.state.fields_are_proven = True
            self.state.unproven = []
            return False
        self.state.fields_are_copies |= any(evidence.is_copied for evidence in self._of_fields)
        if self.state.fields_are_copies and not self._has_warned:
            self._has_warned = True
            log(WARNING, "labels_doubted", _FIELDS, stream=self._plan.name)
        return self.state.fields_are_copies

    @property
    def _own_problems(self) -> int:
        """All but that of any label, which no one score decides."""
        return max(self._plan.index.problems - 1, 1)

    def note_fields(self, numbers: Iterable[int]) -> None:
        """Note rows whose labels were fields of their records."""
        state = self.state
        if not (state.fields_are_proven or self._config.trust_labels):
            state.unproven += islice(numbers, _MOST_UNPROVEN - len(state.unproven))

    def take_unproven(self) -> list[int]:
        numbers = self.state.unproven
        self.state.unproven = []
        return numbers
