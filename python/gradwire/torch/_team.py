"""Collectives among the ranks that are alive."""

import errno
from collections.abc import Callable
from typing import TypeVar

from gradwire.communicator import Communicator
from gradwire.errors import RankLostError, error_for

_Result = TypeVar("_Result")

# Of failures after which the ranks are the same as before.
_ATTEMPTS = 3


def _lives_in(comm: Communicator) -> list[tuple[int, int]]:
    return [(comm.job_rank(member.rank), member.incarnation) for member in comm.members()]


class Team:
    """A collective can fail on some ranks only, so each meeting ends by shrinking, which agrees.

    Shrinking ends a communicator's collectives. To spare the caller's, the team uses a duplicate
    until a death has ended them anyway. From then on it shrinks the caller's, since only that
    takes in restarted ranks.
    """

    def __init__(self, comm: Communicator, has_rejoined: bool) -> None:
        self._whole = comm
        self._is_duplicate = not has_rejoined
        own = comm.shrink()[0] if has_rejoined else comm.split(0)
        assert own is not None
        self._comm = own
        self._lives = _lives_in(own)

    @property
    def ranks(self) -> list[int]:
        """Those of the last meeting, by their numbers in the caller's communicator."""
        present = {rank for rank, _ in self._lives}
        return [rank for rank in range(self._whole.size) if self._whole.job_rank(rank) in present]

    def meet(self, work: Callable[[Communicator], _Result]) -> _Result:
        """Repeat the work, which is made of collectives, until it has succeeded on every rank."""
        failures = 0
        while failures < _ATTEMPTS:
            try:
                results = [work(self._comm)]
            except RankLostError:
                results = []
            lives, own_count = self._lives, self._comm.collectives_completed
            common_count = self._regroup()
            if self._lives == lives:
                if results and own_count == common_count:
                    return results[0]
                failures += 1
        raise error_for(
            errno.ECONNRESET, "collectives keep failing on another rank; see that rank's messages"
        )

    def close(self) -> None:
        self._comm.close()

    def _regroup(self) -> int:
        survivors, common_count = self._comm.shrink()
        if self._is_duplicate and survivors.size < self._whole.size:
            survivors.close()
            survivors, _ = self._whole.shrink()
            self._is_duplicate = False
        self._comm.close()
        self._comm = survivors
        self._lives = _lives_in(survivors)
        return common_count
