"""A rank's place in the job."""

import contextlib
import errno
import json
import math
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gradwire import _native
from gradwire._arguments import (
    ANY_PEER,
    ANY_TAG,
    OPS,
    Array,
    Op,
    Setting,
    invalid,
    seconds,
    spelled,
)
from gradwire._native import Status
from gradwire._reducer import Reducer
from gradwire.coder import Coder
from gradwire.errors import TooLargeError, WaitTimeoutError, error_for
from gradwire.gossip import Gossip, Method, Tensors
from gradwire.members import Member, member_from
from gradwire.parcels import Inbox, Outbox
from gradwire.requests import Request, Unfinished
from gradwire.store import Path, Store

_A = TypeVar("_A", bound=Array)

_NO_GROUP = -1
_ANY_LANE = -1


def _as_it_is(status: Status) -> Status:
    return status


def _finish_or_cancel(request: Request[Status], timeout: float) -> Status:
    try:
        return request.wait(timeout)
    except WaitTimeoutError:
        if request.cancel():
            raise
        return request.wait()
    finally:
        request.cancel()


class Communicator(Reducer):
    """From `gradwire.open`. Any threads may use it at once.

    It stays open until it is closed or Python exits. Closing it closes its gossip handles, coders
    and boxes, and ends its requests. Its groups, stores and pool memory live on.

    A timeout is in seconds, and None is GW_OP_TIMEOUT. Every rank calls the collectives in the
    same order; once one has failed, or met Ctrl-C, later ones fail until `shrink`.
    """

    def __init__(self, handle: _native.Handle, peer_timeout: float) -> None:
        self._handle = handle
        self._peer_timeout = peer_timeout
        self._sends = Unfinished(_native.conclude_message)
        self._receives = Unfinished(_native.conclude_message)
        self._outboxes: list[Outbox] = []
        self._keep_until_closed()
        self.rank, self.size = _native.standing(handle)[:2]

    def __repr__(self) -> str:
        return f"<gradwire.Communicator: rank {self.rank} of {self.size}>"

    def _close(self, hurry: bool) -> None:
        try:
            unsent = 0 if hurry or self.closed else self._sends.await_all(self._peer_timeout)
        finally:
            super()._close(hurry)
        if unsent:
            raise error_for(
                errno.ETIMEDOUT,
                f"{unsent} sends were not received within GW_PEER_TIMEOUT of closing, and are "
                "lost; wait for them first",
            )

    # ---- Pool ----

    def alloc(self, nbytes: int) -> memoryview:
        """Bytes of the pool, not cleared. They last as long as anything refers to them."""
        return memoryview(_native.alloc(self._handle, nbytes))

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """As `numpy.empty`, in the pool: it travels without a staging copy."""
        extents = [operator.index(extent) for extent in np.atleast_1d(shape)]
        dtype = np.dtype(dtype)
        if dtype.hasobject:
            raise TypeError("the pool cannot hold Python objects; pass a type of numbers")
        return np.ndarray(extents, dtype, self.alloc(math.prod(extents) * dtype.itemsize))

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        array = self.empty(shape, dtype)
        array.fill(0)
        return array

    # ---- Messages ----

    def send(self, x: Array, peer: int, tag: int = 0, timeout: float | None = None) -> None:
        """Send an array's bytes. Up to 1 KiB, it does not wait for the matching receive."""
        if timeout is None:
            _native.send(self._handle, x, peer, tag)
        else:
            _finish_or_cancel(self.isend(x, peer, tag), timeout)

    def recv(
        self, out: Array, peer: int = ANY_PEER, tag: int = ANY_TAG, timeout: float | None = None
    ) -> Status:
        """Receive a message into the start of `out`. One that is too large stays queued."""
        if timeout is None:
            return _native.recv(self._handle, out, peer, tag)
        return _finish_or_cancel(self.irecv(out, peer, tag), timeout)

    def recv_bytes(
        self, peer: int = ANY_PEER, tag: int = ANY_TAG, timeout: float | None = None
    ) -> tuple[NDArray[np.uint8], Status]:
        """Receive a message of any length into a new array."""
        while True:
            seen = self.probe(peer, tag, timeout)
            data = np.empty(seen.nbytes, np.uint8)
            # Another thread may take the message that this one saw.
            with contextlib.suppress(TooLargeError):
                status = self.recv(data, peer, tag, timeout)
                return data[: status.nbytes], status

    def probe(
        self, peer: int = ANY_PEER, tag: int = ANY_TAG, timeout: float | None = None
    ) -> Status:
        """Wait for a message, and describe it without receiving it."""
        return _native.probe(self._handle, peer, tag, seconds(timeout))

    def isend(self, x: Array, peer: int, tag: int = 0) -> Request[Status]:
        self._sends.reap()
        handle = _native.start_message(self._handle, False, x, peer, tag)
        return Request(handle, self._sends, _as_it_is)

    def irecv(self, out: Array, peer: int = ANY_PEER, tag: int = ANY_TAG) -> Request[Status]:
        self._receives.reap()
        handle = _native.start_message(self._handle, True, out, peer, tag)
        return Request(handle, self._receives, _as_it_is)

    # ---- Collectives ----

    def barrier(self) -> None:
        _native.barrier(self._handle)

    def broadcast(self, x: _A, root: int = 0) -> _A:
        """Overwrite `x`, of any type, with the root's."""
        _native.broadcast(self._handle, x, root)
        return x

    @overload
    def allgather(self, x: NDArray[Any]) -> NDArray[Any]: ...
    @overload
    def allgather(self, x: Array, out: _A) -> _A: ...
    def allgather(self, x: Array, out: Array | None = None) -> Array:
        """Every rank's `x`, of any type, in rank order: in `out`, or along a new first axis."""
        if out is None:
            if not isinstance(x, np.ndarray):
                raise TypeError("only for a NumPy array can allgather make the output; pass `out`")
            out = np.empty((self.size, *x.shape), x.dtype)
        _native.allgather(self._handle, x, out)
        return out

    def reduce_scatter(self, x: Array, out: _A, op: Op = "sum") -> _A:
        """Combine an `x` with a part for each rank, and put this rank's part into `out`."""
        _native.reduce_scatter(self._handle, x, out, OPS[op])
        return out

    def split(self, colour: int | None, key: int = 0) -> "Communicator | None":
        """A collective: the group of the ranks with this colour, in the order of their keys."""
        if colour is not None and colour < 0:
            raise invalid(f"{colour} is no colour; pass 0 or more, or None for no group")
        handle = _native.split(self._handle, _NO_GROUP if colour is None else colour, key)
        return None if colour is None else Communicator(handle, self._peer_timeout)

    def create_group(
        self, ranks: Iterable[int], name: str = "", timeout: float | None = None
    ) -> "Communicator":
        """The group of these ranks, in this order. Only they call it, with the same list and name.

        The name tells apart groups that are made at once. `timeout` is GW_OP_TIMEOUT for this
        call and for the group; None is this communicator's.
        """
        handle = _native.create_group(self._handle, ranks, name, seconds(timeout))
        return Communicator(handle, self._peer_timeout)

    # ---- What is built on them ----

    def gossip(
        self,
        like: Tensors,
        graph: str = "ring",
        codec: str | Sequence[str] = "none",
        *,
        method: Method = "auto",
        step: float | None = None,
        seed: int = 0,
        push_sum: bool = False,
        rounds: int = 1,
        deadline: float | None = None,
        name: str | None = None,
    ) -> Gossip:
        """A collective: prepare to average tensors with the sizes and types of `like`.

        `codec` may be one for each tensor. docs/gossip.md has the other options.
        """
        tensors = like if isinstance(like, list | tuple) else [like]
        codecs = [None] * len(tensors) if isinstance(codec, str) else list(codec)
        if len(codecs) != len(tensors):
            raise invalid(f"there are {len(tensors)} tensors; pass a codec for each, or only one")
        layout = tuple((*_native.describe(x), own) for x, own in zip(tensors, codecs, strict=True))
        options = (method, step or 0.0, seed, push_sum, rounds, deadline or 0.0)
        shared = codec if isinstance(codec, str) else None
        return Gossip(_native.gossip_open(self._handle, layout, name, graph, shared, *options))

    def coder(self, codec: str, *, seed: int = 0, feedback_like: Array | None = None) -> Coder:
        """With `feedback_like`, it adds what it left out of one such tensor to the next."""
        count, number = (0, 0) if feedback_like is None else _native.describe(feedback_like)
        return Coder(_native.coder_open(self._handle, codec, seed, count, number))

    def outbox(
        self,
        tag: int = 0,
        *,
        peers: Iterable[int] | None = None,
        graph: str | None = None,
        seed: int = 0,
        codec: str = "none",
        window: int = 8,
    ) -> Outbox:
        """Its neighbours are all other ranks, `peers`, or those in a fixed `graph`.

        `codec` applies to floating-point arrays. `window` parcels may wait for each receiver.
        """
        coder = _native.coder_open(self._handle, codec, seed, 0, 0)
        options = (peers, graph, seed, window, False, self._peer_timeout)
        outbox = Outbox(_native.box_open(self._handle, False, tag, *options), coder)
        # If it were dropped, its parcels would hold up whichever thread collects it.
        self._outboxes = [box for box in self._outboxes if not box.closed] + [outbox]
        return outbox

    def inbox(
        self,
        tag: int = 0,
        *,
        peers: Iterable[int] | None = None,
        graph: str | None = None,
        seed: int = 0,
        awaits_rejoin: bool = False,
    ) -> Inbox:
        """It hears all other ranks, `peers`, or its neighbours in a fixed `graph`."""
        coder = _native.coder_open(self._handle, "none", 0, 0, 0)
        options = (peers, graph, seed, 0, awaits_rejoin, 0.0)
        return Inbox(_native.box_open(self._handle, True, tag, *options), coder)

    def store(self, *, server: bool = True, client: bool = True) -> Store:
        """A collective: a key-value store of all ranks, in which this one has these roles."""
        return Store(_native.store_open(self._handle, bool(server) + 2 * bool(client)))

    # ---- Members ----

    def job_rank(self, rank: int) -> int:
        """The number in the whole job of a rank of this communicator."""
        return _native.job_rank(self._handle, rank)

    def member(self, rank: int) -> Member:
        return member_from(_native.member(self._handle, rank))

    def members(self) -> list[Member]:
        return [self.member(rank) for rank in range(self.size)]

    @property
    def members_epoch(self) -> int:
        """It grows whenever this rank learns of a change in the job."""
        return _native.standing(self._handle)[2]

    def next_change(self, after: int = 0, timeout: float | None = None) -> Member:
        """Wait for a member that has changed after an epoch. Pass its `epoch` next time."""
        return member_from(_native.members_next(self._handle, after, seconds(timeout)))

    @property
    def collectives_completed(self) -> int:
        """The number, from 1, of the last collective that succeeded on this rank."""
        return _native.standing(self._handle)[3]

    def shrink(self) -> tuple["Communicator", int]:
        """Agree with the other survivors on a communicator of them all.

        It comes with the number of the last collective that succeeded on every one of them.
        """
        handle, completed = _native.shrink(self._handle)
        return Communicator(handle, self._peer_timeout), completed

    # ---- Seeing ----

    def counter(self, name: str, peer: int = ANY_PEER, lane: int = _ANY_LANE) -> int:
        """A counter of docs/observing.md: of this rank, or of its link to one peer."""
        return _native.counter(self._handle, name, peer, lane)

    def metrics_text(self) -> str:
        """All counters, in Prometheus's text format."""
        return _native.metrics_text(self._handle)

    def route(self, peer: int, lane: int = 0) -> tuple[str, str] | None:
        """The driver and device that carry traffic to a peer, once there has been some."""
        return _native.route(self._handle, peer, lane)

    def report(self, timeout: float | None = None) -> str:
        """Every rank's last operations, and whom it waits for. See docs/stuck.md."""
        return _native.report(self._handle, False, seconds(timeout))

    def report_records(self, timeout: float | None = None) -> list[dict[str, Any]]:
        """The same, as a record for each rank."""
        text = _native.report(self._handle, True, seconds(timeout))
        return [json.loads(line) for line in text.split("\n") if line]

    def mark(self, text: str) -> None:
        """Note what the program does next, for reports and timelines."""
        _native.mark(self._handle, text)

    def start_timeline(self, events: int = 65536) -> None:
        _native.timeline_start(self._handle, events)

    def write_timeline(self, path: Path) -> None:
        """Write the latest operations as a trace that Perfetto opens."""
        _native.timeline_write(self._handle, os.fsencode(path))


def open(
    *, allgather: Callable[[bytes], Iterable[bytes]] | None = None, **settings: Setting
) -> Communicator:
    """Join the job, and return when every rank has.

    The settings are those of docs/settings.md, as in `driver="tcp"` for GW_DRIVER. Whatever they
    leave unset comes from the environment and the launcher. With `allgather`, which is given this
    rank's bytes and returns every rank's in order, the ranks meet through it.
    """
    config = spelled(settings)
    peer_timeout, _ = _native.setting(config, "GW_PEER_TIMEOUT")
    joined = None if allgather is None else lambda mine: b"".join(allgather(mine))
    return Communicator(_native.open(config, joined), float(peer_timeout))
