"""Makes a batch of multi-label records."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._data.answers import NOBODY, SKIPS, Answer, RecordAnswers
from monitor._data.batch import Batch
from monitor._data.faults import Faults
from monitor._data.names import ABSENT
from monitor._data.schema import LabelSchema
from monitor._read import questions
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import INPUT_FIELDS
from monitor._read.fields.records import (
    NO_PREDICTION,
    Predictions,
    RecordReader,
    by_version,
    models_in,
    reject,
)
from monitor._read.fields.times import TimeReader
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.multilabel.any_label import with_any, with_any_decision
from monitor._read.multilabel.keys import PER_LABEL_FIELDS, locate_fields
from monitor._read.multilabel.scores import ScoreReader
from monitor._read.multilabel.sets import SetReader
from monitor._read.settings import ReadSettings


class MultiLabelReader(RecordReader):
    def __init__(
        self,
        schema: LabelSchema,
        keys: Sequence[str],
        is_table: bool,
        settings: ReadSettings,
        times: TimeReader,
        doubts: Doubts,
    ) -> None:
        fields = [field for field in PER_LABEL_FIELDS if field not in settings.unread]
        where = locate_fields(schema, settings.fields, keys, is_table, fields)
        settings = replace(settings, unread=(*settings.unread, *INPUT_FIELDS, "label"))
        columns = settings.columns(keys, is_table, schema.scores)
        super().__init__(schema, columns, settings, times, doubts)
        label_keys = [key for field_keys in where.values() for key in field_keys.all_keys()]
        others = tuple(label_keys) if where["proba"] or where["pred"] else ()
        self.columns = replace(columns, proba=where["proba"].by_label, others=others)
        self.label_keys = where["label"].all_keys()
        self._scores = [ScoreReader(cast(LabelSchema, x), where["proba"]) for x in self._schemas]
        self._preds = SetReader(schema, where["pred"], "pred")
        self._truth = SetReader(
            schema, where["label"], "label", settings.missing_label, settings.is_reference
        )
        wanted = [*columns.single.values(), *columns.shared, *columns.carried, *label_keys]
        self.json = JsonDecoder(wanted, {"proba": len(schema.scored)})

    def _predictions(self, rows: Rows, version: Ints | None, faults: Faults) -> Predictions:
        models = sorted({0, *models_in(version)})
        scores = by_version(partial(self._scores_of, rows), models, version, faults)
        assert scores is not None
        pred = np.where(np.isnan(scores), np.int8(ABSENT), scores > 0.5)
        if (given := self._preds.read(rows, faults)).is_given.any():
            pred = np.where(given.has >= 0, given.has, pred)
        reject(faults, pred.max(axis=1, initial=ABSENT) < 0, NO_PREDICTION)
        return Predictions(with_any_decision(pred), with_any(scores))

    def _bucketed(self, batch: Batch) -> Batch:
        batch = super()._bucketed(batch)
        if self._settings.are_marginals and batch.proba is not None:
            batch.proba[:, 0] = np.nan  # they do not say how often a record has any label
            batch.pred[:, 0] = ABSENT
        return batch

    def _scores_of(self, rows: Rows, model: int) -> tuple[Floats, Faults]:
        faults = Faults()
        scores, question = self._scores[model].read(rows, faults)
        self._doubts.ask(question)
        return scores, faults

    def _labelled(self, batch: Batch, rows: Rows, faults: Faults) -> Batch:
        truth = self._truth.read(rows, faults)
        if truth.is_in_doubt:
            self._doubts.ask(questions.missing_label())
        if not (truth.skips or (truth.has >= 0).any()):
            return batch
        answers: list[Answer | None] = list(truth.answers())
        for row, skip in truth.skips.items():
            answers[row] = SKIPS[skip]
        reviewers = self._reviewers(rows, faults) or [NOBODY] * len(rows)
        pairs = zip(reviewers, answers, strict=True)
        said = (RecordAnswers({name: answer}) if answer else None for name, answer in pairs)
        return replace(
            batch, label=np.full(len(rows), ABSENT), answers=np.fromiter(said, object, len(rows))
        )
