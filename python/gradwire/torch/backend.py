"""The torch.distributed backend "gradwire"."""

import contextlib
import errno
import threading
import warnings
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Protocol, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from gradwire._arguments import ANY_PEER, Setting, invalid, spelled
from gradwire.communicator import Communicator
from gradwire.errors import ClosedError, Error, WaitTimeoutError, error_for
from gradwire.library import setting
from gradwire.torch._collectives import Collectives, Plan
from gradwire.torch._meeting import meet, with_files_apart
from gradwire.torch._staging import Staging
from gradwire.torch._work import FinishedWork, MessageWork, QueuedWork, seconds_if_set
from gradwire.torch._worker import Worker

NAME = "gradwire"

_Item = TypeVar("_Item")


class _Options(Protocol):
    timeout: timedelta
    asyncOp: bool


def _only(items: list[_Item]) -> _Item:
    if len(items) != 1:
        raise invalid(
            f"this call takes one tensor on each rank, not {len(items)}; call it for each"
        )
    return items[0]


def _checked_tag(tag: int) -> int:
    if tag < 0:
        raise invalid(f"{tag} is no tag; pass 0 or more")
    return tag


class GradwireBackend(c10d.Backend):
    """One process group. PyTorch calls the methods by these names."""

    def __init__(
        self, group: c10d._DistributedBackendOptions, settings: Mapping[str, Setting]
    ) -> None:
        try:
            super().__init__(group.group_rank, group.group_size)
        except TypeError as error:
            raise RuntimeError(
                f"PyTorch {torch.__version__} takes no backends that are written in Python; "
                "upgrade it, or use compress_gradients on another backend"
            ) from error
        timeout = group.timeout.total_seconds()
        self.settings = dict(settings)
        self.communicator = _communicator_for(group, settings, timeout)
        self._collectives = Collectives(self.communicator)
        self._worker = Worker()
        self._timeout = self._opened_timeout = timeout
        self._collectives_called = 0
        self._is_out_of_step = False

    def getBackendName(self) -> str:
        return NAME

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options(NAME, timedelta(seconds=self._timeout))

    # TORCH_DISTRIBUTED_DEBUG=DETAIL compares this between the ranks.
    def _get_sequence_number_for_group(self) -> int:
        return self._collectives_called

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()
        self._warn_if_too_long(self._timeout)

    def shutdown(self) -> None:
        try:
            self._worker.stop()
        finally:
            self.communicator.close()

    def abort(self) -> None:
        self.communicator.abort()
        self._worker.stop()

    def duplicate_communicator(self) -> Communicator:
        """A collective: one of the same ranks, whose collectives have an order of their own."""
        duplicate = self._worker.run_inline(lambda: self.communicator.split(0))
        assert duplicate is not None
        return duplicate

    # ---- Messages ----

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> c10d.Work:
        tensor, staging = _only(tensors), Staging(tensors)
        request = self.communicator.isend(staging.read(tensor), peer, _checked_tag(tag))
        return MessageWork(staging, request, tensor.nbytes, self._timeout)

    def recv(self, tensors: list[Tensor], peer: int, tag: int) -> c10d.Work:
        tensor, staging = _only(tensors), Staging(outputs=tensors)
        request = self.communicator.irecv(staging.write(tensor), peer, _checked_tag(tag))
        return MessageWork(staging, request, tensor.nbytes, self._timeout)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> c10d.Work:
        return self.recv(tensors, ANY_PEER, tag)

    # ---- Collectives ----

    def barrier(self, opts: c10d.BarrierOptions) -> c10d.Work:
        return self._start(self._collectives.barrier(), opts)

    def monitored_barrier(self, opts: c10d.BarrierOptions, wait_all_ranks: bool) -> None:
        plan = self._collectives.roll_call()
        self._worker.run_inline(lambda: plan.run(seconds_if_set(opts.timeout) or self._timeout))

    def broadcast(self, tensors: list[Tensor], opts: c10d.BroadcastOptions) -> c10d.Work:
        return self._start(self._collectives.broadcast(_only(tensors), opts.rootRank), opts)

    def allreduce(self, tensors: list[Tensor], opts: c10d.AllreduceOptions) -> c10d.Work:
        return self.allreduce_coalesced([_only(tensors)], opts)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: list[Tensor], opts: c10d.AllreduceOptions) -> c10d.Work:
        return self._start(self._collectives.allreduce(tensors, opts.reduceOp), opts)

    def reduce(self, tensors: list[Tensor], opts: c10d.ReduceOptions) -> c10d.Work:
        plan = self._collectives.reduce(_only(tensors), opts.rootRank, opts.reduceOp)
        return self._start(plan, opts)

    def allgather(
        self, lists: list[list[Tensor]], parts: list[Tensor], opts: c10d.AllgatherOptions
    ) -> c10d.Work:
        return self._start(self._collectives.allgather_lists([_only(lists)], [_only(parts)]), opts)

    def allgather_coalesced(
        self, by_rank: list[list[Tensor]], parts: list[Tensor], opts: c10d.AllgatherOptions
    ) -> c10d.Work:
        by_part = list(zip(*by_rank, strict=True))
        return self._start(self._collectives.allgather_lists(by_part, parts), opts)

    def all_gather_single(
        self, whole: Tensor, part: Tensor, opts: c10d.AllgatherOptions
    ) -> c10d.Work:
        return self.all_gather_single_coalesced([whole], [part], opts)

    def all_gather_single_coalesced(
        self, wholes: list[Tensor], parts: list[Tensor], opts: c10d.AllgatherOptions
    ) -> c10d.Work:
        return self._start(self._collectives.allgather(wholes, parts), opts)

    def reduce_scatter(
        self, parts: list[Tensor], lists: list[list[Tensor]], opts: c10d.ReduceScatterOptions
    ) -> c10d.Work:
        plan = self._collectives.reduce_scatter_list(_only(parts), _only(lists), opts.reduceOp)
        return self._start(plan, opts)

    def reduce_scatter_single(
        self, part: Tensor, whole: Tensor, opts: c10d.ReduceScatterOptions
    ) -> c10d.Work:
        return self.reduce_scatter_single_coalesced([part], [whole], opts)

    def reduce_scatter_single_coalesced(
        self, parts: list[Tensor], wholes: list[Tensor], opts: c10d.ReduceScatterOptions
    ) -> c10d.Work:
        return self._start(self._collectives.reduce_scatter(parts, wholes, opts.reduceOp), opts)

    def gather(
        self, lists: list[list[Tensor]], parts: list[Tensor], opts: c10d.GatherOptions
    ) -> c10d.Work:
        outputs = _only(lists) if lists else []
        return self._start(self._collectives.gather(outputs, _only(parts), opts.rootRank), opts)

    def gather_single(self, whole: Tensor, part: Tensor, opts: c10d.GatherOptions) -> c10d.Work:
        return self._start(self._collectives.gather_single(whole, part, opts.rootRank), opts)

    def scatter(
        self, parts: list[Tensor], lists: list[list[Tensor]], opts: c10d.ScatterOptions
    ) -> c10d.Work:
        inputs = _only(lists) if lists else []
        return self._start(self._collectives.scatter(_only(parts), inputs, opts.rootRank), opts)

    def alltoall(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: c10d.AllToAllOptions
    ) -> c10d.Work:
        return self._start(self._collectives.all_to_all(outputs, inputs), opts)

    def all_to_all_single(
        self,
        output: Tensor,
        source: Tensor,
        output_rows: list[int],
        source_rows: list[int],
        opts: c10d.AllToAllOptions,
    ) -> c10d.Work:
        plan = self._collectives.all_to_all_single(output, source, output_rows, source_rows)
        return self._start(plan, opts)

    # ---- Running them ----

    def _start(self, plan: Plan, opts: _Options) -> c10d.Work:
        timeout = seconds_if_set(opts.timeout) or self._timeout
        if timeout != self._timeout:
            self._warn_if_too_long(timeout)
        self._collectives_called += 1

        def operation() -> list[Tensor]:
            if self._is_out_of_step:
                self.communicator.abort()
                raise error_for(
                    errno.ECONNRESET,
                    "an earlier collective of this group failed or was interrupted, so the next "
                    "would meet another call on the other ranks; destroy the group",
                )
            with self._in_step():
                if timeout < self._opened_timeout:
                    self._run_within(plan, timeout)
                else:
                    plan.run(timeout)
            plan.staging.deliver()
            return plan.staging.outputs

        if opts.asyncOp:
            task = self._worker.submit(operation, plan.staging.gpus)
            return QueuedWork(plan.staging, self._worker, task)
        with self._in_step():
            self._worker.run_inline(operation)
        return FinishedWork(plan.staging)

    @contextlib.contextmanager
    def _in_step(self) -> Iterator[None]:
        """The library cannot know of a collective that was given up unbegun, or sends messages."""
        try:
            yield
        except BaseException as error:
            self._is_out_of_step |= isinstance(error, WaitTimeoutError) or not isinstance(
                error, Error
            )
            raise

    def _run_within(self, plan: Plan, timeout: float) -> None:
        """The library's collectives have one timeout, and only closing ends them sooner."""
        timer = threading.Timer(timeout, self.communicator.abort)
        was_closed = self.communicator.closed
        timer.start()
        try:
            plan.run(self._opened_timeout)
        except ClosedError as error:
            if was_closed:
                raise
            raise error_for(
                errno.ETIMEDOUT,
                f"the collective did not finish within {timeout:g} s, and the group is closed; "
                "make the same calls on every rank, or allow a longer timeout",
            ) from error
        finally:
            timer.cancel()

    def _warn_if_too_long(self, timeout: float) -> None:
        if timeout > self._opened_timeout:
            warnings.warn(
                f"collectives wait for at most the {self._opened_timeout:g} s that the group was "
                "made with; pass the longer timeout to init_process_group or new_group",
                stacklevel=2,
            )


