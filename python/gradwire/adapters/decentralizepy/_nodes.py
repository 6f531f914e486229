"""decentralizepy's nodes as ranks. Its servers, with negative uids, are late ranks after them."""

import ipaddress
from collections.abc import Mapping

import gradwire
from gradwire._arguments import Setting, invalid
from gradwire.adapters._job import Job, Post, host_and_port

_FIRST_UNPRIVILEGED_PORT = 1024
# The class of 2022 adds this to its offset, so its files have small ones.
_BASE_PORT_OF_2022 = 20000


class Nodes(Job[int]):
    def __init__(
        self, uid: int, count: int, lowest_uid: int, settings: Mapping[str, Setting]
    ) -> None:
        super().__init__(settings)
        if count < 1 or lowest_uid > 0:
            raise invalid(f"{count} nodes and a lowest_uid of {lowest_uid} are no job; check both")
        self.first_late = count
        self._lowest_uid = lowest_uid
        self.settings.update(
            rank=self.rank_of(uid), size=count - lowest_uid, late_ranks=-lowest_uid
        )

    def locate(self, first_host: str, offset: int, own_host: str) -> None:
        """Meet where node 0 would listen, and be reached at the address that the file lists."""
        port = offset + 1
        if port < _FIRST_UNPRIVILEGED_PORT:
            port += _BASE_PORT_OF_2022
        self.settings.setdefault("rendezvous", host_and_port(first_host, port))
        # A name may stand for loopback on its own host. The library finds a better address.
        if _is_address(own_host) and not (self.is_set("address") or self.is_set("interface")):
            self.settings["address"] = own_host

    def join(self, post: Post[int]) -> gradwire.Communicator:
        return self.open()

    def rank_of(self, peer: int) -> int:
        if not self._lowest_uid <= peer < self.first_late:
            raise invalid(
                f"there is no uid {peer}: they run from {self._lowest_uid} to "
                f"{self.first_late - 1}; check the graph and the mapping, or for a server set "
                "lowest_uid in [COMMUNICATION]"
            )
        return peer if peer >= 0 else self.first_late - 1 - peer

    def peer_at(self, rank: int) -> int:
        return rank if rank < self.first_late else self.first_late - 1 - rank


def _is_address(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False
