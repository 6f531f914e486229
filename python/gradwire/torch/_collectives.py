"""torch.distributed's collectives on a communicator.

Each method checks its arguments at once, and returns a plan that can run later on any thread.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from gradwire._arguments import invalid
from gradwire.communicator import Communicator
from gradwire.torch._exchange import Exchanges
from gradwire.torch._reduction import Reduction
from gradwire.torch._staging import Staging, overwrite

Tensors = Sequence[Tensor]
Op = ReduceOp | ReduceOp.RedOpType


class Plan(NamedTuple):
    staging: Staging
    run: Callable[[float], object]
    """Takes the timeout. The library's own collectives have the communicator's instead."""


def _check_holds(tensor: Tensor, count: int, like: Tensor, what: str) -> None:
    if tensor.numel() != count or tensor.dtype != like.dtype:
        raise invalid(
            f"{what} has {tensor.numel()} elements of {tensor.dtype}; pass {count} of {like.dtype}"
        )


class Collectives:
    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        self._exchanges = Exchanges(comm)

    # ---- The library's own ----

    def barrier(self) -> Plan:
        return Plan(Staging(), lambda _: self._comm.barrier())

    def broadcast(self, tensor: Tensor, root: int) -> Plan:
        self._check_root(root)
        staging = Staging(outputs=[tensor])
        stage = staging.read if root == self._comm.rank else staging.write
        return Plan(staging, lambda _: self._comm.broadcast(stage(tensor), root))

    def allreduce(self, tensors: Tensors, op: Op) -> Plan:
        staging, reduction = Staging(outputs=tensors), Reduction(op, tensors)

        def run(_: float) -> None:
            for tensor in tensors:
                reduction.allreduce(self._comm, staging.update(tensor))

        return Plan(staging, run)

    def reduce(self, tensor: Tensor, root: int, op: Op) -> Plan:
        self._check_root(root)
        if root == self._comm.rank:
            return self.allreduce([tensor], op)
        staging, reduction = Staging(outputs=[tensor]), Reduction(op, [tensor])
        return Plan(
            staging,
            lambda _: reduction.allreduce(self._comm, staging.read(tensor).detach().clone()),
        )

    def allgather(self, wholes: Tensors, parts: Tensors) -> Plan:
        staging = Staging(parts, wholes)
        pairs = self._paired(wholes, parts, "the output")

        def run(_: float) -> None:
            for whole, part in pairs:
                self._comm.allgather(staging.read(part), staging.write(whole))

        return Plan(staging, run)

    def allgather_lists(self, lists: Sequence[Tensors], parts: Tensors) -> Plan:
        staging = Staging(parts, itertools.chain(*lists))
        pairs = list(zip(lists, parts, strict=True))
        for outputs, part in pairs:
            own = self._by_rank(outputs)[self._comm.rank]
            _check_holds(own, part.numel(), part, "this rank's output")

        def run(timeout: float) -> None:
            for outputs, part in pairs:
                hosts = [staging.write(output) for output in outputs]
                self._allgather_list(hosts, staging.read(part), timeout)

        return Plan(staging, run)

    def _allgather_list(self, outputs: Tensors, part: Tensor, timeout: float) -> None:
        if any(output.nbytes != part.nbytes for output in outputs):
            receives = self._by_rank(outputs)
            self._exchanges.run(dict.fromkeys(receives, part), receives, timeout)
            return
        rows = self._comm.allgather(part, part.new_empty(len(outputs), part.numel()))
        for output, row in zip(outputs, rows, strict=True):
            overwrite(output, row.view(output.shape))

    def reduce_scatter(self, parts: Tensors, wholes: Tensors, op: Op) -> Plan:
        staging, reduction = Staging(wholes, parts), Reduction(op, parts)
        pairs = self._paired(wholes, parts, "the input")

        def run(_: float) -> None:
            for whole, part in pairs:
                reduction.reduce_scatter(self._comm, staging.read(whole), staging.write(part))

        return Plan(staging, run)

    def reduce_scatter_list(self, part: Tensor, terms: Tensors, op: Op) -> Plan:
        staging, reduction = Staging(terms, [part]), Reduction(op, [part])
        _check_holds(part, self._by_rank(terms)[self._comm.rank].numel(), terms[0], "the output")
        counts = [term.numel() for term in terms]

        def run(_: float) -> None:
            whole = torch.cat([staging.read(term).detach().view(-1) for term in terms])
            if len(set(counts)) == 1:
                reduction.reduce_scatter(self._comm, whole, staging.write(part))
            else:
                reduction.allreduce(self._comm, whole)
                own = whole.split(counts)[self._comm.rank]  # type: ignore[no-untyped-call]
                overwrite(staging.write(part), own.view(part.shape))

        return Plan(staging, run)

    # ---- Those made of messages ----

    def gather(self, outputs: Tensors, part: Tensor, root: int) -> Plan:
        self._check_root(root)
        receives = self._by_rank(outputs) if root == self._comm.rank else {}
        return self._exchange({root: part}, receives)

    def gather_single(self, whole: Tensor, part: Tensor, root: int) -> Plan:
        if root != self._comm.rank:
            return self.gather([], part, root)
        staging = Staging([part], [whole])
        self._paired([whole], [part], "the output")

        def run(timeout: float) -> None:
            receives = self._cut(staging.write(whole), [part.numel()] * self._comm.size)
            self._exchanges.run({root: staging.read(part)}, receives, timeout)

        return Plan(staging, run)

    def scatter(self, part: Tensor, inputs: Tensors, root: int) -> Plan:
        self._check_root(root)
        sends = self._by_rank(inputs) if root == self._comm.rank else {}
        return self._exchange(sends, {root: part})

    def all_to_all(self, outputs: Tensors, inputs: Tensors) -> Plan:
        return self._exchange(self._by_rank(inputs), self._by_rank(outputs))

    def all_to_all_single(
        self, output: Tensor, source: Tensor, output_rows: list[int], source_rows: list[int]
    ) -> Plan:
        staging = Staging([source], [output])
        output_counts = self._counts(output, output_rows)
        source_counts = self._counts(source, source_rows)

        def run(timeout: float) -> None:
            sends = self._cut(staging.read(source), source_counts)
            self._exchanges.run(sends, self._cut(staging.write(output), output_counts), timeout)

        return Plan(staging, run)

    def roll_call(self) -> Plan:
        """A barrier in which rank 0 hears from each rank, and so can name those that are late."""
        nothing = torch.empty(0, device="cpu")
        is_first = self._comm.rank == 0
        others = dict.fromkeys(range(1, self._comm.size) if is_first else [0], nothing)

        def run(timeout: float) -> None:
            sends, receives = ({}, others) if is_first else (others, {})
            self._exchanges.run(sends, receives, timeout)
            self._exchanges.run(receives, sends, timeout)

        return Plan(Staging(), run)

    def _exchange(self, sends: Mapping[int, Tensor], receives: Mapping[int, Tensor]) -> Plan:
        staging = Staging(sends.values(), receives.values())

        def run(timeout: float) -> None:
            self._exchanges.run(
                {peer: staging.read(tensor) for peer, tensor in sends.items()},
                {peer: staging.write(tensor) for peer, tensor in receives.items()},
                timeout,
            )

        return Plan(staging, run)

    # ---- Arguments ----

    def _check_root(self, root: int) -> None:
        if not 0 <= root < self._comm.size:
            raise invalid(f"the group has no rank {root}; pass 0 to {self._comm.size - 1}")

    def _by_rank(self, tensors: Tensors) -> dict[int, Tensor]:
        if len(tensors) != self._comm.size:
            raise invalid(
                f"the list has {len(tensors)} tensors; pass one for each of {self._comm.size} ranks"
            )
        return dict(enumerate(tensors))

    def _paired(self, wholes: Tensors, parts: Tensors, what: str) -> list[tuple[Tensor, Tensor]]:
        pairs = list(zip(wholes, parts, strict=True))
        for whole, part in pairs:
            _check_holds(whole, self._comm.size * part.numel(), part, what)
        return pairs

    def _counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        """The elements for each rank, from its rows. No rows mean equal shares."""
        size, length = self._comm.size, tensor.shape[0] if tensor.dim() else 1
        rows = rows or [length // size] * size
        if len(rows) != size or sum(rows) != length or min(rows) < 0:
            raise invalid(
                f"a tensor of {length} rows cannot be split into {rows}; pass split sizes for "
                f"{size} ranks that add up to its rows"
            )
        return [count * math.prod(tensor.shape[1:]) for count in rows]

    @staticmethod
    def _cut(host: Tensor, counts: list[int]) -> dict[int, Tensor]:
        return dict(enumerate(torch.split(host.detach().view(-1), counts)))
