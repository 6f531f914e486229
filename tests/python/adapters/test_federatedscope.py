"""The contract of FederatedScope's manager, with participants that share this process."""

import signal
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from adapter_jobs import job_settings, reserved_port
from ranks import wait_until

import gradwire
from gradwire.adapters.federatedscope import CommManager
from gradwire.adapters.federatedscope._course import ClientCourse
from gradwire.adapters.federatedscope._reception import fetch_ticket


def message(msg_type="model_para", receiver=0, content="None", sender=0):
    fields = {"msg_type": msg_type, "sender": sender, "receiver": receiver, "content": content}
    return SimpleNamespace(**fields, state=7, timestamp=1.5)


class Monitor:
    up = down = 0

    def track_upload_bytes(self, bytes):
        self.up += bytes

    def track_download_bytes(self, bytes):
        self.down += bytes


class Course:
    def __init__(self, port):
        self.port = port
        self.settings = job_settings()
        self.made = []

    def manager(self, role, port, count, compression="nocompression", **settings):
        cfg = SimpleNamespace(role=role, grpc_compression=compression)
        settings = self.settings | settings
        manager = CommManager(host="127.0.0.1", port=port, client_num=count, cfg=cfg, **settings)
        self.made.append(manager)
        return manager

    def server(self, count, **keywords):
        return self.manager("server", self.port, count, **keywords)

    def client(self, port, **keywords):
        """Nothing listens at its port, and its own client_num does not count."""
        client = self.manager("client", port, 0, **keywords)
        client.add_neighbors(0, {"host": "127.0.0.1", "port": self.port})
        client.send(message("join_in", [0], {"host": client.host, "port": port}, sender=-1))
        return client

    def joined(self, count, **keywords):
        """The server and its clients, whose ports are their ids."""
        server = self.server(count, **keywords)
        clients = [self.client(port, **keywords) for port in range(1, count + 1)]
        for _ in clients:
            address = server.receive().content
            server.add_neighbors(address["port"], address)
        return server, *clients


@pytest.fixture
def course(monkeypatch):
    upstream = SimpleNamespace(Message=SimpleNamespace)
    monkeypatch.setitem(sys.modules, "federatedscope.core.message", upstream)
    with reserved_port() as port:
        course = Course(port)
        yield course
        for manager in course.made:
            manager.close()


def test_clients_without_ids_come_all_at_once_and_before_the_server(course):
    clients = {port: course.client(port) for port in range(101, 113)}
    server = course.server(len(clients))
    ids = {}
    for id in range(1, len(clients) + 1):
        joining = server.receive()
        assert (joining.msg_type, joining.sender) == ("join_in", -1)
        ids[joining.content["port"]] = id
        server.add_neighbors(neighbor_id=id, address=joining.content)
        server.send(message("assign_client_id", [id], str(id)))
    assert {port: int(client.receive().content) for port, client in clients.items()} == ids


def test_a_client_is_served_before_the_others_come(course):
    server, client = course.server(3), course.client(1)
    server.add_neighbors(1, server.receive().content)
    sent = message("assign_client_id", [1], (3, {"empty": {}, "none": None, "big": 2**70}))
    server.send(sent)
    assert client.receive() == sent


@pytest.mark.parametrize("driver", ["shm", "tcp"])
def test_receivers_are_an_id_a_list_or_all(course, driver):
    server, first, second = course.joined(2, driver=driver)
    weights = np.arange(100_000.0)
    content = {"weights": weights}
    for name, receiver in [("one", np.int64(2)), ("list", [1, 9]), ("none", 9), ("all", None)]:
        server.send(message(name, receiver, content))
    assert content["weights"] is weights
    for client, names in [(first, ["list", "all"]), (second, ["one", "all"])]:
        received = [client.receive() for _ in names]
        assert [each.msg_type for each in received] == names
        assert all((each.content["weights"] == weights).all() for each in received)


def test_clients_talk_to_each_other_even_before_one_has_come(course):
    server, first = course.server(2), course.client(1)
    server.receive()
    first.add_neighbors(2, "127.0.0.1:2")
    first.send(message("ss_model_para", [2], "share"))
    second = course.client(2)
    assert second.receive().content == "share"
    second.add_neighbors(1, "127.0.0.1:1")
    second.send(message("ss_model_para", [1], "answer"))
    assert first.receive().content == "answer"


def test_neighbours(course):
    server = course.server(2)
    server.add_neighbors(1, {"host": "a", "port": 1})
    server.add_neighbors(2, "b:2")
    assert type(server.neighbors) is dict and server.neighbors == {1: "a:1", 2: "b:2"}
    assert server.get_neighbors() is server.get_neighbors(0) is server.neighbors
    assert server.get_neighbors(2) == "b:2" and server.get_neighbors([1]) == {1: "a:1"}
    with pytest.raises(TypeError, match="no address"):
        server.add_neighbors(3, ("c", 3))


