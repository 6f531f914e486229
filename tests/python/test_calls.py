"""Messages, collectives, coders and counters give from Python what they give from C."""

import errno
import json
import pickle

import numpy as np
import pytest
from ranks import in_processes, in_threads, on_ranks

import gradwire


@on_ranks(2)
def test_messages(comm):
    large = np.arange(300_000.0)
    if comm.rank == 0:
        comm.send(b"hello", 1, tag=7)
        comm.send(large, 1, tag=8)
        assert comm.isend(large, 1, tag=9).wait().nbytes == large.nbytes
        return
    with pytest.raises(gradwire.TooLargeError) as caught:
        comm.recv(bytearray(2), tag=7)
    assert caught.value.status == comm.probe(0, 7) == (0, 7, 5)
    data, status = comm.recv_bytes()
    assert (data.tobytes(), status.peer, status.tag) == (b"hello", 0, 7)
    for timeout in [None, 60]:
        out = np.zeros_like(large)
        comm.recv(out, 0, timeout=timeout)
        np.testing.assert_array_equal(out, large)


def test_a_timeout_leaves_nothing_behind(alone):
    for timeout in [0, -3, 0.01]:
        with pytest.raises(TimeoutError):
            alone.recv(bytearray(1), timeout=timeout)
    with pytest.raises(gradwire.WaitTimeoutError):
        alone.send(bytes(1 << 20), 0, timeout=0.01)
    alone.send(b"x", 0)
    assert alone.recv_bytes(timeout=60)[0].tobytes() == b"x"


def test_requests(alone):
    out = bytearray(2)
    request = alone.irecv(out, tag=1)
    assert not request.test()
    with pytest.raises(gradwire.WaitTimeoutError):
        request.wait(0.01)
    alone.send(b"ab", 0, 1)
    assert request.wait() == request.wait() == (0, 1, 2)
    assert request.test() and not request.cancel() and out == b"ab"

    cancelled = alone.irecv(out)
    assert cancelled.cancel() and cancelled.cancel()
    with pytest.raises(gradwire.ClosedError, match="cancelled"):
        cancelled.wait()


@on_ranks(2)
def test_unfinished_sends_arrive_though_the_sender_closes(comm):
    if comm.rank == 0:
        kept = [comm.isend(np.full(100_000, number), 1) for number in range(20)][::2]
        comm.close()
        assert all(request.test() for request in kept)
        return
    for number in range(20):
        assert (comm.recv_bytes()[0].view(np.int64) == number).all()


def test_closing_says_when_a_send_is_lost():
    comm = gradwire.open(rank=0, size=1, key="unused", peer_timeout=0.2)
    comm.isend(bytes(1 << 20), 0)
    with pytest.raises(gradwire.WaitTimeoutError, match="1 sends"):
        comm.close()
    comm.close()


@on_ranks(3)
def test_collectives(comm):
    x = np.array([comm.rank, 10 * comm.rank], np.float32)
    for op, expected in [("sum", 3), ("mean", 1), ("min", 0), ("max", 2)]:
        assert comm.allreduce(x, op, out=np.empty_like(x)).tolist() == [expected, 10 * expected]
    assert comm.allgather(x).tolist() == [[0, 0], [1, 10], [2, 20]]
    assert comm.allgather(bytes([comm.rank]), bytearray(3)) == b"\0\1\2"
    assert comm.broadcast(x, root=2).tolist() == [2, 20]
    assert comm.broadcast(bytearray([comm.rank] * 3), root=1) == b"\1\1\1"
    assert comm.reduce_scatter(np.arange(3), np.empty(1, int)).tolist() == [3 * comm.rank]
    group = comm.split(None if comm.rank == 0 else 5, key=-comm.rank)
    if comm.rank == 0:
        assert group is None
    else:
        with group:
            assert (group.rank, group.size, group.job_rank(0)) == (2 - comm.rank, 2, 2)
            assert group.allreduce(np.array([comm.rank])).tolist() == [3]
        with comm.create_group(range(2, 0, -1), "pair") as pair:
            assert pair.allgather(np.array(comm.rank)).tolist() == [2, 1]
    with pytest.raises(gradwire.InvalidArgumentError, match="twice"):
        comm.create_group([comm.rank] * 2)
    comm.barrier()
    assert comm.collectives_completed == 11


def test_outputs_of_the_wrong_size_or_type_are_refused(alone):
    x = np.zeros(4, "f4")
    for out in [np.zeros(3, "f4"), np.zeros(4, "i4")]:
        for call in [alone.allgather, alone.reduce_scatter, lambda x, o: alone.allreduce(x, out=o)]:
            with pytest.raises(gradwire.InvalidArgumentError, match="elements of"):
                call(x, out)
    with pytest.raises(gradwire.InvalidArgumentError, match="another type"):
        alone.allgather(np.zeros(4, "c16"), np.zeros(4, "i1"))
    with pytest.raises(ValueError, match="sum, mean, min, max"):
        alone.allreduce(x, "product")


