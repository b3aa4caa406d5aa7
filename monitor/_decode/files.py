"""Opens a file of records, whatever its format. The content decides that, not the name."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from monitor._decode import tables
from monitor._decode.columnar import from_parquet, from_workbook
from monitor._decode.columns import FieldMap
from monitor._decode.json_files import first_document, pieces
from monitor._decode.json_rows import JsonDecoder
from monitor._decode.lines import looks_like_json
from monitor._decode.progress import tracked
from monitor._decode.rows import MAX_LINE_BYTES, Rows
from monitor._decode.text import LENIENT, as_text, encoding_of
from monitor._errors import InputError
from monitor._formats import guess
from monitor._formats.translate import Lines, Translator

_BLOCK_BYTES = 1 << 21
_SAMPLED_RECORDS = 200
_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Translation = Callable[[str], Translator | None]
"""Takes the format that a file seems to have, and gives the translator to use, if any."""


@dataclass(frozen=True)
class Contents:
    keys: list[str]
    """A table's header, or the keys of the first JSON records."""
    is_table: bool
    chunks: Callable[[JsonDecoder], Iterator[Rows]]
    """Reads the records. It can be called once."""


class RecordFile:
    """A file that can be opened more than once; ``-`` is standard input."""

    def __init__(self, path: Path, given: FieldMap, encoding: str | None = None) -> None:
        self.path, self._given, self._encoding = path, given, encoding
        self.name = "standard input" if str(path) == "-" else str(path)
        self._copy: IO[bytes] | None = None

    @property
    def is_pipe(self) -> bool:
        return self._copy is None and (str(self.path) == "-" or not self.path.is_file())

    def keep(self) -> None:
        """Copy a pipe to a temporary file, so that it can be read again."""
        if self.is_pipe:
            with self._explained(), ExitStack() as stack:
                source = self._open_raw(stack)
                self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it lives as long as self)
                shutil.copyfileobj(source, self._copy)
                self._copy.flush()

    @contextmanager
    def open(self, translation: Translation | None = None) -> Iterator[Contents]:
        """Errors raised inside the block get the file's name."""
        with self._explained(), ExitStack() as stack:
            stream = raw = self._open_raw(stack)
            head = stream.read(_BLOCK_BYTES)
            if head.startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(_rewound(head, stream)))  # type: ignore[arg-type]
                head = stream.read(_BLOCK_BYTES)
            if not head.startswith((_PARQUET, *_WORKBOOKS)):
                found = self._text(head, _rewound(head, stream), translation)
            else:
                if stream is not raw or self.is_pipe:  # their index is at the end
                    raw = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(_rewound(head, stream), raw)
                raw.seek(0)
                parquet = head.startswith(_PARQUET)
                found = _table(*(from_parquet(raw) if parquet else from_workbook(raw, self._given)))

            def chunks(json: JsonDecoder) -> Iterator[Rows]:
                shown: Any = tracked(found.chunks(json), raw, self.path.name)
                return stack.enter_context(closing(shown))

            yield replace(found, chunks=chunks)

    def _open_raw(self, stack: ExitStack) -> IO[bytes]:
        if self._copy is not None:
            return stack.enter_context(Path(self._copy.name).open("rb"))
        if str(self.path) == "-":
            return sys.stdin.buffer
        return stack.enter_context(self.path.open("rb"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            named = str(error).startswith(self.name)
            raise InputError(str(error) if named else f"{self.name}: {error}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} is damaged or cut short ({error})") from None
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}") from None

    def _text(self, head: bytes, stream: IO[bytes], translation: Translation | None) -> Contents:
        encoding = self._encoding or encoding_of(head)
        start = as_text(head[:4096])
        if not start.strip() and len(head) < _BLOCK_BYTES:
            raise InputError("it is empty")
        if start[:512].count("\0") > 2:
            raise InputError("it is not CSV, TSV, JSON, JSON Lines, Parquet or xlsx")
        try:
            text = io.TextIOWrapper(stream, encoding, LENIENT, newline="")
        except LookupError:
            raise InputError(f"there is no text encoding {encoding!r}") from None
        if not looks_like_json(start):
            lines = iter(lambda: text.readline(4 * MAX_LINE_BYTES), "")
            return _table(*tables.from_lines(lines, self._given))
        if encoding == "utf-8-sig":
            blocks = iter(lambda: text.buffer.read(_BLOCK_BYTES), b"")
        else:
            blocks = iter(lambda: text.read(_BLOCK_BYTES).encode(errors="replace"), b"")
        return _json(blocks, translation)


def _table(header: list[str], chunks: Iterator[Rows]) -> Contents:
    return Contents(header, True, lambda _: chunks)


def _json(blocks: Iterator[bytes], translation: Translation | None) -> Contents:
    head = next(blocks).removeprefix(b"\xef\xbb\xbf")
    translator = translation and translation(guess(first_document(head)))
    found = pieces(head, blocks, messages=translator is not None)
    parts = (translator.lines(*piece) if translator else Lines(*piece, {}) for piece in found)
    first = next((part for part in parts if part.lines), Lines([], [], {}))
    sample = JsonDecoder().rows(first.lines[:_SAMPLED_RECORDS], first.places[:_SAMPLED_RECORDS])
    keys = list(dict.fromkeys(chain.from_iterable(sample.objects)))
    return Contents(keys, False, lambda json: (json.rows(*p) for p in chain([first], parts)))


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were taken from its start put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


def _rewound(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Rewound(head, rest))
