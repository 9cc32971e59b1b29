"""Turns listings into OpenCL programs, and caches them in memory."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from arrayctx.codegen.functions import EXACT, preamble, without_builtins
from arrayctx.codegen.listing import Listing, Variable
from arrayctx.targets.opencl.declarations import with_declarations
from arrayctx.targets.opencl.entries import MAX_OWN_ENTRIES, NO_BODY, EntryPoint, entries_for
from arrayctx.targets.opencl.precision import rounds_correctly
from arrayctx.util.caching import LRUCache
from arrayctx.util.log import log

if TYPE_CHECKING:
    from arrayctx.codegen.loopy_kernel import GeneratedKernel


#: A program ends at this many characters, and is compiled while the next is being generated.
BATCH_SIZE = 60_000

_FAST = """\
#if defined(__clang__) && __clang_major__ >= 11
#pragma clang fp contract(fast)
#endif"""


@dataclass(frozen=True)
class BuiltKernel:
    """A generated kernel, and where to find it once it is part of a program."""

    name: str
    arguments: tuple[Variable, ...]
    generated: GeneratedKernel
    #: The source of the program in which it was built, and its entry there.
    program: str = ""
    entry: EntryPoint | None = None


class Builder:
    """Builds kernels for one device of one OpenCL context."""

    def __init__(self, context: cl.Context, device: cl.Device, fast_math: bool) -> None:
        self._context, self._device, self.fast_math = context, device, fast_math
        self._built: LRUCache[Listing, BuiltKernel] = LRUCache(4096)
        self._programs: LRUCache[str, cl.Program] = LRUCache(4096)
        self._lock = threading.RLock()
        #: Whether to call the compiler's math builtins, with which a CPU's loops vectorise. Not
        #: every driver has them. The first real program that uses them finds that out, so there
        #: is no trial build to pay for.
        self._builtins = device.type & ~cl.device_type.DEFAULT == cl.device_type.CPU
        #: How many OpenCL programs have been built.
        self.builds = 0

    def kernels(self, listings: Sequence[Listing]) -> list[BuiltKernel]:
        """A kernel for each listing. The new ones share programs, since each build is slow."""
        with self._lock:
            found = {each: self._built.get(each) for each in listings}
            known = {each: kernel for each, kernel in found.items() if kernel is not None}
            if missing := [each for each in found if each not in known]:
                known.update(zip(missing, self._generate(missing), strict=True))
                self._built.update(known)
            return [known[each] for each in listings]

    def source(self, kernels: Sequence[BuiltKernel]) -> tuple[str, dict[str, EntryPoint]]:
        """The program that holds some kernels, and the entry of each."""
        distinct = {each.name: each for each in kernels}
        helpers = [helper for each in distinct.values() for helper in each.generated.helpers]
        launchers, entries = entries_for(
            {name: each.arguments for name, each in distinct.items() if not each.generated.is_entry}
        )
        for name, each in distinct.items():
            entries.setdefault(name, EntryPoint(name, list(range(len(each.arguments))), []))
        bodies = [each.generated.source for each in distinct.values()]
        head = preamble(helpers, "opencl")
        if not self._builtins:
            head = without_builtins(head)
        return "\n\n".join([_FAST if self.fast_math else EXACT, head, *bodies, launchers]), entries

    def _generate(self, listings: Sequence[Listing]) -> list[BuiltKernel]:
        from arrayctx.codegen.loopy_kernel import generate  # loopy is slow to import

        done: list[BuiltKernel] = []
        batch: list[BuiltKernel] = []
        early: list[cl.Event] = []
        for listing in listings:
            if (
                len(batch) > MAX_OWN_ENTRIES
                and sum(len(k.generated.source) for k in batch) > BATCH_SIZE
            ):
                linked = self._as_one_program(batch)
                done += linked
                early += self._start_compiling(linked)
                batch = []
                log("generated %d of %d kernels", len(done), len(listings))
            name = listing.function_name
            batch.append(BuiltKernel(name, listing.arguments, generate(listing, name)))
        for event in early:
            event.wait()
        return done + self._as_one_program(batch)

    def _as_one_program(self, kernels: Sequence[BuiltKernel]) -> list[BuiltKernel]:
        source, entries = self.source(kernels)
        return [replace(each, program=source, entry=entries[each.name]) for each in kernels]

    def _start_compiling(self, kernels: Sequence[BuiltKernel]) -> list[cl.Event]:
        """Have PoCL compile *kernels* on another core, while this thread generates more.

        PoCL makes machine code at the first launch, so this launches each shared entry with no
        body.
        """
        queue, events = cl.CommandQueue(self._context, self._device), []
        shared = {k.entry.name: (k, k.entry) for k in kernels if k.entry and k.entry.fixed}
        for name, (built, entry) in shared.items():
            kernel = cl.Kernel(self.program(built.program), name)
            values = [None if each.is_pointer else each.dtype.type(0) for each in built.arguments]
            for position, value in [*entry.fixed[1:], *zip(entry.positions, values, strict=True)]:
                kernel.set_arg(position, value)
            kernel.set_arg(0, np.int64(NO_BODY))
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,)))
        queue.flush()
        return events

    def program(self, source: str) -> cl.Program:
        """The program for *source*, which is built only once."""
        with self._lock:
            if source not in self._programs:
                log("building an OpenCL program of %d lines", source.count("\n"))
                self._programs[source] = self._build_probing(source)
                self.builds += 1
            return self._programs[source]

    def _build_probing(self, source: str) -> cl.Program:
        """Build *source*. If the driver refuses its builtins, do without them from now on."""
        portable = without_builtins(source)
        if self._builtins and portable != source:
            try:
                return self._build(source)
            except cl.Error as error:
                log("building again without the compiler's builtins: %s", error)
            program = self._build(portable)  # If this fails too, the builtins were not at fault.
            self._builtins = False
            return program
        return self._build(portable)

    def _build(self, source: str) -> cl.Program:
        source, options = with_declarations(source, self._device)
        options.append("-w")
        if rounds_correctly(self._device):
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program: cl.Program = cl.Program(self._context, source).build(options, [self._device])
        return program


@lru_cache(maxsize=8)
def builder_for(context: cl.Context, device: cl.Device, fast_math: bool) -> Builder:
    """The builder that all array contexts on *device* share."""
    return Builder(context, device, fast_math)
