"""PyTorch's reductions and types, in terms of the library's."""

import functools
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from gradwire._arguments import Op, invalid
from gradwire.communicator import Communicator
from gradwire.torch._staging import overwrite

_NATIVE: dict[str, Op] = {
    "SUM": "sum",
    "AVG": "mean",
    "MIN": "min",
    "MAX": "max",
    "PREMUL_SUM": "sum",
}
# The library lacks these, so every rank gathers all terms and combines them in rank order.
_FOLDED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "PRODUCT": torch.mul,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
_FLOATS = {torch.float32, torch.float64, torch.bfloat16, torch.float16}
_INTEGERS = {torch.int32, torch.int64}
_COMPLEX = {torch.complex64, torch.complex128}
_NARROW = {torch.int8, torch.uint8, torch.int16, torch.bool}
_ORDERED = _FLOATS | _INTEGERS | _NARROW
_TYPES_OF = {
    "SUM": _ORDERED | _COMPLEX,
    "AVG": (_ORDERED | _COMPLEX) - {torch.bool},
    "MIN": _ORDERED,
    "MAX": _ORDERED,
    "PREMUL_SUM": _FLOATS,
    "PRODUCT": _ORDERED | _COMPLEX,
    "BAND": _INTEGERS | _NARROW,
    "BOR": _INTEGERS | _NARROW,
    "BXOR": _INTEGERS | _NARROW,
}


def as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor


class Reduction:
    """Its methods take dense host tensors."""

    def __init__(self, op: ReduceOp | ReduceOp.RedOpType, tensors: Iterable[Tensor]) -> None:
        op = op if isinstance(op, ReduceOp) else ReduceOp(op)
        self._name: str = op.op.name
        self._factor = float(op.factor) if self._name == "PREMUL_SUM" else None
        types = _TYPES_OF.get(self._name, set())
        for tensor in tensors:
            if tensor.dtype not in types:
                raise invalid(
                    f"gradwire has no ReduceOp.{self._name} of {tensor.dtype}; convert the tensor "
                    f"to one of {', '.join(sorted(map(str, types)))}"
                )

    def allreduce(self, comm: Communicator, x: Tensor) -> None:
        if self._name in _FOLDED:
            terms = comm.allgather(x, x.new_empty(comm.size, x.numel()))
            overwrite(x, functools.reduce(_FOLDED[self._name], terms).view(x.shape))
            return
        term = self._term_of(x)
        comm.allreduce(as_real(term), _NATIVE[self._name])
        if term is not x:
            overwrite(x, term)

    def reduce_scatter(self, comm: Communicator, x: Tensor, out: Tensor) -> None:
        if self._name in _FOLDED:
            whole = x.detach().clone()
            self.allreduce(comm, whole)
            overwrite(out, whole.view(comm.size, *out.shape)[comm.rank])
            return
        term = self._term_of(x)
        part = out if term.dtype == out.dtype else term.new_empty(out.shape)
        comm.reduce_scatter(as_real(term), as_real(part), _NATIVE[self._name])
        if part is not out:
            overwrite(out, part)

    def _term_of(self, x: Tensor) -> Tensor:
        if self._factor is not None:
            return x.detach() * self._factor
        return x.to(torch.int32) if x.dtype in _NARROW else x
