"""The few figures that the README shows."""

from collections.abc import Iterator, Sequence

from comparison.contenders import MIB
from comparison.experiments import LINK_BYTES, RESNET_50
from comparison.markdown import durations, number, table
from comparison.results import OURS, Results

HEADLINES = (
    ("Average 102 MB (ResNet-50), shm", "average", "pool memory", RESNET_50),
    ("Average 1 MiB, shm", "average", "pool memory", MIB),
    ("Allreduce 102 MB, shm", "allreduce", "pool memory", RESNET_50),
    ("64 B round trip, shm", "round-trip", "gw_send and gw_recv", 64),
    ("64 B round trip, dpdk on memif", "dpdk-round-trip", "dpdk", 64),
    ("Average 25 MB at 1 Gbit/s, `int8`", "codec-rounds", "int8", LINK_BYTES),
)


def table_of(results: Results) -> str:
    def lines() -> Iterator[Sequence[object]]:
        for work, experiment, way, size in HEADLINES:
            rows = results.where(experiment=experiment, bytes=size)
            ours = rows.best(side=OURS, way=way)
            peers = [rows.best(side=s) for s in rows.distinct("side") if s not in (OURS, "memcpy")]
            peer = min(peers, key=lambda figure: figure.time)
            theirs = f"{durations(peer.time)}, {peer.side}"
            yield [work, durations(ours.time), theirs, number(peer.time / ours.time)]

    return table(["Two ranks, a core each", "gradwire", "The fastest peer", "Ratio"], lines())
