"""What reviewers have said of a record."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

import msgspec

from monitor._data.names import ABSENT, UNKNOWN
from monitor._data.rows import RowIndex

UNSURE = -4
GONE = -5
"""Answers that are no class. A class is its position."""
RETRACTED = -6
GONE_EARLY = -7
"""The label of a record that fallible reviewers found gone, and that no gold one has answered."""
MISSING = -8
"""Stands for an answer that could not be read, or that a reviewer passed over."""
SKIPS = {"unsure": UNSURE, "gone": GONE}
MISSING_NAME = "missing"
YES, NO, NOT_KNOWN = "yn?"
Answer = int | str
"""On a multi-label record, an answer that is no skip has one of those letters for each label."""
NOBODY = ""
"""The reviewer of a label that names none."""


class LabelOutcome(StrEnum):
    """What became of a label. The values are metric labels."""

    INLINE = "inline"
    JOINED = "joined"
    WAITING = "waiting"
    REPEATED = "repeated"
    CORRECTED = "corrected"
    RETRACTED = "retracted"
    EXPIRED = "expired"
    UNKNOWN = "unknown"
    REJECTED = "rejected"


class Given(NamedTuple):
    """When an answer was given. Its fields are the file format."""

    time: int
    is_stated: bool = False
    """Otherwise the time is that at which the answer came."""
    cursor: tuple[str, int | float | str] | None = None
    """The name and the value of the cursor in its row, if a query gave it."""

    def is_before(self, other: "Given") -> bool:
        """Whether it is known to be the older. A stated time goes before a cursor."""
        if self.is_stated and self.time != other.time and (other.is_stated or not other.cursor):
            return self.time < other.time
        if not (self.cursor and other.cursor and self.cursor[0] == other.cursor[0]):
            return False
        is_comparable = isinstance(self.cursor[1], str) == isinstance(other.cursor[1], str)
        return is_comparable and self.cursor < other.cursor


class Label(NamedTuple):
    """An answer that came apart from its record."""

    id: str
    answer: Answer
    given: Given
    weight: float | None = None
    """1 over the chance that it states."""
    reviewer: str = NOBODY
    is_gold: bool | None = None
    """Whether its reviewer was gold, if it says so."""
    is_a_reply: bool = False
    """Whether it was read from a language model's reply."""
    ts: int | None = None
    """Its record's time, which tells records with one id apart."""
    key: str | None = None
    """Its name in the tool that it came from. A retraction may have only this, and no id."""
    updated: str = ""
    """The time that the tool gave it."""
    is_in_turn: bool = False
    """Whether its record was handed out from the top, so that none was passed over for it."""


class Draw(IntEnum):
    """Where a record stands with the gold queue."""

    NONE = 0
    WAITING = 1
    PASSED = 2
    DRAWN = 3


