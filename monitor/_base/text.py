"""Turns bytes into text."""

from charset_normalizer import from_bytes

# Valid UTF-8 is often valid Windows-1252 too, and the library's own ranking may prefer that.
_RANKS = {"utf_16": 0, "utf_32": 0, "utf_8": 1, "cp1252": 2, "latin_1": 3}
_RANKS |= {"utf_16_le": 4, "utf_16_be": 4}
# Records are not prose, so only a reading that is largely control characters is ruled out.
_MOST_MESS = 2.0


def encoding_of(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=list(_RANKS), threshold=_MOST_MESS)
    return min((match.encoding for match in matches), key=_RANKS.__getitem__, default="utf_8")


def as_text(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
