"""The limits on connections, headers and slow clients, which uvicorn does not have."""

import asyncio
import json
import re
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from monitor._jobs.daemon import limits

_UPGRADE = re.compile(rb"^upgrade(?=:)", re.MULTILINE)


class HttpConnection(HttpToolsProtocol):
    _seconds = 0
    """The time spent in the current phase."""
    _phase = "header"
    _header_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > limits.CONNECTIONS:
            self._refuse(503, f"the server is at its limit of {limits.CONNECTIONS:,} connections")

    def data_received(self, data: bytes) -> None:
        if self._phase == "refused":
            return
        if self._phase != "body" and self._header_bytes + len(data) > limits.HEADER_BYTES:
            room = limits.HEADER_BYTES - self._header_bytes
            self._feed(data[:room])
            if self._phase == "header" and self._header_bytes >= limits.HEADER_BYTES:
                size = f"{limits.HEADER_BYTES >> 10} KiB"
                self._refuse(431, f"the headers are over the limit of {size}")
                return
            data = data[room:]
        if not self.transport.is_closing():
            self._feed(data)

    def _feed(self, data: bytes) -> None:
        if self._phase != "body":
            self._header_bytes += len(data)
            # The parser drops the body of a request that offers another protocol.
            end = data.find(b"\r\n\r\n")
            head = data[: end if end >= 0 else None].lower()
            if b"upgrade:" in head and (offer := _UPGRADE.search(head)):
                data = data[: offer.start()] + b"Ignored" + data[offer.end() :]
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._phase = "header"
        self._seconds = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._phase = "body"
        self._seconds = 0
        self._header_bytes = 0
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._phase = "response"
        self._seconds = 0
        super().on_message_complete()

    def age(self) -> None:
        """Counts a second against the limits. That is far cheaper than a timer for each request."""
        if self._phase == "response" and not self.transport.get_write_buffer_size():
            return
        self._seconds += 1
        limit = limits.HEADER_SECONDS if self._phase == "header" else limits.REQUEST_SECONDS
        if self._phase == "refused" and self._seconds > 1:
            self.transport.abort()
        elif self._seconds > limit:
            if self._phase == "response" or (self._phase == "body" and self.cycle.response_started):
                self.transport.abort()
            else:
                self._refuse(408, f"the {self._phase} took over the limit of {limit} seconds")

    def _refuse(self, status: int, problem: str) -> None:
        """Sends an error. The connection lingers, or a client still sending would miss it."""
        self._phase = "refused"
        self._seconds = 0
        body = json.dumps({"error": problem})
        lines = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
        ]
        if status == 503:
            lines.append("Retry-After: 1")
        self.transport.write("\r\n".join([*lines, "HttpConnection: close", "", body]).encode())


async def age_all(connections: set[Any]) -> None:
    while True:
        await asyncio.sleep(1)
        for connection in list(connections):
            connection.age()
