"""Turns nested values into JSON plus raw arrays, and back. No code is ever stored or run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from mlquantify.typing import Array


class Packer:
    """Packs the dataclasses in ``kinds``, under those names. What is shared stays shared."""

    def __init__(self, kinds: Mapping[str, type]) -> None:
        self._names = {kind: name for name, kind in kinds.items()}
        self._seen: dict[int, Any] = {}
        self.arrays: list[Array] = []
        self.objects: list[dict[str, Any]] = []

    def pack(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple | list):
            return [self.pack(item) for item in value]
        if isinstance(value, Mapping):
            return {"map": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if id(value) not in self._seen:
            self._seen[id(value)] = self._place(value)
        return self._seen[id(value)]

    def _place(self, value: Any) -> dict[str, int]:
        if isinstance(value, np.ndarray):
            self.arrays.append(np.ascontiguousarray(value))
            return {"array": len(self.arrays) - 1}
        stored = (field.name for field in fields(value) if field.metadata.get("stored", True))
        state = {name: self.pack(getattr(value, name)) for name in stored}
        self.objects.append({"kind": self._names[type(value)], "fields": state})
        return {"object": len(self.objects) - 1}


def unpack(objects: list[dict[str, Any]], arrays: list[Array], kinds: Mapping[str, type]) -> Any:
    """The last of the objects, which is the one that was packed. Sequences come back as tuples."""
    built: list[Any] = []

    def value(packed: Any) -> Any:
        if isinstance(packed, list):
            return tuple(map(value, packed))
        if not isinstance(packed, dict):
            return packed
        if "map" in packed:
            return {value(key): value(item) for key, item in packed["map"]}
        return arrays[packed["array"]] if "array" in packed else built[packed["object"]]

    for entry in objects:
        state = {name: value(packed) for name, packed in entry["fields"].items()}
        built.append(kinds[entry["kind"]](**state))
    return built[-1]
