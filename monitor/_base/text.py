"""Turns an input's bytes into UTF-8, which is all that the readers know."""

import codecs
import re

from monitor._base.errors import InputError

_USUAL = ["utf-8", "windows-1252", "iso-8859-1"]
_SAMPLE = re.compile(rb"(?s)(?:[\0-\x7f]{4})*+((?:....){64,}?(?<![\x80-\xff])|.*)")
"""The first few lines that are not ASCII, in whole characters."""


class Recoder:
    """For one input, which may come in parts. ASCII passes as it is until anything else comes."""

    def __init__(self, encoding: str | None = None) -> None:
        try:
            "".encode(encoding or "ascii")
            self._decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
        except LookupError:
            raise InputError(f"there is no text encoding {encoding!r}") from None

    def __call__(self, data: bytes) -> bytes:
        if self._decoder is None:
            if data.isascii():
                return data
            self._decoder = codecs.getincrementaldecoder(_encoding_of(data))("replace")
        # Files that were joined end to end have a byte-order mark each.
        return self._decoder.decode(data).replace("\ufeff", "").encode(errors="replace")


def _encoding_of(data: bytes) -> str:
    from bs4.dammit import UnicodeDammit  # slow to import, and most input is ASCII

    sample = next(_SAMPLE.finditer(data))[1]
    return UnicodeDammit(sample, user_encodings=_USUAL).original_encoding or _USUAL[0]


def as_text(data: bytes) -> str:
    """A whole input.

    >>> [as_text("Spaß €".encode(x)) for x in ("utf-8-sig", "utf-16", "cp1252")]
    ['Spaß €', 'Spaß €', 'Spaß €']
    """
    return Recoder()(data).decode()
