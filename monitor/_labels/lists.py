"""The reviewers' lists: what each record still needs, and the draw for the gold list."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, chain, compress, count, repeat, starmap
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Array, Bools, Floats
from monitor._base.clock import DAY
from monitor._config.stream import AuditConfig
from monitor._data.answers import (
    MISSING,
    RETRACTED,
    Answer,
    Draw,
    Given,
    Label,
    RecordAnswers,
    ReviewEntry,
    ReviewOutcome,
)
from monitor._data.basis import Basis
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._labels.gold import GoldSampler
from monitor._labels.kept import KeptLabels
from monitor._labels.panel import Panel
from monitor._labels.resolved import resolve
from monitor._store.blocks import Numbered
from monitor._store.queue import Chosen, Needs, Place, ReviewQueue, carried_blob

_UNREACHED = 20
"""The order is random, so this many in a row are not all hard ones."""


class ListKey(NamedTuple):
    checker: str | None
    """The gold reviewer whose list of judged records it is, or None for the open records."""
    is_gold: bool
    """Of whoever works it."""


class ReviewLists:
    def __init__(
        self,
        config: AuditConfig,
        basis: Basis,
        queue: ReviewQueue,
        kept: KeptLabels,
        panel: Panel,
        gold: GoldSampler | None,
        counters: Counters,
    ) -> None:
        self._config = config
        self._basis = basis
        self.queue = queue
        self._kept = kept
        self._panel = panel
        self._gold = gold
        self._counters = counters

    def choose(self, rows: LabelRows, ranks: Floats, carried: Array | None, now: int) -> bool:
        """List records for review. It says whether all could be, which takes an id or an answer."""
        assert self._config.review
        ids = rows.spelt_ids()
        is_nameless = np.array([not id_ for id_ in ids])
        done = int(np.count_nonzero(is_nameless & rows.is_answered))
        is_wanted = ~(is_nameless | self._have_answers(rows))
        is_listed = is_wanted & (np.cumsum(is_wanted) <= self.queue.room)
        no_room = int(np.count_nonzero(is_wanted & ~is_listed))
        counts = self._counters.reviews
        counts[ReviewOutcome.CHOSEN] += done + no_room
        counts[ReviewOutcome.LABELLED] += done
        counts[ReviewOutcome.UNLABELLED] += no_room
        if is_listed.any():
            blobs: Iterable[bytes | None] = repeat(None)
            if carried is not None:
                most = self._config.review.max_carried
                blobs = (carried_blob(self._config.carry, x, most) for x in carried[is_listed])
            listed = rows[is_listed]
            columns = (x.tolist() for x in (listed.ts, 1 / listed.weight, ranks[is_listed]))
            entries = zip(
                compress(ids, is_listed), repeat(now), self._store(listed), *columns, blobs
            )
            self.queue.choose(starmap(Chosen, entries))
        return done == np.count_nonzero(is_nameless)

    def renew(self, rows: LabelRows) -> None:
        """Take listed records that have been counted again."""
        for id_, ts, number in zip(
            rows.spelt_ids(), rows.ts.tolist(), self._store(rows), strict=False
        ):
            self.queue.repoint(str(id_), ts, number)

    def _store(self, rows: LabelRows) -> Iterator[int]:
        return count(self.queue.rows.append(replace(rows, ids=None, slot=None, answers=None)))

    def _have_answers(self, rows: LabelRows) -> Bools:
        """Which records are only sent again. They have a label row's id, and its time or, within a
        day, its scores."""
        are_known = np.zeros(len(rows), dtype=bool)
        positions = defaultdict[int, list[int]](list)
        for at, numbers in enumerate(self._kept.store.find(rows.spelt_ids())):
            for number in numbers:
                positions[number].append(at)
        scores = rows.scores(rows.basis.index) if positions else None
        for numbers, old in self._kept.store.take(positions):
            assert scores is not None
            old_scores = old.scores(old.basis.index)
            for i in np.flatnonzero(old.is_answered).tolist():
                for at in positions[numbers[i]]:
                    gap = abs(old.ts[i] - rows.ts[at])
                    is_alike = gap < DAY and np.array_equal(old_scores[i], scores[at])
                    are_known[at] |= not gap or is_alike
        return are_known

    def follow(self, stored: Numbered, now: int, keeps_all: bool = False) -> None:
        """Bring the lists up to label rows that are new or have changed."""
        numbers, rows = stored
        columns = (rows.all_answers(), numbers, rows.ts.tolist(), rows.weight.tolist())
        for id_, answers, number, ts, weight in zip(rows.spelt_ids(), *columns, strict=True):
            if id_:
                needs = self._needs(id_, answers, weight)
                needs = needs._replace(must_stay=True) if keeps_all else needs
                self.queue.update(id_, needs, number, ts, weight, now)

    def _needs(self, id_: str, answers: RecordAnswers, weight: float) -> Needs:
        is_sampled = bool(self._config.review and weight)
        owed = []
        if answers.is_judged:
            owed = self._panel.yet_to_judge(answers) if is_sampled and answers.fallible else []
            owed += self._panel.yet_to_check(id_, answers)
        owed += self._panel.yet_to_settle(answers, weight)
        must_stay = answers.draw == Draw.WAITING and bool(self._gold)
        is_open = is_sampled and not (answers.is_complete or answers.fallible)
        may_be_disputed = bool(self._panel.lead) and answers.lead not in answers.by_reviewer
        return Needs(is_open, must_stay, owed, answers.gold_chance, may_be_disputed)

    def places_of(self, labels: Iterable[Label]) -> dict[ListKey, list[Place]]:
        """Where the records that these labels answer stand in their reviewers' lists."""
        places = defaultdict[ListKey, list[Place]](list)
        for label in labels:
            may_pass = label.answer != RETRACTED and not label.is_in_turn
            if may_pass and (place := self.queue.place(label.id)):
                is_gold = self._panel.gives_gold(label)
                checkers = [name for name in place.owed if name in self._panel.budgets]
                if is_gold and checkers:
                    places[ListKey(checkers[0], is_gold)].append(place)
                elif place.is_open:
                    places[ListKey(None, is_gold)].append(place)
        return places

    def passed_over(self, answered: Mapping[ListKey, list[Place]], now: int) -> list[Label]:
        """A MISSING label for each record that still waits, although one that was below it in the
        list has been answered. The list must have had both, so it was listed the earlier. A long
        run of waiting records has only not been reached, as when people divide a list."""
        if self._config.review and not self._config.review.in_order:
            return []
        labels = []
        for (checker, is_gold), places in answered.items():
            places = sorted(places, key=attrgetter("since"))
            arrivals = [place.since for place in places]
            lowest = list(accumulate((place.rank for place in reversed(places)), max))[::-1]
            ranks = sorted(place.rank for place in places)
            runs = defaultdict[int, list[Place]](list)
            for place in self.queue.above(checker, lowest[0], now - self._config.retention):
                runs[bisect_left(ranks, place.rank)].append(place)
            for place in chain.from_iterable(x for x in runs.values() if len(x) < _UNREACHED):
                at = bisect_left(arrivals, place.since)
                if at < len(places) and place.rank < lowest[at]:
                    labels.append(
                        Label(place.id, MISSING, Given(now), is_gold=is_gold, ts=place.ts)
                    )
        return labels

    def resume(self, now: int) -> None:
        """Follow the reviewers of today, who may not be those with whom the lists were stored.
        A record that none of them is asked for stays, in case the others return."""
        numbers = self.queue.label_rows()
        for stored in self._kept.store.take(numbers):
            self.follow(stored, now, keeps_all=True)
        self.draw(numbers, now)
        if self._panel.lead:
            self._list_disputes(now)

    def _list_disputes(self, now: int) -> None:
        """List those from before the stream had a lead."""
        for first, rows in self._kept.store.each(self._kept.store.findable):
            assert rows.labelled_at is not None
            is_recent = rows.labelled_at > now - self._config.retention
            if rows.answers is not None and is_recent.any():
                are_disputed = is_recent & [bool(x and x.is_disputed) for x in rows.answers]
                stored = Numbered(list(range(first, first + len(rows))), rows)
                self.follow(stored.where(are_disputed), now)

    def draw(self, numbers: Iterable[int], now: int) -> None:
        """Give those rows that wait for it their one chance of the gold list."""
        for stored in self._kept.store.take(numbers) if self._gold else ():
            assert self._gold
            every = stored.rows.all_answers()
            is_due = np.array([x.draw == Draw.WAITING and x.is_judged for x in every])
            if is_due.any():
                old = stored.where(is_due)
                new = old.rows.with_answers(list(compress(every, is_due)))
                self._gold.draw_together(resolve(new), self._counters.backlog)
                self._kept.revise(old, new)
                self.follow(Numbered(old.numbers, new), now)

    def entries(self, reviewer: str | None, limit: int | None, now: int) -> list[ReviewEntry]:
        """Those past ``retention`` are not shown, though they stay until the clock is believed."""
        since = now - self._config.retention
        return self.queue.entries(*self._panel.queues_of(reviewer), limit, since)

    def next_for(
        self, reviewer: str, wanted: str | None, taken: list[str], now: int
    ) -> ReviewEntry | None:
        """The ``wanted`` record if it is in the list, or else the first; but none that is taken."""
        since = now - self._config.retention
        entries = self.queue.entries(*self._panel.queues_of(reviewer), 1, since, taken, wanted)
        return next(iter(entries), None)

    def times_for(self, reviewer: str, now: int) -> list[int]:
        """Those of the records in a list."""
        return self.queue.times(*self._panel.queues_of(reviewer), now - self._config.retention)

    def answers_on(self, id_: str) -> list[tuple[str, Answer]]:
        """Each reviewer's on a listed record, among today's classes."""
        listed = self.queue.listed(id_)
        numbers = [] if listed is None or listed.label_row is None else [listed.label_row]
        stored = (rows.under(self._basis) for _, rows in self._kept.store.take(numbers))
        return [x for rows in stored if rows for x in rows.all_answers()[0].by_reviewer.items()]

    def backlogs(self) -> dict[str, int]:
        """The length of each listed reviewer's list."""
        backlogs = {}
        for reviewer in self._panel.names:
            with_open, names = self._panel.queues_of(reviewer)
            owed = sum(self.queue.owed().get(name, 0) for name in names)
            backlogs[reviewer] = owed + (self._counters.backlog if with_open else 0)
        return backlogs
