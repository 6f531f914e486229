"""A module's trainable parameters, side by side in one buffer for each type and device."""

import zlib
from collections import defaultdict

import torch
from torch import Tensor, nn

from gradwire._arguments import invalid
from gradwire.communicator import Communicator
from gradwire.torch._reduction import as_real
from gradwire.torch._staging import check_supported, overwrite
from gradwire.torch.pool import empty

# As PyTorch aligns its own tensors on a CPU.
_ALIGNMENT = 64


def _padded_bytes(tensor: Tensor) -> int:
    return -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT


class _Place:
    """Where a parameter belongs. It keeps no view, whose storage `share_memory_` could move."""

    def __init__(self, parameter: Tensor, buffer: Tensor, offset: int) -> None:
        self._buffer = buffer
        self._bytes = slice(offset, offset + parameter.nbytes)
        self.address = buffer.data_ptr() + offset
        self.shape, self.dtype, self.device = parameter.shape, buffer.dtype, buffer.device
        self.strides = torch.empty_like(parameter, device="meta").stride()

    def view(self) -> Tensor:
        # With a storage of its own it is saved and copied alone, and not with the whole buffer.
        storage = self._buffer.untyped_storage()[self._bytes]
        return self._buffer.new_empty(0).set_(storage, 0, self.shape, self.strides)


class FlatParameters:
    """The Parameter objects stay the same, so ties and optimizers keep working."""

    def __init__(self, module: nn.Module, comm: Communicator) -> None:
        self._module = module
        self.buffers: list[Tensor] = []
        kinds: dict[tuple[torch.dtype, torch.device], list[Tensor]] = defaultdict(list)
        for parameter in module.parameters():
            if nn.parameter.is_lazy(parameter):
                raise invalid("the module has lazy parameters; run it once before wrapping it")
            check_supported(parameter)
            if parameter.requires_grad and parameter.numel() > 0:
                kinds[parameter.dtype, parameter.device].append(parameter)
        if not kinds:
            raise invalid("no parameter of the module needs gradients; wrap one that trains")
        places: dict[Tensor, _Place] = {}
        for parameters in kinds.values():
            places |= self._lay_out(parameters, comm)
        self._places = {
            name: places[parameter]
            for name, parameter in module.named_parameters(remove_duplicate=False)
            if parameter in places
        }
        self.gather_strays()

    def _lay_out(self, parameters: list[Tensor], comm: Communicator) -> dict[Tensor, _Place]:
        first = parameters[0]
        count = sum(map(_padded_bytes, parameters)) // first.itemsize
        buffer = first.new_empty(count) if first.is_cuda else empty(comm, count, first.dtype)
        self.buffers.append(as_real(buffer.zero_()))
        places, offset = {}, 0
        for parameter in parameters:
            places[parameter] = _Place(parameter, buffer, offset)
            offset += _padded_bytes(parameter)
        return places

    @property
    def layout_digest(self) -> int:
        """It differs between ranks whose buffers would mix unrelated elements."""
        layout = [(name, x.dtype, x.shape, x.strides) for name, x in self._places.items()]
        return zlib.crc32(repr(layout).encode())

    def gather_strays(self) -> None:
        """Bring back any parameter whose memory lies elsewhere, as after `p.data = x`."""
        for name, parameter in self._module.named_parameters(remove_duplicate=False):
            place = self._places.get(name)
            if place is None:
                if parameter.requires_grad and parameter.numel() > 0:
                    raise invalid(
                        f"{name} was frozen or absent when the module was wrapped, and is not "
                        "averaged; wrap the module with it unfrozen, and freeze it afterwards"
                    )
            elif parameter.data_ptr() != place.address:
                wanted = (place.shape, place.dtype, place.device)
                if (parameter.shape, parameter.dtype, parameter.device) != wanted:
                    raise invalid(
                        f"{name} has changed its shape, type or device; convert and move the "
                        "module before wrapping it"
                    )
                view = place.view()
                overwrite(view, parameter)
                parameter.data = view
