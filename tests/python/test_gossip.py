import numpy as np
import pytest
from ranks import on_ranks

import gradwire


@on_ranks(4)
def test_a_round_mixes_by_the_graphs_weights(comm):
    x = np.full(1000, float(comm.rank))
    gossip = comm.gossip(x, "star")
    weights = gradwire.Graph("star", 4).sources(comm.rank)
    assert gossip.neighbours == weights
    gossip.average(x)
    np.testing.assert_allclose(x, comm.rank + sum(w * (j - comm.rank) for j, w in weights.items()))
    assert (gossip.round, gossip.mass, gossip.lost, gossip.late) == (1, 1, [], [])


@on_ranks(2)
def test_a_list_has_a_codec_for_each_tensor(comm):
    tensors = [np.linspace(0, comm.rank, 3000, dtype=dtype) for dtype in ["f4", "f8"]]
    gossip = comm.gossip(tensors, codec=["int8", "none"])
    gossip.average(tensors)
    errors = [np.abs(x - np.linspace(0, 0.5, 3000)).max() for x in tensors]
    assert errors[1] < 1e-15 and 1e-5 < errors[0] < 1e-2
    for wrong in [tensors[0], tensors[::-1], [tensors[0][1:], tensors[1]], tensors * 2]:
        with pytest.raises(gradwire.InvalidArgumentError):
            gossip.average(wrong)


def test_tensors_that_share_memory_are_refused(alone):
    x = np.zeros(8)
    gossip = alone.gossip([x[:4], x[:4]])
    gossip.average([x[4:], x[:4]])
    gossip.average([x[::2], x[1::2]])
    for shared in [[x[:4], x[:4]], [x[3:7], x[:4]]]:
        with pytest.raises(gradwire.InvalidArgumentError, match="share memory"):
            gossip.start(shared)


@on_ranks(2)
def test_updates_during_a_round_are_kept(comm):
    x = np.full(10, 2.0 * comm.rank)
    gossip = comm.gossip(x)
    gossip.start(x)
    x += 100
    with pytest.raises(gradwire.BusyError):
        gossip.start(x)
    gossip.finish(x)
    assert (x == 101).all()
    with pytest.raises(gradwire.NotFoundError):
        gossip.ready()


@on_ranks(3)
def test_given_neighbours(comm):
    x = np.array([4.0 * comm.rank])
    gossip = comm.gossip(x, "given")
    source = (comm.rank - 1) % 3
    gossip.set_neighbours({source: 0.25}, [(comm.rank + 1) % 3])
    gossip.average(x)
    assert x[0] == 3 * comm.rank + source


@on_ranks(2)
def test_a_restored_handle_repeats_its_round(comm):
    x = np.random.default_rng(comm.rank).random(1000)
    gossip = comm.gossip(x, codec="topk:0.1")
    gossip.average(x)
    state, again = gossip.save(), x.copy()
    gossip.average(x)
    assert (x != again).any()
    gossip.restore(state)
    gossip.average(again)
    np.testing.assert_array_equal(x, again)


@on_ranks(2)
def test_a_neighbour_that_leaves_is_named(comm):
    x = np.ones(4)
    gossip = comm.gossip(x)
    if comm.rank == 0:
        gossip.average(x)
        assert gossip.lost == [1]


def test_graph_facts():
    facts = gradwire.Graph("ring", 8).facts()
    assert (facts.edges, facts.connected, facts.directed, facts.period) == (8, True, False, 1)
    assert facts.spectral_gap == pytest.approx(0.19526, abs=1e-5)
    with pytest.raises(gradwire.InvalidArgumentError):
        gradwire.Graph("moebius", 8)
