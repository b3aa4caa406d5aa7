"""Calls one stream's routes on a daemon."""

import json
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPSHandler, OpenerDirector, ProxyHandler, Request, build_opener

from monitor._errors import InputError, Refusal


@dataclass(frozen=True)
class Caller:
    url: str
    stream: str
    token: str | None = field(default=None, repr=False)
    context: ssl.SSLContext | None = None
    timeout: float = 30

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise InputError(f"{self.url!r} is not a monitor's URL, such as http://127.0.0.1:9931")

    @cached_property
    def _opener(self) -> OpenerDirector:
        return build_opener(ProxyHandler({}), HTTPSHandler(context=self.context))

    def call(
        self,
        route: str = "",
        body: bytes | None = None,
        method: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Raises Refusal for an answer that is an error, and OSError for no answer."""
        url = f"{self.url.rstrip('/')}/v1/streams/{quote(self.stream)}/{route}".rstrip("/")
        request = Request(url, body, {"Content-Type": "application/json"}, method=method)
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            try:
                with self._opener.open(request, timeout=timeout or self.timeout) as response:
                    return json.load(response)
            except HTTPError as error:
                raise Refusal(error.code, _reason(error)) from None
        except (HTTPException, ValueError) as error:
            raise OSError(f"the answer cannot be read: {error}") from None


def _reason(error: HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (ValueError, LookupError, TypeError):
        return str(error)
