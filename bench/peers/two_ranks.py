"""Gloo and ZeroMQ between two ranks: two_ranks.py allreduce|average SECONDS BYTES...

RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT describe the job. Rank 0 prints JSON Lines.
"""

import contextlib
import datetime
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.distributed as dist
import zmq
from numpy.typing import NDArray

import timing

PATIENCE = datetime.timedelta(minutes=2)
PERIOD = 251  # of the values: a prime, so that no misplaced chunk looks right

Vector = NDArray[np.float32]
Way = Callable[[Vector], object]


def gloo_sum(x: Vector) -> None:
    dist.all_reduce(torch.from_numpy(x))


def gloo_mean(x: Vector) -> None:
    gloo_sum(x)
    x *= 0.5


@contextlib.contextmanager
def zeromq_ways() -> Iterator[dict[str, Way]]:
    with zmq.Context() as context, context.socket(zmq.PAIR) as pair:
        pair.rcvtimeo = pair.sndtimeo = pair.linger = 1000 * PATIENCE.seconds
        host = f"tcp://{socket.gethostbyname(os.environ['MASTER_ADDR'])}"
        port = torch.tensor(pair.bind_to_random_port(host) if dist.get_rank() == 0 else 0)
        dist.broadcast(port, 0)
        if dist.get_rank() == 1:
            pair.connect(f"{host}:{port.item()}")

        def with_pickle(x: Vector) -> None:
            pair.send(pickle.dumps(x))
            x += pickle.loads(pair.recv())
            x *= 0.5

        def without_copies(x: Vector) -> None:
            sent = pair.send(x.data, copy=False, track=True)
            theirs = np.frombuffer(pair.recv(copy=False).buffer, np.float32)
            assert sent is not None
            sent.wait(PATIENCE.seconds)
            x += theirs
            x *= 0.5

        yield {"pickle": with_pickle, "raw buffers": without_copies}


def measure(way: Way, count: int, scale: float, seconds: float) -> list[float]:
    places = np.resize(np.arange(PERIOD, dtype=np.float32), count)
    x = np.empty_like(places)

    def one_round(number: int) -> tuple[float, float]:
        shift = number % PERIOD
        np.add(places, shift + PERIOD * dist.get_rank(), out=x)
        dist.barrier()
        dist.barrier()
        times = torch.tensor(
            [timing.seconds_of(lambda: way(x)), time.monotonic() - began], dtype=torch.float64
        )
        dist.all_reduce(times, dist.ReduceOp.MAX)
        # In place: temporaries of this size would take longer than the round.
        np.subtract(np.divide(x, 2 * scale, out=x), places, out=x)
        if not x.min() == x.max() == shift + PERIOD / 2:
            raise SystemExit("two_ranks.py: a result was wrong")
        return times[0].item(), times[1].item()

    began = time.monotonic()
    return timing.sample(one_round, seconds)


def main(operation: str, seconds: str, *sizes: str) -> None:
    torch.set_num_threads(1)
    # Otherwise Gloo's polling thread preempts the caller on their one core, and spins for its lock.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    dist.init_process_group("gloo", timeout=PATIENCE)
    with zeromq_ways() as zeromq:
        ways: dict[str, dict[tuple[str, str], Way]] = {
            "allreduce": {("Gloo", "all_reduce"): gloo_sum},
            "average": {("Gloo", "all_reduce"): gloo_mean}
            | {("ZeroMQ", name): way for name, way in zeromq.items()},
        }
        scale = 1 if operation == "allreduce" else 0.5
        for size in map(int, sizes):
            for (side, name), way in ways[operation].items():
                samples = measure(way, size // 4, scale, float(seconds))
                if dist.get_rank() == 0:
                    timing.report(side, name, size, samples)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
