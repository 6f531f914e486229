"""decentralizepy's nodes as children of `multiprocessing`, which never close anything.

The arguments are the name of a function here, and a folder.
"""

import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
from adapter_jobs import Cluster, reserved_port
from ranks import PATIENCE

import gradwire

forking = multiprocessing.get_context("fork")
NODES, ROUNDS, SAMPLER = 96, 3, -1


def start(function, *arguments):
    child = forking.Process(target=function, args=arguments)
    child.start()
    return child


def exit_codes(*children):
    for child in children:
        child.join()
    return [child.exitcode for child in children]


class Node:
    """Channels and greetings, as decentralizepy's nodes have them."""

    def __init__(self, cluster, uid, count):
        self.uid = uid
        self.link = cluster.node(uid, count)
        self.parked = defaultdict(deque)
        self.heard = set()

    def receive(self, channel):
        while not self.parked[channel]:
            sender, data = self.link.receive()
            self.parked[data.pop("CHANNEL")].append((sender, data))
        return self.parked[channel].popleft()

    def connect(self, peers):
        for peer in peers:
            if not self.link.already_connected(peer):
                self.link.init_connection(peer)
                self.link.send(peer, {"HELLO": self.uid, "CHANNEL": "CONNECT"})
        while not self.heard >= set(peers):
            self.heard.add(self.receive("CONNECT")[0])

    def disconnect(self):
        for peer in self.heard:
            self.link.send(peer, {"BYE": self.uid, "CHANNEL": "DISCONNECT"})
        while self.heard:
            self.heard.remove(self.receive("DISCONNECT")[0])


def neighbours(uid, round):
    return {(uid + step) % NODES for step in (5**round, -(5**round))}


def sample(cluster):
    node = Node(cluster, SAMPLER, NODES)
    node.connect(range(NODES))
    while node.heard:
        sender, request = node.receive("SERVER_REQUEST")
        if "BYE" in request:
            node.heard.remove(sender)
        else:
            reply = {"NEIGHBORS": neighbours(sender, request["iteration"]), "CHANNEL": "PEERS"}
            node.link.send(sender, reply)


def train(cluster, uid, has_sent, results):
    node = Node(cluster, uid, NODES)
    node.link.init_connection(SAMPLER)
    node.link.send(SAMPLER, {"HELLO": uid, "CHANNEL": "CONNECT"})
    has_sent.release()
    node.connect([SAMPLER])
    x, models = np.full(5000, float(uid)), defaultdict(list)
    for round in range(ROUNDS):
        node.link.send(SAMPLER, {"iteration": round, "CHANNEL": "SERVER_REQUEST"})
        peers = node.receive("PEERS")[1]["NEIGHBORS"]
        node.connect(peers)
        for peer in peers:
            node.link.send(peer, {"params": x, "iteration": round, "CHANNEL": "DPSGD"})
        while len(models[round]) < len(peers):
            _, data = node.receive("DPSGD")
            models[data["iteration"]].append(data["params"])
        x += sum(models[round])
    results[uid] = x.mean()
    node.link.send(SAMPLER, {"BYE": uid, "CHANNEL": "SERVER_REQUEST"})
    node.heard.remove(SAMPLER)
    node.disconnect()


def staggered_crowd(cluster):
    """Each node starts when the one before has sent. Node 0 is the last but for the sampler."""
    has_sent, results = forking.Semaphore(0), forking.Array("d", NODES)
    children = []
    for uid in [*random.Random(1).sample(range(1, NODES), NODES - 1), 0]:
        children.append(start(train, cluster, uid, has_sent, results))
        assert has_sent.acquire(timeout=PATIENCE)
    assert exit_codes(start(sample, cluster), *children) == [0] * (NODES + 1)
    x = list(range(NODES))
    for round in range(ROUNDS):
        x = [x[uid] + sum(x[peer] for peer in neighbours(uid, round)) for uid in range(NODES)]
    assert list(results) == x


def flush_at_exit(cluster):
    """The sender's function and its last thread have ended before the receiver exists."""
    has_sent = forking.Event()

    def send():
        node = cluster.node(1)
        node.send(0, np.arange(2_000_000))

        def send_last():
            threading.main_thread().join()
            time.sleep(0.2)
            node.send(0, "from a thread")
            has_sent.set()

        threading.Thread(target=send_last).start()

    def receive():
        node = cluster.node(0)
        assert (node.receive()[1] == np.arange(2_000_000)).all()
        assert node.receive() == (1, "from a thread")

    sender = start(send)
    assert has_sent.wait(PATIENCE)
    assert exit_codes(sender, start(receive)) == [0, 0]


def _fail_in_a_line(cluster, failure):
    """Node 2 fails. Node 1 is its neighbour, and node 0 only that of node 1."""
    connected = forking.Barrier(3, timeout=PATIENCE)

    def run(uid):
        node = Node(cluster, uid, 3)
        node.connect({uid - 1, uid + 1} & {0, 1, 2})
        connected.wait()
        if uid == 2:
            failure()
        try:
            node.receive("DPSGD")
        except gradwire.RankLostError as error:
            os.write(1, f"{uid} says: {error}\n".encode())

    assert exit_codes(*(start(run, uid) for uid in range(3)))[:2] == [0, 0]


def killed_node(cluster):
    _fail_in_a_line(cluster, lambda: os.kill(os.getpid(), signal.SIGKILL))


def raising_node(cluster):
    _fail_in_a_line(cluster, lambda: 1 / 0)


def ctrl_c_before_the_others_come(cluster):
    def wait():
        node = cluster.node(0, connect_timeout=10 * PATIENCE)
        node.send(1, "never delivered")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1)
        node.receive()

    assert exit_codes(start(wait)) == [1]


def crash_before_the_others_come(cluster):
    def crash():
        cluster.node(0, 2, connect_timeout=1000).send(1, {})
        raise ZeroDivisionError

    assert exit_codes(start(crash)) == [1]


def forked_worker(cluster):
    """As a DataLoader's: it must neither use nor end its parent's transport."""
    node = cluster.node(0, 1)

    def work():
        node.terminate()
        try:
            node.send(0, "from the worker")
        except gradwire.ClosedError as error:
            print(error)

    assert exit_codes(start(work)) == [0]
    node.send(0, "from the parent")
    assert node.receive() == (0, "from the parent")
    assert not {"torch", "decentralizepy"} & sys.modules.keys()


if __name__ == "__main__":
    with reserved_port() as port:
        globals()[sys.argv[1]](Cluster(Path(sys.argv[2]), port))
