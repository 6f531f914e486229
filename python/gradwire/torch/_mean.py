"""The mean of the ranks' models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gradwire.communicator import Communicator
from gradwire.torch._reduction import as_real
from gradwire.torch._staging import Staging


def _mean_of_tensor(tensor: Tensor, comm: Communicator, givers: Sequence[int]) -> Tensor:
    own = Staging([tensor]).read(tensor).detach()
    first = comm.broadcast(own.clone(), givers[0])
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return first
    # Averaging the differences from one rank's leaves frozen parameters and constants exact.
    wide = torch.float64 if as_real(own).dtype == torch.float64 else torch.float32
    base, values = as_real(first).to(wide), as_real(own).to(wide)
    same = (values == base) | (comm.rank not in givers)
    mean_difference = comm.allreduce((values - base).masked_fill_(same, 0)).div_(len(givers))
    as_real(first).copy_(base + mean_difference)
    return first


def mean_of(module: nn.Module, comm: Communicator, givers: Sequence[int]) -> dict[str, Any]:
    """A collective: the mean state of the `givers`. Its integers are the first one's."""
    state: dict[str, Any] = module.state_dict(keep_vars=True)
    means: dict[Tensor, Tensor] = {}
    for key, value in state.items():
        if isinstance(value, Tensor):
            if value not in means:
                means[value] = _mean_of_tensor(value, comm, givers)
            state[key] = means[value]
    return state
