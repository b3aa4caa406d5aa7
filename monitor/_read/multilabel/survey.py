"""Works out a multi-label reference's labels, and where it keeps them, without guessing."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from mlquantify.multilabel import ANY
from monitor._base.errors import InputError, Question, listed
from monitor._data.names import NO_VALUE, folded, is_blank, spelling
from monitor._data.schema import FIELDS, MAX_LABELS, LabelSchema
from monitor._read import questions
from monitor._read.fields.columns import ALIASES, KeyFinder, fitting
from monitor._read.fields.numbers import parsed_if_packed
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.multilabel.keys import (
    PATTERNS,
    PER_LABEL_FIELDS,
    USUAL_KEYS,
    FieldKeys,
    chosen_by,
    given_keys,
    present,
    values_at,
)
from monitor._read.multilabel.names import fault_in_names, has_a_set, is_guard_output, names_in
from monitor._read.multilabel.scores import entries_of
from monitor._read.multilabel.sets import mark_of
from monitor._read.survey import Options

_LOOKED_AT = 1000
_NOT_LABELS = {*FIELDS, *ALIASES["ts"], "weight"}


def _locate(rows: Rows, options: Options) -> dict[str, FieldKeys]:
    """Finds each field in a reference's first rows."""
    rows.parse(JsonDecoder(rows.keys))
    located = {}
    taken = {*options.segment_by, options.weight_by or ""}
    for field in PER_LABEL_FIELDS:
        free = [key for key in rows.keys if key not in taken]
        is_given, choice = chosen_by(options.fields, field)
        if is_given:
            located[field] = given_keys(choice, field, KeyFinder(free, rows.is_table), ())
        else:
            located[field] = _usual(rows, field, free)
        taken.update(located[field].all_keys())
    if not (located["proba"] or chosen_by(options.fields, "proba")[0]):
        truth = located["label"].by_label
        names = set(map(folded, truth)) - set(map(folded, truth.values()))
        located["proba"] = FieldKeys({key: key for key in rows.keys if folded(key) in names})
    return located


def _usual(rows: Rows, field: str, keys: list[str]) -> FieldKeys:
    """Finds a field by its name, and failing that by its shape."""
    columns = max((fitting(pattern, keys) for pattern in PATTERNS[field]), key=len)
    if len(columns) > 1:
        return FieldKeys(columns)
    named = [key for key in present(USUAL_KEYS[field], keys) if _sample(rows, key)]
    if field == "proba":
        named = [key for key in named if isinstance(_sample(rows, key)[0], list | dict)]
        named = named or [key for key in keys if any(map(entries_of, _sample(rows, key)))]
    elif field == "pred":
        named = named or [key for key in keys if _are_guard_outputs(_sample(rows, key))]
    elif not named:
        candidates = (key for key in keys if folded(key) not in _NOT_LABELS and key.strip())
        return FieldKeys({key: key for key in candidates if _are_marks(_sample(rows, key))})
    return FieldKeys(whole=named[:1])


def _sample(rows: Rows, key: str) -> list[Any]:
    values = (values_at(rows, key) or ())[:_LOOKED_AT]
    return [parsed_if_packed(value) for value in values if not is_blank(value)]


def _are_guard_outputs(values: list[Any]) -> bool:
    return 2 * sum(map(is_guard_output, values)) > len(values)


def _are_marks(values: list[Any]) -> bool:
    return bool(values) and None not in map(mark_of, values)


def has_several_labels(rows: Rows, options: Options) -> bool:
    """Whether a reference that was not said to be multi-label plainly is."""
    try:
        located = _locate(rows, options)
    except InputError:
        return False
    truth = located["label"]
    if truth.by_label:
        has_one = "label" in options.fields or present(USUAL_KEYS["label"], rows.keys)
        return len(truth.by_label) > 1 and bool(located["proba"]) and not has_one
    values = [value for key in truth.whole for value in _sample(rows, key)]
    sizes = {len(x) for x in values if isinstance(x, list)}
    if any(isinstance(x, dict) for x in values) or max(sizes, default=0) > 1:
        return True
    if sizes:  # no list has two, so only the predictions can show it
        return 0 in sizes and bool(located["proba"])
    return not options.classes and has_a_set(set(map(str, values)), known=map(str, values))


