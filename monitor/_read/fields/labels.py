"""Reads labels that come apart from their records."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from typing import Any

import numpy as np

from monitor._base.errors import InputError, listed, quoted
from monitor._data.answers import MISSING, MISSING_NAME, RETRACTED, SKIPS, Given, Label
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import ABSENT, UNKNOWN, folded, is_blank, spelt
from monitor._data.schema import FIELDS, Schema
from monitor._read.doubts import Doubts, UnreadAnswers
from monitor._read.fields.columns import NO_KEY, choose
from monitor._read.fields.times import NO_TIME, TimeReader
from monitor._read.fields.values import (
    read_classes,
    read_ids,
    read_reviewers,
    read_weights,
    reviewer_column,
)
from monitor._read.fields.verdicts import verdict_reader
from monitor._read.files.json_rows import JsonDecoder, JsonRows
from monitor._read.files.rows import Rows
from monitor._read.formats import label_studio
from monitor._read.formats.outputs import Unreadable
from monitor._read.formats.replies import REPLY_KEYS, batch_id, read_reply, reply_in
from monitor._read.settings import ReadSettings

LABEL_FIELDS: tuple[str, ...] = (
    "id",
    "label",
    "audit_probability",
    "reviewer",
    "skipped",
    "retract",
)
LABEL_FIELDS += ("labelled_at", "reviewer_is_gold")
_GIVEN_AT = ("labeled_at", "answered_at", "reviewed_at", "created_at")
"""Other names of ``labelled_at``, of which the first that is there counts."""
CURSOR = "\0cursor "
"""A query's page has its cursor's values again, in a column named this and the cursor's name."""
ID_TEXT = "id_text"
ID_MARK = "id:"
"""Our list repeats its ids in that column, after this, if a spreadsheet would change some."""
_SHIELDED = re.compile(r"^'(?=[-=+@])")
"""Our CSV puts an apostrophe before an id that a spreadsheet would run."""
_NO = {"", "false", "0", "no", "none", "null", "nan"}
_YES = {"true", "1", "yes"}

FieldValues = dict[str, Sequence[Any]]
"""The values of those of our fields that some label has."""


