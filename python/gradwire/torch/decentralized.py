"""Training in which each rank averages its parameters with its neighbours'."""

import contextlib
import errno
from collections.abc import Callable
from types import TracebackType
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor, nn

import gradwire
from gradwire._arguments import invalid
from gradwire.communicator import Communicator
from gradwire.errors import NotFiniteError, NotFoundError, error_for
from gradwire.gossip import Method, Tensors
from gradwire.torch._flat import FlatParameters
from gradwire.torch._mean import mean_of
from gradwire.torch._staging import Staging, overwrite
from gradwire.torch._team import Team
from gradwire.torch.backend import open_communicator

_GOSSIP_KEY = "gossip"
_STEPS_KEY = "steps"


class Decentralized(nn.Module):
    """Wraps a module, whose trainable parameters `step` averages with the neighbours' in a graph.

    Making it is a collective, after which all ranks have rank 0's parameters and buffers. On a rank
    that was restarted it waits for the others' next `mean_state_dict`, and goes on from that.

    Without `comm` it opens a communicator: of the default process group if there is one, or else
    of the launcher's job. docs/gossip.md explains the graph, the codec and the options after them.
    """

    def __init__(
        self,
        module: nn.Module,
        comm: Communicator | None = None,
        *,
        overlap: bool = True,
        local_steps: int = 1,
        graph: str = "ring",
        codec: str = "none",
        method: Method = "auto",
        choco_step: float | None = None,
        seed: int = 0,
        deadline: float | None = None,
    ) -> None:
        super().__init__()
        if local_steps < 1:
            raise invalid(f"{local_steps} is no number of local steps; pass 1 or more")
        self.module = module
        self.overlap = overlap
        self.local_steps = local_steps
        self.steps = 0
        """The calls of `step` so far. A restarted rank takes over the others' count."""
        with contextlib.ExitStack() as opened:
            if comm is None:
                comm = open_communicator() if dist.is_initialized() else gradwire.open()
                opened.enter_context(comm)
            self.communicator = comm
            self.has_rejoined = self._lacks_model = comm.member(comm.rank).incarnation > 0
            self._flat = FlatParameters(module, comm)
            self.gossip = comm.gossip(
                [torch.empty(x.shape, dtype=x.dtype, device="cpu") for x in self._flat.buffers],
                graph,
                codec,
                method=method,
                step=choco_step,
                seed=seed,
                deadline=deadline,
                name=f"module of layout {self._flat.layout_digest:08x}",
            )
            opened.enter_context(self.gossip)
            self._team = Team(comm, self.has_rejoined)
            opened.callback(self._team.close)
            if self.has_rejoined:
                self._catch_up()
            else:
                self._copy_first_rank()
            self._opened = opened.pop_all()
        self.register_load_state_dict_pre_hook(Decentralized._before_loading)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_post_hook(Decentralized._after_loading)  # type: ignore[no-untyped-call]

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self.module(*arguments, **keywords)

    # ---- Rounds ----

    def step(self) -> None:
        """Call it after each step of the optimizer, also one that a GradScaler has skipped.

        Every `local_steps` calls it runs a round. With `overlap` it only starts that, and applies
        the one before, so parameters never change between a forward and a backward pass.
        """
        self.steps += 1
        if self.steps % self.local_steps != 0:
            return
        try:
            self.finish_round()
        except NotFiniteError:
            self._start_round()  # A caller that goes on must not fall a round behind.
            raise
        self._start_round()

    def finish_round(self) -> None:
        """Wait for the round in flight, if there is one, and apply it."""
        self._flat.gather_strays()
        try:
            self.gossip.ready()
        except NotFoundError:
            return
        self._change_parameters(self.gossip.finish)

    def _start_round(self) -> None:
        if self.overlap:
            staging = Staging(self._flat.buffers)
            self.gossip.start([staging.read(buffer) for buffer in self._flat.buffers])
        else:
            self._change_parameters(self.gossip.average)

    def _change_parameters(self, call: Callable[[Tensors], None]) -> None:
        staging = Staging(outputs=self._flat.buffers)
        try:
            call([staging.update(buffer) for buffer in self._flat.buffers])
        finally:
            staging.deliver()  # A round that met a NaN has still mixed the other shards.

    # ---- All ranks together ----

    def mean_state_dict(self) -> dict[str, Any]:
        """A collective of the live ranks: their mean model, as a state of the inner module.

        Floating-point buffers are averaged too. The tensors are on the CPU, and the same on all
        ranks. It finishes the round in flight, and changes the module in no other way.
        """
        try:
            self.finish_round()
        except NotFiniteError:
            self._meet()  # Ranks that are no neighbours of the NaN wait there.
            raise
        return self._meet()[0]

    @property
    def ranks(self) -> list[int]:
        """Those that took part in the last `mean_state_dict`; at first, all."""
        return self._team.ranks

    def _meet(self) -> tuple[dict[str, Any], int, int]:
        """The mean model, and the greatest counts of steps and rounds."""

        def work(team: Communicator) -> tuple[dict[str, Any], int, int]:
            own = torch.tensor([not self._lacks_model, self.steps, self.gossip.round], device="cpu")
            has_model, steps, rounds = team.allgather(own, own.new_empty(team.size, 3)).T.tolist()
            if not any(has_model):
                raise error_for(errno.ESRCH, "no rank that had the model is left; start again")
            givers = [rank for rank in range(team.size) if has_model[rank]]
            return mean_of(self.module, team, givers), max(steps), max(rounds)

        return self._team.meet(work)

    def _catch_up(self) -> None:
        state, self.steps, rounds = self._meet()
        self.module.load_state_dict(state)
        self.gossip.skip_to(rounds)
        self._lacks_model = False

    def _copy_first_rank(self) -> None:
        frozen = [x for x in self.module.parameters() if not x.requires_grad]
        for tensor in (*self._flat.buffers, *frozen, *self.module.buffers()):
            staging = Staging([tensor])
            # A buffer may be expanded, and so cannot be written, but then it rarely differs.
            own = staging.read(tensor)
            first = self.communicator.broadcast(own.detach().clone())
            if not torch.equal(first, own):
                overwrite(tensor, first)

    # ---- Saving and loading ----

    def state_dict(  # type: ignore[override]
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
        gossip: bool = False,
    ) -> dict[str, Any]:
        """This rank's model, as copies. As with DDP, the keys start with "module.".

        With `gossip` it finishes the round in flight and adds the state of the averaging. Every
        rank must then save its own after the same step, and loading them is a collective.
        """
        if gossip:
            self.finish_round()
        state: dict[str, Any] = super().state_dict(
            destination=destination,  # type: ignore[arg-type]
            prefix=prefix,
            keep_vars=True,
        )
        copies: dict[Tensor, Tensor] = {}
        for key, value in state.items():
            if key.startswith(prefix) and isinstance(value, Tensor) and not keep_vars:
                if value not in copies:
                    copies[value] = value.detach().clone()
                state[key] = copies[value]
        if gossip:
            saved = bytearray(self.gossip.save())
            state[prefix + _GOSSIP_KEY] = torch.frombuffer(saved, dtype=torch.uint8)
            state[prefix + _STEPS_KEY] = torch.tensor(self.steps)
        return state

    def _before_loading(self, state: dict[str, Any], prefix: str, *_: object) -> None:
        # Or its changes would be added to the loaded parameters. Loading is the way out of a NaN.
        with contextlib.suppress(NotFiniteError):
            self.finish_round()
        if prefix + _GOSSIP_KEY in state:
            self.gossip.restore(state.pop(prefix + _GOSSIP_KEY).cpu())
            self.steps = int(state.pop(prefix + _STEPS_KEY))

    def _after_loading(self, _: object) -> None:
        self._flat.gather_strays()  # With assign=True they are the caller's tensors.

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "Decentralized cannot be copied or pickled; take its module or state_dict()"
        )

    # ---- Closing ----

    def close(self) -> None:
        """Finish the round in flight and leave the graph. The module stays usable."""
        with self._opened:
            if not self.gossip.closed:
                self.finish_round()

    def __enter__(self) -> "Decentralized":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._opened.__exit__(kind, error, traceback)
