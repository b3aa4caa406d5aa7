"""A stream's reviewers, and what their answers on each record amount to."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from monitor._answers import GONE, NOBODY, Draw, Sheet, agreed
from monitor._config.stream import AuditConfig
from monitor._errors import InputError, listed
from monitor._records import ABSENT, Batch

GONE_EARLY = -7
"""The label of a record that fallible reviewers found gone, and that no gold one has answered."""


class Panel:
    def __init__(self, config: AuditConfig | None, k: int) -> None:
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

    def split(self, sheet: Sheet) -> tuple[list[int], list[int]]:
        """The gold answers, and the fallible ones."""
        gold = list[int]()
        fallible = list[int]()
        for reviewer, answer in sheet.answers.items():
            (gold if self.is_gold(reviewer) else fallible).append(answer)
        return gold, fallible

    def is_judged(self, sheet: Sheet) -> bool:
        return any(answer != GONE for answer in self.split(sheet)[1])

    def yet_to_judge(self, sheet: Sheet) -> list[str]:
        answered = set(map(self.team_of, sheet.answers))
        return [name for name in self.fallible if name not in answered]

    def yet_to_check(self, id_: str, sheet: Sheet) -> list[str]:
        """The gold reviewer who owes an answer, if any. They share the queue by their budgets."""
        if sheet.draw != Draw.DRAWN or not self.budgets or self.split(sheet)[0]:
            return []
        ends = np.cumsum(list(self.budgets.values()))
        return [list(self.budgets)[np.searchsorted(ends, crc32(id_.encode()) % ends[-1], "right")]]

    def read(self, rows: Batch) -> Batch:
        """Rows whose ``label`` and ``weight`` are the gold ones, with the others' ``votes``."""
        if rows.sheets is None:
            return rows
        label = np.full(len(rows), ABSENT) if rows.label is None else rows.label.copy()
        weight = rows.weights.copy()
        first_weight = np.zeros(len(rows))
        votes = np.zeros((len(rows), self._k))
        for row, sheet in enumerate(rows.sheets.tolist()):
            if sheet is None:
                continue
            gold, fallible = self.split(sheet)
            label[row] = agreed(gold)
            if any(answer != GONE for answer in fallible):
                first_weight[row] = weight[row]
                for answer in fallible:
                    votes[row, max(answer, 0)] += answer >= 0
                is_left_out = sheet.draw in (Draw.WAITING, Draw.PASSED)
                weight[row] = 0 if is_left_out else weight[row] / sheet.gold_chance
            elif fallible and not gold:
                label[row] = GONE_EARLY
            if gold and sheet.gold_weight:
                weight[row] = sheet.gold_weight
        return replace(rows, label=label, weight=weight, first_weight=first_weight, votes=votes)
