"""The reviewers' lists: what each record still needs, and the draw for the gold list."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, count, repeat

import numpy as np

from mlquantify.typing import Array, Floats
from monitor._config.stream import AuditConfig
from monitor._data.answers import Draw, RecordAnswers, ReviewEntry, ReviewOutcome
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._labels.gold import GoldSampler
from monitor._labels.kept import KeptLabels
from monitor._store.queue import Chosen, Needs, ReviewQueue, carried_blob


class ReviewLists:
    def __init__(
        self,
        config: AuditConfig,
        queue: ReviewQueue,
        kept: KeptLabels,
        gold: GoldSampler | None,
        counters: Counters,
    ) -> None:
        self._config = config
        self.queue = queue
        self._kept = kept
        self._panel = kept.panel
        self._gold = gold
        self._counters = counters

    def choose(self, rows: LabelRows, ranks: Floats, carried: Array | None, now: int) -> bool:
        """List records for review. It says whether all could be, which takes an id or an answer."""
        assert self._config.review
        ids = rows.spelt_ids()
        blobs: Iterable[bytes | None] = repeat(None)
        if carried is not None:
            most = self._config.review.max_carried
            blobs = (carried_blob(self._config.carry, values, most) for values in carried)
        numbers = count(self.queue.rows.append(replace(rows, ids=None, slot=None, answers=None)))
        columns = (column.tolist() for column in (rows.ts, 1 / rows.weight, ranks))
        entries = zip(ids, repeat(now), numbers, *columns, blobs)
        self.queue.choose(Chosen(*entry) for entry in entries if entry[0])
        is_nameless = np.array([not id_ for id_ in ids])
        done = int(np.count_nonzero(is_nameless & rows.is_answered))
        self._counters.reviews.update({ReviewOutcome.CHOSEN: done, ReviewOutcome.LABELLED: done})
        return done == np.count_nonzero(is_nameless)

    def follow(self, rows: LabelRows, now: int) -> None:
        """Bring the lists up to label rows that are new or have changed."""
        columns = (rows.all_answers(), rows.ts.tolist(), rows.weight.tolist())
        for id_, answers, ts, weight in zip(rows.spelt_ids(), *columns, strict=True):
            if id_:
                self.queue.update(id_, self._needs(id_, answers, weight), ts, weight, now)

    def _needs(self, id_: str, answers: RecordAnswers, weight: float) -> Needs:
        is_sampled = bool(self._config.review and weight)
        owed = []
        if self._panel.is_judged(answers):
            owed = self._panel.yet_to_judge(answers) if is_sampled else []
            owed += self._panel.yet_to_check(id_, answers)
        is_undrawn = answers.draw == Draw.WAITING and bool(self._gold)
        return Needs(is_sampled and not answers.by_reviewer, is_undrawn, owed, answers.gold_chance)

    def resume(self, now: int) -> None:
        """Follow the reviewers of today, who may not be those with whom the lists were stored."""
        ids = self.queue.answered()
        if ids and (numbers := self._kept.store.find(ids)):
            rows = self._kept.take(numbers.values())
            self.follow(rows, now)
            pairs = zip(numbers, rows.all_answers(), strict=True)
            self.draw([id_ for id_, answers in pairs if answers.draw == Draw.WAITING], now)

    def draw(self, ids: list[str], now: int) -> None:
        """Give these records, whose first verdicts have come, their one chance of the gold list."""
        if not (ids and self._gold and (numbers := list(self._kept.store.find(ids).values()))):
            return
        rows = self._kept.take(numbers)
        is_judged = np.array(list(map(self._panel.is_judged, rows.all_answers())))
        if not is_judged.any():
            return
        rows = rows.where(is_judged)
        self._gold.draw_together(self._panel.resolve(rows), self._counters.backlog)
        self._kept.store.revise(list(compress(numbers, is_judged)), rows)
        self.follow(rows, now)
        has_gold = np.array([bool(self._panel.split(x)[0]) for x in rows.all_answers()])
        if has_gold.any():
            self._kept.recount(rows.ts[has_gold])

    def entries(self, reviewer: str | None, limit: int | None) -> list[ReviewEntry]:
        return self.queue.entries(*self._panel.queues_of(reviewer), limit)

    def backlogs(self) -> dict[str, int]:
        """The length of each listed reviewer's list."""
        backlogs = {}
        for reviewer in self._panel.listed:
            with_open, names = self._panel.queues_of(reviewer)
            owed = sum(self.queue.owed().get(name, 0) for name in names)
            backlogs[reviewer] = owed + (self._counters.backlog if with_open else 0)
        return backlogs
