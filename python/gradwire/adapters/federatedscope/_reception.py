"""How a client, which knows only the server's address, gets a rank.

The server holds one job of two ranks after another at its address. In each, a client that has
proved the key says its own address, and gets a ticket: a late rank of the real job.
"""

import contextlib
import errno
import json
import random
import secrets
import time
from collections.abc import Callable
from typing import Any

import gradwire
from gradwire._arguments import invalid
from gradwire.adapters._job import Job
from gradwire.errors import error_for

# How long one reception waits for a client, and so how long the port outlasts the need for it.
_OPENING_SECONDS = 5
_RETRY_SECONDS_MAX = 0.2
_RECORD_BYTES_MAX = 4096
_PASSING_ERRORS = (gradwire.RankLostError, gradwire.WaitTimeoutError)

Ticket = tuple[int, int, str]
"""A client's rank, and the size and id of the job."""


def _open(job: Job[str], server: str, rank: int, seconds: float) -> gradwire.Communicator:
    return job.open(
        rank=rank,
        size=2,
        late_ranks=0,
        rendezvous=server,
        job=f"{job.setting('job')}/reception",
        # A DPDK port, for one, can be opened only once.
        driver="tcp",
        lanes=1,
        rejoin_port=0,
        connect_timeout=seconds,
        op_timeout=job.peer_timeout,
    )


def parse_record(data: memoryview, *types: type) -> list[Any]:
    """A JSON list with fields of these types."""
    with contextlib.suppress(ValueError):
        fields = json.loads(bytes(data))
        if isinstance(fields, list) and tuple(map(type, fields)) == types:
            return fields
    raise damaged_record()


def damaged_record() -> gradwire.Error:
    return error_for(
        errno.EBADMSG,
        "a peer sent a damaged record of who has which rank; run the same version of gradwire "
        "everywhere",
    )


def _receive_record(comm: gradwire.Communicator, *types: type) -> list[Any]:
    room = memoryview(bytearray(_RECORD_BYTES_MAX))
    return parse_record(room[: comm.recv(room, 1 - comm.rank).nbytes], *types)


def receive_client(job: Job[str], server: str, admit: Callable[[str, str], Ticket | str]) -> None:
    """Serve a client, if one comes soon. `admit` gets its address and token, and may refuse it."""
    with contextlib.suppress(*_PASSING_ERRORS), _open(job, server, 0, _OPENING_SECONDS) as comm:
        with contextlib.suppress(gradwire.DamagedError, gradwire.TooLargeError):
            answer = admit(*_receive_record(comm, str, str))
            record = [0, 0, "", answer] if isinstance(answer, str) else [*answer, ""]
            comm.send(json.dumps(record).encode(), 1)


def fetch_ticket(job: Job[str], server: str, address: str) -> Ticket:
    # The token tells this client's second try from another client with the same address.
    request = json.dumps([address, secrets.token_hex(16)]).encode()
    deadline = time.monotonic() + job.connect_timeout
    trouble = None
    while (left := deadline - time.monotonic()) > 0:
        try:
            with _open(job, server, 1, max(left, 1)) as comm:
                comm.send(request, 0)
                rank, size, job_id, refusal = _receive_record(comm, int, int, str, str)
        except gradwire.Error as error:
            if not isinstance(error, _PASSING_ERRORS) and not _is_taken(error):
                raise
            trouble = error
            # Programs seed the usual generator alike on every client.
            time.sleep(random.SystemRandom().uniform(0, _RETRY_SECONDS_MAX))
            continue
        if refusal:
            raise invalid(f"the server at {server} refuses this client: {refusal}")
        if not 0 < rank < size:
            raise damaged_record()
        return rank, size, job_id
    raise error_for(
        errno.ECONNRESET,
        f"no server took this client at {server} within GW_CONNECT_TIMEOUT "
        f"({job.connect_timeout:g} s); check that it runs on gradwire too, and still lacks clients",
    ) from trouble


def _is_taken(error: gradwire.Error) -> bool:
    """Whether another client got into this reception first."""
    return isinstance(error, gradwire.InvalidArgumentError) and "claim to be rank" in str(error)
