"""Asks Prometheus, or anything with its HTTP API, for raw samples."""

import os
from base64 import b64encode
from typing import Any
from urllib.parse import unquote

import msgspec
import urllib3

from monitor._base.errors import InputError, Unreachable, quoted
from monitor._config.prometheus import PrometheusSource

_MOST_BYTES = 64 << 20
_TIMEOUT = urllib3.Timeout(connect=10, read=130)
"""Prometheus itself gives up on a query after two minutes."""
_PASSING = (408, 429)
_TOO_MUCH = (413, 422)


class TooMuch(InputError):
    """The answer would be too large. That for a shorter span may not be."""


class Series(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw()
    histograms: msgspec.Raw = msgspec.Raw()


class _Data(msgspec.Struct):
    result: list[Series] | None = None


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None


class Server:
    def __init__(self, config: PrometheusSource) -> None:
        self.name = config.name
        self._selector = config.selector
        self._url = f"{config.name.rstrip('/')}/api/v1/query"
        self._pool = urllib3.PoolManager(headers=_headers(config), timeout=_TIMEOUT, retries=False)

    def samples(self, start: int, end: int) -> tuple[list[Series], int]:
        """The metric's samples between two times, and the bytes that they took.

        They are raw, since ``increase`` extrapolates. Those at ``start`` may be among them.
        """
        fields = {
            "query": f"{self._selector}[{(end - start) // 1000}ms]",
            "time": f"{end // 1000 / 1000:.3f}",
            "partial_response": "false",  # for Thanos
        }
        try:
            with self._pool.request(
                "GET", self._url, fields=fields, preload_content=False
            ) as reply:
                body = reply.read(_MOST_BYTES + 1)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or error
            raise Unreachable(f"{self.name} cannot be reached: {cause}") from None
        if len(body) > _MOST_BYTES:
            raise TooMuch(f"its answer is over the limit of {_MOST_BYTES >> 20} MiB")
        return self._series(reply, body), len(body)

    def _series(self, reply: Any, body: bytes) -> list[Series]:
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer("", error=body[:200].decode(errors="replace").strip())
        if answer.warnings:
            raise Unreachable(f"{self.name} may have left samples out: {answer.warnings[0]}")
        if answer.status == "success" and answer.data:
            return answer.data.result or []
        problem = f"{self.name} answered {reply.status}, {answer.error!r}"
        if reply.status >= 500 or reply.status in _PASSING:
            raise Unreachable(problem)
        if reply.status in _TOO_MUCH:
            raise TooMuch(problem)
        if reply.status in (401, 403):
            raise InputError(f"{problem}. Give it a header with `headers_env` or --header-env.")
        if moved := reply.headers.get("Location"):
            raise InputError(f"{self.name} redirects to {quoted(moved)}; give that server's URL")
        if answer.status:
            raise InputError(problem)
        raise InputError(
            f"{self.name} answered {reply.status}, and not as Prometheus does. Give the part of "
            "its URL that comes before /api/v1/query."
        )


def _headers(config: PrometheusSource) -> dict[str, str]:
    headers = {"Accept-Encoding": "gzip"}
    if user := urllib3.util.parse_url(config.url).auth:
        headers["Authorization"] = f"Basic {b64encode(unquote(user).encode()).decode()}"
    for header, variable in config.headers_env.items():
        value = os.environ.get(variable, "").strip()
        if not (value and value.isascii() and value.isprintable()):
            raise InputError(
                f"the header {header} must name an environment variable that holds a line of text"
            )
        headers[header] = value
    return headers
