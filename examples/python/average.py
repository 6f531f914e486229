"""Ranks average with their ring neighbours until they agree.

gradwire run -n 4 -- python average.py
"""

import numpy as np

import gradwire


def main() -> None:
    with gradwire.open() as comm:
        x = comm.empty(100_000)
        x[:] = comm.rank
        mean = comm.allreduce(x, "mean", out=np.empty_like(x))

        gossip = comm.gossip(x, graph="ring", codec="bf16")
        for _ in range(5 * comm.size**2):
            gossip.average(x)

        distance = comm.allreduce(np.abs(x - mean), "max").max()
        if comm.rank == 0:
            print(f"{comm.size} ranks are within {distance:.3f} of their mean, {mean[0]}")


if __name__ == "__main__":
    main()
