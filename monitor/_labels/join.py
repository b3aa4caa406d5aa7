"""Finds the record of each label that comes apart from it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from logging import WARNING
from math import inf
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.errors import quoted
from monitor._base.logs import log
from monitor._config.stream import AuditConfig
from monitor._data.answers import (
    MISSING,
    NOBODY,
    RETRACTED,
    Draw,
    Label,
    LabelOutcome,
    LabelRemarks,
    RecordAnswers,
    translated,
)
from monitor._data.basis import Basis
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._data.names import UNKNOWN
from monitor._labels.kept import KeptLabels, times_of
from monitor._labels.lists import ReviewLists
from monitor._labels.panel import Panel
from monitor._plan.plan import Plan
from monitor._store.blocks import Numbered
from monitor._store.pending import Pending
from monitor._store.waiting import WaitingLabels, key_of
from monitor._tally.segments import Slots

_UNMATCHED_SHOWN = 10
_DROPPED = "its record has been dropped, after `retention` or past `max_records`"
_FINAL = "its record's periods are final"
_NO_SUCH_CLASS = "its record was scored when the stream had no such class"
_NO_ROOM = "no record with this id is known, and `max_labels` labels already wait. Send it later."
_ALL_GOLD = (
    "these labels name their reviewers, and all are taken as the truth. If some are fallible, list "
    "all in `audit.reviewers` and send their answers again, or give replay --gold."
)
_REPLIES = (
    "these labels are a language model's replies, so they count as verdicts, which gold labels "
    "must check. If they are the truth, set `audit.trust_labels`, or give replay --trust-labels."
)
_PASSED_OVER = (
    "some records were passed over while later ones in the list were answered. Until they are "
    "answered too, the intervals allow for their being of any class. If reviewers do not work "
    "from the top, set `audit.review.in_order: false`."
)
_NAMELESS = (
    "labels without a `reviewer` were taken as gold, for records in the fallible reviewers' list. "
    "If they are verdicts, retract them, and post them again with their reviewer."
)
_NOT_DRAWN = (
    "a gold label for a record that was not drawn for the gold list does not count, unless it has "
    "an audit_probability. If you choose the gold sample yourself, give no reviewer a budget."
)


class LabelStores(NamedTuple):
    kept: KeptLabels
    waiting: WaitingLabels
    pending: Pending


@dataclass
class _Joining:
    """One call's labels, by where their records are, and what has become of them so far."""

    now: int
    is_open: Callable[[Ints], Bools]
    """Whether a period still takes labels for the records of these times."""
    remarks: LabelRemarks
    with_rows: dict[int, list[Label]] = field(default_factory=dict)
    chosen: dict[int, list[Label]] = field(default_factory=dict)
    pending: dict[int, list[Label]] = field(default_factory=dict)
    """These three are by the numbers of the rows."""
    unknown: dict[str, list[Label]] = field(default_factory=dict)
    undrawn: list[int] = field(default_factory=list)


