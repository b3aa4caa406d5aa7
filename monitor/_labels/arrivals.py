"""Attaches the labels that waited as their records come, and stores records for those to come."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from logging import WARNING
from typing import Any

import numpy as np

from mlquantify.typing import Ints
from monitor._base.clock import DAY
from monitor._base.logs import log
from monitor._base.state import State, States
from monitor._config.stream import AuditConfig
from monitor._data.answers import MISSING, NOBODY, Given, Label, LabelOutcome, RecordAnswers, agreed
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.names import ABSENT, spelt
from monitor._labels.gate import LabelGate
from monitor._labels.join import LabelStores
from monitor._labels.lists import ReviewLists
from monitor._labels.panel import Panel
from monitor._labels.sample import Sample
from monitor._plan.plan import Plan
from monitor._store.blocks import Numbered
from monitor._store.waiting import id_in, key_of


class ArrivalsState(State):
    detached_until: int = 0
    """Until this time, records are looked for among the detached label rows."""


class Arrivals:
    def __init__(
        self,
        plan: Plan,
        stores: "LabelStores",
        lists: ReviewLists,
        panel: Panel,
        gate: LabelGate,
        counters: Counters,
        states: States,
    ) -> None:
        self._plan = plan
        self._config = plan.config.audit or AuditConfig()
        self._kept = stores.kept
        self._waiting = stores.waiting
        self._pending = stores.pending
        self._lists = lists
        self._panel = panel
        self._gate = gate
        self._outcomes = counters.labels
        self.state = states.keep("arrivals", ArrivalsState())
        self._has_warned = False
        self._foreseen: set[str] = set()
        self._joined: set[str | None] = set()
        """The ids in the latest batch whose labels came apart from them."""
        self.overruled = 0
        """Labels on records, for which another label had come ahead."""
        self._listed: dict[str, tuple[int, float]] = {}
        """While days are counted again: the time and the weight of each record in the queue."""

    def attach(self, batch: Batch, now: int) -> Batch:
        """Give records the answers that came ahead of them, and the chances that they had."""
        batch = self._checked(batch, now)
        self._joined = set()
        has_detached = now < self.state.detached_until
        if batch.ids is None or not (has_detached or self._waiting.has_any_before()):
            return batch
        ids = spelt(batch.ids)
        known = self._reclaimed(ids, batch.ts) if has_detached else {}
        others = [None if at in known else id_ for at, id_ in enumerate(ids)]
        known |= {at: (x, x.weight) for at, x in self._early(others, batch.ts).items()}
        if not known:
            return batch
        self._joined = {ids[at] for at in known}
        label = np.full(len(batch), ABSENT) if batch.label is None else batch.label.copy()
        weight = np.full(len(batch), np.nan) if batch.weight is None else batch.weight.copy()
        column = np.full(len(batch), None) if batch.answers is None else batch.answers.copy()
        for at, (answers, stated) in known.items():
            weight[at] = weight[at] if stated is None else stated
            if answers is not None:
                self._merge_inline(answers, int(label[at]), column[at])
                label[at], column[at] = answers.columns
        return replace(batch, label=label, weight=weight, answers=column if column.any() else None)

    def _checked(self, batch: Batch, now: int) -> Batch:
        """Count the labels that are fields of their records, unless they copy predictions."""
        if batch.label is None:
            return batch
        labelled = int(batch.counts[batch.is_answered].sum())
        unread = 0
        for answers in filter(None, () if batch.answers is None else batch.answers):
            answers.fallible = {x for x in answers.by_reviewer if not self._panel.is_gold(x)}
            unread += not answers.by_reviewer
        self._outcomes.update(+Counter({LabelOutcome.REJECTED: unread}))
        if self._gate.refuses_fields(batch):
            self._outcomes[LabelOutcome.REJECTED] += labelled - unread
            self._withdraw_unproven(now)
            return replace(batch, label=None, answers=None)
        self._outcomes[LabelOutcome.INLINE] += labelled - unread
        return batch

    def _withdraw_unproven(self, now: int) -> None:
        """Take back the labels that were kept before they could be told from predictions."""
        for stored in self._kept.store.take(self._gate.take_unproven()):
            rows = replace(stored.rows, label=np.full(len(stored.rows), ABSENT), answers=None)
            self._kept.revise(stored, rows)
            self._lists.follow(Numbered(stored.numbers, rows), now)

    def labels_on(self, batch: Batch, given_at: int | None) -> list[Label]:
        """The labels in these records' fields, as if they had come apart. Without ``given_at``
        they are as old as their records, and so overrule no correction."""
        if batch.label is None or batch.ids is None or self._gate.state.fields_are_copies:
            return []
        batch = batch.where(batch.is_answered)
        assert batch.label is not None
        assert batch.ids is not None
        labels = []
        for at, id_ in enumerate(spelt(batch.ids)):
            answers = None if batch.answers is None else batch.answers[at]
            said = answers.by_reviewer if answers else {NOBODY: int(batch.label[at])}
            weight = None if batch.weight is None else np.nan_to_num(batch.weight[at]).item()
            ts = int(batch.ts[at])
            labels += [
                Label(id_ or "", answer, Given(given_at or ts), weight or None, name, ts=ts)
                for name, answer in (said or {NOBODY: MISSING}).items()
            ]
        return [label for label in labels if label.id]

    def foresee(self, batch: Batch) -> None:
        """Look at records that will be counted later. A label that states the time of one is then
        kept for it, and not given to an earlier record with the same id."""
        if batch.ids is not None and self._waiting.has_any_timed():
            pairs = zip(spelt(batch.ids), batch.ts.tolist(), strict=True)
            self._foreseen.update(self._waiting.of([key_of(x, ts) for x, ts in pairs if x]))

    def _early(self, ids: list[str | None], ts: Ints) -> dict[int, RecordAnswers]:
        """Claim the answers that waited for these records, and give them by position."""
        waiting = self._waiting.of(ids)
        keys = defaultdict[str, list[str]](list)
        for key in waiting:
            keys[id_in(key)].append(key)
        positions = [(at, id_) for at, id_ in enumerate(ids) if id_ and id_ in keys]
        exact = {key_of(id_, int(ts[at])) for at, id_ in positions}
        claimed: dict[str, RecordAnswers] = {}
        early: dict[int, RecordAnswers] = {}
        for at, id_ in positions:
            for key in keys[id_]:
                is_for_another = key in exact or key in self._foreseen
                if key in claimed or (is_for_another and key != key_of(id_, int(ts[at]))):
                    continue
                claimed[key] = waiting[key]
                if early.setdefault(at, waiting[key]) is not waiting[key]:
                    early[at].add(waiting[key])
        self._waiting.claim(claimed)
        self._foreseen -= claimed.keys()
        return early

    def _reclaimed(self, ids: list[str | None], ts: Ints) -> dict[int, tuple[Any, float | None]]:
        """By position, the answers and the weights of records that had been counted before. Their
        detached rows give way to the new ones."""

        unique = self._plan.config.unique_ids
        is_id_enough = bool(unique and not unique.with_time)

        def is_same(at: int, time: int) -> bool:
            return at not in known and (time == ts[at] or is_id_enough)

        known: dict[int, tuple[Any, float | None]] = {}
        positions = defaultdict[int, list[int]](list)
        for at, numbers in enumerate(self._kept.store.find(ids)):
            for number in numbers:
                positions[number].append(at)
        for stored in self._kept.store.take(positions):
            rows = stored.rows
            is_taken = np.zeros(len(rows), dtype=bool)
            for i, old in enumerate(rows.all_answers()):
                matches = [at for at in positions[stored.numbers[i]] if is_same(at, rows.ts[i])]
                answers = old.translated(rows.basis.index, self._plan.index)
                if matches and answers and rows.is_detached is not None and rows.is_detached[i]:
                    known[matches[0]] = (answers, float(rows.weight[i]))
                    is_taken[i] = True
                    if rows.ts[i] != ts[matches[0]]:
                        self._lists.queue.drop([str(ids[matches[0]])])
            if is_taken.any():
                self._void(stored.where(is_taken))
        for at, id_ in enumerate(ids) if self._listed else ():
            if id_ in self._listed and is_same(at, self._listed[id_][0]):
                known[at] = (None, self._listed.pop(id_)[1])
        return known

    def _void(self, stored: Numbered) -> None:
        empty = np.full(len(stored.rows), ABSENT)
        rows = replace(
            stored.rows.detached(), ids=None, label=empty, answers=None, is_detached=None
        )
        self._kept.revise(stored, rows)

    def _merge_inline(self, early: RecordAnswers, label: int, others: RecordAnswers | None) -> None:
        """Add a record's own answers. They give way, unless they are other reviewers'."""
        of_record = RecordAnswers.of(label, others)
        inline = of_record.by_reviewer
        if self._panel.listed and not inline.keys() & early.by_reviewer.keys():
            early.by_reviewer |= inline
            early.fallible |= of_record.fallible
        elif label >= 0:
            classes = (answer for answer in early.by_reviewer.values() if isinstance(answer, int))
            self.overruled += label != early.by_reviewer.get(NOBODY, agreed(classes))

    def remember(self, sample: Sample, now: int) -> None:
        """Store records that were counted: with their labels, or for those to come."""
        rows = sample.rows
        is_answered = rows.is_answered
        is_chosen = sample.is_chosen
        if sample.is_again:
            if (is_listed := is_chosen & ~is_answered).any():
                self._lists.renew(rows[is_listed])
        elif sample.ranks is not None and is_chosen.any():
            carried = None if sample.carried is None else sample.carried[is_chosen]
            if not self._lists.choose(rows[is_chosen], sample.ranks[is_chosen], carried, now):
                self._warn_of_nameless()
        if is_answered.any():
            stored = self._kept.keep(rows.where(is_answered), now)
            is_field = (id_ not in self._joined for id_ in stored.rows.spelt_ids())
            self._gate.note_fields(compress(stored.numbers, is_field))
            is_asked = is_chosen if rows.answers is None else is_chosen | rows.answers.astype(bool)
            self._lists.follow(stored.where(is_asked[is_answered]), now)
        is_waiting = ~(is_answered | is_chosen)
        if rows.ids is not None and self._config.keeps_all and is_waiting.any():
            ids = spelt(rows.ids[is_waiting])
            waiting = replace(rows, ids=None, slot=None, answers=None).where(is_waiting)
            named = waiting if all(ids) else waiting[np.array(list(map(bool, ids)))]
            self._pending.hold(list(filter(None, ids)), named, now)

    def _warn_of_nameless(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            log(
                WARNING,
                "review",
                "records without an id cannot be reviewed",
                stream=self._plan.name,
            )

    def await_detached(self, now: int) -> None:
        self.state.detached_until = now + max(self._config.retention, DAY)

    @contextmanager
    def counting_again(self, start: int, end: int, now: int) -> Iterator[None]:
        """Detach all that is known of the records from these times, until they come again."""
        queue = self._lists.queue
        for stored in self._kept.store.between(start, end):
            has_id = np.array(list(map(bool, stored.rows.spelt_ids())))
            if has_id.any():
                self._kept.revise(stored.where(has_id), stored.rows.where(has_id).detached())
            if not has_id.all():  # their labels are fields of their records
                self._void(stored.where(~has_id))
        for stored in self._pending.rows.between(start, end):
            self._pending.release(stored.numbers)
        ids = {
            x.record: id_ for id_, x in queue.between(start, end).items() if x.record is not None
        }
        for numbers, rows in queue.rows.take(ids):
            for number, ts, weight in zip(
                numbers, rows.ts.tolist(), rows.weight.tolist(), strict=True
            ):
                self._listed[ids[number]] = (ts, weight)
        self.await_detached(now)
        yield
        queue.drop(self._listed)
        self._listed = {}
