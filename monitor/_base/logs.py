"""Logs to standard error: sentences on a terminal, and JSON lines anywhere else."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from monitor._base.clock import SECOND, rfc3339

_logger = logging.getLogger("monitor")


def log(level: int, event: str, message: str, **fields: Any) -> None:
    """Logs an event with its fields. A question's lines become one."""
    message = message.replace("\n  ", "  |  ")
    _logger.log(level, "%s", message, extra={"fields": {"event": event, **fields}})


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Give a list to which each warning is added as it is logged."""
    messages: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            messages.append(record.getMessage())
        return True

    _logger.addFilter(note)
    try:
        yield messages
    finally:
        _logger.removeFilter(note)


def printable(text: str) -> str:
    """Text that cannot forge a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": rfc3339(round(record.created * SECOND)),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {"event": record.name}),
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class _Text(logging.Formatter):
    def __init__(self, timed: bool) -> None:
        super().__init__()
        self._timed = timed

    def format(self, record: logging.LogRecord) -> str:
        stream = getattr(record, "fields", {}).get("stream")
        parts = [f"{record.levelname.lower()}:", printable(record.getMessage())]
        if self._timed:
            time = self.formatTime(record, "%H:%M:%S")
            parts.insert(0, f"{time} [{stream}]" if stream else time)
        trace = "\n" + self.formatException(record.exc_info) if record.exc_info else ""
        return " ".join(parts) + trace


class _Once(logging.Filter):
    """Lets each warning through once. A command may check the same thing in several steps."""

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message not in self._given
        if record.levelno == logging.WARNING:
            self._given.add(message)
        return is_new


def configure(style: str) -> None:
    """Sets up logging in a config's ``log_format``, or "plain" for a command that runs and ends."""
    if style == "auto":
        style = "text" if sys.stderr.isatty() else "json"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if style == "json" else _Text(timed=style == "text"))
    if style == "plain":
        handler.addFilter(_Once())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(logging.INFO)
