"""Who closes what, and when."""

import atexit
import contextlib
import os
import sys
from types import TracebackType
from typing import TypeVar

from gradwire import _native

_Self = TypeVar("_Self", bound="Closeable")

# Other ranks would notice if these went whenever the garbage collector came by.
_kept_until_closed: dict["Closeable", None] = {}


class Closeable:
    """It closes at the end of a `with` block."""

    _handle: _native.Handle

    @property
    def closed(self) -> bool:
        return not _native.is_open(self._handle)

    def close(self) -> None:
        """Any thread may call it, and more than once. Calls under way end with ClosedError."""
        self._close(hurry=False)

    def abort(self) -> None:
        """Close it as after an exception: without waiting for peers, and without raising."""
        with contextlib.suppress(RuntimeError):
            self._close(hurry=True)

    def _close(self, hurry: bool) -> None:
        try:
            _native.close(self._handle, hurry)
        finally:
            _kept_until_closed.pop(self, None)

    def _keep_until_closed(self) -> None:
        _kept_until_closed[self] = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self._close(hurry=False)
        else:
            self.abort()


@atexit.register
def close_everything() -> None:
    crash = getattr(sys, "last_value", None)
    with contextlib.ExitStack() as stack:
        for closeable in list(_kept_until_closed):
            stack.callback(closeable.__exit__, None, crash, None)


os.register_at_fork(after_in_child=_kept_until_closed.clear)
