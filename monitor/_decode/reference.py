"""Reads a reference, and works out its classes and their order without ever guessing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monitor._decode.columns import Columns, choose
from monitor._decode.decoder import RecordReader, Rules
from monitor._decode.files import Contents, Input
from monitor._decode.json_rows import JsonDecoder
from monitor._decode.numbers import unpacked
from monitor._decode.rows import Rows
from monitor._decode.times import TimeReader
from monitor._errors import InputError, listed
from monitor._records import (
    MAX_CLASSES,
    MAX_FEATURES,
    Batch,
    ClassIndex,
    Fault,
    FieldMap,
    Reason,
    Reference,
    Schema,
    folded,
    is_blank,
    spelling,
)

_ROWS_SHOWN = 10
_UNREAD = ("id", "model_version")
_NO_LABEL = Fault(Reason.BAD_FIELD, "it has no label")


@dataclass(frozen=True)
class Options:
    fields: FieldMap = field(default_factory=dict)
    classes: Sequence[str] | None = None
    positive: str | None = None
    segment_by: Sequence[str] = ()
    skip_bad_rows: bool = False
    previous: Schema | None = None


def read_reference(inputs: list[Input], options: Options) -> tuple[Reference, Columns, list[str]]:
    """The reference, the columns that it came from, and a line for each bad row."""

    def columns_of(contents: Contents) -> Columns:
        given = (contents.keys, options.fields, options.segment_by)
        try:
            found = choose(*given, complete=contents.is_table, unread=_UNREAD)
        except InputError:  # times only put the records in order, so doubt about them is no fault
            found = choose(*given, complete=contents.is_table, unread=(*_UNREAD, "ts"))
        _check_columns(found, contents.keys)
        return found

    survey = None
    for source in inputs:
        source.keep()
        with source.open() as contents:
            survey = survey or Survey(columns_of(contents))
            for rows in contents.chunks:
                survey.add(rows)
            if source is inputs[-1]:
                schema = survey.schema(options.classes, options.positive, options.previous)
    assert survey
    parts, bad = [], []
    for source in inputs:
        with source.open() as contents:
            reader = RecordReader(
                schema, columns_of(contents), Rules(checks_times=False), TimeReader()
            )
            where = f"{source.name}, row" if len(inputs) > 1 else "row"
            for rows in contents.chunks:
                batch, faults = reader.batch(rows, 0)
                labelled = batch.input("label")[1]
                faults |= dict.fromkeys(batch.rows[~labelled].tolist(), _NO_LABEL)
                bad += [f"{where} {rows.places[i]}: {faults[i].message}" for i in sorted(faults)]
                parts += [batch[labelled]] if labelled.any() else []
            if source is inputs[-1] and bad and not (options.skip_bad_rows and parts):
                fix = "\nCorrect them, or leave them out with --skip-bad-rows." if parts else ""
                raise InputError(describe_bad_rows(bad) + fix)
    records = Batch.joined(parts)
    if records.ts.all():
        records = records[np.argsort(records.ts, kind="stable")]
    assert records.label is not None
    return Reference(schema, records, records.label, tuple(options.segment_by)), survey.columns, bad


def describe_bad_rows(bad: list[str]) -> str:
    more = [f"and {len(bad) - _ROWS_SHOWN} more"] if len(bad) > _ROWS_SHOWN else []
    heading = f"{len(bad)} bad row{'s' * (len(bad) > 1)}:"
    return "\n  ".join([heading, *bad[:_ROWS_SHOWN], *more])


def _check_columns(columns: Columns, keys: list[str]) -> None:
    def found(name: str) -> bool:
        key = columns.single.get(name)
        return key is not None and (key in keys or key.partition(".")[0] in keys)

    if not keys:
        raise InputError("it holds no record that can be read")
    if not found("label"):
        raise InputError(
            f"there is no label column among {listed(keys)}. Name the one that holds the true "
            "class with --field label=COLUMN."
        )
    inputs = ("proba", "score", "pred", "features")
    if not (columns.proba or columns.features or any(map(found, inputs))):
        raise InputError(
            f"there are no predictions among {listed(keys)}. Name them with --field pred=COLUMN, "
            "--field score=COLUMN or --field 'proba=PREFIX*'."
        )


_MOST_SPELLINGS = 20 * MAX_CLASSES


@dataclass
class Survey:
    """What a first pass over a reference has seen."""

    columns: Columns
    labels: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Any] = field(default_factory=dict)
    """The first value of each field."""
    fault: str | None = None
    """Of the first row that could not be parsed."""

    def add(self, rows: Rows) -> None:
        rows.parse(JsonDecoder(self.columns.single.values()))
        if rows.faults and not self.fault:
            self.fault = f"row {rows.places[row := min(rows.faults)]}: {rows.faults[row].message}"
        for name in ("proba", "score", "pred", "features"):
            given = (unpacked(value) for value in self._values(rows, name))
            if name not in self.examples and (first := next(given, None)) is not None:
                self.examples[name] = first
        self.labels.update(map(spelling, self._values(rows, "label")))
        if len(self.labels) > _MOST_SPELLINGS:
            raise InputError(_too_many(len(self.labels)))

    def _values(self, rows: Rows, name: str) -> list[Any]:
        key = self.columns.single.get(name)
        return [value for value in (key and rows.column(key)) or () if not is_blank(value)]

    def schema(
        self, classes: Sequence[str] | None, positive: str | None, previous: Schema | None
    ) -> Schema:
        """``previous`` is the schema of the model that this one replaces."""
        if not self.labels and self.fault:
            raise InputError(f"no labelled record can be read; {self.fault}")
        if not self.labels:
            raise InputError("no record has a label; a reference needs each record's true class")
        names, ordered = (list(classes), True) if classes else self._classes()
        if len(names) > MAX_CLASSES:
            raise InputError(_too_many(len(names)))
        if len(names) < 2 or len(set(names)) < len(names):
            raise InputError(f"at least two distinct classes are needed, not {listed(names)}")
        if previous and sorted(map(folded, previous.classes)) == sorted(map(folded, names)):
            positive = positive or previous.positive
            if not classes and previous.ordered:
                names, ordered = list(previous.classes), True
        proba = self.examples.get("proba")
        if isinstance(proba, list | tuple) and not ordered:
            raise InputError(
                "proba is a list, and nothing says which number belongs to which class. Give "
                f"their order, as in --classes {','.join(names[:12])}"
            )
        positive = self._positive(names, positive)
        if positive and not ordered and self._is_scored():
            names, ordered = sorted(names, key=positive.__eq__), True
        # With more than two classes, a score beside pred is only a confidence.
        scored = "score" in self.examples and len(names) == 2
        uses_proba = bool(self.columns.proba) or "proba" in self.examples or scored
        return Schema(tuple(names), positive, ordered, uses_proba, self._features())

    def _classes(self) -> tuple[list[str], bool]:
        usual: dict[str, str] = {}
        for name, _ in self.labels.most_common():
            usual.setdefault(folded(name), name)
        proba = self.examples.get("proba")
        keys = list(proba if isinstance(proba, dict) else self.columns.proba)
        if len(keys) > 1:
            alike = Counter(map(folded, keys))
            # A header may have been saved in another case than the labels were.
            return [
                usual.get(folded(key), spelling(key)) if alike[folded(key)] == 1 else key
                for key in keys
            ], True
        names = sorted(usual.values(), key=lambda n: (not n.isdecimal(), n.isdecimal() * len(n), n))
        k = len(proba) if isinstance(proba, list | tuple) else len(names)
        if set(names) <= set(numbered := list(map(str, range(k)))):
            return numbered, True
        return names, names == ["false", "true"]

    def _is_scored(self) -> bool:
        """Whether one number a record is all that there is."""
        proba = self.examples.get("proba")
        several = isinstance(proba, list | tuple | dict) or len(self.columns.proba) > 1
        return not several and (proba is not None or "score" in self.examples)

    def _positive(self, names: list[str], chosen: str | None) -> str | None:
        index = ClassIndex(names)
        if len(names) > 2 and (chosen or (self._is_scored() and "pred" not in self.examples)):
            raise InputError(
                f"a score and --positive describe two classes, but there are {len(names)}: "
                f"{listed(names)}. Give a proba_<class> column for each."
            )
        if chosen is not None:
            if index[chosen] < 0:
                raise InputError(f"--positive {chosen!r} is not one of {listed(names)}")
            return names[index[chosen]]
        if sorted(names) in (["0", "1"], ["false", "true"]):
            return max(names)
        if self._is_scored() and len(names) == 2:
            raise InputError(
                f"score is the probability of which class, {names[0]!r} or {names[1]!r}? "
                "Say with --positive CLASS."
            )
        return None

    def _features(self) -> tuple[str, ...]:
        example = self.examples.get("features")
        names = tuple(example if isinstance(example, dict) else self.columns.features)
        if isinstance(example, list | tuple):
            names = tuple(map(str, range(len(example))))
        if len(names) > MAX_FEATURES:
            raise InputError(
                f"there are {len(names)} features, over the limit of {MAX_FEATURES}; leave them "
                "out with --field features="
            )
        return names


def _too_many(found: int) -> str:
    return (
        f"there are at least {found} classes, over the limit of {MAX_CLASSES}; is the label "
        "column the right one?"
    )
