"""Reads a POST into a delivery, within the limits."""

import asyncio
import gzip
import io
import re
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.types import Receive

from monitor._daemon.lane import Lane
from monitor._daemon.limits import BODY_BYTES, BODY_LINES, BODY_VALUES
from monitor._decode.columns import recognised
from monitor._decode.json_text import UNREADABLE
from monitor._decode.lines import looks_like_json
from monitor._decode.text import as_text
from monitor._errors import Refusal, quoted
from monitor._sources.base import Delivery, event_key

Headers = Mapping[bytes, bytes]
_SMALL_BYTES = 1 << 12
_TABLE_TYPES = (b"text/csv", b"text/tab-separated-values")


class _Envelope(msgspec.Struct):
    id: str
    source: str
    type: str


async def deliver(lane: Lane, kind: Any, headers: Headers, receive: Receive) -> Any:
    """The worker's answer."""
    if int(headers.get(b"content-length", 0)) > BODY_BYTES:
        raise _too_large("the body")
    parts, size, more = [], 0, True
    lane.requests += 1
    try:
        while more:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal(400, "the client went away")
            parts.append(part := message.get("body", b""))
            size, more = size + len(part), message.get("more_body", False)
            lane.bytes += len(part)
            if size > BODY_BYTES:
                raise _too_large("the body")
            lane.check_room()
        body, parts = b"".join(parts), []
        if b"content-encoding" in headers or body.startswith(b"\x1f\x8b"):
            body = await _inflated(body, headers.get(b"content-encoding", b"gzip").lower(), lane)
            lane.bytes, size = lane.bytes + len(body) - size, len(body)
        if size > BODY_LINES:
            _check_counts(body)
        return await lane.ask(_delivery(body, kind, headers))
    finally:
        lane.requests -= 1
        lane.bytes -= size


async def _inflated(body: bytes, encoding: bytes, lane: Lane) -> bytes:
    if encoding == b"identity":
        return body
    if encoding not in (b"gzip", b"x-gzip"):
        raise Refusal(415, f"the encoding {quoted(encoding.decode('latin-1'))} is not gzip")
    if len(body) < _SMALL_BYTES:
        return _inflate(body)
    async with lane.inflating:  # one at a time, so that the queue's limit holds
        lane.check_room()
        return await asyncio.to_thread(_inflate, body)


def _inflate(body: bytes) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"the body's gzip is damaged or cut short ({error})") from None
    if len(plain) > BODY_BYTES:
        raise _too_large("the decompressed body")
    return plain


def _too_large(what: str) -> Refusal:
    return Refusal(413, f"{what} is over the limit of {BODY_BYTES >> 20} MiB; send it in parts")


def _check_counts(body: bytes) -> None:
    for mark, limit, what in ((b"\n", BODY_LINES, "lines"), (b",", BODY_VALUES, "values")):
        if len(body) > limit and body.count(mark) > limit:
            raise Refusal(413, f"the body is over the limit of {limit:,} {what}; send it in parts")


def _delivery(body: bytes, kind: Any, headers: Headers) -> Delivery:
    media, event = headers.get(b"content-type", b"").lower(), None
    if b"ce-type" in headers:
        pairs = ((name[3:], value) for name, value in headers.items() if name.startswith(b"ce-"))
        event = {name.decode("latin-1"): unquote(value) for name, value in pairs}
    elif media.startswith(b"application/cloudevents+json"):
        try:
            event = msgspec.structs.asdict(msgspec.json.decode(body, type=_Envelope))
        except UNREADABLE:
            raise Refusal(400, "a CloudEvent is a JSON object with id, source and type") from None
    key = headers.get(b"idempotency-key", b"").decode("latin-1") or event_key(event)
    is_table = event is None and (media.startswith(_TABLE_TYPES) or _has_header(body))
    return Delivery(body, is_table, False, kind, event, key and f"{kind} {key}")


def _has_header(body: bytes) -> bool:
    """curl calls every body a form, so a table is also known by a first line with our names."""
    if body[:1] in (b"{", b"["):
        return False
    names = re.split(r"[,;\t]", as_text(body[:_SMALL_BYTES]).partition("\n")[0])
    return not looks_like_json(names[0]) and recognised([n.strip('"') for n in names], {}) > 0
