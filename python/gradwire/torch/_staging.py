"""Dense host tensors that stand in for strided ones, and for those on a GPU."""

import functools
from collections.abc import Iterable

import torch
from torch import Tensor

from gradwire._arguments import invalid


def check_supported(tensor: Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(
            "gradwire takes no sparse or nested tensors; make it dense, and give an embedding "
            "sparse=False"
        )
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"gradwire takes no tensors on {tensor.device}; move it to cpu or cuda")


def overwrite(target: Tensor, source: Tensor, non_blocking: bool = False) -> None:
    # Only this mode may write both leaves that need gradients and inference tensors.
    with torch.inference_mode():
        target.copy_(source, non_blocking=non_blocking)


def _check_writable(tensor: Tensor) -> None:
    steps = () if tensor.is_contiguous() else zip(tensor.stride(), tensor.shape, strict=True)
    if any(stride == 0 and extent > 1 for stride, extent in steps):
        raise invalid("the tensor is expanded, and this call writes it; pass a clone")


def _is_ready_as_it_is(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not (tensor.is_cuda or tensor.is_neg() or tensor.is_conj())


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Staging:
    """The tensors of one operation.

    Make it where the operation is called, since that thread's CUDA stream produces the tensors.
    The methods may then run on any one thread. Each copy has ended when its method returns, so
    every stream may use the results, and the allocator needs no `record_stream`.
    """

    def __init__(self, inputs: Iterable[Tensor] = (), outputs: Iterable[Tensor] = ()) -> None:
        self.outputs = list(outputs)
        self._produced: dict[torch.device, torch.cuda.Event] = {}
        self._to_deliver: list[tuple[Tensor, Tensor]] = []
        for tensor in (*inputs, *self.outputs):
            check_supported(tensor)
            if tensor.is_cuda and tensor.device not in self._produced:
                stream = torch.cuda.current_stream(tensor.device)
                self._produced[tensor.device] = stream.record_event()
        for tensor in self.outputs:
            _check_writable(tensor)

    @property
    def gpus(self) -> list[torch.device]:
        return list(self._produced)

    def read(self, tensor: Tensor) -> Tensor:
        """Its values. They must not be changed."""
        if _is_ready_as_it_is(tensor):
            return tensor
        host = self._room_for(tensor)
        self._copy(host, tensor, tensor)
        return host

    def write(self, tensor: Tensor) -> Tensor:
        """Room for its next values."""
        if _is_ready_as_it_is(tensor):
            return tensor
        host = self._room_for(tensor)
        self._to_deliver.append((tensor, host))
        return host

    def update(self, tensor: Tensor) -> Tensor:
        """Its values, to be changed in place."""
        host = self.read(tensor)
        if host is not tensor:
            self._to_deliver.append((tensor, host))
        return host

    def deliver(self) -> None:
        """Bring what was written or updated to the caller's tensors."""
        while self._to_deliver:
            tensor, host = self._to_deliver.pop()
            self._copy(tensor, host, tensor)

    @staticmethod
    def _room_for(tensor: Tensor) -> Tensor:
        return torch.empty(
            tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda
        )

    def _copy(self, target: Tensor, source: Tensor, callers: Tensor) -> None:
        if not callers.is_cuda:
            overwrite(target, source)
            return
        # A stream of its own lets the copy overlap with kernels that were queued after the call.
        stream = _copy_stream(callers.device)
        stream.wait_event(self._produced[callers.device])
        # Leaving the stream selects the device that was current before, on a new thread GPU 0.
        with torch.cuda.device(callers.device), torch.cuda.stream(stream):
            overwrite(target, source, non_blocking=True)
        stream.synchronize()
