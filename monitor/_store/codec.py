"""Values as the state file holds them: MessagePack after a CRC-32. No code is stored or run."""

from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from monitor._base.running import FadingMean, FadingMoments

_ARRAY = 1
"""The extension type of an array: its dtype, its shape and its bytes."""


def _encode_other(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        parts = (value.dtype.str, value.shape, value.tobytes())
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))
    if isinstance(value, FadingMean | FadingMoments):
        return value.stored()
    return value.item()  # a numpy scalar


def _decode_array(_: int, data: memoryview) -> Any:
    dtype, shape, content = msgspec.msgpack.decode(data)
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _as_is(_: type, value: Any) -> Any:
    return value


def encode(value: Any) -> bytes:
    data = msgspec.msgpack.encode(value, enc_hook=_encode_other)
    return crc32(data).to_bytes(4) + data


def decode(blob: bytes, kind: Any = Any) -> Any:
    """Decode a value. It raises ValueError if that is damaged."""
    if crc32(data := memoryview(blob)[4:]).to_bytes(4) != blob[:4]:
        raise ValueError("a value does not match its checksum")
    return typed(data, kind)


def typed(data: Any, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind, ext_hook=_decode_array, dec_hook=_as_is)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
