"""pi-quant and torch.topk on one thread: one_core.py piquant|topk SECONDS BYTES

The values are distributed as those of `gradwire bench codec`. NumPy owns the memory, since it asks
for huge pages. Prints JSON Lines.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import piquant
import timing
import torch
from numpy.typing import NDArray

F32, UINT8 = piquant.DataType.F32, piquant.DataType.UINT8


def measure(way: str, x: NDArray[np.float32], seconds: float, call: Callable[[], object]) -> None:
    samples = timing.sample(lambda _: (timing.seconds_of(call), time.monotonic()), seconds)
    timing.report(way, x.nbytes, samples)


def time_piquant(x: NDArray[np.float32], seconds: float) -> bool:
    context = piquant.Context(1)
    levels, sums = np.zeros(x.size, np.uint8), np.zeros_like(x)

    def find_scale() -> tuple[float, int]:
        scale, zero = context.compute_quant_params_ptr_float32(x.ctypes.data, UINT8, x.size)
        return scale, zero

    def quantize(scale: float, zero: int) -> None:
        nearest = piquant.RoundMode.NEAREST
        context.quantize_ptr(
            x.ctypes.data, F32, levels.ctypes.data, UINT8, x.size, scale, zero, nearest
        )

    def add() -> None:
        context.dequantize_ptr(
            levels.ctypes.data, UINT8, sums.ctypes.data, F32, x.size, *known, piquant.ReduceOp.ADD
        )

    known = find_scale()
    measure("encode", x, seconds, lambda: quantize(*find_scale()))
    measure("encode with a known scale", x, seconds, lambda: quantize(*known))
    measure("decode and add", x, seconds, add)
    sums.fill(0)
    add()
    return bool(np.abs(sums - x).max() <= known[0])


def time_topk(x: NDArray[np.float32], seconds: float) -> bool:
    magnitudes, picks = torch.from_numpy(np.abs(x)), x.size // 100
    measure("of known magnitudes", x, seconds, lambda: torch.topk(magnitudes, picks, sorted=False))
    least = torch.topk(magnitudes, picks, sorted=False).values.min()
    return int((magnitudes > least).sum()) < picks <= int((magnitudes >= least).sum())


def main(peer: str, seconds: str, size: str) -> None:
    torch.set_num_threads(1)
    x = 0.02 * np.random.default_rng(1).standard_normal(int(size) // 4, np.float32)
    if not {"piquant": time_piquant, "topk": time_topk}[peer](x, float(seconds)):
        raise SystemExit("one_core.py: a result was wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
