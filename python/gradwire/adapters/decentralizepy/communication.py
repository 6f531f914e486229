"""The class that decentralizepy's nodes talk through, with its present calls and those of 2022."""

import importlib
import operator
import os
import threading
from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

from gradwire._arguments import Setting, invalid
from gradwire.adapters._exchange import Exchange
from gradwire.adapters._job import Letter
from gradwire.adapters._packing import as_message, pack, packed_size, unpack
from gradwire.adapters.decentralizepy._addresses import Addresses
from gradwire.adapters.decentralizepy._nodes import Nodes
from gradwire.adapters.decentralizepy._partners import Partners

_DATA, _HELLO, _BYE = range(3)


class NodeMapping(Protocol):
    def get_uid(self, rank: int, machine_id: int) -> int: ...

    def get_machine_and_rank(self, uid: int) -> tuple[int, int]:
        """Despite its name: the rank, and then the machine."""


class Communication:
    """The keywords are the keys of [COMMUNICATION]. Any others are settings, as in `driver`.

    No call but a receive waits for a peer. Any threads may send, and one at a time may receive.
    """

    def __init__(
        self,
        rank: int,
        machine_id: int,
        mapping: NodeMapping,
        total_procs: int,
        addresses_filepath: str | os.PathLike[str],
        offset: int = 9000,
        recv_timeout: float = 50,
        *,
        compress: bool = False,
        compression_package: str | None = None,
        compression_class: str | None = None,
        lowest_uid: int = -4,
        keep_going: bool = False,
        **settings: Setting,
    ) -> None:
        self.rank = rank
        self.machine_id = machine_id
        self.mapping = mapping
        self.total_procs = total_procs
        self.uid = mapping.get_uid(rank, machine_id)
        self.recv_timeout = recv_timeout
        self.total_bytes = self.total_data = self.total_meta = 0
        self._counting = threading.Lock()
        self._compressor = _compressor(compression_package, compression_class) if compress else None
        self._connected: set[int] = set()
        self._partners = Partners(self.uid, total_procs, keep_going)
        # For the calls of 2022: who has said HELLO but not BYE, and data that came before a HELLO.
        self._live: set[int] = set()
        self._early: deque[Letter] = deque()
        self._has_said_bye = False

        addresses = Addresses(addresses_filepath)
        _, first_machine = mapping.get_machine_and_rank(0)
        self._nodes = Nodes(self.uid, total_procs, lowest_uid, settings)
        self._nodes.locate(addresses.host_of(first_machine), offset, addresses.host_of(machine_id))
        self._exchange = Exchange(self._nodes)

    # ---- Messages ----

    def encrypt(self, data: Any) -> bytes:
        """Serialise a message and count its parts. As upstream, nothing is encrypted."""
        data = self._converted(data, "compress", "compress_float")
        message = pack(data)
        has_params = isinstance(data, dict) and "params" in data
        params = packed_size(data["params"]) if has_params else 0
        with self._counting:
            self.total_data += params
            self.total_meta += len(message) - params
        return message

    def decrypt(self, sender: bytes | int, data: bytes) -> tuple[int, Any]:
        """Undo `encrypt`. It unpickles, so `data` must be trusted."""
        uid = int(sender)
        return uid, self._unpack(uid, memoryview(bytearray(as_message(bytes(data)))))

    def send(self, uid: int, data: Any, encrypt: bool = True) -> None:
        """Queue a message. With `encrypt=False` it is the bytes from `encrypt`, or a pickle."""
        uid = self._checked(uid)
        message = self.encrypt(data) if encrypt else as_message(bytes(data))
        self._partners.note_message(uid, data, outgoing=True)
        self._exchange.send(uid, _DATA, message)
        with self._counting:
            self.total_bytes += len(message)

    def receive(self, block: bool = True) -> tuple[int, Any] | None:
        """The sender and its message. Without `block`, None after `recv_timeout` milliseconds."""
        while letter := self._early.popleft() if self._early else self._take(block):
            uid = self._nodes.peer_at(letter.rank)
            if letter.tag == _HELLO:
                raise RuntimeError(
                    f"node {uid} connects to node {self.uid}, which does not count it as a "
                    "neighbour; give all nodes the same undirected graph"
                )
            if letter.tag == _DATA:
                data = self._unpack(uid, letter.data)
                self._partners.note_message(uid, data, outgoing=False)
                return uid, data
        return None

    # ---- Connections. A link is made on first use, so these only keep the books. ----

    def init_connection(self, neighbor: int) -> None:
        self._connected.add(self._checked(neighbor))

    def already_connected(self, neighbor: int) -> bool:
        return neighbor in self._connected

    def destroy_connection(self, neighbor: int, linger: int | None = None) -> None:
        """What was sent is delivered, whatever `linger` says."""
        self._connected.discard(neighbor)

    def terminate(self) -> None:
        """Deliver what was sent, and leave. The end of the process does this too."""
        self._exchange.close()

    # ---- The handshake of 2022 ----

    def connect_neighbors(self, neighbors: Iterable[int]) -> None:
        """Return when each of them has called it for this node."""
        awaited = {self._checked(uid) for uid in neighbors}
        for uid in awaited:
            self.init_connection(uid)
            self._partners.note_hello(uid)
            self._exchange.send(uid, _HELLO, b"")
        while not awaited <= self._live and (letter := self._take(block=True)):
            if letter.tag == _BYE:
                raise RuntimeError(
                    f"node {self._nodes.peer_at(letter.rank)} disconnected before node {self.uid} "
                    "had begun; see its log"
                )
            if letter.tag == _DATA:
                self._early.append(letter)

    def disconnect_neighbors(self) -> None:
        """Return when every neighbour has called it."""
        if self._has_said_bye:
            return
        self._has_said_bye = True
        for uid in self._connected:
            self._exchange.send(uid, _BYE, b"")
        while self._live and (letter := self._take(block=True)):
            if letter.tag != _BYE:
                raise RuntimeError(
                    f"node {self._nodes.peer_at(letter.rank)} still sends, but node {self.uid} has "
                    "finished; give all nodes the same number of iterations"
                )

    def _checked(self, uid: int) -> int:
        return self._nodes.peer_at(self._nodes.rank_of(operator.index(uid)))

    def _take(self, block: bool) -> Letter | None:
        letter = self._exchange.take(
            lambda: self._partners.check(self._exchange.gone, block),
            None if block else self.recv_timeout / 1000,
        )
        if letter and letter.tag == _HELLO:
            self._live.add(self._nodes.peer_at(letter.rank))
        elif letter and letter.tag == _BYE:
            self._live.discard(self._nodes.peer_at(letter.rank))
            self._partners.note_bye(self._nodes.peer_at(letter.rank))
        return letter

    def _unpack(self, uid: int, message: memoryview) -> Any:
        return self._converted(unpack(message, f"node {uid}"), "decompress", "decompress_float")

    def _converted(self, data: Any, for_indices: str, for_params: str) -> Any:
        """A copy, after these two methods of the compressor."""
        if self._compressor is None or not isinstance(data, dict):
            return data
        return data | {
            key: getattr(self._compressor, method)(data[key])
            for key, method in (("indices", for_indices), ("params", for_params))
            if key in data
        }


def _compressor(package: str | None, name: str | None) -> Any:
    if not package or not name:
        raise invalid("compress is set; also set compression_package and compression_class")
    return getattr(importlib.import_module(package), name)()
