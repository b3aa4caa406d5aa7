"""Reads a config's YAML, with the environment's variables put in."""

import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from monitor._base.errors import InputError, quoted, without_passwords
from monitor._base.text import as_text

_MAX_BYTES = 1 << 20
_VARIABLE = re.compile(r"(\$)?\$\{([^{}]*)\}")


def parse(path: Path) -> tuple[yaml.Node | None, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 MiB for a config")
        text = as_text(content)
        tree = yaml.compose(text, yaml.SafeLoader)
        _refuse_cut_uris(tree, path)
        _refuse_repeats(tree, path)
        _expand_variables(tree, path)
        _keep_names(tree, set())
        data = yaml.SafeLoader("").construct_document(tree) if tree else None
        return tree, data or {}
    except OSError as error:
        shown = without_passwords(str(path))
        raise InputError(f"the config {shown} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: this is not valid YAML ({error.problem}). Check the "
            "indentation, which must be spaces, and any quotes and brackets. Between { and }, a "
            "value with ${NAME} needs quotes."
        ) from None
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML ({str(error)[:80]})") from None


def _nodes(tree: yaml.Node | None) -> Iterator[yaml.Node]:
    """Each value once, however many aliases it has."""
    visited = set[int]()
    waiting = [tree] if tree else []
    while waiting:
        if id(node := waiting.pop()) not in visited:
            visited.add(id(node))
            yield node
            if isinstance(node, yaml.MappingNode):
                waiting += [value for _, value in node.value]
            elif isinstance(node, yaml.SequenceNode):
                waiting += node.value


def _expand_variables(tree: yaml.Node | None, path: Path) -> None:
    def value_of(line: int, match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in os.environ:
            raise InputError(
                f"{path}, line {line}: the environment variable {quoted(match[2])} is not set. If "
                "the text is meant as it is, write $${ for ${"
            )
        return os.environ[match[2]]

    for node in _nodes(tree):
        if isinstance(node, yaml.ScalarNode) and "${" in node.value:
            node.value = _VARIABLE.sub(partial(value_of, node.start_mark.line + 1), node.value)
            if node.value in ("true", "false") and not node.style:
                node.tag = "tag:yaml.org,2002:bool"


def _refuse_cut_uris(tree: yaml.Node | None, path: Path) -> None:
    """The rest of a password would be shown as an unknown key."""
    for node in _nodes(tree):
        is_flow = isinstance(node, yaml.MappingNode) and node.flow_style
        for (key, _), (_, following) in pairwise(node.value) if is_flow else ():
            if key.value == "uri" and following.value == "":
                raise InputError(
                    f"{path}, line {key.start_mark.line + 1}: a comma ends the URI too soon; put "
                    "it in quotes"
                )


def _keep_names(node: yaml.Node | None, visited: set[int], is_name: bool = False) -> None:
    """Tags names as text, since as a number the version 1.10 would become 1.1."""
    if id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            _keep_names(key, visited, is_name=True)
            _keep_names(value, visited, key.value in ("model_version", "positive", "classes"))
            if key.value == "metric_labels" and isinstance(value, yaml.MappingNode):
                for _, label in value.value:
                    _keep_text(label)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_names(item, visited, is_name)
    elif node and is_name:
        _keep_text(node)


def _keep_text(node: yaml.Node) -> None:
    if node.tag.endswith((":float", ":int", ":timestamp")):
        node.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG


def _refuse_repeats(tree: yaml.Node | None, path: Path) -> None:
    """Refuses two equal keys, of which YAML would let the last win in silence."""
    for node in _nodes(tree):
        lines: dict[str, int] = {}
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            name = str(key.value)
            line = key.start_mark.line + 1
            if name in lines:
                problem = f"{name!r} is already set on line {lines[name]}; remove one"
                raise InputError(f"{path}, line {line}: {problem}")
            lines[name] = line
