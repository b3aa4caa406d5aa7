"""Looks at an input, and says how each field is to be read, and why. Decoding then follows that."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from monitor._base.errors import Question
from monitor._data.names import UNREAD
from monitor._data.schema import Schema
from monitor._read import hints, questions
from monitor._read.fields.columns import Columns
from monitor._read.fields.notation import Notation
from monitor._read.fields.time_formats import format_of_column
from monitor._read.files.json_rows import JsonDecoder
from monitor._read.files.rows import Rows
from monitor._read.settings import ReadSettings

Reread = Callable[[], Iterable[Rows]]
"""Gives all of the input's rows once more. It reads none until they are asked for."""

_BY_OPTION = "an option says so"
_BY_VALUES = "its values show it"
_EXAMPLES = 5
_MOST_VALUES = 1_000_000
_READINGS = {
    "label": "the true class",
    "pred": "the predicted class",
    "labels": "each label's score, prediction or truth",
    "audit_probability": "a chance",
    "features": "numbers",
}


class FieldPlan(NamedTuple):
    name: str
    keys: Sequence[str]
    reading: str
    why: str


@dataclass
class ReadingPlan:
    columns: Columns
    fields: list[FieldPlan] = field(default_factory=list)
    time_format: str | None = None
    notations: dict[str, Notation] = field(default_factory=dict)
    """By key, for the numbers that may have thousands."""
    unused: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    """The first rows, as they are written."""
    questions: list[Question] = field(default_factory=list)
    """While there is one, a command does not go on."""
    warnings: list[str] = field(default_factory=list)

    def settled(self) -> "ReadingPlan":
        if self.questions:
            raise self.questions[0]
        return self


def plan_reading(
    first: Rows,
    reread: Reread,
    json: JsonDecoder,
    columns: Columns,
    schema: Schema,
    settings: ReadSettings,
) -> ReadingPlan:
    """Plans from the first rows. The rest is read only for what those leave open."""
    plan = ReadingPlan(columns)
    first.parse(json)

    def values_of(key: str) -> Iterator[Sequence[Any]]:
        for rows in chain([first], reread()):
            rows.parse(json)
            yield rows.column(key) or ()

    for key in _large_numbers(columns, schema):
        _settle_notation(plan, key, values_of(key), settings.notation)
    if key := columns.single.get("ts", ""):
        _settle_time(plan, first, key, values_of(key), settings)
    head = first.head(hints.LOOKED_AT)
    _check_predictions(plan, head, schema)
    if not settings.is_reference:  # its survey warns of all the files together
        _describe(plan, head, schema, settings)
    return plan


def _check_predictions(plan: ReadingPlan, first: Rows, schema: Schema) -> None:
    """Asks about predictions that do not seem to be what their column's name says."""
    key = plan.columns.single.get("pred")
    if key and hints.holds_scores(first, key, schema):
        plan.questions.append(questions.pred_holds_scores(key))
    elif key and not schema.answer and hints.holds_no_classes(first, key, schema):
        plan.questions.append(questions.pred_holds_no_classes(key))
    hints.check_class_order(first, plan.columns, schema)


def _describe(plan: ReadingPlan, first: Rows, schema: Schema, settings: ReadSettings) -> None:
    """Adds what the user is shown: warnings, each field's reading, and the unused columns."""
    columns = plan.columns
    if schema.uses_proba and (question := hints.unused_scores(first, columns, schema)):
        plan.warnings.append(str(question))
    plan.warnings += hints.remarks(first, columns, schema)
    if settings.needs_times and not plan.time_format:
        plan.warnings += hints.early_times(first, columns)
    used = {UNREAD}
    for name, keys in _keys_by_field(columns).items():
        if present := [key for key in keys if _is_in(first, key)]:
            plan.fields.append(_field_plan(name, present, plan, schema, settings))
            used.update(present, (key.partition(".")[0] for key in present))
    plan.unused = [key for key in first.keys if key not in used]
    plan.examples = list(map(first.text, range(min(len(first), _EXAMPLES))))


def _is_in(rows: Rows, key: str) -> bool:
    return rows.has(key) or (rows.is_table and key.partition(".")[0] in rows.keys)


def _large_numbers(columns: Columns, schema: Schema) -> list[str]:
    """The keys whose numbers may have thousands, as a probability or a logit cannot."""
    raw = (columns.single.get(x) for x in ("score", "proba") if schema.scores == "raw")
    return list(filter(None, [*columns.quantities, *raw, *columns.features.values()]))


def _settle_notation(
    plan: ReadingPlan, key: str, chunks: Iterator[Sequence[Any]], given: Notation
) -> None:
    values = list(next(chunks))
    notation = given.settled_by(values)
    if notation.unclear and key in plan.columns.quantities:
        for more in chunks:
            values += more
            if len(values) > _MOST_VALUES:
                break
        notation = given.settled_by(values)
    if notation.unclear:
        plan.questions.append(questions.thousands(key, notation.unclear))
    plan.notations[key] = notation


def _settle_time(
    plan: ReadingPlan,
    first: Rows,
    key: str,
    chunks: Iterator[Sequence[Any]],
    settings: ReadSettings,
) -> None:
    is_guessed = plan.columns.guesses_time(settings.fields)
    plan.time_format = settings.time_format
    if settings.time_format or (is_guessed and not settings.needs_times):
        return
    if is_guessed and (question := hints.may_be_durations(first, key)):
        plan.questions.append(question)
        return
    try:
        plan.time_format = format_of_column(chunks, settings.needs_times)
    except Question as question:
        if not settings.is_reference:
            plan.questions.append(question)


def _keys_by_field(columns: Columns) -> Mapping[str, Sequence[str]]:
    by_field = {name: [key] for name, key in columns.single.items()}
    by_field["proba"] = [*by_field.get("proba", ()), *columns.proba.values()]
    by_field["features"] = [*by_field.get("features", ()), *columns.features.values()]
    by_field["labels"] = [key for key in columns.others if key not in by_field["proba"]]
    by_field["weight_by"] = [columns.weight] if columns.weight else []
    return by_field | {"segment_by": list(columns.segments), "carry": list(columns.carried)}


def _field_plan(
    name: str, keys: Sequence[str], plan: ReadingPlan, schema: Schema, settings: ReadSettings
) -> FieldPlan:
    is_named = name in {*settings.fields, "weight_by", "segment_by", "carry"}
    is_ours = keys[0].casefold().partition("_")[0] == name.partition("_")[0]
    unnamed = "it has our name" if is_ours else "it has a usual name"
    why = "you named it" if is_named else unnamed
    reading = _READINGS.get(name, "text")
    if name == "ts":
        reading = plan.time_format or "RFC 3339, or epoch numbers"
        why += f"; {_BY_OPTION if settings.time_format else _BY_VALUES}"
    elif name in ("weight_by", "count"):
        reading = str(plan.notations[keys[0]])
        why += f"; {_BY_VALUES if settings.notation.thousands is None else _BY_OPTION}"
    elif name in ("score", "proba"):
        whose = "the predicted class" if schema.scores == "confidence" else repr(schema.positive)
        reading = f"{schema.scores}, of {whose if name == 'score' else 'each class'}"
    elif name == "pred" and schema.answer:
        reading = f"the verdict at {schema.answer}"
    return FieldPlan(name, keys, reading, why)
