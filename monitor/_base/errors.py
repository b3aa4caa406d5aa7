"""The exceptions that users are meant to see, and help with wording them."""

import difflib
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

MODEL_UNKNOWN = 424
"""The status for tallies whose model the stream does not have. They may be sent again."""
_QUOTED_CHARACTERS = 80
_LISTED_NAMES = 12
_CONFIG_KEYS = {"--field": "fields"} | {
    f"--{key.replace('_', '-')}": key
    for key in (
        *("scores", "time_format", "decimal", "thousands", "records_at", "answer"),
        *("missing_score", "missing_label", "model_version"),
    )
}
_PASSWORD = re.compile(r"(://?[^:/@\s]{0,200}:).{1,500}(?=@)|(password=)[^&\s]+", re.IGNORECASE)


class InputError(ValueError):
    """A mistake in a file, a setting or an argument. The message names the cause and the fix."""

    file: str | None = None
    """The file that could not be read, where a look at it may help."""


class Proposal(NamedTuple):
    when: str
    options: tuple[str, ...]
    """The words to add to the command line."""

    def __str__(self) -> str:
        return f"If {self.when}, give {shlex.join(self.options)}"


class Question(InputError):
    """An input has several readings. Each proposal is on a line of its own, which it ends."""

    def __init__(self, problem: str, *proposals: Proposal, also: str = "") -> None:
        options = (x for proposal in proposals for x in proposal.options if x in _CONFIG_KEYS)
        if keys := dict.fromkeys(f"`{_CONFIG_KEYS[option]}`" for option in options):
            also = f"{also} In a config or in Python, that is {' and '.join(keys)}.".strip()
        super().__init__("\n  ".join(filter(None, [problem, *map(str, proposals), also])))
        self.proposals = proposals


class SeveralLabels(Question):
    """A reference is a multi-label classifier's."""


class Busy(InputError):
    """Another process has the state."""


class Unreachable(InputError):
    """A database or a broker cannot be used just now."""


class SettingError(InputError):
    """A setting that does not suit the stream's model."""

    def __init__(self, keys: list[str], problem: str) -> None:
        super().__init__(problem)
        self.keys = keys


class Refusal(Exception):
    """A request that is turned down whole, with its HTTP status."""

    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


def without_passwords(text: str) -> str:
    """The text with the passwords in its URIs blanked.

    >>> without_passwords("postgresql://me:p@ss@db/x?password=pass&a=1")
    'postgresql://me:***@db/x?password=***&a=1'
    """
    return _PASSWORD.sub(r"\1\2***", text) if "@" in text or "=" in text else text


def quoted(value: object) -> str:
    """A user's value for a message: short, on one line, with control characters escaped."""
    try:
        text = without_passwords(repr(value)[:1000])
    except (RecursionError, ValueError):
        text = f"a huge {type(value).__name__}"
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[: _QUOTED_CHARACTERS - 3]}..."


def listed(names: Iterable[object]) -> str:
    shown = list(names)
    more = f" and {len(shown) - _LISTED_NAMES} more" if len(shown) > _LISTED_NAMES else ""
    return ", ".join(map(quoted, shown[:_LISTED_NAMES])) + more


def suggestion(wrong: object, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or else with all of them."""
    names = list(known)
    near = difflib.get_close_matches(str(wrong), names, 1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from {listed(names)}."


def counted(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"
