"""A stream's reviewers, and what their answers on each record amount to."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from mlquantify.typing import Ints
from monitor._base.errors import InputError, listed
from monitor._config.stream import AuditConfig
from monitor._data.answers import GONE, NOBODY, UNSURE, Answer, Draw, RecordAnswers, agreed
from monitor._data.batch import Batch
from monitor._data.names import ABSENT

GONE_EARLY = -7
"""The label of a record that fallible reviewers found gone, and that no gold one has answered."""


class _Finding(NamedTuple):
    label: int
    votes: list[int]
    is_judged: bool


class Panel:
    def __init__(
        self, config: AuditConfig | None, k: int, class_in: Callable[[str], int] | None = None
    ) -> None:
        """``class_in`` gives the class that a multi-label answer has for this problem."""
        self._class_in = class_in
        self._k = k
        self.listed = config.reviewers if config else {}
        self.fallible = [name for name, own in self.listed.items() if not own.gold]
        self.budgets = {name: own.budget for name, own in self.listed.items() if own.budget}

    def team_of(self, reviewer: str) -> str:
        """``expert/ann`` is one of ``expert``."""
        team = reviewer.partition("/")[0]
        return team if team in self.listed and reviewer not in self.listed else reviewer

    def is_gold(self, reviewer: str) -> bool:
        if reviewer == NOBODY or not self.listed:
            return True
        own = self.listed.get(self.team_of(reviewer))
        return bool(own and own.gold)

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

    def split(self, sheet: RecordAnswers) -> tuple[list[Any], list[Any]]:
        """The gold answers, and the fallible ones."""
        gold = list[Answer]()
        fallible = list[Answer]()
        for reviewer, answer in sheet.answers.items():
            (gold if self.is_gold(reviewer) else fallible).append(answer)
        return gold, fallible

    def is_judged(self, sheet: RecordAnswers) -> bool:
        return any(answer != GONE for answer in self.split(sheet)[1])

    def yet_to_judge(self, sheet: RecordAnswers) -> list[str]:
        answered = set(map(self.team_of, sheet.answers))
        return [name for name in self.fallible if name not in answered]

    def yet_to_check(self, id_: str, sheet: RecordAnswers) -> list[str]:
        """The gold reviewer who owes an answer, if any. They share the queue by their budgets."""
        if sheet.draw != Draw.DRAWN or not self.budgets or self.split(sheet)[0]:
            return []
        ends = np.cumsum(list(self.budgets.values()))
        return [list(self.budgets)[np.searchsorted(ends, crc32(id_.encode()) % ends[-1], "right")]]

    def read(self, rows: Batch) -> Batch:
        """Rows whose ``label`` and ``weight`` are the gold ones, with the others' ``votes``."""
        if rows.answers is None:
            return rows
        has_sheet = rows.answers.astype(bool)
        sheets: list[RecordAnswers] = rows.answers[has_sheet].tolist()
        kinds, distinct = self.kinds_of(sheets)
        found = [self._finding(RecordAnswers(dict(answers))) for answers in distinct]
        label = np.full(len(rows), ABSENT) if rows.label is None else rows.label.copy()
        label[has_sheet] = np.array([x.label for x in found], dtype=np.int64)[kinds]
        votes = np.zeros((len(rows), self._k))
        votes[has_sheet] = np.reshape([x.votes for x in found], (-1, self._k))[kinds]
        is_judged = has_sheet.copy()
        is_judged[has_sheet] = np.array([x.is_judged for x in found], dtype=bool)[kinds]
        weight = rows.weights.copy()
        first_weight = weight * is_judged
        factors = np.ones(len(rows))
        factors[has_sheet] = [sheet.gold_factor for sheet in sheets]
        weight[is_judged] *= factors[is_judged]
        stated = np.zeros(len(rows))
        stated[has_sheet] = [sheet.gold_weight or 0 for sheet in sheets]
        weight = np.where((stated > 0) & (label != GONE_EARLY), stated, weight)
        return replace(rows, label=label, weight=weight, first_weight=first_weight, votes=votes)

    def _finding(self, sheet: RecordAnswers) -> _Finding:
        gold, fallible = self.split(sheet)
        is_judged = self.is_judged(sheet)
        label = GONE_EARLY if fallible and not (gold or is_judged) else agreed(gold)
        return _Finding(label, [fallible.count(c) for c in range(self._k)], is_judged)

    def kinds_of(self, sheets: Iterable[RecordAnswers]) -> tuple[Ints, list[list[tuple[str, int]]]]:
        """Each sheet's place among the distinct sets of answers, which are few, and those sets."""
        places: dict[tuple[tuple[str, Answer], ...], int] = defaultdict(count().__next__)
        kinds = np.array([places[tuple(x.answers.items())] for x in sheets], dtype=np.int64)
        return kinds, list(map(self.classes_in, places))

    def classes_in(self, answers: Iterable[tuple[str, Answer]]) -> list[tuple[str, int]]:
        """A gold reviewer who left this label out has not answered. A fallible one is unsure, so
        that the record is judged for all its labels or for none."""
        found = []
        for reviewer, answer in answers:
            if isinstance(answer, str):
                assert self._class_in
                answer = self._class_in(answer)
            if answer != ABSENT or not self.is_gold(reviewer):
                found.append((reviewer, UNSURE if answer == ABSENT else answer))
        return found
