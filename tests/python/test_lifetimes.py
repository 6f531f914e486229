"""Threads, signals, forks and exits, at the worst moments."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from alarms import alarm, ctrl_c
from ranks import PATIENCE, free_port, in_processes, in_threads, wait_until

import gradwire


def await_a_waiting_call(comm):
    wait_until(lambda: "gw_recv" in json.dumps(comm.report_records()))


def test_python_runs_while_a_call_waits(alone):
    with ThreadPoolExecutor() as pool:
        receiving = pool.submit(alone.recv, bytearray(1))
        await_a_waiting_call(alone)
        alone.send(b"x", 0)
        assert receiving.result().nbytes == 1


def test_ctrl_c_ends_waits(alone):
    request, inbox = alone.irecv(bytearray(1), tag=1), alone.inbox(2, peers=[0])
    lonely = {"rank": 0, "size": 2, "key": "unused", "rendezvous": f"127.0.0.1:{free_port()}"}
    outbox = alone.outbox(4, peers=[0])
    outbox.send({"x": bytes(1 << 20)})
    for wait in [
        outbox.flush,
        outbox.close,
        lambda: alone.recv(bytearray(1), tag=3),
        lambda: alone.recv(bytearray(1), tag=3, timeout=PATIENCE),
        lambda: alone.send(bytes(1 << 20), 0, tag=3),
        request.wait,
        inbox.next,
        alone.next_change,
        lambda: gradwire.open(**lonely),
    ]:
        began = time.monotonic()
        with pytest.raises(KeyboardInterrupt), alarm(ctrl_c):
            wait()
        assert time.monotonic() - began < 30, "it ended at its timeout"
    alone.send(b"x", 0, tag=1)
    assert request.wait().nbytes == 1


def test_a_handler_that_returns_does_not_end_the_call_and_may_call_gradwire(alone):
    rings = []

    def send_at_the_third():
        rings.append(None)
        if len(rings) == 3:
            alone.send(b"x", 0)

    with alarm(send_at_the_third, times=3):
        assert alone.recv(bytearray(1)).nbytes == 1


def test_a_result_that_comes_with_ctrl_c_is_kept(alone):
    request, inbox = alone.irecv(bytearray(1), tag=1), alone.inbox(2, peers=[0])
    outbox = alone.outbox(2, peers=[0])

    def deliver_and_interrupt(deliver):
        deliver()
        # Messages keep their order, so by the time that this one is here, so is the other.
        alone.send(b"", 0, 3)
        alone.recv(bytearray(), tag=3)
        raise KeyboardInterrupt

    for wait, deliver in [
        (request.wait, lambda: alone.send(b"x", 0, 1)),
        (inbox.next, lambda: outbox.send(type="kept")),
    ]:
        with pytest.raises(KeyboardInterrupt), alarm(partial(deliver_and_interrupt, deliver)):
            wait()
    assert request.wait(10).nbytes == 1 and inbox.next(timeout=10).type == "kept"


def test_a_handler_may_close_what_its_thread_waits_on_and_go_on(alone):
    threads = set(os.listdir("/proc/self/task"))
    comm = gradwire.open(rank=0, size=1, key="unused")

    def close_and_send():
        comm.close()
        alone.send(b"bye", 0)

    with pytest.raises(gradwire.ClosedError), alarm(close_and_send):
        comm.recv(bytearray(1))
    assert alone.probe(timeout=10).nbytes == 3
    wait_until(lambda: set(os.listdir("/proc/self/task")) <= threads)


def test_sigint_in_a_collective_reaches_both_ranks():
    source = """
        import os, signal, threading, gradwire
        signal.signal(signal.SIGINT, signal.default_int_handler)
        comm = gradwire.open()
        def start_another(*_):
            try:
                comm.barrier()
            except gradwire.BusyError:
                os.kill(os.getpid(), signal.SIGINT)
        def ring_once_it_waits():
            while "gw_barrier" not in comm.report():
                pass
            os.kill(os.getpid(), signal.SIGALRM)
        if comm.rank == 0:
            signal.signal(signal.SIGALRM, start_another)
            threading.Thread(target=ring_once_it_waits).start()
        else:
            comm.recv(bytearray())
        try:
            # Rank 1 may have all that it needs for the first.
            comm.barrier(), comm.barrier()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            comm.send(b"", 1)
            comm.recv(bytearray())
        except gradwire.RankLostError as error:
            print(error, flush=True)
            comm.send(b"", 0)
    """
    first, second = in_processes(2, source).splitlines()[-2:]
    assert first.endswith("interrupted") and "rank 0 was interrupted" in second


def test_closing_ends_other_threads_calls_and_everything_that_depends(alone):
    x = np.zeros(4)
    gossip, coder, request = alone.gossip(x), alone.coder("bf16"), alone.irecv(x, tag=1)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(alone.recv, x, tag=2), pool.submit(alone.inbox(3, peers=[0]).next)]
        await_a_waiting_call(alone)
        for ended in [pool.submit(alone.close), pool.submit(alone.close)]:
            ended.result()
    assert all(isinstance(wait.exception(), gradwire.ClosedError) for wait in waits)
    for call in [alone.barrier, request.wait, lambda: gossip.average(x), lambda: coder.encode(x)]:
        with pytest.raises(gradwire.ClosedError, match="communicator is closed"):
            call()
    assert gossip.closed and coder.closed


def test_a_handle_for_one_call_refuses_a_second(alone):
    inbox, outbox = alone.inbox(peers=[0]), alone.outbox(peers=[0])

    def take_while_waiting():
        with pytest.raises(gradwire.BusyError):
            inbox.next()
        outbox.send(type="late")

    with alarm(take_while_waiting):
        assert inbox.next().type == "late"
    request = alone.irecv(bytearray(1), tag=1)
    with pytest.raises(gradwire.BusyError), alarm(request.test):
        request.wait()


def test_a_forked_child_cannot_harm_its_parent():
    source = """
        import gc, os, sys, gradwire
        comm = gradwire.open()
        x = comm.zeros(100_000)
        gossip, request = comm.gossip(x), comm.irecv(bytearray(1))
        if os.fork() == 0:
            try:
                comm.barrier()
            except gradwire.ClosedError:
                x += 1
                comm.close()
                del x, gossip, request
                gc.collect()
                with gradwire.open(rank=0, size=1) as own:
                    own.barrier()
                sys.exit(0)
            sys.exit(1)
        assert os.wait()[1] == 0
        gossip.average(x)
        assert (comm.allreduce(x) == 2).all()
    """
    in_processes(2, source)


def test_exit_delivers_what_was_sent_and_waits_for_no_daemon_thread():
    source = """
        import threading, time, gradwire, numpy as np
        comm = gradwire.open()
        def wait():
            try:
                comm.recv(bytearray(), comm.rank)
            except gradwire.ClosedError:
                pass
        threading.Thread(target=wait, daemon=True).start()
        if comm.rank == 0:
            comm.outbox(1).send({"x": np.ones(1_000_000)})
        else:
            time.sleep(1)
            print("got", comm.inbox(1).next()["x"].sum())
    """
    assert in_processes(2, source).strip().endswith("got 1000000.0")


def test_a_server_that_crashes_does_not_wait_for_its_clients():
    source = """
        import gradwire
        comm = gradwire.open()
        store = comm.store(server=comm.rank == 0, client=comm.rank == 1)
        if comm.rank == 0:
            raise ZeroDivisionError
        try:
            comm.recv(bytearray(), 0)
        except gradwire.RankLostError:
            print("the server has gone")
    """
    assert "the server has gone" in in_processes(2, source, "--keep-going", status=None)


def test_jobs_leave_no_descriptor_behind():
    def count_after_a_job():
        in_threads(2, lambda comm: comm.gossip(x := comm.zeros(9)).average(x))
        return len(os.listdir("/proc/self/fd"))

    assert count_after_a_job() >= count_after_a_job()
