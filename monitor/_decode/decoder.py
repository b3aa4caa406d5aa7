"""Reads all that one stream is sent, with a reader for each header that it meets."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from monitor._answers import Label
from monitor._config.stream import NATIVE, AuditConfig, StreamConfig
from monitor._decode.fields.labels import LabelReader
from monitor._decode.fields.records import RecordReader, Rules, Wanted
from monitor._decode.fields.scores import ConfidenceDoubt
from monitor._decode.fields.times import TimeReader
from monitor._decode.files.rows import Rows
from monitor._decode.formats.translate import Translator
from monitor._decode.multilabel.labels import SetLabelReader
from monitor._decode.multilabel.records import MultiLabelReader, OpenQuestion
from monitor._records import (
    Batch,
    Faults,
    LabelSchema,
    Schema,
)

_MOST_ROWS = 65_536
_MOST_FEATURES = 1 << 21


class Decoder:
    def __init__(self, schema: Schema, config: StreamConfig, rules: Rules) -> None:
        self._schema = schema
        self.config = config
        self._rules = rules
        self.times = TimeReader(config.timezone, config.time_format)
        self._doubt: Any = None if rules.recall is None else ConfidenceDoubt(rules.recall)
        self._records: type[RecordReader] = RecordReader
        labels: Any = LabelReader
        if isinstance(schema, LabelSchema):
            self._doubt = OpenQuestion()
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
    def question(self) -> str | None:
        return self._doubt.question if self._doubt else None

    def batch(self, rows: Rows, now: int) -> tuple[Batch, Faults]:
        return self.reader(rows.keys, rows.is_table).batch(rows, now)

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
            self._schema, keys, is_table, wanted, self._rules, self.times, self._doubt
        )

    def _translator(self, name: str) -> Translator | None:
        if name == NATIVE:
            return None
        return Translator(name, self._schema, self.config.fields, self.reader((), False).columns)
