"""Structured messages, and streams of them. See docs/parcels.md."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import NDArray

from gradwire import _native
from gradwire._arguments import ANY_PEER, Array, numpy_empty, seconds, widened
from gradwire._closing import Closeable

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


class _Box(Closeable):
    def __init__(self, handle: _native.Handle, coder: _native.Handle) -> None:
        self._handle = handle
        self._coder = coder

    def _close(self, hurry: bool) -> None:
        try:
            super()._close(hurry)
        finally:
            _native.close(self._coder, hurry)


class Outbox(_Box):
    """From `Communicator.outbox`. One thread at a time may use it.

    Closing waits up to GW_PEER_TIMEOUT for what it still holds. To wait longer, `flush` first.
    """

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


class Inbox(_Box):
    """From `Communicator.inbox`. One thread at a time may use it."""

    def next(self, peer: int = ANY_PEER, timeout: float | None = None) -> Event:
        """Take the next event of one sender, or of any. Senders take turns.

        RankLostError means that they have all gone, and that this was reported before.
        """
        delivery, event, sender, incarnation, kind, round, count = _native.inbox_next(
            self._handle, peer, seconds(timeout)
        )
        if event == _EPOCH_END:
            return EpochEnd(round)
        if event != _PARCEL:
            return SenderChange(sender, incarnation, _CHANGES[event])
        parcel = Parcel(sender, incarnation, kind, round, [], [])
        try:
            for index in range(count):
                name, number, shape = _native.delivery_array(delivery, index)
                array = numpy_empty(shape, number)
                _native.delivery_read(delivery, index, self._coder, array)
                parcel.names.append(name)
                parcel.arrays.append(widened(array))
        finally:
            _native.close(delivery, False)
        return parcel

    def epoch(self, timeout: float | None = None) -> Iterator[Parcel]:
        """The parcels up to the end of this epoch. Senders that go are not waited for."""
        while not isinstance(event := self.next(timeout=timeout), EpochEnd):
            if isinstance(event, Parcel):
                yield event
