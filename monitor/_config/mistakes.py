"""Words the mistakes that pydantic finds in a config."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from pydantic_core import ErrorDetails

from monitor._base.errors import listed, quoted
from monitor._config.root import Config
from monitor._config.stream import AlertsConfig, StreamConfig
from monitor._config.values import Section

_NAMED = ((StreamConfig, "models"), (AlertsConfig, "classes"))
"""Keys under which users choose the names."""
Keys = Sequence[str | int]


class Mistake(NamedTuple):
    keys: Keys
    problem: str


def mistakes_in(errors: Sequence[ErrorDetails], root: type[Section]) -> list[Mistake]:
    """A misspelt key is reported as unknown, and need not be reported as missing too."""
    mistakes = [describe(details, root) for details in errors]
    suggestions = " ".join(mistake.problem for mistake in mistakes)
    return [x for x in mistakes if not x.keys or f"mean {x.keys[-1]!r}?" not in suggestions]


def describe(error: ErrorDetails, root: type[Section]) -> Mistake:
    """The keys that lead to a validation error, and a sentence about it."""
    keys, section = _follow(error["loc"], root)
    return Mistake(keys, _problem(error, keys, section))


def _problem(error: ErrorDetails, keys: Keys, section: type[Section]) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key. {_likely_key(str(keys[-1]), section)}"
        case "missing":
            return "this key is required"
        case "value_error":
            return str(context["error"])
        case "union_tag_invalid":
            tag = quoted(context["tag"])
            return f"the type {tag} is not one of {context['expected_tags']}"
        case "union_tag_not_found":
            return "it needs a type, as in {type: http}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"expected keys and their values, not {quoted(error['input'])}"
        case "path_type":
            return f"expected a path, not {quoted(error['input'])}"
        case "too_short":
            return "it must not be empty"
    return f"{error['msg'].replace('Input', 'it', 1)}, not {quoted(error['input'])}"


def sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def _follow(location: Keys, root: type[Section]) -> tuple[list[str | int], type[Section]]:
    """The location without pydantic's own markers, and the section that holds its last key."""
    keys: list[str | int] = []
    choices = [root]
    holder = root
    for key in location:
        if len(choices) > 1:  # this names a member of a union
            choices = [c for c in choices if key in get_args(c.model_fields["type"].annotation)]
        elif key != "[key]":
            named = (holder, *keys[-1:]) in _NAMED
            keys.append(key)
            if choices:
                holder = choices[0]
            if choices and not named and (field := holder.model_fields.get(str(key))):
                choices = list(sections_in(field.annotation))
    return keys, holder


def _homes(section: type[Section], name: str) -> Iterator[tuple[str, str]]:
    for key, field in section.model_fields.items():
        yield key, name
        for inner in sections_in(field.annotation):
            yield from _homes(inner, f"`{key}`")


def _likely_key(wrong: str, section: type[Section]) -> str:
    known = [field.alias or key for key, field in section.model_fields.items()]
    if near := get_close_matches(wrong.lower(), known, 1, 0.75):
        return f"Did you mean {near[0]!r}?"
    for key, home in (
        *_homes(Config, "the top level of the main file"),
        *_homes(StreamConfig, "a stream"),
    ):
        if key == wrong:
            return f"It belongs under {home}."
    if near := get_close_matches(wrong.lower(), known, 1):
        return f"Did you mean {near[0]!r}?"
    return f"The keys here are {listed(known)}."
