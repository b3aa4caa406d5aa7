"""A stream's settings as they are written: its own, over the defaults of one or two files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from monitor._config.mistakes import Keys
from monitor._config.values import Inherited

_PAIRS = {"model": "models", "tolerance": "catch", "uri": "uri_env"}
_RIVALS = _PAIRS | {second: first for first, second in _PAIRS.items()}
"""To set one of these keys is to do without the other's default."""
_DEEPEST = 8


@dataclass(frozen=True, eq=False)
class ConfigFile:
    path: Path
    tree: yaml.Node | None

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def lines_of(self, keys: Keys) -> list[int]:
        """The line of each of some nested keys, as far as the file has them."""
        node = self.tree
        lines = []
        for key in keys:
            pairs = node.value if isinstance(node, yaml.MappingNode) else ()
            name, node = next((x for x in pairs if x[0].value == str(key)), (None, None))
            if name:
                lines.append(name.start_mark.line + 1)
        return lines

    def explain(self, keys: Keys, problem: str) -> str:
        """A problem, after the place of the deepest of ``keys`` that the file has."""
        line = (self.lines_of(keys) or [1])[-1]
        where = ".".join(map(str, keys))
        return f"{self.path}, line {line}: {where}{': ' if where else ''}{problem}"


class Layer(NamedTuple):
    file: ConfigFile
    keys: Keys
    """Those that lead to it in the file."""
    settings: Any


@dataclass(frozen=True, eq=False)
class WrittenStream:
    name: str
    layers: list[Layer]
    """The defaults first, and the stream's own settings last."""
    is_included: bool

    @property
    def file(self) -> ConfigFile:
        return self.layers[-1].file

    def settings(self) -> Any:
        """All the layers as one. Its plain paths are relative to the stream's own file."""
        if not isinstance(own := self.layers[-1].settings, Mapping | None):
            return own
        defaults = [_inherited(x.settings, x.file.folder) for x in self.layers[:-1]]
        return reduce(_over_defaults, [*defaults, own or {}])

    def explain(self, keys: Keys, problem: str) -> str:
        """A problem, after the place at which most of ``keys`` are written."""

        def depth(layer: Layer) -> int:
            return len(layer.file.lines_of([*layer.keys, *keys])) - len(layer.keys)

        layer = max(reversed(self.layers), key=depth)
        whose = "" if layer is self.layers[-1] else f"for the stream {self.name!r}, "
        return layer.file.explain([*layer.keys, *keys], whose + problem)


def overlaid(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """One set of settings over another. A section that both have is merged key by key."""
    merged = dict(base)
    for key, value in top.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = {**merged[key], **value} if both else value
    return merged


def _over_defaults(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    kept = _without_rivals(defaults, own)
    for key, section in own.items():
        default = kept.get(key)
        if not (isinstance(section, Mapping) and isinstance(default, Mapping)):
            continue
        is_other_source = "type" in default and section.get("type") not in (None, default["type"])
        kept[key] = {} if key == "models" or is_other_source else _without_rivals(default, section)
    return overlaid(kept, own)


def _without_rivals(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    displaced = {_RIVALS[key] for key in own if key in _RIVALS}
    return {key: value for key, value in defaults.items() if key not in displaced}


def _inherited(value: Any, folder: Path, depth: int = _DEEPEST) -> Any:
    """The value, with its folder on each text. YAML's aliases can make a mapping endless."""
    if isinstance(value, Mapping) and depth:
        return {key: _inherited(inner, folder, depth - 1) for key, inner in value.items()}
    if not isinstance(value, str):
        return value
    text = Inherited(value)
    text.folder = folder
    return text
