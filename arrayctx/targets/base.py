"""What a compiler needs from the device that it compiles for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from arrayctx.dtypes import HostArray
from arrayctx.graph import Graph, Node
from arrayctx.spec import ArraySpec
from arrayctx.targets.report import ProgramPlan

#: Is told the name of each stage of a compilation, and the program as that stage left it.
Observer: TypeAlias = Callable[[str, object], None]


class Executable(ABC):
    """A graph, compiled."""

    @abstractmethod
    def __call__(self, arguments: Sequence[object]) -> Sequence[object]:
        """Start the program, and return the buffers that will hold its outputs.

        There is one argument for each input: a buffer, or a NumPy scalar if it is by value.
        """

    @abstractmethod
    def plan(self) -> ProgramPlan:
        """What a call does."""


class Target(ABC):
    """A device, and the code generator for it. A buffer holds entries in C order."""

    @abstractmethod
    def upload(self, array: HostArray) -> object:
        """A new buffer with a copy of *array*."""

    @abstractmethod
    def download(self, buffer: object, spec: ArraySpec) -> HostArray:
        """A new NumPy array with a copy of *buffer*."""

    @abstractmethod
    def wait(self, buffers: Iterable[object]) -> None:
        """Block until *buffers* are computed."""

    def can_read(self, buffer: object) -> bool:
        """Whether *buffer* will have entries, which it does not inside a user's own ``jax.jit``."""
        return True

    @abstractmethod
    def build(self, graph: Graph, inputs: Sequence[Node], observe: Observer) -> Executable:
        """Compile *graph*, whose only leaves are constants and *inputs*."""
