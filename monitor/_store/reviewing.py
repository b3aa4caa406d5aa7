"""Keeps the review queue in step with the label rows, and has the gold queue drawn."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from monitor._config.stream import AuditConfig
from monitor._data.answers import Draw, RecordAnswers
from monitor._data.batch import Batch
from monitor._data.names import spelt
from monitor._engine.problems import Problems
from monitor._store.join import JoinStore
from monitor._store.label_rows import LabelStore, Place
from monitor._store.queue import Chosen, Entry, Needs, ReviewOutcome, carried_blob


class Reviewing:
    def __init__(
        self, config: AuditConfig, store: JoinStore, rows: LabelStore, problems: Problems
    ) -> None:
        self._config = config
        self._store = store
        self._queue = store.queue
        self._counters = store.counters
        self._rows = rows
        self._problems = problems
        self._panel = problems.first.panel

    def choose(self, batch: Batch, records: Iterable[bytes], now: int) -> bool:
        """It says whether all could be, which takes an id or an answer."""
        assert batch.rank is not None
        assert self._config.review
        ids = [None] * len(batch) if batch.ids is None else spelt(batch.ids)
        carried: Iterable[bytes | None] = repeat(None)
        if batch.carried is not None:
            most = self._config.review.max_carried
            carried = (carried_blob(self._config.carry, values, most) for values in batch.carried)
        figures = (x.tolist() for x in (batch.ts, 1 / batch.weights, batch.rank))
        rows = zip(ids, repeat(now), records, *figures, carried)
        self._queue.choose(Chosen(*row) for row in rows if row[0])
        is_nameless = np.array([not id_ for id_ in ids])
        done = int(np.count_nonzero(is_nameless & batch.is_answered))
        self._counters.reviews.update({ReviewOutcome.CHOSEN: done, ReviewOutcome.LABELLED: done})
        return done == np.count_nonzero(is_nameless)

    def follow(self, rows: Batch, now: int) -> None:
        """These label rows are new, or have changed."""
        if rows.ids is None or rows.label is None:
            return
        sheets = repeat(None) if rows.answers is None else rows.answers
        columns = (rows.label.tolist(), sheets, rows.ts.tolist(), rows.weights.tolist())
        for id_, label, sheet, ts, weight in zip(spelt(rows.ids), *columns, strict=False):
            if id_:
                self._queue.update(
                    id_, self._needs(id_, RecordAnswers.of(label, sheet), weight), ts, weight, now
                )

    def _needs(self, id_: str, sheet: RecordAnswers, weight: float) -> Needs:
        is_sampled = bool(self._config.review and weight)
        owed = []
        if self._panel.is_judged(sheet):
            owed = self._panel.yet_to_judge(sheet) if is_sampled else []
            owed += self._panel.yet_to_check(id_, sheet)
        is_undrawn = sheet.draw == Draw.WAITING and bool(self._panel.budgets)
        return Needs(is_sampled and not sheet.answers, is_undrawn, owed, sheet.gold_chance)

    def resume(self, now: int) -> None:
        """The reviewers may have changed since the queue was stored."""
        if places := self._rows.find(ids) if (ids := self._queue.answered()) else None:
            self.follow(self._batch(places.values()), now)

    def entries(self, reviewer: str | None, limit: int | None, now: int) -> list[Entry]:
        """Reading a gold queue draws from all the verdicts so far."""
        with_open, names = self._panel.queues_of(reviewer)
        self._store.sweep(now)
        if not with_open:
            self._draw(list(self._rows.find(self._queue.undrawn()).values()), now)
        return self._queue.entries(with_open, names, limit)

    def backlogs(self) -> dict[str, int]:
        """Of the reviewers that are listed."""
        found = {}
        for reviewer in self._panel.listed:
            with_open, names = self._panel.queues_of(reviewer)
            owed = sum(self._queue.owed().get(name, 0) for name in names)
            found[reviewer] = owed + (self._counters.backlog if with_open else 0)
        return found

    def draw_complete(self, ids: list[str], now: int) -> None:
        """From those of these records that every listed fallible reviewer has answered."""
        if not (self._panel.budgets and self._panel.fallible):
            return
        places = self._rows.find(ids).values()
        waiting = (place for place in places if place.sheet.draw == Draw.WAITING)
        self._draw([x for x in waiting if not self._panel.yet_to_judge(x.sheet)], now)

    def _draw(self, places: list[Place], now: int) -> None:
        places = [place for place in places if self._panel.is_judged(place.sheet)]
        if not places:
            return
        rows = self._batch(places)
        others = max(self._queue.count_undrawn() - len(places), 0)
        self._problems.draw(rows, self._counters.backlog + others)
        self._rows.rewrite(places)
        self.follow(rows, now)
        if times := [place.ts for place in places if self._panel.split(place.sheet)[0]]:
            self.recount(times)

    def recount(self, changed: Sequence[int]) -> None:
        """``changed`` are the times of the records that have other answers."""
        rows = self._rows.all_rows(self._counters.resets)
        self._problems.recount(rows, np.array(changed, dtype=np.int64))

    def _batch(self, places: Iterable[Place]) -> Batch:
        return self._rows.batch_of(places, self._counters.resets)
