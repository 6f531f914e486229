"""The contract of decentralizepy's Communication, with nodes that share this process."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from adapter_jobs import Cluster, reserved_port
from ranks import wait_until

import gradwire

HELLO = {"HELLO": 0, "CHANNEL": "CONNECT"}


@pytest.fixture
def cluster(tmp_path):
    with reserved_port() as port:
        cluster = Cluster(tmp_path, port)
        yield cluster
        for node in cluster.made:
            node.terminate()


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def greet(a, b):
    a.send(b.uid, HELLO)
    b.send(a.uid, HELLO)
    assert (a.receive(), b.receive()) == ((b.uid, HELLO), (a.uid, HELLO))


@pytest.mark.parametrize("driver", ["shm", "tcp"])
def test_sends_wait_for_nobody_and_arrive_in_order(cluster, driver):
    # More messages than are ever in flight, and more bytes than the library keeps unread.
    sizes = [3, 40_000, 0] * 500 + [20_000_000]
    sender = cluster.node(1, driver=driver)
    for number, size in enumerate(sizes):
        sender.send(0, {"number": number, "params": np.full(size, number % 251, np.uint8)})
    receiver = cluster.node(0, driver=driver)
    sender.terminate()
    kept = [receiver.receive() for _ in sizes]
    for number, (size, (uid, data)) in enumerate(zip(sizes, kept, strict=True)):
        assert (uid, data["number"], len(data["params"])) == (1, number, size)
        assert (data["params"] == number % 251).all()


def test_a_message_is_taken_as_it_was_at_the_call(cluster):
    a = cluster.node(0)
    params = np.zeros(50_000)
    data = {"params": params, "peers": {1, 2}}
    a.send(1, data)
    params += 1
    a.send(1, data)
    assert list(data) == ["params", "peers"] and data["params"] is params
    b = cluster.node(1)
    (_, first), (_, second) = b.receive(), b.receive()
    first["params"] -= 1
    assert (first["params"] == -1).all() and (second["params"] == 1).all()
    assert first.pop("peers") == second["peers"] == {1, 2}


def test_connections_are_those_that_this_side_opened(cluster):
    a, b = cluster.nodes()
    a.init_connection(np.int64(1))
    a.send(1, {})
    assert b.receive() == (0, {})
    assert a.already_connected(1) and not b.already_connected(0)
    a.destroy_connection(1, linger=0)
    assert not a.already_connected(1)


def test_a_receive_that_does_not_block(cluster):
    a = cluster.node(0, recv_timeout=1)
    assert a.receive(block=False) is None
    cluster.node(1).send(0, "late")
    a.recv_timeout = 120_000
    assert a.receive(block=False) == (1, "late")


def test_counters_split_the_bytes_sent_into_params_and_the_rest(cluster):
    a, b, _ = cluster.nodes(3)
    a.send(1, HELLO)
    assert a.total_data == 0 and 0 < a.total_meta == a.total_bytes < 200
    for uid in (1, 2):
        a.send(uid, {"params": np.ones(10_000, "f4"), "indices": np.arange(1000, dtype="i4")})
    assert 80_000 < a.total_data < 80_500 and 8000 < a.total_meta < 9000
    assert a.total_bytes == a.total_data + a.total_meta
    b.receive()
    assert b.total_bytes == b.total_data == b.total_meta == 0


def test_ready_bytes(cluster):
    a, b = cluster.nodes()
    ready = a.encrypt({"params": np.arange(3)})
    for data in (ready, ready, pickle.dumps({"params": np.arange(3)})):
        a.send(1, data, encrypt=False)
        for uid, got in (b.receive(), b.decrypt(b"0", data)):
            assert uid == 0 and got["params"].tolist() == [0, 1, 2]
    assert a.total_bytes > 2 * len(ready) and a.total_data + a.total_meta == len(ready)


def test_one_thread_receives_while_another_sends(cluster):
    a, b = cluster.nodes()

    def echo():
        for _ in range(300):
            b.send(*b.receive())

    def send():
        for number in range(300):
            a.send(1, number)

    echoed, _, _ = together(lambda: [a.receive() for _ in range(300)], echo, send)
    assert echoed == [(1, number) for number in range(300)]


def test_servers_may_come_first_or_last(cluster):
    early = cluster.node(-3)
    early.send(1, "from the first")
    a, b = cluster.nodes()
    assert b.receive() == (-3, "from the first")
    a.send(-1, "for the last")
    greet(a, b)
    assert cluster.node(-1).receive() == (0, "for the last")


def test_a_node_with_another_key_is_kept_out(cluster):
    a, stranger = cluster.node(0), cluster.node(1, key="another")
    stranger.send(0, "from a stranger")
    with pytest.raises(gradwire.AccessError, match="key"):
        stranger.receive()
    cluster.node(1).send(0, "from a friend")
    assert a.receive() == (1, "from a friend")


# ---- Peers that go ----


def test_a_neighbour_that_ends_without_bye_is_named_after_its_last_message(cluster):
    a, b, _ = cluster.nodes(3)
    greet(a, b)
    b.send(0, "last words")
    b.terminate()
    assert a.receive() == (1, "last words")
    a.send(1, {"BYE": 0, "CHANNEL": "DISCONNECT"})
    with pytest.raises(gradwire.RankLostError, match="node 1 has ended without saying BYE"):
        a.receive()
    with pytest.raises(gradwire.RankLostError, match="node 1"):
        a.receive(block=False)


def test_a_neighbour_that_ended_before_any_greeting_is_named(cluster):
    a, b, _ = cluster.nodes(3)
    b.terminate()
    a.send(1, HELLO)
    with pytest.raises(gradwire.RankLostError, match="^node 1 "):
        a.receive()


@pytest.mark.parametrize("how", ["says bye", "is dismissed", "never greeted", "keep_going"])
def test_a_peer_that_is_not_counted_on_may_end(cluster, how):
    a, b, c = cluster.nodes(3, keep_going=how == "keep_going")
    if how == "never greeted":
        a.send(1, "no greeting")
        b.receive()
    else:
        greet(a, b)
    if how == "says bye":
        b.send(0, {"BYE": 1, "CHANNEL": "DISCONNECT"})
        a.receive()
    if how == "is dismissed":
        a.send(1, {"BYE": 0, "CHANNEL": "WORKER_REQUEST"})
    b.terminate()
    wait_until(lambda: a.receive(block=False) is None and 1 in a._exchange.gone)
    assert a.receive(block=False) is None
    c.send(0, {"BYE": 2})
    assert a.receive() == (2, {"BYE": 2})
    c.terminate()
    with pytest.raises(gradwire.RankLostError, match="no node is left.*node 2"):
        a.receive()


def test_a_server_that_never_comes_is_named(cluster):
    a = cluster.node(0, 1, connect_timeout=1)
    a.send(-1, HELLO)
    with pytest.raises(gradwire.RankLostError, match="node -1 did not come within GW_CONNECT"):
        a.receive()


def test_a_node_that_never_comes_is_named(cluster):
    with pytest.raises(gradwire.WaitTimeoutError, match="rank 1 did not come"):
        cluster.node(0, connect_timeout=1).receive()


def test_a_wait_ends(cluster):
    with pytest.raises(gradwire.Error, match="no message came within GW_OP_TIMEOUT"):
        cluster.node(0, 1, op_timeout=0.1, connect_timeout=120).receive()


# ---- The calls of 2022 ----


def test_connecting_waits_for_every_neighbour_and_keeps_early_data(cluster):
    a, b, c = cluster.nodes(3)

    def first():
        a.connect_neighbors([1])
        a.send(1, "early")
        wait_until(lambda: b._early)
        c.connect_neighbors([1])
        c.send(1, "late")

    together(first, lambda: b.connect_neighbors({0, 2}))
    assert [b.receive(), b.receive()] == [(0, "early"), (2, "late")]
    together(a.disconnect_neighbors, b.disconnect_neighbors, c.disconnect_neighbors)


def test_receiving_swallows_a_bye_and_disconnecting_waits_for_one(cluster):
    a, b = cluster.nodes()
    together(lambda: a.connect_neighbors([1]), lambda: b.connect_neighbors([0]))
    with ThreadPoolExecutor(1) as pool:
        leaving = pool.submit(a.disconnect_neighbors)
        received = []
        wait_until(lambda: received.append(b.receive(block=False)) or not b._live)
        assert set(received) == {None}
        assert not leaving.done()
        b.disconnect_neighbors()
        leaving.result()


def test_data_for_a_node_that_disconnects_is_an_error(cluster):
    a, b = cluster.nodes()
    together(lambda: a.connect_neighbors([1]), lambda: b.connect_neighbors([0]))
    b.send(0, "one round too many")
    with pytest.raises(RuntimeError, match="node 1 still sends"):
        a.disconnect_neighbors()


def test_a_hello_from_no_neighbour_is_an_error(cluster):
    a, b = cluster.nodes()
    with ThreadPoolExecutor(1) as pool:
        connecting = pool.submit(b.connect_neighbors, [0])
        with pytest.raises(RuntimeError, match="node 1 connects to node 0"):
            a.receive()
        a.terminate()
        with pytest.raises(gradwire.RankLostError, match="node 0 has ended"):
            connecting.result()


class Narrowing:
    def compress(self, indices):
        return indices.astype(np.uint8)

    def decompress(self, indices):
        return indices.astype(np.int32)

    def compress_float(self, params):
        return params.astype(np.float16)

    def decompress_float(self, params):
        return params.astype(np.float32)


def test_the_compressor_works_on_a_copy(cluster):
    a, b = cluster.nodes(compress=True, compression_package=__name__, compression_class="Narrowing")
    data = {"params": np.full(10_000, 0.1, np.float32), "indices": np.arange(3), "degree": 1}
    a.send(1, data)
    _, got = b.receive()
    assert a.total_data < 21_000 and data["params"].dtype == np.float32
    assert (got["params"].dtype, got["indices"].dtype, got["degree"]) == ("f4", "i4", 1)
    assert (got["params"] == np.float16(0.1)).all()


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"drivr": "tcp"}, "GW_DRIVR"),
        ({"driver": "pigeon"}, "pigeon"),
        ({"compress": True}, "compression_package"),
        ({"lowest_uid": 1}, "lowest_uid"),
    ],
)
def test_a_bad_key_is_refused_at_once(cluster, keywords, text):
    with pytest.raises(gradwire.InvalidArgumentError, match=text):
        cluster.node(0, **keywords)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (b"", "is not JSON"),
        (b"\xff\xfe\xfd", "is not JSON"),
        (b'["localhost"]', "not a JSON object"),
        (b'{"0": "localhost"}', "no host for machine 1"),
        (b'{"0": "", "1": "localhost"}', "no host for machine 0"),
        (b'{"0": "localhost", "1": 7}', "no host for machine 1"),
    ],
)
def test_a_bad_file_of_addresses_is_refused(cluster, content, text):
    cluster.path.write_bytes(content)
    with pytest.raises(gradwire.InvalidArgumentError, match=f"ip.json .*{text}"):
        cluster.node(1)


def test_unknown_uids_and_a_closed_transport_are_refused(cluster):
    a = cluster.node(0, 1)
    for uid in (1, -5):
        with pytest.raises(gradwire.InvalidArgumentError, match=f"no uid {uid}"):
            a.send(uid, {})
    a.terminate()
    for call in (a.receive, lambda: a.send(0, {})):
        with pytest.raises(gradwire.ClosedError):
            call()
