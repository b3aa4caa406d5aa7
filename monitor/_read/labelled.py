"""Gathers the labelled records of a reference, whether they have one class or several labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from monitor._base.errors import InputError
from monitor._data.batch import Batch
from monitor._data.faults import Fault
from monitor._data.reference import Reference
from monitor._data.schema import FIELDS, Schema
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import choose
from monitor._read.fields.raters import IdAndReviewer, one_for_each_record, raters_of
from monitor._read.fields.records import RecordReader
from monitor._read.files.opening import Contents, Input
from monitor._read.files.rows import Rows
from monitor._read.survey import Options

_ROWS_SHOWN = 10
_MOST_COUNTED = 5_000_000
_SLIPS = 3
"""This many scores out of range may be slips. More are another kind of score."""
_NOT_OF_RATERS = [field for field in FIELDS if field not in ("id", "reviewer")]


class LabelledRecords:
    def __init__(self, inputs: list[Input], options: Options, unlabelled: Fault | None) -> None:
        """A record without a label has the fault ``unlabelled``, or else is passed over."""
        self._inputs = inputs
        self._options = options
        self._unlabelled = unlabelled
        self._bad: list[str] = []
        self.doubts = Doubts()
        self.batches: list[Batch] = []
        self.raters: list[IdAndReviewer] = []

    def add(
        self, source: Input, contents: Contents, reader_for: Callable[[Rows], RecordReader]
    ) -> None:
        """Reads an open input, with the reader that its first rows are given."""
        fields = self._options.fields
        unread = FIELDS if fields.get("count") else _NOT_OF_RATERS
        columns = choose(contents.keys, fields, complete=contents.is_table, unread=unread)
        where = f"{source.name}, row" if len(self._inputs) > 1 else "row"
        reader = None
        for rows in contents.keyed(recognise=True):
            reader = reader or reader_for(rows)
            batch, faults, _ = reader.batch(rows, 0)
            batch = self._one_by_one(batch)
            is_labelled = batch.is_answered
            if self._unlabelled:
                faults |= dict.fromkeys(batch.rows[~is_labelled].tolist(), self._unlabelled)
            self._bad += [f"{where} {rows.places[i]}: {faults[i].message}" for i in sorted(faults)]
            if is_labelled.any():
                self.batches.append(batch[is_labelled])
                self.raters += raters_of(rows, columns, batch.rows[is_labelled].tolist())
        if self.doubts.question:
            raise self.doubts.question
        if source is self._inputs[-1] and self._bad:
            _refuse_unless_few(self._bad, len(self.raters), self._options.skip_bad_rows)

    def _one_by_one(self, batch: Batch) -> Batch:
        """Repeats each counted row that has a label."""
        if batch.count is None:
            return batch
        repeats = np.where(batch.is_answered, batch.count, 1)
        if len(self.raters) + repeats.sum() > _MOST_COUNTED:
            raise InputError(
                f"its counts add up to over the limit of {_MOST_COUNTED:,} labelled records"
            )
        return replace(batch, count=None)[np.arange(len(batch)).repeat(repeats)]

    def left_out(self) -> list[str]:
        """The lines of a warning about the bad rows."""
        return f"left out {_described(self._bad)}".split("\n") if self._bad else []


def reference_of(
    schema: Schema, records: Batch, raters: list[IdAndReviewer], options: Options
) -> tuple[Reference, list[str]]:
    """A reference that has each record once, in order of time; and warnings about its raters."""
    records, warnings = one_for_each_record(records, raters)
    if records.ts.all():
        records = records[np.argsort(records.ts, kind="stable")]
    assert records.label is not None
    segment_by = tuple(options.segment_by)
    return Reference(schema, records, records.label, segment_by, options.weight_by), warnings


def _refuse_unless_few(bad: list[str], good: int, may_skip: bool) -> None:
    # Rows that another option would read are not a random part, so they cannot be left out.
    options = ("--scores", "multi-label", "--answer")
    misread = [line for line in bad if any(option in line for option in options)]
    if len(misread) > max(_SLIPS, good / 100):
        raise InputError(_described(list(dict.fromkeys([*misread, *bad]))))
    if not (may_skip and good):
        fix = "\nCorrect them, or leave them out with --skip-bad-rows." if len(bad) < good else ""
        raise InputError(_described(bad) + fix)


def _described(bad: list[str]) -> str:
    more = [f"and {len(bad) - _ROWS_SHOWN} more"] if len(bad) > _ROWS_SHOWN else []
    heading = f"{len(bad)} bad rows:" if len(bad) > 1 else "1 bad row:"
    return "\n  ".join([heading, *bad[:_ROWS_SHOWN], *more])
