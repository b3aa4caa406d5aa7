"""Cuts a flow of bytes at the ends of lines."""

import re

from monitor._decode.rows import MAX_LINE_BYTES

_JSON_START = re.compile(r"\s*(\{|\[\s*([\[\]{]|$))|.*\n\s*\{\s*\"[^\n]*\}\s*\n", re.DOTALL)


def looks_like_json(start: str) -> bool:
    """Whether text begins as JSON, or has a line of it after a damaged first one."""
    return _JSON_START.match(start[:4096]) is not None


class LineCutter:
    """Holds back an unfinished line, but never much more than the longest that is allowed."""

    def __init__(self) -> None:
        self.held = b""
        self.unread = 0
        """Bytes that were fed and have not come out yet."""

    def feed(self, data: bytes) -> bytes:
        """The lines that ``data`` completes."""
        end = data.rfind(b"\n") + 1
        if not end:
            self.unread += len(data)
            self.held = (self.held + data)[: MAX_LINE_BYTES + 1]
            return b""
        whole, self.held = self.held + data[:end], data[end:]
        self.unread = len(self.held)
        return whole

    def put_back(self, lines: bytes) -> None:
        self.held, self.unread = lines + self.held, len(lines) + self.unread

    def rest(self) -> bytes:
        """The last line, where the input ends without finishing it."""
        held, self.held, self.unread = self.held, b"", 0
        return held