def _job_to_share(settings: Mapping[str, Setting]) -> Communicator | None:
    """The default group's communicator, if it is ours and has these settings."""
    default = _backend_of(_group_or_world(None)) if dist.is_initialized() else None
    if default is None:
        return None
    given = spelled(default.settings)
    for name, value in spelled(settings).items():
        if name != "GW_OP_TIMEOUT" and value != given.get(name, setting(name)[0]):
            return None
    return default.communicator


def _communicator_for(
    group: c10d._DistributedBackendOptions, settings: Mapping[str, Setting], timeout: float
) -> Communicator:
    if job := _job_to_share(settings):
        return job.create_group(group.global_ranks_in_group, f"torch {group.group_id}", timeout)
    own = with_files_apart(settings, group.group_id) if dist.is_initialized() else settings
    place = group.store, group.group_rank, group.group_size
    return meet(*place, timeout, {**own, "op_timeout": timeout})


def _create(group: c10d._DistributedBackendOptions, settings: object) -> GradwireBackend:
    if not (settings is None or isinstance(settings, Mapping)):
        raise TypeError("gradwire's pg_options are its settings; pass a dict, as {'driver': 'tcp'}")
    return GradwireBackend(group, settings or {})


def register() -> None:
    """Make the backend known. Importing `gradwire.torch` does it, and so does the entry point."""
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])


