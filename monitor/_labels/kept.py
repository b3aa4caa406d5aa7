"""The label rows, with the caches that follow from them. Every change to a row is made here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._base.state import State, States
from monitor._data.answers import RecordAnswers
from monitor._data.label_rows import LabelRows
from monitor._labels.resolved import Resolved, resolve
from monitor._labels.sums import Entry, LabelCache
from monitor._store.blocks import Numbered
from monitor._store.label_rows import LabelStore

_FOLDED_AT_ONCE = 1024
_MOST_CANCELLED = 1000
"""A label with this many times the usual mass would take the others' digits with it."""

FinalSpans = Callable[[Ints], Iterable[tuple[int, int]]]
"""Gives the start and the end of each final period that has one of these times."""


class KeptState(State):
    folded_before: int = 0
    """The number of the first row whose sums are not stored."""


class KeptLabels:
    def __init__(
        self,
        store: LabelStore,
        caches: Sequence[LabelCache],
        final_spans: FinalSpans,
        most_unfolded: int,
        states: States,
    ) -> None:
        self.store = store
        self._caches = caches
        self._final_spans = final_spans
        self._most_unfolded = most_unfolded
        self.state = states.keep("label_rows", KeptState())
        self._masses = np.zeros(2)
        """How many labels have been entered, and the sum of their masses' logarithms."""

    @property
    def _unfolded(self) -> range:
        return range(self.state.folded_before, self.store.end)

    def count(self, rows: LabelRows) -> None:
        """Add new rows to the caches."""
        self._enter(resolve(rows), Entry.NEW)

    def keep(self, rows: LabelRows, now: int) -> Numbered:
        """Store rows that have been counted."""
        self._protect(rows)
        if rows.labelled_at is None:
            rows = replace(rows, labelled_at=times_of(rows.answers, len(rows), now))
        first = self.store.append(rows)
        unfolded = self._unfolded
        if len(unfolded) > self._most_unfolded + _FOLDED_AT_ONCE:
            for oldest in self.store.in_runs(unfolded[: -self._most_unfolded]):
                self._enter(resolve(oldest), Entry.FOLDED)
                self.state.folded_before += len(oldest)
        return Numbered(list(range(first, first + len(rows))), rows)

    def revise(self, old: Numbered, new: LabelRows) -> None:
        """Put rows in the place of some others, at a cost that does not grow with the rest."""
        self._protect(old.rows)
        self.store.revise(old.numbers, new)
        before = resolve(old.rows)
        after = resolve(new)
        if (is_folded := np.array(old.numbers) < self.state.folded_before).any():
            self._enter(before.where(is_folded), Entry.UNFOLDED)
            self._enter(after.where(is_folded), Entry.FOLDED)
        self._enter(before, Entry.REMOVED)
        self._enter(after, Entry.NEW)
        count, logarithms = self._masses
        if count and _masses(before).max(initial=0) > _MOST_CANCELLED * np.exp(logarithms / count):
            self.recount()

    def recount(self) -> None:
        """Sum the rows again."""
        self._masses[:] = 0
        for cache in self._caches:
            cache.clear()
        for rows in self.store.in_runs(self._unfolded):
            self._enter(resolve(rows), Entry.AGAIN)

    def newest_first(self) -> Iterator[Resolved]:
        for _, rows in self.store.each(self._unfolded, newest_first=True):
            yield resolve(rows)

    def _protect(self, rows: LabelRows) -> None:
        for start, end in self._final_spans(rows.ts):
            self.store.copy_final(start, end)

    def _enter(self, labels: Resolved, entry: Entry) -> None:
        for cache in self._caches:
            cache.enter(labels, entry)
        if not entry.is_stored:
            masses = _masses(labels)
            self._masses += entry.sign * np.array([len(masses), np.log(masses).sum()])


def _masses(labels: Resolved) -> Floats:
    masses = np.maximum(labels.weight[:, 0], labels.rows.weight) * labels.rows.amounts
    return masses[masses > 0]


def times_of(answers: Iterable[RecordAnswers | None] | None, n: int, now: int) -> Ints:
    """When each record's latest answer was given."""
    if answers is None:
        return np.full(n, now)
    return np.array(
        [
            max(x.time for x in each.given.values()) if each and each.given else now
            for each in answers
        ]
    )
