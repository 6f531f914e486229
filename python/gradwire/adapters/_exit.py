"""Work for the end of a process. `atexit` will not do: a child of `multiprocessing` skips it."""

import os
import sys
import threading
from collections.abc import Callable

_pending: dict[Callable[[], None], None] = {}
os.register_at_fork(after_in_child=_pending.clear)


class _Waiter(threading.Thread):
    """Python waits for every thread that is no daemon, also there, and before `atexit`."""

    def run(self) -> None:
        while threads := _program_threads():
            threads[0].join()
        for work in list(_pending):
            work()


def _program_threads() -> list[threading.Thread]:
    return [
        thread
        for thread in threading.enumerate()
        if not (thread.daemon or isinstance(thread, _Waiter)) and thread.is_alive()
    ]


def is_ending_in_failure() -> bool:
    """Whether this is work at the end of a program that an exception has ended."""
    if not isinstance(threading.current_thread(), _Waiter):
        return False
    # A child of multiprocessing catches its exception, and keeps only the status that it will have.
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code.co_name != "_bootstrap":
        frame = frame.f_back
    return bool(frame.f_locals.get("exitcode")) if frame else hasattr(sys, "last_value")


def at_program_end(work: Callable[[], None]) -> None:
    """Do it, perhaps twice, once all threads that keep the process alive have ended."""
    _pending[work] = None
    if not any(isinstance(thread, _Waiter) for thread in threading.enumerate()):
        _Waiter(name="gradwire-exit", daemon=False).start()


def cancel_at_program_end(work: Callable[[], None]) -> None:
    _pending.pop(work, None)
