"""Brings a stream's labels and records together, through the join store."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from logging import WARNING
from typing import Any, NamedTuple

import numpy as np

from monitor._base.errors import quoted
from monitor._base.logs import log
from monitor._data.answers import NOBODY, Draw, Label, LabelOutcome, RecordAnswers, agreed
from monitor._data.batch import Batch, LabelRows
from monitor._data.names import ABSENT, spelt
from monitor._engine.plan import Plan
from monitor._engine.problems import Problems
from monitor._store import codec
from monitor._store.join import JoinStore
from monitor._store.label_rows import LabelStore, Place
from monitor._store.records import StoredRecord, packed, unpacked, version_names
from monitor._store.reviewing import Reviewing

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


class Remarks(NamedTuple):
    """For whoever sent the latest labels."""

    unmatched: list[dict[str, Any]]
    """Why some found no record."""
    warnings: list[str]


class LabelJoiner:
    def __init__(
        self, plan: Plan, store: JoinStore, rows: LabelStore, problems: Problems, remembers: bool
    ) -> None:
        """Unless it ``remembers``, labels can only be inline or ahead of their records."""
        assert plan.config.audit is not None
        self._plan = plan
        self._config = plan.config.audit
        self._store = store
        self._outcomes = store.counters.labels
        self._rows = rows
        self._problems = problems
        self._panel = problems.first.panel
        self._remembers = remembers
        self._warned: set[str] = set()
        self.reviewing = Reviewing(self._config, store, rows, problems)
        self.overruled = 0
        """Labels on records, for which another label had come ahead."""
        self.remarks = Remarks([], [])

    @property
    def _generation(self) -> int:
        return self._store.counters.resets

    def attach(self, batch: Batch) -> Batch:
        """Gives records the labels that came ahead of them."""
        if batch.label is not None:
            self._outcomes[LabelOutcome.INLINE] += int(np.count_nonzero(batch.is_answered))
        if batch.ids is None or not self._store.has_early_labels:
            return batch
        if not (found := self._store.claim(ids := spelt(batch.ids))):
            return batch
        label = np.full(len(batch), ABSENT) if batch.label is None else batch.label.copy()
        weight = np.full(len(batch), np.nan) if batch.weight is None else batch.weight.copy()
        sheets = np.full(len(batch), None) if batch.answers is None else batch.answers.copy()
        for row, id_ in enumerate(ids):
            if sheet := found.pop(id_ or "", None):
                self._merge_inline(sheet, int(label[row]), sheets[row])
                label[row], sheets[row] = sheet.stored
                weight[row] = sheet.weight or weight[row]
        return replace(batch, label=label, weight=weight, answers=sheets if sheets.any() else None)

    def _merge_inline(self, early: RecordAnswers, label: int, inline: RecordAnswers | None) -> None:
        """A record's own label gives way, unless it is another reviewer's."""
        own = RecordAnswers.of(label, inline).answers
        if self._panel.listed and not own.keys() & early.answers.keys():
            early.answers |= own
        elif label >= 0:
            classes = (answer for answer in early.answers.values() if isinstance(answer, int))
            self.overruled += label != early.answers.get(NOBODY, agreed(classes))

    def remember(self, batch: Batch, now: int) -> None:
        """Stores records that were counted: as label rows, or for their labels to come."""
        if not (self._remembers and len(batch)):
            return
        answered = batch.is_answered
        chosen = np.zeros(len(batch), dtype=bool) if batch.rank is None else batch.rank < 1
        if chosen.any():
            part = batch[chosen]
            records = map(codec.encode, packed(part, self._generation, self._plan))
            if not self.reviewing.choose(part, records, now):
                self._warn("records without an id cannot be reviewed")
        if answered.any():
            part = batch.where(answered)
            self._keep(part, version_names(part, self._plan), now)
            asked = answered & chosen if batch.answers is None else answered
            self.reviewing.follow(batch[asked], now)
        if batch.ids is not None and self._config.keeps_all and not (answered | chosen).all():
            part = batch[~answered & ~chosen]
            ids = spelt(batch.ids[~answered & ~chosen])
            kept = compress(packed(part, self._generation, self._plan), ids)
            self._store.pending.hold(list(filter(None, ids)), list(kept), now)
        self._store.sweep(now)

    def _keep(self, batch: Batch, versions: list[str], now: int) -> None:
        """The engine has counted them. Past the bound on rows, the oldest fold into its sums."""
        rows = LabelRows(batch, self._plan.config.segment_by)
        self._rows.add(rows, versions, now, self._generation)
        for block in self._rows.trim(self._config.max_labels):
            self._problems.fold(block.rows(self._generation))
            self._store.queue.drop(compress(block.ids, block.sheets or ()))

    def join(self, labels: Sequence[Label], now: int) -> None:
        """Each label finds its record, replaces its reviewer's earlier one, or waits."""
        if not self._panel.listed and any(label.reviewer for label in labels):
            self._warn(_ALL_GOLD)
        by_id: dict[str, list[Label]] = {}
        for label in labels:
            if known := self._store.by_key(label, now) if label.key else label:
                by_id.setdefault(known.id, []).append(known)
            else:
                self._outcomes[LabelOutcome.REPEATED] += 1
        places = self._rows.find(list(by_id))
        changed = {
            id_: place for id_, place in places.items() if self._revise(place, by_id[id_], now)
        }
        self._rows.rewrite(changed.values())
        added = self._add({id_: own for id_, own in by_id.items() if id_ not in places}, now)
        if not self._remembers:
            return
        times = [place.ts for place in changed.values()]
        if changed:
            self.reviewing.follow(self._rows.batch_of(changed.values(), self._generation), now)
            self.reviewing.recount(times)
        self.reviewing.draw_complete([*changed, *added], now)
        self._store.sweep(now)
        self._store.sweep_keys(now)

    def _revise(self, place: Place, labels: list[Label], now: int) -> bool:
        """It says whether the row has changed."""
        sheet = place.sheet
        stated = sheet.weight
        outcomes = self._take(sheet, labels)
        if set(outcomes) == {LabelOutcome.REPEATED}:
            self._outcomes.update(outcomes)
            return False
        if place.block.expected is not None and self._is_final(place.ts):
            self._refuse(labels, _FINAL, outcomes)
            return False
        self._outcomes.update(outcomes)
        weight = place.weight
        if sheet.weight and not stated and not (self._config.review and weight):
            weight = sheet.weight
        self._enter_draw(sheet, weight * place.amount)
        place.put(sheet, weight, now)
        return True

    def _add(self, by_id: dict[str, list[Label]], now: int) -> list[str]:
        """For the ids without a label row. It gives those that now have one."""
        ids = list(by_id)
        early = self._store.early(ids)
        records: dict[str, StoredRecord] = {}
        sheets = []
        for id_, numbers in zip(ids, self._store.pending.find(ids), strict=True):
            labels = by_id[id_]
            sheet = early.get(id_) or RecordAnswers()
            outcomes = self._take(sheet, labels)
            chosen = self._store.queue.record(id_)
            if not (sheet.answers and (chosen or numbers)):
                self._wait(id_, sheet, outcomes, now)
            elif not (blob := chosen or self._store.pending.take(numbers, now)):
                self._refuse(labels, _DROPPED, outcomes)
            elif (record := codec.decode(blob, StoredRecord)).expected and self._is_final(
                record.ts
            ):
                self._refuse(labels, _FINAL, outcomes)
                self._store.queue.drop([id_])
            else:
                self._outcomes.update(outcomes)
                weight = record.weight if chosen else sheet.weight or record.weight
                self._enter_draw(sheet, weight * record.amount)
                if chosen and self._panel.fallible and sheet.answers.keys() == {NOBODY}:
                    self._warn(_NAMELESS)
                records[id_] = record._replace(weight=weight)
                sheets.append(sheet)
        if records:
            self._count(records, sheets, now)
        return list(records)

    def _count(
        self, records: dict[str, StoredRecord], sheets: list[RecordAnswers], now: int
    ) -> None:
        batch = unpacked(records, self._generation, self._plan)
        labels, kept = zip(*(sheet.stored for sheet in sheets), strict=True)
        batch = replace(
            batch,
            label=np.array(labels),
            answers=np.fromiter(kept, object) if any(kept) else None,
            slot=None
            if batch.segments is None
            else self._problems.first.slots.find(batch.segments),
        )
        self._problems.label(batch)
        if self._config.review or self._panel.budgets:
            self.reviewing.follow(batch, now)
        self._keep(batch, [record.version for record in records.values()], now)

    def _take(self, sheet: RecordAnswers, labels: list[Label]) -> list[LabelOutcome]:
        return [sheet.take(label, self._panel.is_second_phase(label.reviewer)) for label in labels]

    def _enter_draw(self, sheet: RecordAnswers, mass: float) -> None:
        if not self._panel.budgets:
            return
        if sheet.draw in (Draw.NONE, Draw.WAITING):
            sheet.draw = Draw.WAITING if mass and self._panel.is_judged(sheet) else Draw.NONE
        elif sheet.draw == Draw.PASSED and self._panel.split(sheet)[0] and not sheet.gold_weight:
            self._warn(_NOT_DRAWN)

    def _wait(self, id_: str, sheet: RecordAnswers, outcomes: list[LabelOutcome], now: int) -> None:
        self._store.wait(id_, sheet, now)
        self._outcomes.update(
            LabelOutcome.WAITING if x == LabelOutcome.JOINED else x for x in outcomes
        )
        if sheet.answers and self._remembers and len(self.remarks.unmatched) < _UNMATCHED_SHOWN:
            self.remarks.unmatched.append({"id": id_, "why": self._why_unknown(id_)})

    def _why_unknown(self, id_: str) -> str:
        advice = "Post the list back with its id_text column."
        if longer := self._store.queue.padded(id_):
            return f"the list has {quoted(longer)}; a spreadsheet may have cut its zeros. {advice}"
        if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id_):
            return f"a spreadsheet may have rounded this id. {advice}"
        if self._config.review and not self._config.keeps_all:
            return "no record with this id was chosen for review. It waits, in case one comes."
        return "no record with this id is known. It waits, in case one comes."

    def _refuse(self, labels: list[Label], why: str, outcomes: list[LabelOutcome]) -> None:
        repeats = outcomes.count(LabelOutcome.REPEATED) if why == _FINAL else 0
        self._outcomes[LabelOutcome.REPEATED] += repeats
        self._outcomes[LabelOutcome.EXPIRED] += len(labels) - repeats
        if len(self.remarks.unmatched) < _UNMATCHED_SHOWN:
            self.remarks.unmatched.append({"id": labels[0].id, "why": why})

    def _is_final(self, ts: int) -> bool:
        return bool(self._problems.first.periods.is_final(np.array([ts]))[0])

    def _warn(self, message: str) -> None:
        if message in (_NAMELESS, _NOT_DRAWN) and message not in self.remarks.warnings:
            self.remarks.warnings.append(message)
        if message not in self._warned:
            self._warned.add(message)
            log(WARNING, "review", message, stream=self._plan.name)
