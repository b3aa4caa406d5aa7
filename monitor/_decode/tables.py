"""Finds the header of a table, and cuts what follows into chunks of rows."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from monitor._decode.columns import FieldMap, recognised
from monitor._decode.rows import MAX_LINE_BYTES, TableRows
from monitor._errors import InputError

HEADER_WITHIN = 50
_SEPARATORS = ",;\t|"
_CELLS_PER_CHUNK = 100_000
_LINES_PER_ROW = 1000

csv.field_size_limit(MAX_LINE_BYTES)


def names(row: Sequence[Any]) -> list[str]:
    found = ["" if cell is None else str(cell) for cell in row]
    while found and not found[-1].strip():
        found.pop()
    return found


def find_header(rows: Sequence[Sequence[Any]], given: FieldMap) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like a header, and its position."""
    merits = [(recognised(names(row), given), sum(map(bool, row))) for row in rows]
    best = max(merits, default=(0, 0))
    return best, merits.index(best) if merits else 0


def find_separator(lines: Sequence[str], given: FieldMap) -> str:
    def merit(separator: str) -> tuple[int, int]:
        return find_header([cells_of(line, separator) for line in lines], given)[0]

    return max(_SEPARATORS, key=merit)


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line], separator), [])
    except csv.Error:
        return []


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def from_lines(lines: Iterator[str], given: FieldMap) -> tuple[list[str], Iterator[TableRows]]:
    """The header and the rows of delimited text."""
    first = list(islice(lines, HEADER_WITHIN))
    return from_cells(_numbered(chain(first, lines), find_separator(first, given)), given)


def from_cells(
    rows: Iterator[tuple[int, Sequence[Any]]], given: FieldMap
) -> tuple[list[str], Iterator[TableRows]]:
    """The header and the rest of some numbered rows, which may start with a title."""
    first = list(islice(rows, HEADER_WITHIN))
    if not first:
        raise InputError("it is empty")
    _, at = find_header([row for _, row in first], given)
    header = names(first[at][1])
    return header, _chunks(header, chain(first[at + 1 :], rows))


def _numbered(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row of delimited text, with the number of the line on which it starts.

    A quote that is never closed would swallow the rows after it. Its line becomes a row of one
    cell, which is rejected, and the reading starts again on the next.
    """
    source, start, widths, reread = _Lines(lines), 1, set[int](), 0
    reader = _reader(source, separator)
    while True:
        # Text in which most lines open a quote would otherwise be read over and over.
        source.begin(_LINES_PER_ROW if reread < 10 * (start + _LINES_PER_ROW) else 1)
        try:
            row = next(reader, None)
        except csv.Error:
            row = None
        if not (taken := source.taken):
            return
        if row is None or source.ran_out or (len(taken) > 1 and widths and len(row) not in widths):
            row, reread = [taken[0].rstrip("\r\n")], reread + len(taken) - 1
            source.again.extendleft(reversed(taken[1:]))
            taken, reader = taken[:1], _reader(source, separator)
        else:
            widths.add(len(row))
        yield start, row
        start += len(taken)


class _Lines(Iterator[str]):
    """Notes the lines that one row takes, and lets some be read again."""

    taken: list[str]

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self.again = iter(lines), deque[str]()
        self.begin(1)

    def begin(self, most: int) -> None:
        self._most, self.taken, self.ran_out = most, [], False

    def __next__(self) -> str:
        room = len(self.taken) < self._most
        if room and (line := self.again.popleft() if self.again else next(self._lines, "")):
            self.taken.append(line)
            return line
        self.ran_out = True
        raise StopIteration


def _chunks(header: list[str], rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[TableRows]:
    """Leaves out empty rows, and the header where joined files repeat it."""
    kept = ((place, row) for place, row in rows if row != header and not _is_empty(row))
    while part := list(islice(kept, max(_CELLS_PER_CHUNK // max(len(header), 1), 1))):
        places, cells = zip(*part, strict=True)
        yield TableRows(header, list(cells), places)


def _is_empty(row: Sequence[Any]) -> bool:
    for cell in row:
        if cell is not None and (not isinstance(cell, str) or cell.strip(" \t\x1a")):
            return False
    return True
