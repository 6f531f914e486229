"""Collectives that are made of messages."""

import contextlib
import errno
import time
from collections.abc import Mapping

from torch import Tensor

from gradwire._native import Status
from gradwire.communicator import Communicator
from gradwire.errors import Error, WaitTimeoutError, error_for
from gradwire.requests import Request

# PyTorch's tags end below this one.
_FIRST_TAG = 1 << 31
_TAGS = 1 << 30


def check_length(status: Status, nbytes: int) -> None:
    if status.nbytes != nbytes:
        raise error_for(
            errno.EPROTO,
            f"rank {status.peer} sent {status.nbytes} bytes for a tensor of {nbytes}; give both "
            "ends the same shape and type",
        )


class Exchanges:
    """Every rank runs each of them, in the same order."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        self._count = 0

    def run(
        self, sends: Mapping[int, Tensor], receives: Mapping[int, Tensor], timeout: float
    ) -> None:
        # With a tag for each, what comes too late for one cannot be taken by the next.
        tag = _FIRST_TAG + self._count % _TAGS
        self._count += 1
        deadline = time.monotonic() + timeout
        incoming: dict[int, Request[Status]] = {}
        outgoing: dict[int, Request[Status]] = {}
        try:
            for peer, tensor in receives.items():
                incoming[peer] = self._comm.irecv(tensor, peer, tag)
            for peer, tensor in sends.items():
                outgoing[peer] = self._comm.isend(tensor, peer, tag)
            for peer, request in incoming.items():
                check_length(request.wait(deadline - time.monotonic()), receives[peer].nbytes)
            for request in outgoing.values():
                request.wait(deadline - time.monotonic())
        except WaitTimeoutError as error:
            requests = (*incoming.items(), *outgoing.items())
            late = sorted({peer for peer, request in requests if not request.test()})
            raise error_for(
                errno.ETIMEDOUT,
                f"the group's ranks {late} did not take part within {timeout:g} s; make the same "
                "calls on every rank, or allow a longer timeout",
            ) from error
        finally:
            for request in (*incoming.values(), *outgoing.values()):
                with contextlib.suppress(Error):
                    request.cancel()
