"""A thread that runs operations in the order in which they were called."""

import atexit
import errno
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch

from gradwire._closing import close_everything
from gradwire.errors import error_for

_Result = TypeVar("_Result")

_running: set["Worker"] = set()


class Task(Generic[_Result]):
    """An operation that a worker has been given."""

    def __init__(self, operation: Callable[[], _Result], gpus: Sequence[torch.device]) -> None:
        self.future: torch.futures.Future[_Result] = torch.futures.Future(devices=list(gpus))
        self.ended = threading.Event()
        """Set after the future's callbacks have run."""
        self._operation = operation

    def run(self, turn: threading.RLock) -> None:
        try:
            with turn:
                result = self._operation()
        except Exception as error:
            self.future.set_exception(error)  # type: ignore[arg-type]
        else:
            self.future.set_result(result)
        finally:
            del self._operation
            self.ended.set()


class Worker:
    """Its thread starts with the first task. Every operation must have a timeout of its own."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Task[Any] | None] = queue.SimpleQueue()
        self._last_ended = threading.Event()
        self._last_ended.set()
        self._thread = threading.Thread(target=self._serve, name="gradwire", daemon=True)
        self._process = os.getpid()
        self._is_stopped = False
        self._submitting = threading.Lock()
        self._turn = threading.RLock()

    def submit(
        self, operation: Callable[[], _Result], gpus: Sequence[torch.device] = ()
    ) -> Task[_Result]:
        task = Task(operation, gpus)
        self._check_not_forked()
        with self._submitting:
            if self._is_stopped:
                raise error_for(errno.EBADF, "this has been closed or destroyed; make a new one")
            if self not in _running:
                _running.add(self)
                self._thread.start()
            self._tasks.put(task)
            self._last_ended = task.ended
        # A future's callback may wait for what it submits, and no other thread would run that.
        self.catch_up()
        return task

    def run_inline(self, operation: Callable[[], _Result]) -> _Result:
        """Run it on the calling thread, after all that was submitted."""
        self._check_not_forked()
        if not self._last_ended.is_set() and not self.catch_up():
            self._last_ended.wait()
        with self._turn:
            return operation()

    def catch_up(self) -> bool:
        """In a callback on the worker's own thread, run what is queued. Elsewhere return False."""
        if threading.current_thread() is not self._thread:
            return False
        while not self._tasks.empty():
            task = self._tasks.get()
            if task is None:
                self._tasks.put(None)
                break
            task.run(self._turn)
        return True

    def stop(self, wait: bool = True) -> None:
        """End the thread after what was submitted."""
        if self._process != os.getpid():
            return
        with self._submitting:
            self._is_stopped = True
            self._tasks.put(None)
        if wait and self._thread.is_alive() and not self.catch_up():
            self._thread.join()

    def _serve(self) -> None:
        while task := self._tasks.get():
            task.run(self._turn)
            del task  # Or its tensors would stay until the next one comes.
        _running.discard(self)

    def _check_not_forked(self) -> None:
        if self._process != os.getpid():
            raise error_for(
                errno.EBADF, "this was inherited through a fork; communicate in the parent only"
            )


@atexit.register
def _stop_all() -> None:
    """A thread that is inside PyTorch when Python shuts down aborts the process."""
    try:
        close_everything()  # It ends the operations that still wait.
    finally:
        for worker in list(_running):
            worker.stop()
