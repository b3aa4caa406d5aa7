"""Standard input."""

import os
import select
from collections.abc import Iterator
from logging import INFO

from monitor._base.logs import log
from monitor._data.schema import FieldMap
from monitor._read.formats.deliveries import Delivery
from monitor._sources.base import Source
from monitor._sources.framing import Framer

_BLOCK_BYTES = 1 << 19


class StandardInput(Source):
    def __init__(self, stream: str, fields: FieldMap) -> None:
        self._stream = stream
        self._framer = Framer(fields)

    def poll(self) -> list[Delivery]:
        data = b""
        while self.connected and len(data) < _BLOCK_BYTES and select.select([0], [], [], 0)[0]:
            block = os.read(0, _BLOCK_BYTES)
            data += block
            if not block:
                self.connected = False
                message = "standard input has ended; the last estimates are still served"
                log(INFO, "source_ended", message, stream=self._stream)
                return self._framer.feed(data) + self._framer.finish()
        return self._framer.feed(data) if data else []

    def drain(self) -> Iterator[list[Delivery]]:
        while block := os.read(0, _BLOCK_BYTES):
            yield self._framer.feed(block)
        yield self._framer.finish()
