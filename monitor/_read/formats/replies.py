"""What a language model said, and its tokens, in each server's shape."""

import json
from typing import Any, NamedTuple

from monitor._base.errors import quoted
from monitor._read.files.json_text import dig
from monitor._read.formats.outputs import Unreadable

_STREAMED = "it has no whole message; a streamed completion must be put together first"


class ReplyToken(NamedTuple):
    text: str
    logprobs: dict[str, Any]
    """Of itself, and of what else could have stood there."""


class Reply(NamedTuple):
    text: str
    """It is empty for a refusal, and for several choices that differ."""
    tokens: list[ReplyToken]
    about: dict[str, Any]
    """Its own ``id``, ``ts`` and ``model``."""


def reply_in(body: Any, depth: int = 2) -> dict[str, Any] | None:
    """The reply inside a body. A log or a batch's output may wrap it, as in ``response.body``."""
    match body:
        case {"choices": list()} | {"output": list(), "object": "response"} | {"done": bool()}:
            return body if body.keys() & {"choices", "output", "message", "response"} else None
        case dict() if depth:
            return next(filter(None, (reply_in(x, depth - 1) for x in body.values())), None)
    return None


def read_reply(body: Any) -> Reply:
    match reply := reply_in(body) or {}:
        case {"choices": [{"delta": _}, *_]} | {"done": False}:
            raise Unreadable(_STREAMED)
        case {"choices": [dict(choice), *others]}:
            choices = (choice, *_listed(others))
            texts = {_said(x.get("message") or {"content": x.get("text")}) for x in choices}
            text = texts.pop() if len(texts) == 1 else ""
            logprobs = choice.get("logprobs")
        case {"output": list(items)}:  # the Responses API
            parts = [x for item in items for x in _of_item(item)]
            text = "".join(str(x.get("text") or x.get("arguments") or "") for x in parts)
            logprobs = [token for x in parts for token in _listed(x.get("logprobs"))]
        case {"done": True}:  # Ollama's own
            text = _said(reply.get("message") or {"content": reply.get("response")})
            logprobs = reply.get("logprobs")
        case _:
            failure = body.get("error") if isinstance(body, dict) else None
            problem = "its request failed" if failure else 'it has no "choices"'
            raise Unreadable(f"{problem}: {quoted(failure or body)}")
    names = {"ts": ("created", "created_at"), "id": ("id",), "model": ("model",)}
    about = {ours: reply[x] for ours, theirs in names.items() for x in theirs if x in reply}
    if "custom_id" in body:  # a batch's own ids say nothing of the record
        about["id"] = body["custom_id"]
    return Reply(text, _tokens(logprobs), about)


def _listed(value: Any) -> list[dict[str, Any]]:
    return [x for x in value if isinstance(x, dict)] if isinstance(value, list) else []


def _of_item(item: Any) -> list[dict[str, Any]]:
    match item:
        case {"type": "message", "content": content}:
            return _listed(content)
        case {"type": "function_call"}:
            return [item]
    return []


def _said(message: Any) -> str:
    if not isinstance(message, dict):
        raise Unreadable(_STREAMED)
    if message.get("refusal"):
        return ""
    calls = [dig(x, "function.arguments") for x in _listed(message.get("tool_calls"))]
    calls = [x for x in (*calls, dig(message, "function_call.arguments")) if x]
    if len(calls) > 1:
        return ""
    content = calls[0] if calls else message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in _listed(content))
    return json.dumps(content) if isinstance(content, dict) else str(content or "")


def _tokens(logprobs: Any) -> list[ReplyToken]:
    match logprobs:
        case {"tokens": list(texts), "token_logprobs": list(chosen)}:  # a text completion's
            tops = logprobs.get("top_logprobs")
            tops = tops if isinstance(tops, list) else []
            tops = [x if isinstance(x, dict) else {} for x in tops] + [{}] * len(texts)
            rows = zip(map(str, texts), chosen, tops, strict=False)
            return [ReplyToken(text, {text: logprob} | top) for text, logprob, top in rows]
        case {"content": content}:
            logprobs = content
    tokens = []
    for token in _listed(logprobs):
        entries = (token, *_listed(token.get("top_logprobs")))
        chances = {str(x.get("token")): x.get("logprob") for x in entries}
        tokens.append(ReplyToken(str(token.get("token")), chances))
    return tokens
