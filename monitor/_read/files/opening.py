"""Opens a file of records, whatever its format. The content decides that, not the name."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from monitor._base.errors import InputError, without_passwords
from monitor._base.text import Recoder
from monitor._data.schema import FieldMap
from monitor._read import questions
from monitor._read.files import tables
from monitor._read.files.columnar import from_parquet, from_workbook
from monitor._read.files.json_files import first_document, lists_inside, pieces, records_inside
from monitor._read.files.json_rows import JsonDecoder, JsonRows
from monitor._read.files.rows import Rows
from monitor._read.formats import guess
from monitor._read.formats.translate import Translator

_BLOCK_BYTES = 1 << 21
_SAMPLED_RECORDS = 200
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Translation = Callable[[str], Translator | None]
"""Takes the format that a file seems to have, and gives the translator to use, if any."""


@dataclass(frozen=True)
class Contents:
    keys: list[str]
    """A table's header, or the keys of the first JSON records."""
    is_table: bool
    chunks: Iterator[Rows]

    def keyed(self, recognise: bool, at_once: int = sys.maxsize) -> Iterator[Rows]:
        """The chunks, each with its keys. JSON gets them only if we are to ``recognise`` them."""
        for rows in (part for chunk in self.chunks for part in chunk.parts(at_once)):
            rows.keys = rows.keys or (tuple(self.keys) if self.is_table or recognise else ())
            yield rows


class Input(ABC):
    """Records that can be opened more than once, unless they come from a pipe."""

    name: str
    is_pipe = False

    @property
    def complete_until(self) -> int | None:
        """A time before which it has had all the records, if it knows of one."""
        return None

    def keep(self) -> None:  # noqa: B027
        """Makes it possible to open a pipe again."""

    @abstractmethod
    def open(self, translation: Translation | None = None) -> AbstractContextManager[Contents]:
        """Opens it for one pass. Errors raised inside the block get the input's name."""


class RecordFile(Input):
    def __init__(
        self, path: Path, given: FieldMap, encoding: str | None, records_at: str | None
    ) -> None:
        """The path ``-`` is standard input."""
        self.path = path
        self._given = given
        self._encoding = encoding
        self._records_at = records_at
        self.name = "standard input" if str(path) == "-" else without_passwords(str(path))
        self.is_pipe = str(path) == "-" or not path.is_file()
        self._copy: tempfile.TemporaryDirectory[str] | None = None

    def keep(self) -> None:
        if self.is_pipe:
            with self._explained(), ExitStack() as stack:
                source = self._open_raw(stack)
                self._copy = tempfile.TemporaryDirectory()
                weakref.finalize(self, self._copy.cleanup)
                with Path(self._copy.name, "input").open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                self.is_pipe = False

    @contextmanager
    def open(self, translation: Translation | None = None) -> Iterator[Contents]:
        with self._explained(), ExitStack() as stack:
            stream = raw = self._open_raw(stack)
            head = stream.read(_BLOCK_BYTES)
            if head.startswith(GZIP):
                stream = stack.enter_context(gzip.open(_rewound(head, stream)))  # type: ignore[arg-type]
                head = stream.read(_BLOCK_BYTES)
            if not head.startswith((PARQUET, *_WORKBOOKS)):
                contents = self._text(_rewound(head, stream), translation)
            else:
                if stream is not raw or self.is_pipe:  # their index is at the end
                    raw = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(_rewound(head, stream), raw)
                raw.seek(0)
                parquet = head.startswith(PARQUET)
                keys, chunks = from_parquet(raw) if parquet else from_workbook(raw, self._given)
                contents = Contents(keys, True, chunks)
            shown = stack.enter_context(closing(_tracked(contents.chunks, raw, self.path.name)))
            yield replace(contents, chunks=shown)

    def _open_raw(self, stack: ExitStack) -> IO[bytes]:
        if self._copy is not None:
            return stack.enter_context(Path(self._copy.name, "input").open("rb"))
        if str(self.path) == "-":
            return sys.stdin.buffer
        return stack.enter_context(self.path.open("rb"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not str(error).startswith(self.name):
                error.args = (f"{self.name}: {error}",)
                error.file = None if self.is_pipe or self._copy else self.name
            raise
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} is damaged or cut short ({error})") from None
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}") from None

    def _text(self, stream: IO[bytes], translation: Translation | None) -> Contents:
        blocks = map(Recoder(self._encoding), iter(partial(_block_of, stream), b""))
        head = next(blocks, b"")
        if not head.strip() and len(head) < _BLOCK_BYTES - 3:
            raise InputError("it is empty")
        if head[:512].count(0) > 2:
            raise InputError(
                "it is not CSV, TSV, JSON, JSON Lines, Parquet or xlsx. If it is UTF-16 without a "
                "byte-order mark, give --encoding utf-16-le or --encoding utf-16-be"
            )
        if (header := tables.detect(head, self._given)) is None:
            return json_contents(head, blocks, translation, self._records_at)
        lines = tables.whole_lines(chain([head], blocks))
        keys, chunks = tables.from_text(lines, header, self._given)
        return Contents(keys, True, chunks)


def _block_of(stream: IO[bytes]) -> bytes:
    """It reads on a little where the first character that is not ASCII may have been cut."""
    block = stream.read(_BLOCK_BYTES)
    return block if block[-1:].isascii() else block + stream.read(1024)


def json_contents(
    head: bytes, blocks: Iterator[bytes], translation: Translation | None, records_at: str | None
) -> Contents:
    if records_at:
        head = b"\n".join(records_inside(chain([head], blocks), records_at)) + b"\n"
        blocks = iter(())
    elif paths := lists_inside(head):
        raise questions.which_list(paths)
    translator = translation and translation(
        guess(first_document(head), not re.search(rb"\]\s*\[", head))
    )
    texts = pieces(head, blocks, messages=translator is not None)
    parts = (translator.rows(*piece) if translator else JsonRows(*piece) for piece in texts)
    first = next((part for part in parts if part.lines), JsonRows([], []))
    sample = JsonRows(first.lines[:_SAMPLED_RECORDS], first.places[:_SAMPLED_RECORDS])
    sample.parse(JsonDecoder())
    keys = list(dict.fromkeys(chain.from_iterable(sample.objects)))
    return Contents(keys, False, chain([first], parts))


def rows_again(inputs: Iterable[Input], translation: Translation | None = None) -> Iterator[Rows]:
    """The rows of those inputs that can be read once more."""
    for source in inputs:
        if not source.is_pipe:
            with source.open(translation) as contents:
                yield from contents.chunks


def _tracked(chunks: Iterator[Rows], file: IO[bytes], name: str) -> Generator[Rows, None, None]:
    """Gives the chunks, and shows a progress bar if there is a terminal."""
    if not (sys.stderr.isatty() and file.seekable()):
        yield from chunks
        return
    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(f"Reading {name}"), total=os.fstat(file.fileno()).st_size)
        for chunk in chunks:
            yield chunk
            bar.update(task, completed=file.tell())


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were taken from its start put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]


def _rewound(head: bytes, rest: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Rewound(head, rest))
