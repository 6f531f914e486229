"""The decentralized wrapper."""

import contextlib
import copy
import time

import pytest
import torch
import torch.distributed as dist
from forked_ranks import die, in_forks, in_group, round_trip, same
from ranks import PATIENCE, on_ranks
from torch import nn
from torch.utils.data import DataLoader

import gradwire
from gradwire.torch import Decentralized


def single(value, count=3):
    module = nn.Module()
    module.weight = nn.Parameter(torch.full((count,), float(value)))
    return module


@torch.no_grad()
def add(model, amount):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += amount


class Varied(nn.Module):
    """All its values are `value`, but for the mask's."""

    def __init__(self, value):
        super().__init__()
        self.convolution = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        self.first, self.tied = nn.Linear(2, 2), nn.Linear(2, 2)
        self.tied.weight = self.first.weight
        self.narrow = nn.Linear(1, 3, dtype=torch.bfloat16)
        self.complex = nn.Parameter(torch.ones(2, dtype=torch.complex64))
        self.frozen = nn.Parameter(torch.ones(2), requires_grad=False)
        self.norm = nn.BatchNorm1d(2)
        for tensor in self.state_dict().values():
            tensor.fill_(value)
        self.register_buffer("mask", torch.tensor([0.1, -torch.inf]))
        self.register_buffer("positions", torch.arange(2).expand(3, 2), persistent=False)


@on_ranks(4)
def test_rounds_blocking_overlapped_and_after_local_steps(comm):
    own = 3.0 * comm.rank
    mixed = sum((comm.rank + hop) % 4 for hop in (-1, 0, 1))

    def values(**options):
        with Decentralized(single(comm.rank), comm, **options) as model:
            seen = []
            for amount in (own, 100):
                add(model, amount)
                model.step()
                seen.append(model.module.weight[0].item())
        return pytest.approx([*seen, model.module.weight[0].item()], abs=1e-4)

    everyone = comm.allgather(torch.tensor(float(mixed)), torch.empty(4))
    twice = 100 + sum(everyone[(comm.rank + hop) % 4].item() for hop in (-1, 0, 1)) / 3
    assert values(overlap=False) == [mixed, twice, twice]
    assert values() == [own, mixed + 100, twice]
    assert values(overlap=False, local_steps=2) == [own, mixed + 100, mixed + 100]
    assert values(graph="full", deadline=PATIENCE) == [own, 104.5, 104.5]


@on_ranks(2)
def test_ties_types_frozen_parameters_and_buffers(comm):
    module = Varied(1 + comm.rank)
    before = list(module.parameters())
    with Decentralized(module, comm, overlap=False) as model:
        torch.testing.assert_close(module.state_dict(), Varied(1).state_dict())
        assert all(a is b for a, b in zip(before, model.parameters(), strict=True))
        assert module.convolution.weight.is_contiguous(memory_format=torch.channels_last)
        assert module.first.bias.untyped_storage().nbytes() == module.first.bias.nbytes

        add(model, 4 * comm.rank)
        module.norm.running_mean += 2 * comm.rank
        module.norm.num_batches_tracked += 5 * comm.rank
        expected = Varied(1)
        add(expected, 2)
        expected.norm.running_mean += 1
        mean = model.mean_state_dict()
        torch.testing.assert_close(mean, expected.state_dict(), rtol=0, atol=0)
        same(module.first.bias.detach(), [1 + 4 * comm.rank] * 2)
        assert mean["tied.weight"] is mean["first.weight"] and model.ranks == [0, 1]

        model.step()
        torch.testing.assert_close(list(module.parameters()), list(expected.parameters()))
        same(module.norm.running_mean, [1 + 2 * comm.rank] * 2)
    comm.barrier()


@on_ranks(2)
def test_states_are_copies_and_loading_keeps_the_buffer(comm):
    with Decentralized(Varied(1), comm) as model:
        module = model.module
        address = module.first.weight.data_ptr()
        state = nn.ModuleDict({"outer": model}).state_dict()
        add(model, comm.rank + 1)
        same(state["outer.module.first.bias"], [1, 1])
        assert state["outer.module.tied.weight"] is state["outer.module.first.weight"]

        for assign in (False, True):
            add(model, comm.rank + 1)
            model.step()
            loaded = {f"module.{key}": x for key, x in Varied(7).state_dict().items()}
            model.load_state_dict(loaded, assign=assign)
            assert module.first.weight.data_ptr() == module.tied.weight.data_ptr() == address
            model.finish_round()
            same(module.first.bias.detach(), [7, 7])
            add(model, 1)
            same(loaded["module.first.bias"], [7, 7])

        module.first.bias.data = torch.full((2,), 2.0 * comm.rank)
        model.step()
        model.finish_round()
        same(module.first.bias.detach(), [1, 1])
        assert copy.deepcopy(module).first.weight.data_ptr() != address
        with pytest.raises(TypeError, match="state_dict"):
            copy.deepcopy(model)


