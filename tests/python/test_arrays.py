"""Every kind of array is read as its owner sees it, or refused."""

import array
import gc
import sys

import ml_dtypes
import numpy as np
import pytest
from ranks import in_threads, on_ranks

import gradwire


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.inner.__dlpack__()


def misaligned(values):
    shifted = np.frombuffer(bytearray(values.nbytes + 1), values.dtype, offset=1)
    shifted[:] = values.ravel()
    return shifted


LAYOUTS = {
    "dense": lambda x: x,
    "every other": lambda x: x[:, ::2],
    "backwards": lambda x: x[::-1, :, ::-1],
    "transposed": lambda x: x.T,
    "inner block": lambda x: x[1:3, 1:4, 2:],
    "one element": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack, OldDLPack])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
def test_any_layout_is_read_and_written_in_its_own_order(layout, wrap):
    def work(comm):
        whole = np.arange(120.0).reshape(4, 5, 6) * (comm.rank + 1)
        expected = whole.copy()
        layout(expected)[...] = 3 * layout(np.arange(120.0).reshape(4, 5, 6))
        mine = layout(whole) if comm.rank == 0 else layout(whole).copy(order="C")
        comm.allreduce(wrap(mine))
        np.testing.assert_array_equal(mine, layout(expected))
        if comm.rank == 0:
            np.testing.assert_array_equal(whole, expected)

    in_threads(2, work)


@on_ranks(2)
def test_every_type_is_summed_as_itself(comm):
    for dtype in ["f4", "f8", "f2", "i4", "i8", ml_dtypes.bfloat16]:
        x = np.arange(50).astype(dtype)
        np.testing.assert_array_equal(comm.allreduce(x).astype(int), 2 * np.arange(50))
    assert comm.allreduce(array.array("d", [1.5])).tolist() == [3]
    np.testing.assert_array_equal(comm.allreduce(misaligned(np.arange(9.0))), 2 * np.arange(9))


@pytest.mark.parametrize(
    "dtype", [">f4", "u4", "i2", "?", "c8", "u1", [("a", "f4")], "m8[s]", ml_dtypes.float8_e5m2]
)
def test_other_types_travel_but_are_not_summed(alone, dtype):
    x = np.ones(4, dtype)
    with pytest.raises(TypeError, match="float32"):
        alone.allreduce(x)
    np.testing.assert_array_equal(alone.allgather(x), [x])


@pytest.mark.parametrize(
    "x", [np.array([None]), np.zeros(1, [("a", "O")]), [1.0], "text", None], ids=repr
)
def test_what_is_not_data_is_refused(alone, x):
    with pytest.raises(TypeError):
        alone.send(x, 0)


def test_a_field_may_be_named_like_the_letter_for_objects(alone):
    alone.send(np.zeros(1, [("Owner", "i4")]), 0)
    assert alone.probe().nbytes == 4


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack])
def test_read_only_arrays_are_read_and_never_written(alone, wrap):
    x = np.arange(4.0)
    x.flags.writeable = False
    alone.send(wrap(x), 0)
    for call in [alone.recv, alone.irecv, alone.allreduce, alone.gossip(x).average]:
        with pytest.raises(gradwire.InvalidArgumentError, match="read-only"):
            call(wrap(x))
    alone.broadcast(wrap(x))
    np.testing.assert_array_equal(alone.allreduce(wrap(x), out=np.empty(4)), x)


@pytest.mark.parametrize("strides", [(0, 8), (8, 8), (16, 8)])
def test_elements_that_share_memory_are_not_written(alone, strides):
    x = np.lib.stride_tricks.as_strided(np.arange(20.0), (3, 3), strides)
    np.testing.assert_array_equal(alone.allgather(x), [x])
    with pytest.raises(gradwire.InvalidArgumentError, match="share memory"):
        alone.allreduce(x)


def test_a_short_message_leaves_the_rest_of_a_strided_array(alone):
    whole = np.full(8, 7.0)
    alone.send(np.arange(2.0), 0)
    assert alone.irecv(whole[::2]).wait().nbytes == 16
    assert whole.tolist() == [0, 7, 1, 7, 7, 7, 7, 7]


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack, OldDLPack])
def test_arrays_are_let_go_of_after_success_and_failure(alone, wrap):
    x = np.zeros(4)
    before = sys.getrefcount(x)
    alone.allreduce(wrap(x))
    for failing in [
        lambda: alone.send(wrap(x), 0, tag=-1),
        lambda: alone.isend(wrap(x), 5),
        lambda: alone.allreduce(wrap(x), out=wrap(x[:2])),
        lambda: alone.gossip([x, x]).average([wrap(x), b""]),
    ]:
        with pytest.raises((OverflowError, gradwire.InvalidArgumentError)):
            failing()
    request = alone.irecv(wrap(x))
    assert sys.getrefcount(x) > before
    assert request.cancel()
    gc.collect()
    assert sys.getrefcount(x) == before


@on_ranks(2, driver="shm")
def test_pool_arrays_travel_without_a_staging_copy(comm):
    staged = {}
    for name, x in [("pool", comm.zeros(1 << 20)), ("heap", np.zeros(1 << 20, "f4"))]:
        before = comm.counter("staged_bytes")
        comm.send(x, 1) if comm.rank == 0 else comm.recv(x)
        staged[name] = comm.counter("staged_bytes") - before
    if comm.rank == 0:
        assert staged["pool"] == 0 < staged["heap"]


def test_pool_arrays_outlive_the_communicator():
    with gradwire.open(rank=0, size=1, key="unused") as comm:
        part = comm.zeros((1000, 1000), np.int64)[500:]
        assert comm.empty(0).shape == (0,) and comm.empty(()).shape == ()
        with pytest.raises(gradwire.InvalidArgumentError):
            comm.empty(-1)
    del comm
    gc.collect()
    part += 1
    assert part.sum() == 500_000
