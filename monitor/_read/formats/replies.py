"""What a language model said, how it ended, and its tokens, in each server's shape."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy import logaddexp

from monitor._base.errors import quoted
from monitor._read.fields.named_values import after_thinking
from monitor._read.fields.verdicts import Verdict, VerdictReader
from monitor._read.files.json_text import dig
from monitor._read.formats.outputs import Unreadable

REPLY_KEYS = (
    "choices",
    "response",
    "output",
    "done",
    "stop_reason",
    "candidates",
    "custom_id",
    "promptFeedback",
)
"""A record that has none of these is no reply."""
_STREAMED = "it has no whole message; a streamed completion must be put together first"
_FAILED = {"failed", "queued", "in_progress", "cancelled", "load", "unload", "pause_turn", "error"}
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_WITHHELD = {"content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited_content"}
_OPENING = 30
"""The characters within which the verdict of a reply that was cut off must begin."""
_ABOUT = {
    "ts": ("created", "created_at", "createTime", "create_time"),
    "id": ("id", "responseId", "response_id"),
    "model": ("model", "modelVersion", "model_version"),
}


class ReplyToken(NamedTuple):
    text: str
    logprobs: dict[str, Any]
    """Of itself, and of what else could have stood there."""


class Reply(NamedTuple):
    text: str
    """It is empty for a refusal, and for several choices that differ."""
    tokens: list[ReplyToken]
    ending: Any
    """The server's word for why it ended."""
    about: dict[str, Any] = {}
    """Its own ``id``, ``ts`` and ``model``."""

    def read_by(self, reader: VerdictReader) -> tuple[Verdict | None, str]:
        """The verdict, and the text that may hold one. What was cut off may have been reasoning,
        whose tag was in the prompt, so there only a verdict that comes first counts."""
        verdict = reader.read(self.text)
        if self.ending not in _CUT_OFF or self.text.rstrip().endswith("}"):
            return verdict, self.text
        start = verdict and verdict.start
        before = None if start is None else self.text[after_thinking(self.text) : start].strip()
        return (verdict, self.text) if before is not None and len(before) < _OPENING else (None, "")


def reply_in(body: Any, depth: int = 2) -> dict[str, Any] | None:
    """The reply inside a body. A log or a batch's output may wrap it, as in ``response.body``."""
    match body:
        case {"choices": list()} | {"output": list(), "object": "response"} | {"done": bool()}:
            is_reply = body.keys() & {"choices", "output", "message", "response", "done_reason"}
            return body if is_reply else None
        case {"content": list(), "stop_reason": _}:
            return body
        case {"candidates": [dict(first), *_]} if _of(first, "finishReason") or "content" in first:
            return body
        case dict() if _of(_of(body, "promptFeedback"), "blockReason"):
            return body
        case dict() if depth:
            return next(filter(None, (reply_in(x, depth - 1) for x in body.values())), None)
    return None


def read_reply(body: Any) -> Reply:
    if not (reply := reply_in(body)):
        failure = isinstance(body, dict) and (body.get("error") or body.get("result"))
        problem = "its request failed" if failure else 'it has no "choices"'
        raise Unreadable(f"{problem}: {quoted(failure or body)}")
    first, *others = _choices(reply)
    if (ending := str(first.ending).lower()) in _FAILED:
        raise Unreadable(f"its request gave no answer: {quoted(ending)}")
    is_clear = ending not in _WITHHELD and all(x.text == first.text for x in others)
    about = {ours: reply[x] for ours, theirs in _ABOUT.items() for x in theirs if reply.get(x)}
    if id_ := batch_id(body):
        about["id"] = id_
    return Reply(first.text if is_clear else "", first.tokens, ending, about)


def batch_id(line: dict[str, Any]) -> Any:
    """The id that the user gave a request in a batch. Its own ids say nothing of the record."""
    return line.get("custom_id", line.get("key") if "response" in line else None)


