"""Tensors in a communicator's pool."""

from collections.abc import Sequence

import torch

from gradwire.communicator import Communicator


def empty(
    comm: Communicator, shape: int | Sequence[int], dtype: torch.dtype | None = None
) -> torch.Tensor:
    """As `torch.empty`, in the pool: it travels without a staging copy.

    It may outlive the communicator. A forked child shares its memory, and it cannot be resized.
    """
    like = torch.empty(shape, dtype=dtype, device="meta")
    if like.numel() == 0:  # torch.frombuffer refuses an empty buffer.
        return torch.empty_like(like, device="cpu")
    return torch.frombuffer(comm.alloc(like.nbytes), dtype=like.dtype).view(like.shape)
