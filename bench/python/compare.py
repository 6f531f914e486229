"""Time gradwire from Python beside Gloo and ZeroMQ, in one run. See docs/python.md.

gradwire run -n 2 -- python bench/python/compare.py
"""

import argparse
import contextlib
import os
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import zmq
from numpy.typing import NDArray

import gradwire
import gradwire.torch

RESNET_50_PARAMETERS = 25_557_032
WARM_UP_TURNS = 2
PATIENCE_MS = 120_000


@dataclass
class Way:
    name: str
    x: NDArray[Any]
    run: Callable[[], object]
    seconds: list[float] = field(default_factory=list)


def from_rank_0(comm: gradwire.Communicator, text: str) -> str:
    room = bytearray(text.encode().ljust(4096))
    return comm.broadcast(room).decode().rstrip()


def allreduce_ways(comm: gradwire.Communicator, count: int, folder: str) -> list[Way]:
    dist.init_process_group("gloo", f"file://{folder}/store", rank=comm.rank, world_size=2)
    ours = dist.new_group(backend="gradwire")
    assert isinstance(ours, dist.ProcessGroup)
    plain, pooled = np.zeros(count, np.float32), comm.zeros(count)
    tensor = torch.from_numpy(plain)
    return [
        Way("torch.distributed on Gloo", plain, lambda: dist.all_reduce(tensor)),
        Way("torch.distributed on gradwire", plain, lambda: dist.all_reduce(tensor, group=ours)),
        Way("gradwire, NumPy's memory", plain, lambda: comm.allreduce(plain)),
        Way("gradwire, pool memory", pooled, lambda: comm.allreduce(pooled)),
    ]


@contextlib.contextmanager
def zeromq_pair(comm: gradwire.Communicator) -> Iterator[zmq.Socket[bytes]]:
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        socket.rcvtimeo = socket.sndtimeo = socket.linger = PATIENCE_MS
        port = socket.bind_to_random_port("tcp://127.0.0.1") if comm.rank == 0 else 0
        address = from_rank_0(comm, f"tcp://127.0.0.1:{port}")
        if comm.rank == 1:
            socket.connect(address)
        yield socket


def averaging_ways(comm: gradwire.Communicator, count: int, socket: zmq.Socket[bytes]) -> list[Way]:
    plain, pooled = np.zeros(count, np.float32), comm.zeros(count)
    gossip = comm.gossip(plain)

    def mix(theirs: NDArray[Any]) -> None:
        np.add(plain, theirs, out=plain)
        np.multiply(plain, 0.5, out=plain)

    def with_pickle() -> None:
        socket.send(pickle.dumps(plain))
        mix(pickle.loads(socket.recv()))

    def with_few_copies() -> None:
        socket.send(pickle.dumps(plain, protocol=5), copy=False)
        mix(pickle.loads(socket.recv(copy=False).buffer))

    return [
        Way("pickle over ZeroMQ", plain, with_pickle),
        Way("the same, protocol 5 and copy=False", plain, with_few_copies),
        Way("gradwire, NumPy's memory", plain, lambda: gossip.average(plain)),
        Way("gradwire, pool memory", pooled, lambda: gossip.average(pooled)),
    ]


def compare(comm: gradwire.Communicator, ways: list[Way], turns: int, scale: float) -> None:
    """The ways take turns. Each gets a rewritten tensor, and counts as its slower rank."""
    for turn in range(-WARM_UP_TURNS, turns):
        for way in ways:
            way.x.fill(turn + comm.rank)
            comm.barrier()
            began = time.perf_counter()
            way.run()
            elapsed = np.array(time.perf_counter() - began)
            way.seconds.append(float(comm.allreduce(elapsed, "max")))
            if not way.x.min() == way.x.max() == (2 * turn + 1) * scale:
                raise SystemExit(f"{way.name} gave a wrong result")
    peer = statistics.median(ways[0].seconds[WARM_UP_TURNS:])
    for way in ways if comm.rank == 0 else []:
        times = way.seconds[WARM_UP_TURNS:]
        median = statistics.median(times)
        spread = f"({1e3 * min(times):.1f} to {1e3 * max(times):.1f})"
        print(f"  {way.name:38}{1e3 * median:7.1f} ms {spread:18}{peer / median:5.1f}x")


def microseconds(call: Callable[[], object], repeats: int = 20_000) -> float:
    def batch() -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - began) / repeats * 1e6

    return statistics.median(batch() for _ in range(9))


def time_calls(alone: gradwire.Communicator, name: str, x: gradwire.Array) -> None:
    gossip = alone.gossip(x)

    def send_and_receive() -> None:
        alone.send(x, 0)
        alone.recv(x, 0)

    print(
        f"  {name:7}allreduce {microseconds(lambda: alone.allreduce(x)):.2f}, "
        f"average {microseconds(lambda: gossip.average(x)):.2f}, "
        f"send or recv {microseconds(send_and_receive) / 2:.2f}, "
        f"barrier {microseconds(alone.barrier):.2f}"
    )


def main() -> None:
    # On a pinned rank, Gloo's polling thread would otherwise hold up its calls.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=RESNET_50_PARAMETERS, help="float32 values")
    parser.add_argument("--turns", type=int, default=15)
    options = parser.parse_args()
    with gradwire.open() as comm, tempfile.TemporaryDirectory() as folder:
        if comm.size != 2:
            raise SystemExit("start two ranks on one host: gradwire run -n 2 -- python compare.py")
        say = print if comm.rank == 0 else lambda _: None
        say(f"allreduce of {4 * options.count / 1e6:.0f} MB")
        compare(
            comm, allreduce_ways(comm, options.count, from_rank_0(comm, folder)), options.turns, 1
        )
        dist.destroy_process_group()
        say("averaging")
        with zeromq_pair(comm) as socket:
            compare(comm, averaging_ways(comm, options.count, socket), options.turns, 0.5)
        say("microseconds for a whole call on 64 bytes in a job of one rank, C's share included")
        if comm.rank == 0:
            with gradwire.open(rank=0, size=1) as alone:
                time_calls(alone, "NumPy", np.zeros(16, np.float32))
                time_calls(alone, "torch", torch.zeros(16))
        comm.barrier()


if __name__ == "__main__":
    main()