class RecordAnswers(msgspec.Struct, array_like=True):
    """One record's answers. The order of its fields is the file format."""

    by_reviewer: dict[str, Answer] = {}
    """Each reviewer's latest."""
    weight: float | None = None
    gold_weight: float | None = None
    """Those that its labels stated. Gold ones have their own where there are fallible reviewers."""
    draw: Draw = Draw.NONE
    gold_chance: float = 1.0
    """Of being drawn for the gold queue, once it had been judged."""
    fallible: set[str] = set()
    """The reviewers who were not gold when they answered."""
    given: dict[str, Given] = {}
    """For each reviewer's latest answer or retraction that came apart from the record."""
    lacks_gold: bool = False
    lacks_verdict: bool = False
    """Whether such an answer is MISSING. It counts as UNSURE, until a real one comes."""
    lead: str | None = None
    """The reviewer whose answer overrides the other gold ones, unless it is a skip."""

    def note_missing(self, label: Label, is_gold: bool, is_second_phase: bool) -> None:
        """Note an answer that is MISSING, unless there is one to stand in for it."""
        gold, verdicts = self.split()
        if gold or (verdicts and not is_gold):
            return
        self.lacks_gold = is_gold
        self.lacks_verdict |= not is_gold
        self._note_chance(label, is_second_phase)

    def take(self, label: Label, is_gold: bool, is_second_phase: bool) -> LabelOutcome:
        """Take an answer, unless its reviewer has given a later one."""
        if (before := self.given.get(label.reviewer)) and label.given.is_before(before):
            return LabelOutcome.REPEATED
        old = self.by_reviewer.get(label.reviewer, RETRACTED)
        was_gold = label.reviewer not in self.fallible
        if isinstance(old, str) and isinstance(label.answer, str):  # it may add to a partial one
            letters = (a if b == NOT_KNOWN else b for a, b in zip(old, label.answer, strict=True))
            label = label._replace(answer="".join(letters))
        is_same = label.answer == old and (old == RETRACTED or label.is_gold in (None, was_gold))
        if not is_same or label.given.is_stated or label.given.cursor:
            self.given[label.reviewer] = label.given
        if is_same:
            return LabelOutcome.REPEATED
        self.fallible.discard(label.reviewer)
        if label.answer == RETRACTED:
            del self.by_reviewer[label.reviewer]
            return LabelOutcome.RETRACTED
        self.lacks_gold &= self.is_judged and not is_gold
        self.lacks_verdict &= is_gold
        self.by_reviewer[label.reviewer] = label.answer
        if not is_gold:
            self.fallible.add(label.reviewer)
        self._note_chance(label, is_second_phase)
        return LabelOutcome.JOINED if old == RETRACTED else LabelOutcome.CORRECTED

    def _note_chance(self, label: Label, is_second_phase: bool) -> None:
        if is_second_phase:
            self.gold_weight = self.gold_weight or label.weight
        else:
            self.weight = self.weight or label.weight

    def add(self, later: "RecordAnswers") -> None:
        """Take other answers on the same record."""
        for reviewer in {*later.by_reviewer, *later.given}:
            answer = later.by_reviewer.get(reviewer, RETRACTED)
            label = Label("", answer, later.given.get(reviewer, Given(0)), reviewer=reviewer)
            self.take(label, reviewer not in later.fallible, False)
        self.lead = later.lead or self.lead
        self.weight = self.weight or later.weight
        self.gold_weight = self.gold_weight or later.gold_weight

    @property
    def is_empty(self) -> bool:
        return not (self.by_reviewer or self.lacks_gold or self.lacks_verdict)

    @property
    def is_complete(self) -> bool:
        return _are_complete(list(self.by_reviewer.values()))

    @property
    def gold_factor(self) -> float:
        """What the weight of a judged record's gold label is multiplied by."""
        return 0 if self.draw in (Draw.WAITING, Draw.PASSED) else 1 / self.gold_chance

    @property
    def lone(self) -> int | None:
        """The class, if all that there is is one class from nobody in particular."""
        answer = self.by_reviewer.get(NOBODY) if len(self.by_reviewer) == 1 else None
        is_plain = self.gold_weight is None and self.draw == Draw.NONE and not self.lacks_verdict
        return answer if isinstance(answer, int) and answer >= 0 and is_plain else None

    @property
    def columns(self) -> "tuple[int, RecordAnswers | None]":
        """A row's ``label`` and ``answers``. A lone class needs only the first."""
        is_ordered = any(given.is_stated or given.cursor for given in self.given.values())
        return (ABSENT, self) if self.lone is None or is_ordered else (self.lone, None)

    def split(self) -> tuple[list[Any], list[Any]]:
        """The gold answers, and the fallible ones. One that is missing is among them."""
        pairs = self.by_reviewer.items()
        gold = [answer for reviewer, answer in pairs if reviewer not in self.fallible]
        verdicts = [answer for reviewer, answer in pairs if reviewer in self.fallible]
        final = UNSURE if self.lead is None else self.by_reviewer.get(self.lead, UNSURE)
        gold = gold if final in SKIPS.values() else [final]
        return (
            [UNSURE] if self.lacks_gold else gold,
            [UNSURE] if self.lacks_verdict else verdicts,
        )

    @property
    def has_whole_gold(self) -> bool:
        return _are_complete([self.by_reviewer[x] for x in self.by_reviewer.keys() - self.fallible])

    @property
    def is_disputed(self) -> bool:
        """Whether a gold reviewer could not tell, or someone has named another class than they."""
        pairs = self.by_reviewer.items()
        gold = {answer for reviewer, answer in pairs if reviewer not in self.fallible} - {GONE}
        named = set(self.by_reviewer.values()) - set(SKIPS.values())
        if labels := [answer for answer in named if isinstance(answer, str)]:
            differ = any({YES, NO} <= set(letters) for letters in zip(*labels, strict=True))
        else:
            differ = len(named) > 1
        return gold == {UNSURE} or bool(gold and differ)

    @property
    def is_judged(self) -> bool:
        return self.lacks_verdict or any(self.by_reviewer[x] != GONE for x in self.fallible)

    def translated(self, old: RowIndex, new: RowIndex) -> "RecordAnswers | None":
        """A copy for other classes. It is None if they lack one that an answer names."""
        answers = {name: translated(x, old, new) for name, x in self.by_reviewer.items()}
        if UNKNOWN in answers.values():
            return None
        return msgspec.structs.replace(RecordAnswers.of(ABSENT, self), by_reviewer=answers)

    @classmethod
    def of(cls, label: int, answers: "RecordAnswers | None", time: int = 0) -> "RecordAnswers":
        """Make a copy from a row's ``label`` and ``answers``, and the time of its latest."""
        if answers is None:
            return cls({NOBODY: label}, given={NOBODY: Given(time)}) if label >= 0 else cls()
        return msgspec.structs.replace(
            answers,
            by_reviewer=dict(answers.by_reviewer),
            fallible=set(answers.fallible),
            given=dict(answers.given),
        )


