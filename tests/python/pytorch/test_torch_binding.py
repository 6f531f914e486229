"""PyTorch's tensors in the core package."""

import gc

import pytest
import torch
from forked_ranks import same
from ranks import on_ranks

import gradwire
import gradwire.torch


@on_ranks(2)
def test_tensors_of_every_layout_are_summed_in_place(comm):
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64):
        values = torch.arange(48).view(2, 3, 2, 4).to(dtype)
        # The ranks' layouts differ, so that memory order and index order cannot be confused.
        layout = (torch.channels_last, torch.contiguous_format)[comm.rank]
        x = (values * (comm.rank + 1)).contiguous(memory_format=layout)
        same(comm.allreduce(x), 3 * values)

    whole = torch.ones(6)
    comm.allreduce(whole[1::2])
    same(whole, [1, 2, 1, 2, 1, 2])
    same(comm.allreduce(torch.nn.Parameter(torch.ones(2))).detach(), [2, 2])
    same(comm.allreduce(torch.ones(2, requires_grad=True) * 2).detach(), [4, 4])
    same(comm.allreduce(torch.tensor(1.5)), 3)
    same(comm.allreduce(torch.tensor([1.0]).expand(3), out=torch.empty(3)), [2, 2, 2])
    with pytest.raises(gradwire.InvalidArgumentError, match="share memory"):
        comm.allreduce(torch.ones(1).expand(3))


@pytest.mark.parametrize(
    ("tensor", "error", "text"),
    [
        (torch.tensor([1 + 2j]).conj().imag, TypeError, "resolve_neg"),
        (torch.tensor([1 + 2j]).conj(), TypeError, "resolve_conj"),
        (torch.ones(3, device="meta"), RuntimeError, "meta"),
        (torch.ones(3).to_sparse(), RuntimeError, "storage"),
    ],
    ids=["negated", "conjugated", "meta", "sparse"],
)
def test_tensors_that_would_be_misread_are_refused(alone, tensor, error, text):
    with pytest.raises(error, match=text):
        alone.broadcast(tensor)


def test_pool_tensors_travel_without_staging_and_outlive_the_communicator():
    kept = []

    @on_ranks(2)
    def job(comm):
        x = gradwire.torch.empty(comm, (1024, 512), torch.bfloat16).fill_(comm.rank)
        before = comm.counter("staged_bytes")
        comm.recv(x, 1) if comm.rank == 0 else comm.send(x, 0)
        assert comm.counter("staged_bytes") - before < x.nbytes / 100
        assert gradwire.torch.empty(comm, (0, 3)).shape == (0, 3)
        assert gradwire.torch.empty(comm, 3).dtype == torch.float32
        kept.append(x[-1])

    job()
    gc.collect()
    same(torch.stack(kept), torch.ones(2, 512))


def test_a_request_keeps_the_memory_that_a_tensor_gives_up(alone):
    parameter = torch.nn.Parameter(torch.ones(1 << 20))
    sending = alone.isend(parameter, 0)
    parameter.data = torch.zeros(1 << 20)
    received = torch.full((1 << 20,), 7.0)
    alone.recv(received)
    sending.wait()
    assert received.min() == received.max() == 1

    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory"):
        alone.send(freed, 0)
