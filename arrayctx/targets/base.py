"""What a compiler needs from the device that it compiles for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node
from arrayctx.rewrite import Pass
from arrayctx.targets.report import ProgramPlan
from arrayctx.targets.roofline import Probes, Roofline
from arrayctx.targets.strided import Strided
from arrayctx.util.diskcache import DiskCache
from arrayctx.util.records import record

#: A target's buffer, which holds the entries of an array in C order.
B = TypeVar("B")
#: What is passed for an input: a buffer, or a NumPy scalar if the input is by value.
Argument: TypeAlias = B | np.generic

#: Is told the name of each stage of a compilation, and the program as that stage left it.
Observer: TypeAlias = Callable[[str, object], None]


@record
class BuildOptions:
    """What is asked of one program, beyond its results."""

    #: The most bytes that its temporaries may take.
    memory_limit: int | None = None
    #: The positions of the inputs that the caller gives up, and which outputs may overwrite.
    donated: tuple[int, ...] = ()
    #: How many entries NumPy may compute in its stead, before it is compiled.
    host_work: int = 0
    disk: DiskCache | None = field(default=None, compare=False)
    #: Whether every stage must run, even if its result is cached.
    afresh: bool = field(default=False, compare=False)
    #: Whether temporaries may wait in the host's memory, to keep within the limit.
    offload: bool = False


class Executable(ABC, Generic[B]):
    """A graph, compiled."""

    @abstractmethod
    def __call__(self, arguments: Sequence[Argument[B]]) -> Sequence[B]:
        """Start the program, and return the buffers that will hold its outputs."""

    @abstractmethod
    def plan(self) -> ProgramPlan:
        """What a call does."""


class Target(ABC, Generic[B]):
    """A device, and the code generator for it."""

    @abstractmethod
    def upload(self, array: HostArray) -> B:
        """A new buffer with a copy of *array*."""

    @abstractmethod
    def download(self, buffer: B, spec: ArraySpec) -> HostArray:
        """A new NumPy array with a copy of *buffer*."""

    @abstractmethod
    def wait(self, buffers: Iterable[B]) -> None:
        """Block until *buffers* are computed."""

    def upload_all(self, arrays: Sequence[HostArray]) -> Sequence[B]:
        """Like :meth:`upload` for each array, which a device may do with a single wait."""
        return [self.upload(each) for each in arrays]

    def peek(self, buffer: B, spec: ArraySpec) -> HostArray:
        """The entries of *buffer*, to be read at once. On the host they need not be copied."""
        return self.download(buffer, spec)

    def download_part(self, buffer: B, spec: ArraySpec, part: Strided) -> HostArray:
        """A new NumPy array with some entries of *buffer*, which has been waited for."""
        return part.copied_from(self.peek(buffer, spec))

    def download_all(self, buffers: Sequence[B], specs: Sequence[ArraySpec]) -> Sequence[HostArray]:
        """Like :meth:`download` for each buffer, which a device may do with a single wait."""
        return list(map(self.download, buffers, specs))

    def lend_all(self, buffers: Sequence[B], specs: Sequence[ArraySpec]) -> Sequence[HostArray]:
        """The entries of *buffers*, to be read for any length of time, if possible in place."""
        return self.download_all(buffers, specs)

    @property
    def sums_by_rows(self) -> bool:
        """Whether it takes less time for a sum over segments than for a scatter."""
        return False

    @property
    def splits_stencils(self) -> bool:
        """Whether a stencil's interior should get kernels of its own, to run while halos travel."""
        return False

    @property
    def can_offload(self) -> bool:
        """Whether it heeds :attr:`BuildOptions.offload`."""
        return False

    def passes(self) -> dict[str, Pass]:
        """New passes that suit a graph to this target."""
        return {}

    def duplicate(self, buffer: B, spec: ArraySpec) -> B:
        """A new buffer with the entries of *buffer*."""
        return self.upload(self.download(buffer, spec))

    def release_memory(self) -> None:
        """Give back the memory that is kept for reuse, if any is."""

    def can_overwrite(self, buffer: B) -> bool:
        """Whether *buffer* may be donated, which another library's memory may not."""
        return True

    def can_read(self, buffer: B) -> bool:
        """Whether *buffer* will have entries, which it does not inside a user's own ``jax.jit``."""
        return True

    def probes(self) -> Probes:
        """What measures the limits of the device."""
        raise NotImplementedError(f"a {type(self).__name__} cannot measure its device")

    @cached_property
    def roofline(self) -> Roofline:
        """The limits of the device, each of which is measured once."""
        return Roofline(self.probes())

    @abstractmethod
    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[B]:
        """Compile *graph*, whose only leaves are constants and *inputs*."""


#: For code that only passes a target's own buffers back to it.
AnyTarget: TypeAlias = Target[Any]


def read_argument(target: Target[B], node: Node, argument: Argument[B]) -> HostArray:
    """The value on the host of what is passed for the input *node*."""
    by_value = isinstance(node.op, Input) and node.op.by_value
    return np.asarray(argument) if by_value else target.peek(cast(B, argument), node.spec)
