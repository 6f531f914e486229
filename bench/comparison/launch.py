"""Where the ranks run, and starting them there, pinned alike whatever the program."""

import contextlib
import functools
import json
import os
import random
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comparison.results import Row

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 1800

Command = Sequence[object]


class Failure(Exception):
    """A program failed, or gave a wrong result."""


@contextlib.contextmanager
def started(command: Command) -> Iterator["Program"]:
    """The program and all that it starts end with the block."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        words = [str(word) for word in command]
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
            )
        except OSError as error:
            raise Failure(f"cannot start {words[0]}: {error.strerror}") from error
        try:
            yield Program(process, Path(f"/proc/self/fd/{output.fileno()}"))
        finally:
            # Launchers pass the first on to their ranks.
            for ending in (signal.SIGTERM, signal.SIGKILL):
                if process.poll() is None:
                    os.killpg(process.pid, ending)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(10)


@dataclass
class Program:
    process: subprocess.Popen[bytes]
    output: Path

    def text(self) -> str:
        return self.output.read_text(errors="replace")

    def finish(self) -> str:
        # Popen.wait with a timeout would poll: on the ranks' cores, and up to 50 ms late.
        alarm = threading.Timer(PATIENCE_SECONDS, self.process.terminate)
        alarm.start()
        try:
            status = self.process.wait()
        finally:
            alarm.cancel()
        if status != 0:
            raise Failure(f"this failed or did not end: {self.process.args!r}\n{self.text()}")
        return self.text()


def run(command: Command) -> str:
    with started(command) as program:
        return program.finish()


def rows_in(output: str) -> list[Row]:
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"')]


def with_settings(settings: Mapping[str, object], command: Command) -> Command:
    return ["env", *(f"{name}={value}" for name, value in settings.items()), *command]


@functools.cache
def mpi_version() -> str:
    found = re.search(r"\d+\.\d+\.\d+", run(["mpirun", "--version"]))
    if not found:
        raise Failure("mpirun names no version; put Open MPI's first on the PATH")
    return found[0]


def has_new_mpi() -> bool:
    return int(mpi_version().split(".")[0]) >= 5


@dataclass
class Site:
    build: Path
    cpus: list[str]  # of each of the two ranks, as taskset takes them
    hosts: list[str] = field(default_factory=list)  # none is this one alone
    settings: list[dict[str, str]] = field(default_factory=lambda: [{}, {}])  # of each rank

    @property
    def first_host(self) -> str:
        return self.hosts[0] if self.hosts else "127.0.0.1"

    def free_port(self) -> int:
        if self.hosts:
            return random.randrange(28000, 32000)
        with socket.create_server((self.first_host, 0)) as probe:
            return int(probe.getsockname()[1])

    def on_both_cpus(self, command: Command) -> Command:
        return ["taskset", "-c", ",".join(self.cpus), *command]

    def pinned(self, rank: int, command: Command) -> Command:
        return ["taskset", "-c", self.cpus[rank], *with_settings(self.settings[rank], command)]

    def pair(self, first: Command, second: Command) -> str:
        """Run one command as each rank, with the variables that torchrun would set."""
        job = {"WORLD_SIZE": 2, "MASTER_ADDR": self.first_host, "MASTER_PORT": self.free_port()}
        if not self.hosts:
            job |= {"LOCAL_WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": "lo"}
        commands = [with_settings({**job, "RANK": i}, c) for i, c in enumerate((first, second))]
        if self.hosts:
            return self.mpi_pair({}, commands)
        with (
            started(self.pinned(0, commands[0])) as one,
            started(self.pinned(1, commands[1])) as other,
        ):
            return one.finish() + other.finish()

    def mpirun(self, parameters: Mapping[str, object], ranks: int) -> Command:
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        if self.hosts:
            command += ["--host", ",".join(self.hosts)]
            command += [f for n in os.environ if re.match("GW_|UCX_|GLOO_", n) for f in ("-x", n)]
        elif not has_new_mpi():
            parameters = {**parameters, "plm": "isolated", "oob_tcp_if_include": "lo"}
        for name, value in parameters.items():
            command += ["--mca", name, str(value)]
        return [*command, "--stdin", "none", "-n", ranks]

    def mpi_pair(self, parameters: Mapping[str, object], commands: Sequence[Command]) -> str:
        # One command for both ranks: Open MPI 5.0.7 crashes on two with a colon between them.
        one, other = (shlex.join(map(str, self.pinned(i, c))) for i, c in enumerate(commands))
        script = f'[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec {one}; exec {other}'
        return run([*self.mpirun(parameters, 2), "sh", "-c", script])
