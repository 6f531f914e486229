"""The peers that are Python packages notice a wrong result."""

import json
from unittest import mock

import numpy as np
import piquant
import pytest
import torch

import one_core
import two_ranks


def partner_adds(x, scale):
    """What rank 1 would contribute, since its values are those of rank 0 plus the period."""
    x += x + two_ranks.PERIOD
    x *= scale


@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize("fault", ["last", "nan", "misplaced", "stale"])
def test_two_ranks(monkeypatch, scale, fault):
    monkeypatch.setattr(two_ranks, "dist", mock.Mock(get_rank=lambda: 0))
    results = []

    def faulty(x):
        partner_adds(x, scale)
        results.append(x.copy())
        if fault == "stale":
            x[:] = results[0]
        elif fault == "misplaced":
            x[512:] = x[:512]
        else:
            x[-1] += 1 if fault == "last" else np.nan

    assert len(two_ranks.measure(lambda x: partner_adds(x, scale), 1024, scale, 0)) == 3
    with pytest.raises(SystemExit, match="wrong"):
        two_ranks.measure(faulty, 1024, scale, 0)


@pytest.fixture
def values():
    return np.random.default_rng(1).standard_normal(70_000, np.float32)


def test_piquant(monkeypatch, capsys, values):
    assert one_core.time_piquant(values, 0)
    ways = [json.loads(line)["way"] for line in capsys.readouterr().out.splitlines()]
    assert ways == ["encode", "encode with a known scale", "decode and add"]

    real = piquant.Context.quantize_ptr
    monkeypatch.setattr(piquant.Context, "quantize_ptr", lambda *a: real(*a[:5], a[5] - 1, *a[6:]))
    assert not one_core.time_piquant(values, 0)


def test_topk(monkeypatch, values):
    assert one_core.time_topk(values, 0)
    real = torch.topk
    monkeypatch.setattr(torch, "topk", lambda x, k, sorted: real(x[: len(x) // 2], k))
    assert not one_core.time_topk(values, 0)
