"""Work for the end of a process. `atexit` will not do: a child of `multiprocessing` skips it."""

import threading
from collections.abc import Callable


class _Waiter(threading.Thread):
    """Python waits for every thread that is no daemon, also there, and before `atexit`."""


def _program_threads() -> list[threading.Thread]:
    return [
        thread
        for thread in threading.enumerate()
        if not (thread.daemon or isinstance(thread, _Waiter)) and thread.is_alive()
    ]


def when_the_program_ends(work: Callable[[], None]) -> None:
    """Do it once the main thread, and all others that keep the process alive, have ended."""

    def wait_and_work() -> None:
        while threads := _program_threads():
            threads[0].join()
        work()

    _Waiter(target=wait_and_work, name="gradwire-exit", daemon=False).start()
