"""Compressed messages, broadcasts and allreduces. See docs/coded.md."""

from typing import TypeVar

from gradwire import _native
from gradwire._arguments import ANY_PEER, ANY_TAG, Array
from gradwire._native import Status
from gradwire._reducer import Reducer

_A = TypeVar("_A", bound=Array)


class Coder(Reducer):
    """A codec with its state, from `Communicator.coder`. One thread at a time may use it.

    A lossy codec cannot carry a NaN or an infinity. The call then runs to its end, that shard is
    NaN in every output, and every rank that takes part gets NotFiniteError. Later calls work.
    """

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    def broadcast(self, x: _A, root: int = 0) -> _A:
        """Every rank ends with the decoded values, and so does the root."""
        _native.broadcast(self._handle, x, root)
        return x

    def send(self, x: Array, peer: int, tag: int = 0) -> None:
        _native.coded_send(self._handle, x, peer, tag)

    def recv(self, out: Array, peer: int = ANY_PEER, tag: int = ANY_TAG) -> Status:
        """Receive what any coder sent. The status has the number of bytes written to `out`."""
        return _native.coded_recv(self._handle, out, peer, tag)

    def encode(self, x: Array) -> bytes:
        """What `send` would send."""
        return _native.encode(self._handle, x)

    def decode(self, message: Array, out: Array) -> int:
        """Decode what any coder encoded, and return the number of elements."""
        return _native.decode(self._handle, message, out)

    def kept(self) -> bytearray:
        """A copy of what error feedback has kept: float32 elements, or float64 for float64."""
        return _native.coder_kept(self._handle)

    def reset(self) -> None:
        """Forget what error feedback has kept."""
        _native.coder_reset(self._handle)

    def save(self) -> bytes:
        """All that the coder remembers."""
        return _native.coder_save(self._handle)

    def restore(self, state: Array) -> None:
        """Go on from what this rank saved from a coder that was opened alike."""
        _native.coder_restore(self._handle, state)
