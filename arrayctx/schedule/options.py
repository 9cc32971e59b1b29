"""What the scheduler needs to know about the device and the use of a program."""

from dataclasses import dataclass

#: How many arguments a kernel may take beyond those that fusion may give it.
SPARE_ARGUMENTS = 8
#: A nest with this many iterations repays choices that take more code or more kernels.
LARGE_NEST = 1 << 15
#: In bytes.
CACHE_LINE = 64
#: A few arrays with this many elements fill a core's own caches.
UNCACHED_SIZE = 1 << 18


@dataclass(frozen=True)
class ScheduleOptions:
    #: Whether kernels should serve every size, so that no choice may depend on one.
    any_size: bool = False
    #: Whether the device computes in float64.
    has_float64: bool = True
    #: Whether the loop schedule packs an einsum's operands, and so computes each element only once.
    packs_operands: bool = False
    #: Whether one iteration of a loop computes all the elements along a short last axis.
    unstacks_components: bool = False
    #: Whether a kernel checks the bounds of its indices as it reads them.
    fuses_checks: bool = False
    #: The most arrays and numbers that one kernel takes.
    max_arguments: int = 112
    #: The most scalar operations in one kernel. Compile time grows faster than their number.
    max_operations: int = 1200
    #: How many times larger both limits are for a nest with :data:`LARGE_NEST` iterations, where a
    #: cut would send every live value through memory.
    large_nest_allowance: int = 1
    #: The factor on the cost of storing an array of :data:`UNCACHED_SIZE`.
    uncached_penalty: int = 1
    #: The factor on the cost of storing any intermediate.
    store_penalty: int = 1
    #: Whether independent arrays are computed side by side, and so held at once.
    fuse_siblings: bool = True
    #: The share of a program's work that may be left to nests which are not tuned.
    negligible_work: float = 0
    #: The size of the cache that each core has to itself, or 0 if nests are not to share tiles.
    cache_bytes: int = 0
    cores: int = 1
    #: The positions of the inputs whose memory outputs may take.
    donated: tuple[int, ...] = ()
