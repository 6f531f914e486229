"""Jobs for the tests: ranks as threads of this process, or as processes of their own."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gradwire

PATIENCE = 120


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def job_environment(**more):
    """For a child process: a job that no other can be mistaken for."""
    return os.environ | {
        "GW_KEY": secrets.token_hex(16),
        "GW_JOB": secrets.token_hex(8),
        "GW_OP_TIMEOUT": str(PATIENCE),
        "GW_PEER_TIMEOUT": "30",
        **more,
    }


def in_threads(size, function, **settings):
    """Call function(comm) on every rank, and return the results in rank order."""
    cards, met = [b""] * size, threading.Barrier(size, timeout=PATIENCE)
    settings = {"key": secrets.token_hex(16), "op_timeout": PATIENCE} | settings

    def run(rank):
        def allgather(mine):
            cards[rank] = mine
            met.wait()
            gathered = list(cards)
            met.wait()
            return gathered

        with gradwire.open(rank=rank, size=size, allgather=allgather, **settings) as comm:
            return function(comm)

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, gradwire.RankLostError))
    return [future.result() for future in futures]


def on_ranks(size, **settings):
    """Make a test of a function that takes a communicator."""

    def decorate(function):
        def test():
            in_threads(size, function, **settings)

        return test

    return decorate


def run(command, status=0, timeout=PATIENCE, **environment):
    """Run a command to its end, and return its output. `status` may be None for any."""
    with subprocess.Popen(
        command,
        env=job_environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert status is None or process.returncode == status, output
    return output


def in_processes(size, source, *flags, status=0, **environment):
    """Run Python source on every rank under `gradwire run`, and return what they printed."""
    program = [sys.executable, "-c", textwrap.dedent(source)]
    command = ["gradwire", "run", "-n", str(size), *flags, "--", *program]
    return run(command, status, **environment)
