"""The records to review, in forms that can be filled in and posted back as they are."""

import json
import re
from typing import Any

from monitor._config.stream import AuditConfig
from monitor._engine.windows import Document
from monitor._outputs.tables import as_csv
from monitor._read.fields.labels import ID_MARK, ID_TEXT
from monitor._read.formats.label_studio import QUEUE, RECORD_ID

_OWN = ("id", "ts", "audit_probability", "reviewer")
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


def review_csv(records: list[Document], reviewer: str | None, config: AuditConfig) -> str:
    columns = ["id", "ts", "audit_probability", *config.carry]
    if any(is_fragile(record["id"]) for record in records):
        columns.insert(3, ID_TEXT)
        records = [record | {ID_TEXT: ID_MARK + record["id"]} for record in records]
    columns += ["reviewer", "label"] if reviewer or config.reviewers else ["label"]
    return as_csv([columns, *([_text(record.get(key)) for key in columns] for record in records)])


def _text(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def review_tasks(records: list[Document]) -> list[Document]:
    """For Label Studio. They leave out the chances, which would hint at the scores and verdicts."""
    tasks = []
    for record in records:
        data = {RECORD_ID: record["id"]}
        if "reviewer" in record:
            data[QUEUE] = record["reviewer"]
        data |= {key: "" if x is None else x for key, x in record.items() if key not in _OWN}
        tasks.append({"data": data})
    return tasks
