"""Sets of labels as they are written, and the names in them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mlquantify.multilabel import ANY
from monitor._base.errors import quoted
from monitor._data.names import folded, spelling, without
from monitor._data.schema import MAX_LABELS

_JOINTS = (re.compile(r"[|;,\n]"), re.compile(r"\s+and\s+|[+&/:#]"), re.compile(r"\s+"))
"""In the order in which they are tried, since the later ones may also be part of a name."""
_WRAPPING = " \t\r\n'\"[]{}()"
_NONE = ("", "none", "safe", "set")
_UNSAFE = re.compile(r"\s*unsafe\b[\s:,]*", re.IGNORECASE)

IsName = Callable[[str], bool]


def fault_in_names(labels: Sequence[str]) -> str | None:
    if len(labels) > MAX_LABELS:
        return (
            f"there are {len(labels)} labels, over the limit of {MAX_LABELS}; choose with --classes"
        )
    taken = {folded(x) for name in (ANY, *labels) for x in (without(name), ANY)}
    if clashes := [name for name in labels if folded(name) in taken]:
        return f"the name {quoted(clashes[0])} is one that the monitor uses; rename that label"
    return None


def is_guard_output(value: Any) -> bool:
    """Whether it is written as a guard model writes: safe, or unsafe and then some codes."""
    return isinstance(value, str) and (
        folded(value).strip() == "safe" or bool(_UNSAFE.match(value))
    )


def names_in(text: str, is_name: IsName) -> list[str] | None:
    """Splits a text into names. It gives None for an "unsafe" that names nothing.

    A part that is no name is kept whole.

    >>> known = {"S1", "S10", "self harm", "a/b"}.__contains__
    >>> names_in("\\nunsafe\\nS10, S1", known), names_in("safe", known), names_in("unsafe", known)
    (['S10', 'S1'], [], None)
    >>> names_in("self harm|a/b|S1 S10|new one", known)
    ['self harm', 'a/b', 'S1', 'S10', 'new one']
    """
    if is_name(text := text.strip(_WRAPPING)):
        return [text]
    if text.casefold() in _NONE:
        return []
    if (unsafe := _UNSAFE.match(text)) and not is_name("unsafe"):
        return names_in(text[unsafe.end() :], is_name) or None
    pieces = (piece.strip(_WRAPPING) for piece in _JOINTS[0].split(text))
    return [spelling(name) for piece in pieces if piece for name in _split(piece, is_name)]


def _split(piece: str, is_name: IsName) -> list[str]:
    for joint in () if is_name(piece) else _JOINTS[1:]:
        parts = [part.strip(_WRAPPING) for part in joint.split(piece)]
        if all(map(is_name, parts)):
            return parts
    return [piece]


def has_a_set(texts: Iterable[str], known: Iterable[str]) -> bool:
    """Whether any of some labels joins several of the ``known`` ones."""
    names = set(map(folded, known))
    return any(is_a_set(text, lambda part: folded(part) in names) for text in texts)


def is_a_set(value: Any, is_name: IsName) -> bool:
    """Whether it names several classes, however they are joined."""
    text = str(value)
    names = names_in(text, lambda name: name != text and is_name(name)) or []
    return len(set(names)) > 1 and all(map(is_name, names))
