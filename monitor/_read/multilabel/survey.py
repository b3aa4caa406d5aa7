"""Works out a multi-label reference's labels, and where it keeps them, without guessing."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from mlquantify.multilabel import ANY
from monitor._base.errors import InputError, Question, listed
from monitor._data.names import NO_VALUE, folded, is_blank, spelling
from monitor._data.schema import FIELDS as ALL_FIELDS
from monitor._data.schema import MAX_LABELS, LabelSchema
from monitor._read import questions
from monitor._read.fields.columns import ALIASES, Finder, fitting
from monitor._read.fields.numbers import parsed_if_packed
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.multilabel.names import fault_in_names, is_a_set, is_verdict, names_in
from monitor._read.multilabel.places import (
    FIELDS,
    KEYS,
    PATTERNS,
    Place,
    chosen_by,
    given_place,
    present,
    values_at,
)
from monitor._read.multilabel.scores import entries_of
from monitor._read.multilabel.sets import mark_of
from monitor._read.survey import Options

_LOOKED_AT = 1000
_NOT_LABELS = {*ALL_FIELDS, *ALIASES["ts"], "weight"}


def places_in(rows: Rows, options: Options) -> dict[str, Place]:
    """From a reference's first rows."""
    rows.parse(JsonDecoder(rows.keys))
    found: dict[str, Place] = {}
    for field in FIELDS:
        taken = {key for place in found.values() for key in place.all_keys()}
        taken |= {*options.segment_by, options.weight_by or ""}
        keys = [key for key in rows.keys if key not in taken]
        is_given, choice = chosen_by(options.fields, field)
        finder = Finder(keys, rows.is_table)
        found[field] = (
            given_place(choice, field, finder, ()) if is_given else _usual(rows, field, keys)
        )
    if not (found["proba"] or chosen_by(options.fields, "proba")[0]):
        names = set(map(folded, found["label"].columns))
        found["proba"] = Place(
            {
                key: key
                for key in rows.keys
                if folded(key) in names - set(map(folded, found["label"].columns.values()))
            }
        )
    return found


def _usual(rows: Rows, field: str, keys: list[str]) -> Place:
    """By its name, and failing that by its shape."""
    columns = max((fitting(pattern, keys) for pattern in PATTERNS[field]), key=len)
    if len(columns) > 1:
        return Place(columns)
    named = [key for key in present(KEYS[field], keys) if _sample(rows, key)]
    if field == "proba":
        named = [key for key in named if isinstance(_sample(rows, key)[0], list | dict)]
        named = named or [key for key in keys if any(map(entries_of, _sample(rows, key)))]
    elif field == "pred":
        named = named or [key for key in keys if _are_verdicts(_sample(rows, key))]
    elif not named:
        own = (key for key in keys if folded(key) not in _NOT_LABELS and key.strip())
        return Place({key: key for key in own if _are_marks(_sample(rows, key))})
    return Place(keys=named[:1])


def _sample(rows: Rows, key: str) -> list[Any]:
    values = (values_at(rows, key) or ())[:_LOOKED_AT]
    return [parsed_if_packed(value) for value in values if not is_blank(value)]


def _are_verdicts(values: list[Any]) -> bool:
    return 2 * sum(map(is_verdict, values)) > len(values)


def _are_marks(values: list[Any]) -> bool:
    return bool(values) and None not in map(mark_of, values)


def has_several_labels(rows: Rows, options: Options) -> bool:
    """Whether a reference that was not said to be multi-label plainly is."""
    try:
        places = places_in(rows, options)
    except InputError:
        return False
    if places["label"].columns:
        has_one = "label" in options.fields or present(KEYS["label"], rows.keys)
        return len(places["label"].columns) > 1 and bool(places["proba"]) and not has_one
    values = [value for key in places["label"].keys for value in _sample(rows, key)]
    sizes = {len(x) for x in values if isinstance(x, list)}
    if any(isinstance(x, dict) for x in values) or max(sizes, default=0) > 1:
        return True
    if sizes:  # no list has two, so only the predictions can show it
        return 0 in sizes and bool(places["proba"])
    texts = set(map(str, values))
    known = set(map(folded, texts))
    return not options.classes and any(is_a_set(x, lambda y: folded(y) in known) for x in texts)


