"""Works out how a file's bytes are text."""

import codecs

LENIENT = "windows-1252-fallback"
"""An error handler: bytes that are not UTF-8 are read as Windows-1252."""

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(LENIENT, _as_windows_1252)


def encoding_of(head: bytes) -> str:
    """The encoding that a file's first bytes show."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    start = head[:64]
    if start[1::2].count(0) > len(start) // 4:
        return "utf-16-le"
    if start[::2].count(0) > len(start) // 4:
        return "utf-16-be"
    return "utf-8-sig"


def as_text(data: bytes) -> str:
    return data.decode(encoding_of(data), LENIENT)


def as_utf8(data: bytes) -> bytes:
    """A whole document in UTF-8, without a byte-order mark."""
    if b"\0" in data[:4] or data[:1] >= b"\xef":
        return as_text(data).encode(errors="replace")
    return data
