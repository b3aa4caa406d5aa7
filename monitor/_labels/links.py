"""The links with which reviewers reach their lists. Only a digest of each is stored."""

import hmac
import secrets
from hashlib import sha256
from typing import NamedTuple

import msgspec

from monitor._base.errors import InputError, Refusal
from monitor._base.state import State, States

_MOST_LINKS = 1000


class Link(NamedTuple):
    """Its fields are the file format."""

    reviewer: str
    expires: int


class LinksState(State):
    links: dict[str, Link] = {}
    """By the digests of their secrets."""
    key: bytes = b""
    """It signs the records that are handed out."""


class Links:
    def __init__(self, states: States) -> None:
        self.state = states.keep("review_links", LinksState())

    def issue(self, reviewer: str, expires: int, now: int) -> str:
        """Make a link, and give its secret."""
        state = self.state
        current = {digest: x for digest, x in state.links.items() if x.expires > now}
        if len(current) >= _MOST_LINKS:
            raise InputError(f"this stream has its limit of {_MOST_LINKS:,} links; withdraw some")
        secret = secrets.token_urlsafe(24)
        state.links = current | {_digest(secret): Link(reviewer, expires)}
        state.key = state.key or secrets.token_bytes(32)
        return secret

    def withdraw(self, reviewer: str, now: int) -> int:
        """End the links of a reviewer, or of all of a team. It gives how many were in force."""
        links = self.state.links
        ended = [x for x, link in links.items() if f"{link.reviewer}/".startswith(f"{reviewer}/")]
        return sum(links.pop(digest).expires > now for digest in ended)

    def reviewer_of(self, secret: str, now: int) -> str:
        link = self.state.links.get(_digest(secret))
        if not link or link.expires <= now:
            raise Refusal(401, "this link is cut short, or has expired or been withdrawn")
        return link.reviewer

    def signature(self, reviewer: str, record: object) -> str:
        """Shows later that a reviewer was given this record, even once it has left the list."""
        return hmac.new(self.state.key, msgspec.json.encode([reviewer, record]), sha256).hexdigest()


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
