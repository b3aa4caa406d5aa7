"""The label rows as the sink holds them: a row for each answer, which can be read as a label."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from monitor._base.clock import rfc3339
from monitor._data.answers import (
    MISSING_NAME,
    NOBODY,
    NOT_KNOWN,
    RETRACTED,
    SKIPS,
    YES,
    Answer,
    Given,
)
from monitor._data.label_rows import LabelRows
from monitor._data.rows import RowIndex
from monitor._labels.resolved import resolve

ANSWER_COLUMNS = {
    "stream": "text",
    "id": "text",
    "ts": "time",
    "reviewer": "text",
    "reviewer_is_gold": "flag",
    "label": "text",
    "skipped": "text",
    "retract": "flag",
    "audit_probability": "real",
    "labelled_at": "time",
}
ANSWER_UPDATES = {
    **{
        column: f'given."{column}"'
        for column in ("reviewer_is_gold", "label", "skipped", "retract", "labelled_at")
    },
    "audit_probability": 'coalesce(kept."audit_probability", given."audit_probability")',
}
"""A chance is a fact. A new state that draws another sample must not write over it."""

_SKIPPED: dict[Answer, str] = {code: name for name, code in SKIPS.items()}


def answer_rows(stream: str, blocks: Iterable[LabelRows]) -> Iterator[tuple[Any, list[list[Any]]]]:
    """Each record's key, and its rows. A label without an id is a field of its record."""
    for rows in blocks:
        labels = resolve(rows)
        index = rows.basis.index
        judged = rows.weight.tolist()
        gold = labels.weight.max(axis=1).tolist()
        records = zip(rows.spelt_ids(), rows.ts.tolist(), rows.all_answers(), strict=True)
        for at, (id_, ts, answers) in enumerate(records):
            start = [stream, id_, rfc3339(ts)]
            assert rows.labelled_at is not None
            latest = Given(int(rows.labelled_at[at]))
            group = []
            for reviewer in dict.fromkeys([*answers.by_reviewer, *answers.given]):
                answer = answers.by_reviewer.get(reviewer, RETRACTED)
                is_gold = reviewer not in answers.fallible
                weight = gold[at] if is_gold else judged[at]
                said = [_label(answer, index), _SKIPPED.get(answer), answer == RETRACTED]
                given = rfc3339(answers.given.get(reviewer, latest).time)
                chance = 1 / weight if weight else None
                group.append([*start, reviewer or None, is_gold, *said, chance, given])
            if (answers.lacks_gold or answers.lacks_verdict) and NOBODY not in answers.by_reviewer:
                weight = gold[at] if answers.lacks_gold else judged[at]
                said = [None, MISSING_NAME, False, 1 / weight if weight else None]
                group.append([*start, None, answers.lacks_gold, *said, rfc3339(latest.time)])
            if id_:
                yield (id_, ts), group


def _label(answer: Answer, index: RowIndex) -> str | None:
    """A class, or a JSON object that says whether the record has each label that was answered."""
    if isinstance(answer, int):
        return index.classes[answer] if answer >= 0 else None
    letters = zip(index.classes[1:], answer, strict=True)
    return json.dumps({name: x == YES for name, x in letters if x != NOT_KNOWN}, ensure_ascii=False)
