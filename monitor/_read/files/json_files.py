"""Cuts a JSON file into runs of records, without holding all of it."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from monitor._base.errors import InputError, listed
from monitor._config.stream import NATIVE
from monitor._read.files.json_text import UNREADABLE, Piece, dig, is_json, parse, split_lines
from monitor._read.files.rows import MAX_LINE_BYTES
from monitor._read.files.tables import whole_lines
from monitor._read.formats import guess

_BETWEEN = re.compile(r"[\s,]*", re.ASCII)
_LEAST_RECORDS = 2
_DEEPEST = 6
_OF_A_RECORD = {
    "proba",
    "pred",
    "score",
    "scores",
    "label",
    "labels",
    "annotations",
    "ModerationLabels",
}


def pieces(head: bytes, blocks: Iterator[bytes], messages: bool) -> Iterator[Piece]:
    """Cuts the text into runs of records. With ``messages``, an array on a line is one message."""
    start = head.lstrip()
    whole = chain([head], blocks)
    first_is_whole = is_json(start[: start.find(b"\n") + 1 or None])
    if start.startswith(b"[") and not (messages and first_is_whole):
        return _documents(whole, in_array=not messages)
    if re.match(rb"\{\s*\n", start) or (not first_is_whole and first_document(start)):
        return _documents(whole, in_array=False)
    return _lines(whole)


def first_document(head: bytes) -> Any:
    try:
        return json.JSONDecoder().raw_decode(head.decode(errors="replace").lstrip())[0]
    except UNREADABLE:
        return None


def lists_inside(head: bytes) -> list[str]:
    """The paths to the lists of records in a file that is one object, and is no record itself."""
    try:
        document = parse(head) if head.lstrip().startswith(b"{") else None
    except UNREADABLE:
        return []
    if not isinstance(document, dict) or guess(document, True) != NATIVE:
        return []
    longest_first = sorted(_lists(document, ""), key=lambda pair: -pair[1])
    paths = [path for path, size in longest_first if size >= _LEAST_RECORDS]
    return [] if document.keys() & _OF_A_RECORD else paths[:3]


def _lists(value: Any, path: str) -> Iterator[tuple[str, int]]:
    if isinstance(value, dict) and path.count(".") < _DEEPEST:
        for key, inner in value.items():
            yield from _lists(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        yield path, len(value)


def records_inside(blocks: Iterable[bytes], path: str) -> list[bytes]:
    """The records at a path in each document. All of them are held at once."""
    text = b"".join(blocks).decode(errors="replace")
    lines = []
    at = 0
    while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
        try:
            document, at = json.JSONDecoder().raw_decode(text, at)
        except UNREADABLE as error:
            raise InputError(f"its JSON is damaged or cut short ({error})") from None
        if not isinstance(records := dig(document, path), list):
            lists = listed(x for x, _ in _lists(document, "")) or "none"
            raise InputError(f"there is no list at {path!r}; the lists of objects are {lists}")
        lines += [json.dumps(record).encode() for record in records]
    return lines


def _lines(blocks: Iterator[bytes]) -> Iterator[Piece]:
    line = 1
    for block in whole_lines(blocks):
        lines, places = split_lines(block, line)
        yield lines, places
        line += len(lines) if isinstance(places, range) else block.count(b"\n")


def _documents(blocks: Iterator[bytes], in_array: bool) -> Iterator[Piece]:
    """The items of an array, or documents that span lines, one after another.

    They are only cut apart here, so each byte stands for one character.
    """
    decoder = json.JSONDecoder()
    text = ""
    count = 0
    inside = False
    for block in blocks:
        text = text + block.decode("latin_1")
        items = []
        at = 0
        while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text):
            if in_array and text[at] == "[]"[inside]:
                inside = not inside
                at = at + 1
                continue
            try:
                end = decoder.raw_decode(text, at)[1]
            except (ValueError, RecursionError):
                break
            items.append(text[at:end].encode("latin_1"))
            at = end
        yield items, range(count + 1, count + 1 + len(items))
        text = text[at:]
        count = count + len(items)
        if len(text) > (1 if in_array else 32) * MAX_LINE_BYTES:
            break
    if text or inside:
        raise InputError(f"its JSON is damaged, cut short or too long at record {count + 1}")
