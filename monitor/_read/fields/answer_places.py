"""The named places in what a language model wrote, any of which may hold its verdict."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from monitor._data.names import spelling

WORD = re.compile(r"[^\W_]+")
_THINKING = re.compile(r".*</(?:think|thinking|reasoning)>|\s*<(?:think|thinking)>.*", re.S | re.I)
_TAGGED = re.compile(r"<(?P<key>[\w -]+)>\s*(?P<value>[^<>]*?)\s*</(?P=key)>")
_LABELLED = re.compile(
    r"(?:^|(?<=[.,;!?(\[{>|]))[\s*_#\"'`-]*(?:\d+[.)] )?[*_]*"
    r"(?P<key>[^\W\d][\w ]{0,40}?)[*_\"'`]*:[\s*_\"'`]*"
    r"(?=(?P<value>.*?)[*_\"'`]*(?:[.,;!](?!\w)|\s[-\u2013\u2014(]|\sbecause\b|$))",
    re.M,
)
_HEADED = re.compile(r"^#+ *(?P<key>\w[\w ]{0,40}?) *\n[\s*_`]*(?P<value>.*?)[*_`.]* *$", re.M)
_LONGEST = 20_000
"""Of a longer answer only the end is read."""


def plain(text: str) -> str:
    return " ".join(WORD.findall(text.casefold())) or text.strip()


class Place(NamedTuple):
    """Something that has a name: a value in JSON, a tag, or words after a colon."""

    key: str
    value: str
    start: int | None
    answer: str
    """The option that names it: a path, or a pattern with an empty group for its value."""

    @property
    def is_json(self) -> bool:
        return not self.answer.endswith("()")


def start_of_answer(text: str) -> int:
    thinking = _THINKING.match(text) if "<" in text else None
    return max(thinking.end() if thinking else 0, len(text) - _LONGEST)


def places_in(text: str, start: int) -> Iterator[Place]:
    if (brace := text.find("{", start)) >= 0:
        end = text.rfind("}") + 1
        if (document := _object(text[brace:end])) is not None:
            yield from _leaves(document, "", "", text, brace)
            text = text[:brace] + " " * (end - brace) + text[end:]
    for found in _TAGGED.finditer(text, start):
        option = rf"<{found['key']}>\s*()"
        yield Place(plain(found["key"]), found["value"], found.start("value"), option)
    for found in _HEADED.finditer(text, start):
        option = rf"# *{found['key']}\W+()"
        yield Place(plain(found["key"]), found["value"], found.start("value"), option)
    for found in _LABELLED.finditer(text, start):
        key = found["key"].strip()
        yield Place(plain(key), found["value"], found.start("value"), rf"\b{key}\W*:\W*()")


def _object(text: str) -> Any:
    """As JSON, or as Python prints it."""
    for parse in (partial(json.loads, strict=False), ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return found if isinstance(found := parse(text), dict) else None
    return None


def _leaves(value: Any, path: str, key: str, text: str, start: int) -> Iterator[Place]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            own = name if isinstance(name, str) else key
            yield from _leaves(inner, f"{path}.{name}".lstrip("."), own, text, start)
    elif value is not None:
        written = list(re.finditer(rf'"{re.escape(key)}"\s*:[\s\[]*"?', text[start:]))
        at = start + written[0].end() if len(written) == 1 else None
        yield Place(plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)), spelling(value), at, path)
