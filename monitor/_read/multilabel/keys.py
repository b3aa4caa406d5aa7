"""Where a multi-label record keeps its scores, its predictions and its true labels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from monitor._base.errors import InputError, listed
from monitor._data.schema import FieldMap, LabelSchema
from monitor._read.fields.columns import ALIASES, KeyFinder, fitting, is_among, spelt_out
from monitor._read.fields.numbers import unpacked
from monitor._read.files.json_text import dig
from monitor._read.files.rows import Rows

PER_LABEL_FIELDS = ("proba", "pred", "label")
PATTERNS = {
    "proba": ("score_*", "proba_*", "prob_*", "*_score", "*_proba"),
    "pred": ("pred_*", "*_pred"),
    "label": ("label_*", "*_label"),
}
USUAL_KEYS = {
    "proba": (
        *("proba", "score", "scores", *ALIASES["proba"]),
        *("results.0.category_scores", "category_scores"),  # OpenAI
        *("ModerationLabels", "attributeScores"),  # Rekognition; Perspective
    ),
    "pred": ("pred", *ALIASES["pred"], "results.0.categories"),
    "label": ("labels", "label", *ALIASES["label"]),
}


class FieldKeys(NamedTuple):
    """The keys under which a record keeps one field."""

    by_label: Mapping[str, str] = {}
    whole: Sequence[str] = ()
    """Those that may hold all of a record's labels in one value."""

    def __bool__(self) -> bool:
        return bool(self.by_label or self.whole)

    def all_keys(self) -> list[str]:
        return [*self.by_label.values(), *self.whole]


def chosen_by(given: FieldMap, field: str) -> tuple[bool, Any]:
    """Whether the user has said where a field is, and what. Scores go by either name."""
    names = ("proba", "score") if field == "proba" else (field,)
    choices = [given[name] for name in names if name in given]
    return bool(choices), next(filter(None, choices), None)


def given_keys(choice: Any, field: str, finder: KeyFinder, labels: Sequence[str]) -> FieldKeys:
    if not (choice := spelt_out(choice, finder.keys)):
        return FieldKeys()
    if isinstance(choice, str) and "*" not in choice:
        is_nested = choice.partition(".")[0] in finder.keys
        return FieldKeys(whole=[choice if is_nested else finder.named(choice, field)])
    return FieldKeys(finder.group(choice, field, labels))


def present(wanted: Iterable[str], keys: Sequence[str]) -> list[str]:
    """The wanted keys that a header has, as it spells them. Only ours are taken in any case."""
    spelt = {key.strip().casefold(): key for key in keys}
    matches = (key if is_among(key, keys) else spelt.get(key) for key in wanted)
    return list(dict.fromkeys(filter(None, matches)))


def locate_fields(
    schema: LabelSchema, given: FieldMap, keys: Sequence[str], complete: bool, fields: Sequence[str]
) -> dict[str, FieldKeys]:
    """Finds each field where the user says, under our own names, or where the reference had it.

    ``keys`` are a table's whole header if ``complete``.
    """
    located = dict.fromkeys(PER_LABEL_FIELDS, FieldKeys())
    for field in fields:
        taken = {key for other in located.values() for key in other.all_keys()}
        free = [key for key in keys if key not in taken]
        is_given, choice = chosen_by(given, field)
        if is_given:
            chosen = given_keys(choice, field, KeyFinder(free, complete), schema.scored)
            _check_names(chosen.by_label, choice, schema, field)
            located[field] = FieldKeys(_of_labels(chosen.by_label, schema), chosen.whole)
        else:
            located[field] = _usual_keys(schema, field, free, complete, is_alone=len(fields) == 1)
    return located


def _check_names(names: Mapping[str, str], choice: Any, schema: LabelSchema, field: str) -> None:
    unknown = [name for name in names if schema.index[name] < 0]
    if unknown and (isinstance(choice, Mapping) or len(unknown) == len(names)):
        raise InputError(
            f"the {field} of {listed(unknown)} is of no label; they are {listed(schema.scored)}"
        )


def _of_labels(keys: Mapping[str, str], schema: LabelSchema) -> dict[str, str]:
    """The keys of the monitored labels, by those labels' own names."""
    index = schema.index
    return {schema.classes[index[name]]: key for name, key in keys.items() if index[name] > 0}


def _usual_keys(
    schema: LabelSchema, field: str, keys: Sequence[str], complete: bool, is_alone: bool
) -> FieldKeys:
    """Looks for a field by name. If it ``is_alone``, a column may have just a label's name."""
    in_reference = {name: key for of, name, key in schema.places if of == field}
    lone = in_reference.pop("", None)
    patterns = (*PATTERNS[field], "*") if is_alone else PATTERNS[field]
    groups = [{name: key for name, key in in_reference.items() if key in keys}]
    groups += [fitting(pattern, keys) for pattern in patterns]
    by_label = max((_of_labels(group, schema) for group in groups), key=len)
    if not (by_label or complete or keys):
        ours = {name: patterns[0].replace("*", name) for name in schema.scored}
        by_label = _of_labels(in_reference or ours, schema)
    if complete and by_label:  # a lone column beside them is something else, such as a summary
        return FieldKeys(by_label)
    wanted = [lone, *USUAL_KEYS[field]] if lone else USUAL_KEYS[field]
    return FieldKeys(by_label, present(wanted, keys) if complete else list(dict.fromkeys(wanted)))


def values_at(rows: Rows, key: str) -> Sequence[Any] | None:
    """The values under a key, which may also be a path into a table's cells."""
    if (values := rows.column(key)) is not None or not rows.is_table:
        return values
    first, _, rest = key.partition(".")
    cells = rows.column(first) if rest else None
    return cells and [UNSET if x is None else dig(_parsed(x), rest) for x in cells]


def _parsed(cell: Any) -> Any:
    return unpacked(cell) if isinstance(cell, str) else cell