def test_ranks_that_disagree_are_told_so():
    with pytest.raises(gradwire.MismatchError, match="4 x bytes") as caught:
        in_threads(2, lambda comm: comm.allgather(np.zeros(4, ["u1", "f4"][comm.rank])))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.code, str(copy)) == (caught.type, errno.EPROTO, str(caught.value))


@on_ranks(2)
def test_coders(comm):
    x = np.linspace(-1, 1, 5000, dtype="f4")
    coder = comm.coder("int8")
    total = coder.allreduce(x, out=np.empty_like(x))
    assert 0 < np.abs(total - 2 * x).max() < 0.03
    np.testing.assert_allclose(coder.broadcast(x * comm.rank, root=1), x, atol=0.01)
    out = np.empty_like(x)
    message = coder.encode(x)
    assert len(message) < x.nbytes / 3 and coder.decode(message, out) == x.size
    if comm.rank == 0:
        coder.send(x, 1)
    else:
        received = np.empty_like(x)
        assert coder.recv(received).nbytes == x.nbytes
        np.testing.assert_array_equal(received, out)
    with pytest.raises(gradwire.NotFiniteError, match="rank 1"):
        coder.allreduce(np.full(9, np.inf if comm.rank else 0, "f4"))


def test_error_feedback_is_saved_and_forgotten(alone):
    x = np.arange(100, dtype="f4")
    coder = alone.coder("topk:0.1", feedback_like=x)
    first, state, second = coder.encode(x), coder.save(), coder.encode(x)
    assert first != second
    fresh = alone.coder("topk:0.1", feedback_like=x)
    fresh.encode(x)
    assert np.frombuffer(fresh.kept(), "f4").tolist() == [*range(90)] + [0] * 10
    assert alone.coder("int8").kept() == b""
    coder.restore(state)
    assert coder.encode(x) == second
    coder.reset()
    assert coder.encode(x) == first
    with pytest.raises(gradwire.DamagedError):
        coder.restore(state[:-1])


@on_ranks(2, driver="tcp")
def test_counters_and_reports(comm):
    other = 1 - comm.rank
    comm.mark("stage one")
    comm.allreduce(np.zeros(1000))
    assert comm.route(other)[0] == "tcp"
    assert comm.counter("wire_bytes_sent") >= comm.counter("raw_bytes_sent", other, 0) >= 8000
    assert "wire_bytes_sent" in comm.metrics_text()
    assert "stage one" in comm.report(60)
    assert [record["rank"] for record in comm.report_records(60)] == [0, 1]
    with pytest.raises(gradwire.NotFoundError):
        comm.counter("nothing")
    comm.barrier()


def test_timeline(alone, tmp_path):
    alone.start_timeline()
    alone.mark("here")
    alone.write_timeline(tmp_path / "trace.json")
    assert "here" in str(json.loads((tmp_path / "trace.json").read_text()))


def test_settings():
    assert gradwire.setting("peer_timeout", peer_timeout=3) == ("3", "config")
    assert "GW_DRIVER" in gradwire.names("settings") and "shm" in gradwire.names("drivers")
    for wrong in [{"colour": "blue"}, {"lanes": "many"}]:
        with pytest.raises(gradwire.InvalidArgumentError):
            gradwire.open(**wrong)


def test_a_failing_allgather_fails_the_meeting():
    with pytest.raises(ZeroDivisionError):
        gradwire.open(rank=0, size=2, key="unused", allgather=lambda mine: [1 / 0])
    with pytest.raises(gradwire.InvalidArgumentError, match="2 ranks"):
        gradwire.open(rank=0, size=2, key="unused", allgather=lambda mine: [mine])


def test_survivors_see_a_death_and_shrink():
    source = """
        import os, gradwire, numpy as np
        comm = gradwire.open()
        comm.allgather(np.zeros(1))
        if comm.rank == 0:
            comm.recv(bytearray(), 1), comm.recv(bytearray(), 2)
            os.kill(os.getpid(), 9)
        comm.send(b"", 0)
        member = comm.next_change()
        while member.state < gradwire.RankState.SILENT:
            member = comm.next_change(member.epoch)
        assert member.rank == 0 and member.reason and comm.members_epoch >= member.epoch
        try:
            comm.barrier()
        except gradwire.RankLostError as error:
            survivors, completed = comm.shrink()
            os.write(1, f"left {survivors.allreduce(np.ones(1))} after {completed}\\n".encode())
    """
    assert in_processes(3, source, "--keep-going", status=None).count("left [2.] after 1") == 2
