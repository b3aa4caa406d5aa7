"""Times and durations, which are whole microseconds throughout."""

import re
import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(ms|[wdhms])\s*")


class Clock:
    """Tells this machine's time. Whatever needs the time is given one, so a test can swap it."""

    def now(self) -> int:
        return time.time_ns() // 1000

    def elapsed(self) -> float:
        """Seconds since some moment. It never goes back."""
        return time.monotonic()


SYSTEM = Clock()


def rfc3339(moment: int) -> str:
    """A moment as JSON and logs give it.

    >>> rfc3339(90 * SECOND)
    '1970-01-01T00:01:30Z'
    """
    return (EPOCH + timedelta(microseconds=moment)).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> int | None:
    """The length that a text such as ``1h30m`` gives, or None.

    >>> parse_duration("1h30m") // MINUTE, parse_duration("soon")
    (90, None)
    """
    text = text.strip()
    if not text or _PART.sub("", text):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)))


def format_duration(length: int) -> str:
    """A length as a config would write it.

    >>> format_duration(90 * MINUTE)
    '1h30m'
    """
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        whole, length = divmod(length, _UNITS[unit])
        if whole:
            parts.append(f"{whole}{unit}")
    return "".join(parts) or "0s"


def utc(moment: int) -> str:
    """A moment as people read it."""
    return f"{EPOCH + timedelta(microseconds=moment):%Y-%m-%d %H:%M:%S} UTC"
