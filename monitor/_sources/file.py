"""A file that a logger keeps appending to."""

import os
from logging import WARNING
from typing import IO

from monitor._config.sources import FileSource
from monitor._decode.columns import FieldMap
from monitor._logs import log
from monitor._sources.base import Delivery, Source
from monitor._sources.framing import Framer

_BLOCK_BYTES = 1 << 19


class FollowedFile(Source):
    def __init__(self, stream: str, config: FileSource, fields: FieldMap) -> None:
        self._stream, self._config, self._framer = stream, config, Framer(fields)
        self._file: IO[bytes] | None = None

    def poll(self) -> list[Delivery]:
        if self._file is None:
            try:
                self._file = self._config.path.open("rb")
            except OSError as error:
                if self.connected:
                    log(WARNING, "source_down", f"waiting for {error}", stream=self._stream)
                self.connected = False
                return []
            self.connected = True
            if self._config.start == "end":
                self._framer.feed(self._file.readline())
                self._file.seek(0, os.SEEK_END)
        return self._framer.feed(self._file.read(_BLOCK_BYTES))

    def close(self) -> None:
        if self._file:
            self._file.close()
