"""Reads all that one stream is sent, with a reader for each header that it meets."""

from dataclasses import replace
from functools import cache, lru_cache
from logging import WARNING

from monitor._base.errors import Question
from monitor._base.logs import log
from monitor._config.stream import NATIVE, StreamConfig
from monitor._data.answers import Label
from monitor._data.faults import Faults
from monitor._data.schema import LabelSchema, Schema
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import NO_KEY
from monitor._read.fields.labels import LabelReader
from monitor._read.fields.records import Checked, RecordReader
from monitor._read.fields.time_formats import doubt_about
from monitor._read.fields.times import TimeReader
from monitor._read.files.rows import Rows
from monitor._read.formats.translate import Translator
from monitor._read.multilabel.labels import SetLabelReader
from monitor._read.multilabel.records import MultiLabelReader
from monitor._read.plan import ReadingPlan, Reread, plan_reading
from monitor._read.prometheus.columns import COUNT, as_scraped
from monitor._read.settings import ReadSettings

_MOST_ROWS = 65_536
_LOOKS = 5
"""A stream without a plan looks at this many deliveries, for what it would have asked."""
_MOST_FEATURES = 1 << 21


class Decoder:
    def __init__(self, schema: Schema, config: StreamConfig, settings: ReadSettings) -> None:
        self._schema = schema
        self.config = config
        self._settings = settings
        self.times = TimeReader(settings.timezone, settings.time_format)
        self.doubts = Doubts()
        self.plan: ReadingPlan | None = None
        self._looks_left = _LOOKS
        self.rows_at_once = min(_MOST_ROWS, _MOST_FEATURES // max(len(schema.features), 1))
        """A few records with features must not make room for them in thousands of others."""
        self.reader = lru_cache(8)(self._reader)
        self.label_reader = lru_cache(8)(self._label_reader)
        self.translator = cache(self._translator)

    @property
    def question(self) -> Question | None:
        return self.doubts.question

    def look(self, first: Rows, reread: Reread) -> ReadingPlan:
        """Plans how to read the input that starts with these rows."""
        reader = self.reader(first.keys, first.is_table)
        settings = replace(self._settings, time_format=self.times.format)
        return plan_reading(first, reread, reader.json, reader.columns, self._schema, settings)

    def follow(self, plan: ReadingPlan) -> None:
        """Reads by the plan from now on, or raises its question if it has one."""
        self.plan = plan.settled()
        for warning in plan.warnings:
            log(WARNING, "columns", warning)
        self.times.state.settled = plan.time_format
        self._settings = replace(self._settings, notations=plan.notations)
        self.reader.cache_clear()

    def batch(self, rows: Rows, now: int) -> Checked:
        reader = self.reader(rows.keys, rows.is_table)
        if not self.plan and self._looks_left and len(rows):
            self._looks_left -= 1
            self._doubt_times(rows, reader)
        return reader.batch(rows, now)

    def batch_again(self, rows: Rows, now: int) -> Checked:
        """For records that have been read before. They are no sample, so they raise no doubts."""
        again = Decoder(self._schema, self.config, self._settings)
        again.times = self.times
        return again.reader(rows.keys, rows.is_table).batch(rows, now)

    def _doubt_times(self, rows: Rows, reader: RecordReader) -> None:
        """Asks about times that may be no epoch numbers, for a stream that cannot look ahead."""
        if self._settings.needs_times and not self.times.format:
            rows.parse(reader.json)
            self.doubts.ask(doubt_about(rows.column(reader.columns.single.get("ts", NO_KEY)) or ()))

    def labels(self, rows: Rows, now: int) -> tuple[list[Label], Faults]:
        return self.label_reader(rows.keys, rows.is_table).read(rows, now)

    def _reader(self, keys: tuple[str, ...], is_table: bool) -> RecordReader:
        schema = self._schema
        settings = self._settings
        if COUNT in keys and self.config.source.type == "prometheus":
            schema, settings = as_scraped(schema, settings)
        if isinstance(schema, LabelSchema):
            return MultiLabelReader(schema, keys, is_table, settings, self.times, self.doubts)
        columns = settings.columns(keys, is_table, schema.scores, schema)
        return RecordReader(schema, columns, settings, self.times, self.doubts)

    def _label_reader(self, keys: tuple[str, ...], is_table: bool) -> LabelReader:
        if isinstance(self._schema, LabelSchema):
            return SetLabelReader(self._schema, keys, is_table, self._settings, self.doubts)
        return LabelReader(self._schema, keys, is_table, self._settings, self.doubts)

    def _translator(self, name: str) -> Translator | None:
        if name == NATIVE:
            return None
        columns = self.reader((), False).columns
        return Translator(name, self._schema, self._settings.fields, columns, self.doubts)
