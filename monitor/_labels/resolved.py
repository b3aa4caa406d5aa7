"""What the answers on each record amount to. It does not depend on the config."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._data.answers import GONE_EARLY, UNSURE, RecordAnswers, agreed, class_in
from monitor._data.basis import Basis
from monitor._data.label_rows import LabelRows
from monitor._data.names import ABSENT
from monitor._data.rows import RowIndex


@dataclass(frozen=True, eq=False)
class Resolved:
    """What some label rows' answers amount to. Arrays are by record and problem."""

    rows: LabelRows
    label: Ints
    weight: Floats
    """The gold label, and 1 over the chance of getting it."""
    judged_weight: Floats | None = None
    """1 over the chance of being judged, or 0 for a record that was not."""
    votes: Floats | None = None
    """The fallible answers for each class. Both are None where there are only lone labels."""

    @property
    def index(self) -> RowIndex:
        return self.rows.basis.index

    @cached_property
    def amounts(self) -> Floats:
        return np.broadcast_to(self.rows.amounts[:, None], self.label.shape)

    @cached_property
    def has_weight(self) -> Bools:
        return self.weight * self.amounts > 0

    @cached_property
    def has_truth(self) -> Bools:
        """Where there is a gold label that counts."""
        return (self.label >= 0) & self.has_weight

    def under(self, basis: Basis) -> "Resolved | None":
        """The same with another basis's classes, if those mean the same."""
        rows = self.rows.under(basis)
        if rows is None:
            return None
        return self if rows is self.rows else resolve(rows)

    def where(self, wanted: Bools) -> "Resolved":
        if wanted.all():
            return self
        columns = (self.label, self.weight, self.judged_weight, self.votes)
        parts: list[Any] = [None if column is None else column[wanted] for column in columns]
        return Resolved(self.rows[wanted], *parts)


def resolve(rows: LabelRows) -> Resolved:
    """Work out the rows' gold labels, their weights and the fallible votes."""
    index = rows.basis.index
    shape = (len(rows), index.problems)
    label = np.broadcast_to(rows.label[:, None], shape)
    weight = np.broadcast_to(rows.weight[:, None], shape)
    if rows.answers is None:
        return Resolved(rows, label, weight)
    has_answers = rows.answers.astype(bool)
    answers: list[RecordAnswers] = rows.answers[has_answers].tolist()
    kinds, distinct = kinds_of(answers)
    label = label.copy()
    votes = np.zeros((*shape, index.k))
    is_judged = np.zeros(len(rows), dtype=bool)
    if answers:
        labels, counts = zip(*(_agreed(each, index) for each in distinct), strict=True)
        label[has_answers] = np.array(labels)[kinds]
        votes[has_answers] = np.array(counts)[kinds]
        is_judged[has_answers] = np.array([each.is_judged for each in distinct])[kinds]
    factors = np.ones(len(rows))
    factors[has_answers] = [each.gold_factor for each in answers]
    stated = np.zeros((len(rows), 1))
    stated[has_answers, 0] = [each.gold_weight or 0 for each in answers]
    drawn = weight * np.where(is_judged, factors, 1)[:, None]
    gold_weight = np.where((stated > 0) & (label != GONE_EARLY), stated, drawn)
    return Resolved(rows, label, gold_weight, weight * is_judged[:, None], votes)


def _agreed(answers: RecordAnswers, index: RowIndex) -> tuple[list[int], list[list[int]]]:
    """For each problem, the gold label and the fallible votes for each class."""
    labels = []
    votes = []
    for problem in range(index.problems):
        classes = msgspec.structs.replace(answers, by_reviewer=dict(classes_in(answers, problem)))
        gold, fallible = classes.split()
        is_gone = fallible and not (gold or classes.is_judged)
        labels.append(GONE_EARLY if is_gone else agreed(gold))
        votes.append([fallible.count(c) for c in range(index.k)])
    return labels, votes


def classes_in(answers: RecordAnswers, problem: int) -> dict[str, int]:
    """Each reviewer's answer to one problem. One who left this label out is unsure of it."""
    classes = {}
    for reviewer, answer in answers.by_reviewer.items():
        c = class_in(problem, answer) if isinstance(answer, str) else answer
        classes[reviewer] = UNSURE if c == ABSENT else c
    return classes


def kinds_of(answers: Iterable[RecordAnswers]) -> tuple[Ints, list[RecordAnswers]]:
    """Each record's position among the distinct sets of answers, which are few, and those sets."""
    positions: dict[Any, int] = defaultdict(count().__next__)
    keys = (
        (tuple(x.by_reviewer.items()), frozenset(x.fallible), x.lacks_gold, x.lacks_verdict, x.lead)
        for x in answers
    )
    kinds = np.fromiter(map(positions.__getitem__, keys), np.int64)
    return kinds, [
        RecordAnswers(
            dict(pairs), fallible=set(names), lacks_gold=gold, lacks_verdict=verdict, lead=lead
        )
        for pairs, names, gold, verdict, lead in positions
    ]
