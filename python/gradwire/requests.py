"""Sends, receives, pushes and pulls that go on while the program does something else."""

import contextlib
import errno
import time
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from gradwire import _native
from gradwire._arguments import seconds
from gradwire.errors import Error, error_for

_Result = TypeVar("_Result")

How = Literal["wait", "test", "cancel"]
# Gives the result in a list, or an empty one if there is none yet or the request was cancelled.
Conclude = Callable[[_native.Handle, How, float], list[_Result]]


class Orphans:
    """Requests that the program has dropped. They go on, and keep their arrays until they end."""

    def __init__(self) -> None:
        self._all: list[tuple[_native.Handle, Conclude[Any]]] = []
        self._reap_at = 1

    def add(self, handle: _native.Handle, conclude: Conclude[Any]) -> None:
        self._all.append((handle, conclude))

    def reap(self) -> None:
        if len(self._all) >= self._reap_at:
            self._try_each("test", 0)
            self._reap_at = 2 * len(self._all) + 1

    def await_all(self, timeout: float) -> None:
        self._try_each("wait", time.monotonic() + timeout)

    def _try_each(self, how: How, deadline: float) -> None:
        unfinished = []
        try:
            # Other threads, and the garbage collector, may add or take meanwhile.
            for _ in range(len(self._all)):
                unfinished.append(self._all.pop())
                handle, conclude = unfinished[-1]
                with contextlib.suppress(Error):
                    conclude(handle, how, seconds(deadline - time.monotonic()))
                if not _native.is_open(handle):
                    unfinished.pop()
        except IndexError:
            pass
        finally:
            self._all += unfinished


class Request(Generic[_Result]):
    """Leave its array alone until `wait`, `test` or `cancel` has said that it has ended.

    One thread at a time may use it. One that is dropped goes on, and its failure goes unseen.
    """

    __slots__ = ("_conclude", "_error", "_handle", "_orphans", "_outcome")

    def __init__(
        self, handle: _native.Handle, conclude: Conclude[_Result], orphans: Orphans
    ) -> None:
        self._handle = handle
        self._conclude = conclude
        self._orphans = orphans
        self._outcome: list[_Result] = []
        self._error: Error | None = None

    def wait(self, timeout: float | None = None) -> _Result:
        """Return its result. After WaitTimeoutError or Ctrl-C it goes on."""
        self._try("wait", seconds(timeout))
        return self._outcome[0]

    def test(self) -> bool:
        """Whether it has finished. If it has failed, raise."""
        return self._try("test", 0.0)

    def cancel(self) -> bool:
        """End it. False if it was too late for that: `wait` then has its result."""
        if self._outcome or self._error:
            return self._error is not None and self._error.code == errno.ECANCELED
        if not self._try("cancel", 0.0):
            self._error = error_for(errno.ECANCELED, "the request was cancelled")
        return not self._outcome

    def _try(self, how: How, timeout: float) -> bool:
        if self._error:
            raise self._error
        if not self._outcome:
            try:
                self._outcome = self._conclude(self._handle, how, timeout)
            except Error as error:
                if not _native.is_open(self._handle):
                    self._error = error
                raise
        return bool(self._outcome)

    def __del__(self) -> None:
        if not self._outcome and not self._error:
            self._orphans.add(self._handle, self._conclude)