class LabelReader:
    _FIELDS: Sequence[str] = LABEL_FIELDS
    _TAKES_SEVERAL = False

    def __init__(
        self,
        schema: Schema,
        keys: Sequence[str],
        is_table: bool,
        settings: ReadSettings,
        doubts: Doubts,
        label_keys: Sequence[str] = (),
    ) -> None:
        """``label_keys`` are where a subclass reads the labels."""
        unread = [field for field in FIELDS if field not in self._FIELDS]
        self.columns = choose(keys, settings.label_fields, complete=is_table, unread=unread)
        single = dict(self.columns.single)
        if not ("id" in single or {ID_TEXT, label_studio.RECORD_ID} & set(keys)):
            raise InputError(f"there is no id column among {listed(keys)}")
        if not (label_keys or single.keys() & {"label", "skipped", "retract"}):
            raise InputError(f"there is no label column among {listed(keys)}")
        is_gold_list = {"id", "ts", label_studio.QUEUE, "reviewer"} <= set(keys)
        self._is_list = is_table and (is_gold_list or "audit_probability" in single)
        self._schema = replace(schema, answer=settings.label_answer)
        self._settings = settings
        self._unread = UnreadAnswers(self._schema, doubts, "--labels-answer")
        self._cursor = next((key for key in keys if key.startswith(CURSOR)), None)
        if single.get("labelled_at") not in keys and "labelled_at" not in settings.label_fields:
            single["labelled_at"] = next((key for key in _GIVEN_AT if key in keys), "labelled_at")
        self.columns = replace(self.columns, single=single)
        self._json = JsonDecoder(
            [
                *single.values(),
                "ts",
                *label_keys,
                "rater",
                *label_studio.RECOGNISED_BY,
                *REPLY_KEYS,
            ]
        )

    def read(self, rows: Rows, now: int) -> tuple[list[Label], Faults]:
        rows.parse(self._json)
        faults = dict(rows.faults)
        if label_studio.is_from(rows):
            return self._of_label_studio(rows, faults, now)
        cells = {field: rows.column(key) for field, key in self.columns.single.items()}
        cells["reviewer"] = reviewer_column(rows, self.columns)
        cells["ts"] = rows.column("ts")
        cells["cursor"] = rows.column(self._cursor or NO_KEY)
        if rows.is_table:
            cells["id"] = _ids_of_table(cells.get("id"), rows.column(ID_TEXT))
        if isinstance(rows, JsonRows) and any(map(rows.column, REPLY_KEYS)):
            cells |= self._of_replies(rows.objects, cells, faults)
        # The review list may come back with its last rows still blank.
        is_list = rows.has_nulls or self._is_list
        present = {field: values for field, values in cells.items() if values}
        return self._labels(present, len(rows), faults, is_list, rows, now), faults

    def _of_label_studio(self, rows: Rows, faults: Faults, now: int) -> tuple[list[Label], Faults]:
        given = self._settings.label_fields
        annotations = list(label_studio.annotations_in(rows, given, faults, self._TAKES_SEVERAL))
        fields = label_studio.Annotation._fields
        cells: FieldValues = {name: [getattr(x, name) for x in annotations] for name in fields}
        by_annotation = Faults()
        labels = self._labels(cells, len(annotations), by_annotation, False, None, now)
        return labels, {annotations[i].row: fault for i, fault in by_annotation.items()} | faults

    def _of_replies(
        self, records: list[dict[str, Any]], cells: dict[str, Any], faults: Faults
    ) -> FieldValues:
        """Reads a judge's replies. Unless they name a reviewer, that is their model."""
        blank = [None] * len(records)
        ids: list[Any] = list(cells.get("id") or blank)
        labels: list[Any] = list(cells.get("label") or blank)
        reviewers: list[Any] = list(cells.get("reviewer") or blank)
        are_replies = [False] * len(records)
        for row, record in enumerate(records):
            if not is_blank(labels[row]) or not (reply_in(record) or "custom_id" in record):
                continue
            are_replies[row] = True
            try:
                reply = read_reply(record)
            except Unreadable as error:
                faults.setdefault(row, Fault(Reason.MALFORMED, str(error)))
                continue
            said = reply.text
            if not self._TAKES_SEVERAL:
                verdict, said = reply.read_by(verdict_reader(self._schema))
                said = self._schema.classes[verdict.position] if verdict else said
            labels[row] = said or "unsure"
            if batch_id(record) is not None and "id" not in self._settings.label_fields:
                ids[row] = batch_id(record)
            if is_blank(reviewers[row]):
                reviewers[row] = reply.about.get("model", "judge")
        return {"id": ids, "label": labels, "reviewer": reviewers, "is_a_reply": are_replies}

    def _labels(
        self,
        cells: FieldValues,
        n: int,
        faults: Faults,
        may_be_blank: bool,
        rows: Rows | None,
        now: int,
    ) -> list[Label]:
        """Makes a label of each good row. ``rows`` is None if the cells are of another tool's."""
        blank = [None] * n
        ids = spelt(read_ids(cells.get("id", blank), faults))
        unread = Faults()
        answers = self._answers(cells, n, unread, rows)
        weights = read_weights(cells.get("audit_probability", blank), faults).tolist()
        reviewers = read_reviewers(cells.get("reviewer", blank), self._settings.reviewers, faults)
        labels = []
        given = self._given(cells, n, now)
        times = self._times(cells.get("ts", blank))
        standings = [
            None if is_blank(x) else folded(x) in _YES for x in cells.get("reviewer_is_gold", blank)
        ]
        keys = cells.get("key", blank)
        updated = cells.get("updated", [""] * n)
        replies = cells.get("is_a_reply", blank)
        for row, (id_, answer, key) in enumerate(zip(ids, answers, keys, strict=True)):
            is_named = id_ or (key and answer == RETRACTED)
            is_good = is_named and row not in faults
            if row in unread:  # its record was looked at, so this is no gap by chance
                faults.setdefault(row, unread[row])
                answer = MISSING
            if not is_named or (answer == ABSENT and not may_be_blank):
                faults.setdefault(row, Fault(Reason.BAD_FIELD, "it needs an id and a label"))
            if is_good and answer not in (ABSENT, None):
                label = Label(
                    id=id_ or "",
                    answer=answer,
                    is_a_reply=bool(replies[row]),
                    given=given[row],
                    weight=None if isnan(weights[row]) else weights[row],
                    reviewer=reviewers[row],
                    is_gold=standings[row] if reviewers[row] or answer == MISSING else None,
                    ts=times[row],
                    key=None if answer == MISSING else key,
                    updated=updated[row],
                )
                labels.append(label)
        return labels

    def _given(self, cells: FieldValues, n: int, now: int) -> list[Given]:
        """When each answer was given. A time after ``now`` is of a wrong clock."""
        times = self._times(cells.get("labelled_at", [None] * n))
        name = (self._cursor or "").removeprefix(CURSOR)
        cursors = [None if x is None else (name, x) for x in cells.get("cursor", [None] * n)]
        return [
            Given(now, False, cursor) if time is None else Given(min(time, now), True, cursor)
            for time, cursor in zip(times, cursors, strict=True)
        ]

    def _times(self, values: Sequence[Any]) -> list[int | None]:
        """A time only orders the answers, so one that cannot be read is no fault."""
        if all(value is None for value in values):
            return [None] * len(values)
        times = TimeReader(self._settings.timezone).read_values(values, {}).tolist()
        return [None if time == NO_TIME else time for time in times]

    def _answers(self, cells: FieldValues, n: int, faults: Faults, rows: Rows | None) -> list[Any]:
        """Each row's class, skip or retraction. A skip may also be written as the label."""
        values = cells.get("label", [None] * n)
        unknown = Faults()
        answers = read_classes(values, "label", self._schema, unknown)
        self._unread.add(answers, (values[row] for row in unknown))
        for row, (reason, message, _) in unknown.items():
            answers[row] = SKIPS.get(folded(values[row]), UNKNOWN)
            unknown[row] = Fault(reason, message.replace(" --answer", " --labels-answer"))
        for row, value in _marked_rows(cells.get("skipped", ())):
            if folded(value) in SKIPS and answers[row] >= 0:
                problem = "it has a label and is skipped; give only one of them"
                faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
            elif folded(value) in SKIPS:
                answers[row] = SKIPS[folded(value)]
            elif folded(value) == MISSING_NAME and answers[row] == ABSENT:
                answers[row] = MISSING
            elif answers[row] == ABSENT:
                problem = f"skipped must be unsure or gone, not {quoted(value)}"
                faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
        for row, value in _marked_rows(cells.get("retract", ())):
            answers[row] = RETRACTED
            if folded(value) not in _YES:
                problem = f"retract must be true or false, not {quoted(value)}"
                faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
        for row in np.flatnonzero(answers == UNKNOWN).tolist():
            faults.setdefault(row, unknown[row])
        is_no_class = np.isin(answers, [*SKIPS.values(), RETRACTED, MISSING])
        return np.where(is_no_class, answers, answers.clip(ABSENT)).tolist()


def _marked_rows(values: Sequence[Any]) -> list[tuple[int, Any]]:
    return [(row, x) for row, x in enumerate(values) if not is_blank(x) and folded(x) not in _NO]


def _ids_of_table(ids: Sequence[Any] | None, texts: Sequence[Any] | None) -> list[Any]:
    """The ids as they were before our review list made them safe for a spreadsheet."""
    ids = ids or [None] * len(texts or ())
    restored = [_SHIELDED.sub("", x) if isinstance(x, str) else x for x in ids]
    for row, text in enumerate(texts or ()):
        if isinstance(text, str) and text.startswith(ID_MARK):
            restored[row] = text.removeprefix(ID_MARK)
    return restored
