"""What this process may use of the processor: its instructions, and how many of its cores."""

from __future__ import annotations

import math
import os
from functools import cache
from typing import NamedTuple

import numpy as np

from arrayctx.util.environment import count_from_environment

#: The most threads that ``pool.c`` has room for.
MAX_THREADS = 1024
USUAL_CACHE_BYTES = 1 << 20
#: The variables in which MPI launchers say how many ranks share this host.
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")
#: The files with a control group's share of CPU time and its period, in versions 2 and 1.
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


class InstructionSet(NamedTuple):
    name: str
    #: The options that let GCC or Clang use it. Unlike ``-march=native``, they can be part of a
    #: cache key.
    flags: tuple[str, ...]
    vector_bytes: int


_BASELINE = InstructionSet("baseline instructions", (), 16)
_SSE4 = InstructionSet("SSE4", ("-msse4.2",), 16)
_AVX2 = InstructionSet("AVX2", ("-mavx2", "-mfma"), 32)
_AVX512 = InstructionSet(
    "AVX-512", (*_AVX2.flags, *(f"-mavx512{each}" for each in ("f", "cd", "vl", "dq", "bw"))), 64
)
#: The best first, each with the features by which NumPy reports it: since NumPy 2.4, and before.
_X86 = {
    _AVX512: ({"X86_V4"}, {"AVX512_SKX"}),
    _AVX2: ({"X86_V3"}, {"AVX2", "FMA3"}),
    _SSE4: ({"X86_V2"}, {"SSE42"}),
}


def features() -> list[str]:
    """The processor's vector extensions, as NumPy has found them."""
    found = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return [*found.get("baseline", ()), *found.get("found", ())]


@cache
def instruction_set() -> InstructionSet:
    """The processor's best instruction set. Beyond x86, that is the compiler's default."""
    present = set(features())
    fitting = (each for each, names in _X86.items() if any(own <= present for own in names))
    return next(fitting, _BASELINE)


def host_cores() -> int:
    """All the host's hardware threads, whether or not this process may use them."""
    return os.cpu_count() or 1


@cache
def cache_bytes() -> int:
    """The size of a core's second-level cache, where Linux tells it, and else a usual size."""
    words = _words("/sys/devices/system/cpu/cpu0/cache/index2/size")
    return int(words[0].removesuffix("K")) << 10 if words else USUAL_CACHE_BYTES


def usable_cores() -> int:
    """How many cores the affinity mask, a container's quota and the other MPI ranks leave."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else host_cores()
    ranks = max(1, *(count_from_environment(name, 1) for name in _LOCAL_RANKS))
    return max(min(allowed, host_cores() // ranks, *_quotas(), MAX_THREADS), 1)


def default_threads() -> int:
    """``$ARRAYCTX_THREADS``, or else one for each usable core."""
    return count_from_environment("ARRAYCTX_THREADS", usable_cores())


def _quotas(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> list[int]:
    """The cores' worth of time that Linux grants this process's control group, and those above."""
    quotas = []
    for line in _words(membership):
        _, controllers, group = [*line.split(":", 2), "", ""][:3]
        if controllers and "cpu" not in controllers.split(","):
            continue
        steps = [each for each in group.split("/") if each]
        for depth in range(len(steps), -1, -1):
            place = os.path.join(root, controllers, *steps[:depth])
            files = _QUOTA_FILES[bool(controllers)]  # Only version 1 names controllers.
            words = [word for name in files for word in _words(f"{place}/{name}")]
            if len(words) == 2 and all(map(str.isdecimal, words)):
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return quotas


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []
