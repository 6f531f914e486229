"""A key-value store: named tables of rows, sharded over server ranks. See docs/store.md."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradwire import _native
from gradwire._arguments import (
    TYPE_NAMES,
    Array,
    Choices,
    invalid,
    numpy_empty,
    seconds,
    type_number,
)
from gradwire._closing import Closeable
from gradwire.requests import Request, Unfinished

_A = TypeVar("_A", bound=Array)

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Update: TypeAlias = Literal["overwrite", "add", "sgd", "adagrad", "callback"]
Callback: TypeAlias = Callable[[int, NDArray[Any], NDArray[Any], float], None]
"""Gets a row's id, the row, the pushed values and the rate, and changes the row in place."""

_SHARDINGS = Choices("sharding", "range", "hash")
_BY_BOOK = 2
_UPDATES = Choices("update", "overwrite", "add", "sgd", "adagrad", "callback")
_PULL = -1


@dataclass(frozen=True)
class TableInfo:
    rows: int
    width: int
    dtype: str
    adagrad: bool
    local_rows: int
    """How many of the rows this rank serves."""


def _info_from(fields: tuple[int, int, int, bool, int]) -> TableInfo:
    rows, width, number, adagrad, local_rows = fields
    return TableInfo(rows, width, TYPE_NAMES[number], adagrad, local_rows)


def describe_table_file(path: Path) -> TableInfo:
    """What `Table.save` wrote there, so that a table can be made for it."""
    return _info_from(_native.store_describe_file(os.fsencode(path)))


def _as_ids(ids: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"ids are whole numbers, not {array.dtype}")
    return array.astype(np.int64, copy=False)


def _on_bytes(callback: Callback, number: int) -> Callable[[int, bytes, bytes, float], bytes]:
    dtype = TYPE_NAMES[number]
    if dtype == "bfloat16":
        raise invalid("NumPy has no bfloat16 to give a callback; use another type")

    def update(id: int, row: bytes, values: bytes, rate: float) -> bytes:
        changed = np.frombuffer(row, dtype).copy()
        callback(id, changed, np.frombuffer(values, dtype), rate)
        return changed.tobytes()

    return update


class Table:
    """From `Store.create`. Its requests are for clients, from any threads."""

    def __init__(self, store: "Store", name: str) -> None:
        self.name = name
        self._store = store._handle
        self._requests = store._requests
        fields = _native.store_describe(self._store, name)
        self.info = _info_from(fields)
        self._shape = (name, fields[1], fields[2])

    @overload
    def pull(self, ids: ArrayLike) -> NDArray[Any]: ...
    @overload
    def pull(self, ids: ArrayLike, out: _A) -> _A: ...
    def pull(self, ids: ArrayLike, out: Array | None = None) -> Array:
        """The rows, in the order of their ids. It sees this rank's earlier pushes."""
        ids = _as_ids(ids)
        out = self._room_for(ids) if out is None else out
        _native.store_request(self._store, self._shape, ids, out, _PULL, 0.0, True)
        return out

    def push(
        self, ids: ArrayLike, values: Array, update: Update = "overwrite", rate: float = 1.0
    ) -> None:
        """Update the rows one after the other, and return when the servers have done so."""
        _native.store_request(
            self._store, self._shape, _as_ids(ids), values, _UPDATES[update], rate, True
        )

    @overload
    def ipull(self, ids: ArrayLike) -> Request[NDArray[Any]]: ...
    @overload
    def ipull(self, ids: ArrayLike, out: _A) -> Request[_A]: ...
    def ipull(self, ids: ArrayLike, out: Array | None = None) -> Request[Any]:
        """Start a pull. Its result is the rows."""
        ids = _as_ids(ids)
        out = self._room_for(ids) if out is None else out
        return self._start(ids, out, _PULL, 0.0, out)

    def ipush(
        self, ids: ArrayLike, values: Array, update: Update = "overwrite", rate: float = 1.0
    ) -> Request[None]:
        return self._start(_as_ids(ids), values, _UPDATES[update], rate, None)

    def locate(self, id: int) -> int:
        """The rank that serves a row."""
        return _native.store_locate(self._store, self.name, id)

    def save(self, path: Path) -> None:
        """Write the whole table, on one client."""
        _native.store_file(self._store, True, self.name, os.fsencode(path))

    def load(self, path: Path) -> None:
        """Overwrite the whole table from a file, however either was sharded."""
        _native.store_file(self._store, False, self.name, os.fsencode(path))

    def _room_for(self, ids: NDArray[np.int64]) -> NDArray[Any]:
        if self.info.dtype == "bfloat16":
            raise invalid("NumPy has no bfloat16; pass a tensor of that type as `out`")
        return numpy_empty((*ids.shape, self.info.width), self._shape[2])

    def _start(
        self, ids: NDArray[np.int64], rows: Array, update: int, rate: float, result: Any
    ) -> Request[Any]:
        self._requests.reap()
        handle = _native.store_request(self._store, self._shape, ids, rows, update, rate, False)
        return Request(handle, self._requests, lambda _: result)


class Store(Closeable):
    """From `Communicator.store`. Servers answer in the background.

    Closing it finishes a client's requests, and on a server waits until every client has closed.
    It raises the failure of a push that nobody has waited for.
    """

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle
        self._requests = Unfinished(_native.store_conclude)
        self._creating = threading.RLock()
        self._keep_until_closed()

    def _close(self, hurry: bool) -> None:
        super()._close(hurry)
        error, self._requests.first_unseen_error = self._requests.first_unseen_error, None
        if error:
            raise error

    def create(
        self,
        name: str,
        rows: int,
        width: int,
        dtype: Any = "float32",
        *,
        sharding: Literal["range", "hash"] | ArrayLike = "range",
        uniform: tuple[float, float] | None = None,
        seed: int = 0,
        values: Array | None = None,
        shard: Array | None = None,
        adagrad: bool = False,
        epsilon: float = 1e-10,
        callback: Callback | None = None,
    ) -> Table:
        """Add a table. All of the store's ranks call this, in the same order.

        `sharding` may be a partition book: the number of each row's server. The table starts as
        zeros, as `uniform` between two bounds, as the whole of `values`, or as each server's own
        `shard`, by rising id. The `callback` runs on any thread of the row's server, whose traffic
        waits for it, and cannot call gradwire. If it raises, the push fails.
        """
        starts = [n for n, start in enumerate((uniform, values, shard), 1) if start is not None]
        if len(starts) > 1:
            raise invalid("a table starts in one way; pass one of uniform, values and shard")
        number = type_number(dtype)
        by_name = isinstance(sharding, str)
        with self._creating:
            _native.store_create(
                self._handle,
                name,
                rows,
                width,
                number,
                _SHARDINGS[str(sharding)] if by_name else _BY_BOOK,
                None if by_name else _as_ids(sharding),
                adagrad,
                starts[0] if starts else 0,
                *(uniform or (0.0, 0.0)),
                seed,
                shard if values is None else values,
                epsilon,
                _on_bytes(callback, number) if callback else None,
            )
        return Table(self, name)

    def __getitem__(self, name: str) -> Table:
        return Table(self, name)

    def barrier(self) -> None:
        """Return when every client has called it, and all their earlier requests have finished."""
        _native.store_barrier(self._handle)

    def finish(self, timeout: float | None = None) -> None:
        """The waiting of `close`, with a timeout after which the rank goes on serving."""
        _native.store_finish(self._handle, seconds(timeout))
