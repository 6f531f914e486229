"""A course of FederatedScope's as a job: the server is rank 0, and the clients are late ranks.

Peers go by their addresses, as upstream, although only the server listens at its own.
"""

import json
import threading
from collections.abc import Mapping

import gradwire
from gradwire._arguments import Setting, invalid
from gradwire.adapters._job import Job, Letter, Post, host_and_port
from gradwire.adapters.federatedscope._reception import (
    Ticket,
    damaged_record,
    fetch_ticket,
    parse_record,
    receive_client,
)

MESSAGE_TAG, _ENTRY_TAG = range(2)


class Course(Job[str]):
    first_late = 1

    def __init__(self, address: str, settings: Mapping[str, Setting]) -> None:
        super().__init__(settings)
        self._address = address
        self._ranks: dict[str, int] = {}
        self._addresses: dict[int, str] = {}
        self._size = 0

    def rank_of(self, peer: str) -> int | None:
        return self._ranks.get(peer)

    def peer_at(self, rank: int) -> str | None:
        return self._addresses.get(rank)

    def _enter(self, address: str, rank: int) -> None:
        self._addresses[rank] = address
        self._ranks[address] = rank

    def _rendezvous(self) -> str:
        host, _, port = self._addresses[0].rpartition(":")
        return host_and_port(host, port)

    def _open_as(self, rank: int) -> gradwire.Communicator:
        return self.open(
            rank=rank, size=self._size, late_ranks=self._size - 1, rendezvous=self._rendezvous()
        )


class ServerCourse(Course):
    def __init__(self, address: str, client_count: int, settings: Mapping[str, Setting]) -> None:
        super().__init__(address, settings)
        if client_count < 1:
            raise invalid(f"a server for {client_count} clients is idle; set federate.client_num")
        self.client_count = client_count
        self._size = client_count + 1
        self._tokens: dict[str, str] = {}
        self._enter(address, 0)

    def join(self, post: Post[str]) -> gradwire.Communicator:
        comm = self._open_as(0)
        threading.Thread(
            target=self._receive_clients, args=(comm, post), name="gradwire-reception", daemon=True
        ).start()
        return comm

    def _receive_clients(self, comm: gradwire.Communicator, post: Post[str]) -> None:
        try:
            while not post.closed and any(map(self.is_awaited, comm.members())):
                receive_client(self, self._rendezvous(), lambda *who: self._admit(post, *who))
        except Exception as error:
            post.fail(error)

    def _admit(self, post: Post[str], address: str, token: str) -> Ticket | str:
        if self._tokens.get(address) == token:
            return self._ranks[address], self._size
        if address in self._ranks:
            return f"{address} is taken; give each its own distribute.client_host or client_port"
        if len(self._ranks) == self._size:
            return f"it has its {self.client_count} clients; raise its federate.client_num"
        self._tokens[address] = token
        self._enter(address, len(self._ranks))
        # Clients that share secrets talk to each other.
        for other in self._tokens:
            post.send(other, _ENTRY_TAG, self._entry(address))
            if other != address:
                post.send(address, _ENTRY_TAG, self._entry(other))
        return self._ranks[address], self._size

    def _entry(self, address: str) -> bytes:
        return json.dumps([address, self._ranks[address]]).encode()


class ClientCourse(Course):
    def set_server(self, address: str) -> None:
        self._enter(address, 0)

    def join(self, post: Post[str]) -> gradwire.Communicator:
        rank, self._size = fetch_ticket(self, self._rendezvous(), self._address)
        return self._open_as(rank)

    def intercept(self, letter: Letter) -> bool:
        if letter.tag != _ENTRY_TAG:
            return False
        address, rank = parse_record(letter.data, str, int)
        if letter.rank != 0 or not 0 < rank < self._size:
            raise damaged_record()
        self._enter(address, rank)
        return True
