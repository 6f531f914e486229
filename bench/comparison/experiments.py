"""What is compared. Each experiment yields one turn after another, in which all sides run."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from comparison import mpi, steadiness
from comparison.contenders import MIB, Contenders, listed
from comparison.launch import ROOT, Command, rows_in, run
from comparison.mpi import Mpi
from comparison.results import Row

RESNET_50 = 102_228_128
LINK_BYTES = 25_000_000
LINK_MBIT = 1000
CODEC_BYTES = 100_000_000
DESCRIPTORS_MAX = 1024
ATTEMPTS = 3  # of a turn in which the host moved the cores
SMALL_SIZES = [64 << 2 * i for i in range(7)]
MIDDLE_SIZES = [MIB, 4 * MIB, 16 * MIB]
DENSE_CODECS = ["none", "bf16", "int8"]
CODECS = [*DENSE_CODECS, "int4", "topk:0.01"]
# Two ranks on it have the weights of a pair, but a directed graph never takes a pair's short cut.
ANY_GRAPH = ["--graph", "exponential", "--memory", "heap"]

Turns = Iterator[list[Row]]


@dataclass
class Lab:
    run: Contenders
    driver: str
    turns: int
    largest: int  # sizes are cut down to this, for a quick look

    def cut(self, *sizes: int) -> list[int]:
        return list(dict.fromkeys(min(size, self.largest) for size in sizes))

    def ours(self, way: str, *arguments: object) -> list[Row]:
        return self.run.gradwire(way, self.driver, *arguments)

    def together(self, *sides: steadiness.Side) -> list[Row]:
        if self.run.site.hosts:
            return [row for side in sides for row in side()]
        return steadiness.together(sides, self.run.probe, min(ATTEMPTS, self.turns))

    def mpi(self, operation: str, ranks: int = 2) -> Mpi:
        site = self.run.site
        return Mpi(site, operation, mpi.network(site) if site.hosts else mpi.shared_memory(), ranks)

    def mpi_on_tcp(self, operation: str) -> Mpi:
        return Mpi(self.run.site, operation, mpi.tcp(self.run.site))

    def nested(self, wrapper: Command, experiments: str, *options: object) -> list[Row]:
        """A whole run of some experiments, inside a guest or namespaces."""
        command = [
            *wrapper, "env", f"PYTHONPATH={ROOT / 'bench'}", sys.executable, "-m", "comparison",
            "--rows", "--only", experiments, "--build", self.run.site.build, "--turns", self.turns,
            "--seconds", self.run.seconds, "--largest", self.largest, *options,
        ]  # fmt: skip
        return rows_in(run(command))


def average(lab: Lab) -> Turns:
    peer = lab.mpi("average")
    sizes = lab.cut(*SMALL_SIZES, *MIDDLE_SIZES, RESNET_50)
    large = lab.cut(MIB, RESNET_50)
    limit = Mpi(lab.run.site, "memcpy", [t for t in peer.transports if t.name != "UCX"][:1])
    while True:
        rows = []
        # A size at a time, so that the sides meet the host in the same mood.
        for size in sizes:
            arguments = ["average", *listed([size])]
            rows += lab.together(
                partial(lab.ours, "pool memory", *arguments),
                partial(lab.ours, "malloc memory, any graph", *arguments, *ANY_GRAPH),
                partial(peer.turn, lab.run.seconds, [size]),
            )
        rows += lab.run.python_pair("average", lab.cut(64, *large))
        copies = limit.turn(lab.run.seconds, large)
        yield rows + [row | {"side": "memcpy", "way": "on both cores"} for row in copies]


def tensor_list(lab: Lab) -> Turns:
    while True:
        yield lab.together(
            lambda: lab.ours("one vector", "average", "--sizes", RESNET_50),
            lambda: lab.ours("161 tensors", "average", "--model", "resnet50"),
        )


def allreduce(lab: Lab) -> Turns:
    peer, sizes = lab.mpi("allreduce"), lab.cut(64, MIB, RESNET_50)
    while True:
        yield lab.together(
            lambda: lab.ours("pool memory", "allreduce", *listed(sizes)),
            lambda: lab.ours("malloc memory", "allreduce", *listed(sizes), "--memory", "heap"),
            lambda: peer.turn(lab.run.seconds, sizes),
            lambda: lab.run.python_pair("allreduce", sizes),
        )


def round_trips(rows: list[Row]) -> list[Row]:
    return [row | {key: 2 * row[key] for key in ("time_us", "p99_us")} for row in rows]


def round_trip(lab: Lab) -> Turns:
    peer = lab.mpi("latency")
    while True:
        rows = lab.together(
            lambda: lab.ours("gw_send and gw_recv", "latency", "--sizes", 64),
            lambda: peer.turn(lab.run.seconds, [64]),
        )
        yield round_trips(rows)


def barrier(lab: Lab) -> Turns:
    peer = lab.mpi("barrier")
    while True:
        yield lab.together(
            lambda: lab.ours("gw_barrier", "barrier"), lambda: peer.turn(lab.run.seconds, [0])
        )


def crowded(ranks: int, sizes: Sequence[int]) -> Callable[[Lab], Turns]:
    def turns(lab: Lab) -> Turns:
        peer, cut = lab.mpi("average", ranks), lab.cut(*sizes)
        arguments = ["average", "--driver", "shm", "--memory", "heap", *listed(cut)]
        while True:
            yield lab.together(
                lambda: lab.run.gradwire_here("malloc memory", ranks, *arguments),
                lambda: peer.turn(lab.run.seconds, cut),
            )

    return turns


def dpdk_round_trip(lab: Lab) -> Turns:
    peer, arguments = lab.mpi_on_tcp("latency"), ["latency", "--sizes", 64]

    def kernel() -> list[Row]:
        rows = lab.run.gradwire("gradwire's tcp", "tcp", *arguments)
        return [row | {"side": "kernel TCP"} for row in rows + peer.turn(lab.run.seconds, [64])]

    ours = partial(lab.run.gradwire_here, "dpdk", 2, *arguments, "--driver", "dpdk")
    while True:
        yield round_trips(lab.together(ours, kernel))


def dpdk_goodput(lab: Lab) -> Turns:
    while True:
        yield lab.together(
            lambda: lab.run.gradwire_on_memif(9000, "bsize=9216,rsize=6"),
            lambda: lab.run.gradwire_on_memif(1500, "bsize=2048,rsize=8"),
            lambda: lab.run.testpmd("bsize=2048,rsize=8"),
            lambda: lab.run.testpmd("bsize=2048,rsize=10"),
        )


def loopback(lab: Lab) -> Turns:
    peer, sizes = lab.mpi_on_tcp("average"), lab.cut(RESNET_50)
    arguments = ["average", *listed(sizes)]
    on_dpdk = [*arguments, "--driver", "dpdk"]
    while True:
        yield lab.together(
            lambda: lab.run.gradwire("tcp", "tcp", *arguments),
            lambda: lab.run.gradwire_here("dpdk", 2, *on_dpdk),
            lambda: lab.run.gradwire_here("dpdk, int8", 2, *on_dpdk, "--codec", "int8"),
            lambda: peer.turn(lab.run.seconds, sizes),
        )


def verbs_sends(lab: Lab) -> Turns:
    messages = 32 if os.environ.get("GW_IN_VM") else 4096
    flags = {"GW_VERBS_DEVICE": "-d", "GW_VERBS_PORT": "-i", "GW_VERBS_GID_INDEX": "-x"}
    options = [
        word for n, flag in flags.items() if n in os.environ for word in (flag, os.environ[n])
    ]
    while True:
        yield lab.run.gradwire_on_verbs(messages) + lab.run.perftest(messages, options)


def soft_roce(lab: Lab) -> Turns:
    guest = [ROOT / "scripts/vm", "--timeout", 1700, "--"]
    yield lab.nested(guest, "verbs", "--driver", "verbs")


def codec_rounds(lab: Lab) -> Turns:
    peer, sizes = lab.mpi("average"), lab.cut(LINK_BYTES)
    if lab.driver == "tcp":
        peer = lab.mpi_on_tcp("average")
    while True:
        rows = peer.turn(lab.run.seconds, sizes)
        for codec in CODECS:
            rows += lab.ours(codec, "average", *listed(sizes), "--codec", codec)
        yield rows


def consensus(lab: Lab) -> Turns:
    sizes = listed(lab.cut(LINK_BYTES))
    while True:
        yield [r for c in CODECS for r in lab.ours(c, "consensus", *sizes, "--codec", c)]


def slow_link(lab: Lab) -> Turns:
    wrapper = [ROOT / "bench/comparison/slow-link", LINK_MBIT]
    hosts = ["--hosts", "198.18.0.1,198.18.0.2", "--cpus", *lab.run.site.cpus]
    yield lab.nested(wrapper, "codec-rounds,consensus", *hosts, "--driver", "tcp")


def codec_costs(lab: Lab) -> Turns:
    arguments = ["average", *listed(lab.cut(RESNET_50))]

    def side(codec: str) -> list[Row]:
        # Only `none` has a short cut for a pair, and CHOCO refuses a directed graph.
        way = ANY_GRAPH if codec == "none" else ["--memory", "heap"]
        return lab.ours(codec, *arguments, *way, "--codec", codec)

    while True:
        yield lab.together(*(partial(side, codec) for codec in CODECS))


def kernels(lab: Lab) -> Turns:
    (size,) = lab.cut(CODEC_BYTES)
    while True:
        rows = lab.run.codecs(size, ["bf16", "int8"])
        yield rows + lab.run.python_alone("piquant", size)


def top_k(lab: Lab) -> Turns:
    (size,) = lab.cut(CODEC_BYTES)
    while True:
        rows = [row for row in lab.run.codecs(size, ["topk:0.01"]) if "add" not in row["way"]]
        yield rows + lab.run.python_alone("topk", size)


def gigabyte(lab: Lab) -> Turns:
    (size,) = lab.cut(RESNET_50)
    # The round with which the benchmark chooses its check is warm-up enough.
    arguments = ["average", "--iterations", 3, "--warmup", 0]

    def both_sizes(codec: str) -> list[Row]:
        at_size = partial(lab.ours, codec, *arguments, "--codec", codec, "--sizes")
        return lab.together(partial(at_size, size), partial(at_size, 10 * size))

    while True:
        yield [row for codec in DENSE_CODECS for row in both_sizes(codec)]


def many_ranks(lab: Lab) -> Turns:
    arguments = ["average", "--driver", "shm", "--sizes", MIB, "--iterations", 3, "--warmup", 0]

    def job(graph: str, ranks: int) -> list[Row]:
        # Both limits, since a rank raises the soft one if it can. The launcher gets them too.
        limit = f"--nofile={DESCRIPTORS_MAX}:{DESCRIPTORS_MAX}"
        wrapper = ["prlimit", limit] if graph == "full" else []
        return lab.run.gradwire_here(
            f"{graph} of {ranks}", ranks, *arguments, "--graph", graph, wrapper=wrapper
        )

    def rings() -> list[Row]:
        return job("ring", 16) + job("ring", 64) + job("ring", 256)

    yield rings() + job("full", 96)  # once, since it is there for its descriptors
    while True:
        yield rings()


@dataclass(frozen=True)
class Experiment:
    turns: Callable[[Lab], Turns]
    here: bool = True  # it is part of a run on one host
    between_hosts: bool = False


EXPERIMENTS = {
    "average": Experiment(average, between_hosts=True),
    "list": Experiment(tensor_list, between_hosts=True),
    "allreduce": Experiment(allreduce, between_hosts=True),
    "round-trip": Experiment(round_trip, between_hosts=True),
    "barrier": Experiment(barrier, between_hosts=True),
    "ring-of-4": Experiment(crowded(4, [MIB, RESNET_50])),
    "ring-of-8": Experiment(crowded(8, [4 * MIB])),
    "dpdk-round-trip": Experiment(dpdk_round_trip),
    "dpdk-goodput": Experiment(dpdk_goodput),
    "loopback": Experiment(loopback),
    "soft-roce": Experiment(soft_roce),
    "verbs": Experiment(verbs_sends, here=False, between_hosts=True),
    "slow-link": Experiment(slow_link),
    "codec-rounds": Experiment(codec_rounds, here=False, between_hosts=True),
    "consensus": Experiment(consensus, here=False, between_hosts=True),
    "codec-costs": Experiment(codec_costs),
    "kernels": Experiment(kernels),
    "top-k": Experiment(top_k),
    "gigabyte": Experiment(gigabyte),
    "many-ranks": Experiment(many_ranks),
}
