"""Calls one stream's routes on a daemon."""

import codecs
import json
import ssl
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from monitor._base.errors import MODEL_UNKNOWN, InputError, Refusal

_TRANSIENT_STATUSES = (408, MODEL_UNKNOWN, 429, 500, 502, 503, 504)
_BAD_MESSAGE_STATUSES = (400, 409, 413, 415, 422)
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0


def is_hopeless(error: Exception) -> bool:
    """Whether the message itself was refused, so that no mending of the monitor would help."""
    return isinstance(error, Refusal) and error.status in _BAD_MESSAGE_STATUSES


class Caller:
    def __init__(
        self,
        url: str,
        stream: str,
        token: str | None = None,
        context: ssl.SSLContext | None = None,
        timeout: float = 30,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not a monitor's URL, such as http://127.0.0.1:9931")
        self.url = url
        self.timeout = timeout
        self._token = token
        self._base = f"{url.rstrip('/')}/v1/streams/{quote(stream)}"
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
        codecs.lookup("idna")  # or the first call imports it, perhaps as another thread forks

    def call(
        self,
        route: str = "",
        body: bytes | None = None,
        method: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Gives a route's JSON."""
        try:
            return json.loads(self.text(route, body, method, timeout))
        except ValueError as error:
            raise OSError(f"the response cannot be read: {error}") from None

    def text(
        self,
        route: str = "",
        body: bytes | None = None,
        method: str | None = None,
        timeout: float | None = None,
        accept: str = "application/json",
    ) -> str:
        """Gives a route's response. Raises Refusal for an error status, and OSError for none."""
        url = f"{self._base}/{route}".rstrip("/")
        headers = {"Content-Type": "application/json", "Accept": accept}
        request = Request(url, body, headers, method=method)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            try:
                with self._opener.open(request, timeout=timeout or self.timeout) as response:
                    return response.read().decode()
            except HTTPError as error:
                raise Refusal(error.code, _reason(error)) from None
        except (HTTPException, ValueError) as error:
            raise OSError(f"the response cannot be read: {error}") from None

    def post_tallies(self, body: bytes, patience: float) -> Any:
        """Posts a message. While the trouble may pass, it tries again for ``patience`` seconds."""
        deadline = time.monotonic() + patience
        pause = _FIRST_PAUSE
        while True:
            try:
                left = max(deadline - time.monotonic(), _FIRST_PAUSE) if patience else self.timeout
                return self.call("tallies", body, timeout=min(left, self.timeout))
            except (Refusal, OSError) as error:
                lasting = isinstance(error, Refusal) and error.status not in _TRANSIENT_STATUSES
                if lasting or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _reason(error: HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (ValueError, LookupError, TypeError):
        return str(error)
