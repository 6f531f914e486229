"""Whom a node still counts on, read from the greetings that decentralizepy's nodes exchange.

A receive does not say whom it waits for. This tells a peer that has finished from one that failed.
"""

import errno
from collections.abc import Mapping

from gradwire.adapters._job import Departure
from gradwire.errors import error_for


class Partners:
    def __init__(self, uid: int, node_count: int, keep_going: bool) -> None:
        self._others = set(range(node_count)) - {uid}
        self._keep_going = keep_going
        self._known: set[int] = set()
        self._greeted: set[int] = set()
        self._finished: set[int] = set()

    def note_message(self, uid: int, data: object, outgoing: bool) -> None:
        self._known.add(uid)
        if not isinstance(data, dict):
            return
        if "HELLO" in data:
            self.note_hello(uid)
        # Between nodes each side says BYE. Between a node and a server, one side's is enough.
        elif "BYE" in data and not (outgoing and data.get("CHANNEL") == "DISCONNECT"):
            self.note_bye(uid)

    def note_hello(self, uid: int) -> None:
        self._known.add(uid)
        self._greeted.add(uid)

    def note_bye(self, uid: int) -> None:
        self._finished.add(uid)

    def check(self, gone: Mapping[int, Departure[int]], blocking: bool) -> None:
        """Raise if a receive should not wait."""
        if not gone:
            return
        failed = [] if self._keep_going else [uid for uid in gone if self._has_failed(gone[uid])]
        if failed:
            # A death elsewhere is the likely reason why a partner has given up.
            named = failed + [uid for uid in gone if uid not in failed and not gone[uid].closed]
            raise error_for(
                errno.ECONNRESET,
                "; ".join(self._describe(gone[uid]) for uid in named)
                + "; see its log, or set keep_going in [COMMUNICATION] to go on without it",
            )
        if blocking and self._others | self._known <= gone.keys():
            last = self._describe(list(gone.values())[-1])
            raise error_for(
                errno.ECONNRESET,
                f"no node is left to send a message: the last, {last}; see the others' logs",
            )

    def _has_failed(self, departure: Departure[int]) -> bool:
        counted_on = self._greeted if departure.closed else self._known
        return departure.peer in counted_on and departure.peer not in self._finished

    def _describe(self, departure: Departure[int]) -> str:
        if not departure.closed:
            return f"node {departure.peer} {departure.reason}"
        bye = "" if departure.peer in self._finished else " without saying BYE"
        return f"node {departure.peer} has ended{bye}"
