"""Compressed gradients for DistributedDataParallel."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.amp.grad_scaler import GradScaler
from torch.nn.parallel import DistributedDataParallel

from gradwire._arguments import invalid
from gradwire.coder import Coder
from gradwire.errors import NotFiniteError
from gradwire.torch._staging import Staging
from gradwire.torch._worker import Worker
from gradwire.torch.backend import open_communicator

# Where each parameter's gradient lies in a bucket: its name, first element and count.
_Layout = tuple[tuple[str, int, int], ...]


@dataclass
class _Bucket:
    coder: Coder
    residual_type: torch.dtype


class GradientCompression:
    """The state of the hook that `compress_gradients` registers.

    Each bucket's coder keeps its residual. When DDP regroups its buckets, the loss scale changes or
    a state is loaded, residuals are set aside by parameter, and added to the next gradients.
    """

    def __init__(
        self,
        model: DistributedDataParallel,
        codec: str,
        error_feedback: bool,
        scaler: GradScaler | None,
        seed: int,
    ) -> None:
        if getattr(model, "skip_all_reduce_unused_params", False):
            raise invalid("the hook must see every bucket; leave out skip_all_reduce_unused_params")
        # DDP has collectives of its own in flight during a backward pass.
        self.communicator = open_communicator(model.process_group)
        """Carries the gradients, and nothing else."""
        self.overflows = 0
        """The number of backward passes in which the codec met a NaN or an infinity."""
        self._codec = codec
        self._error_feedback = error_feedback
        self._scaler = scaler
        self._seed = seed
        self._names = {parameter: name for name, parameter in model.module.named_parameters()}
        self._worker = Worker()
        self._buckets: dict[_Layout, _Bucket] = {}
        self._set_aside: dict[str, Tensor] = {}  # Without the loss scale.
        self._scale = 1.0
        self._passes = 0
        self._has_overflowed = False
        try:
            self.communicator.coder(codec).close()  # A bad codec fails here, and not in a hook.
            model.register_comm_hook(self, GradientCompression._hook)
        except BaseException:
            self.close()
            raise

    def state_dict(self) -> dict[str, Any]:
        """This rank's residuals by parameter. They suit any bucket size, codec and loss scale."""

        def collect() -> dict[str, Any]:
            residuals = {name: residual.clone() for name, residual in self._set_aside.items()}
            for layout in self._buckets:
                residuals |= self._residuals_of(layout)
            place = {"rank": self.communicator.rank, "size": self.communicator.size}
            return {**place, "passes": self._passes, "residuals": residuals}

        return self._worker.run_inline(collect)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from what this rank saved. It sends nothing."""
        rank, size = self.communicator.rank, self.communicator.size
        if (state["rank"], state["size"]) != (rank, size):
            raise invalid(
                f"the state is that of rank {state['rank']} of {state['size']}, not {rank} of "
                f"{size}; let each rank load its own, or go on without it"
            )
        counts = {name: parameter.numel() for parameter, name in self._names.items()}
        for name, residual in state["residuals"].items():
            if counts.get(name) != residual.numel():
                raise invalid(f"the state's {name} does not fit this model; load the model's own")

        def adopt() -> None:
            while self._buckets:
                self._buckets.popitem()[1].coder.close()
            self._set_aside = {
                name: residual.to("cpu", copy=True) for name, residual in state["residuals"].items()
            }
            self._passes = state["passes"]

        self._worker.run_inline(adopt)

    def close(self) -> None:
        """End its thread and its communicator. Otherwise they last until Python exits."""
        try:
            self.communicator.close()
        finally:
            self._worker.stop()

    # DDP checks the name `bucket` and both annotations.
    def _hook(self, bucket: GradBucket) -> torch.futures.Future[Tensor]:
        gradients = bucket.buffer()
        staging = Staging(outputs=[gradients])
        start = gradients.storage_offset()
        layout = tuple(
            (self._names[parameter], int(view.storage_offset() - start), view.numel())
            for parameter, view in zip(bucket.parameters(), bucket.gradients(), strict=True)
        )
        scale = self._scaler.get_scale() if self._scaler and bucket.index() == 0 else None
        is_last = bucket.is_last()

        def operation() -> Tensor:
            if scale is not None and scale != self._scale:
                self._retire(list(self._buckets))
                self._scale = scale
            self._average(layout, staging.update(gradients))
            staging.deliver()
            if is_last:
                self._end_pass()
            return gradients

        return self._worker.submit(operation, staging.gpus).future

    def _average(self, layout: _Layout, gradients: Tensor) -> None:
        if layout not in self._buckets:
            self._open(layout, gradients)
        try:
            self._buckets[layout].coder.allreduce(gradients, "mean")
        except NotFiniteError:
            # Every rank now has NaN in this bucket, which is what a GradScaler looks for.
            self._has_overflowed = True

    def _end_pass(self) -> None:
        self._passes += 1
        if self._has_overflowed:
            # The step will be skipped, but the other buckets have kept a part of its gradients.
            for bucket in self._buckets.values():
                bucket.coder.reset()
            self._has_overflowed = False
            self.overflows += 1

    def _open(self, layout: _Layout, gradients: Tensor) -> None:
        names = {name for name, _, _ in layout}
        self._retire([old for old in self._buckets if any(name in names for name, _, _ in old)])
        # Buckets must not share a random stream, nor repeat one when they are opened again.
        seed = zlib.crc32(repr((self._seed, self._passes, layout)).encode())
        like = gradients if self._error_feedback else None
        coder = self.communicator.coder(self._codec, seed=seed, feedback_like=like)
        self._buckets[layout] = _Bucket(coder, torch.promote_types(gradients.dtype, torch.float32))
        with torch.no_grad():
            for name, start, count in layout:
                if name in self._set_aside:
                    gradients[start : start + count] += self._set_aside.pop(name) * self._scale

    def _retire(self, layouts: list[_Layout]) -> None:
        for layout in layouts:
            self._set_aside |= self._residuals_of(layout)
            self._buckets.pop(layout).coder.close()

    def _residuals_of(self, layout: _Layout) -> dict[str, Tensor]:
        bucket = self._buckets[layout]
        kept = bucket.coder.kept()
        if not kept:
            return {}
        residual = torch.frombuffer(kept, dtype=bucket.residual_type)
        return {
            name: residual[start : start + count] / self._scale for name, start, count in layout
        }


def compress_gradients(
    model: DistributedDataParallel,
    codec: str,
    *,
    error_feedback: bool = True,
    scaler: GradScaler | None = None,
    seed: int = 0,
) -> GradientCompression:
    """A collective: let DDP, on any backend, average its gradients through gradwire with a codec.

    With `error_feedback`, what the codec leaves out is added to the next gradients. Pass the
    `scaler`, if there is one, so that this residual follows the loss scale.
    """
    return GradientCompression(model, codec, error_feedback, scaler, seed)
