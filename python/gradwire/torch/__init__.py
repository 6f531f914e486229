"""gradwire for PyTorch: a backend, compressed gradients for DDP, and decentralized training.

    import gradwire.torch
    torch.distributed.init_process_group("gradwire")

docs/pytorch.md is the manual.
"""

from gradwire.torch.backend import communicator, open_communicator, register
from gradwire.torch.compression import GradientCompression, compress_gradients
from gradwire.torch.decentralized import Decentralized
from gradwire.torch.pool import empty

register()

__all__ = [
    "Decentralized",
    "GradientCompression",
    "communicator",
    "compress_gradients",
    "empty",
    "open_communicator",
]
