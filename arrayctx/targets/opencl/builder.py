"""Turns listings into OpenCL programs, and remembers them."""

from __future__ import annotations

import hashlib
import logging
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyopencl as cl

from arrayctx.caching import LRUCache
from arrayctx.targets.opencl.devices import is_pocl_cpu
from arrayctx.targets.opencl.functions import Helper, definitions
from arrayctx.targets.opencl.listing import Listing

logger = logging.getLogger("arrayctx")

_PREAMBLE = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if defined(__clang__) && __clang_major__ >= 11
#define ANY_ORDER _Pragma("clang fp reassociate(on) contract(fast)")
#else
#define ANY_ORDER
#endif
#define INLINE static inline __attribute__((always_inline))
#define gid(axis) ((long)get_group_id(axis))
#define lid(axis) ((long)get_local_id(axis))
"""


@dataclass(frozen=True)
class BuiltKernel:
    name: str
    #: The loopy translation unit.
    unit: object
    source: str
    helpers: tuple[Helper, ...]
    #: The source of the program in which it was built.
    program: str


class Builder:
    """Builds kernels for one device of one OpenCL context."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._built: LRUCache[Listing, BuiltKernel] = LRUCache(4096)
        self._programs: LRUCache[str, cl.Program] = LRUCache(4096)
        self._lock = threading.RLock()
        #: How many OpenCL programs have been built.
        self.builds = 0

    def kernels(self, listings: Sequence[Listing]) -> list[BuiltKernel]:
        """A kernel for each listing. The new ones share a program, since each build is slow."""
        with self._lock:
            found = {each: self._built.get(each) for each in listings}
            known = {each: kernel for each, kernel in found.items() if kernel is not None}
            if missing := [each for each in found if each not in known]:
                known.update(zip(missing, self._generate(missing), strict=True))
                self._built.update(known)
            return [known[each] for each in listings]

    def source(self, sources: Sequence[str], helpers: Sequence[Helper]) -> str:
        """The program that holds some kernels."""
        return "\n".join(
            [_PREAMBLE, definitions(helpers, is_pocl_cpu(self._device)), "\n\n".join(sources)]
        )

    def _generate(self, listings: Sequence[Listing]) -> list[BuiltKernel]:
        from arrayctx.targets.opencl.loopy_kernel import generate  # loopy is slow to import

        names = [
            f"{each.name}_{hashlib.sha256(repr(each).encode()).hexdigest()[:12]}"
            for each in listings
        ]
        generated = []
        for listing, name in zip(listings, names, strict=True):
            generated.append(generate(listing, name))
            if len(generated) % 10 == 0:
                logger.info("generated %d of %d kernels", len(generated), len(listings))
        source = self.source(
            [each.source for each in generated], [h for g in generated for h in g.helpers]
        )
        return [
            BuiltKernel(n, g.unit, g.source, g.helpers, source)
            for n, g in zip(names, generated, strict=True)
        ]

    def program(self, source: str) -> cl.Program:
        """*source*, built."""
        options = ["-w"]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        with self._lock:
            if source not in self._programs:
                logger.info("building an OpenCL program of %d lines", source.count("\n"))
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    self._programs[source] = cl.Program(self._context, source).build(
                        options, [self._device]
                    )
                self.builds += 1
            return self._programs[source]


@lru_cache(maxsize=8)
def builder_for(context: cl.Context, device: cl.Device) -> Builder:
    """The builder that all array contexts on *device* share."""
    return Builder(context, device)
