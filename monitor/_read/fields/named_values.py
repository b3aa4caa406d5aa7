"""The named values in what a language model wrote, any of which may be its verdict."""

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
_FORMS = {_TAGGED: r"<{}>\s*()", _HEADED: r"# *{}\W+()", _LABELLED: r"\b{}\W*:\W*()"}
"""Each way to name a value in text, with the option that reads such a value by its key."""
_LONGEST = 20_000
"""Of a longer reply only the end is read."""


def plain_words(text: str) -> str:
    """The words of a text, in lower case and without the marks between them."""
    return " ".join(WORD.findall(text.casefold())) or text.strip()


class NamedValue(NamedTuple):
    """A value in JSON, the inside of a tag, or the words after a heading or a colon."""

    key: str
    value: str
    start: int | None
    option: str
    """The ``--answer`` that names it: a path, or a pattern with an empty group for its value."""

    @property
    def is_json(self) -> bool:
        return not self.option.endswith("()")


def after_thinking(text: str) -> int:
    """Where to start reading a reply, which may begin with the model's thoughts."""
    thinking = _THINKING.match(text) if "<" in text else None
    return max(thinking.end() if thinking else 0, len(text) - _LONGEST)


def named_values_in(text: str, start: int) -> Iterator[NamedValue]:
    if (brace := text.find("{", start)) >= 0:
        end = text.rfind("}") + 1
        if (document := _object(text[brace:end])) is not None:
            yield from _leaves(document, "", "", text, brace)
            text = text[:brace] + " " * (end - brace) + text[end:]
    for pattern, option in _FORMS.items():
        for match in pattern.finditer(text, start):
            key = match["key"] if pattern is _TAGGED else match["key"].strip()
            at = match.start("value")
            yield NamedValue(plain_words(key), match["value"], at, option.format(key))


def _object(text: str) -> Any:
    """Parses an object that is written as JSON, or as Python prints it."""
    for parse in (partial(json.loads, strict=False), ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            parsed = parse(text)
            return parsed if isinstance(parsed, dict) else None
    return None


def _leaves(value: Any, path: str, key: str, text: str, start: int) -> Iterator[NamedValue]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            inner_key = name if isinstance(name, str) else key
            yield from _leaves(inner, f"{path}.{name}".lstrip("."), inner_key, text, start)
    elif value is not None:
        written = list(re.finditer(rf'"{re.escape(key)}"\s*:[\s\[]*"?', text[start:]))
        at = start + written[0].end() if len(written) == 1 else None
        yield NamedValue(
            plain_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)), spelling(value), at, path
        )
