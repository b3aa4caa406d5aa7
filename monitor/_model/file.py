"""The model file: a zip of ``model.json`` and ``.npy`` arrays. No code is stored or run."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from mlquantify.typing import Array
from monitor import __version__
from monitor._base.errors import InputError

FORMAT = "prevalence-monitor model"
VERSION = 4
_LEAST_WRITTEN = 3
"""A field with a ``since`` is left out while it is empty. The file then keeps the earlier version,
and the model its fingerprint."""

_FORMER_VALUES: dict[str, dict[str, Any]] = {
    "weighted-solver": {"evening": 0.12, "own_diagonal": 0.0},
    "model": {"knows_its_mix": False},
}
"""By kind, the fields that older files lack, where that does not mean the field's default."""

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def packed(packer: "Packer") -> bytes:
    header = {
        "format": FORMAT,
        "version": packer.version,
        "written_by": __version__,
        "fingerprint": packer.fingerprint,
        "arrays": len(packer.arrays),
        "objects": packer.objects,
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("model.json", "w") as member:  # `writestr` would add today's date
            member.write(json.dumps(header).encode())
        for i, array in enumerate(packer.arrays):
            with archive.open(f"{i}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return content.getvalue()


def write(content: bytes, path: Path) -> None:
    """Writes the file, replacing any old one in one step."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def content_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        hint = "; make one with `prevalence-monitor fit`" if not path.exists() else ""
        raise InputError(f"the model {path} cannot be read: {error.strerror}{hint}") from None


def read(content: bytes, path: Path, kinds: Mapping[str, type]) -> tuple[Any, str]:
    """The object that was written, and its fingerprint."""
    if not content.startswith(b"PK"):
        raise InputError(f"{path} is not a model file; `prevalence-monitor fit` makes one")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read(archive, path, kinds)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"the model {path} is damaged or cut short ({error}); restore it or fit it again"
        ) from None


def _read(archive: zipfile.ZipFile, path: Path, kinds: Mapping[str, type]) -> tuple[Any, str]:
    header = json.loads(archive.read("model.json"))
    if header["format"] != FORMAT:
        raise ValueError("it names another format")
    if header["version"] > VERSION:
        raise InputError(
            f"the model {path} has format version {header['version']}, from a newer release "
            f"({header.get('written_by')}); this one reads up to {VERSION}. Upgrade "
            "prevalence-monitor"
        )
    members = (io.BytesIO(archive.read(f"{i}.npy")) for i in range(header["arrays"]))
    arrays = [np.load(member, allow_pickle=False) for member in members]
    if _fingerprint(header["objects"], arrays) != header["fingerprint"]:
        raise ValueError("its contents do not match its fingerprint")
    return _unpack(header["objects"], arrays, kinds), header["fingerprint"]


def _fingerprint(objects: list[dict[str, Any]], arrays: list[Array]) -> str:
    digest = hashlib.sha256(json.dumps(objects).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


class Packer:
    """Packs the dataclasses in ``kinds``, under those names. What is shared stays shared."""

    def __init__(self, value: Any, kinds: Mapping[str, type]) -> None:
        self._names = {kind: name for name, kind in kinds.items()}
        self._seen: dict[int, Any] = {}
        self.arrays: list[Array] = []
        self.objects: list[dict[str, Any]] = []
        self.version = _LEAST_WRITTEN
        self.pack(value)
        self.fingerprint = _fingerprint(self.objects, self.arrays)

    def pack(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple | list):
            return [self.pack(item) for item in value]
        if isinstance(value, Mapping):
            return {"map": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if id(value) not in self._seen:
            self._seen[id(value)] = self._store(value)
        return self._seen[id(value)]

    def _store(self, value: Any) -> dict[str, int]:
        if isinstance(value, np.ndarray):
            self.arrays.append(np.ascontiguousarray(value))
            return {"array": len(self.arrays) - 1}
        state = {}
        for field in fields(value):
            item = getattr(value, field.name)
            since = field.metadata.get("since", 0)
            if field.metadata.get("stored", True) and (not since or item):
                state[field.name] = self.pack(item)
                self.version = max(self.version, since)
        self.objects.append({"kind": self._names[type(value)], "fields": state})
        return {"object": len(self.objects) - 1}


def _unpack(objects: list[dict[str, Any]], arrays: list[Array], kinds: Mapping[str, type]) -> Any:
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
        kind = entry["kind"]
        built.append(kinds[kind](**_FORMER_VALUES.get(kind, {}) | state))
    return built[-1]
