"""Python's spellings of what the library takes as numbers."""

import errno
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from gradwire.errors import Error, error_for

if TYPE_CHECKING:
    from typing_extensions import Buffer


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = Union[NDArray[Any], SupportsDLPack, "Buffer"]
"""A NumPy array, a CPU tensor, or anything else with the buffer protocol or DLPack."""
Op: TypeAlias = Literal["sum", "mean", "min", "max"]
Setting: TypeAlias = str | int | float | None

ANY_PEER = -1
ANY_TAG = 0xFFFFFFFF

# By gw_dtype, and GW_BYTES.
TYPE_NAMES = {
    0: "float32",
    1: "float64",
    2: "bfloat16",
    3: "float16",
    4: "int32",
    5: "int64",
    64: "uint8",
}


def invalid(text: str) -> Error:
    return error_for(errno.EINVAL, text)


class Choices(dict[str, int]):
    """The values of a C enum by name. An unknown name is an error that lists them."""

    def __init__(self, what: str, *names: str, first: int = 0) -> None:
        super().__init__((name, number) for number, name in enumerate(names, first))
        self.what = what

    def __missing__(self, name: str) -> int:
        raise invalid(f"{name!r} is no {self.what}; pass one of {', '.join(self)}")


OPS = Choices("reduction", "sum", "mean", "min", "max")
_TYPES = Choices("type of gradwire's", *list(TYPE_NAMES.values())[:-1])


def type_number(dtype: Any) -> int:
    """Of a NumPy or PyTorch type, or its name."""
    name = str(dtype).removeprefix("torch.")
    return _TYPES[name if name in _TYPES or name != str(dtype) else str(np.dtype(dtype))]


def numpy_empty(shape: tuple[int, ...], number: int) -> NDArray[Any]:
    """Room for elements of a type. NumPy has no bfloat16, so those come as their bits."""
    name = TYPE_NAMES[number]
    return np.empty(shape, np.uint16 if name == "bfloat16" else name)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """What numpy_empty() gave, with the bits of bfloat16 turned into float32 of the same value."""
    if array.dtype != np.uint16:
        return array
    wide = array.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def seconds(timeout: float | None) -> float:
    """None stands for GW_OP_TIMEOUT. A time that has passed must not, as it would in C."""
    return -1.0 if timeout is None else max(timeout, 0.0)


def spelled(settings: Mapping[str, Setting]) -> dict[str, str]:
    """peer_timeout=5 as GW_PEER_TIMEOUT="5"."""
    return {
        "GW_" + name.upper().removeprefix("GW_"): str(value)
        for name, value in settings.items()
        if value is not None
    }