@on_ranks(3)
def test_a_state_with_gossip_goes_on_with_the_same_bits(comm):
    def train(model, until):
        while model.steps < until:
            random = torch.Generator().manual_seed(10 * model.steps + comm.rank)
            add(model, torch.randn(500, generator=random))
            model.step()

    options = {"codec": "topk:0.1", "local_steps": 2}
    with Decentralized(single(0, 500), comm, **options) as first:
        train(first, 7)
        state = round_trip(first.state_dict(gossip=True))
        train(first, 14)
    with Decentralized(single(5, 500), comm, **options) as second:
        second.mean_state_dict()
        second.load_state_dict(state)
        train(second, 14)
    same(second.module.weight.detach(), first.module.weight.detach())
    assert "gossip" in state


@on_ranks(2)
def test_what_cannot_be_averaged_is_refused(comm):
    with pytest.raises(gradwire.MismatchError):
        Decentralized(nn.Linear(2 + comm.rank, 3 - comm.rank, bias=False), comm)
    for text, module, options in (
        ("lazy", nn.LazyLinear(2), {}),
        ("needs gradients", single(0).requires_grad_(False), {}),
        ("local steps", single(0), {"local_steps": 0}),
    ):
        with pytest.raises(gradwire.InvalidArgumentError, match=text):
            Decentralized(module, comm, **options)
    for text, change in (
        ("frozen was frozen", lambda module: module.frozen.requires_grad_()),
        ("first.weight has changed", lambda module: module.first.double()),
    ):
        with pytest.raises(gradwire.InvalidArgumentError, match=text):
            with Decentralized(Varied(1), comm) as model:
                change(model.module)
                model.step()

    with Decentralized(single(0), comm, codec="int8") as model:
        add(model, torch.nan if comm.rank == 1 else 0)
        model.step()
        with pytest.raises(gradwire.NotFiniteError):
            model.step()
        assert model.gossip.round == 2
        with pytest.raises(gradwire.NotFiniteError):
            model.finish_round()


@on_ranks(4)
def test_a_nan_holds_up_no_mean_and_a_checkpoint_ends_it(comm):
    with Decentralized(single(1), comm, codec="int8") as model:
        checkpoint = model.state_dict()
        add(model, torch.nan if comm.rank == 0 else 0)
        model.step()
        with contextlib.nullcontext() if comm.rank == 2 else pytest.raises(gradwire.NotFiniteError):
            model.mean_state_dict()
        model.step()
        model.load_state_dict(checkpoint)
        model.step()
        same(model.mean_state_dict()["weight"], [1, 1, 1])


@on_ranks(2)
def test_parameters_that_were_moved_to_shared_memory_come_back(comm):
    with Decentralized(single(0), comm, overlap=False) as model:
        add(model, 2 * comm.rank)
        model.module.share_memory()
        model.step()
        same(model.module.weight, [1, 1, 1])


@in_group(2)
def test_forked_loader_workers_change_nothing(rank):
    with Decentralized(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))) as model:
        add(model, 2 * rank)
        expected = model.mean_state_dict()
        model.step()

        def in_worker(_):
            model(torch.randn(4, 2))
            with pytest.raises(gradwire.ClosedError):
                model.step()
            model.close()
            return model.module[0].bias.detach()

        assert len(list(DataLoader(range(4), num_workers=2, collate_fn=in_worker))) == 4
        model.finish_round()
        torch.testing.assert_close(model.module.state_dict(), expected)
        add(model, 2 * rank)
        model.step()
        model.finish_round()
        torch.testing.assert_close(model.module[0].bias, expected["0.bias"] + 1)
        dist.barrier()


def test_survivors_go_on_when_rank_0_is_killed():
    def life(rank):
        with Decentralized(single(0)) as model:
            add(model, rank)
            while model.steps < 60:
                model.step()
                if rank == 0 and model.steps == 3:
                    die()
            mean = model.mean_state_dict()["weight"]
            assert model.ranks == [1, 2, 3]
            torch.testing.assert_close(model.module.weight, mean, rtol=0, atol=1e-3)
            add(model, rank)
            if rank == 3:
                for other in (1, 2):
                    model.communicator.recv_bytes(other)
                die()
            model.communicator.send(b"has the mean", 3)
            later = model.mean_state_dict()["weight"]
            torch.testing.assert_close(later, mean + 1.5, rtol=0, atol=2e-3)
            assert model.ranks == [1, 2]

    in_forks(4, life, dying=[0, 3])


def test_a_restarted_rank_goes_on_from_the_mean():
    def life(rank):
        with Decentralized(Varied(2 + rank)) as model:
            module = model.module
            if model.has_rejoined:
                assert model.steps >= 5 and model.steps % 5 == 0
                expected = Varied(2)
                add(expected, 5)
                torch.testing.assert_close(module.state_dict(), expected.state_dict())
            deadline = time.monotonic() + PATIENCE
            while not model.has_rejoined and (model.steps == 0 or len(model.ranks) < 3):
                for _ in range(5):
                    add(model, model.steps < 5)
                    model.step()
                    if rank == 1 and model.steps == 2:
                        model.finish_round()
                        die()
                model.mean_state_dict()
                assert time.monotonic() < deadline
                time.sleep(0.1)

            add(model, 3 * (rank == 1))
            target = model.mean_state_dict()["first.bias"]
            assert model.ranks == [0, 1, 2]
            for _ in range(20):
                for _ in range(5):
                    model.step()
                model.mean_state_dict()
            torch.testing.assert_close(module.first.bias, target, rtol=0, atol=0.01)

    in_forks(3, life, dying=[1], restart=True)
