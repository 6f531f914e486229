"""Messages as these systems expect them: sent at any time, and received into an endless queue."""

import contextlib
import errno
import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Generic

import gradwire
from gradwire.adapters._exit import at_program_end, cancel_at_program_end, is_ending_in_failure
from gradwire.adapters._incoming import Incoming
from gradwire.adapters._job import Departure, Job, Letter, Peer
from gradwire.adapters._outgoing import Outgoing
from gradwire.errors import error_for

log = logging.getLogger("gradwire")

# How often unfinished sends are looked at. The library moves them meanwhile.
_SEND_INTERVAL = 0.02


class Exchange(Generic[Peer]):
    """It joins the job, sends and receives on threads of its own, and flushes at exit.

    Any threads may send. One at a time may take.
    """

    def __init__(self, job: Job[Peer]) -> None:
        self.closed = False
        self.gone: dict[Peer, Departure[Peer]] = {}
        """The peers whose last letter has been taken."""
        self._job = job
        self._pid = os.getpid()
        # A signal handler that raises leaves a SimpleQueue in order. None only wakes its reader.
        self._to_send: queue.SimpleQueue[tuple[Peer, int, bytes] | None] = queue.SimpleQueue()
        self._arrived: queue.SimpleQueue[Letter | Departure[Peer] | None] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._comm: gradwire.Communicator | None = None
        self._meeting_over = threading.Event()
        self._is_giving_up = False
        self._flush_deadline = 0.0
        self._sender = threading.Thread(target=self._run, name="gradwire-send", daemon=True)
        self._sender.start()
        # The ranks may meet after the program has ended, when Python may refuse a new thread.
        threading.Thread(target=self._receive_all, name="gradwire-receive", daemon=True).start()
        at_program_end(self.close)

    def send(self, peer: Peer, tag: int, data: bytes) -> None:
        """It never waits. What is sent to a peer that has gone is dropped."""
        self._check_usable()
        self._to_send.put((peer, tag, data))

    def take(self, check: Callable[[], None], timeout: float | None = None) -> Letter | None:
        """The next letter, or None after `timeout` seconds. Without one, GW_OP_TIMEOUT fails it.

        `check` is called before each wait, and raises if `gone` makes that wait hopeless.
        """
        self._is_giving_up = False
        deadline = time.monotonic() + (self._job.op_timeout if timeout is None else timeout)
        try:
            letter = self._take(check, deadline)
            if letter is None and timeout is None:
                raise self._silence()
        except (gradwire.Error, KeyboardInterrupt, SystemExit):
            self._is_giving_up = True
            raise
        return letter

    def fail(self, error: Exception) -> None:
        """Make the program's next call raise what a background thread has met."""
        self._failure = self._failure or error
        self._arrived.put(None)

    def close(self) -> None:
        """Deliver what was sent, and leave the job."""
        if os.getpid() != self._pid:
            return
        hurry = self._is_giving_up or is_ending_in_failure()
        if not self.closed:
            patience = self._job.peer_timeout if hurry else self._job.op_timeout
            self._flush_deadline = time.monotonic() + patience
            self.closed = True
            self._to_send.put(None)
            self._arrived.put(None)
        if self._comm or not hurry:
            self._sender.join()
        cancel_at_program_end(self.close)

    def _check_usable(self) -> None:
        if os.getpid() != self._pid:
            raise error_for(
                errno.EBADF, "this transport was inherited through a fork; make it in the child"
            )
        if self.closed:
            raise error_for(errno.EBADF, "this transport has been closed; make a new one")
        if self._failure:
            raise self._failure

    def _take(self, check: Callable[[], None], deadline: float) -> Letter | None:
        while True:
            if self._arrived.empty():
                self._check_usable()
                check()
            try:
                event = self._arrived.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return None
            if isinstance(event, Letter):
                # One that was given up may have come after all.
                if self.gone and (peer := self._job.peer_at(event.rank)) is not None:
                    self.gone.pop(peer, None)
                return event
            if event is not None:
                self.gone[event.peer] = event

    def _silence(self) -> gradwire.Error:
        cause = (
            "see what the peers' logs say"
            if self._comm
            else "the job has not begun, so check that all its processes were started"
        )
        # No TimeoutError: FederatedScope would take that for the end of a round, and go on.
        error = gradwire.Error(
            f"no message came within GW_OP_TIMEOUT ({self._job.op_timeout:g} s); {cause}, "
            "or raise that setting"
        )
        error.code = errno.ETIMEDOUT
        return error

    def _run(self) -> None:
        try:
            with self._job.join(self) as comm:
                self._comm = comm
                self._meeting_over.set()
                self._send_all(Outgoing(comm, self._job, self._report_absence))
        except Exception as error:
            self.fail(error)
            if self.closed:
                log.warning("gradwire: the last messages may be lost: %s", error)
        finally:
            self._meeting_over.set()

    def _receive_all(self) -> None:
        self._meeting_over.wait()
        try:
            if self._comm:
                Incoming(self._comm, self._job, self._arrived.put).run()
        except Exception as error:
            self.fail(error)

    def _report_absence(self, departure: Departure[Peer]) -> None:
        log.warning("gradwire: dropped messages for %s, which %s", departure.peer, departure.reason)
        self._arrived.put(departure)

    def _send_all(self, outgoing: Outgoing[Peer]) -> None:
        while not (self.closed and self._to_send.empty() and not outgoing.unserved):
            with contextlib.suppress(queue.Empty):
                first = self._to_send.get(timeout=_SEND_INTERVAL if outgoing.unserved else None)
                others = [self._to_send.get() for _ in range(self._to_send.qsize())]
                for message in filter(None, [first, *others]):
                    outgoing.add(*message)
            outgoing.advance()
            if self.closed and outgoing.unserved and time.monotonic() > self._flush_deadline:
                log.warning("gradwire: left without all messages taken by %s", outgoing.unserved)
                return
