"""What a checked record is, and how its class may be spelt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self
from unicodedata import normalize

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Array, Bools, Floats, Ints, Weights
from monitor._errors import InputError, listed

ABSENT = -1
UNKNOWN = -2
DECLINED = -3
NO_PANE = np.iinfo(np.int64).min
"""Of a record from before the windows started afresh."""
NO_ANSWER = "__no_answer__"
"""The prediction of a language model that named no class. Its position is DECLINED."""

UNREAD = "__unread__"
"""The key under which a translated reply keeps an answer that named no class."""

_PADDING = " \t\xa0"
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]000")
NO_VALUE = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", "?"})
"""These say nothing, unless they are declared as classes."""
_GAPS = re.compile(r"[\s_]+")
_TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}
_REMEMBERED_SPELLINGS = 4096
_REMEMBERED_LENGTH = 256


def spelling(value: object) -> str:
    """The name that a value stands for.

    >>> [spelling(v) for v in (1, 1.0, "1.0", True, "TRUE", " spam ")]
    ['1', '1', '1', 'true', 'true', 'spam']
    """
    text = str(value).strip(_PADDING)
    if text.lower() in ("true", "false"):
        return text.lower()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text if text.isascii() else normalize("NFC", text.encode(errors="replace").decode())


def identifier(value: object) -> str:
    """An id or a segment. As a class, 10,000 could only be 10, but here it may be another."""
    text = str(value).strip(_PADDING)
    return text if isinstance(value, str) and _THOUSANDS.fullmatch(text) else spelling(value)


def folded(value: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return _GAPS.sub(" ", spelling(value).casefold()).strip()


def is_blank(value: object) -> bool:
    """Whether a value says nothing: a missing key, null, NaN or an empty cell."""
    if isinstance(value, str):
        return not value.strip(_PADDING)
    return value is UNSET or value is None or value != value


def spelt(ids: Array) -> list[str | None]:
    """17, "17" and 17.0 are one id. A record without one has None."""
    values = ids.tolist()
    if (kinds := set(map(type, values))) == {int}:
        return list(map(str, values))
    if kinds == {str} and all(values) and (text := "\n".join(values).lower()).isascii():
        # This is twenty times as fast, and twice that for looking for one character first.
        marks = ((" ", " "), ("\t", "\t"), (".", ".0"), (",", ",0"), ("u", "true"), ("l", "false"))
        if not any(character in text and mark in text for character, mark in marks):
            return values
    return [None if is_blank(value) else identifier(value) for value in values]


class ClassIndex(dict[Any, int]):
    """Maps any spelling of a class to its position, or to ABSENT or UNKNOWN."""

    def __init__(self, names: Sequence[str], aliases: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__((name, i) for i, name in enumerate(names))
        self._exact = dict(self) | {NO_ANSWER: DECLINED}
        self._loose: dict[str, int] = {}
        for i, name in enumerate(names):
            self._loose[folded(name)] = UNKNOWN if folded(name) in self._loose else i
        if len(names) == 2 and set(self._loose) in ({"0", "1"}, {"false", "true"}):
            self._loose |= {_TWINS[name]: i for name, i in self._loose.items()}
        self._loose |= {folded(other): self._exact[name] for other, name in aliases}

    @property
    def spellings(self) -> Mapping[str, int]:
        """Every name and alias, folded."""
        return self._loose

    def __missing__(self, value: Any) -> int:
        if is_blank(value):
            found = ABSENT
        else:
            found = self._exact.get(
                spelling(value), self._loose.get(loose := folded(value), UNKNOWN)
            )
            if found == UNKNOWN:  # Hugging Face calls a class without a name LABEL_0
                found = (
                    ABSENT
                    if loose in NO_VALUE
                    else self._loose.get(loose.removeprefix("label "), UNKNOWN)
                )
        if len(self) < _REMEMBERED_SPELLINGS and len(str(value)) < _REMEMBERED_LENGTH:
            self[value] = found
        return found

    def find(self, value: Any) -> int:
        if isinstance(value, list) and len(value) < 2:  # as annotation tools write one choice
            return self.find(value[0]) if value else ABSENT
        if isinstance(value, list | dict | tuple):
            return UNKNOWN
        if isinstance(value, bool):  # as a key, True is the same as 1
            return self[spelling(value)]
        return self[value]

    def find_all(self, values: Sequence[Any]) -> Ints:
        plain = not {list, dict, tuple, bool}.intersection(map(type, values))
        find = self.__getitem__ if plain else self.find
        return np.fromiter(map(find, values), np.int64, len(values))


def positive_class(names: tuple[str, ...], chosen: Any) -> str | None:
    if chosen is None:
        return max(names) if sorted(names) in (["0", "1"], ["false", "true"]) else None
    if len(names) != 2 or (found := ClassIndex(names).find(chosen)) < 0:
        raise InputError(f"positive must be one of two classes; the classes are {listed(names)}")
    return names[found]


FIELDS: tuple[str, ...] = ("label", "pred", "proba", "score", "features", "ts", "id")
FIELDS += ("audit_probability", "model_version", "reviewer", "skipped", "retract")
FieldMap = Mapping[str, str | Sequence[str] | Mapping[str, str] | None]
"""The user's choices: a key, a pattern with ``*``, several keys, or nothing to ignore a field."""

