"""A course of FederatedScope's as a job: the server is rank 0, and the clients are late ranks.

Peers go by their addresses, as upstream, although only the server listens at its own.
"""

import errno
import json
import secrets
import threading
import time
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
        self._job_id = ""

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
            rank=rank,
            size=self._size,
            job=self._job_id,
            late_ranks=self._size - 1,
            rendezvous=self._rendezvous(),
        )


class ServerCourse(Course):
    def __init__(self, address: str, client_count: int, settings: Mapping[str, Setting]) -> None:
        super().__init__(address, settings)
        if client_count < 1:
            raise invalid(f"a server for {client_count} clients is idle; set federate.client_num")
        self.client_count = client_count
        self._size = client_count + 1
        # Or a client could join another course with the same port, through a rank on its own host.
        self._job_id = secrets.token_hex(16)
        self._tokens: dict[str, str] = {}
        self._admitted_at: dict[str, float] = {}
        self._enter(address, 0)

    def join(self, post: Post[str]) -> gradwire.Communicator:
        comm = self._open_as(0)
        threading.Thread(
            target=self._receive_clients, args=(comm, post), name="gradwire-reception", daemon=True
        ).start()
        return comm

    def _receive_clients(self, comm: gradwire.Communicator, post: Post[str]) -> None:
        """It goes on when the course is full, to tell further clients so."""
        while not post.closed:
            try:
                receive_client(self, self._rendezvous(), lambda *who: self._admit(comm, post, *who))
            except Exception as error:
                # Between two receptions, some connection may get the port as its own for a while.
                if not (self._tokens and getattr(error, "code", 0) == errno.EADDRINUSE):
                    post.fail(error)
                    return
                time.sleep(1)

    def _has_left_ticket_unused(self, comm: gradwire.Communicator, address: str) -> bool:
        admitted_at = self._admitted_at.get(address)
        return (
            admitted_at is not None
            and time.monotonic() > admitted_at + self.peer_timeout
            and self.is_awaited(comm.member(self._ranks[address]))
        )

    def _ticket(self, address: str, token: str) -> Ticket:
        self._tokens[address], self._admitted_at[address] = token, time.monotonic()
        return self._ranks[address], self._size, self._job_id

    def _admit(
        self, comm: gradwire.Communicator, post: Post[str], address: str, token: str
    ) -> Ticket | str:
        if self._tokens.get(address) == token or self._has_left_ticket_unused(comm, address):
            return self._ticket(address, token)
        if address in self._ranks:
            return (
                f"{address} is taken; give each its own distribute.client_host or client_port, or "
                "if this one was restarted before it had joined, start it after GW_PEER_TIMEOUT"
            )
        if len(self._ranks) == self._size:
            return f"it has its {self.client_count} clients; raise its federate.client_num"
        self._enter(address, len(self._ranks))
        ticket = self._ticket(address, token)
        # Clients that share secrets talk to each other.
        for other in self._tokens:
            post.send(other, _ENTRY_TAG, self._entry(address))
            if other != address:
                post.send(address, _ENTRY_TAG, self._entry(other))
        return ticket

    def _entry(self, address: str) -> bytes:
        return json.dumps([address, self._ranks[address]]).encode()


class ClientCourse(Course):
    def set_server(self, address: str) -> None:
        self._enter(address, 0)

    def join(self, post: Post[str]) -> gradwire.Communicator:
        rank, self._size, self._job_id = fetch_ticket(self, self._rendezvous(), self._address)
        return self._open_as(rank)

    def intercept(self, letter: Letter) -> bool:
        if letter.tag != _ENTRY_TAG:
            return False
        address, rank = parse_record(letter.data, str, int)
        if letter.rank != 0 or not 0 < rank < self._size:
            raise damaged_record()
        self._enter(address, rank)
        return True