def _are_complete(answers: list[Answer]) -> bool:
    """Whether there are some, and together they leave out no label of a multi-label record.

    >>> _are_complete(["y?", "?n"]), _are_complete(["y?"]), _are_complete([GONE])
    (True, False, True)
    """
    if not all(isinstance(answer, str) for answer in answers):
        return True
    by_label = zip(*map(str, answers), strict=True)
    return bool(answers) and not any(set(letters) == {NOT_KNOWN} for letters in by_label)


def translated(answer: Answer, old: RowIndex, new: RowIndex) -> Answer:
    """The same answer among other classes, by their names. It is UNKNOWN if they lack its class.

    >>> translated("yn", RowIndex(("any", "a", "b"), True), RowIndex(("any", "b", "c"), True))
    'n?'
    """
    if old == new or (isinstance(answer, int) and answer < 0):
        return answer
    if old.is_multi_label != new.is_multi_label:
        return UNKNOWN
    if isinstance(answer, str):
        letters = dict(zip(old.classes[1:], answer, strict=True))
        return "".join(letters.get(name, NOT_KNOWN) for name in new.classes[1:])
    name = old.classes[answer]
    return new.classes.index(name) if name in new.classes else UNKNOWN


def agreed(answers: Iterable[int]) -> int:
    """The class that most name. A tie is UNSURE, and a skip counts only where none names a class.

    >>> agreed([1, GONE]), agreed([0, 1, 1]), agreed([0, 1]) == UNSURE, agreed([]) == ABSENT
    (1, 1, True, True)
    """
    counts = Counter(answers)
    classes = [pair for pair in counts.most_common() if pair[0] >= 0]
    if not classes:
        return min(counts, default=ABSENT)
    is_tie = len(classes) > 1 and classes[0][1] == classes[1][1]
    return UNSURE if is_tie else classes[0][0]


def class_in(problem: int, answer: str) -> int:
    """The class that a multi-label answer gives a problem.

    Whether a record has some label is taken only from an answer on all of them. A partial one can
    show that it has, but never that it has not, so those would bias the share upwards.

    >>> [class_in(problem, "ny?") for problem in range(4)], class_in(0, "nyn")
    ([-1, 0, 1, -1], 1)
    """
    letters = answer[problem - 1] if problem else answer
    return ABSENT if NOT_KNOWN in letters else int(YES in letters)


class LabelRemarks(NamedTuple):
    """What whoever sent some labels is told."""

    unmatched: list[tuple[str, str]]
    """The ids of some that found no record, each with the reason."""
    warnings: list[str]


class ReviewOutcome(StrEnum):
    """What became of a record that was chosen for review. The values are metric labels."""

    CHOSEN = "chosen"
    LABELLED = "labelled"
    UNLABELLED = "unlabelled"


class ReviewEntry(NamedTuple):
    """A record in a reviewer's list."""

    id: str
    ts: int
    chance: float | None
    """None in a list of records that have answers, since it would hint at those."""
    carried: dict[str, Any]


class ReviewerFigures(NamedTuple):
    """One reviewer's work. The maps are by the true class."""

    is_gold: bool
    answers: int
    unsure: int
    gone: int
    checked: dict[str, int]
    error_rates: dict[str, list[float]]
    """Each with its bounds."""
    backlog: int | None = None
    """It is None for a reviewer who is not listed."""
