"""What an adapter tells its exchange: how the ranks meet, and which peer is which rank."""

import abc
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import gradwire
from gradwire._arguments import Setting

Peer = TypeVar("Peer", bound=Hashable)
"""What the other system calls a process."""
_Peer_contra = TypeVar("_Peer_contra", bound=Hashable, contravariant=True)


@dataclass(frozen=True)
class Letter:
    rank: int
    tag: int
    data: memoryview


@dataclass(frozen=True)
class Departure(Generic[Peer]):
    """Nothing more will come from this peer."""

    peer: Peer
    reason: str
    """Completes "the peer ..."."""
    closed: bool
    """It ended in good order, as it does after an exception too."""


class Post(Protocol[_Peer_contra]):
    """What a job's own threads may use of the exchange."""

    @property
    def closed(self) -> bool: ...

    def send(self, peer: _Peer_contra, tag: int, data: bytes) -> None: ...

    def fail(self, error: Exception) -> None: ...


class Job(abc.ABC, Generic[Peer]):
    first_late: int
    """The ranks from this one on are late. Set when `join` returns."""

    def __init__(self, settings: Mapping[str, Setting]) -> None:
        """It refuses bad settings at once, although the ranks meet in the background."""
        self.settings = {
            name.lower().removeprefix("gw_"): value for name, value in settings.items()
        }
        # The other system numbers its processes, whatever has started them.
        self.settings["launcher"] = "none"
        self.op_timeout = float(self.setting("op_timeout"))
        self.peer_timeout = float(self.setting("peer_timeout"))
        # These systems start their processes by hand, and each loads its data before it comes.
        if not self.is_set("connect_timeout"):
            self.settings["connect_timeout"] = self.op_timeout
        self.connect_timeout = float(self.setting("connect_timeout"))

    def setting(self, name: str) -> str:
        return gradwire.setting(name, **self.settings)[0]

    def is_set(self, name: str) -> bool:
        return gradwire.setting(name, **self.settings)[1] != "default"

    def open(self, **settings: Setting) -> gradwire.Communicator:
        return gradwire.open(allgather=None, **(self.settings | settings))

    @abc.abstractmethod
    def join(self, post: Post[Peer]) -> gradwire.Communicator:
        """Wait until this process is a rank."""

    @abc.abstractmethod
    def rank_of(self, peer: Peer) -> int | None:
        """None while it is not known."""

    @abc.abstractmethod
    def peer_at(self, rank: int) -> Peer | None:
        """None while it is not known."""

    def intercept(self, letter: Letter) -> bool:
        """Take a letter that is for the job itself, as it arrives."""
        return False

    def is_awaited(self, member: gradwire.Member) -> bool:
        """Whether it is a late rank that has not come yet."""
        return member.rank >= self.first_late and member.incarnation == 0


def host_and_port(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"
