"""Cuts a JSON file into runs of records, without holding all of it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from monitor._decode.files.json_text import UNREADABLE, Piece, is_json, split_lines
from monitor._decode.files.rows import MAX_LINE_BYTES
from monitor._decode.files.tables import whole_lines
from monitor._errors import InputError

_BETWEEN = re.compile(r"[\s,]*", re.ASCII)


def pieces(head: bytes, blocks: Iterator[bytes], messages: bool) -> Iterator[Piece]:
    """With ``messages``, an array on a line is one message rather than a list of records."""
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
        while (found := _BETWEEN.match(text, at)) and (at := found.end()) < len(text):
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