MAX_CLASSES = 200
MAX_FEATURES = 4096


Scores = Literal["probability", "logits", "percent", "raw", "confidence"]


@dataclass(frozen=True)
class Schema:
    classes: tuple[str, ...]
    positive: str | None = None
    """The class that a lone score belongs to, where that is known."""
    ordered: bool = True
    """Whether the class order came from the user, so that lists of posteriors can be read."""
    uses_proba: bool = True
    features: tuple[str, ...] = ()
    scores: Scores = "probability"
    scale: tuple[tuple[float, ...], ...] = ()
    """For raw scores: some values, and the log odds of the positive class at each."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Other spellings, each with its class."""
    unanswered: tuple[float, ...] = ()
    """The class mix of the reference's records for which a language model named no class."""
    answer: str | None = None
    """Where a language model's verdict is: a path into its JSON, or a pattern."""
    version: str | None = None
    """The ``model_version`` of the reference's records, if they had one."""

    @cached_property
    def index(self) -> ClassIndex:
        return ClassIndex(self.classes, self.aliases)

    @property
    def scored(self) -> tuple[str, ...]:
        """The classes that a record has scores for."""
        return self.classes


MAX_LABELS = 128
MissingScore = Literal["low", "unscored"]
MissingLabel = Literal["none", "unknown"]


@dataclass(frozen=True)
class LabelSchema(Schema):
    """Of a multi-label classifier. Its classes are ``__any__``, and then the labels."""

    ignored: tuple[str, ...] = ()
    """Labels that the reference had, and that are not monitored."""
    places: tuple[tuple[str, str, str], ...] = ()
    """Where the reference kept its fields: each field, its label or nothing for all, and a key."""
    missing_score: MissingScore | None = None
    low: tuple[float, ...] = ()
    """For each label, the score that stands in where a service left a low one out."""
    has_indicators: bool = False
    """Whether a list of 0s and 1s has an entry for each label, though the labels are numbers."""

    @property
    def scored(self) -> tuple[str, ...]:
        return self.classes[1:]


def without(label: str) -> str:
    """The other class of a label's two-class problem."""
    return f"not {label}"


InputName = Literal["pred", "proba", "features", "label", "scores", "expected"]
SegmentKey = tuple[str, ...]
"""A segment's value for each field. The whole stream is the empty tuple."""

OTHER = "__other__"
MISSING = "__missing__"


class Reason(StrEnum):
    """Why a record was left out. The values are metric labels."""

    MALFORMED = "malformed"
    TOO_LONG = "too_long"
    NO_PREDICTION = "no_prediction"
    BAD_PROBA = "bad_proba"
    UNKNOWN_CLASS = "unknown_class"
    BAD_FEATURES = "bad_features"
    BAD_TIMESTAMP = "bad_timestamp"
    FUTURE_TIMESTAMP = "future_timestamp"
    LATE = "late"
    BAD_FIELD = "bad_field"
    MODEL_VERSION = "model_version"
    DROPPED = "dropped"
    NO_ANSWER = "no_answer"


