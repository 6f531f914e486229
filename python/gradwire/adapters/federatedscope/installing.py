"""Puts the manager into FederatedScope, which has no hook for one."""

import functools
import importlib
import inspect
from typing import Any

from gradwire._arguments import Setting
from gradwire.adapters.federatedscope.manager import CommManager


def install(**settings: Setting) -> None:
    """Make the servers and clients that are made from now on use gradwire where they would gRPC.

    The settings are those of `gradwire.open`. Standalone mode stays as it is.
    """
    for role in ("server", "client"):
        module = importlib.import_module(f"federatedscope.core.workers.{role}")
        keywords: dict[str, Any] = {**settings, "role": role}
        vars(module)["gRPCCommManager"] = functools.partial(CommManager, **keywords)
        _introduce_to_manager(getattr(module, role.capitalize()))


def _introduce_to_manager(worker_class: Any) -> None:
    """A worker gives its gRPC manager neither its monitor nor its whole configuration."""
    construct = inspect.unwrap(worker_class.__init__, stop=lambda f: not hasattr(f, "_gradwire"))

    @functools.wraps(construct)
    def construct_and_introduce(worker: Any, *arguments: Any, **keywords: Any) -> None:
        construct(worker, *arguments, **keywords)
        manager = getattr(worker, "comm_manager", None)
        if isinstance(manager, CommManager):
            manager.monitor = worker._monitor
            manager.keep_going = worker._cfg.asyn.use

    vars(construct_and_introduce)["_gradwire"] = True
    worker_class.__init__ = construct_and_introduce
