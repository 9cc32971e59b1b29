"""Raises an error when a forked process uses OpenCL or JAX after its parent has started them.

Their threads do not survive a fork, so work that is handed to them is never done, and waiting for
it would hang.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from arrayctx.core.errors import BackendUnavailableError


@dataclass
class Runtime:
    """A library that starts threads when it is first used, and cannot start them again."""

    name: str
    #: Asks the library whether anything in this process has started it, if it can tell.
    is_running: Callable[[], bool] = lambda: False
    started: bool = False
    #: Whether it was started in a process of which this one is a fork.
    lost: bool = False
    #: Whether this process is a fork of one that may have started it without arrayctx.
    suspect: bool = False

    def require(self) -> None:
        """Raise an error if the runtime's threads were left behind in a parent process."""
        if self.lost:
            raise BackendUnavailableError(
                f"{self.name} cannot run in this process, which was forked from one that had "
                "started it: its threads do not survive a fork. Start processes with "
                "multiprocessing.get_context('spawn') or 'forkserver', or fork before the first "
                f"use of {self.name}."
            )

    def use(self) -> None:
        """Call this before anything that starts the runtime."""
        self.require()
        self.started = True

    def _after_fork(self) -> None:
        self.lost, self.suspect = self.started, True

    def _before_fork(self) -> None:
        self.started = self.started or self.is_running()


def _jax_is_running() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(getattr(bridge, "_backends", None))


OPENCL, JAX = Runtime("OpenCL"), Runtime("JAX", _jax_is_running)

if hasattr(os, "register_at_fork"):
    for _each in (OPENCL, JAX):
        os.register_at_fork(before=_each._before_fork, after_in_child=_each._after_fork)
