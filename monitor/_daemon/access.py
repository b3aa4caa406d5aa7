"""Who may read and who may write."""

import ipaddress
from collections.abc import Mapping
from hashlib import sha256
from hmac import compare_digest
from logging import WARNING

from monitor._config.access import Token
from monitor._config.root import Config
from monitor._errors import Refusal
from monitor._logs import log


class Access:
    def __init__(self, config: Config) -> None:
        tokens = config.tokens
        self._write, self._read = map(
            _digest, (tokens.write, tokens.read) if tokens else [None] * 2
        )

    def check_write(self, headers: Mapping[bytes, bytes]) -> None:
        # Browsers put an Origin on every write, and our own page makes none.
        if b"origin" in headers:
            raise Refusal(403, "web pages may not write here; send it without an Origin header")
        _check(self._write, headers, "write")

    def check_read(self, headers: Mapping[bytes, bytes]) -> None:
        _check(self._read, headers, "read")


def _digest(token: Token | None) -> bytes | None:
    """Digests are all one length, so comparing them does not give away the token's."""
    return sha256(token.secret.encode()).digest() if token else None


def _check(expected: bytes | None, headers: Mapping[bytes, bytes], name: str) -> None:
    if expected is None:
        return
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if not compare_digest(sha256(given.strip()).digest(), expected) or scheme.lower() != b"bearer":
        raise Refusal(401, f"this needs the {name} token, as `Authorization: Bearer TOKEN`")


def warn_if_exposed(config: Config) -> None:
    host = config.listen.host
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    risks = {
        "anyone who can reach it can post records (set `tokens`)": not config.tokens,
        "anyone can read its estimates (set `tokens.read`)": config.tokens
        and not config.tokens.read,
        "its traffic is not encrypted (set `tls`)": not config.tls,
    }
    if not local and (found := [risk for risk, holds in risks.items() if holds]):
        log(WARNING, "exposed", f"listening on {host}, beyond loopback: {', and '.join(found)}")
