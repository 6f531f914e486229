"""torch.distributed on the backend "gradwire"."""

import contextlib
import os
import secrets
import sys
import tempfile
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from alarms import alarm, ctrl_c
from forked_ranks import TIMEOUT, die, in_forks, in_group, same
from ranks import run
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional
from torch.nn.parallel import DistributedDataParallel

import gradwire
import gradwire.torch

MOMENT = timedelta(milliseconds=50)
FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def strided(tensor):
    """The same values, with gaps between them and the axes reversed in memory."""
    axes = list(reversed(range(tensor.dim())))
    room = tensor.new_zeros(*tensor.permute(axes).shape, 2)
    return room[..., 0].permute(axes).copy_(tensor)


def each_way(check):
    """Call check(lay, finish, **options) with dense and strided tensors, at once and async."""
    for lay in (torch.clone, strided):
        check(lay, lambda _: None)
        check(lay, lambda work: work.wait(), async_op=True)


def block(rank, dtype=torch.float32):
    return (torch.arange(6).view(2, 3) + 10 * rank).to(dtype)


def through_store(key, is_setter):
    """Order two ranks without a collective."""
    store = dist.group.WORLD.get_group_store()
    store.set(key, "yes") if is_setter else store.wait([key], TIMEOUT)


@in_group(3)
def test_reductions(rank):
    terms = torch.tensor([[1, 6, 3, 0], [2, 5, 3, 7], [6, 4, 3, 2]])
    bitwise = {ReduceOp.BAND: [0, 4, 3, 0], ReduceOp.BOR: [7, 7, 3, 7], ReduceOp.BXOR: [5, 7, 3, 5]}
    arithmetic = {
        ReduceOp.SUM: [9, 15, 9, 9],
        ReduceOp.AVG: [3, 5, 3, 3],
        ReduceOp.MIN: [1, 4, 3, 0],
        ReduceOp.MAX: [6, 6, 3, 7],
        ReduceOp.PRODUCT: [12, 120, 27, 0],
    }

    @each_way
    def _(lay, finish, **options):
        for dtype in FLOATS + INTEGERS:
            for op, expected in (arithmetic | (bitwise if dtype in INTEGERS else {})).items():
                x = lay(terms[rank].to(dtype))
                finish(dist.all_reduce(x, op, **options))
                same(x, expected)
                x = lay(terms[rank].to(dtype))
                finish(dist.reduce(x, 1, op, **options))
                same(x, expected if rank == 1 else terms[rank])
                whole, part = lay(terms[rank, :3].to(dtype)), lay(torch.zeros(1, dtype=dtype))
                finish(dist.reduce_scatter_single(part, whole, op, **options))
                same(part, [expected[rank]])
                same(whole, terms[rank, :3])

    def reduced(values, op=ReduceOp.SUM, **kind):
        x = torch.tensor(values, **kind)
        dist.all_reduce(x, op)
        return x.detach()

    same(reduced([True, rank == 1, False]), [True, True, False])
    same(reduced([True, rank == 1, False], ReduceOp.MIN), [True, False, False])
    same(reduced([200], ReduceOp.AVG, dtype=torch.uint8), [200])
    same(reduced(float(rank), ReduceOp.PREMUL_SUM(0.5), requires_grad=True), 1.5)
    same(reduced([]), [])
    part = torch.zeros(1, dtype=torch.complex64)
    dist.reduce_scatter_single(part, torch.tensor([1j, 2j, 3 + 3j]))
    same(part, [[3j, 6j, 9 + 9j][rank]])
    with torch.inference_mode():
        x = strided(block(rank))
    dist.all_reduce(x, async_op=True).wait()
    same(x, 3 * block(1))


