"""Stored documents: a CRC-32, then MessagePack in which an array is an extension type.

Model files and the daemon's state are made of these, so the encoding must never change.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

_ARRAY = 1
# An array's type, shape and cells.
_PARTS = msgspec.msgpack.Decoder(tuple[str, tuple[int, ...], memoryview])


def pack(document: Any) -> bytes:
    body = msgspec.msgpack.encode(document, enc_hook=_encode)
    return zlib.crc32(body).to_bytes(4, "big") + body


def unpack(data: bytes, kind: Any = Any) -> Any:
    """Return a document as this type. Raise ValueError if it is damaged."""
    try:
        return msgspec.convert(msgspec.msgpack.decode(body_of(data), ext_hook=_decode), kind)
    except (msgspec.MsgspecError, TypeError) as error:
        raise ValueError(str(error)) from None


def body_of(data: bytes) -> memoryview:
    """Return a document's MessagePack. Raise ValueError if it is damaged."""
    if not is_sound(data):
        raise ValueError("a checksum is wrong")
    return memoryview(data)[4:]


def stacked(arrays: Iterable[msgspec.msgpack.Ext]) -> tuple[np.ndarray, list[int]]:
    """Return undecoded arrays of one type and width as one, and the length of each."""
    dtypes, shapes, cells = zip(*(_PARTS.decode(array.data) for array in arrays), strict=True)
    whole = np.frombuffer(bytearray().join(cells), dtypes[0]).reshape(-1, *shapes[0][1:])
    return whole, [shape[0] for shape in shapes]


def is_sound(data: bytes) -> bool:
    return zlib.crc32(memoryview(data)[4:]).to_bytes(4, "big") == data[:4]


def _encode(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    parts = value.dtype.str, value.shape, value.tobytes()
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))


def _decode(code: int, data: memoryview) -> np.ndarray:
    dtype, shape, cells = _PARTS.decode(data)
    return np.frombuffer(cells, dtype).reshape(shape).copy()