class Fault(NamedTuple):
    reason: Reason
    message: str


Faults = dict[int, Fault]
"""The first thing wrong with each bad row."""


class Fates(NamedTuple):
    """Of the rows that were not counted."""

    faults: Faults
    repeated: Sequence[int] = ()
    """Those whose ids had been seen."""

    def beside(self, others: Faults) -> "Fates":
        return self._replace(faults=others | self.faults) if others else self


@dataclass(frozen=True, eq=False)
class Segments:
    """Each record's segment, as a position in ``keys``."""

    codes: Ints
    keys: list[SegmentKey]

    def __getitem__(self, rows: Any) -> "Segments":
        return Segments(self.codes[rows], self.keys)

    @classmethod
    def joined(cls, parts: Sequence["Segments"]) -> Self:
        places: dict[SegmentKey, int] = {}
        codes = [
            np.array([places.setdefault(key, len(places)) for key in part.keys], int)[part.codes]
            for part in parts
        ]
        return cls(np.concatenate(codes), list(places))


@dataclass(frozen=True, eq=False)
class Batch:
    """A record that lacks an input has -1 in ``pred``, or a row of NaN in a matrix.

    In a multi-label stream ``pred`` is a matrix too, and each class may be lacking by itself. Only
    the projections that its framing makes go to the engines.
    """

    rows: Ints
    """Where each record stood among those that were decoded."""
    ts: Ints
    """Microseconds since the epoch."""
    pred: Ints
    proba: Floats | None = None
    features: Floats | None = None
    segments: Segments | None = None
    label: Ints | None = None
    weight: Floats | None = None
    """1 over a label's chance of being audited. At 0 the label is only a truth to compare with."""
    ids: Array | None = None
    """As they came. ``spelt`` gives their text."""
    amount: Floats | None = None
    """The value of ``weight_by``."""
    version: Ints | None = None
    """The position of each record's model among the stream's."""
    version_name: Array | None = None
    """Its name, where periods are kept for each."""
    unanswered: Bools | None = None
    skipped: Floats | None = None
    """How many rows were rejected just before each record."""
    expected: Floats | None = None
    """Each class's chance at the stream's own mix, where labels are chosen or surveyed."""
    rank: Floats | None = None
    """A random number below 1 for a record that was chosen for review."""
    pane: Ints | None = None
    slot: Ints | None = None
    """Where the windows counted each record, if labels need to know."""
    truth_weight: Floats | None = None
    """``weight`` as the log gave it, before a replay left some of its labels unused."""
    sheets: Array | None = None
    """A ``Sheet`` for each record whose answers are more than a lone ``label``, and else None."""
    votes: Floats | None = None
    first_weight: Floats | None = None
    """Once the sheets are read: the fallible answers for each class, and 1 over the record's chance
    of being judged. It is 0 for one that was not."""
    carried: Array | None = None
    """A column for each field that the review queue keeps."""

    @property
    def amounts(self) -> Floats:
        return np.ones(len(self)) if self.amount is None else self.amount

    @property
    def mass(self) -> Floats:
        """How much of the traffic each labelled record stands for."""
        return self.weights * self.amounts

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else np.nan_to_num(self.weight, nan=1)

    def scores(self, k: int) -> Floats:
        """The posteriors, or else the prediction as one, or else zeros."""
        if self.proba is not None and not np.isnan(self.proba[:, 0]).any():
            return self.proba
        hard = (self.pred[:, None] == np.arange(k)).astype(float)
        return hard if self.proba is None else np.where(np.isnan(self.proba), hard, self.proba)

    def best_scores(self, k: int) -> Floats:
        """The ``expected`` chances, or else the scores."""
        if self.expected is None:
            return self.scores(k)
        return np.where(np.isnan(self.expected), self.scores(k), self.expected)

    @property
    def is_answered(self) -> Bools:
        is_labelled = self.input("label")[1]
        return is_labelled if self.sheets is None else is_labelled | self.sheets.astype(bool)

    def of_label(self, column: int) -> Self:
        """Multi-label records, as two-class ones."""
        return replace(
            self,
            pred=self.pred[:, column],
            proba=_both(self.proba, column),
            expected=_both(self.expected, column),
        )

    def where(self, wanted: Bools) -> Self:
        return self if wanted.all() else self[wanted]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        columns = (getattr(self, field.name) for field in fields(self))
        parts: list[Any] = [None if column is None else _part(column, rows) for column in columns]
        return type(self)(*parts)

    def without(self, rows: list[int]) -> Self:
        return self[np.delete(np.arange(len(self)), rows)]

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> Self:
        if len(parts) == 1:
            return replace(parts[0])  # type: ignore[return-value]
        columns: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            found = [getattr(part, name) for part in parts]
            like = next((column for column in found if column is not None), None)
            if isinstance(like, Segments):
                columns[name] = Segments.joined(found)
            elif like is not None:
                columns[name] = np.concatenate(
                    [
                        _absent(like, len(part)) if column is None else column
                        for part, column in zip(parts, found, strict=True)
                    ]
                )
        return cls(**columns)

    def input(self, name: InputName, k: int = 0) -> tuple[Array, Bools]:
        """An input's values, and which records have it."""
        values = self.scores(k) if name == "scores" else getattr(self, name)
        if values is None:
            return np.empty((len(self), 0)), np.zeros(len(self), dtype=bool)
        return values, values >= 0 if values.ndim == 1 else ~np.isnan(values[:, 0])