@in_group(3)
def test_moving_data(rank):
    @each_way
    def _(lay, finish, **options):
        for dtype in (torch.float32, torch.bfloat16, torch.int8, torch.complex64):
            if dtype.is_complex and lay is strided:
                continue
            blocks = [block(other, dtype) for other in range(3)]

            def room(*shape, dtype=dtype):
                return lay(torch.zeros(shape or (2, 3), dtype=dtype))

            x = lay(blocks[rank])
            finish(dist.broadcast(x, 2, **options))
            same(x, blocks[2])

            mine, outputs, whole = lay(blocks[rank]), [room() for _ in blocks], room(6, 3)
            finish(dist.all_gather(outputs, mine, **options))
            same(torch.cat(outputs), torch.cat(blocks))
            finish(dist.all_gather_single(whole, mine, **options))
            same(whole, torch.cat(blocks))

            outputs, whole = [room() for _ in blocks], room(6, 3)
            finish(dist.gather(mine, outputs if rank == 1 else None, 1, **options))
            finish(dist.gather_single(mine, whole if rank == 1 else None, 1, **options))
            for gathered in (torch.cat(outputs), whole):
                same(gathered, torch.cat(blocks) * (rank == 1))

            x, inputs = room(), [lay(each) for each in blocks]
            finish(dist.scatter(x, inputs if rank == 2 else None, 2, **options))
            same(x, blocks[rank])
            finish(dist.reduce_scatter(x, inputs, **options))
            same(x, 3 * blocks[rank])
            finish(dist.all_to_all(outputs, [lay(each + rank) for each in blocks], **options))
            same(torch.cat(outputs), torch.cat([blocks[rank] + other for other in range(3)]))
            finish(dist.all_to_all_single(whole, lay(torch.cat(blocks) + rank), **options))
            same(whole, torch.cat(outputs))

    # Rank r has r rows.
    outputs = [torch.zeros(other, 2) for other in range(3)]
    dist.all_gather(outputs, torch.full((rank, 2), rank + 0.5))
    same(torch.cat(outputs)[:, 1], [1.5, 2.5, 2.5])
    part = torch.zeros(rank, 2)
    dist.reduce_scatter(part, outputs)
    same(part, 3 * outputs[rank])
    received = torch.zeros(3 * rank, 2)
    dist.all_to_all_single(received, torch.cat(outputs) + rank, [rank] * 3, [0, 1, 2])
    same(received, torch.cat([outputs[rank] + other for other in range(3)]))

    objects = [None] * 3
    dist.all_gather_object(objects, {"rank": "x" * rank})
    assert objects == [{"rank": "x" * other} for other in range(3)]
    objects = [rank, str(rank)]
    dist.broadcast_object_list(objects, 1)
    assert objects == [1, "1"]
    objects = [None] * 3 if rank == 0 else None
    dist.gather_object(rank, objects)
    mine = [None]
    dist.scatter_object_list(mine, objects)
    assert mine == [rank]


@in_group(2)
def test_coalesced_and_functional_forms(rank):
    first, second = block(rank), torch.ones(4)
    with dist._coalescing_manager(async_ops=True) as manager:
        dist.all_reduce(first)
        dist.all_reduce(second)
    manager.wait()
    same(first, block(0) + block(1))
    same(second, [2] * 4)

    wholes, parts = [torch.zeros(2), torch.zeros(4)], [torch.zeros(1) + rank, torch.ones(2) + rank]
    with dist._coalescing_manager():
        for whole, part in zip(wholes, parts, strict=True):
            dist.all_gather_single(whole, part)
    same(torch.cat(wholes), [0, 1, 1, 1, 2, 2])
    by_rank = [[torch.zeros(1), torch.zeros(2)] for _ in range(2)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        dist.all_gather_coalesced(by_rank, parts)
        dist.all_gather_into_tensor(wholes[0], parts[0])
        dist.reduce_scatter_tensor(parts[0], wholes[0])
    same(torch.cat(by_rank[0] + by_rank[1]), [0, 1, 1, 1, 2, 2])
    same(parts[0], [2 * rank])
    with dist._coalescing_manager():
        for whole, part in zip(wholes, parts, strict=True):
            dist.reduce_scatter_single(part, whole)
    same(parts[1], [2 + 2 * rank] * 2)
    same(functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD) + 0, [2, 2])


