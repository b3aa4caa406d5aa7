"""Brings labels and their records together, whichever comes first."""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from logging import WARNING
from math import inf

import numpy as np

from monitor._base.errors import quoted
from monitor._base.logs import log
from monitor._config.stream import AuditConfig
from monitor._data.answers import (
    NOBODY,
    Draw,
    Label,
    LabelOutcome,
    LabelRemarks,
    RecordAnswers,
    agreed,
)
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._data.names import ABSENT, spelt
from monitor._labels.kept import KeptLabels
from monitor._labels.lists import ReviewLists
from monitor._labels.sample import Sample
from monitor._plan.plan import Plan
from monitor._store.pending import Pending
from monitor._store.queue import ReviewQueue
from monitor._store.waiting import WaitingLabels
from monitor._tally.segments import Slots

_UNMATCHED_SHOWN = 10
_DROPPED = "its record has been dropped, after `retention` or past `max_records` or `max_labels`"
_FINAL = "its record's day is final"
_ALL_GOLD = (
    "these labels name their reviewers, and all are taken as the truth. If some are fallible, list "
    "the gold ones in `audit.reviewers`, or with replay's --gold."
)
_NAMELESS = (
    "labels without a `reviewer` were taken as gold, for records in the fallible reviewers' list. "
    "If they are verdicts, retract them, and post them again with their reviewer."
)
_NOT_DRAWN = (
    "a gold label for a record that was not drawn for the gold list does not count, unless it has "
    "an audit_probability. If you choose the gold sample yourself, give no reviewer a budget."
)


@dataclass
class _Joining:
    """One call's labels, and what has become of them so far."""

    by_id: dict[str, list[Label]]
    now: int
    final_before: float
    """Records from before this time are in periods that take no more labels."""
    remarks: LabelRemarks
    undrawn: list[str] = field(default_factory=list)


