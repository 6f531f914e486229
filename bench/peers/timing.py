"""The method of `gradwire bench`, for the peers that are Python packages."""

import json
import math
import statistics
import time
from collections.abc import Callable

WARM_UP_ROUNDS = 2
ROUNDS_MIN = 3


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def sample(one_round: Callable[[int], tuple[float, float]], seconds: float) -> list[float]:
    """`one_round` returns its timed seconds, and a clock on which all ranks agree."""
    _, began = [one_round(number) for number in range(WARM_UP_ROUNDS)][-1]
    samples: list[float] = []
    now = began
    while len(samples) < ROUNDS_MIN or now - began < seconds:
        timed, now = one_round(WARM_UP_ROUNDS + len(samples))
        samples.append(timed)
    return samples


def report(side: str, way: str, size: int, samples: list[float]) -> None:
    p99 = sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
    times = {"time_us": statistics.median(samples) * 1e6, "p99_us": p99 * 1e6}
    print(json.dumps({"side": side, "way": way, "bytes": size} | times))
