"""The DDP hook."""

import pytest
import torch
import torch.distributed as dist
from forked_ranks import in_group, round_trip, same
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import gradwire
from gradwire.torch import compress_gradients

COUNTS = (600, 300, 500)


class Given(nn.Module):
    """Its gradients are its input."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.parts = nn.ParameterList(torch.zeros(count, dtype=dtype) for count in COUNTS)

    def forward(self, gradients):
        pairs = zip(self.parts, gradients.split(COUNTS), strict=True)
        return sum((part * gradient).sum() for part, gradient in pairs)


def wrapped(dtype=torch.float32, bucket_cap_mb=0.001):
    """The first pass has one bucket, which DDP then regroups into one for each parameter."""
    return DistributedDataParallel(Given(dtype), bucket_cap_mb=bucket_cap_mb)


def averaged(model, gradients, scale=1.0):
    model.zero_grad()
    (model(gradients) * scale).backward()
    return torch.cat([parameter.grad for parameter in model.parameters()]) / scale


def mean_over_ranks(x):
    x = x.clone()
    dist.all_reduce(x)
    return x / dist.get_world_size()


def residual_of(compression):
    residuals = compression.state_dict()["residuals"]
    return torch.cat([residuals[f"parts.{index}"] for index in range(len(COUNTS))])


def check_nothing_is_lost(compression, inputs, outputs):
    """The outputs add up to the inputs, less what is still kept."""
    owed = mean_over_ranks(sum(inputs) - residual_of(compression))
    torch.testing.assert_close(sum(outputs), owed, rtol=0, atol=1e-4)


def check_feedback(rank):
    torch.manual_seed(rank)
    for codec, dtype in (("topk:0.05", torch.float32), ("sign", torch.float64)):
        model = wrapped(dtype)
        compression = compress_gradients(model, codec)
        inputs = [torch.randn(sum(COUNTS), dtype=dtype) for _ in range(4)]
        outputs = [averaged(model, gradients) for gradients in inputs]
        rebuilt = model._get_ddp_logging_data()
        assert rebuilt["bucket_sizes"] != rebuilt["rebuilt_bucket_sizes"]
        assert residual_of(compression).abs().mean() > 0.1
        check_nothing_is_lost(compression, inputs, outputs)
        same(mean_over_ranks(outputs[-1]), outputs[-1])
        compression.close()


test_feedback_survives_regrouped_buckets = in_group(2)(check_feedback)
test_feedback_on_another_backend = in_group(2, "gloo")(check_feedback)


@in_group(2)
def test_without_feedback(rank):
    gradients = torch.arange(sum(COUNTS)) % 7 * (rank + 1.0)
    with pytest.raises(gradwire.InvalidArgumentError, match="int7"):
        compress_gradients(wrapped(), "int7")
    for codec, dtype, feedback in (("zstd", torch.bfloat16, True), ("bf16", torch.float32, False)):
        model = wrapped(dtype)
        compression = compress_gradients(model, codec, error_feedback=feedback)
        for _ in range(3):
            same(averaged(model, gradients.to(dtype)), mean_over_ranks(gradients))
        assert compression.state_dict()["residuals"] == {}


@in_group(2)
def test_an_overflow_reaches_every_scaler_and_leaves_no_trace(rank):
    torch.manual_seed(rank)
    model = wrapped()
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    scaler = torch.amp.GradScaler("cpu", init_scale=1024, growth_interval=2)
    compression = compress_gradients(model, "topk:0.05+int8", scaler=scaler)

    def step(gradients):
        before = torch.cat(list(model.parameters())).detach()
        optimizer.zero_grad()
        scaler.scale(model(gradients)).backward()
        scaler.step(optimizer)
        scaler.update()
        return before - torch.cat(list(model.parameters())).detach()

    def train_while_the_scale_grows():
        scale, inputs = scaler.get_scale(), [torch.randn(sum(COUNTS)) for _ in range(5)]
        check_nothing_is_lost(compression, inputs, [step(gradients) for gradients in inputs])
        assert scaler.get_scale() == 4 * scale

    train_while_the_scale_grows()
    # On one rank, one bucket overflows and the others come close.
    spike = torch.full((sum(COUNTS),), 1e25 if rank == 1 else 1.0)
    spike[COUNTS[0]] *= 1e12
    same(step(spike).unique(), [0])
    assert (scaler.get_scale(), compression.overflows) == (2048, 1)
    train_while_the_scale_grows()


@in_group(2)
def test_a_saved_state_goes_on_with_other_buckets(rank):
    torch.manual_seed(rank)
    inputs = [torch.randn(sum(COUNTS)) for _ in range(6)]
    model = wrapped()
    first = compress_gradients(model, "topk:0.05")
    outputs = [averaged(model, gradients) for gradients in inputs[:3]]
    state = round_trip(first.state_dict())

    model = wrapped(bucket_cap_mb=1)
    second = compress_gradients(model, "randk:0.1")
    averaged(model, inputs[0])
    with pytest.raises(gradwire.InvalidArgumentError, match="load its own"):
        second.load_state_dict(state | {"rank": 1 - rank})
    with pytest.raises(gradwire.InvalidArgumentError, match="parts.0 does not fit"):
        second.load_state_dict(state | {"residuals": {"parts.0": torch.ones(1)}})
    second.load_state_dict(state)
    same(residual_of(second), residual_of(first))
    outputs += [averaged(model, gradients) for gradients in inputs[3:]]
    check_nothing_is_lost(second, inputs, outputs)
