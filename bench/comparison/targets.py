"""What the project promises on one host, and whether a run bears it out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from comparison.contenders import MIB
from comparison.experiments import (
    CODEC_BYTES,
    DENSE_CODECS,
    DESCRIPTORS_MAX,
    LINK_BYTES,
    LINK_MBIT,
    RESNET_50,
)
from comparison.mpi import SIDE as MPI
from comparison.results import OURS, NotMeasured, Results

NO_SLOWER = 1 / 1.1
TIMES_MPI = "times MPI's speed"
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


def speed(experiment: str, size: int, way: str, peer: str, peers_way: str = "") -> Measure:
    def measure(results: Results) -> float:
        rows = results.where(experiment=experiment, bytes=size)
        theirs = rows.where(way=peers_way) if peers_way else rows
        return theirs.best(side=peer).time / rows.best(side=OURS, way=way).time

    return measure


def worst_average(way: str) -> Measure:
    def measure(results: Results) -> float:
        sizes = results.where(experiment="average").distinct("bytes")
        if not sizes:
            raise NotMeasured("average")
        return min(speed("average", size, way, MPI)(results) for size in sizes)

    return measure


def share_of_link(results: Results) -> float:
    ours = results.best(experiment="codec-rounds", side=OURS, way="none", bytes=LINK_BYTES)
    return 8 * LINK_BYTES / ours.time / LINK_MBIT


def tenfold(results: Results) -> float:
    rows = results.where(experiment="gigabyte")
    return max(
        rows.best(way=way, bytes=10 * RESNET_50).time / rows.best(way=way, bytes=RESNET_50).time
        for way in DENSE_CODECS
    )


def memory_at_a_gigabyte(results: Results) -> float:
    rows = results.where(experiment="gigabyte", bytes=10 * RESNET_50)
    return max(rows.best(way=way)["other_memory_bytes"] for way in DENSE_CODECS) / MIB


def of_job(way: str, key: str) -> Measure:
    return lambda results: results.best(experiment="many-ranks", way=way)[key]


def growth(key: str) -> Measure:
    return lambda rows: of_job("ring of 256", key)(rows) / of_job("ring of 16", key)(rows)


def on_shared_memory() -> Iterator[Target]:
    for way, least in (("pool memory", 1.8), ("malloc memory, any graph", 1.3)):
        for name, size in (("1 MiB", MIB), ("102 MB", RESNET_50)):
            measure = speed("average", size, way, MPI)
            yield Target(f"Average {name}, shm, {way}", TIMES_MPI, measure, least)
        worst = worst_average(way)
        yield Target(f"Average at its worst size, shm, {way}", TIMES_MPI, worst, NO_SLOWER)
    flat = speed("list", RESNET_50, "one vector", OURS, "161 tensors")
    yield Target("ResNet-50 as a list", "times one vector's time", flat, most=1.2)
    for peer, unit in ((MPI, TIMES_MPI), ("Gloo", "times Gloo's speed")):
        measure = speed("allreduce", RESNET_50, "pool memory", peer)
        yield Target("Allreduce 102 MB, shm", unit, measure, 3)
    for work, experiment, size, way in (
        ("64 B round trip, shm", "round-trip", 64, "gw_send and gw_recv"),
        ("Barrier, shm", "barrier", 0, "gw_barrier"),
        ("Ring of 8 on two cores, 4 MiB", "ring-of-8", 4 * MIB, "malloc memory"),
    ):
        yield Target(work, TIMES_MPI, speed(experiment, size, way, MPI), NO_SLOWER)


def on_networks() -> Iterator[Target]:
    for work, experiment, size, way, peer, least in (
        ("64 B round trip, dpdk", "dpdk-round-trip", 64, "dpdk", "kernel TCP", 4),
        ("Goodput, dpdk, MTU 1500", "dpdk-goodput", MIB, "MTU 1500", "testpmd", 0.6),
        ("1 MiB sends, verbs", "verbs", MIB, "gw_isend", "perftest", 0.9),
    ):
        yield Target(work, f"times {peer}'s speed", speed(experiment, size, way, peer), least)
    for way, least in (("tcp", NO_SLOWER), ("dpdk", 1.5), ("dpdk, int8", 3)):
        measure = speed("loopback", RESNET_50, way, MPI)
        yield Target(f"Average 102 MB, {way}", f"{TIMES_MPI} on TCP", measure, least)
    yield Target("Average 25 MB at 1 Gbit/s, `none`", "of the link's rate", share_of_link, 0.9)
    for codec, least in (("int8", 3.5), ("topk:0.01", 10)):
        measure = speed("codec-rounds", LINK_BYTES, codec, MPI)
        yield Target(f"Average 25 MB at 1 Gbit/s, `{codec}`", TIMES_MPI, measure, least)


def on_one_core() -> Iterator[Target]:
    for codec in ("bf16", "int8"):
        for step, theirs in (("encode", "encode"), ("decode and mix", "decode and add")):
            work, way = f"`{codec}` {step}", f"{codec} {step}"
            measure = speed("kernels", CODEC_BYTES, way, "memcpy")
            yield Target(work, "times memcpy's speed", measure, 0.75)
            if codec == "int8":
                measure = speed("kernels", CODEC_BYTES, way, "pi-quant", theirs)
                yield Target(work, "times pi-quant's speed", measure, 1)
    measure = speed("top-k", CODEC_BYTES, "topk:0.01 encode", "torch.topk")
    yield Target("Top 1% of 25 M values", "times torch.topk's speed", measure, 10)


def at_scale() -> Iterator[Target]:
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
    for target in (*on_shared_memory(), *on_networks(), *on_one_core(), *at_scale()):
        try:
            yield target, target.measure(results)
        except NotMeasured:
            continue
