"""From the costs measured on one host to links that it does not have. See docs/performance.md."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from comparison.contenders import MIB
from comparison.markdown import number, table
from comparison.results import OURS, Results

LINKS_GBIT = (100, 400)
IP_UDP_AND_OWN_HEADER_BYTES = 20 + 8 + 32
ETHERNET_OVERHEAD_BYTES = 14 + 4 + 8 + 12  # header, checksum, preamble and gap


@dataclass(frozen=True)
class PacketCost:
    """Nanoseconds of the slower of the sending and the receiving lane."""

    per_packet: float
    per_byte: float

    def gbit_per_lane(self, mtu: int) -> float:
        payload = mtu - IP_UDP_AND_OWN_HEADER_BYTES
        return 8 * (mtu + ETHERNET_OVERHEAD_BYTES) / (self.per_packet + self.per_byte * payload)


def packet_cost(results: Results) -> PacketCost:
    """The line through the times at two MTUs."""
    (small, small_time), (large, large_time) = (
        (payload, 1e3 * results.best(side=OURS, mtu=mtu).time * payload / MIB)
        for mtu in (1500, 9000)
        for payload in [mtu - IP_UDP_AND_OWN_HEADER_BYTES]
    )
    per_byte = (large_time - small_time) / (large - small)
    return PacketCost(small_time - per_byte * small, per_byte)


def lanes_to_fill(gbit_per_lane: float) -> list[int]:
    return [math.ceil(link / gbit_per_lane) for link in LINKS_GBIT]


def packets(results: Results) -> str:
    cost = packet_cost(results)
    rates = {mtu: cost.gbit_per_lane(mtu) for mtu in (1500, 9000)}
    titles = ["MTU", "Gbit/s of a lane", *(f"Lanes for {link}" for link in LINKS_GBIT)]
    return (
        f"A packet costs {number(cost.per_packet)} ns, plus {number(cost.per_byte)} ns a byte.\n\n"
        + table(titles, ([mtu, number(rate), *lanes_to_fill(rate)] for mtu, rate in rates.items()))
    )


def codecs(results: Results) -> str:
    def lines() -> Iterator[Sequence[object]]:
        for figure in results.figures():
            per_byte = 1e3 * figure.time / figure["bytes"]
            share = figure["wire_bytes"] / figure["bytes"]
            yield [
                f"`{figure.way}`",
                number(per_byte),
                f"{number(100 * share)}%",
                *lanes_to_fill(8 * share / per_byte),
                "" if figure.way == "none" else f"{number(8 / per_byte)} Gbit/s",
            ]

    lanes = [f"Lanes for {link}" for link in LINKS_GBIT]
    return table(["Codec", "ns a byte", "Sent", *lanes, "Pays below, for each lane"], lines())


def tables(results: Results) -> dict[str, str]:
    sources = {
        "projected-packets": (packets, results.where(experiment="dpdk-goodput")),
        "projected-codecs": (codecs, results.where(experiment="codec-costs")),
    }
    return {name: make(rows) for name, (make, rows) in sources.items() if rows.rows}
