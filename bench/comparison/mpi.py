"""Open MPI, on each of its transports and in each way that bench/peers/mpi knows."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from comparison.launch import Failure, Site, has_new_mpi, rows_in, run, with_settings
from comparison.results import Row

SIDE = "Open MPI"
FINALISTS = 3


@dataclass(frozen=True)
class Transport:
    name: str
    parameters: Mapping[str, object]
    settings: Mapping[str, str] = field(default_factory=dict)


def ucx(name: str, settings: Mapping[str, str]) -> Transport:
    return Transport(name, {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}, settings)


def shared_memory() -> list[Transport]:
    def parameters(single_copy: str) -> Mapping[str, object]:
        if has_new_mpi():
            smsc = single_copy.replace("none", "^cma,knem,xpmem")
            return {"pml": "ob1", "btl": "self,sm", "smsc": smsc}
        return {"pml": "ob1", "btl": "self,vader", "btl_vader_single_copy_mechanism": single_copy}

    return [
        Transport("shared memory", parameters("none")),
        Transport("cross-memory attach", parameters("cma")),
        ucx("UCX", {"UCX_TLS": "self,sm"}),
    ]


def tcp(site: Site) -> list[Transport]:
    plain = {"pml": "ob1", "btl": "self,tcp"} | ({} if site.hosts else {"btl_tcp_if_include": "lo"})
    # This saves chunks of up to 1 MiB a round trip.
    eager = {"btl_tcp_eager_limit": 1052672, "btl_tcp_max_send_size": 2 * 1052672}
    return [Transport("TCP", plain), Transport("TCP, eager to 1 MiB", {**plain, **eager})]


def network(site: Site) -> list[Transport]:
    return [ucx("UCX", {}), *tcp(site)]


@dataclass
class Mpi:
    """One operation. Its first turn is a heat of all ways, and later ones run the fastest few."""

    site: Site
    operation: str
    transports: Sequence[Transport]
    ranks: int = 2
    finalists: dict[int, list[Row]] = field(default_factory=dict)

    def time(self, transport: Transport, seconds: float, requests: Sequence[object]) -> list[Row]:
        peer = [self.site.build / "bench/mpi-peer", self.operation, seconds, *requests]
        command = with_settings(transport.settings, peer)
        parameters = {**transport.parameters, "mpi_yield_when_idle": int(self.ranks > 2)}
        if self.ranks == 2:
            output = self.site.mpi_pair(parameters, [command, command])
        else:
            launcher = self.site.mpirun(parameters, self.ranks)
            output = run(self.site.on_both_cpus([*launcher, *command]))
        return [
            row
            | {"side": SIDE, "way": f"{row['way']}, {transport.name}"}
            | {"transport": transport.name, "request": f"{row['bytes']}:{row['way']}"}
            for row in rows_in(output)
        ]

    def works(self, transport: Transport) -> bool:
        """Containers often forbid cross-memory attach, and not every build has UCX."""
        try:
            self.time(transport, 0.001, [65536])
        except Failure as failure:
            print(f"WARNING: Open MPI cannot use {transport.name}: {failure}", file=sys.stderr)
            return False
        return True

    def heat(self, seconds: float, sizes: Sequence[int]) -> list[Row]:
        if not self.finalists:
            self.transports = [transport for transport in self.transports if self.works(transport)]
        if not self.transports:
            raise Failure("Open MPI has no transport that works here")
        rows = [row for each in self.transports for row in self.time(each, seconds, sizes)]
        for size in sizes:
            # By the fastest iteration, which a busy moment on the host spoils least.
            ranking = sorted((r for r in rows if r["bytes"] == size), key=lambda r: r["min_us"])
            # Each transport's best too, since the host may have changed between their runs.
            winners = list({row["transport"]: row for row in reversed(ranking)}.values())
            self.finalists[size] = [r for r in ranking if r in ranking[:FINALISTS] or r in winners]
        return rows

    def turn(self, seconds: float, sizes: Sequence[int]) -> list[Row]:
        if any(size not in self.finalists for size in sizes):
            return self.heat(seconds, sizes)
        rows = []
        finalists = [row for size in sizes for row in self.finalists[size]]
        for transport in self.transports:
            requests = [row["request"] for row in finalists if row["transport"] == transport.name]
            rows += self.time(transport, seconds, requests) if requests else []
        return rows