def _choices(reply: dict[str, Any]) -> list[Reply]:
    match reply:
        case {"choices": [{"delta": _}, *_]} | {"done": False}:
            raise Unreadable(_STREAMED)
        case {"choices": [dict(), *_] as choices}:
            return list(map(_of_choice, _listed(choices)))
        case {"choices": _}:
            raise Unreadable('it has no "choices"')
        case {"output": list(items)}:  # the Responses API
            parts = [x for item in _listed(items) for x in _of_item(item)]
            text = "".join(str(x.get("text") or x.get("arguments") or "") for x in parts)
            tokens = _tokens([token for x in parts for token in _listed(x.get("logprobs"))])
            is_incomplete = reply.get("status") == "incomplete"
            ending = dig(reply, "incomplete_details.reason" if is_incomplete else "status")
            return [Reply(text, tokens, ending)]
        case {"done": True}:  # Ollama's own
            text = _said(reply.get("message") or {"content": reply.get("response")})
            return [Reply(text, _tokens(reply.get("logprobs")), reply.get("done_reason"))]
        case {"content": list(blocks), "stop_reason": ending}:  # Anthropic's
            calls = [x.get("input") for x in _listed(blocks) if x.get("type") == "tool_use"]
            return [Reply(_called_or_said(calls, blocks), [], ending or "in_progress")]
    return list(map(_of_candidate, _listed(reply.get("candidates")))) or [Reply("", [], "safety")]


def _listed(value: Any) -> list[dict[str, Any]]:
    return [x for x in value if isinstance(x, dict)] if isinstance(value, list) else []


def _of(value: Any, key: str) -> Any:
    """One of Gemini's keys, as its API writes it or as its Python package does."""
    snake = "".join(f"_{x.lower()}" if x.isupper() else x for x in key)
    return value.get(key, value.get(snake)) if isinstance(value, dict) else None


def _of_choice(choice: dict[str, Any]) -> Reply:
    text = _said(choice.get("message") or {"content": choice.get("text")})
    return Reply(text, _tokens(choice.get("logprobs")), choice.get("finish_reason"))


def _of_item(item: dict[str, Any]) -> list[dict[str, Any]]:
    if item.get("type") == "message" and item.get("phase") != "commentary":
        return _listed(item.get("content"))
    return [item] if item.get("type") == "function_call" else []


def _of_candidate(candidate: dict[str, Any]) -> Reply:
    """Gemini's. It leaves out a log probability of 0."""

    def entry(token: dict[str, Any]) -> tuple[Any, Any]:
        return token.get("token"), _of(token, "logProbability") or 0

    parts = [x for x in _listed(dig(candidate, "content.parts")) if not x.get("thought")]
    calls = [_of(call, "args") for x in parts if (call := _of(x, "functionCall"))]
    result = _of(candidate, "logprobsResult")
    chosen = _listed(_of(result, "chosenCandidates"))
    tops = [_listed(x.get("candidates")) for x in _listed(_of(result, "topCandidates"))]
    steps = zip(chosen, tops + [[]] * len(chosen), strict=False)
    tokens = [_token(*entry(own), map(entry, top)) for own, top in steps]
    return Reply(_called_or_said(calls, parts), tokens, _of(candidate, "finishReason"))


def _said(message: Any) -> str:
    if not isinstance(message, dict):
        raise Unreadable(_STREAMED)
    if message.get("refusal"):
        return ""
    calls = [dig(x, "function.arguments") for x in _listed(message.get("tool_calls"))]
    calls = [x for x in (*calls, dig(message, "function_call.arguments")) if x]
    return _called_or_said(calls, message.get("content"))


def _called_or_said(calls: list[Any], content: Any) -> str:
    """The arguments of the one tool that was called, or else the content."""
    if len(calls) > 1:
        return ""
    content = calls[0] if calls else content
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in _listed(content))
    return json.dumps(content) if isinstance(content, dict) else str(content or "")


def _tokens(logprobs: Any) -> list[ReplyToken]:
    def entry(token: dict[str, Any]) -> tuple[Any, Any]:
        return token.get("token"), token.get("logprob")

    match logprobs:
        case {"tokens": list(texts), "token_logprobs": list(chosen)}:  # a text completion's
            tops = logprobs.get("top_logprobs")
            tops = tops if isinstance(tops, list) else []
            tops = [x.items() if isinstance(x, dict) else () for x in tops] + [()] * len(texts)
            return list(map(_token, texts, chosen, tops))
        case {"content": content}:
            logprobs = content
    steps = ((own, _listed(own.get("top_logprobs"))) for own in _listed(logprobs))
    return [_token(*entry(own), map(entry, top)) for own, top in steps]


def _token(text: Any, logprob: Any, others: Iterable[tuple[Any, Any]]) -> ReplyToken:
    """Several of a model's tokens may have one text, and their chances add."""
    logprobs: dict[str, Any] = {}
    for other, value in others:
        if isinstance(value, int | float):
            logprobs[str(other)] = float(logaddexp(logprobs.get(str(other), -1e9), value))
    return ReplyToken(str(text), {str(text): logprob} | logprobs)
