"""Takes over the labels that another state of the same stream has received."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from monitor._data.label_rows import LabelRows
from monitor._labels.labels import Labels
from monitor._store.blocks import Numbered

_Key = tuple[str | None, int]
"""A record's id and its time."""


def rescue_labels(ours: Labels, theirs: Labels, now: int) -> None:
    """Theirs are the newer. A label without an id is a field of its record, and goes with that."""
    numbers: dict[_Key, int] = {}
    for first, rows in ours.kept.store.each():
        numbers |= zip(_keys(rows), count(first))
    for _, rows in theirs.kept.store.each():
        rows = rows.where(np.array([bool(id_) for id_ in rows.spelt_ids()]))
        is_known = np.array([key in numbers for key in _keys(rows)], dtype=bool)
        if is_known.any():
            _revise(ours, numbers, rows.where(is_known), now)
        if (is_new := ~is_known & rows.is_answered).any():
            _add(ours, rows.where(is_new), now)
    waiting = theirs.stores.waiting
    for key, answers in waiting.of(waiting.keys()).items():
        ours.stores.waiting.wait(key, answers, now)


def _keys(rows: LabelRows) -> list[_Key]:
    return list(zip(rows.spelt_ids(), rows.ts.tolist(), strict=True))


def _answered(rows: LabelRows, source: LabelRows, positions: Sequence[int]) -> LabelRows:
    """Our rows with the answers and the weights of those at these positions of theirs."""
    source = source[np.array(positions)]
    given = (x.translated(source.basis.index, rows.basis.index) for x in source.all_answers())
    answers = [new or old for new, old in zip(given, rows.all_answers(), strict=True)]
    ids = np.array(source.spelt_ids(), dtype=object)
    rows = replace(rows, ids=ids, weight=source.weight, labelled_at=source.labelled_at)
    return rows.with_answers(answers)


def _revise(ours: Labels, numbers: Mapping[_Key, int], source: LabelRows, now: int) -> None:
    positions = {numbers[key]: at for at, key in enumerate(_keys(source))}
    for stored in ours.kept.store.take(positions):
        new = _answered(stored.rows, source, [positions[number] for number in stored.numbers])
        pairs = zip(stored.rows.all_answers(), new.all_answers(), strict=True)
        if (differs := np.array([before != after for before, after in pairs])).any():
            changed = Numbered(stored.numbers, new).where(differs)
            ours.kept.revise(stored.where(differs), changed.rows)
            ours.lists.follow(changed, now)


def _add(ours: Labels, source: LabelRows, now: int) -> None:
    """Answer the records that we have counted. The rows of the others wait for them."""
    pending = ours.stores.pending
    ids = source.spelt_ids()
    chosen = {}
    waiting = {}
    for at, (id_, numbers) in enumerate(zip(ids, pending.index.find(ids), strict=True)):
        if (listed := ours.queue.listed(str(id_))) and listed.record is not None:
            chosen[listed.record] = at
        elif (number := pending.first_waiting(numbers)) is not None:
            waiting[number] = at
    is_lost = np.ones(len(source), dtype=bool)
    for blocks, positions in ((ours.queue.rows, chosen), (pending.rows, waiting)):
        for records in blocks.take(positions):
            at_source = np.array([positions[number] for number in records.numbers])
            if not (is_same := records.rows.ts == source.ts[at_source]).any():
                continue
            is_lost[at_source[is_same]] = False
            rows = _answered(records.rows.where(is_same), source, at_source[is_same].tolist())
            ours.lists.follow(ours.joiner.keep(rows, now), now)
            if blocks is pending.rows:
                pending.release(records.where(is_same).numbers)
    if is_lost.any():
        lost = replace(source.where(is_lost).detached(), slot=None)
        ours.kept.count(lost)
        ours.kept.keep(lost, now)
        ours.stores.waiting.claim(ours.stores.waiting.of(lost.spelt_ids()))
        ours.arrivals.await_detached(now)
