"""What the project promises on one host, and whether a run bears it out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from comparison.contenders import MIB
from comparison.experiments import DESCRIPTORS_MAX, LINK_BYTES, LINK_MBIT, RESNET_50
from comparison.mpi import SIDE as MPI
from comparison.results import OURS, NotMeasured, Results

NO_SLOWER = 1 / 1.1
FLAT = 1.25  # from 16 ranks to 256

Measure = Callable[[Results], float]


@dataclass(frozen=True)
class Target:
    work: str
    unit: str
    measure: Measure
    least: float = 0
    most: float = float("inf")

    def is_met_by(self, value: float) -> bool:
        return self.least <= value <= self.most


def speed(experiment: str, way: str, peer: str, peers_way: str = "", **size: int) -> Measure:
    def measure(results: Results) -> float:
        rows = results.where(experiment=experiment, **size)
        theirs = rows.where(way=peers_way) if peers_way else rows
        return theirs.best(side=peer).time / rows.best(side=OURS, way=way).time

    return measure


def worst_average(results: Results) -> float:
    sizes = results.where(experiment="average").distinct("bytes")
    if not sizes:
        raise NotMeasured("average")
    return min(speed("average", "pool memory", MPI, bytes=size)(results) for size in sizes)


def share_of_link(results: Results) -> float:
    ours = results.best(experiment="codec-rounds", side=OURS, way="none", bytes=LINK_BYTES)
    return 8 * LINK_BYTES / ours.time / LINK_MBIT


def tenfold(results: Results) -> float:
    rows = results.where(experiment="gigabyte")
    return max(
        rows.best(way=way, bytes=10 * RESNET_50).time / rows.best(way=way, bytes=RESNET_50).time
        for way in ("none", "bf16", "int8")
    )


def memory_at_a_gigabyte(results: Results) -> float:
    rows = results.where(experiment="gigabyte", bytes=10 * RESNET_50)
    return max(rows.best(way=way)["other_memory_bytes"] for way in ("none", "bf16", "int8")) / MIB


def of_job(way: str, key: str) -> Measure:
    return lambda results: results.best(experiment="many-ranks", way=way)[key]


def growth(key: str) -> Measure:
    return lambda rows: of_job("ring of 256", key)(rows) / of_job("ring of 16", key)(rows)


def targets() -> Iterator[Target]:
    times_mpi, any_graph = "times MPI's speed", "malloc memory, any graph"
    for name, size in (("1 MiB", MIB), ("102 MB", RESNET_50)):
        for way, least in (("pool memory", 1.8), (any_graph, 1.3)):
            measure = speed("average", way, MPI, bytes=size)
            yield Target(f"Average {name}, shm, {way}", times_mpi, measure, least)
    yield Target("Average at its worst size, shm", times_mpi, worst_average, NO_SLOWER)
    flat = speed("list", "one vector", OURS, "161 tensors")
    yield Target("ResNet-50 as a list", "times one vector's time", flat, most=1.2)
    for peer in (MPI, "Gloo"):
        measure = speed("allreduce", "pool memory", peer, bytes=RESNET_50)
        yield Target("Allreduce 102 MB, shm", f"times {peer}'s speed", measure, 3)
    for work, experiment, way, least in (
        ("64 B round trip, shm", "round-trip", "gw_send and gw_recv", NO_SLOWER),
        ("Barrier, shm", "barrier", "gw_barrier", NO_SLOWER),
        ("Ring of 8 on two cores, 4 MiB", "ring-of-8", "malloc memory", NO_SLOWER),
        ("Average 102 MB, tcp", "loopback", "tcp", NO_SLOWER),
        ("Average 102 MB, dpdk; MPI on TCP", "loopback", "dpdk", 1.5),
        ("The same with `int8`", "loopback", "dpdk, int8", 3),
        ("Average 25 MB at 1 Gbit/s, `int8`", "codec-rounds", "int8", 3.5),
        ("The same with `topk:0.01`", "codec-rounds", "topk:0.01", 10),
    ):
        yield Target(work, times_mpi, speed(experiment, way, MPI), least)
    yield Target("The same with `none`", "of the link's rate", share_of_link, 0.9)
    for work, experiment, way, peer, least in (
        ("64 B round trip, dpdk", "dpdk-round-trip", "dpdk", "kernel TCP", 4),
        ("Goodput, dpdk, MTU 1500", "dpdk-goodput", "MTU 1500", "testpmd", 0.6),
        ("1 MiB sends, verbs", "verbs", "gw_isend", "perftest", 0.9),
        ("Top 1% of 25 M values", "top-k", "topk:0.01 encode", "torch.topk", 10),
    ):
        yield Target(work, f"times {peer}'s speed", speed(experiment, way, peer), least)
    for codec in ("bf16", "int8"):
        for step, theirs in (("encode", "encode"), ("decode and mix", "decode and add")):
            work, way = f"`{codec}` {step}", f"{codec} {step}"
            yield Target(work, "times memcpy's speed", speed("kernels", way, "memcpy"), 0.75)
            if codec == "int8":
                measure = speed("kernels", way, "pi-quant", theirs)
                yield Target(work, "times pi-quant's speed", measure, 1)
    yield Target("Average 1 GB", "times the time of 102 MB", tenfold, most=11)
    yield Target("Memory beyond that tensor", "MiB", memory_at_a_gigabyte, most=64)
    for what, key, most in (
        ("memory of a rank", "other_memory_bytes", FLAT),
        ("descriptors of a rank", "descriptors", FLAT),
        ("time of a short job", "job_seconds", 256 / 16 / NO_SLOWER),
    ):
        yield Target(f"Ring of 256, {what}", "times that of 16", growth(key), most=most)
    descriptors = of_job("full of 96", "descriptors")
    yield Target("Full graph of 96", "descriptors of a rank", descriptors, most=DESCRIPTORS_MAX)


def verdicts(results: Results) -> Iterator[tuple[Target, float]]:
    for target in targets():
        try:
            yield target, target.measure(results)
        except NotMeasured:
            continue
