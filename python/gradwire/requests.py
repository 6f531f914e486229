"""Sends, receives, pushes and pulls that go on while the program does something else."""

import collections
import contextlib
import errno
import time
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from gradwire import _native
from gradwire._arguments import seconds
from gradwire.errors import BusyError, ClosedError, Error, error_for

_Result = TypeVar("_Result")

How = Literal["wait", "test", "cancel"]
# Its answer is false if the request has not finished, or was cancelled.
Conclude = Callable[[_native.Handle, How, float], Any]


class Unfinished:
    """Requests of one kind. They go on, and keep their arrays, even if the program drops them."""

    def __init__(self, conclude: Conclude) -> None:
        self.conclude = conclude
        self.all: set[_native.Handle] = set()
        self.dropped: collections.deque[_native.Handle] = collections.deque()
        self.first_unseen_error: Error | None = None
        self._reap_at = 1

    def reap(self) -> None:
        if len(self.dropped) < self._reap_at:
            return
        # Other threads, and the garbage collector, may take or add meanwhile.
        with contextlib.suppress(IndexError):
            for _ in range(len(self.dropped)):
                if not self._has_ended(handle := self.dropped.popleft(), "test", 0):
                    self.dropped.append(handle)
        self._reap_at = 2 * len(self.dropped) + 1

    def await_all(self, timeout: float) -> int:
        """Return how many have not ended in time. One that another thread waits for is its own."""
        deadline, late = time.monotonic() + timeout, 0
        for handle in list(self.all):
            with contextlib.suppress(BusyError):
                late += not self._has_ended(handle, "wait", deadline - time.monotonic())
        return late

    def _has_ended(self, handle: _native.Handle, how: How, timeout: float) -> bool:
        try:
            self.conclude(handle, how, seconds(timeout))
        except BusyError:
            if how == "wait":
                raise
        except Error as error:
            if not _native.is_open(handle) and not isinstance(error, ClosedError):
                self.first_unseen_error = self.first_unseen_error or error
        if _native.is_open(handle):
            return False
        self.all.discard(handle)
        return True


class Request(Generic[_Result]):
    """Leave its array alone until `wait`, `test` or `cancel` has said that it has ended.

    One thread at a time may use it. One that is dropped goes on.
    """

    __slots__ = ("_answer", "_error", "_handle", "_kind", "_result_of")

    def __init__(
        self, handle: _native.Handle, kind: Unfinished, result_of: Callable[[Any], _Result]
    ) -> None:
        self._handle = handle
        self._kind = kind
        self._result_of = result_of
        self._answer: Any = None
        self._error: Error | None = None
        kind.all.add(handle)

    def wait(self, timeout: float | None = None) -> _Result:
        """Return its result. After WaitTimeoutError or Ctrl-C it can be waited for again."""
        self._try("wait", seconds(timeout))
        return self._result_of(self._answer)

    def test(self) -> bool:
        """Whether it has finished. If it has failed, raise."""
        return self._try("test", 0.0)

    def cancel(self) -> bool:
        """End it. False if it was too late for that: `wait` then has its result."""
        if self._answer or self._error:
            return self._error is not None and self._error.code == errno.ECANCELED
        if not self._try("cancel", 0.0):
            self._error = error_for(errno.ECANCELED, "the request was cancelled")
            self._kind.all.discard(self._handle)
        return not self._answer

    def _try(self, how: How, timeout: float) -> bool:
        if self._error:
            raise self._error
        try:
            self._answer = self._answer or self._kind.conclude(self._handle, how, timeout)
        except Error as error:
            if not _native.is_open(self._handle):
                self._error = error
            raise
        finally:
            if self._answer or self._error:
                self._kind.all.discard(self._handle)
        return bool(self._answer)

    def __del__(self) -> None:
        if not self._answer and not self._error:
            self._kind.dropped.append(self._handle)
