"""Tells delimited text from JSON, finds a table's header, and cuts its rows into chunks."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from logging import WARNING
from typing import Any, NamedTuple

from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._data.names import NO_VALUE, folded
from monitor._data.schema import FieldMap
from monitor._read.fields.columns import recognised
from monitor._read.files.plain_blocks import LEAST_PLAIN_BYTES, PlainBlock, TextRows
from monitor._read.files.rows import MAX_LINE_BYTES, Rows, TableRows

# It starts as JSON, or has a line of it after a damaged first one.
_JSON_START = re.compile(rb"\s*(\{|\[\s*([\[\]{]|$))|.*\n\s*\{\s*\"[^\n]*\}\s*\n", re.DOTALL)


class LineCutter:
    """Holds back an unfinished line, but never much more than the longest that is allowed."""

    def __init__(self) -> None:
        self.held = b""
        self.unread = 0
        """Bytes that were fed and have not come out yet."""

    def feed(self, data: bytes) -> bytes:
        """The lines that ``data`` completes."""
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if not end:
            self.unread += len(data)
            self.held = (self.held + data)[: MAX_LINE_BYTES + 1]
            return b""
        whole = self.held + memoryview(data)[:end]
        self.held = data[end:]
        self.unread = len(self.held)
        return whole

    def put_back(self, lines: bytes) -> None:
        self.held = lines + self.held
        self.unread = len(lines) + self.unread

    def rest(self) -> bytes:
        """The last line, where the input ends without finishing it."""
        held = self.held
        self.held = b""
        self.unread = 0
        return held


HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_CELLS_PER_CHUNK = 100_000
_LINES_PER_ROW = 1000
_FRACTION = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?")
_SPACED_NUMBERS = re.compile(r" *(\w+ +)?-?\d+\.\d+(e[-+]?\d+)?( +-?\d[\d.]*(e[-+]?\d+)?)+\s*")
"""As numpy's savetxt writes them."""
UNNAMED = "column"
"""A table without a header has the columns column1, column2 and so on."""

csv.field_size_limit(MAX_LINE_BYTES)


def _names(row: Sequence[Any]) -> list[str]:
    names = ["" if cell is None else str(cell) for cell in row]
    while names and not names[-1].strip():
        names.pop()
    return names


def find_header(rows: Sequence[Sequence[Any]], given: FieldMap) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like a header, and its position."""
    merits = [(recognised(_names(row), given), sum(map(bool, row))) for row in rows]
    best = max(merits, default=(0, 0))
    return best, merits.index(best) if merits else 0


class Header(NamedTuple):
    separator: str
    line: int
    """Its position among the first lines."""
    is_known: bool
    """Whether it has any name that we look for."""


def detect(head: bytes, given: FieldMap) -> Header | None:
    """The header of the table that starts with these whole lines, or None if they are JSON."""
    if _JSON_START.match(head[:4096]):
        return None
    text = b"".join(head.splitlines(keepends=True)[:HEADER_WITHIN]).decode(errors="replace")
    lines = list(io.StringIO(text, newline=""))
    is_spaced = 2 * sum(map(bool, map(_SPACED_NUMBERS.fullmatch, lines))) > len(lines)
    separators = " " if is_spaced else _SEPARATORS
    headers = {s: find_header([_cells_of(line, s) for line in lines], given) for s in separators}
    separator = max(headers, key=lambda s: headers[s][0])
    (known, _), line = headers[separator]
    return Header(separator, line, known > 0)


def _cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line], separator), [])
    except csv.Error:
        return []


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def from_text(
    blocks: Iterable[bytes], header: Header, given: FieldMap
) -> tuple[list[str], Iterator[Rows]]:
    """The header's names and the rows, from blocks of whole lines."""
    return from_cells(_numbered(_with_short_first(iter(blocks)), header.separator), given)