class MultiLabelSurvey:
    """What a first pass over a reference has seen of each field."""

    def __init__(self, first: Rows, options: Options) -> None:
        self._located = _locate(first, options)
        self._options = options
        self._aliases = options.class_of_alias
        self._names = {field: dict.fromkeys(x.by_label) for field, x in self._located.items()}
        self._texts: dict[str, dict[str, None]] = {field: {} for field in PER_LABEL_FIELDS}
        self._lengths: dict[str, set[int]] = {field: set() for field in PER_LABEL_FIELDS}
        """Of lists: by position for the scores, and of nothing but marks for the others."""
        self._has_lists_of_names = False
        self._omits_scores = False
        self._is_listed = bool(self._located["label"].by_label)
        """Whether the truth goes through its labels, and does not only name those that apply."""

    def add(self, rows: Rows) -> None:
        rows.parse(JsonDecoder(key for keys in self._located.values() for key in keys.whole))
        for field, keys in self._located.items():
            for value in (x for key in keys.whole for x in values_at(rows, key) or ()):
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

    def _names_in(self, field: str) -> list[str]:
        """The names in a field, each once, under any alias."""
        texts = chain.from_iterable(self._texts.values())
        pieces = (x for text in texts for x in names_in(text, lambda _: False) or ())
        words = (x for x in pieces if x.replace("_", "").replace("-", "").isalnum())
        certain = (*self._names["proba"], *self._names["pred"], *(self._options.classes or ()))
        known = {*map(folded, chain(certain, words)), *self._aliases}
        names = list(self._names[field])
        for text in self._texts[field]:
            names += names_in(text, lambda name: folded(name) in known) or ()
        distinct: dict[str, str] = {}
        for name in (self._aliases.get(folded(x), spelling(x)) for x in names):
            if folded(name) not in NO_VALUE | {"-1"}:
                distinct.setdefault(folded(name), name)
        return list(distinct.values())

    def schema(self) -> tuple[LabelSchema, list[str]]:
        """The schema that the survey shows, and some warnings."""
        options = self._options
        if not self._located["label"]:
            raise InputError(
                "there are no true labels. Give a column label_<name> for each, or name the one "
                "that lists them with --field label=COLUMN."
            )
        if not (self._located["proba"] or self._located["pred"]):
            raise InputError(
                "there are no predictions. Give a column score_<name> for each label, or name "
                "them with --field 'proba=PREFIX*', --field proba=KEY or --field pred=KEY."
            )
        if options.scores in ("raw", "confidence") or options.positive:
            raise InputError(
                "--multi-label takes no --positive, and only logits or percent as --scores"
            )
        true = self._names_in("label")
        scored = self._names_in("proba") or self._names_in("pred")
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
            uses_proba=bool(self._located["proba"]),
            scores=options.scores or "probability",
            aliases=tuple((x, by_fold[folded(name)]) for x, name in self._aliases.items()),
            ignored=tuple(ignored),
            places=tuple(self._kept_keys(by_fold)),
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
        has_only_texts = self._texts["pred"] and not self._located["proba"]
        lists_only_some = self._omits_scores or has_only_texts
        if unscored and untrue and (self._is_listed or not lists_only_some):
            raise _unpaired(untrue, unscored)
        kept = [spelt.get(folded(x), x) for x in scored if not (self._is_listed and x in untrue)]
        if not lists_only_some:
            return kept
        return sorted([*kept, *unscored], key=lambda x: (x.rstrip("0123456789"), len(x), x))

    def _by_position(self, true: list[str], width: int) -> list[str]:
        numbers = list(map(str, range(width)))
        if not set(true) <= set(numbers):
            raise questions.which_order(true)
        return numbers

    def _kept_keys(self, by_fold: dict[str, str]) -> Iterator[tuple[str, str, str]]:
        for field, keys in self._located.items():
            yield from ((field, "", key) for key in keys.whole)
            for name, key in keys.by_label.items():
                if label := by_fold.get(folded(self._aliases.get(folded(name), name))):
                    yield field, label, key


def _unpaired(scored: Sequence[str], true: Sequence[str]) -> Question:
    def likeness(pair: tuple[str, str]) -> float:
        return SequenceMatcher(None, folded(pair[0]), folded(pair[1])).ratio()

    pairs: dict[str, str] = {}
    for scored_name, true_name in sorted(
        ((a, b) for a in scored for b in true), key=likeness, reverse=True
    ):
        if scored_name not in pairs and true_name not in pairs.values():
            pairs[scored_name] = true_name
    return questions.unpaired(scored, true, pairs)
