"""Works out a reference's classes and their order, without ever guessing."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed
from monitor._data.names import NO_VALUE, UNKNOWN, ClassIndex, folded, is_blank, spelling
from monitor._data.schema import (
    MAX_CLASSES,
    MAX_FEATURES,
    MissingScore,
    Schema,
    Scores,
)
from monitor._read import hints, questions
from monitor._read.fields.columns import INPUT_FIELDS, NO_KEY, Columns, is_among
from monitor._read.fields.numbers import numbers, unpacked
from monitor._read.fields.scores import fitted_scale
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.opening import Contents
from monitor._read.files.rows import Rows
from monitor._read.multilabel.names import has_a_set
from monitor._read.settings import ReadSettings


@dataclass(frozen=True)
class Options(ReadSettings):
    """The settings for a reference, with what the user has said of its schema."""

    is_reference: bool = True
    unread: tuple[str, ...] = ("id", "reviewer", "skipped", "retract")
    classes: Sequence[str] | None = None
    positive: str | None = None
    skip_bad_rows: bool = False
    previous: Schema | None = None
    """That of the model which this one replaces."""
    scores: Scores | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None
    missing_score: MissingScore | None = None
    answer: str | None = None

    @cached_property
    def class_of_alias(self) -> dict[str, str]:
        """The class that each alias stands for, by the alias's folded spelling."""
        return {folded(other): spelling(name) for other, name in self.aliases.items()}


_MOST_SPELLINGS = 20 * MAX_CLASSES
_PLACEHOLDER = re.compile(
    r"\W*|\\n|[(<#\[].*|na .*|blank|empty|-\d+|9{2,}|none|nil|nat|"
    r"unknown|missing\W*|unlabell?ed|undefined|unsure|gone|skip\w*|tbd"
)


