"""Who may read and write. The daemon's tokens serve for all, and a stream's for that alone."""

import ipaddress
import re
from collections.abc import Mapping
from fnmatch import fnmatch
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from logging import WARNING
from typing import Literal
from urllib.parse import urlsplit

from monitor._base.errors import Refusal, quoted
from monitor._base.logs import log
from monitor._config.fleet import Fleet
from monitor._config.root import Config

Headers = Mapping[bytes, bytes]
_PORT = re.compile(r":\d*$")
_LOGGED_HOSTS = 100
_HOST_CHARACTERS = 253
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:.]+\]")


def bearer_of(headers: Headers) -> bytes:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


class _Guard:
    """The tokens for reading, or those for writing. Their digests all have one length, so comparing
    them does not give away a token's."""

    def __init__(self, fleet: Fleet, verb: Literal["read", "write"]) -> None:
        self._verb = verb
        owners = {None: fleet.daemon.tokens} | {name: fleet.tokens_of(name) for name in fleet.names}
        tokens = {owner: getattr(each, verb, None) for owner, each in owners.items()}
        self._digests = {x: sha256(t.secret.encode()).digest() for x, t in tokens.items() if t}

    def guards(self, stream: str | None) -> bool:
        return None in self._digests or stream in self._digests

    def admits(self, headers: Headers, stream: str | None) -> bool:
        if not self.guards(stream):
            return True
        given = sha256(bearer_of(headers)).digest()
        matches = [compare_digest(given, self._digests.get(x, b"")) for x in (None, stream)]
        return any(matches)

    def check(self, headers: Headers, stream: str | None) -> None:
        if not self.admits(headers, stream):
            problem = f"this needs the {self._verb} token, as `Authorization: Bearer TOKEN`"
            raise Refusal(401, problem)


class Access:
    """Without a ``stream``, a request is about the daemon as a whole."""

    def __init__(self, fleet: Fleet) -> None:
        self._hosts = fleet.daemon.allowed_hosts
        self._public_host = urlsplit(fleet.daemon.public_url or "").hostname or "localhost"
        self._streams = fleet.names
        self._refused: set[str] = set()
        self._knows = lru_cache(16)(self._is_known)
        self.write = _Guard(fleet, "write")
        self.read = _Guard(fleet, "read")

    def check_write(self, headers: Headers, stream: str | None = None) -> None:
        # Browsers put an Origin on every write. The reviewers' page has routes of its own.
        if b"origin" in headers:
            raise Refusal(403, "web pages may not write here; send it without an Origin header")
        self.knows_host(headers)
        self.write.check(headers, stream)

    def check_own_page(self, headers: Headers) -> None:
        """Refuses a browser's request from any page but ours. Over plain HTTP, a browser says only
        which origin that page has."""
        self.knows_host(headers)
        if site := headers.get(b"sec-fetch-site"):
            is_ours = site == b"same-origin"
        else:
            origin = headers.get(b"origin")
            hosts = (headers.get(b"host"), headers.get(b"x-forwarded-host"))
            is_ours = origin is None or origin.partition(b"://")[2] in hosts
        if not is_ours:
            raise Refusal(403, "other web pages may not write here. A proxy must pass the Host on")

    def check_may_see_ids(self, headers: Headers, stream: str) -> None:
        if not self.check_read(headers, stream):
            raise Refusal(
                403, "ids are given only under a name in `allowed_hosts`, or with a read token"
            )

    def check_may_show_records(self, headers: Headers, stream: str) -> None:
        """Checks a write whose response leads to records. The write token is enough for that."""
        self.check_write(headers, stream)
        if not self.write.guards(stream):
            self.check_may_see_ids(headers, stream)

    def check_read(self, headers: Headers, stream: str | None = None) -> bool:
        """Checks a read, and says whether the response may hold records' own text."""
        is_known = self.knows_host(headers)
        self.read.check(headers, stream)
        return is_known or self.read.guards(stream)

    def check_listing(self, headers: Headers) -> bool:
        """The same for a list of streams, which shows each reader only their own."""
        own = (name for name in self._streams if self.read.admits(headers, name))
        return self.check_read(headers, next(own, None))

    def knows_host(self, headers: Headers) -> bool:
        return self._knows(headers.get(b"host", b"localhost"))

    def _is_known(self, host: bytes) -> bool:
        """Whether a host is ours. A web page can point its DNS name here, but not an address."""
        name = _PORT.sub("", host.decode("latin-1").lower()).rstrip(".")
        patterns = ("localhost", self._public_host, *(self._hosts or ()))
        if _ADDRESS.fullmatch(name) or any(fnmatch(name, x.lower()) for x in patterns):
            return True
        if self._hosts is None:
            return False
        problem = f"the host name {quoted(name)} is not among this monitor's allowed_hosts"
        if name not in self._refused and len(self._refused) < _LOGGED_HOSTS:
            self._refused.add(name)
            cure = "If that name is yours, add it to `allowed_hosts` in the config, and reload."
            message = f"requests get 403, since {problem}. {cure}"
            log(WARNING, "host_refused", message, host=name[:_HOST_CHARACTERS])
        raise Refusal(403, problem)


def warn_if_exposed(config: Config) -> None:
    host = config.listen.host
    try:
        local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    risks = []
    if not config.tokens:
        risks.append("anyone who can reach it can post records (set `tokens`)")
    elif not config.tokens.read:
        risks.append("anyone can read its estimates (set `tokens.read`)")
    if not config.tls:
        risks.append("its traffic is not encrypted (set `tls`)")
    if risks and not local:
        log(WARNING, "exposed", f"listening on {host}, beyond loopback: {', and '.join(risks)}")
