"""Neighbour averaging. See docs/gossip.md."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from gradwire import _native
from gradwire._arguments import Array
from gradwire._closing import Closeable

Tensors: TypeAlias = Array | list[Any] | tuple[Array, ...]
"""One array, or a list or tuple of arrays that do not overlap."""
Method: TypeAlias = Literal["auto", "plain", "feedback", "choco", "partial", "partial-own"]


class Gossip(Closeable):
    """Rounds of averaging, from `Communicator.gossip`. One thread at a time may use it."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    def average(self, tensors: Tensors) -> None:
        """Run one round, in place. A round that loses a neighbour succeeds: see `lost`.

        Ctrl-C ends the handle. For rounds that survive it, use `start` and `finish`.
        """
        _native.gossip_average(self._handle, tensors)

    def start(self, tensors: Tensors) -> None:
        """Start a round on a copy, in the background. The tensors may change at once."""
        _native.gossip_start(self._handle, tensors)

    def finish(self, tensors: Tensors) -> None:
        """Wait for the oldest round in flight, and add to the tensors what it changed."""
        _native.gossip_finish(self._handle, tensors)

    def ready(self) -> bool:
        """Whether `finish` would not wait."""
        return bool(_native.gossip_ready(self._handle))

    def fetch(self, tensors: Tensors) -> None:
        """On a rank that has rejoined, adopt a neighbour's tensors and round. Else do nothing."""
        _native.gossip_fetch(self._handle, tensors)

    def skip_to(self, round: int) -> None:
        """Before its first round, let a rank that has rejoined start at a later one."""
        _native.gossip_skip_to(self._handle, round)

    def set_neighbours(
        self, sources: Mapping[int, float], targets: Mapping[int, float] | Iterable[int]
    ) -> None:
        """On the graph "given", say whom this rank hears and tells from the next round.

        It mixes its sources by their weights. With push-sum the targets' weights count instead.
        """
        told = targets if isinstance(targets, Mapping) else dict.fromkeys(targets, 0.0)
        _native.gossip_set_neighbours(self._handle, tuple(sources.items()), tuple(told.items()))

    @property
    def neighbours(self) -> dict[int, float]:
        """Whom this rank hears in its next round, with their weights."""
        return _native.gossip_ranks(self._handle, "neighbours")

    @property
    def lost(self) -> list[int]:
        """The neighbours that died or closed before delivering all of the last round."""
        return _native.gossip_ranks(self._handle, "lost")

    @property
    def late(self) -> list[int]:
        """The live neighbours that the deadline left out of the last round, wholly or in part."""
        return _native.gossip_ranks(self._handle, "late")

    @property
    def round(self) -> int:
        """The number of the next round that this rank starts, from 0."""
        return _native.gossip_progress(self._handle)[0]

    @property
    def mass(self) -> float:
        """This rank's push-sum mass; 1 without push-sum."""
        return _native.gossip_progress(self._handle)[1]

    def save(self) -> bytes:
        """All that the handle remembers, without the tensors. No round may be in flight."""
        return _native.gossip_save(self._handle)

    def restore(self, state: Array) -> None:
        """A collective: every rank passes what it saved after the same round."""
        _native.gossip_restore(self._handle, state)