@pytest.mark.parametrize(
    ("compression", "least", "most"),
    [("nocompression", 400_000, 401_000), ("deflate", 100, 4000), ("GZIP", 100, 4000)],
)
def test_the_monitor_sees_the_bytes_after_compression(course, compression, least, most):
    server, first, _ = course.joined(2, compression=compression)
    server.monitor, first.monitor = Monitor(), Monitor()
    server.send(message(receiver=[1, 2], content=np.ones(100_000, np.float32)))
    assert first.receive().content.sum() == 100_000
    assert least < first.monitor.down < most and server.monitor.up == 2 * first.monitor.down
    assert first.monitor.up == server.monitor.down == 0


def test_the_alarm_of_a_round_ends_a_receive(course):
    server, client = course.joined(1)

    def time_up(*_):
        raise TimeoutError("the round's")

    before = signal.signal(signal.SIGALRM, time_up)
    try:
        with pytest.raises(TimeoutError, match="the round's"):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            server.receive()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    client.send(message(content="still heard"))
    assert server.receive().content == "still heard"


class Alarming:
    """It is unpickled just as the alarm of a round rings, the first time."""

    alarms = []

    def __reduce__(self):
        return Alarming.ring, ()

    @staticmethod
    def ring():
        if Alarming.alarms:
            raise Alarming.alarms.pop()
        return "read"


def test_an_alarm_while_a_message_is_read_does_not_lose_it(course):
    server, client = course.joined(1, op_timeout=30)
    Alarming.alarms.append(TimeoutError("the round's"))
    client.send(message(content=Alarming()))
    with pytest.raises(TimeoutError, match="the round's"):
        server.receive()
    assert server.receive().content == "read"


def test_courses_with_the_same_key_and_port_stay_apart(course):
    first = course.server(2)
    course.client(1)
    first.receive()
    second = CommManager("127.0.0.2", course.port, 2, role="server", **course.settings)
    course.made.append(second)
    for port in (5, 6):
        client = course.manager("client", port, 0)
        client.add_neighbors(0, f"127.0.0.2:{course.port}")
        client.send(message(content=port))
        assert second.receive().content == port


def test_a_client_that_died_with_its_ticket_may_start_again_but_no_further_one(course):
    server = course.server(1, peer_timeout=4)
    address = "127.0.0.1:1"
    fetch_ticket(ClientCourse(address, course.settings), f"127.0.0.1:{course.port}", address)
    time.sleep(4)
    course.client(1, peer_timeout=4)
    assert server.receive().msg_type == "join_in"
    for port in (2, 3):
        with pytest.raises(gradwire.InvalidArgumentError, match="client_num"):
            course.client(port, connect_timeout=30).receive()


def test_silence_is_not_taken_for_the_end_of_a_round(course):
    with pytest.raises(gradwire.Error, match="GW_OP_TIMEOUT") as caught:
        course.server(1, op_timeout=0.1, connect_timeout=120).receive()
    assert not isinstance(caught.value, TimeoutError)


def test_a_lost_client_is_named_and_so_is_a_lost_server(course):
    server, first, second = course.joined(2)
    second.close()
    with pytest.raises(gradwire.RankLostError, match="^client #2 at 127.0.0.1:2 has ended"):
        server.receive()
    server.send(message("finish", None))
    server.close()
    assert first.receive().msg_type == "finish"
    with pytest.raises(gradwire.RankLostError, match=f"^the server at 127.0.0.1:{course.port} "):
        first.receive()


@pytest.mark.parametrize("why", ["keep_going", "finish"])
def test_a_server_goes_on_while_a_client_is_left(course, why):
    server, first, second = course.joined(2)
    server.keep_going = why == "keep_going"
    server.send(message(why, [2]))
    second.close()
    wait_until(lambda: not server._exchange._arrived.empty())
    assert server._exchange.take(server._check_peers, timeout=0) is None
    first.send(message(content="update"))
    assert server.receive().content == "update"
    first.close()
    with pytest.raises(gradwire.RankLostError, match="client #1"):
        server.receive()


@pytest.mark.parametrize(
    ("port", "settings", "error", "text"),
    [
        (1, {}, gradwire.InvalidArgumentError, "127.0.0.1:1 is taken.*client_port"),
        (2, {"key": "another"}, gradwire.AccessError, "key"),
    ],
)
def test_a_refused_client_takes_no_place(course, port, settings, error, text):
    server = course.server(2)
    course.client(1)
    server.receive()
    with pytest.raises(error, match=text):
        course.client(port, **settings).receive()
    course.client(3)
    assert server.receive().content["port"] == 3


def test_a_client_without_a_server_says_so(course):
    with pytest.raises(gradwire.RankLostError, match=f"no server .* at 127.0.0.1:{course.port}"):
        course.client(1, connect_timeout=1).receive()
    with pytest.raises(gradwire.InvalidArgumentError, match="add_neighbors"):
        course.manager("client", 1, 1).receive()


def test_bad_settings_are_refused(course):
    with pytest.raises(gradwire.InvalidArgumentError, match="nocompression, deflate, gzip"):
        course.server(1, compression="zip")
    with pytest.raises(gradwire.InvalidArgumentError, match="client_num"):
        course.server(0)
    with pytest.raises(gradwire.InvalidArgumentError, match="client, server"):
        course.manager("observer", 1, 1)
