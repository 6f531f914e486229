"""Pickling of PyTorch's tensors as raw buffers, which their own reducer does not offer."""

import pickle
import sys
from typing import Any


def is_plain_tensor(value: object) -> bool:
    """Whether its elements, type, shape and device say all about it."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    tensor: Any = value
    return (
        tensor.layout == torch.strided
        and tensor.device.type in ("cpu", "cuda")
        and not (tensor.is_quantized or tensor.is_nested or vars(tensor))
    )


def reduce_tensor(tensor: Any) -> tuple[Any, ...]:
    import torch

    dense = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    # A single element counts as contiguous with any stride, but view() wants a stride of 1.
    flat = dense.as_strided((dense.numel(),), (1,))
    return rebuild_tensor, (
        pickle.PickleBuffer(flat.view(torch.uint8).numpy()),
        tensor.dtype,
        tuple(tensor.shape),
        str(tensor.device),
        tensor.requires_grad,
        isinstance(tensor, torch.nn.Parameter),
    )


def rebuild_tensor(
    raw: memoryview,
    dtype: Any,
    shape: tuple[int, ...],
    device: str,
    requires_grad: bool,
    is_parameter: bool,
) -> Any:
    import torch

    flat = torch.frombuffer(raw, dtype=dtype) if len(raw) else torch.empty(0, dtype=dtype)
    tensor = flat.reshape(shape).to(device).detach()
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
