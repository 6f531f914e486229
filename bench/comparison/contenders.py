"""One turn of each program other than Open MPI."""

import re
import secrets
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from comparison.launch import ROOT, Command, Failure, Site, rows_in, run, started, with_settings
from comparison.results import OURS, Row

MIB = 1 << 20
FRAME_BYTES = 1514  # an MTU of 1500
# On normal values, correct codecs have relative errors of 0.0017, 0.0070 and 0.957.
ERRORS_MAX = {"bf16": 0.002, "int8": 0.008, "topk:0.01": 0.97}


def listed(sizes: Sequence[int]) -> list[str]:
    return ["--sizes", ",".join(map(str, sizes))] if sizes else []


def memif_port(rank: int, name: str, options: str) -> str:
    role = ("server", "client")[rank]
    return f"net_memif0,role={role},socket=compare-{name},socket-abstract=yes,{options}"


@dataclass
class Contenders:
    site: Site
    seconds: float

    def bench(self, *arguments: object) -> Command:
        return [self.site.build / "gradwire", "bench", *arguments, "--json"]

    def gradwire_output(self, arguments: Command, settings: Sequence[Mapping[str, object]]) -> str:
        command = self.bench(*arguments, "--seconds", self.seconds)
        return self.site.pair(*(with_settings(each, command) for each in settings))

    def gradwire(self, way: str, driver: str, *arguments: object) -> list[Row]:
        output = self.gradwire_output([*arguments, "--driver", driver], [{}, {}])
        # Every peer's allreduce is in place.
        rows = [{"bytes": 0} | row | row.pop("in_place", {}) for row in rows_in(output)]
        return [row | {"side": OURS, "way": way} for row in rows]

    def probe(self) -> float:
        """How far apart the ranks' cores are now: the microseconds of 8 bytes one way, on shm."""
        command = self.bench("latency", "--driver", "shm", "--sizes", 8, "--seconds", 0.005)
        (row,) = rows_in(self.site.pair(command, command))
        return float(row["time_us"])

    def gradwire_here(
        self, way: str, ranks: int, *arguments: object, wrapper: Command = ()
    ) -> list[Row]:
        """With its own launcher, which lays out a network for dpdk."""
        began = time.monotonic()
        command = self.bench(*arguments, "-n", ranks, "--seconds", self.seconds)
        rows = rows_in(run(self.site.on_both_cpus([*wrapper, *command])))
        job = {"side": OURS, "way": way, "job_seconds": time.monotonic() - began}
        return [row | job for row in rows]

    def gradwire_on_memif(self, mtu: int, rings: str) -> list[Row]:
        """A row's time is that of one message of 1 MiB."""
        name = secrets.token_hex(8)
        settings = [
            {"GW_DPDK_PORT": memif_port(rank, name, rings), "GW_DATAGRAM_MTU": mtu}
            | {"GW_DPDK_ADDRESS": f"198.18.0.{rank + 1}/24", "GW_DRIVER": "dpdk"}
            for rank in range(2)
        ]
        output = self.gradwire_output(["bandwidth", "--sizes", MIB], settings)
        return [row | {"side": OURS, "way": f"MTU {mtu}", "mtu": mtu} for row in rows_in(output)]

    def gradwire_on_verbs(self, messages: int) -> list[Row]:
        arguments = ["bandwidth", "--sizes", MIB, "--iterations", messages, "--warmup", messages]
        settings = {"GW_DRIVER": "verbs", "GW_LOG": "debug"}
        output = self.gradwire_output(arguments, [settings, settings])
        links = re.findall(r"(\d+) work requests, (\d+) doorbells and (\d+) staged bytes", output)
        (row,) = rows_in(output)
        requests, doorbells, staged = (sum(int(link[i]) for link in links) for i in range(3))
        row["work_requests"], row["doorbells"] = (
            requests / (2 * messages),
            doorbells / (2 * messages),
        )
        row["copied_bytes"] += staged / (2 * messages)
        # The mean, as perftest reports.
        return [row | {"side": OURS, "way": "gw_isend", "time_us": row["mean_us"]}]

    def codecs(self, size: int, codecs: Sequence[str]) -> list[Row]:
        command = self.bench("codec", "--size", size, "--codec", ",".join(codecs))
        passes = {"encode": "encode", "mix": "decode and mix", "add": "decode and add"}
        rows: list[Row] = []
        measured = rows_in(run(self.site.pinned(0, [*command, "--seconds", self.seconds])))
        for row in measured:
            if row["relative_error"] > ERRORS_MAX[row["codec"]]:
                raise Failure(f"{row['codec']} has a relative error of {row['relative_error']}")
            rows += [
                {"side": OURS, "way": f"{row['codec']} {name}", "bytes": size}
                | {"time_us": row[f"{key}_us"], "p99_us": row[f"{key}_p99_us"]}
                for key, name in passes.items()
                if f"{key}_us" in row
            ]
        limit = {key: min(row[f"memcpy_{key}"] for row in measured) for key in ("us", "p99_us")}
        times = {"time_us": limit["us"], "p99_us": limit["p99_us"]}
        return [*rows, {"side": "memcpy", "way": "on one core", "bytes": size} | times]

    def python_peer(self, script: str, name: str, sizes: Sequence[int]) -> Command:
        # Without compiled modules, each turn would take several times as long to load PyTorch.
        cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": self.site.build / "pycache"}
        peer = [sys.executable, ROOT / "bench/peers" / script, name, self.seconds, *sizes]
        return with_settings(cache, peer)

    def python_pair(self, operation: str, sizes: Sequence[int]) -> list[Row]:
        peer = self.python_peer("two_ranks.py", operation, sizes)
        return rows_in(self.site.pair(peer, peer))

    def python_alone(self, name: str, size: int) -> list[Row]:
        return rows_in(run(self.site.pinned(0, self.python_peer("one_core.py", name, [size]))))

    def testpmd(self, rings: str) -> list[Row]:
        """A row's time is that of 1 MiB of whole frames."""
        name = secrets.token_hex(8)

        def command(rank: int, mode: str) -> Command:
            cpu = re.split("[,-]", self.site.cpus[rank])[0]
            return self.site.pinned(rank, [
                "stdbuf", "-oL", "dpdk-testpmd", "--no-huge", "-m", 512, "--no-pci", "--no-shconf",
                "--no-telemetry", "--lcores", f"0@{cpu},1@{cpu}",
                "--vdev", memif_port(rank, name, rings), "--",
                f"--forward-mode={mode}", f"--txpkts={FRAME_BYTES}", "--total-num-mbufs=8192",
                "--stats-period=1",
            ])  # fmt: skip

        rates: list[int] = []
        deadline = time.monotonic() + 60
        with started(command(0, "rxonly")) as receiver:
            while "Rx-pps" not in receiver.text() and time.monotonic() < deadline:
                time.sleep(0.2)
            with started(command(1, "txonly")) as sender:
                while len(rates) < 3 and time.monotonic() < deadline:
                    time.sleep(0.5)
                    rates = list(map(int, re.findall(r"Rx-pps: +([1-9]\d*)", receiver.text())))
                if len(rates) < 3:
                    raise Failure(f"testpmd moved no packets:\n{receiver.text()}{sender.text()}")
        # The sender started during the first second.
        microseconds = 1e6 * MIB / (statistics.median(rates[1:]) * FRAME_BYTES)
        return [{"side": "testpmd", "way": rings, "bytes": MIB, "time_us": microseconds}]

    def perftest(self, messages: int, options: Sequence[str]) -> list[Row]:
        server = ["ib_write_bw", "-F", "-s", MIB, "-n", messages, "-p", self.site.free_port()]
        server += options
        # The client gives up at once while the server is not listening.
        retry = 'for _ in $(seq 30); do sleep 1; "$@" && exit; done; exit 1'
        output = self.site.pair(server, ["sh", "-c", retry, "sh", *server, self.site.first_host])
        found = re.search(rf"^ *{MIB} +\d+ +[\d.]+ +([\d.]+)", output, re.MULTILINE)
        if not found:
            raise Failure(f"ib_write_bw printed no rate:\n{output}")
        microseconds = 1e6 / float(found[1])
        return [{"side": "perftest", "way": "ib_write_bw", "bytes": MIB, "time_us": microseconds}]
