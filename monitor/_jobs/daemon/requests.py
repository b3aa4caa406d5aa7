"""Reads a POST into a delivery, within the limits."""

import asyncio
import gzip
import io
import zlib
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.types import Receive

from monitor._base.errors import Refusal, quoted
from monitor._jobs.daemon.access import Headers
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.daemon.limits import BODY_BYTES, BODY_LINES, BODY_VALUES
from monitor._read.files.json_text import UNREADABLE
from monitor._read.files.opening import GZIP
from monitor._read.formats.bodies import COLUMNAR, Size, table_in
from monitor._read.formats.deliveries import Delivery, event_key

_SMALL_BYTES = 1 << 12
_TABLE_TYPES = (b"text/csv", b"text/tab-separated-values")


class _Envelope(msgspec.Struct):
    id: str
    source: str
    type: str


async def deliver(inbox: Inbox, kind: Any, headers: Headers, receive: Receive) -> Any:
    """Reads a POST within the limits, hands it to the worker, and gives the worker's reply."""
    if int(headers.get(b"content-length", 0)) > BODY_BYTES:
        raise _too_large("the body")
    parts = []
    size = 0
    more = True
    inbox.requests += 1
    try:
        while more:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal(400, "the client went away")
            part = message.get("body", b"")
            parts.append(part)
            size += len(part)
            more = message.get("more_body", False)
            inbox.bytes += len(part)
            if size > BODY_BYTES:
                raise _too_large("the body")
            inbox.check_room()
        body = b"".join(parts)
        parts = []
        if b"content-encoding" in headers or body.startswith(GZIP):
            body = await _inflated(body, headers.get(b"content-encoding", b"gzip").lower(), inbox)
            inbox.bytes += len(body) - size
            size = len(body)
        if kind != "tallies" and body.startswith(COLUMNAR):
            table = await _decoded(body, inbox)
            decoded = table.get_total_buffer_size()
            inbox.bytes += decoded
            size += decoded
            return await inbox.ask(replace(_delivery(body, kind, headers), table=table))
        if size > BODY_LINES:
            _check_counts(body)
        return await inbox.ask(_delivery(body, kind, headers))
    finally:
        inbox.requests -= 1
        inbox.bytes -= size


async def _inflated(body: bytes, encoding: bytes, inbox: Inbox) -> bytes:
    if encoding == b"identity":
        return body
    if encoding not in (b"gzip", b"x-gzip"):
        raise Refusal(415, f"the encoding {quoted(encoding.decode('latin-1'))} is not gzip")
    if len(body) < _SMALL_BYTES:
        return _inflate(body)
    async with inbox.inflating:  # one at a time, so that the queue's limit holds
        inbox.check_room()
        return await asyncio.to_thread(_inflate, body)


async def _decoded(body: bytes, inbox: Inbox) -> Any:
    async with inbox.inflating:
        inbox.check_room()
        return await asyncio.to_thread(table_in, body, Size(BODY_BYTES, BODY_LINES, BODY_VALUES))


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
    media = headers.get(b"content-type", b"").lower()
    event = None
    if b"ce-type" in headers:
        pairs = ((name[3:], value) for name, value in headers.items() if name.startswith(b"ce-"))
        event = {name.decode("latin-1"): unquote(value) for name, value in pairs}
    elif media.startswith(b"application/cloudevents-batch") and body.strip(b"[] \r\n") == b"":
        body = b""
        event = {"specversion": "1.0"}
    elif media.startswith(b"application/cloudevents+json"):
        try:
            msgspec.json.decode(body, type=_Envelope)
        except UNREADABLE:
            raise Refusal(400, "a CloudEvent is a JSON object with id, source and type") from None
    key = headers.get(b"idempotency-key", b"").decode("latin-1") or event_key(event, body)
    is_table = False if event else media.startswith(_TABLE_TYPES) or None
    return Delivery(body, is_table, False, kind, event, key and f"{kind} {key}")
