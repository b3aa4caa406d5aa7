"""Remembers what has been counted, so that a retry counts once."""

import sqlite3
from hashlib import blake2b
from logging import WARNING
from math import isclose
from zlib import crc32

from monitor._base.clock import DAY
from monitor._base.errors import Refusal
from monitor._base.logs import log
from monitor._read.formats.deliveries import Receipt
from monitor._store import codec

HORIZON = DAY
MOST_KEYS = 1_000_000
SEQUENCES_KEPT = 128
_REMEMBERED_SENDERS = 100_000
_SWEEP_EVERY = 1000


class Requests:
    """Keys are kept for HORIZON, or until MOST_KEYS newer ones have come."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def find(self, key: str, body: bytes, is_event: bool) -> tuple[bool, Receipt] | None:
        """For a key that is known: whether its body was the same, and its receipt."""
        known = self._under(key, body)
        if known or not is_event:
            return known
        # A state of version 1 has events under their ids alone, and digests cannot be migrated.
        known = self._under(key.rsplit("\n", 2)[0], body)
        return known if known and known[0] else None

    def _under(self, key: str, body: bytes) -> tuple[bool, Receipt] | None:
        query = "select body, receipt from requests where digest = ?"
        row = self._db.execute(query, [_digest(key)]).fetchone()
        return row and (row[0] == crc32(body), codec.decode(row[1], Receipt))

    def add(self, key: str, body: bytes, receipt: Receipt, now: int) -> None:
        values = (_digest(key), now, crc32(body), codec.encode(receipt))
        last = self._db.execute("insert into requests values (null, ?, ?, ?, ?)", values).lastrowid
        if last and last % _SWEEP_EVERY == 0:
            query = "select seq from requests where time >= ? order by seq limit 1"
            (young,) = self._db.execute(query, [now - HORIZON]).fetchone()
            self._db.execute("delete from requests where seq < ?", [max(young, last - MOST_KEYS)])


class Sequences:
    """Each sender's newest sequence numbers. One below all of those is taken for a retry."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def is_new(self, sender: str, seq: int, signature: float, now: int) -> bool:
        """Whether a message is new, and if so, remember it. A reused number is a Refusal."""
        row = self._db.execute("select sequences from senders where name = ?", [sender]).fetchone()
        known = codec.decode(row[0], dict[int, float | None]) if row else {}
        if seq in known:
            if isclose(known[seq] or signature, signature, rel_tol=1e-11):
                return False
            raise Refusal(
                422,
                (
                    "this sender and seq came before with other tallies; take a new sender "
                    "name at each start"
                ),
            )
        if len(known) == SEQUENCES_KEPT and seq < min(known):
            message = (
                f"took seq {seq} of {sender!r} for a retry, since it is below that sender's "
                f"newest {SEQUENCES_KEPT}"
            )
            log(WARNING, "old_sequence", message)
            return False
        kept = codec.encode(dict(sorted((known | {seq: signature}).items())[-SEQUENCES_KEPT:]))
        if row:
            query = "update senders set time = ?, sequences = ? where name = ?"
            self._db.execute(query, (now, kept, sender))
            return True
        last = self._db.execute("insert into senders values (?, ?, ?)", (sender, now, kept))
        if (last.lastrowid or 0) % _SWEEP_EVERY == 0:
            oldest = "select name from senders order by time desc limit -1 offset ?"
            self._db.execute(f"delete from senders where name in ({oldest})", [_REMEMBERED_SENDERS])
        return True


def _digest(key: str) -> bytes:
    return blake2b(key.encode(errors="replace"), digest_size=16).digest()
