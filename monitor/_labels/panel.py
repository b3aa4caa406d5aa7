"""A stream's reviewers, as the config lists them today."""

from difflib import get_close_matches
from zlib import crc32

import numpy as np

from monitor._base.errors import InputError, listed
from monitor._config.stream import AuditConfig
from monitor._data.answers import (
    MISSING,
    NOBODY,
    Draw,
    Label,
    LabelOutcome,
    RecordAnswers,
)


class Panel:
    """Knows who is gold, and who is asked what."""

    def __init__(self, config: AuditConfig) -> None:
        self.listed = config.reviewers
        self.lead = config.lead
        self.names = config.names
        self._trusts_replies = config.trust_labels
        self.fallible = [name for name, role in self.listed.items() if not role.gold]
        self.budgets = {name: role.budget for name, role in self.listed.items() if role.budget}

    def team_of(self, reviewer: str) -> str:
        """The listed name that a reviewer goes under. ``expert/ann`` is one of ``expert``."""
        team = reviewer.partition("/")[0]
        return team if team in self.names and reviewer not in self.names else reviewer

    def is_lead(self, reviewer: str) -> bool:
        return self.team_of(reviewer) == self.lead

    def is_gold(self, reviewer: str) -> bool:
        if reviewer == NOBODY or not self.listed or self.is_lead(reviewer):
            return True
        role = self.listed.get(self.team_of(reviewer))
        return bool(role and role.gold)

    def gives_gold(self, label: Label) -> bool:
        """A language model's reply is no truth unless the user says so."""
        if label.is_gold is not None:
            return label.is_gold
        if label.is_a_reply and not self.listed:
            return self._trusts_replies
        return self.is_gold(label.reviewer)

    def take(self, answers: RecordAnswers, label: Label) -> LabelOutcome | None:
        """Add a label to its record's answers. It stays as gold as its reviewer is now. One that is
        MISSING has no outcome."""
        is_gold = self.gives_gold(label)
        if self.team_of(label.reviewer) in self.listed:
            label = label._replace(is_gold=is_gold)
        is_second_phase = is_gold and bool(self.listed or answers.fallible)
        if label.answer == MISSING:
            answers.note_missing(label, is_gold, is_second_phase)
            return None
        if is_gold and self.is_lead(label.reviewer):
            answers.lead = label.reviewer
        return answers.take(label, is_gold, is_second_phase)

    def slip_of(self, reviewer: str) -> str | None:
        """The listed name that an unlisted one may be a slip of."""
        team = self.team_of(reviewer)
        if team in self.names:
            return None
        return next(iter(get_close_matches(team.partition("/")[0], self.listed, 1, 0.75)), None)

    def queues_of(self, reviewer: str | None) -> tuple[bool, list[str]]:
        """Whether a reviewer is asked for the records that nobody has answered, and under which
        names for the others."""
        if reviewer and self.is_lead(reviewer):
            return False, [self.team_of(reviewer)]
        if not (reviewer and self.listed):
            return True, []
        if (team := self.team_of(reviewer)) not in self.listed:
            raise InputError(
                f"there is no reviewer {reviewer!r}, only {listed(self.names)}. Without a name, "
                "the list has the records that nobody has answered."
            )
        if self.is_gold(team) and self.budgets:
            return False, [team] if team in self.budgets else list(self.budgets)
        return True, [team]

    def yet_to_judge(self, answers: RecordAnswers) -> list[str]:
        answered = set(map(self.team_of, answers.by_reviewer))
        return [name for name in self.fallible if name not in answered]

    def yet_to_settle(self, answers: RecordAnswers, weight: float) -> list[str]:
        """The lead, if they owe an answer. Where no gold label counts, neither would theirs."""
        if not self.lead or answers.lead in answers.by_reviewer:
            return []
        counts = weight and (answers.gold_weight or answers.gold_factor)
        return [self.lead] if counts and answers.is_disputed else []

    def yet_to_check(self, id_: str, answers: RecordAnswers) -> list[str]:
        """The gold reviewer who owes an answer, if any. They share the queue by their budgets."""
        if answers.draw != Draw.DRAWN or not self.budgets or answers.has_whole_gold:
            return []
        ends = np.cumsum(list(self.budgets.values()))
        return [list(self.budgets)[np.searchsorted(ends, crc32(id_.encode()) % ends[-1], "right")]]
