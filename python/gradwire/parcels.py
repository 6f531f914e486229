"""Structured messages, and streams of them. See docs/parcels.md."""

import errno
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import NDArray

from gradwire import _native
from gradwire._arguments import ANY_PEER, Array, numpy_empty, seconds, widened
from gradwire._closing import Closeable
from gradwire.errors import DamagedError, NotFiniteError, error_for

_PARCEL, _EPOCH_END = 0, 1
_CHANGES: dict[int, Literal["died", "closed", "rejoined"]] = {2: "died", 3: "closed", 4: "rejoined"}


@dataclass(frozen=True, eq=False)
class Parcel:
    """Its arrays are the program's own. bfloat16 arrives as float32, with the same values."""

    sender: int
    incarnation: int
    type: str
    round: int
    names: list[str]
    arrays: list[NDArray[Any]]

    def __getitem__(self, name: str) -> NDArray[Any]:
        """The first array of that name."""
        if name not in self.names:
            raise KeyError(name)
        return self.arrays[self.names.index(name)]

    def __contains__(self, name: str) -> bool:
        return name in self.names


@dataclass(frozen=True)
class EpochEnd:
    """Every sender that has not gone has ended this epoch."""

    epoch: int


@dataclass(frozen=True)
class SenderChange:
    sender: int
    incarnation: int
    change: Literal["died", "closed", "rejoined"]


Event: TypeAlias = Parcel | EpochEnd | SenderChange


class Outbox(Closeable):
    """From `Communicator.outbox`. One thread at a time may use it.

    Closing waits up to GW_PEER_TIMEOUT for what it still holds. To wait longer, `flush` first.
    """

    def __init__(self, handle: _native.Handle, coder: _native.Handle) -> None:
        self._handle = handle
        self._coder = coder

    def send(
        self,
        arrays: Mapping[str, Array] | Iterable[tuple[str, Array]] = (),
        to: int | Iterable[int] | None = None,
        *,
        type: str = "",
        round: int = 0,
        timeout: float | None = None,
    ) -> None:
        """Encode a parcel once, and queue it for one rank, several, or else all neighbours.

        It waits only while a receiver's window is full. The arrays are free again on return.
        """
        items = tuple(arrays.items() if isinstance(arrays, Mapping) else map(tuple, arrays))
        peers = (to,) if isinstance(to, SupportsIndex) and not isinstance(to, Iterable) else to
        _native.outbox_send(self._handle, type, round, items, peers, seconds(timeout), self._coder)

    def end_epoch(self, epoch: int, timeout: float | None = None) -> None:
        """Tell all neighbours that this rank has sent all of an epoch."""
        _native.outbox_end_epoch(self._handle, epoch, seconds(timeout))

    def flush(self, timeout: float | None = None) -> None:
        """Wait until no parcel is left in the outbox."""
        _native.outbox_flush(self._handle, seconds(timeout))


class Inbox(Closeable):
    """From `Communicator.inbox`. One thread at a time may use it."""

    def __init__(self, handle: _native.Handle, coder: _native.Handle) -> None:
        self._handle = handle
        self._coder = coder
        self._in_use = threading.Lock()
        # Deliveries that Ctrl-C kept from being returned.
        self._taken: list[_native.Handle] = []

    def next(self, peer: int = ANY_PEER, timeout: float | None = None) -> Event:
        """Take the next event of one sender, or of any. Senders take turns.

        RankLostError means that they have all gone, and that this was reported before.
        """
        if self._in_use.locked():
            raise error_for(errno.EBUSY, "the inbox is in another call; use one thread at a time")
        with self._in_use:
            while (delivery := self._taken_from(peer)) is None:
                _native.inbox_take(self._handle, peer, seconds(timeout), self._taken)
            try:
                event = self._read(delivery)
            except (NotFiniteError, DamagedError, MemoryError):
                self._taken.remove(delivery)
                raise
            self._taken.remove(delivery)
            return event

    def _taken_from(self, peer: int) -> _native.Handle | None:
        for delivery in self._taken:
            if peer in (ANY_PEER, _native.delivery_heading(delivery)[1]):
                return delivery
        return None

    def _read(self, delivery: _native.Handle) -> Event:
        event, sender, incarnation, kind, round, count = _native.delivery_heading(delivery)
        if event == _EPOCH_END:
            return EpochEnd(round)
        if event != _PARCEL:
            return SenderChange(sender, incarnation, _CHANGES[event])
        parcel = Parcel(sender, incarnation, kind, round, [], [])
        poisoned = None
        for index in range(count):
            name, number, shape = _native.delivery_array(delivery, index)
            array = numpy_empty(shape, number)
            try:
                _native.delivery_read(delivery, index, self._coder, array)
            except NotFiniteError as error:
                poisoned, error.parcel = error, parcel
            parcel.names.append(name)
            parcel.arrays.append(widened(array))
        if poisoned:
            raise poisoned
        return parcel

    def epoch(self, timeout: float | None = None) -> Iterator[Parcel]:
        """The parcels up to the end of this epoch. Senders that go are not waited for."""
        while not isinstance(event := self.next(timeout=timeout), EpochEnd):
            if isinstance(event, Parcel):
                yield event
