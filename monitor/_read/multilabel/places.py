"""Where a multi-label record keeps its scores, its predictions and its true labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from monitor._base.errors import InputError, listed
from monitor._data.schema import FieldMap, LabelSchema
from monitor._read.fields.columns import ALIASES, Finder, fitting, spelt_out
from monitor._read.fields.numbers import unpacked
from monitor._read.files.json_text import dig
from monitor._read.files.rows import Rows

FIELDS = ("proba", "pred", "label")
OWN_FIELDS = (*FIELDS, "score", "features")
"""Those that are not looked for as a single-label record's are."""
PATTERNS = {
    "proba": ("score_*", "proba_*", "prob_*", "*_score", "*_proba"),
    "pred": ("pred_*", "*_pred"),
    "label": ("label_*", "*_label"),
}
KEYS = {
    "proba": (
        *("proba", "score", "scores", *ALIASES["proba"]),
        *("results.0.category_scores", "category_scores"),  # OpenAI
        *("ModerationLabels", "attributeScores"),  # Rekognition; Perspective
    ),
    "pred": ("pred", *ALIASES["pred"], "results.0.categories"),
    "label": ("labels", "label", *ALIASES["label"]),
}


class Place(NamedTuple):
    """Of one field."""

    columns: Mapping[str, str] = {}
    """A key for each label."""
    keys: Sequence[str] = ()
    """Those that may hold all of a record's labels in one value."""

    def __bool__(self) -> bool:
        return bool(self.columns or self.keys)

    def all_keys(self) -> list[str]:
        return [*self.columns.values(), *self.keys]


def chosen_by(given: FieldMap, field: str) -> tuple[bool, Any]:
    """Whether the user has said where a field is, and what. Scores go by either name."""
    names = [name for name in (field, *(["score"] if field == "proba" else [])) if name in given]
    return bool(names), next(filter(None, map(given.get, names)), None)


def given_place(choice: Any, field: str, finder: Finder, labels: Sequence[str]) -> Place:
    if not (choice := spelt_out(choice, finder.keys)):
        return Place()
    if isinstance(choice, str) and "*" not in choice:
        is_nested = choice.partition(".")[0] in finder.keys
        return Place(keys=[choice if is_nested else finder.named(choice, field)])
    return Place(finder.group(choice, field, labels))


def present(wanted: Iterable[str], keys: Sequence[str]) -> list[str]:
    """As the header spells them. Only our own names are taken in any case."""
    spelt = {key.strip().casefold(): key for key in keys}
    found = (
        key if key.partition(".")[0] in keys or key in keys else spelt.get(key) for key in wanted
    )
    return list(dict.fromkeys(filter(None, found)))


def places_of(
    schema: LabelSchema,
    given: FieldMap,
    keys: Sequence[str],
    complete: bool,
    fields: Sequence[str] = FIELDS,
) -> dict[str, Place]:
    """Each field is where the user says, under our own names, or where the reference had it.
    ``keys`` are a table's whole header if ``complete``."""
    found: dict[str, Place] = {}
    for field in FIELDS:
        taken = {key for place in found.values() for key in place.all_keys()}
        free = [key for key in keys if key not in taken]
        is_given, choice = chosen_by(given, field)
        if field not in fields:
            place = Place()
        elif is_given:
            place = given_place(choice, field, Finder(free, complete), schema.scored)
            _check_names(place, choice, schema, field)
        else:
            place = _usual_place(schema, field, free, complete, is_alone=len(fields) == 1)
        found[field] = Place(dict(_of_labels(place.columns, schema)), place.keys)
    return found


def _check_names(place: Place, choice: Any, schema: LabelSchema, field: str) -> None:
    unknown = [name for name in place.columns if schema.index[name] < 0]
    if unknown and (isinstance(choice, Mapping) or len(unknown) == len(place.columns)):
        raise InputError(
            f"the {field} of {listed(unknown)} is of no label; they are {listed(schema.scored)}"
        )


def _of_labels(columns: Mapping[str, str], schema: LabelSchema) -> Iterator[tuple[str, str]]:
    for name, key in columns.items():
        if schema.index[name] > 0:
            yield schema.classes[schema.index[name]], key


def _usual_place(
    schema: LabelSchema, field: str, keys: Sequence[str], complete: bool, is_alone: bool
) -> Place:
    """Where the labels are all that there is to read, a column may have just a label's name."""
    earlier = {name: key for own, name, key in schema.places if own == field}
    lone = earlier.pop("", None)
    groups = [{name: key for name, key in earlier.items() if key in keys}]
    groups += [fitting(pattern, keys) for pattern in (*PATTERNS[field], *["*"] * is_alone)]
    columns = max((dict(_of_labels(group, schema)) for group in groups), key=len)
    if not (columns or complete or keys):
        columns = earlier or {x: PATTERNS[field][0].replace("*", x) for x in schema.scored}
    wanted = [*([lone] if lone else []), *KEYS[field]]
    if complete and columns:  # a lone column beside them is something else, such as a summary
        return Place(columns)
    return Place(columns, present(wanted, keys) if complete else list(dict.fromkeys(wanted)))


def values_at(rows: Rows, key: str) -> Sequence[Any] | None:
    """A path may also lead into a table's cells."""
    if (found := rows.column(key)) is not None or not rows.is_table:
        return found
    first, _, rest = key.partition(".")
    cells = rows.column(first) if rest else None
    return cells and [UNSET if x is None else dig(_whole(x), rest) for x in cells]


def _whole(cell: Any) -> Any:
    return unpacked(cell) if isinstance(cell, str) else cell
