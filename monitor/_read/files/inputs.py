"""Takes records as a caller has them: paths, folders, queries, tables or dicts."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from monitor._base.errors import InputError, quoted
from monitor._config.databases import Address, is_uri
from monitor._config.values import local
from monitor._data.schema import FieldMap
from monitor._read.files.columnar import from_frame, from_pages
from monitor._read.files.opening import Contents, Input, RecordFile, Translation, json_contents
from monitor._read.files.rows import Rows, Vectors

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_LOGGED_TABLES = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/*.metadata.json",
    "Hudi": ".hoodie",
}


def inputs_of(
    records: Any,
    given: FieldMap,
    encoding: str | None = None,
    query: str | None = None,
    option: str = "--query",
    records_at: str | None = None,
) -> list[Input]:
    """The inputs that ``records`` stands for. ``option`` is the caller's name for ``query``."""
    if isinstance(records, list) and len(records) == 1 and is_uri(records[0]):
        records = records[0]
    if isinstance(records, str | os.PathLike):
        local(records)
    if is_uri(records) != (query is not None):
        raise InputError(
            f"a database needs its URI and {option} together, as in "
            f"sqlite:///log.db {option} 'select * from predictions'"
        )
    if query is not None:
        return [_Selected(Address.of(records), query)]
    if isinstance(records, str | os.PathLike):
        path = Path(records)
        file_at = partial(RecordFile, given=given, encoding=encoding, records_at=records_at)
        return _in_folder(path, file_at) if path.is_dir() else [file_at(path)]
    if _is_frame(records):
        return [_Frame(records)]
    if not isinstance(records, Iterable) or isinstance(records, bytes):
        raise InputError(f"records must be a path, a table or dicts, not {quoted(records)}")
    items = [records] if isinstance(records, Mapping) else list(records)
    if items and all(isinstance(item, str | os.PathLike) or _is_frame(item) for item in items):
        parts = (inputs_of(item, given, encoding, records_at=records_at) for item in items)
        return [source for part in parts for source in part]
    return [_Objects(items, records_at)]


def _is_frame(value: Any) -> bool:
    return hasattr(value, "collect_schema") or hasattr(value, "columns")


def _in_folder(folder: Path, file_at: Callable[[Path], RecordFile]) -> list[Input]:
    """A folder's files by name, with 2 before 10, without hidden ones and markers (_SUCCESS)."""

    def order(name: Path) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(name)))]

    files: list[Input] = []
    for name in sorted((path.relative_to(folder) for path in folder.rglob("*")), key=order):
        _refuse_logged_tables(folder, name)
        hidden = any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in name.parts)
        if (path := folder / name).is_file() and path.stat().st_size and not hidden:
            pairs = (unquote(part).split("=", 1) for part in name.parent.parts if "=" in part)
            files.append(_Partition(file_at(path), dict(pairs)))
    if not files:
        raise InputError(f"the folder {folder} has no files")
    return files


def _refuse_logged_tables(folder: Path, name: Path) -> None:
    for kind, mark in _LOGGED_TABLES.items():
        if name.match(mark):
            raise InputError(
                f"{folder} holds a table of {kind}, whose old files would count too. Export its "
                "current rows as Parquet, or pass them as a DataFrame."
            )


@dataclass
class _Partition(Input):
    """A file in folders such as ``region=eu``, which give its records more columns."""

    file: RecordFile
    values: dict[str, str]

    def __post_init__(self) -> None:
        self.name = self.file.name

    @contextmanager
    def open(self, translation: Translation | None = None) -> Iterator[Contents]:
        with self.file.open(translation) as contents:
            extra = {key: value for key, value in self.values.items() if key not in contents.keys}
            chunks = (_Widened(x, extra) for x in contents.chunks) if extra else contents.chunks
            yield Contents([*contents.keys, *extra], contents.is_table, chunks)


class _Widened(Rows):
    def __init__(self, rows: Rows, extra: dict[str, str]) -> None:
        self._rows = rows
        self._extra = extra
        self.faults = rows.faults
        self.places = rows.places
        self.is_table = rows.is_table

    def parse(self, decoder: Any) -> None:
        self._rows.parse(decoder)

    def column(self, key: str) -> Sequence[Any] | None:
        if (value := self._extra.get(key)) is None:
            return self._rows.column(key)
        return [None if value == _NO_PARTITION else value] * len(self)

    def array_or_column(self, key: str) -> Any:
        return self.column(key) if key in self._extra else self._rows.array_or_column(key)

    def vectors(self, key: str, width: int) -> Vectors | None:
        return self._rows.vectors(key, width)

    def text(self, row: int) -> str:
        return self._rows.text(row)


@dataclass
class _Frame(Input):
    frame: Any
    name = "the table"

    def open(self, translation: Translation | None = None) -> AbstractContextManager[Contents]:
        keys, chunks = from_frame(self.frame)
        return nullcontext(Contents(keys, True, chunks))


@dataclass
class _Selected(Input):
    address: Address
    query: str

    def __post_init__(self) -> None:
        self.name = self.address.name

    @contextmanager
    def open(self, translation: Translation | None = None) -> Iterator[Contents]:
        from monitor._read.sql.connection import transaction
        from monitor._read.sql.query import Query

        with transaction(self.address) as connection:
            query = Query(connection, self.query)
            keys, chunks = from_pages(query.schema, query.all_pages())
            yield Contents(keys, True, chunks)


@dataclass
class _Objects(Input):
    items: list[Any]
    records_at: str | None
    name = "the records"

    def open(self, translation: Translation | None = None) -> AbstractContextManager[Contents]:
        text = msgspec.json.Encoder(enc_hook=_encodable).encode_lines(self.items)
        return nullcontext(json_contents(text, iter(()), translation, self.records_at))


def _encodable(value: Any) -> Any:
    """Turns a value from numpy or pandas into one that JSON can hold."""
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if str(value) in ("NaT", "<NA>") else str(value)
