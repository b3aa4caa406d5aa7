"""Reads all that one stream is sent, with a reader for each header that it meets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from logging import WARNING
from typing import Any

from monitor._base.errors import Question
from monitor._base.logs import log
from monitor._config.stream import NATIVE, AuditConfig, StreamConfig
from monitor._data.answers import Label
from monitor._data.batch import Batch
from monitor._data.faults import Faults
from monitor._data.schema import LabelSchema, Schema
from monitor._read.doubts import Doubts
from monitor._read.fields.labels import LabelReader
from monitor._read.fields.records import RecordReader
from monitor._read.fields.rules import Rules, Wanted
from monitor._read.fields.time_formats import doubt_about
from monitor._read.fields.times import TimeReader
from monitor._read.files.rows import Rows
from monitor._read.formats.translate import Translator
from monitor._read.multilabel.labels import SetLabelReader
from monitor._read.multilabel.records import MultiLabelReader
from monitor._read.plan import Again, ReadingPlan, Settings, look

_MOST_ROWS = 65_536
_LOOKS = 5
"""A stream without a plan looks at this many deliveries, for what it would have asked."""
_MOST_FEATURES = 1 << 21


class Decoder:
    def __init__(self, schema: Schema, config: StreamConfig, rules: Rules) -> None:
        self._schema = schema
        self.config = config
        self._rules = rules
        self.times = TimeReader(config.timezone, config.time_format)
        self.doubts = Doubts()
        self.plan: ReadingPlan | None = None
        self._looks_left = _LOOKS
        self._records: type[RecordReader] = RecordReader
        labels: Any = LabelReader
        if isinstance(schema, LabelSchema):
            self._records = MultiLabelReader
            labels = partial(SetLabelReader, missing=config.missing_label)
        self.rows_at_once = min(_MOST_ROWS, _MOST_FEATURES // max(len(schema.features), 1))
        """A few records with features must not make room for them in thousands of others."""
        self.reader = lru_cache(8)(self._reader)
        self.label_reader: Callable[[tuple[str, ...], bool], LabelReader] = lru_cache(8)(
            partial(labels, schema, config.audit or AuditConfig())
        )
        self.translator = cache(self._translator)

    @property
    def question(self) -> Question | None:
        return self.doubts.question

    def look(self, first: Rows, again: Again) -> ReadingPlan:
        reader = self.reader(first.keys, first.is_table)
        first.parse(reader.json)

        def parsed() -> Iterator[Rows]:
            for rows in again():
                rows.parse(reader.json)
                yield rows

        config = self.config
        settings = Settings(
            config.fields, self._rules.notation, self.times.format, config.needs_times
        )
        return look(first, parsed, reader.columns, self._schema, settings)

    def follow(self, plan: ReadingPlan) -> None:
        """It raises the plan's question, if that has one."""
        self.plan = plan.settled()
        for warning in plan.warnings:
            log(WARNING, "columns", warning)
        self.times.state.settled = plan.time_format
        self._rules = replace(self._rules, notations=plan.notations)
        self.reader.cache_clear()

    def batch(self, rows: Rows, now: int) -> tuple[Batch, Faults]:
        if not self.plan and self._looks_left and len(rows):
            self._looks_left -= 1
            self._doubt_times(rows)
        return self.reader(rows.keys, rows.is_table).batch(rows, now)

    def _doubt_times(self, rows: Rows) -> None:
        """A running stream cannot look ahead, so it reads each time by itself."""
        if self.config.needs_times and not self.times.format:
            reader = self.reader(rows.keys, rows.is_table)
            rows.parse(reader.json)
            self.doubts.ask(doubt_about(rows.column(reader.columns.single.get("ts", "")) or ()))

    def labels(self, rows: Rows) -> tuple[list[Label], Faults]:
        return self.label_reader(rows.keys, rows.is_table).read(rows)

    def _reader(self, keys: tuple[str, ...], is_table: bool) -> "RecordReader":
        config = self.config
        wanted = Wanted(
            config.fields,
            config.segment_by,
            config.weight_by,
            config.audit.carry if config.audit else (),
            config.missing_label,
        )
        return self._records.of(
            self._schema, keys, is_table, wanted, self._rules, self.times, self.doubts
        )

    def _translator(self, name: str) -> Translator | None:
        if name == NATIVE:
            return None
        return Translator(
            name, self._schema, self.config.fields, self.reader((), False).columns, self.doubts
        )