class LabelJoiner:
    def __init__(
        self,
        plan: Plan,
        db: sqlite3.Connection,
        kept: KeptLabels,
        lists: ReviewLists,
        slots: Slots,
        counters: Counters,
    ) -> None:
        assert plan.config.audit is not None
        self._plan = plan
        self._config = plan.config.audit
        self._waiting = WaitingLabels(db, self._config, counters)
        self._pending = Pending(db, self._config, counters)
        self._kept = kept
        self._panel = kept.panel
        self._lists = lists
        self._queue = lists.queue
        self._slots = slots
        self._outcomes = counters.labels
        self._warned: set[str] = set()
        self.overruled = 0
        """Labels on records, for which another label had come ahead."""

    def attach(self, batch: Batch) -> Batch:
        """Give records the labels that came ahead of them."""
        if batch.label is not None:
            self._outcomes[LabelOutcome.INLINE] += int(np.count_nonzero(batch.is_answered))
        if batch.ids is None or not self._waiting.has_any:
            return batch
        if not (early := self._waiting.claim(ids := spelt(batch.ids))):
            return batch
        label = np.full(len(batch), ABSENT) if batch.label is None else batch.label.copy()
        weight = np.full(len(batch), np.nan) if batch.weight is None else batch.weight.copy()
        column = np.full(len(batch), None) if batch.answers is None else batch.answers.copy()
        for row, id_ in enumerate(ids):
            if answers := early.pop(id_ or "", None):
                self._merge_inline(answers, int(label[row]), column[row])
                label[row], column[row] = answers.columns
                weight[row] = answers.weight or weight[row]
        return replace(batch, label=label, weight=weight, answers=column if column.any() else None)

    def _merge_inline(self, early: RecordAnswers, label: int, others: RecordAnswers | None) -> None:
        """Add a record's own answers. They give way, unless they are other reviewers'."""
        inline = RecordAnswers.of(label, others).by_reviewer
        if self._panel.listed and not inline.keys() & early.by_reviewer.keys():
            early.by_reviewer |= inline
        elif label >= 0:
            classes = (answer for answer in early.by_reviewer.values() if isinstance(answer, int))
            self.overruled += label != early.by_reviewer.get(NOBODY, agreed(classes))

    def remember(self, sample: Sample, now: int) -> None:
        """Store records that were counted: with their labels, or for those to come."""
        rows, ranks, carried = sample
        is_answered = rows.is_answered
        is_chosen = sample.is_chosen
        if ranks is not None and is_chosen.any():
            carried = None if carried is None else carried[is_chosen]
            if not self._lists.choose(rows[is_chosen], ranks[is_chosen], carried, now):
                self._warn("records without an id cannot be reviewed")
        if is_answered.any():
            self._keep(rows.where(is_answered), now)
            is_asked = is_answered & is_chosen if rows.answers is None else is_answered
            self._lists.follow(rows[is_asked], now)
        is_waiting = ~(is_answered | is_chosen)
        if rows.ids is not None and self._config.keeps_all and is_waiting.any():
            ids = spelt(rows.ids[is_waiting])
            waiting = replace(rows, ids=None, slot=None, answers=None).where(is_waiting)
            named = waiting if all(ids) else waiting[np.array(list(map(bool, ids)))]
            self._pending.hold(list(filter(None, ids)), named, now)
        self._sweep_records(now)

    def _keep(self, rows: LabelRows, now: int) -> None:
        for oldest in self._kept.keep(rows, self._config.max_labels, now):
            if oldest.answers is not None:
                self._queue.drop(compress(oldest.spelt_ids(), oldest.answers))

    def join(self, labels: Sequence[Label], now: int, final_before: float) -> LabelRemarks:
        """Let each label find its record, replace its reviewer's earlier one, or wait."""
        if not self._panel.listed and any(label.reviewer for label in labels):
            self._warn(_ALL_GOLD)
        joining = _Joining({}, now, final_before, LabelRemarks([], []))
        for label in labels:
            if known := self._waiting.by_key(label, now) if label.key else label:
                joining.by_id.setdefault(known.id, []).append(known)
            else:
                self._outcomes[LabelOutcome.REPEATED] += 1
        numbers = self._kept.store.find(joining.by_id)
        revised = self._revise(joining, numbers) if numbers else None
        self._add(joining, [id_ for id_ in joining.by_id if id_ not in numbers])
        if revised:
            self._lists.follow(revised, now)
            self._kept.recount(revised.ts)
        self._lists.draw(joining.undrawn, now)
        self._sweep_records(now)
        return joining.remarks

    def _revise(self, joining: _Joining, numbers: dict[str, int]) -> LabelRows | None:
        """Take the labels whose records have label rows. It gives the rows that have changed."""
        rows = self._kept.take(numbers.values())
        is_final = rows.ts < (-inf if rows.expected is None else joining.final_before)
        is_changed = np.zeros(len(rows), dtype=bool)
        weights = rows.weight.copy()
        amounts = rows.amounts
        every = rows.all_answers()
        for row, (id_, answers) in enumerate(zip(numbers, every, strict=True)):
            stated = answers.weight
            outcomes = self._take(answers, joining.by_id[id_])
            is_news = set(outcomes) != {LabelOutcome.REPEATED}
            if is_news and is_final[row]:
                self._refuse(joining, id_, _FINAL, outcomes)
                continue
            self._outcomes.update(outcomes)
            if is_news:
                is_changed[row] = True
                if answers.weight and not stated and not (self._config.review and weights[row]):
                    weights[row] = answers.weight
                self._enter_draw(joining, id_, answers, weights[row] * amounts[row])
        if not is_changed.any():
            return None
        rows = replace(rows, weight=weights, labelled_at=np.full(len(rows), joining.now))
        revised = rows[is_changed].with_answers(list(compress(every, is_changed)))
        self._kept.store.revise(list(compress(numbers.values(), is_changed)), revised)
        return revised

    def _add(self, joining: _Joining, ids: list[str]) -> None:
        """Take the labels whose records have no label row yet."""
        early = self._waiting.of(ids)
        chosen: dict[str, int] = {}
        others: dict[str, int] = {}
        taken: dict[str, tuple[RecordAnswers, list[LabelOutcome]]] = {}
        for id_, numbers in zip(ids, self._pending.find(ids), strict=True):
            answers = early.get(id_) or RecordAnswers()
            outcomes = self._take(answers, joining.by_id[id_])
            in_queue = self._queue.record(id_)
            if not answers.by_reviewer or (in_queue is None and not numbers):
                self._wait(joining, id_, answers, outcomes)
                continue
            if in_queue is not None:
                chosen[id_] = in_queue
            elif (number := self._pending.claim(numbers, joining.now)) is not None:
                others[id_] = number
            else:
                self._refuse(joining, id_, _DROPPED, outcomes)
                continue
            taken[id_] = (answers, outcomes)
        if not taken:
            return
        rows = self._records(list(taken), chosen, others)
        is_refused = rows.in_periods() & (rows.ts < joining.final_before)
        weights = rows.weight.copy()
        amounts = rows.amounts
        for row, (id_, (answers, outcomes)) in enumerate(taken.items()):
            if is_refused[row]:
                self._refuse(joining, id_, _FINAL, outcomes)
                self._queue.drop([id_])
                continue
            self._outcomes.update(outcomes)
            if id_ not in chosen:
                weights[row] = answers.weight or weights[row]
            elif self._panel.fallible and answers.by_reviewer.keys() == {NOBODY}:
                self._warn(_NAMELESS, joining.remarks)
            self._enter_draw(joining, id_, answers, weights[row] * amounts[row])
        if not is_refused.all():
            rows = replace(rows, weight=weights).with_answers([x for x, _ in taken.values()])
            self._count(rows.where(~is_refused), joining.now)

    def _records(self, ids: list[str], chosen: dict[str, int], others: dict[str, int]) -> LabelRows:
        """The records with these ids, from the review queue or from among the rest."""
        width = len(self._plan.model.schema.features)

        def fit(rows: LabelRows) -> LabelRows:
            is_usable = rows.features is None or rows.features.shape[1] == width
            return rows if is_usable else replace(rows, features=None)

        sources = ((self._queue.rows, chosen), (self._pending.rows, others))
        parts = [blocks.take(list(numbers.values()), fit) for blocks, numbers in sources if numbers]
        places = {id_: at for at, id_ in enumerate([*chosen, *others])}
        rows = LabelRows.joined(parts)[np.array([places[id_] for id_ in ids])]
        slots = None if rows.segments is None else self._slots.find(rows.segments)
        return replace(rows, ids=np.array(ids, dtype=object), slot=slots)

    def _count(self, rows: LabelRows, now: int) -> None:
        self._kept.count(rows)
        if self._config.review or self._panel.budgets:
            self._lists.follow(rows, now)
        self._keep(rows, now)

    def _take(self, answers: RecordAnswers, labels: list[Label]) -> list[LabelOutcome]:
        return [answers.take(x, self._panel.is_second_phase(x.reviewer)) for x in labels]

    def _enter_draw(self, joining: _Joining, id_: str, answers: RecordAnswers, mass: float) -> None:
        if not self._panel.budgets:
            return
        if answers.draw in (Draw.NONE, Draw.WAITING):
            answers.draw = Draw.WAITING if mass and self._panel.is_judged(answers) else Draw.NONE
        if answers.draw == Draw.WAITING:
            joining.undrawn.append(id_)
        has_chance = answers.draw != Draw.PASSED or answers.gold_weight
        if self._panel.split(answers)[0] and not has_chance:
            self._warn(_NOT_DRAWN, joining.remarks)

    def _wait(
        self, joining: _Joining, id_: str, answers: RecordAnswers, outcomes: list[LabelOutcome]
    ) -> None:
        self._waiting.wait(id_, answers, joining.now)
        self._outcomes.update(
            LabelOutcome.WAITING if x == LabelOutcome.JOINED else x for x in outcomes
        )
        if answers.by_reviewer and len(joining.remarks.unmatched) < _UNMATCHED_SHOWN:
            joining.remarks.unmatched.append((id_, self._why_unknown(id_)))

    def _why_unknown(self, id_: str) -> str:
        advice = "Post the list back with its id_text column."
        if longer := self._queue.padded(id_):
            return f"the list has {quoted(longer)}; a spreadsheet may have cut its zeros. {advice}"
        if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id_):
            return f"a spreadsheet may have rounded this id. {advice}"
        if self._config.review and not self._config.keeps_all:
            return "no record with this id was chosen for review. It waits, in case one comes."
        return "no record with this id is known. It waits, in case one comes."

    def _refuse(self, joining: _Joining, id_: str, why: str, outcomes: list[LabelOutcome]) -> None:
        repeats = outcomes.count(LabelOutcome.REPEATED) if why == _FINAL else 0
        self._outcomes[LabelOutcome.REPEATED] += repeats
        self._outcomes[LabelOutcome.EXPIRED] += len(outcomes) - repeats
        if len(joining.remarks.unmatched) < _UNMATCHED_SHOWN:
            joining.remarks.unmatched.append((id_, why))

    def _warn(self, message: str, remarks: LabelRemarks | None = None) -> None:
        if remarks and message not in remarks.warnings:
            remarks.warnings.append(message)
        if message not in self._warned:
            self._warned.add(message)
            log(WARNING, "review", message, stream=self._plan.name)

    def has_expired(self, now: int) -> bool:
        """Whether something has waited too long for its label or its record."""
        return self._queue.has_expired(now) or self._waiting.has_expired(now)

    def expire(self, now: int) -> None:
        """Delete all that is past its bounds. The records that have come must have been read."""
        self._sweep_records(now)
        self._waiting.sweep(now)

    def _sweep_records(self, now: int) -> None:
        self._pending.sweep(now)
        if unanswered := self._queue.sweep(now):
            self._pending.hold(unanswered, None, now)


def clear_joins(db: sqlite3.Connection, counters: Counters) -> None:
    """Drop the records and labels that wait, since they no longer mean the same."""
    config = AuditConfig()
    Pending(db, config, counters).clear()
    ReviewQueue(db, config, counters).clear()
    WaitingLabels(db, config, counters).clear()
