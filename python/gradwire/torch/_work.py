"""What torch.distributed gets back from an operation."""

import contextlib
import errno
import threading
import time
from datetime import timedelta

from torch import Tensor
from torch._C._distributed_c10d import Work
from torch.futures import Future

from gradwire._native import Status
from gradwire.errors import Error, WaitTimeoutError, error_for
from gradwire.requests import Request
from gradwire.torch._exchange import check_length
from gradwire.torch._staging import Staging
from gradwire.torch._worker import Task, Worker

_UNSET = timedelta(0)


def seconds_if_set(timeout: timedelta) -> float | None:
    """PyTorch spells "none given" as zero in a wait, and as negative in options."""
    return timeout.total_seconds() if timeout > _UNSET else None


def _not_finished(seconds: float | None) -> Error:
    return error_for(
        errno.ETIMEDOUT, f"the operation has not finished after {seconds} s; it goes on: wait again"
    )


class _Work(Work):
    def __init__(self, staging: Staging) -> None:
        super().__init__()
        self._staging = staging

    def result(self) -> list[Tensor]:
        self.wait()
        return self._staging.outputs


class FinishedWork(_Work):
    """Of a collective that ran on the calling thread."""

    def wait(self, timeout: timedelta = _UNSET) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> Future[list[Tensor]]:
        future: Future[list[Tensor]] = Future(devices=list(self._staging.gpus))
        future.set_result(self._staging.outputs)
        return future


class QueuedWork(_Work):
    """Of a collective that the worker runs."""

    def __init__(self, staging: Staging, worker: Worker, task: Task[list[Tensor]]) -> None:
        super().__init__(staging)
        self._worker = worker
        self._task = task

    def wait(self, timeout: timedelta = _UNSET) -> bool:
        seconds = seconds_if_set(timeout)
        # Unlike the future's own wait, the event's ends on Ctrl-C.
        if not (self.is_completed() or self._worker.catch_up() or self._task.ended.wait(seconds)):
            raise _not_finished(seconds)
        self._task.future.wait()
        return True

    def is_completed(self) -> bool:
        return self._task.future.done()

    def get_future(self) -> Future[list[Tensor]]:
        return self._task.future


class MessageWork(_Work):
    """Of a send or a receive. These advance by themselves, and wait for no other operation."""

    def __init__(
        self, staging: Staging, request: Request[Status], nbytes: int, group_timeout: float
    ) -> None:
        super().__init__(staging)
        self._request = request
        self._nbytes = nbytes
        self._group_timeout = group_timeout
        self._using_request = threading.Lock()
        self._future: Future[list[Tensor]] | None = None

    def wait(self, timeout: timedelta = _UNSET) -> bool:
        self._conclude(seconds_if_set(timeout))
        return True

    def is_completed(self) -> bool:
        if self._future is not None and self._future.done():
            return True
        if not self._using_request.acquire(blocking=False):
            return False
        try:
            with contextlib.suppress(Error):  # It is kept for wait().
                if not self._request.test():
                    return False
                self._deliver(self._request.wait())
            return True
        finally:
            self._using_request.release()

    def source_rank(self) -> int:
        return self._conclude(None).peer

    def get_future(self) -> Future[list[Tensor]]:
        if self._future is None:
            watcher = Worker()
            self._future = watcher.submit(self.result, self._staging.gpus).future
            watcher.stop(wait=False)
        return self._future

    def _conclude(self, seconds: float | None) -> Status:
        patience = seconds or self._group_timeout
        deadline = time.monotonic() + patience
        if not self._using_request.acquire(timeout=patience):
            raise _not_finished(patience)
        try:
            return self._deliver(self._request.wait(deadline - time.monotonic()))
        # dist.recv() drops its work, which unless cancelled would take a later call's message.
        except WaitTimeoutError:
            if seconds or self._request.cancel():
                raise
            return self._deliver(self._request.wait())
        except BaseException:
            with contextlib.suppress(Error):
                self._request.cancel()
            raise
        finally:
            self._using_request.release()

    def _deliver(self, status: Status) -> Status:
        if self._staging.outputs:
            check_length(status, self._nbytes)
            self._staging.deliver()
        return status