class Survey:
    """What a first pass over a reference has seen."""

    def __init__(
        self, contents: Contents, first: Rows | None, options: Options, needs_labels: bool
    ) -> None:
        if not contents.keys:
            raise InputError("it holds no record that can be read")
        self.first = first
        self.options = options
        self.needs_labels = needs_labels
        self.columns = self.columns_of(contents)
        self.labels = Counter[str]()
        self.predicted = set[str]()
        self.versions = Counter[str]()
        self.examples: dict[str, Any] = {}
        """The first value of each field."""
        self.raw_scores: list[Floats] = []
        self.raw_labels: list[str] = []
        self.fault: str | None = None
        """Of the first row that could not be parsed."""
        self.has_replies = False
        """Whether the predictions are a language model's."""

    def columns_of(self, contents: Contents) -> Columns:
        options = self.options
        keys = contents.keys
        scores = options.scores or "probability"
        try:
            columns = options.columns(keys, contents.is_table, scores)
        except InputError:  # times only put the records in order, so doubt about them is no fault
            untimed = replace(options, unread=(*options.unread, "ts"))
            columns = untimed.columns(keys, contents.is_table, scores)
        if self.needs_labels and not is_among(columns.single.get("label"), keys):
            raise InputError(
                f"there is no label column among {listed(keys)}. {hints.header_note(keys)}Name "
                "the one that holds the true class with --field label=COLUMN."
            )
        if not (first := self.first) or "features" in options.fields:
            return columns
        first.parse(JsonDecoder(columns.features.values()))
        numeric = {
            x: key for x, key in columns.features.items() if not hints.holds_text(first, key)
        }
        return replace(columns, features=numeric)

    def add(self, rows: Rows) -> None:
        rows.parse(JsonDecoder(self.columns.single.values()))
        self.first = self.first or rows
        if rows.faults and not self.fault:
            row = min(rows.faults)
            self.fault = f"row {rows.places[row]}: {rows.faults[row].message}"
        for name in INPUT_FIELDS:
            given = (unpacked(value) for value in self._values(rows, name))
            if name not in self.examples and (first := next(given, None)) is not None:
                is_vector = isinstance(first, list | dict) and len(first) > 1
                is_lone = isinstance(first, list) and len(first) == 1 and name != "features"
                held = "proba" if name == "score" and is_vector else name
                self.examples[held] = first[0] if is_lone else first
        self.labels.update(map(self._named, self._values(rows, "label")))
        if len(self.predicted) <= _MOST_SPELLINGS:
            values = self._values(rows, "pred")
            named = (hints.scored_names(value) or [value] for value in values)
            self.predicted.update(map(self._named, chain.from_iterable(named)))
        if len(self.versions) <= _MOST_SPELLINGS:
            self.versions.update(map(spelling, self._values(rows, "model_version")))
        single = self.columns.single
        scores = rows.column(single.get("score", NO_KEY)) or rows.column(
            single.get("proba", NO_KEY)
        )
        is_raw = self.options.scores == "raw"
        if is_raw and scores and (labels := rows.column(single.get("label", NO_KEY))):
            self.raw_scores.append(self.options.notation.settled_by(scores).read(scores)[0])
            self.raw_labels += map(self._named, labels)
        if len(self.labels) > _MOST_SPELLINGS:
            raise InputError(_too_many(len(self.labels)))

    def _named(self, value: Any) -> str:
        if isinstance(value, list) and len(value) < 2:
            value = value[0] if value else "null"
        aliases = self.options.class_of_alias
        return (aliases and aliases.get(folded(value))) or spelling(value)

    def _values(self, rows: Rows, name: str) -> list[Any]:
        key = self.columns.single.get(name)
        return [value for value in (key and rows.column(key)) or () if not is_blank(value)]

    def schema(self) -> Schema:
        classes = self.options.classes
        previous = self.options.previous
        kind = self.options.scores
        positive = self.options.positive and self._named(self.options.positive)
        blanks = NO_VALUE - set(map(folded, [*self.columns.proba, *(classes or ())]))
        self.labels = Counter({x: n for x, n in self.labels.items() if folded(x) not in blanks})
        if not (self.labels or self.needs_labels):
            self.labels.update(classes or self._predicted_classes())
        if not self.labels and self.fault:
            raise InputError(f"no labelled record can be read; {self.fault}")
        if not self.labels:
            raise InputError("no record has a label; a reference needs each record's true class")
        names, ordered = (list(classes), True) if classes else self._classes()
        if not classes:
            self._doubt_labels(names, positive)
        if len(names) > MAX_CLASSES:
            raise InputError(_too_many(len(names)))
        if len(names) < 2 or len(set(names)) < len(names):
            raise InputError(f"at least two distinct classes are needed, not {listed(names)}")
        if previous and sorted(map(folded, previous.classes)) == sorted(map(folded, names)):
            positive = positive or previous.positive
            if not classes and previous.ordered:
                names = list(previous.classes)
                ordered = True
        proba = self.examples.get("proba")
        if isinstance(proba, list | tuple) and not ordered:
            raise questions.which_order(names)
        positive = self._positive(names, positive)
        if positive and not ordered and self._is_scored():
            names = sorted(names, key=positive.__eq__)
            ordered = True
        # With more than two classes, a score beside pred is only a confidence.
        scored = "score" in self.examples and (len(names) == 2 or kind == "confidence")
        uses_proba = bool(self.columns.proba) or "proba" in self.examples or scored
        return Schema(
            classes=tuple(names),
            positive=positive,
            ordered=ordered,
            uses_proba=uses_proba or self.has_replies,
            aliases=tuple(self._aliases(names)),
            scores=kind or "probability",
            scale=self._scale(names, positive) if kind == "raw" else (),
            features=self._features(),
            answer=self.options.answer,
            version=next(iter(self.versions)) if len(self.versions) == 1 else None,
        )

    def _aliases(self, names: list[str]) -> Iterator[tuple[str, str]]:
        index = ClassIndex(names)
        for other, name in self.options.class_of_alias.items():
            if index[name] < 0 or index[other] not in (UNKNOWN, index[name]):
                raise InputError(
                    f"--alias {other}={name}: the left must be a new spelling of one of "
                    f"{listed(names)}"
                )
            yield other, names[index[name]]

    def _predicted_classes(self) -> list[str]:
        """The classes that the predictions show, where there are no labels to go by."""
        proba = self.examples.get("proba")
        if isinstance(proba, list):
            return list(map(str, range(len(proba))))
        named = [*(proba if isinstance(proba, dict) else self.columns.proba)]
        if len(named) > 1 or 1 < len(self.predicted) <= MAX_CLASSES:
            return named if len(named) > 1 else sorted(self.predicted)
        if self.has_replies or self.options.answer:
            raise InputError("it has no labels, so give the classes with --classes, or --model")
        return ["other", self.options.positive] if self.options.positive else ["0", "1"]

    def _doubt_labels(self, names: list[str], positive: str | None) -> None:
        """Raises a question about labels that may be no classes."""
        if has_a_set(names, known=self.labels):
            raise questions.several_labels()
        keys = self.columns.proba
        labels = sorted(self.labels, key=lambda x: (len(x), x))
        are_numbered = all(map(str.isdecimal, [*keys, *labels])) and len(keys) == len(labels)
        if are_numbered and set(labels) != set(names):
            raise questions.numbered_otherwise(labels, [keys[x] for x in sorted(keys, key=int)])
        shares = dict(zip(names, numbers(names)[0].tolist(), strict=True))
        fractions = {name: x for name, x in shares.items() if 0 < x < 1}
        are_classes = fractions.keys() & {*self.predicted, *self.columns.proba}
        if fractions and not are_classes and all(0 <= x <= 1 for x in shares.values()):
            raise questions.fractions_of_raters(fractions)
        if len(names) < 3 or len(names) > MAX_CLASSES:
            return
        predicted = ClassIndex(sorted(self.predicted))
        unseen = [x for x in names if predicted.find(x) < 0]
        marks = [x for x in unseen if _PLACEHOLDER.fullmatch(folded(x))]
        has_scores = "proba" in self.examples or self.columns.proba
        if self._is_scored() and "pred" not in self.examples:
            ranked = sorted(
                names, key=lambda x: (folded(x) != folded(positive), x in marks, -self.labels[x])
            )
            raise questions.third_label(ranked[1::-1], ranked[2:])
        if marks and len(names) - len(marks) > 1 and self.predicted and not has_scores:
            raise questions.placeholder([x for x in names if x not in marks], marks)

    def _scale(self, names: list[str], positive: str | None) -> tuple[tuple[float, ...], ...]:
        if not (self.raw_scores and self._is_scored() and positive):
            raise InputError(
                "--scores raw takes one score for two classes; name it with --field score=COLUMN"
            )
        scores = np.concatenate(self.raw_scores)
        labels = ClassIndex(names).find_all(self.raw_labels)
        kept = np.isfinite(scores) & (labels >= 0)
        return fitted_scale(scores[kept], labels[kept] == names.index(positive))

    def _classes(self) -> tuple[list[str], bool]:
        """The classes, and whether their order is known."""
        usual: dict[str, str] = {}
        for name, _ in self.labels.most_common():
            usual.setdefault(folded(name), name)
        proba = self.examples.get("proba")
        keys = [
            self.options.class_of_alias.get(folded(key), key)
            for key in (proba if isinstance(proba, dict) else self.columns.proba)
        ]
        if len(keys) > 1:
            alike = Counter(map(folded, keys))
            # A header may have been saved in another case than the labels were.
            return [
                usual.get(folded(key), spelling(key)) if alike[folded(key)] == 1 else key
                for key in keys
            ], True
        names = sorted(usual.values(), key=lambda x: (len(x) if x.isdecimal() else np.inf, x))
        k = len(proba) if isinstance(proba, list | tuple) else len(names)
        numbered = [self._named(number) for number in range(k)]
        if set(names) <= set(numbered):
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
                f"{listed(names)}. Leave --positive out, or name two with --classes."
            )
        if chosen is not None:
            if index[chosen] < 0:
                raise InputError(f"--positive {chosen!r} is not one of {listed(names)}")
            return names[index[chosen]]
        if sorted(names) in (["0", "1"], ["false", "true"]):
            return max(names)
        if self.options.scores == "raw" and len(names) == 2:
            return min(names, key=self.labels.__getitem__)  # the fitted scale may point either way
        if self._is_scored() and len(names) == 2 and self.options.scores != "confidence":
            raise questions.whose_score(names, "pred" in self.examples)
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


def _too_many(count: int) -> str:
    return (
        f"there are at least {count} classes, over the limit of {MAX_CLASSES}; is the label "
        "column the right one?"
    )
