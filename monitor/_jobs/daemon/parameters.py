"""What a request asks for, in its query, its headers or a small body; and a plain response."""

import re
from typing import Any, get_args

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from monitor._base.errors import InputError, Refusal, listed
from monitor._config.stream import Period
from monitor._periods.calendar import day_of, days_between

_QUESTION_BYTES = 64 << 10


def as_json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def wants_text(request: Request) -> bool:
    """Whether it asks for what the command prints."""
    return request.headers.get("accept") == "text/plain"


def wants_csv(request: Request) -> bool:
    return (
        request.query_params.get("format") == "csv" or request.headers.get("accept") == "text/csv"
    )


def number_in(request: Request, name: str, least: int = 1) -> int | None:
    if not (text := request.query_params.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) < least:
        raise Refusal(400, f"{name} must be a whole number{' above 0' if least else ''}")
    return int(text)


def flag_in(request: Request, name: str) -> bool:
    return request.query_params.get(name, "false").lower() not in ("false", "0")


def days_in(request: Request) -> range:
    try:
        return days_between(*(request.query_params.get(name) or None for name in ("from", "to")))
    except InputError as error:
        raise Refusal(400, str(error)) from None


def period_in(request: Request) -> tuple[Period, int]:
    """The kind of one period, and its first day."""
    kind: Any = request.query_params.get("period")
    if kind not in get_args(Period):
        raise Refusal(400, f"period must be one of {listed(get_args(Period))}")
    try:
        return kind, day_of(request.query_params.get("start"), "start")
    except InputError as error:
        raise Refusal(400, str(error)) from None


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    a: Any
    b: Any
    by: Any = None


async def body_of(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit:
            raise Refusal(413, f"the body is over the limit of {limit >> 10:,} KiB")
    return bytes(body)


async def question_in(request: Request) -> _Question:
    body = await body_of(request, _QUESTION_BYTES)
    try:
        return msgspec.json.decode(body, type=_Question)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refusal(
            400, f"the body must be JSON with `a`, `b` and perhaps `by`: {error}"
        ) from None