def _both(matrix: Floats | None, column: int) -> Floats | None:
    """The chances without a label and with it, column by column."""
    return None if matrix is None else np.stack([1 - matrix[:, column], matrix[:, column]]).T


def _part(column: Any, rows: slice | Bools | Ints) -> Any:
    """A matrix that is stored column by column stays so. That is the fast layout for tallying."""
    if (
        isinstance(rows, slice)
        or getattr(column, "ndim", 1) == 1
        or column.strides[0] > column.itemsize
    ):
        return column[rows]
    return column.T.take(np.arange(len(column))[rows], axis=1).T


def _absent(like: Array, n: int) -> Array:
    return np.full((n, *like.shape[1:]), {"f": np.nan, "i": -1}.get(like.dtype.kind), like.dtype)


LEAST_PER_CLASS = 2
"""A class's spread cannot be measured on fewer records."""
ENOUGH_PER_CLASS = 30
"""With fewer, a model's estimates are loose."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A classifier's outputs for labelled records that it was not trained on."""

    schema: Schema
    records: Batch
    labels: Ints
    segment_by: tuple[str, ...] = ()
    weight_by: str | None = None

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        return replace(self, records=self.records[rows], labels=self.labels[rows])

    def at_mix(self, mix: Floats) -> Self:
        """With each class's records weighted so that the classes have these shares."""
        totals = np.bincount(self.labels, self.records.mass, len(mix))
        factors = mix * totals.sum() / np.maximum(totals, 1e-100)
        weight = self.records.weights * factors[self.labels]
        return replace(self, records=replace(self.records, weight=weight))

    def having(self, name: InputName) -> "Observed | None":
        """The records that have an input, if every class has enough."""
        values, present = self.records.input(name)
        counts = np.bincount(self.labels[present], minlength=len(self.schema.classes))
        if counts.min() < LEAST_PER_CLASS:
            return None
        weights = self.records.mass[present]
        return Observed(values[present], self.labels[present], weights if np.ptp(weights) else None)


class Observed(NamedTuple):
    values: Array
    labels: Ints
    weights: Weights


class LabelRows(NamedTuple):
    """Labelled records, with the fields that their segments were by."""

    batch: Batch
    fields: tuple[str, ...]
