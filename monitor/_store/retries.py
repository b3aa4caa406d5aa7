"""Remembers what has been counted, so that a retry counts once."""

import sqlite3
from hashlib import blake2b
from zlib import crc32

import numpy as np

from monitor._clock import DAY
from monitor._decode.deliveries import Receipt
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

    def find(self, key: str, body: bytes) -> tuple[bool, Receipt] | None:
        """For a key that is known: whether its body was the same, and its receipt."""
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

    def is_new(self, sender: str, seq: int, now: int) -> bool:
        """If it is, it is remembered."""
        row = self._db.execute("select sequences from senders where name = ?", [sender]).fetchone()
        known = codec.decode(row[0]) if row else np.empty(0, np.int64)
        if seq in known or (len(known) == SEQUENCES_KEPT and seq < known[0]):
            return False
        kept = codec.encode(np.sort(np.append(known, seq))[-SEQUENCES_KEPT:])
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
