"""The allreduce of communicators and coders. The binding tells their handles apart."""

from typing import TypeVar, overload

from gradwire import _native
from gradwire._arguments import OPS, Array, Op
from gradwire._closing import Closeable

_A = TypeVar("_A", bound=Array)


class Reducer(Closeable):
    @overload
    def allreduce(self, x: _A, op: Op = "sum") -> _A: ...
    @overload
    def allreduce(self, x: Array, op: Op = "sum", *, out: _A) -> _A: ...
    def allreduce(self, x: Array, op: Op = "sum", *, out: Array | None = None) -> Array:
        """Combine `x` over all ranks, in place or into `out`. Every rank gets the same bits."""
        if out is None:
            _native.allreduce(self._handle, OPS[op], x)
            return x
        _native.allreduce(self._handle, OPS[op], out, x)
        return out
