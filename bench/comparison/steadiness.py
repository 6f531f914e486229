"""Keeps a host that moves its cores from favouring one side of a turn."""

import statistics
from collections.abc import Callable, Sequence

from comparison.results import Row

# Cores that stop sharing a cache take twice as long for the probe. Noise stays below this.
MOVED = 1.6

Side = Callable[[], list[Row]]


def together(sides: Sequence[Side], probe: Callable[[], float], attempts: int) -> list[Row]:
    """Run the sides with a probe around each, and all again if the probes disagree."""
    for attempts_left in reversed(range(attempts)):
        rows: list[Row] = []
        probes = [probe()]
        for side in sides:
            rows += side()
            probes.append(probe())
            is_steady = max(probes) <= MOVED * min(probes)
            if attempts_left and not is_steady:
                break
        if is_steady:
            break
    return [row | {"probe_us": statistics.median(probes), "steady": is_steady} for row in rows]