class LabelJoiner:
    def __init__(
        self,
        plan: Plan,
        stores: LabelStores,
        lists: ReviewLists,
        panel: Panel,
        slots: Slots,
        counters: Counters,
    ) -> None:
        self._plan = plan
        self._config = plan.config.audit or AuditConfig()
        self._kept = stores.kept
        self._waiting = stores.waiting
        self._pending = stores.pending
        self._panel = panel
        self._lists = lists
        self._queue = lists.queue
        self._slots = slots
        self._outcomes = counters.labels
        self._warned: set[str] = set()

    def join(
        self, labels: Sequence[Label], now: int, is_open: Callable[[Ints], Bools], is_posted: bool
    ) -> LabelRemarks:
        """Let each label find its record, replace its reviewer's earlier one, or wait. Labels that
        are posted may be turned away for want of room, since their sender is told."""
        remarks = LabelRemarks([], [])
        self._doubt_reviewers(labels, remarks)
        current = [self._waiting.by_key(x, now) if x.key else x for x in labels]
        self._outcomes[LabelOutcome.REPEATED] += current.count(None)
        places = self._lists.places_of(filter(None, current))
        self._join(_Joining(now, is_open, remarks), list(filter(None, current)), is_posted)
        if passed := self._lists.passed_over(places, now):
            self._join(_Joining(now, is_open, LabelRemarks([], [])), passed, is_posted)
            self._warn(_PASSED_OVER, remarks)
        return remarks

    def _doubt_reviewers(self, labels: Sequence[Label], remarks: LabelRemarks) -> None:
        panel = self._panel
        unsaid = [label for label in labels if label.is_gold is None]
        if not (panel.listed or self._config.trust_labels):
            if any(label.reviewer and not label.is_a_reply for label in unsaid):
                self._warn(_ALL_GOLD)
            if any(label.is_a_reply for label in unsaid):
                self._warn(_REPLIES, remarks)
        for name in dict.fromkeys(label.reviewer for label in unsaid) if panel.listed else ():
            if meant := panel.slip_of(name):
                message = (
                    f"the reviewer {quoted(name)} is not listed, so the labels count as verdicts. "
                    f"If {quoted(meant)} was meant, retract them and send them again."
                )
                self._warn(message, remarks)

    def _join(self, joining: _Joining, labels: list[Label], is_posted: bool) -> None:
        self._locate(joining, labels)
        for stored in self._kept.store.take(joining.with_rows):
            self._revise(joining, stored)
        for stored in self._queue.rows.take(joining.chosen):
            self._add(joining, stored, joining.chosen)
        for stored in self._pending.rows.take(joining.pending):
            self._pending.release(self._add(joining, stored, joining.pending))
        self._wait(joining, is_posted)
        self._lists.draw(joining.undrawn, joining.now)

    def _locate(self, joining: _Joining, labels: list[Label]) -> None:
        """Of several records with one id, a label is for the one whose time it states, or else the
        one that is listed, or else the newest that has answers."""
        ids = [label.id for label in labels]
        of_rows = self._kept.store.find(ids)
        times: dict[int, int] = {}
        for numbers, rows in self._kept.store.take(set(chain.from_iterable(of_rows))):
            times |= dict(compress(zip(numbers, rows.ts.tolist(), strict=True), rows.is_answered))
        for label, numbers, pending in zip(
            labels, of_rows, self._pending.index.find(ids), strict=True
        ):
            numbers = [number for number in numbers if number in times]
            of_its_time = [number for number in numbers if times[number] == label.ts]
            listed = self._queue.listed(label.id)
            if listed and not (of_its_time and listed.ts != label.ts):
                numbers = [] if listed.label_row is None else [listed.label_row]
                of_its_time = []
            numbered = self._of_its_time(label, pending) if not (of_its_time or listed) else None
            if numbered is not None:
                joining.pending.setdefault(numbered, []).append(label)
            elif numbers:
                joining.with_rows.setdefault((of_its_time or numbers)[-1], []).append(label)
            elif listed and listed.record is not None:
                joining.chosen.setdefault(listed.record, []).append(label)
            elif not pending:
                joining.unknown.setdefault(key_of(label.id, label.ts), []).append(label)
            elif (number := self._pending.first_waiting(pending)) is not None:
                joining.pending.setdefault(number, []).append(label)
            elif label.answer == RETRACTED:
                self._outcomes[LabelOutcome.REPEATED] += 1
            elif label.answer != MISSING:
                self._refuse(joining, label.id, _DROPPED, [LabelOutcome.JOINED])

    def _of_its_time(self, label: Label, numbers: list[int]) -> int | None:
        """Among several records with its id, the waiting one whose time a label states."""
        if label.ts is None or len(numbers) < 2:
            return None
        blocks = self._pending.rows.take(numbers)
        timely = (compress(x.numbers, x.rows.ts == label.ts) for x in blocks)
        return self._pending.first_waiting(list(chain.from_iterable(timely)))

    def _revise(self, joining: _Joining, stored: Numbered) -> None:
        """Take the labels whose records have label rows."""
        rows = stored.rows
        is_final = rows.in_periods() & ~joining.is_open(rows.ts)
        before = rows.all_answers()
        after = rows.all_answers()
        is_news = np.zeros(len(rows), dtype=bool)
        weights = rows.weight.copy()
        amounts = rows.amounts
        for at, (number, answers) in enumerate(zip(stored.numbers, after, strict=True)):
            labels = joining.with_rows[number]
            outcomes = self._take(joining, answers, labels, rows.basis)
            if is_final[at]:
                self._refuse(joining, labels[0].id, _FINAL, outcomes)
                continue
            self._outcomes.update(outcomes)
            is_news[at] = any(outcome != LabelOutcome.REPEATED for outcome in outcomes)
            is_news[at] |= answers.split() != before[at].split()
            if is_news[at]:
                is_drawn = self._config.review and weights[at]
                if answers.weight and not before[at].weight and not is_drawn:
                    weights[at] = answers.weight
                self._enter_draw(joining, answers, weights[at] * amounts[at])
        times = times_of(after, len(rows), joining.now)
        new = Numbered(
            stored.numbers, replace(rows, weight=weights, labelled_at=times).with_answers(after)
        )
        is_reordered = ~(is_news | is_final) & [a != b for a, b in zip(before, after, strict=True)]
        if is_reordered.any():  # an answer was given again, which changes no sum
            self._kept.store.revise(*new.where(is_reordered))
        if is_news.any():
            self._kept.revise(stored.where(is_news), new.rows.where(is_news))
            self._follow(joining, new.where(is_news))

    def _add(
        self, joining: _Joining, records: Numbered, labels: Mapping[int, list[Label]]
    ) -> list[int]:
        """Make label rows of records that waited, and give the numbers of those that have one."""
        rows = records.rows
        ids = [labels[number][0].id for number in records.numbers]
        is_final = rows.in_periods() & ~joining.is_open(rows.ts)
        is_chosen = labels is joining.chosen
        every = [RecordAnswers() for _ in ids]
        is_added = np.zeros(len(rows), dtype=bool)
        weights = rows.weight.copy()
        amounts = rows.amounts
        for at, (number, answers) in enumerate(zip(records.numbers, every, strict=True)):
            outcomes = self._take(joining, answers, labels[number], rows.basis)
            if is_final[at]:
                self._refuse(joining, ids[at], _FINAL, outcomes)
                continue
            self._outcomes.update(outcomes)
            is_added[at] = not answers.is_empty
            if not is_chosen:
                weights[at] = answers.weight or weights[at]
            elif self._panel.fallible and answers.by_reviewer.keys() == {NOBODY}:
                self._warn(_NAMELESS, joining.remarks)
            self._enter_draw(joining, answers, weights[at] * amounts[at])
        if is_added.any():
            times = times_of(every, len(rows), joining.now)
            rows = replace(rows, ids=np.array(ids, dtype=object), weight=weights, labelled_at=times)
            self._follow(joining, self.keep(rows.with_answers(every).where(is_added), joining.now))
        return records.where(is_added).numbers

    def keep(self, rows: LabelRows, now: int) -> Numbered:
        """Count and store the label rows of records that have waited."""
        has_slots = rows.segments is not None and rows.segment_by == self._plan.config.segment_by
        rows = replace(
            rows, slot=self._slots.find(rows.segments) if rows.segments and has_slots else None
        )
        self._kept.count(rows)
        return self._kept.keep(rows, now)

    def _follow(self, joining: _Joining, stored: Numbered) -> None:
        self._lists.follow(stored, joining.now)
        is_waiting = (answers.draw == Draw.WAITING for answers in stored.rows.all_answers())
        joining.undrawn += compress(stored.numbers, is_waiting)

    def _take(
        self, joining: _Joining, answers: RecordAnswers, labels: list[Label], basis: Basis
    ) -> list[LabelOutcome]:
        """Add labels to the answers on a record that was counted under this basis."""
        outcomes = []
        for label in labels:
            answer = translated(label.answer, self._plan.index, basis.index)
            if answer == UNKNOWN:
                self._reject(joining, label.id, _NO_SUCH_CLASS, 1)
            elif outcome := self._panel.take(answers, label._replace(answer=answer)):
                outcomes.append(outcome)
        return outcomes

    def _enter_draw(self, joining: _Joining, answers: RecordAnswers, mass: float) -> None:
        if not self._panel.budgets:
            return
        if answers.draw in (Draw.NONE, Draw.WAITING):
            answers.draw = Draw.WAITING if mass and answers.is_judged else Draw.NONE
        has_chance = answers.draw != Draw.PASSED or answers.gold_weight
        if answers.has_whole_gold and not has_chance:
            self._warn(_NOT_DRAWN, joining.remarks)

    def _wait(self, joining: _Joining, is_posted: bool) -> None:
        """Keep the labels whose records are yet to come."""
        if not joining.unknown:
            return
        early = self._waiting.of(list(joining.unknown))
        room = self._config.max_labels - len(self._waiting) if is_posted else inf
        for key, labels in joining.unknown.items():
            id_ = labels[0].id
            room -= key not in early
            if room < 0 and key not in early:
                self._reject(joining, id_, _NO_ROOM, len(labels))
                continue
            answers = early.get(key) or RecordAnswers()
            outcomes = self._take(joining, answers, labels, self._plan.basis)
            self._waiting.wait(key, answers, joining.now)
            self._outcomes.update(
                LabelOutcome.WAITING if x == LabelOutcome.JOINED else x for x in outcomes
            )
            if answers.by_reviewer and len(joining.remarks.unmatched) < _UNMATCHED_SHOWN:
                joining.remarks.unmatched.append((id_, self._why_unknown(id_)))

    def _refuse(self, joining: _Joining, id_: str, why: str, outcomes: list[LabelOutcome]) -> None:
        """Count labels that have come too late, apart from those that were known."""
        repeats = outcomes.count(LabelOutcome.REPEATED)
        self._outcomes[LabelOutcome.REPEATED] += repeats
        self._outcomes[LabelOutcome.EXPIRED] += len(outcomes) - repeats
        if len(outcomes) > repeats and len(joining.remarks.unmatched) < _UNMATCHED_SHOWN:
            joining.remarks.unmatched.append((id_, why))

    def _reject(self, joining: _Joining, id_: str, why: str, labels: int) -> None:
        self._outcomes[LabelOutcome.REJECTED] += labels
        if len(joining.remarks.unmatched) < _UNMATCHED_SHOWN:
            joining.remarks.unmatched.append((id_, why))

    def _why_unknown(self, id_: str) -> str:
        advice = "Post the list back with its id_text column."
        if longer := self._queue.padded(id_):
            return f"the list has {quoted(longer)}; a spreadsheet may have cut its zeros. {advice}"
        if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id_):
            return f"a spreadsheet may have rounded this id. {advice}"
        if self._config.review and not self._config.keeps_all:
            return "no record with this id was chosen for review. It waits, in case one comes."
        return "no record with this id is known. It waits, in case one comes."

    def _warn(self, message: str, remarks: LabelRemarks | None = None) -> None:
        if remarks and message not in remarks.warnings:
            remarks.warnings.append(message)
        if message not in self._warned:
            self._warned.add(message)
            log(WARNING, "review", message, stream=self._plan.name)
