"""pi-quant and torch.topk on one thread: one_core.py piquant|topk SECONDS BYTES

The values are distributed as those of `gradwire bench codec`. NumPy owns the memory, since it asks
for huge pages. Prints JSON Lines.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import piquant
import torch
from numpy.typing import NDArray

import timing

F32, UINT8 = piquant.DataType.F32, piquant.DataType.UINT8
# Values with one scale. A block that fits the cache is read from memory once, and not twice.
BLOCKS = (1 << 16, 1 << 18, 1 << 20, sys.maxsize)

Vector = NDArray[np.float32]


def sample(seconds: float, call: Callable[[], object]) -> list[float]:
    return timing.sample(lambda _: (timing.seconds_of(call), time.monotonic()), seconds)


class Quantized:
    """A vector as pi-quant's 8-bit levels, with a scale and a zero point for each block."""

    def __init__(self, context: piquant.Context, x: Vector, block: int) -> None:
        self.context, self.x = context, x
        self.levels, self.sums = np.zeros(x.size, np.uint8), np.zeros_like(x)
        self.blocks = [(first, min(block, x.size - first)) for first in range(0, x.size, block)]
        self.scales = [(1.0, 0)] * len(self.blocks)

    def encode(self, finds_scales: bool = True) -> None:
        context, x, levels = self.context, self.x.ctypes.data, self.levels.ctypes.data
        nearest = piquant.RoundMode.NEAREST
        for i, (first, count) in enumerate(self.blocks):
            values = x + 4 * first
            if finds_scales:
                self.scales[i] = context.compute_quant_params_ptr_float32(values, UINT8, count)
            context.quantize_ptr(
                values, F32, levels + first, UINT8, count, *self.scales[i], nearest
            )

    def add(self) -> None:
        levels, sums, add = self.levels.ctypes.data, self.sums.ctypes.data, piquant.ReduceOp.ADD
        for (first, count), scale in zip(self.blocks, self.scales, strict=True):
            self.context.dequantize_ptr(
                levels + first, UINT8, sums + 4 * first, F32, count, *scale, add
            )

    def is_within_a_step(self) -> bool:
        np.negative(self.x, out=self.sums)
        self.add()
        step = (self.x.max() - self.x.min()) / 255
        return bool(-step <= self.sums.min() and self.sums.max() <= step)


def time_piquant(x: Vector, seconds: float) -> bool:
    context = piquant.Context(1)
    encodings = []
    for block in BLOCKS:
        vector = Quantized(context, x, block)
        encodings.append(sample(seconds, vector.encode))
        if not vector.is_within_a_step():
            return False
    for way, samples in (
        ("encode", min(encodings, key=statistics.median)),
        ("encode with a known scale", sample(seconds, functools.partial(vector.encode, False))),
        ("decode and add", sample(seconds, vector.add)),
    ):
        timing.report("pi-quant", way, x.nbytes, samples)
    return vector.is_within_a_step()


def time_topk(x: Vector, seconds: float) -> bool:
    magnitudes, picks = torch.from_numpy(np.abs(x)), x.size // 100
    chosen = []
    samples = sample(seconds, lambda: chosen.append(torch.topk(magnitudes, picks, sorted=False)))
    timing.report("torch.topk", "of known magnitudes", x.nbytes, samples)
    least = chosen[-1].values.min()
    return int((magnitudes > least).sum()) < picks <= int((magnitudes >= least).sum())


def main(peer: str, seconds: str, size: str) -> None:
    torch.set_num_threads(1)
    x = 0.02 * np.random.default_rng(1).standard_normal(int(size) // 4, np.float32)
    if not {"piquant": time_piquant, "topk": time_topk}[peer](x, float(seconds)):
        raise SystemExit("one_core.py: a result was wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
