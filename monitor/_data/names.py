"""How classes, ids and segments may be spelt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Array, Ints
from monitor._base.errors import InputError, listed

ABSENT = -1
UNKNOWN = -2
DECLINED = -3
NO_ANSWER = "__no_answer__"
"""The prediction of a language model that named no class. Its position is DECLINED."""
UNREAD = "__unread__"
"""The key under which a translated reply keeps an answer that named no class."""
_PADDING = " \t\xa0"
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]000")
NO_VALUE = frozenset({"na", "n/a", "#n/a", "nan", "null", "<na>", "?"})
"""These say nothing, unless they are declared as classes."""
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


def identifier(value: object) -> str:
    """An id or a segment. As a class, 10,000 could only be 10, but here it may be another."""
    text = str(value).strip(_PADDING)
    return text if isinstance(value, str) and _THOUSANDS.fullmatch(text) else spelling(value)


def folded(value: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return _GAPS.sub(" ", spelling(value).casefold()).strip()


def is_blank(value: object) -> bool:
    """Whether a value says nothing: a missing key, null, NaN or an empty cell."""
    if isinstance(value, str):
        return not value.strip(_PADDING)
    return value is UNSET or value is None or value != value


def spelt(ids: Array) -> list[str | None]:
    """17, "17" and 17.0 are one id. A record without one has None."""
    values = ids.tolist()
    if (kinds := set(map(type, values))) == {int}:
        return list(map(str, values))
    if kinds == {str} and all(values) and (text := "\n".join(values).lower()).isascii():
        # This is twenty times as fast, and twice that for looking for one character first.
        marks = ((" ", " "), ("\t", "\t"), (".", ".0"), (",", ",0"), ("u", "true"), ("l", "false"))
        if not any(character in text and mark in text for character, mark in marks):
            return values
    return [None if is_blank(value) else identifier(value) for value in values]


class ClassIndex(dict[Any, int]):
    """Maps any spelling of a class to its position, or to ABSENT or UNKNOWN."""

    def __init__(self, names: Sequence[str], aliases: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__((name, i) for i, name in enumerate(names))
        self._exact = dict(self) | {NO_ANSWER: DECLINED}
        self._loose: dict[str, int] = {}
        for i, name in enumerate(names):
            self._loose[folded(name)] = UNKNOWN if folded(name) in self._loose else i
        if len(names) == 2 and set(self._loose) in ({"0", "1"}, {"false", "true"}):
            self._loose |= {_TWINS[name]: i for name, i in self._loose.items()}
        self._loose |= {folded(other): self._exact[name] for other, name in aliases}

    @property
    def spellings(self) -> Mapping[str, int]:
        """Every name and alias, folded."""
        return self._loose

    def __missing__(self, value: Any) -> int:
        position = ABSENT if is_blank(value) else self._position_of(value)
        if len(self) < _REMEMBERED_SPELLINGS and len(str(value)) < _REMEMBERED_LENGTH:
            self[value] = position
        return position

    def _position_of(self, value: Any) -> int:
        loose = folded(value)
        position = self._exact.get(spelling(value), self._loose.get(loose, UNKNOWN))
        if position != UNKNOWN:
            return position
        # Hugging Face calls a class without a name LABEL_0.
        unnamed = self._loose.get(loose.removeprefix("label "), UNKNOWN)
        return ABSENT if loose in NO_VALUE else unnamed

    def find(self, value: Any) -> int:
        if isinstance(value, list) and len(value) < 2:  # as annotation tools write one choice
            return self.find(value[0]) if value else ABSENT
        if isinstance(value, list | dict | tuple):
            return UNKNOWN
        if isinstance(value, bool):  # as a key, True is the same as 1
            return self[spelling(value)]
        return self[value]

    def find_all(self, values: Sequence[Any]) -> Ints:
        plain = not {list, dict, tuple, bool}.intersection(map(type, values))
        find = self.__getitem__ if plain else self.find
        return np.fromiter(map(find, values), np.int64, len(values))


def positive_class(names: tuple[str, ...], chosen: Any) -> str | None:
    if chosen is None:
        return max(names) if sorted(names) in (["0", "1"], ["false", "true"]) else None
    if len(names) != 2 or (position := ClassIndex(names).find(chosen)) < 0:
        raise InputError(f"positive must be one of two classes; the classes are {listed(names)}")
    return names[position]


def without(label: str) -> str:
    """The other class of a label's two-class problem."""
    return f"not {label}"


def in_segment(segment: Sequence[str]) -> str:
    """Words that say where something is. They are empty for the whole stream."""
    return f" in {' / '.join(segment)}" if segment else ""


def assigned(segment: Mapping[str, str]) -> str:
    """A segment as in ``region=eu device=phone``."""
    return " ".join(f"{field}={value}" for field, value in segment.items())
