"""Chat completions, as OpenAI's API and its many imitators give them."""

import re
from collections import Counter
from collections.abc import Mapping
from math import exp
from typing import Any

from monitor._decode.files.json_text import dig
from monitor._decode.formats.outputs import Message, Outputs, Unreadable
from monitor._errors import quoted
from monitor._records import NO_ANSWER, LabelSchema, Schema

_WORD = re.compile(r"[^\W_]+")


def completion_in(body: Any, depth: int = 2) -> dict[str, Any] | None:
    """A log or a batch's output may wrap it, as in ``response.body``."""
    if not isinstance(body, dict) or isinstance(body.get("choices"), list):
        return body if isinstance(body, dict) else None
    inner = (completion_in(value, depth - 1) for value in body.values() if depth)
    return next(filter(None, inner), None)


def read(message: Message, schema: Schema) -> list[Outputs]:
    match completion := completion_in(message.body) or {}:
        case {"choices": [dict(choice), *_]}:
            said = choice.get("message") or {"content": choice.get("text")}
        case _:
            raise Unreadable(f'it has no "choices": {quoted(message.body)}')
    if not isinstance(said, dict) or "delta" in choice:
        raise Unreadable(
            "it has no whole message; a streamed completion must be put together first"
        )
    for ours, theirs in (("ts", "created"), ("id", "id")):
        if ours not in message.body and theirs in completion:
            message.about.setdefault(ours, completion[theirs])
    if isinstance(schema, LabelSchema):  # a guard model's verdict, or a list of labels
        return [{"pred": said.get("content") or None}]
    spellings = {_plain(name): c for name, c in schema.index.spellings.items() if c >= 0}
    answer = None if said.get("refusal") else _answer(str(said.get("content") or ""), spellings)
    if answer is None:
        return [{"pred": NO_ANSWER}]
    chances = _chances(dig(choice, "logprobs.content"), answer, spellings)
    if (total := sum(chances.values())) > 0:
        return [{"proba": {name: chances[c] / total for c, name in enumerate(schema.classes)}}]
    return [{"pred": schema.classes[spellings[answer]]}]


def _plain(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold())) or text.strip()


def _answer(text: str, spellings: Mapping[str, int]) -> str | None:
    """The spelling that the text begins with, or that follows a colon, as in ``Answer: yes``."""
    for part in text.split(":", 3):
        words = f"{_plain(part[:400])} "
        if found := [name for name in spellings if words.startswith(f"{name} ")]:
            return max(found, key=len)
    return None


def _chances(tokens: Any, answer: str, spellings: Mapping[str, int]) -> Counter[int]:
    """From the alternatives to the token at which the answer begins. One that begins the
    spellings of just one class counts for it."""
    found: Any = Counter()
    for token in tokens if isinstance(tokens, list) else ():
        if (text := _plain(str(dig(token, "token")))) and answer.startswith(text):
            others = dig(token, "top_logprobs")
            listed_too = [token, *others] if isinstance(others, list) else [token]
            chances = {str(dig(x, "token")): dig(x, "logprob") for x in listed_too}
            for other, logprob in chances.items():
                start = _plain(other)
                named = {c for name, c in spellings.items() if name.startswith(start)}
                named = {spellings[start]} if start in spellings else named
                if len(named) == 1 and isinstance(logprob, int | float) and logprob <= 1e-6:
                    found[named.pop()] += exp(logprob)
                elif other == token["token"]:
                    return Counter()  # the classes part only at a later token
            if len(chances) == 1 and len(classes := set(spellings.values())) == 2:
                found[(classes - {spellings[answer]}).pop()] = max(1 - found.total(), 0)
            return found if len(chances) > 1 or len(found) == 2 else Counter()
    return found
