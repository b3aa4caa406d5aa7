"""Makes a batch of multi-label records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlquantify.multilabel import any_score
from mlquantify.typing import Array, Floats, Ints
from monitor._data.answers import NOBODY, SKIPS, RecordAnswers
from monitor._data.batch import Batch
from monitor._data.faults import Faults
from monitor._data.names import ABSENT
from monitor._data.schema import LabelSchema, MissingLabel
from monitor._read import questions
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import Columns
from monitor._read.fields.records import NO_PREDICTION, Predictions, RecordReader
from monitor._read.fields.rules import Rules, Wanted
from monitor._read.fields.times import TimeReader
from monitor._read.fields.values import read_reviewers, reviewer_column
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.multilabel.places import FIELDS, OWN_FIELDS, Place, places_of
from monitor._read.multilabel.scores import ScoreReader
from monitor._read.multilabel.sets import SetReader


class MultiLabelReader(RecordReader):
    @classmethod
    def of(
        cls,
        schema: Any,
        keys: Sequence[str],
        is_table: bool,
        wanted: Wanted,
        rules: Rules,
        times: TimeReader,
        doubts: Doubts,
    ) -> "MultiLabelReader":
        fields = [field for field in FIELDS if field not in rules.unread]
        places = places_of(schema, wanted.fields, keys, is_table, fields)
        rules = replace(rules, unread=(*rules.unread, *OWN_FIELDS))
        columns, rules = cls._chosen(
            replace(schema, uses_proba=False), keys, is_table, wanted, rules
        )
        others = (*places["proba"].all_keys(), *places["pred"].all_keys())
        others += (*places["label"].all_keys(),) if others else ()
        columns = replace(columns, others=others)
        return cls(schema, columns, rules, times, doubts, places, wanted.missing_label)

    def __init__(
        self,
        schema: LabelSchema,
        columns: Columns,
        rules: Rules,
        times: TimeReader,
        doubts: Doubts,
        places: Mapping[str, Place],
        missing: MissingLabel | None,
    ) -> None:
        super().__init__(schema, columns, rules, times, doubts)
        self.columns = replace(columns, proba=places["proba"].columns)
        schemas: Any = self._schemas
        self._scores = [ScoreReader(own, places["proba"]) for own in schemas]
        self._preds = SetReader(schema, places["pred"], "pred")
        self._truth = SetReader(schema, places["label"], "label", missing, rules.is_reference)
        keys = [*columns.single.values(), *columns.shared, *columns.carried]
        keys += [key for place in places.values() for key in place.all_keys()]
        self.json = JsonDecoder(keys, {"proba": len(schema.scored)})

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
            read_reviewers(names, self._rules.reviewers, faults) if names else [NOBODY] * len(rows)
        )
        pairs = zip(reviewers, answers, strict=True)
        sheets = np.fromiter(
            (x and RecordAnswers({name: x}) for name, x in pairs), object, len(rows)
        )
        return replace(batch, label=np.full(len(rows), ABSENT), answers=sheets)


def with_any(scores: Floats) -> Floats:
    """Column by column, which is the fast layout for tallying."""
    return np.vstack([any_score(scores), scores.T]).T
