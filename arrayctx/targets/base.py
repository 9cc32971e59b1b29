"""The interface between the compiler and a device: a target, and the executables that it builds."""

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

#: Is called after each stage of a compilation, with the stage's name and the program at that point.
Observer: TypeAlias = Callable[[str, object], None]


@record
class BuildOptions:
    """The options for building one program. None of them changes its results."""

    #: The most bytes that its temporaries may take.
    memory_limit: int | None = None
    #: The positions of the inputs that the caller gives up, and which outputs may overwrite.
    donated: tuple[int, ...] = ()
    #: How many array entries NumPy may compute for this program before it is worth compiling.
    host_work: int = 0
    #: Where to look for the built program, and to store it.
    disk: DiskCache | None = field(default=None, compare=False)
    #: Whether every stage must run, even if its result is cached.
    afresh: bool = field(default=False, compare=False)
    #: Whether temporaries may wait in the host's memory, to keep within the limit.
    offload: bool = False


class Executable(ABC, Generic[B]):
    """A compiled graph, ready to run on its target."""

    @abstractmethod
    def __call__(self, arguments: Sequence[Argument[B]]) -> Sequence[B]:
        """Start the program, and return the buffers that will hold its outputs."""

    @abstractmethod
    def plan(self) -> ProgramPlan:
        """A description of the kernels and the memory of one call."""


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
        """Upload each of *arrays*. A device may do that with a single wait."""
        return [self.upload(each) for each in arrays]

    def peek(self, buffer: B, spec: ArraySpec) -> HostArray:
        """The entries of *buffer*, perhaps not copied. The caller must not keep or change them."""
        return self.download(buffer, spec)

    def download_part(self, buffer: B, spec: ArraySpec, part: Strided) -> HostArray:
        """A new NumPy array with some entries of *buffer*, which has been waited for."""
        return part.copied_from(self.peek(buffer, spec))

    def download_all(self, buffers: Sequence[B], specs: Sequence[ArraySpec]) -> Sequence[HostArray]:
        """Download each of *buffers*. A device may do that with a single wait."""
        return list(map(self.download, buffers, specs))

    def lend_all(self, buffers: Sequence[B], specs: Sequence[ArraySpec]) -> Sequence[HostArray]:
        """The entries of *buffers* in arrays that the caller may keep, if possible not copied."""
        return self.download_all(buffers, specs)

    @property
    def sums_by_rows(self) -> bool:
        """Whether a sum over segments is faster here than a scatter, and should replace one."""
        return False

    @property
    def splits_stencils(self) -> bool:
        """Whether a stencil's interior should get kernels of its own, to run while halos travel."""
        return False

    @property
    def can_offload(self) -> bool:
        """Whether this target supports :attr:`BuildOptions.offload`."""
        return False

    def passes(self) -> dict[str, Pass]:
        """New instances of the rewriting passes that only this target needs, by name."""
        return {}

    def duplicate(self, buffer: B, spec: ArraySpec) -> B:
        """A new buffer with the entries of *buffer*."""
        return self.upload(self.download(buffer, spec))

    def release_memory(self) -> None:
        """Free any memory that is kept for reuse."""

    def can_overwrite(self, buffer: B) -> bool:
        """Whether *buffer* may be donated. Memory that another library owns may not."""
        return True

    def can_read(self, buffer: B) -> bool:
        """Whether *buffer* has entries to download. A tracer of the user's ``jax.jit`` has none."""
        return True

    def probes(self) -> Probes | None:
        """The kernels that measure the limits of the device, if this target has any."""
        return None

    @cached_property
    def roofline(self) -> Roofline | None:
        """The limits of the device, or None if this target cannot measure them."""
        probes = self.probes()
        return None if probes is None else Roofline(probes)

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
