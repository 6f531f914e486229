"""Messages on their way out. They wait here for a peer that has not come, or is far behind."""

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

import gradwire
from gradwire.adapters._job import Departure, Job, Peer

# Far below the number of announced messages at which a peer ends the link.
_IN_FLIGHT_MAX = 1024


@dataclass
class _Line:
    since: float = field(default_factory=time.monotonic)
    waiting: deque[tuple[int, bytes]] = field(default_factory=deque)
    in_flight: deque[gradwire.Request[gradwire.Status]] = field(default_factory=deque)


class Outgoing(Generic[Peer]):
    """For one thread. No call waits for a peer."""

    def __init__(
        self,
        comm: gradwire.Communicator,
        job: Job[Peer],
        report: Callable[[Departure[Peer]], None],
    ) -> None:
        self._comm = comm
        self._job = job
        self._report = report
        self._lines: defaultdict[Peer, _Line] = defaultdict(_Line)

    @property
    def unserved(self) -> list[Peer]:
        """The peers that do not have all their messages yet."""
        return list(self._lines)

    def add(self, peer: Peer, tag: int, data: bytes) -> None:
        self._lines[peer].waiting.append((tag, data))

    def advance(self) -> None:
        for peer, line in list(self._lines.items()):
            rank = self._job.rank_of(peer)
            if rank is not None and not self._job.is_awaited(self._comm.member(rank)):
                self._advance_line(rank, line)
            elif time.monotonic() > line.since + self._job.connect_timeout:
                line.waiting.clear()
                limit = f"GW_CONNECT_TIMEOUT ({self._job.connect_timeout:g} s)"
                self._report(Departure(peer, f"did not come within {limit}", closed=False))
            if not line.waiting and not line.in_flight:
                del self._lines[peer]

    def _advance_line(self, rank: int, line: _Line) -> None:
        while True:
            while line.in_flight and _has_ended(line.in_flight[0]):
                line.in_flight.popleft()
            if not line.waiting or len(line.in_flight) == _IN_FLIGHT_MAX:
                return
            tag, data = line.waiting.popleft()
            with contextlib.suppress(gradwire.RankLostError):
                line.in_flight.append(self._comm.isend(data, rank, tag))


def _has_ended(request: gradwire.Request[gradwire.Status]) -> bool:
    try:
        return request.test()
    except gradwire.RankLostError:
        return True  # The receiving side reports the loss, after the peer's last message.
