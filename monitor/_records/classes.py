"""Class names, and the many ways in which files spell them."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Ints

ABSENT = -1
UNKNOWN = -2

_PADDING = " \t\xa0"
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")
_GAPS = re.compile(r"[\s_]+")
_TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}
_REMEMBERED_SPELLINGS = 4096
_REMEMBERED_LENGTH = 256


def spelling(value: object) -> str:
    """The name that a value stands for.

    >>> [spelling(v) for v in (1, 1.0, "1.0", True, "TRUE", " spam ")]
    ['1', '1', '1', 'true', 'true', 'spam']
    """
    text = str(value).strip(_PADDING)
    if text.lower() in ("true", "false"):
        return text.lower()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text if text.isascii() else normalize("NFC", text.encode(errors="replace").decode())


def folded(value: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return _GAPS.sub(" ", spelling(value).casefold()).strip()


def is_blank(value: object) -> bool:
    """Whether a value says nothing: a missing key, null, NaN or an empty cell."""
    if isinstance(value, str):
        return not value.strip(_PADDING)
    return value is UNSET or value is None or value != value


class ClassIndex(dict[Any, int]):
    """Maps any spelling of a class to its position, or to ABSENT or UNKNOWN."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__((name, i) for i, name in enumerate(names))
        self._exact = dict(self)
        self._loose: dict[str, int] = {}
        for i, name in enumerate(names):
            self._loose[folded(name)] = UNKNOWN if folded(name) in self._loose else i
        if len(names) == 2 and set(self._loose) in ({"0", "1"}, {"false", "true"}):
            self._loose |= {_TWINS[name]: i for name, i in self._loose.items()}

    def __missing__(self, value: Any) -> int:
        if is_blank(value):
            found = ABSENT
        else:
            found = self._exact.get(spelling(value), self._loose.get(folded(value), UNKNOWN))
        if len(self) < _REMEMBERED_SPELLINGS and len(str(value)) < _REMEMBERED_LENGTH:
            self[value] = found
        return found

    def find(self, value: Any) -> int:
        if isinstance(value, list | dict | tuple):
            return UNKNOWN
        if isinstance(value, bool):  # as a key, True is the same as 1
            return self[spelling(value)]
        return self[value]

    def find_all(self, values: Sequence[Any]) -> Ints:
        plain = not {list, dict, tuple, bool}.intersection(map(type, values))
        find = self.__getitem__ if plain else self.find
        return np.fromiter(map(find, values), np.int64, len(values))
