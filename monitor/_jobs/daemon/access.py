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

from monitor._base.errors import Refusal, quoted
from monitor._base.logs import log
from monitor._config.fleet import Fleet
from monitor._config.root import Config

Headers = Mapping[bytes, bytes]
_PORT = re.compile(r":\d*$")
_LOGGED_HOSTS = 100
_HOST_CHARACTERS = 253
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:.]+\]")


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
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = sha256(token.strip()).digest()
        matches = [compare_digest(given, self._digests.get(x, b"")) for x in (None, stream)]
        return any(matches) and scheme.lower() == b"bearer"

    def check(self, headers: Headers, stream: str | None) -> None:
        if not self.admits(headers, stream):
            problem = f"this needs the {self._verb} token, as `Authorization: Bearer TOKEN`"
            raise Refusal(401, problem)


class Access:
    """Without a ``stream``, a request is about the daemon as a whole."""

    def __init__(self, fleet: Fleet) -> None:
        self._hosts = fleet.daemon.allowed_hosts
        self._streams = fleet.names
        self._refused: set[str] = set()
        self._knows = lru_cache(16)(self._is_known)
        self.write = _Guard(fleet, "write")
        self.read = _Guard(fleet, "read")

    def check_write(self, headers: Headers, stream: str | None = None) -> None:
        # Browsers put an Origin on every write, and our own page makes none.
        if b"origin" in headers:
            raise Refusal(403, "web pages may not write here; send it without an Origin header")
        self.knows_host(headers)
        self.write.check(headers, stream)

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
        patterns = ("localhost", *(self._hosts or ()))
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
