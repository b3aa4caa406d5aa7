"""A language model's replies: OpenAI's and its imitators', Anthropic's, Gemini's, Ollama's."""

from collections import Counter
from math import exp
from typing import Any

from monitor._data.names import NO_ANSWER, UNREAD
from monitor._data.schema import LabelSchema, Schema
from monitor._read.fields.named_values import plain_words
from monitor._read.fields.verdicts import Verdict, verdict_reader
from monitor._read.formats.outputs import Message, Outputs
from monitor._read.formats.replies import Reply, ReplyToken, batch_id, read_reply

_LEAST_MASS = 0.05
"""Where the classes have less together, a grammar has forced a token that meant something else."""
_UNUSED = (
    "some replies have log probabilities, but none that tell the classes apart at the verdict's "
    "first token. Those were not used, and the verdict counts as a hard prediction. Ask for more "
    "`top_logprobs`, and for an answer of one word."
)


def read(message: Message, schema: Schema) -> list[Outputs]:
    reply = read_reply(message.body)
    for key, value in reply.about.items():
        if key not in message.body or (key == "id" and batch_id(message.body)):
            message.about.setdefault(key, value)
    if isinstance(schema, LabelSchema):  # a guard model's output, or a list of labels
        return [{"pred": reply.text or None}]
    verdict, text = reply.read_by(verdict_reader(schema))
    if verdict is None:
        return [{"pred": NO_ANSWER, UNREAD: text}]
    outputs: Outputs = {"pred": schema.classes[verdict.position]}
    token = _token_at(reply, verdict.start)
    chances = _chances(token, verdict) if token else Counter()
    if (total := sum(chances.values())) > _LEAST_MASS:
        outputs["proba"] = {name: chances[c] / total for c, name in enumerate(schema.classes)}
    elif reply.tokens:
        message.warnings["logprobs"] = _UNUSED
    return [outputs]


def _token_at(reply: Reply, start: int | None) -> ReplyToken | None:
    """The token at a position of the reply's text."""
    text = reply.text.rstrip()
    tail = text[start:] if start is not None else ""
    spoken = "".join(token.text for token in reply.tokens)
    # The tokens may also hold reasoning that the text lacks, so they are matched from the end.
    offset = spoken.rfind(tail) if tail else -1
    if offset < 0 and start is not None and text.startswith(spoken):  # a log kept the first tokens
        offset = start
    if offset < 0:
        return None
    for token in reply.tokens:
        if (offset := offset - len(token.text)) < 0:
            return token
    return None


def _chances(token: ReplyToken, verdict: Verdict) -> Counter[int]:
    """Each class's chance, from the alternatives that begin the spellings of that class alone."""
    spellings = verdict.spellings
    chances: Any = Counter()
    for text, logprob in token.logprobs.items():
        start = plain_words(text)
        named = {c for name, c in spellings.items() if start and name.startswith(start)}
        named = {spellings[start]} if start in spellings else named
        is_chance = isinstance(logprob, int | float) and logprob <= 1e-6
        if text == token.text and not (is_chance and named == {verdict.position}):
            return Counter()  # the classes part only at a later token
        if is_chance and len(named) == 1:
            chances[named.pop()] += exp(logprob)
    if len(token.logprobs) > 1:
        return chances
    if len(classes := set(spellings.values())) != 2:
        return Counter()
    chances[(classes - {verdict.position}).pop()] = max(1 - chances.total(), 0)
    return chances
