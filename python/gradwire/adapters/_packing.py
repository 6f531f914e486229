"""Any picklable value as one message, in which arrays and tensors are raw buffers.

A message is a mark, the number of its parts, the length of each, and then the parts: a pickle and
its buffers, each at a multiple of 64 bytes. A deflated one is another mark, the length of the
message and its zlib stream. Numbers have 64 bits and are little-endian.
"""

import errno
import io
import pickle
import struct
import zlib
from typing import Any

import numpy as np

from gradwire.adapters._tensors import is_plain_tensor, reduce_tensor
from gradwire.errors import Error, error_for

_HEAD = struct.Struct("<8sQ")
_LENGTH = struct.Struct("<Q")
_PLAIN, _DEFLATED = b"gwpack1\0", b"gwpack1z"
_ALIGNMENT = 64
_DEFLATE_RATIO_MAX = 1032


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            # NumPy would put a strided array into the pickle, and keep a read-only one so.
            if not (value.flags.forc and value.flags.writeable):
                return value.copy().__reduce_ex__(5)
        elif is_plain_tensor(value):
            return reduce_tensor(value)
        return NotImplemented


def _parts_of(value: object) -> list[memoryview]:
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(stream, 5, buffer_callback=buffers.append).dump(value)
    return [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]


def _joined(parts: list[memoryview]) -> bytes:
    head = _HEAD.pack(_PLAIN, len(parts)) + b"".join(_LENGTH.pack(len(part)) for part in parts)
    pieces: list[bytes | memoryview] = [head]
    end = len(head)
    for part in parts:
        padding = bytes(-end % _ALIGNMENT)
        pieces += padding, part
        end += len(padding) + len(part)
    return b"".join(pieces)


def pack(value: object, deflate: bool = False) -> bytes:
    """The value may change as soon as this returns."""
    message = _joined(_parts_of(value))
    return _HEAD.pack(_DEFLATED, len(message)) + zlib.compress(message) if deflate else message


def as_message(ready: bytes) -> bytes:
    """Of what `pack` or `pickle.dumps` returned."""
    return ready if ready.startswith((_PLAIN, _DEFLATED)) else _joined([memoryview(ready)])


def packed_size(value: object) -> int:
    """The bytes that a value adds to a message."""
    return sum(map(len, _parts_of(value)))


def _damaged(sender: str, fault: str) -> Error:
    return error_for(
        errno.EBADMSG,
        f"a message from {sender} {fault}; run the same version of gradwire everywhere",
    )


def _head_of(message: memoryview, sender: str) -> tuple[bytes, int]:
    if len(message) < _HEAD.size:
        raise _damaged(sender, f"has only {len(message)} bytes")
    mark, number = _HEAD.unpack_from(message)
    return mark, number


def _inflated(stream: memoryview, length: int, sender: str) -> memoryview:
    if not 0 < length <= _DEFLATE_RATIO_MAX * len(stream):
        raise _damaged(sender, f"claims that {len(stream)} bytes inflate to {length}")
    inflater = zlib.decompressobj()
    try:
        message = inflater.decompress(stream, length + 1)
    except zlib.error as error:
        raise _damaged(sender, f"cannot be inflated ({error})") from error
    if len(message) != length or not inflater.eof or inflater.unused_data:
        raise _damaged(sender, f"does not inflate to the {length} bytes that it claims")
    return memoryview(bytearray(message))


def _split(message: memoryview, count: int, sender: str) -> list[memoryview]:
    end = _HEAD.size + count * _LENGTH.size
    if count == 0 or end > len(message):
        raise _damaged(sender, f"claims {count} parts in {len(message)} bytes")
    parts = []
    for (length,) in _LENGTH.iter_unpack(message[_HEAD.size : end]):
        start = end + -end % _ALIGNMENT
        end = start + length
        parts.append(message[start:end])
    if end != len(message):
        raise _damaged(sender, f"has {len(message)} bytes, but its parts take {end}")
    return parts


def unpack(message: memoryview, sender: str) -> Any:
    """The value, whose arrays keep the message's memory and write to it.

    Unpickling runs code, so the message must be from a rank, which has proved the job's key.
    """
    mark, number = _head_of(message, sender)
    if mark == _DEFLATED:
        message = _inflated(message[_HEAD.size :], number, sender)
        mark, number = _head_of(message, sender)
    if mark != _PLAIN:
        raise _damaged(sender, "is in an unknown format")
    stream, *buffers = _split(message, number, sender)
    return pickle.loads(stream, buffers=buffers)
