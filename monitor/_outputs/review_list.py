"""The records to review, in forms that can be filled in and posted back as they are."""

import json
import re
from typing import Any

from monitor._base.clock import rfc3339
from monitor._config.stream import AuditConfig
from monitor._data.answers import ReviewEntry
from monitor._outputs.columns import as_csv
from monitor._outputs.documents import Document
from monitor._read.fields.labels import ID_MARK, ID_TEXT
from monitor._read.formats.label_studio import QUEUE, RECORD_ID

_SAFE_NUMBER = re.compile(r"0|[1-9]\d{0,10}")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = re.compile(
    rf"[\d\s.,:/%$€£et+()-]+([ap]m)?|true|false|[\d\s./-]*{_MONTH}[\d\s.,/-]*|'.*", re.IGNORECASE
)


def is_fragile(id_: str) -> bool:
    """Whether a spreadsheet may save it as something else.

    >>> [is_fragile(x) for x in ("007", "12e3", "3-4", "1234567890123", "mar1", "17", "p3-17")]
    [True, True, True, True, True, False, False]
    """
    return bool(_CONVERTED.fullmatch(id_)) and not _SAFE_NUMBER.fullmatch(id_)


def review_documents(
    entries: list[ReviewEntry], reviewer: str | None, config: AuditConfig
) -> list[Document]:
    return [
        {"id": entry.id, "ts": rfc3339(entry.ts)}
        | ({} if entry.chance is None else {"audit_probability": entry.chance})
        | ({"reviewer": reviewer} if reviewer else {})
        | {field: entry.carried.get(field) for field in config.carry}
        for entry in entries
    ]


def review_csv(entries: list[ReviewEntry], reviewer: str | None, config: AuditConfig) -> str:
    needs_text = any(is_fragile(entry.id) for entry in entries)
    has_reviewer = reviewer or config.reviewers
    # In place of the chances, a gold list has another column by which it is known when it returns.
    third = QUEUE if any(entry.chance is None for entry in entries) else "audit_probability"
    header = ["id", "ts", third, *([ID_TEXT] if needs_text else []), *config.carry]
    rows: list[list[Any]] = [header + (["reviewer", "label"] if has_reviewer else ["label"])]
    for entry in entries:
        row = [entry.id, rfc3339(entry.ts), "gold" if entry.chance is None else entry.chance]
        row += [ID_MARK + entry.id] if needs_text else []
        row += [_text(entry.carried.get(field)) for field in config.carry]
        rows.append(row + ([reviewer, None] if has_reviewer else [None]))
    return as_csv(rows)


def _text(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def review_tasks(
    entries: list[ReviewEntry], reviewer: str | None, config: AuditConfig
) -> list[Document]:
    """The list for Label Studio. It has no chances, which would hint at the scores and verdicts."""
    tasks = []
    for entry in entries:
        data = {RECORD_ID: entry.id} | ({QUEUE: reviewer} if reviewer else {})
        for field in config.carry:
            value = entry.carried.get(field)
            data[field] = "" if value is None else value
        tasks.append({"data": data})
    return tasks
