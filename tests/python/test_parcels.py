import ml_dtypes
import numpy as np
import pytest
from ranks import on_ranks

import gradwire


def test_arrays_keep_their_names_types_and_shapes(alone):
    arrays = {
        "matrix": np.arange(12.0).reshape(3, 4).T,
        "nothing": np.zeros((0, 5), "i4"),
        "één": np.array(7, "i8"),
        "half": np.ones(3, "f2"),
        "brain": np.array([1.5, -3e30], ml_dtypes.bfloat16),
        "text": b"abc",
    }
    inbox = alone.inbox(peers=[0])
    alone.outbox().send(arrays, 0, type="model", round=2**40)
    parcel = inbox.next()
    alone.close()
    assert (parcel.sender, parcel.type, parcel.round) == (0, "model", 2**40)
    assert parcel.names == list(arrays) and "other" not in parcel
    arrays["brain"] = arrays["brain"].astype("f4")
    arrays["text"] = np.frombuffer(b"abc", "u1")
    for name, sent in arrays.items():
        np.testing.assert_array_equal(parcel[name], sent, strict=True)


def test_what_a_parcel_cannot_describe_is_refused(alone):
    outbox = alone.outbox()
    with pytest.raises(TypeError, match="mask"):
        outbox.send({"fine": b"", "mask": np.ones(3, bool)}, 0)
    with pytest.raises(gradwire.InvalidArgumentError, match="9 dimensions"):
        outbox.send({"deep": np.zeros((1,) * 9)}, 0)
    with pytest.raises(gradwire.WaitTimeoutError):
        alone.inbox(peers=[0]).next(timeout=0.01)


@on_ranks(2)
def test_a_codec_applies_to_floats_only(comm):
    x, ids = np.linspace(0, 1, 100_000, dtype="f4"), np.arange(10)
    if comm.rank == 0:
        comm.outbox(codec="int8").send([("x", x), ("ids", ids)], [1])
        return
    parcel = comm.inbox().next()
    assert 0 < np.abs(parcel["x"] - x).max() < 0.01
    np.testing.assert_array_equal(parcel["ids"], ids)
    assert comm.counter("wire_bytes_received") < x.nbytes / 3


def test_a_nan_under_a_codec_spoils_only_its_array(alone):
    inbox, outbox = alone.inbox(peers=[0]), alone.outbox(peers=[0], codec="int8")
    with pytest.raises(gradwire.NotFiniteError):
        outbox.send({"bad": np.array([np.nan]), "ids": np.arange(3)})
    outbox.send(type="next")
    with pytest.raises(gradwire.NotFiniteError) as caught:
        inbox.next()
    assert caught.value.parcel["ids"].tolist() == [0, 1, 2] and inbox.next().type == "next"


@on_ranks(3)
def test_a_stream_has_epochs_and_an_end(comm):
    if comm.rank > 0:
        with comm.outbox(peers=[0], window=2) as outbox:
            for epoch in range(2):
                for _ in range(5 * comm.rank):
                    outbox.send({"x": np.zeros(5000)}, round=epoch)
                outbox.end_epoch(epoch)
            outbox.flush()
        comm.recv(bytearray(), 0, tag=1)
        return
    inbox = comm.inbox()
    for epoch in range(2):
        assert [parcel.round for parcel in inbox.epoch()] == [epoch] * 15
    for sender in [1, 2]:
        comm.send(b"", sender, tag=1)
        assert inbox.next() == gradwire.SenderChange(sender, 0, "closed")
    with pytest.raises(gradwire.RankLostError):
        inbox.next()
