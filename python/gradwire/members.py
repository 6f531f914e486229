"""What a rank knows of the others. See docs/faults.md."""

import enum
from dataclasses import dataclass


class RankState(enum.IntEnum):
    """Within one incarnation it only rises."""

    PRESENT = 0
    UNREACHABLE = 1
    """This rank has lost its link to it. Others may still have theirs."""
    CLOSED = 2
    SILENT = 3
    """Declared dead by the job. It may be frozen, or cut off."""
    EXITED = 4


@dataclass(frozen=True)
class Member:
    rank: int
    state: RankState
    incarnation: int
    """0 in its first life, and higher each time that it rejoins."""
    epoch: int
    """The communicator's `members_epoch` just after its last change, or 0."""
    reason: str
    """Completes "rank N ...", or is empty if nothing has happened to it."""


def member_from(fields: tuple[int, int, int, int, str]) -> Member:
    rank, state, incarnation, epoch, reason = fields
    return Member(rank, RankState(state), incarnation, epoch, reason)
