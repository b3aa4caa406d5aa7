"""Checks a config, and explains its mistakes by line and key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor._base.errors import InputError, listed, quoted
from monitor._config.parsing import parse
from monitor._config.root import Config
from monitor._config.stream import AlertsConfig, StreamConfig
from monitor._config.values import Section

_NAMED = ((Config, "streams"), (StreamConfig, "models"), (AlertsConfig, "classes"))
"""Keys under which users choose the names."""
Keys = Sequence[str | int]


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    tree: yaml.Node | None
    data: Any

    def explain(self, keys: Keys, problem: str) -> str:
        """A problem, after the place of the deepest of ``keys`` that the file has."""
        node = self.tree
        line = 1
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == str(key):
                        node = value
                        line = name.start_mark.line + 1
                        break
        where = ".".join(map(str, keys))
        return f"{self.path}, line {line}: {where}{': ' if where else ''}{problem}"


def load_config(
    path: Path, offline: bool = False, connects: bool = True
) -> tuple[Config, ConfigFile]:
    """Reads and checks a config. Unless it ``connects``, the databases' URIs may be missing."""
    tree, data = parse(path)
    file = ConfigFile(path, tree, data)
    context = {"folder": path.absolute().parent, "offline": offline, "connects": connects}
    if isinstance(data, dict) and data.get("state_dir") is None:
        data = data | {"state_dir": f"{path.stem}.state"}
    try:
        return Config.model_validate(data, context=context), file
    except ValidationError as error:
        # A misspelt key is reported as unknown, and need not be reported as missing too.
        problems = [describe(details) for details in error.errors()]
        suggestions = " ".join(problem for _, problem in problems)
        lines = [
            file.explain(keys, problem)
            for keys, problem in problems
            if not keys or f"mean {keys[-1]!r}?" not in suggestions
        ]
        raise InputError("\n".join(lines)) from None


def describe(error: ErrorDetails, root: type[Section] = Config) -> tuple[Keys, str]:
    """The keys that lead to a validation error, and a sentence about it."""
    keys, section = _follow(error["loc"], root)
    context = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return keys, f"unknown key. {_likely_key(str(keys[-1]), section)}"
        case "missing":
            return keys, "this key is required"
        case "value_error":
            return keys, str(context["error"])
        case "union_tag_invalid":
            tag = quoted(context["tag"])
            return keys, f"the type {tag} is not one of {context['expected_tags']}"
        case "union_tag_not_found":
            return keys, "it needs a type, as in {type: http}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return keys, f"expected keys and their values, not {quoted(error['input'])}"
        case "path_type":
            return keys, f"expected a path, not {quoted(error['input'])}"
        case "too_short":
            return keys, "it must not be empty"
    return keys, f"{error['msg'].replace('Input', 'it', 1)}, not {quoted(error['input'])}"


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
            yield from _homes(inner, "a stream" if key == "streams" else f"`{key}`")


def _likely_key(wrong: str, section: type[Section]) -> str:
    known = [field.alias or key for key, field in section.model_fields.items()]
    if near := get_close_matches(wrong.lower(), known, 1, 0.75):
        return f"Did you mean {near[0]!r}?"
    for key, home in _homes(Config, "the top level"):
        if key == wrong:
            return f"It belongs under {home}."
    if near := get_close_matches(wrong.lower(), known, 1):
        return f"Did you mean {near[0]!r}?"
    return f"The keys here are {listed(known)}."
