"""Makes a batch of multi-label records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from mlquantify.multilabel import any_score
from mlquantify.typing import Array, Floats, Ints
from monitor._data.answers import NOBODY, SKIPS, RecordAnswers
from monitor._data.batch import Batch
from monitor._data.faults import Faults
from monitor._data.names import ABSENT
from monitor._data.schema import LabelSchema
from monitor._read import questions
from monitor._read.doubts import Doubts
from monitor._read.fields.records import NO_PREDICTION, Predictions, RecordReader
from monitor._read.fields.times import TimeReader
from monitor._read.fields.values import read_reviewers, reviewer_column
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.multilabel.places import FIELDS, OWN_FIELDS, places_of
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
        fields = [field for field in FIELDS if field not in settings.unread]
        where = places_of(schema, settings.fields, keys, is_table, fields)
        settings = replace(settings, unread=(*settings.unread, *OWN_FIELDS))
        columns = settings.columns(keys, is_table, schema.scores)
        super().__init__(schema, columns, settings, times, doubts)
        label_keys = [key for field_keys in where.values() for key in field_keys.all_keys()]
        others = tuple(label_keys) if where["proba"] or where["pred"] else ()
        self.columns = replace(columns, proba=where["proba"].columns, others=others)
        self._scores = [ScoreReader(cast(LabelSchema, x), where["proba"]) for x in self._schemas]
        self._preds = SetReader(schema, where["pred"], "pred")
        self._truth = SetReader(
            schema, where["label"], "label", settings.missing_label, settings.is_reference
        )
        wanted = [*columns.single.values(), *columns.shared, *columns.carried, *label_keys]
        self.json = JsonDecoder(wanted, {"proba": len(schema.scored)})

    def _predictions(self, rows: Rows, version: Ints | None, faults: Faults) -> Predictions:
        scores = self._scores_of(rows, version, faults)
        pred = np.where(np.isnan(scores), np.int8(ABSENT), scores > 0.5)
        if (given := self._preds.read(rows, faults)).is_given.any():
            pred = np.where(given.has >= 0, given.has, pred)
        for row in np.flatnonzero(pred.max(axis=1, initial=ABSENT) < 0).tolist():
            faults.setdefault(row, NO_PREDICTION)
        # As with the truth, it is said only of whole records that they have some label.
        some = np.where(pred.min(axis=1, initial=0) < 0, ABSENT, pred.max(axis=1, initial=0))
        both: Array = np.vstack([some, pred.T]).astype(np.int8).T
        return Predictions(both, with_any(scores))

    def _scores_of(self, rows: Rows, version: Ints | None, faults: Faults) -> Floats:
        """Each version's records are read as its own model says."""
        scores = None
        for i in [0] if version is None else sorted({0, *version[version >= 0].tolist()}):
            found = Faults()
            own, question = self._scores[i].read(rows, found)
            self._doubts.ask(question)
            for row, fault in found.items():
                if version is None or version[row] == i:
                    faults.setdefault(row, fault)
            if scores is not None and version is not None:
                own = np.where((version == i)[:, None], own, scores)
            scores = own
        assert scores is not None
        return scores

    def _labelled(self, batch: Batch, rows: Rows, faults: Faults) -> Batch:
        found = self._truth.read(rows, faults)
        if found.is_in_doubt:
            self._doubts.ask(questions.missing_label())
        if not (found.skips or (found.has >= 0).any()):
            return batch
        answers: list[Any] = found.answers()
        for row, skip in found.skips.items():
            answers[row] = SKIPS[skip]
        names = reviewer_column(rows, self.columns)
        reviewers = (
            read_reviewers(names, self._settings.reviewers, faults)
            if names
            else [NOBODY] * len(rows)
        )
        pairs = zip(reviewers, answers, strict=True)
        sheets = np.fromiter(
            (x and RecordAnswers({name: x}) for name, x in pairs), object, len(rows)
        )
        return replace(batch, label=np.full(len(rows), ABSENT), answers=sheets)


def with_any(scores: Floats) -> Floats:
    """Column by column, which is the fast layout for tallying."""
    return np.vstack([any_score(scores), scores.T]).T
