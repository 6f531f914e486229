"""How the ranks of a process group open a communicator through its store."""

import errno
import itertools
import secrets
import time
from collections.abc import Callable, Mapping

from torch._C._distributed_c10d import PrefixStore, Store

import gradwire
from gradwire._arguments import Setting
from gradwire.errors import error_for

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.1


class _Meeting:
    """It polls, since Ctrl-C does not end the store's own wait."""

    def __init__(self, store: Store, rank: int, size: int, timeout: float) -> None:
        self._store = PrefixStore("gradwire", store)
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._gathers = itertools.count()
        # A store keeps the keys of destroyed groups, and of the workers that torchrun replaced.
        # So each rank learns a fresh name for this meeting, in answer to a fresh question.
        self.name = secrets.token_hex(16)
        if rank == 0:
            self._answer_all()
        else:
            self._ask()

    def allgather(self, mine: bytes) -> list[bytes]:
        number = next(self._gathers)
        keys = [f"{self.name}/{number}/{rank}" for rank in range(self._size)]
        self._store.set(keys[self._rank], mine.hex())
        self._poll(
            lambda: self._store.check(keys),
            lambda: [rank for rank, key in enumerate(keys) if not self._store.check([key])],
        )
        return [bytes.fromhex(value.decode()) for value in self._store.multi_get(keys)]

    def _ask(self) -> None:
        answer = f"answer/{self.name}"
        self._store.set(f"question/{self._rank}", answer)
        self._poll(lambda: self._store.check([answer]), lambda: [0])
        self.name = self._store.get(answer).decode()
        self._store.set(f"{self.name}/heard/{self._rank}", "yes")

    def _answer_all(self) -> None:
        absent = set(range(1, self._size))

        def answer() -> bool:
            for rank in list(absent):
                if self._store.check([f"{self.name}/heard/{rank}"]):
                    absent.remove(rank)
                elif self._store.check([f"question/{rank}"]):
                    self._store.set(self._store.get(f"question/{rank}").decode(), self.name)
            return not absent

        self._poll(answer, lambda: sorted(absent))

    def _poll(self, is_done: Callable[[], bool], absent: Callable[[], list[int]]) -> None:
        pause = _FIRST_PAUSE
        while not is_done():
            if time.monotonic() > self._deadline:
                raise error_for(
                    errno.ETIMEDOUT,
                    f"the group's ranks {absent()} did not come within {self._timeout:g} s; make "
                    "the same groups in the same order on every rank, or allow a longer timeout",
                )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def with_files_apart(settings: Mapping[str, Setting], group: str) -> dict[str, Setting]:
    """A group numbers its ranks from 0, and so would overwrite the files of the default group."""
    paths = {name: gradwire.setting(name)[0] for name in ("timeline", "metrics_file")}
    return {
        name: f"{path.rstrip('/')}.group-{group}" for name, path in paths.items() if path
    } | dict(settings)


def meet(
    store: Store, rank: int, size: int, timeout: float, settings: Mapping[str, Setting]
) -> gradwire.Communicator:
    meeting = _Meeting(store, rank, size, timeout)
    # The launcher's variables describe the whole job, of which the group may be a part.
    place: dict[str, Setting] = {"rank": rank, "size": size, "job": meeting.name}
    return gradwire.open(allgather=meeting.allgather, **{**settings, **place, "launcher": "none"})