class LabelSurvey:
    """What a first pass over a reference has seen of each field."""

    def __init__(self, places: dict[str, Place], options: Options) -> None:
        self._places = places
        self._options = options
        self._aliases = options.class_of_alias
        self._names = {field: dict.fromkeys(place.columns) for field, place in places.items()}
        self._texts: dict[str, dict[str, None]] = {field: {} for field in FIELDS}
        self._lengths: dict[str, set[int]] = {field: set() for field in FIELDS}
        """Of lists: by position for the scores, and of nothing but marks for the others."""
        self._has_lists_of_names = False
        self._omits_scores = False
        self._is_listed = bool(places["label"].columns)
        """Whether the truth goes through its labels, and does not only name those that apply."""

    def add(self, rows: Rows) -> None:
        rows.parse(JsonDecoder(key for place in self._places.values() for key in place.keys))
        for field, place in self._places.items():
            for value in (x for key in place.keys for x in values_at(rows, key) or ()):
                if not is_blank(value):
                    self._note(field, parsed_if_packed(value))
            if len(self._names[field]) > 20 * MAX_LABELS:
                raise InputError(fault_in_names(list(self._names[field])) or "")

    def _note(self, field: str, value: Any) -> None:
        names = self._names[field]
        if isinstance(value, dict) and value.keys() == {"choices"}:  # as Label Studio has them
            value = value["choices"]
        if isinstance(value, list) and len(value) == 1 and entries_of(value[0]):
            value = value[0]
        if field == "proba" and (entries := entries_of(value)) is not None:
            names.update(dict.fromkeys(entries))
            self._omits_scores = True
        elif field == "proba" and isinstance(value, dict) and "scores" in value:
            names.update(dict.fromkeys(map(str, value.get("labels", ()))))
        elif isinstance(value, dict):
            names.update(dict.fromkeys(map(str, value)))
            self._is_listed |= field == "label"
        elif isinstance(value, list) and (field == "proba" or _are_marks(value)):
            self._lengths[field].add(len(value))
        elif isinstance(value, list):
            names.update(dict.fromkeys(map(spelling, value)))
            self._has_lists_of_names |= field == "label"
        else:
            self._texts[field][str(value)] = None

    def _found(self, field: str) -> list[str]:
        """The names in a field, each once, under any alias."""
        names = list(self._names[field])
        texts = self._texts[field]
        whole = (
            x for own in self._texts.values() for text in own for x in names_in(text, _never) or ()
        )
        certain = {
            folded(x)
            for x in (*self._names["proba"], *self._names["pred"], *(self._options.classes or ()))
        }
        single = {folded(x) for x in whole if x.replace("_", "").replace("-", "").isalnum()}

        def is_name(name: str) -> bool:
            return (
                folded(name) in certain or folded(name) in single or folded(name) in self._aliases
            )

        names += [x for text in texts for x in names_in(text, is_name) or ()]
        spelt = (self._aliases.get(folded(name), spelling(name)) for name in names)
        found: dict[str, str] = {}
        for name in spelt:
            if folded(name) not in NO_VALUE | {"-1"}:
                found.setdefault(folded(name), name)
        return list(found.values())

    def schema(self) -> tuple[LabelSchema, list[str]]:
        """And some warnings."""
        options = self._options
        if not self._places["label"]:
            raise InputError(
                "there are no true labels. Give a column label_<name> for each, or name the one "
                "that lists them with --field label=COLUMN."
            )
        if not (self._places["proba"] or self._places["pred"]):
            raise InputError(
                "there are no predictions. Give a column score_<name> for each label, or name "
                "them with --field 'proba=PREFIX*', --field proba=KEY or --field pred=KEY."
            )
        if options.scores in ("raw", "confidence") or options.positive:
            raise InputError(
                "--multi-label takes no --positive, and only logits or percent as --scores"
            )
        true = self._found("label")
        scored = self._found("proba") or self._found("pred")
        labels = [spelling(x) for x in options.classes or ()] or self._labels(true, scored)
        if problem := fault_in_names(labels):
            raise InputError(problem)
        if len(set(map(folded, labels))) < max(len(labels), 2):
            raise InputError(f"at least two distinct labels are needed, not {listed(labels)}")
        by_fold = {folded(name): name for name in labels}
        if wrong := [name for name in self._aliases.values() if folded(name) not in by_fold]:
            raise InputError(f"--alias: there is no label {listed(wrong)}, only {listed(labels)}")
        ignored = [x for x in dict.fromkeys([*true, *scored]) if folded(x) not in by_fold]
        schema = LabelSchema(
            classes=(ANY, *labels),
            uses_proba=bool(self._places["proba"]),
            scores=options.scores or "probability",
            aliases=tuple((x, by_fold[folded(name)]) for x, name in self._aliases.items()),
            ignored=tuple(ignored),
            places=tuple(self._kept_places(by_fold)),
            missing_score=options.missing_score,
            has_indicators=self._has_indicators,
        )
        note = f"{listed(ignored)} lack either scores or true labels, and are left out."
        return schema, [note] if ignored and not options.classes else []

    @property
    def _has_indicators(self) -> bool:
        return len(self._lengths["label"]) == 1 and not self._has_lists_of_names

    def _labels(self, true: list[str], scored: list[str]) -> list[str]:
        if self._lengths["proba"] or (self._lengths["pred"] and not scored):
            return self._by_position(true, max(self._lengths["proba"] or self._lengths["pred"]))
        if self._has_indicators:
            raise InputError(
                "the true labels are lists of 0 and 1, and nothing says which is which. Give their "
                f"order, as in --classes {shlex.quote(','.join(scored))}"
            )
        spelt = {folded(name): name for name in true}
        unscored = [name for name in true if folded(name) not in set(map(folded, scored))]
        untrue = [name for name in scored if folded(name) not in spelt]
        lists_only_some = self._omits_scores or bool(
            self._texts["pred"] and not self._places["proba"]
        )
        if unscored and untrue and (self._is_listed or not lists_only_some):
            raise _unpaired(untrue, unscored)
        kept = [spelt.get(folded(x), x) for x in scored if not (self._is_listed and x in untrue)]
        if not lists_only_some:
            return kept
        return sorted(
            [*kept, *unscored], key=lambda name: (name.rstrip("0123456789"), len(name), name)
        )

    def _by_position(self, true: list[str], width: int) -> list[str]:
        numbers = list(map(str, range(width)))
        if not set(true) <= set(numbers):
            raise questions.which_order(true)
        return numbers

    def _kept_places(self, by_fold: dict[str, str]) -> Iterator[tuple[str, str, str]]:
        for field, place in self._places.items():
            yield from ((field, "", key) for key in place.keys)
            for name, key in place.columns.items():
                if label := by_fold.get(folded(self._aliases.get(folded(name), name))):
                    yield field, label, key


def _never(name: str) -> bool:
    return False


def _unpaired(scored: Sequence[str], true: Sequence[str]) -> Question:
    def likeness(pair: tuple[str, str]) -> float:
        return SequenceMatcher(None, folded(pair[0]), folded(pair[1])).ratio()

    pairs: dict[str, str] = {}
    for own, name in sorted(((a, b) for a in scored for b in true), key=likeness, reverse=True):
        if own not in pairs and name not in pairs.values():
            pairs[own] = name
    return questions.unpaired(scored, true, pairs)
