"""Ranks as forks of this process, which saves each of them the seconds of importing PyTorch."""

import io
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from datetime import timedelta
from multiprocessing.connection import wait

import torch
import torch.distributed as dist
from ranks import PATIENCE, free_port, job_environment

import gradwire.torch  # noqa: F401

TIMEOUT = timedelta(seconds=PATIENCE)
_GRACE = 2  # For the others to say what they saw, once a rank has failed.
_FORK = multiprocessing.get_context("fork")


def _live(function, rank, environment, report):
    os.environ.update(environment)
    torch.set_num_threads(1)
    try:
        function(rank)
    except BaseException:
        report.send(f"rank {rank}: {traceback.format_exc()}")
    else:
        report.send(None)


def in_forks(size, function, dying=(), restart=False):
    """Call function(rank) in a job's environment. Ranks in `dying` must be killed once."""
    job = job_environment(GW_SIZE=str(size), GW_RENDEZVOUS=f"127.0.0.1:{free_port()}")
    running, dying, failures = {}, set(dying), []

    def start(rank, **more):
        reader, writer = _FORK.Pipe(duplex=False)
        environment = job | {"GW_RANK": str(rank), **more}
        process = _FORK.Process(target=_live, args=(function, rank, environment, writer))
        process.start()
        writer.close()
        running[reader] = rank, process

    deadline = time.monotonic() + 2 * PATIENCE
    try:
        for rank in range(size):
            start(rank)
        while running:
            ended = wait(running, _GRACE if failures else deadline - time.monotonic())
            if not ended:
                failures.append(f"ranks {[rank for rank, _ in running.values()]} still wait")
                break
            rank, process = running[ended[0]]
            with ended[0] as reader:
                try:
                    failures += filter(None, [reader.recv()])
                except EOFError:
                    pass
            process.join(PATIENCE)
            assert process.exitcode is not None, f"rank {rank} does not exit"
            del running[reader]
            if process.exitcode == -signal.SIGKILL and rank in dying:
                dying.remove(rank)
                if restart:
                    start(rank, GW_REJOIN="auto")
            elif process.exitcode != 0:
                failures.append(f"rank {rank} ended with {process.exitcode}")
    finally:
        for _, process in running.values():
            process.kill()
            process.join()
    assert not failures, "\n".join(failures)
    assert not dying


def in_group(size, backend="gradwire", dying=(), **options):
    """Make a test of function(rank), which runs in a default process group."""

    def decorate(function):
        def test():
            with tempfile.TemporaryDirectory() as folder:

                def life(rank):
                    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
                    store = dist.FileStore(f"{folder}/store", -1)
                    store.set_timeout(TIMEOUT)
                    place = {"store": store, "rank": rank, "world_size": size}
                    dist.init_process_group(backend, timeout=TIMEOUT, **place, **options)
                    function(rank)
                    if dist.is_initialized():
                        dist.destroy_process_group()

                in_forks(size, life, dying)

        return test

    return decorate


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def round_trip(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def same(actual, expected):
    expected = torch.as_tensor(expected, dtype=actual.dtype)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)
