"""Reads the labels of multi-label records that come apart from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import ABSENT
from monitor._data.schema import LabelSchema
from monitor._read import questions
from monitor._read.doubts import Doubts
from monitor._read.fields.labels import LABEL_FIELDS, FieldValues, LabelReader
from monitor._read.fields.records import reject
from monitor._read.files.rows import Rows
from monitor._read.multilabel.keys import locate_fields
from monitor._read.multilabel.sets import MANY_GAPS, SetReader, Sets
from monitor._read.settings import ReadSettings


class SetLabelReader(LabelReader):
    _FIELDS = [field for field in LABEL_FIELDS if field != "label"]
    _TAKES_SEVERAL = True

    def __init__(
        self,
        schema: LabelSchema,
        keys: Sequence[str],
        is_table: bool,
        settings: ReadSettings,
        doubts: Doubts,
    ) -> None:
        where = locate_fields(schema, settings.label_fields, keys, is_table, ["label"])["label"]
        super().__init__(schema, keys, is_table, settings, doubts, where.all_keys())
        # A list that comes back half done has blanks whatever other files mean by them.
        missing = "unknown" if self._is_list else settings.missing_label
        self._sets = SetReader(schema, where, "label", missing)

    def _answers(self, cells: FieldValues, n: int, faults: Faults, rows: Rows | None) -> list[Any]:
        """Each row's answer. It is None where a row says only that the truth is not known."""
        if rows is None:
            sets = self._sets.of(n, {}, [cells["label"]], False, faults)
        else:
            sets = self._sets.read(rows, faults)
            sets = self._with_gaps(sets) if self._is_list else sets
        if sets.is_in_doubt:
            fault = Fault(Reason.BAD_FIELD, str(questions.missing_label()))
            reject(faults, np.ones(n, bool), fault)
        skips = [sets.skips.get(row) for row in range(n)]
        others = super()._answers(cells | {"label": skips}, n, faults, rows)
        columns = zip(others, sets.answers(), sets.is_given.tolist(), strict=True)
        is_explained = self._is_list or self._settings.missing_label is not None
        return [
            other if other != ABSENT else answer or (None if is_given or is_explained else ABSENT)
            for other, answer, is_given in columns
        ]

    def _with_gaps(self, sets: Sets) -> Sets:
        """Takes blanks between answers for records without a label, if no answer says `none`."""
        gaps = np.flatnonzero(~sets.is_given[: np.flatnonzero(sets.is_given).max(initial=0)])
        says_none = (sets.has.max(axis=1, initial=ABSENT) == 0).any()
        if len(gaps) < MANY_GAPS or says_none or self._settings.missing_label == "unknown":
            return sets
        sets.has[gaps] = 0
        return sets._replace(is_in_doubt=self._settings.missing_label is None)
