"""What takes the place of FederatedScope's gRPCCommManager."""

import errno
import importlib
from collections.abc import Mapping
from typing import Any, Protocol

from gradwire._arguments import Choices, Setting, invalid
from gradwire.adapters._exchange import Exchange, log
from gradwire.adapters._job import Departure, Letter
from gradwire.adapters._packing import pack, unpack
from gradwire.adapters.federatedscope._course import MESSAGE_TAG, ClientCourse, ServerCourse
from gradwire.errors import error_for

_FIELDS = ("msg_type", "sender", "receiver", "state", "content", "timestamp")
# gzip is deflate with another header.
_COMPRESSIONS = Choices("grpc_compression", "nocompression", "deflate", "gzip")
_ROLES = Choices("role", "client", "server")


class Monitor(Protocol):
    def track_upload_bytes(self, bytes: int) -> None: ...

    def track_download_bytes(self, bytes: int) -> None: ...


class CommManager:
    """`cfg` is the `distribute` part of the configuration. Other keywords are settings.

    A client's first neighbour is its server. No call but `receive` waits for a peer.
    """

    def __init__(
        self,
        host: str = "0.0.0.0",
        port: int | str = 50050,
        client_num: int = 2,
        cfg: Any = None,
        *,
        role: str | None = None,
        **settings: Setting,
    ) -> None:
        self.host = host
        self.port = port
        self.neighbors: dict[int, str] = {}
        self.monitor: Monitor | None = None
        self.keep_going = False
        """Whether a server goes on without the clients that it loses."""
        compression = getattr(cfg, "grpc_compression", "nocompression")
        self._deflates = bool(_COMPRESSIONS[compression.lower()])
        self._message_class = importlib.import_module("federatedscope.core.message").Message
        self._excused: set[str] = set()
        self._unread: Letter | None = None
        self._exchange: Exchange[str] | None = None
        self._course: ServerCourse | ClientCourse
        if _ROLES[role or str(getattr(cfg, "role", None))]:
            self._course = ServerCourse(f"{host}:{port}", client_num, settings)
            self._exchange = Exchange(self._course)
        else:
            self._course = ClientCourse(f"{host}:{port}", settings)

    def add_neighbors(self, neighbor_id: int, address: str | Mapping[str, Any]) -> None:
        if isinstance(address, Mapping):
            address = f"{address['host']}:{address['port']}"
        elif not isinstance(address, str):
            raise TypeError(f'{address!r} is no address; pass "host:port", or a dict of the two')
        self.neighbors[neighbor_id] = address
        if self._exchange is None and isinstance(self._course, ClientCourse):
            self._course.set_server(address)
            self._exchange = Exchange(self._course)

    def get_neighbors(self, neighbor_id: int | list[int] | None = None) -> Any:
        """One address, or a dict of those in a list. As upstream, None and 0 stand for all."""
        if not neighbor_id:
            return self.neighbors
        if isinstance(neighbor_id, list):
            return {each: self.neighbors[each] for each in neighbor_id}
        return self.neighbors[neighbor_id]

    def send(self, message: Any) -> None:
        """Serialise it once, and queue it for those of its receivers that are neighbours."""
        ids = list(self.neighbors) if message.receiver is None else message.receiver
        ids = ids if isinstance(ids, list) else [ids]
        addresses = [self.neighbors[each] for each in ids if each in self.neighbors]
        if not addresses:
            return
        data = pack([getattr(message, field) for field in _FIELDS], self._deflates)
        for address in addresses:
            self._started().send(address, MESSAGE_TAG, data)
        if message.msg_type == "finish":
            self._excused.update(addresses)
        if self.monitor is not None:
            self.monitor.track_upload_bytes(len(data) * len(addresses))

    def receive(self) -> Any:
        """Wait for a Message. A signal handler that raises ends the wait."""
        letter = self._unread = self._unread or self._started().take(self._check_peers)
        assert letter is not None
        sender = self._course.peer_at(letter.rank) or f"rank {letter.rank}"
        try:
            fields = dict(zip(_FIELDS, unpack(letter.data, sender), strict=True))
        except Exception as error:
            # The alarm of a round may ring meanwhile. Then the next call reads the letter again.
            if not isinstance(error, TimeoutError):
                self._unread = None
            raise
        self._unread = None
        if self.monitor is not None:
            self.monitor.track_download_bytes(len(letter.data))
        return self._message_class(**fields)

    def close(self) -> None:
        """Deliver what was sent, and leave. The end of the process does this too."""
        if self._exchange is not None:
            self._exchange.close()

    def _started(self) -> Exchange[str]:
        if self._exchange is None:
            raise invalid("this client has no server yet; pass its address to add_neighbors")
        return self._exchange

    def _check_peers(self) -> None:
        gone = self._started().gone
        if isinstance(self._course, ClientCourse):
            server = self._course.peer_at(0)
            # Other clients may finish first.
            lost = [
                each
                for address, each in gone.items()
                if address == server or (not each.closed and address in self.neighbors.values())
            ]
        elif len(gone) >= self._course.client_count:
            lost = list(gone.values())
        else:
            lost = [each for address, each in gone.items() if address not in self._excused]
            while self.keep_going and lost:
                log.warning("gradwire: going on, although %s", self._describe(lost[0]))
                self._excused.add(lost.pop(0).peer)
        if lost:
            causes = "; ".join(map(self._describe, lost))
            raise error_for(errno.ECONNRESET, f"{causes}; start the course again")

    def _describe(self, departure: Departure[str]) -> str:
        ids = [each for each, address in self.neighbors.items() if address == departure.peer]
        who = f"client #{ids[0]}" if ids else "the client"
        if departure.peer == self._course.peer_at(0):
            who = "the server"
        fate = "has ended; see its log" if departure.closed else departure.reason
        return f"{who} at {departure.peer} {fate}"
