"""The keyword options that every lazy context takes."""

from __future__ import annotations

import os
from typing import TypedDict

from arrayctx.core.shapes import require_count
from arrayctx.util.diskcache import DiskCache, default_folder, default_limit
from arrayctx.util.environment import count_from_environment


class LazyOptions(TypedDict, total=False):
    #: Outside ``compile``, a graph is evaluated with NumPy until that has cost this many array
    #: elements, which take about as long as compiling it. 0 always uses the device.
    host_work: int
    #: Where compiled programs are kept for other processes. None keeps none.
    cache_dir: str | os.PathLike[str] | None
    #: The most bytes that the programs there may take.
    cache_limit: int
    #: The most operations in one graph.
    max_operations: int
    #: Whether a NaN in a result is an error that names the operation which made it.
    check_nans: bool
    #: Whether to evaluate the graph around each pass, and name one that changes a result.
    check_passes: bool
    #: How many of each program's first calls trace its function again, to find what has changed.
    check_traces: int
    #: Whether pointwise operations may round differently from NumPy's, for speed.
    fast_math: bool
    #: Whether arrays can be written to, and have views, as in NumPy.
    mutable: bool


def complete(given: LazyOptions, watched: bool) -> LazyOptions:
    """*given*, checked and with defaults for the missing options.

    A context that is *watched* by a ``compile_trace_callback`` compiles every graph by default.
    """
    options = LazyOptions(
        host_work=0 if watched else count_from_environment("ARRAYCTX_HOST_WORK", 100_000_000),
        cache_dir=default_folder(),
        cache_limit=default_limit(),
        max_operations=200_000,
        check_nans=False,
        check_passes=False,
        check_traces=0,
        fast_math=False,
        mutable=False,
    )
    if unknown := given.keys() - options.keys():
        raise TypeError(
            f"unknown options {sorted(unknown)}: a lazy context also takes {sorted(options)}"
        )
    options.update(given)
    for name in ("host_work", "cache_limit", "max_operations", "check_traces"):
        require_count(name, options[name])
    return options


def disk_cache(options: LazyOptions) -> DiskCache | None:
    """The cache that complete *options* ask for, if any."""
    folder, limit = options["cache_dir"], options["cache_limit"]
    return (
        DiskCache(os.fspath(folder) or os.curdir, limit) if folder is not None and limit else None
    )