def _group_or_world(group: dist.ProcessGroup | None) -> dist.ProcessGroup:
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise invalid("this rank is in no such group; call init_process_group, or pass another")
    return group


def _backend_of(group: dist.ProcessGroup) -> GradwireBackend | None:
    for device in group._device_types:
        backend = group._get_backend(device)
        # TORCH_DISTRIBUTED_DEBUG=DETAIL puts a checker around each backend.
        backend = getattr(backend, "wrapped_pg", backend)
        if isinstance(backend, GradwireBackend):
            return backend
    return None


def communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """The communicator behind a group of this backend. It closes with the group.

    Its collectives and the group's are one sequence: wait for async work before calling any.
    """
    backend = _backend_of(_group_or_world(group))
    if backend is None:
        raise invalid(f"the group's backend is not {NAME}; use open_communicator, which takes any")
    return backend.communicator


def open_communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """A collective: a new communicator of the ranks of a group of any backend."""
    group = _group_or_world(group)
    if backend := _backend_of(group):
        return backend.duplicate_communicator()
    store = group.get_group_store()
    timeout = store.timeout.total_seconds()  # type: ignore[attr-defined]
    if job := _job_to_share({}):
        ranks = dist.get_process_group_ranks(group)
        return job.create_group(ranks, f"beside torch {group.group_name}", timeout)
    settings = {} if group is dist.group.WORLD else with_files_apart({}, group.group_name)
    return meet(store, group.rank(), group.size(), timeout, {**settings, "op_timeout": timeout})
