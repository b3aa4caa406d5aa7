"""A stream's reviewers, and what their answers on each record amount to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any
from zlib import crc32

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.errors import InputError, listed
from monitor._config.stream import AuditConfig
from monitor._data.answers import (
    GONE,
    GONE_EARLY,
    NOBODY,
    UNSURE,
    Answer,
    Draw,
    RecordAnswers,
    agreed,
    class_in,
)
from monitor._data.label_rows import LabelRows
from monitor._data.names import ABSENT
from monitor._data.rows import RowIndex


@dataclass(frozen=True, eq=False)
class Resolved:
    """What some label rows' answers amount to. Arrays are by record and problem."""

    rows: LabelRows
    index: RowIndex
    label: Ints
    weight: Floats
    """The gold label, and 1 over the chance of getting it."""
    judged_weight: Floats | None = None
    """1 over the chance of being judged, or 0 for a record that was not."""
    votes: Floats | None = None
    """The fallible answers for each class. Both are None where there are only lone labels."""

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

    def where(self, wanted: Bools) -> "Resolved":
        if wanted.all():
            return self
        columns = (self.label, self.weight, self.judged_weight, self.votes)
        parts: list[Any] = [None if column is None else column[wanted] for column in columns]
        return Resolved(self.rows[wanted], self.index, *parts)


class Panel:
    """Knows who is gold, and who is asked what."""

    def __init__(self, config: AuditConfig | None, index: RowIndex) -> None:
        self.index = index
        self.listed = config.reviewers if config else {}
        self.fallible = [name for name, role in self.listed.items() if not role.gold]
        self.budgets = {name: role.budget for name, role in self.listed.items() if role.budget}

    def team_of(self, reviewer: str) -> str:
        """The listed name that a reviewer goes under. ``expert/ann`` is one of ``expert``."""
        team = reviewer.partition("/")[0]
        return team if team in self.listed and reviewer not in self.listed else reviewer

    def is_gold(self, reviewer: str) -> bool:
        if reviewer == NOBODY or not self.listed:
            return True
        role = self.listed.get(self.team_of(reviewer))
        return bool(role and role.gold)

    def is_second_phase(self, reviewer: str) -> bool:
        return bool(self.listed) and self.is_gold(reviewer)

    def queues_of(self, reviewer: str | None) -> tuple[bool, list[str]]:
        """Whether a reviewer is asked for the records that nobody has answered, and under which
        names for the others."""
        if not (reviewer and self.listed):
            return True, []
        if (team := self.team_of(reviewer)) not in self.listed:
            raise InputError(
                f"there is no reviewer {reviewer!r}, only {listed(self.listed)}. Without a name, "
                "the list has the records that nobody has answered."
            )
        if self.is_gold(team) and self.budgets:
            return False, [team] if team in self.budgets else list(self.budgets)
        return True, [team]

    def split(self, answers: RecordAnswers) -> tuple[list[Any], list[Any]]:
        """The gold answers, and the fallible ones."""
        gold = list[Answer]()
        fallible = list[Answer]()
        for reviewer, answer in answers.by_reviewer.items():
            (gold if self.is_gold(reviewer) else fallible).append(answer)
        return gold, fallible

    def is_judged(self, answers: RecordAnswers) -> bool:
        return any(answer != GONE for answer in self.split(answers)[1])

    def yet_to_judge(self, answers: RecordAnswers) -> list[str]:
        answered = set(map(self.team_of, answers.by_reviewer))
        return [name for name in self.fallible if name not in answered]

    def yet_to_check(self, id_: str, answers: RecordAnswers) -> list[str]:
        """The gold reviewer who owes an answer, if any. They share the queue by their budgets."""
        if answers.draw != Draw.DRAWN or not self.budgets or self.split(answers)[0]:
            return []
        ends = np.cumsum(list(self.budgets.values()))
        return [list(self.budgets)[np.searchsorted(ends, crc32(id_.encode()) % ends[-1], "right")]]

    def resolve(self, rows: LabelRows) -> Resolved:
        """Work out the rows' gold labels, their weights and the fallible votes."""
        shape = (len(rows), self.index.problems)
        label = np.broadcast_to(rows.label[:, None], shape)
        weight = np.broadcast_to(rows.weight[:, None], shape)
        if rows.answers is None:
            return Resolved(rows, self.index, label, weight)
        has_answers = rows.answers.astype(bool)
        answers: list[RecordAnswers] = rows.answers[has_answers].tolist()
        kinds, distinct = kinds_of(answers)
        label = label.copy()
        votes = np.zeros((*shape, self.index.k))
        is_judged = np.zeros(len(rows), dtype=bool)
        if answers:
            labels, counts = zip(*map(self._agreed, distinct), strict=True)
            label[has_answers] = np.array(labels)[kinds]
            votes[has_answers] = np.array(counts)[kinds]
            is_judged[has_answers] = np.array(list(map(self.is_judged, distinct)))[kinds]
        factors = np.ones(len(rows))
        factors[has_answers] = [each.gold_factor for each in answers]
        stated = np.zeros((len(rows), 1))
        stated[has_answers, 0] = [each.gold_weight or 0 for each in answers]
        drawn = weight * np.where(is_judged, factors, 1)[:, None]
        gold_weight = np.where((stated > 0) & (label != GONE_EARLY), stated, drawn)
        return Resolved(rows, self.index, label, gold_weight, weight * is_judged[:, None], votes)

    def _agreed(self, answers: RecordAnswers) -> tuple[list[int], list[list[int]]]:
        """For each problem, the gold label and the fallible votes for each class."""
        labels = []
        votes = []
        for problem in range(self.index.problems):
            classes = RecordAnswers(dict(self.classes_in(answers, problem)))
            gold, fallible = self.split(classes)
            is_gone = fallible and not (gold or self.is_judged(classes))
            labels.append(GONE_EARLY if is_gone else agreed(gold))
            votes.append([fallible.count(c) for c in range(self.index.k)])
        return labels, votes

    def classes_in(self, answers: RecordAnswers, problem: int) -> dict[str, int]:
        """Each reviewer's answer to one problem.

        A gold reviewer who left this label out has not answered. A fallible one is unsure, so that
        the record is judged for all its labels or for none.
        """
        classes = {}
        for reviewer, answer in answers.by_reviewer.items():
            c = class_in(problem, answer) if isinstance(answer, str) else answer
            if c != ABSENT or not self.is_gold(reviewer):
                classes[reviewer] = UNSURE if c == ABSENT else c
        return classes


def kinds_of(answers: Iterable[RecordAnswers]) -> tuple[Ints, list[RecordAnswers]]:
    """Each record's place among the distinct sets of answers, which are few, and those sets."""
    places: dict[tuple[tuple[str, Answer], ...], int] = defaultdict(count().__next__)
    kinds = np.array([places[tuple(x.by_reviewer.items())] for x in answers], dtype=np.int64)
    return kinds, [RecordAnswers(dict(pairs)) for pairs in places]