def _with_short_first(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Split the lines in which the header is looked for from the rest."""
    first = next(blocks, b"")
    head = re.match(rb"(?:[^\n]*\n){%d}" % (2 * HEADER_WITHIN), first)
    is_split = head and len(first) > LEAST_PLAIN_BYTES and b"\0" not in head[0]
    yield from (head[0], first[head.end() :]) if head and is_split else (first,)
    yield from blocks


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    cutter = LineCutter()
    yield from filter(None, map(cutter.feed, blocks))
    yield cutter.rest()


def from_cells(
    rows: Iterator[tuple[int, Sequence[Any]]], given: FieldMap
) -> tuple[list[str], Iterator[Rows]]:
    """The header and the rest of some numbered rows, which may start with a title."""
    first = list(islice(rows, HEADER_WITHIN))
    if not first:
        raise InputError("it is empty")
    (known, _), at = find_header([row for _, row in first], given)
    header = _names(first[at][1])
    header = header[1:] if header[:1] == ["#"] and len(header) > len(first[-1][1]) else header
    body = [row for _, row in first[at + 1 :] if row]
    if not known and any(_FRACTION.fullmatch(name.strip()) for name in header):
        header = [f"{UNNAMED}{i + 1}" for i in range(len(header))]
        at = at - 1
    elif _has_row_names(body, len(header)):
        header = ["", *header]
    return header, _chunks(header, chain(first[at + 1 :], rows))


def _has_row_names(rows: list[Sequence[Any]], width: int) -> bool:
    """Whether each row starts with a name that has no heading, as R writes them."""
    if len(rows) < 3 or any(len(row) != width + 1 or not row[-1] for row in rows):
        return False
    # A decimal comma that split a cell leaves a column of 0.
    is_split = any({str(cell) for cell in column} == {"0"} for column in zip(*rows, strict=True))
    return len({row[0] for row in rows}) == len(rows) and not is_split


def _folded_name(name: Any) -> str:
    return str(name).strip().casefold()


def _later_header(
    row: Sequence[Any], names: Mapping[str, str], before: Sequence[Any] = ()
) -> list[str] | None:
    """The names in a row that is a header again, or None.

    It has no scores, and most of its cells name the table's columns. After a row with scores, one
    such cell is enough if the row is all words.
    """
    cells = _names(row)
    if len(cells) > len(names) > 1:  # an export that lacks its last line end may run into the next
        glued, *rest = cells[-len(names) :]
        first = [name for plain, name in names.items() if _folded_name(glued).endswith(plain)]
        if first and all(_folded_name(cell) in names for cell in rest):
            return [max(first, key=len), *(names[_folded_name(cell)] for cell in rest)]
    known = sum(_folded_name(cell) in names for cell in cells)
    is_all_words = all(cell[:1].isalpha() and folded(cell) not in NO_VALUE for cell in cells)
    stands_out = (
        known
        and len(cells) >= len(before)
        and is_all_words
        and any(map(_FRACTION.fullmatch, _names(before)))
    )
    if not (stands_out or 2 * known > len(cells)) or any(map(_FRACTION.fullmatch, cells)):
        return None
    are_distinct = len(set(cells)) == len(cells)
    return [names.get(_folded_name(cell), cell) for cell in cells] if are_distinct else None


def last_header(header: bytes, lines: bytes, given: FieldMap) -> bytes:
    """The header that holds after these lines."""
    if not (detected := detect(header, given)):
        return header
    names = {_folded_name(name): name for name in _cells_of(header.decode(), detected.separator)}
    mark = max(names.values(), key=len).encode()
    if mark not in lines:
        return header
    for line in reversed([x for x in lines.splitlines(keepends=True) if mark in x]):
        if _later_header(_cells_of(line.decode(errors="replace"), detected.separator), names):
            return line
    return header


def _numbered(blocks: Iterator[bytes], separator: str) -> Iterator[tuple[int, Any]]:
    """Each row of delimited text, with the number of the line on which it starts. After the
    first rows, a ``PlainBlock`` may stand for many.

    A quote that is never closed would swallow the rows after it. Its line becomes a row of one
    cell, which is rejected, and the reading starts again on the next.
    """
    source = _Lookback(blocks)
    start = 1
    count = 0
    row: Any = ()
    widths = set[int]()
    reread = 0
    reader = _reader(source, separator)
    while True:
        while count > HEADER_WITHIN and row and (block := source.next_block()):
            if not (plain := PlainBlock.of(block, separator, len(row), start)):
                source.open(block)
                break
            yield start, plain
            start += len(plain.places)
        count += 1
        # Text in which most lines open a quote would otherwise be read over and over.
        source.begin(_LINES_PER_ROW if reread < 10 * (start + _LINES_PER_ROW) else 1)
        try:
            row = next(reader, None)
        except csv.Error:
            row = None
        if not (taken := source.taken):
            return
        if row is None or source.ran_out or (len(taken) > 1 and widths and len(row) not in widths):
            row = [taken[0].rstrip("\r\n")]
            reread = reread + len(taken) - 1
            source.again.extendleft(reversed(taken[1:]))
            taken = taken[:1]
            reader = _reader(source, separator)
        else:
            widths.add(len(row))
        yield start, row
        start += len(taken)


class _Lookback(Iterator[str]):
    """Notes the lines that one row takes, and lets some be read again."""

    taken: list[str]

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self.again = deque[str]()
        """The lines that come next."""
        self.begin(1)

    def next_block(self) -> bytes | None:
        """Take the next, if no line of the last is left."""
        return None if self.again else next(filter(None, self._blocks), None)

    def open(self, block: bytes) -> None:
        self.again.extend(io.StringIO(block.decode(errors="replace"), newline=""))

    def begin(self, most: int) -> None:
        self._most = most
        self.taken = []
        self.ran_out = False

    def __next__(self) -> str:
        if len(self.taken) < self._most:
            while block := self.next_block():
                self.open(block)
            if self.again:
                self.taken.append(line := self.again.popleft())
                return line
        self.ran_out = True
        raise StopIteration


def _chunks(header: list[str], rows: Iterable[tuple[int, Any]]) -> Iterator[Rows]:
    """Leaves out empty rows, and follows each header where files have been joined."""
    names = {_folded_name(name): name for name in header if name.strip()}
    marks = {form for x in names.values() for form in (x, x.lower(), x.upper(), x.title())}
    filled = (pair for pair in rows if isinstance(pair[1], PlainBlock) or not _is_empty(pair[1]))
    kept = _of_one_column(rows) if len(header) == 1 else filled
    for part in _parts(kept, max(_CELLS_PER_CHUNK // max(len(header), 1), 1)):
        if isinstance(part, PlainBlock):
            if len(part.columns) == len(header) and not part.has_any(marks):
                yield TextRows(header, part)
                continue
            part = list(part.rows())
        places, cells = zip(*part, strict=True)
        suspects = (i for i, row in enumerate(cells) if not marks.isdisjoint(row))
        start = 0
        tried = ((i, _later_header(cells[i], names, cells[i - 1])) for i in suspects)
        for end, following in [(i, later) for i, later in tried if later]:
            is_glued = len(_names(cells[end])) > len(following)  # to a row, which is rejected
            stop = end + 1 if is_glued else end
            if stop > start:
                yield TableRows(header, list(cells[start:stop]), places[start:stop])
            start = end + 1
            header = following
        if start < len(cells):
            yield TableRows(header, list(cells[start:]), places[start:])


def _parts(rows: Iterable[tuple[int, Any]], size: int) -> Iterator[Any]:
    """Each plain block, and lists of up to that many of the other rows."""
    for is_plain, group in groupby(rows, lambda pair: isinstance(pair[1], PlainBlock)):
        if is_plain:
            yield from (block for _, block in group)
        else:
            while part := list(islice(group, size)):
                yield part


def _of_one_column(rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Keeps an empty cell as a record without its value, and warns of blank lines between."""
    blank = 0
    between = 0
    for place, row in rows:
        if isinstance(row, PlainBlock) or list(row) == [""] or not _is_empty(row):
            between = blank
            yield place, row
        else:
            blank += 1
    if between:
        message = (
            f"skipped {between:,} blank lines in a table of one column. If they are records "
            'without a value, the shares are only of the others; write those as "".'
        )
        log(WARNING, "blank_lines", message)


def _is_empty(row: Sequence[Any]) -> bool:
    for cell in row:
        if cell is not None and (not isinstance(cell, str) or cell.strip(" \t\x1a")):
            return False
    return True
