"""Takes every message as it arrives, so that no sender waits for this process's program."""

import contextlib
import errno
from collections.abc import Callable
from typing import Generic

import numpy as np

import gradwire
from gradwire import RankState
from gradwire.adapters._job import Departure, Job, Letter, Peer
from gradwire.errors import error_for

# A peer that closes does not end a wait for any peer's message, so that wait has to be short.
_LOOK_INTERVAL = 0.5


class Incoming(Generic[Peer]):
    """For one thread. It delivers a peer's letters in order, and then its departure."""

    def __init__(
        self,
        comm: gradwire.Communicator,
        job: Job[Peer],
        deliver: Callable[[Letter | Departure[Peer]], None],
    ) -> None:
        self._comm = comm
        self._job = job
        self._deliver = deliver
        self._departed: set[int] = set()
        self._epoch = -1

    def run(self) -> None:
        """Until the communicator is closed."""
        with contextlib.suppress(gradwire.ClosedError):
            while True:
                self._note_departures()
                with contextlib.suppress(gradwire.WaitTimeoutError):
                    try:
                        self._take(gradwire.ANY_PEER, _LOOK_INTERVAL)
                    except gradwire.RankLostError as error:
                        if error.status is None:  # No other rank is there, but a late one may come.
                            self._comm.next_change(self._epoch, _LOOK_INTERVAL)

    def _take(self, rank: int, timeout: float) -> None:
        seen = self._comm.probe(rank, timeout=timeout)
        data = np.empty(seen.nbytes, np.uint8)
        self._comm.recv(data, seen.peer, seen.tag)
        letter = Letter(seen.peer, seen.tag, data.data)
        if not self._job.intercept(letter):
            self._deliver(letter)

    def _note_departures(self) -> None:
        epoch = self._comm.members_epoch
        if epoch == self._epoch:
            return
        self._epoch = epoch
        members = self._comm.members()
        if (own := members.pop(self._comm.rank)).state != RankState.PRESENT:
            raise error_for(
                errno.ECONNRESET, f"the job has gone on without this process, which {own.reason}"
            )
        for member in members:
            if member.state == RankState.PRESENT:
                self._departed.discard(member.rank)
            elif member.rank not in self._departed and not self._job.is_awaited(member):
                self._see_off(member)

    def _see_off(self, member: gradwire.Member) -> None:
        self._departed.add(member.rank)
        with contextlib.suppress(gradwire.RankLostError, gradwire.WaitTimeoutError):
            while True:
                self._take(member.rank, self._job.peer_timeout)
        if (peer := self._job.peer_at(member.rank)) is not None:
            self._deliver(Departure(peer, member.reason, member.state == RankState.CLOSED))