@in_group(3)
def test_messages(rank):
    after, before = (rank + 1) % 3, (rank - 1) % 3
    large, small = torch.zeros(1 << 18), strided(torch.zeros(2, 3, dtype=torch.bfloat16))
    # All ranks send first, and receive the tags in the other order.
    operations = [
        dist.P2POp(dist.isend, torch.full((1 << 18,), float(rank)), after, tag=1),
        dist.P2POp(dist.isend, strided(block(rank, torch.bfloat16)), after, tag=2),
        dist.P2POp(dist.irecv, small, before, tag=2),
        dist.P2POp(dist.irecv, large, before, tag=1),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same(large.unique(), [before])
    same(small, block(before))

    x, polled, promised = torch.zeros(1), strided(torch.zeros(2)), strided(torch.zeros(2))
    if rank == 0:
        senders = {dist.recv(x, tag=3): x.item() for _ in range(2)}
        assert senders == {1: 1, 2: 2}
        polling, promising = dist.irecv(polled, 1), dist.irecv(promised, 2)
        future = promising.get_future()
        with pytest.raises(gradwire.WaitTimeoutError):
            polling.wait(MOMENT)
        assert not (polling.is_completed() or promising.is_completed() or future.done())
    else:
        dist.send(x + rank, 0, tag=3)
    # Its messages must not be taken by the receives that wait.
    dist.gather(x, [x.clone() for _ in range(3)] if rank == 0 else None)
    dist.barrier()
    if rank == 0:
        while not polling.is_completed():
            os.sched_yield()
        same(polled, [1, 1])
        same(future.wait()[0], [2, 2])
        assert promising.wait() and promising.is_completed()
        with pytest.raises(gradwire.MismatchError, match="rank 1 sent 4 bytes"):
            dist.recv(torch.zeros(2), 1)
        objects = [None]
        dist.recv_object_list(objects, 1)
        assert objects == ["parcel"]
    else:
        dist.send(torch.ones(2) * rank, 0)
    if rank == 1:
        dist.send(x, 0)
        dist.send_object_list(["parcel"], 0)


@in_group(2)
def test_async_work_runs_in_order(rank):
    x = strided(torch.ones(3))
    if rank == 1:
        through_store("started", False)
    works = [dist.all_reduce(x, async_op=True) for _ in range(5)]
    if rank == 0:
        with pytest.raises(gradwire.WaitTimeoutError):
            works[0].wait(MOMENT)
        assert not works[0].is_completed()
        through_store("started", True)
    y = torch.ones(1)
    dist.all_reduce(y)
    assert all(work.is_completed() for work in works)
    same(x, [32] * 3)
    same(works[-1].get_future().value()[0], x)
    same(works[-1].result()[0], x)

    # As PyTorch's PowerSGD hook does, a callback waits for another collective.
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    if rank == 1:
        through_store("chained", False)
    chain = dist.all_reduce(y, async_op=True).get_future().then(again)
    if rank == 0:
        through_store("chained", True)
    same(chain.wait(), [8])

    last = dist.all_reduce(y, async_op=True)
    comm = gradwire.torch.communicator()
    dist.destroy_process_group()
    assert last.wait() and comm.closed
    same(y, [16])


@in_group(3, pg_options={"driver": "tcp"})
def test_groups(rank):
    with pytest.raises(gradwire.InvalidArgumentError, match="open_communicator"):
        gradwire.torch.communicator(dist.new_group(backend="gloo"))
    groups = {ranks: dist.new_group(ranks) for ranks in [(0, 2), (1,), (1, 2), (0, 2, 1)]}
    groups[0, 1] = dist.new_group([0, 1], use_local_synchronization=True) if rank < 2 else None
    for ranks, group in groups.items():
        if rank in ranks:
            x = torch.tensor([1 << rank])
            dist.all_reduce(x, group=group)
            same(x, [sum(1 << member for member in ranks)])
            assert gradwire.torch.communicator(group).size == len(ranks)
            dist.destroy_process_group(group)
        else:
            with pytest.raises(gradwire.InvalidArgumentError, match="no such group"):
                gradwire.torch.communicator(dist.GroupMember.NON_GROUP_MEMBER)
    dist.barrier()
    assert gradwire.torch.communicator().route((rank + 1) % 3)[0] == "tcp"

    # The store keeps the keys of each earlier group of the same name.
    store = dist.group.WORLD.get_group_store()
    for backend in ("gradwire", "gradwire", "cpu:gradwire"):
        dist.destroy_process_group()
        dist.init_process_group(backend, store=store, rank=rank, world_size=3, timeout=TIMEOUT)
        dist.barrier()
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    checked = dist.new_group()
    dist.barrier(checked)
    assert gradwire.torch.communicator(checked).collectives_completed == 1
    if rank != 2:
        with pytest.raises(gradwire.WaitTimeoutError, match=r"ranks \[.*\d\] did not come"):
            dist.new_group(timeout=MOMENT, pg_options={"lanes": 2})
        with pytest.raises(gradwire.WaitTimeoutError, match=r"for rank \d"):
            dist.new_group([rank, 2], timeout=MOMENT)
    for other in range(2):
        through_store(f"{other} gave up", rank == other)


def test_groups_share_a_dpdk_port():
    memif = f"net_memif0,socket=gradwire-{secrets.token_hex(8)},socket-abstract=yes"

    def life(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        os.environ["GW_DPDK_PORT"] = f"{memif},role={'client' if rank else 'server'}"
        os.environ["GW_DPDK_ADDRESS"] = f"198.18.0.{rank + 1}/16"
        place = {"store": dist.FileStore(f"{folder}/store", -1), "rank": rank, "world_size": 2}
        dist.init_process_group("gradwire", timeout=TIMEOUT, pg_options={"driver": "dpdk"}, **place)
        plain, aborted, shortened = (dist.new_group(timeout=TIMEOUT) for _ in range(3))
        backwards = dist.new_group([1, 0], sort_ranks=False, pg_options={"driver": "dpdk"})
        assert gradwire.torch.communicator(backwards).rank == 1 - rank
        with gradwire.torch.open_communicator(dist.new_group(backend="gloo")) as comm:
            comm.barrier()
            assert comm.route(1 - rank)[0] == "dpdk"

        # A group ends in each way, and last the default one.
        x = torch.ones(1 << 16)
        if rank == 0:
            dist.isend(x, 1, aborted)
            aborted.abort()
            dist.destroy_process_group(plain)
            for group in (shortened, None):
                with pytest.raises(gradwire.WaitTimeoutError):
                    dist.barrier(group, timeout=MOMENT)
        through_store("ended", rank == 0)
        for group in (plain, aborted, shortened, None) if rank == 1 else ():
            with pytest.raises(gradwire.RankLostError):
                dist.all_reduce(x.clone(), group=group)
        dist.all_reduce(x, group=backwards)
        same(x.unique(), [2])
        assert gradwire.torch.communicator(backwards).route(rank)[0] == "dpdk"
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        in_forks(2, life)


@in_group(2)
def test_bad_arguments_are_refused_and_harm_nothing(rank):
    x, two = torch.ones(2), [torch.ones(2), torch.ones(2)]
    refusals = {
        "sparse": lambda: dist.all_reduce(x.to_sparse(), async_op=True),
        "expanded": lambda: dist.all_reduce(torch.ones(1).expand(2)),
        "BAND of torch.float32": lambda: dist.all_reduce(x, ReduceOp.BAND),
        "AVG of torch.bool": lambda: dist.all_reduce(x.bool(), ReduceOp.AVG),
        "pass 4 of": lambda: dist.all_gather_single(torch.ones(3), x),
        "4 of torch.float32": lambda: dist.reduce_scatter_single(x, torch.ones(4).double()),
        "each of 2 ranks": lambda: dist.all_to_all(two, two[:1]),
        "cannot be split": lambda: dist.all_to_all_single(torch.ones(3), torch.ones(3)),
        "no rank 2": lambda: dist.broadcast(x, group_src=2),
        "no tag": lambda: dist.isend(x, 1 - rank, tag=-1),
    }
    for text, call in refusals.items():
        with pytest.raises((TypeError, gradwire.InvalidArgumentError), match=text):
            call()
    dist.all_reduce(x, async_op=True).wait()
    same(x, [2, 2])

    if (child := os.fork()) == 0:
        with contextlib.suppress(gradwire.ClosedError):
            dist.all_reduce(x, async_op=True)
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

    work = dist.all_reduce(torch.ones(1 + rank), async_op=True)
    for wait in (work.wait, work.get_future().wait):
        with pytest.raises(gradwire.MismatchError):
            wait()


def impatient_group():
    """The timeout holds for making it too, which on a busy machine can take some tries."""
    for seconds in (1, 5, 30):
        group = None
        with contextlib.suppress(gradwire.Error):
            group = dist.new_group(timeout=timedelta(seconds=seconds))
        made = torch.tensor(group is not None)
        dist.all_reduce(made, ReduceOp.MIN)
        if made:
            return group
    pytest.fail("the ranks never met")


@in_group(2)
def test_timeouts_and_ctrl_c_end_waits(rank):
    x = torch.zeros(1)
    brief = impatient_group()
    shortened, per_call, monitored, interrupted = (
        dist.new_group(timeout=TIMEOUT) for _ in range(4)
    )
    if rank == 0:
        pending = dist.all_reduce(x, group=brief, async_op=True)
        dist.set_timeout(MOMENT, shortened)
        for call in (
            lambda: dist.recv(x, 1, shortened),
            lambda: dist.barrier(per_call, timeout=MOMENT),
            pending.wait,
        ):
            with pytest.raises(gradwire.WaitTimeoutError):
                call()
        with pytest.raises(gradwire.WaitTimeoutError, match=r"ranks \[1\]"):
            dist.monitored_barrier(monitored, MOMENT)
        with pytest.warns(UserWarning, match="at most"):
            dist.set_timeout(2 * TIMEOUT, shortened)

        for call in (
            lambda: dist.recv(x, 1, interrupted),
            lambda: dist.all_reduce(x, group=interrupted),
            dist.barrier(async_op=True).wait,
        ):
            with pytest.raises(KeyboardInterrupt), alarm(ctrl_c):
                call()
    through_store("gave up", rank == 0)
    if rank == 1:
        dist.barrier()
    # The receives that gave up have not stayed behind to take these.
    for group in (shortened, interrupted):
        dist.send(x + 1, 0, group) if rank == 1 else dist.recv(x.zero_(), 1, group)
        same(x, [1 - rank])
    dist.monitored_barrier()


@in_group(2)
def test_a_collective_that_was_given_up_unbegun_is_not_mistaken_for_the_next(rank):
    x, group = torch.zeros(1), dist.new_group(timeout=TIMEOUT)
    if rank == 0:
        first = dist.barrier(group, async_op=True)
        with pytest.raises(KeyboardInterrupt), alarm(ctrl_c):
            dist.all_reduce(x, group=group)
    through_store("gave up", rank == 0)
    first.wait() if rank == 0 else dist.barrier(group)
    with pytest.raises(gradwire.RankLostError):
        dist.all_reduce(x, group=group)


@in_group(2)
def test_abort_does_not_wait_for_sends_and_separate_jobs_keep_their_files_apart(rank):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GW_TIMELINE"] = f"{folder}/trace"
        group = dist.new_group(timeout=TIMEOUT, pg_options={"lanes": 2})
        sending = dist.isend(torch.zeros(1 << 20), 1 - rank, group)
        group.abort()
        with pytest.raises(gradwire.ClosedError):
            sending.wait()
        assert os.listdir(folder) == [f"trace.group-{group.group_name}"]


@in_group(3, dying=[2])
def test_a_death_reaches_the_backward_pass(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    dist.barrier()
    for other in range(2):
        if rank in (other, 2):
            through_store(f"{other} is ready", rank == other)
    if rank == 2:
        die()
    with pytest.raises(gradwire.RankLostError, match="rank 2"):
        loss.backward()


@in_group(2)
def test_ddp_with_buffers_and_unused_parameters_matches_gloo(rank):
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)
            self.branches = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

        def forward(self, x):
            return self.branches[rank](self.norm(x))

    def train(group):
        torch.manual_seed(rank)
        options = {"find_unused_parameters": True, "bucket_cap_mb": 1e-5}
        model = DistributedDataParallel(Branching(), process_group=group, **options)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        with model.join():
            for _ in range(3 + rank):
                optimizer.zero_grad()
                model(torch.randn(8, 4)).square().mean().backward()
                optimizer.step()
        return model.state_dict()

    torch.testing.assert_close(train(None), train(dist.new_group(backend="gloo")))


def test_the_entry_point_registers_it_and_python_exits_with_work_pending():
    source = """if True:
        import time, torch, torch.distributed as dist
        dist.init_process_group("gradwire", store=dist.HashStore(), rank=0, world_size=1)

        def report(future):
            time.sleep(0.2)
            print("the receive has ended")

        dist.irecv(torch.ones(1), 0).get_future().add_done_callback(report)
    """
    assert "the receive has ended" in run([sys.executable, "-c", source])
