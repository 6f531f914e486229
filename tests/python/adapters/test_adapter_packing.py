import pickle
import struct
import zlib

import numpy as np
import pytest

import gradwire
from gradwire.adapters._packing import pack, unpack


def received(message):
    return unpack(memoryview(bytearray(message)), "the test")


def pickle_length(message):
    return struct.unpack_from("<Q", message, 16)[0]


@pytest.mark.parametrize("deflate", [False, True])
def test_values_come_back_equal_and_writable(deflate):
    arrays = [
        np.arange(24.0).reshape(2, 3, 4),
        np.arange(24, dtype=">i2").reshape(4, 6).T,
        np.arange(30)[::-3],
        np.frombuffer(b"read-only", np.uint8),
        np.zeros((0, 3), np.float32),
        np.array(7, np.int8),
        np.array([{"a": 1}, None], object),
        np.array(["2024-01-01"], "datetime64[D]"),
    ]
    others = {"set": {1, 2}, "bytes": b"\0\1", "tuple": (None, 1.5), 3: np.float32(2)}
    got_arrays, got_others = received(pack([arrays, others], deflate))
    assert got_others == others
    for got, sent in zip(got_arrays, arrays, strict=True):
        assert got.flags.writeable and got.flags.aligned and got.shape == sent.shape
        assert got.dtype.name == sent.dtype.name and got.tolist() == sent.tolist()


@pytest.mark.parametrize("step", [1, 2])
def test_an_array_is_no_part_of_the_pickle_and_is_read_in_place(step):
    message = bytearray(pack({"params": np.ones(100_000, np.float32)[::step]}))
    assert pickle_length(message) < 500
    assert np.shares_memory(unpack(memoryview(message), "")["params"], np.frombuffer(message, "u1"))


def test_tensors_travel_as_raw_buffers():
    torch = pytest.importorskip("torch")
    big = torch.arange(20_000.0).reshape(100, 200)
    tensors = {
        "float": big,
        "bfloat16": big.bfloat16(),
        "transposed": big.T,
        "slice": big[3:5],
        "one of a column": big[:1, 7],
        "scalar": torch.tensor(5),
        "empty": torch.zeros(0, 4, dtype=torch.int8),
        "bool": big > 70,
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "parameter": torch.nn.Parameter(big.clone()),
        "frozen": torch.nn.Parameter(big.clone(), requires_grad=False),
        "learning": big.clone().requires_grad_(),
    }
    message = pack(tensors)
    assert pickle_length(message) < 2000
    for (name, sent), got in zip(tensors.items(), received(message).values(), strict=True):
        assert type(got) is type(sent) and got.dtype == sent.dtype, name
        assert got.requires_grad == sent.requires_grad and torch.equal(got, sent), name
    noted = torch.ones(2)
    noted.note = "kept"
    state = torch.nn.BatchNorm1d(3).state_dict()
    sparse, got_noted, got_state = received(pack([torch.eye(3).to_sparse(), noted, state]))
    assert torch.equal(sparse.to_dense(), torch.eye(3)) and got_noted.note == "kept"
    assert got_state._metadata == state._metadata
    torch.nn.BatchNorm1d(3).load_state_dict(got_state)


def with_number(message, offset, number):
    return message[:offset] + struct.pack("<Q", number) + message[offset + 8 :]


def damaged_messages():
    plain, deflated = (pack(np.arange(100), deflate) for deflate in (False, True))
    yield from (plain[:length] for length in range(len(plain)))
    yield from (deflated[:length] for length in range(len(deflated)))
    yield from (plain + b"\0", deflated + b"\0", pickle.dumps("no message of ours"))
    for number in (0, 1, 3, 2**61, 2**64 - 1):
        yield from (with_number(plain, offset, number) for offset in (8, 16, 24))
        yield with_number(deflated, 8, number)
    yield deflated[:16] + bytes(len(deflated))
    yield with_number(deflated[:16], 8, len(deflated)) + zlib.compress(deflated)


def test_damage_is_refused_before_anything_is_unpickled(monkeypatch):
    monkeypatch.setattr(pickle, "loads", lambda *_, **__: pytest.fail("it was unpickled"))
    for message in damaged_messages():
        with pytest.raises(gradwire.DamagedError, match="from the test"):
            received(message)
