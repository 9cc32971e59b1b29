"""Which context a program gets if it names none."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Set

from arrayctx.driver.options import LazyOptions
from arrayctx.util.extras import require_extra

#: The options that ``lazy-cpu`` shares with other contexts.
_CPU_OPTIONS = {*LazyOptions.__annotations__, "compile_trace_callback", "profile_kernels"}
_WITHOUT_CPU = ("lazy-opencl", "lazy-jax", "numpy")
#: Linux has one of these in ``/dev`` for a GPU that can compute.
_GPU_FILES = ("dri/render*", "nvidia[0-9]*", "kfd", "dxg", "mali*")


def preferences(options: Set[str]) -> tuple[str, ...]:
    """The names to try in turn, for a context that is to take these *options*.

    ``lazy-cpu`` is among them only once its extra is installed. A C compiler is not enough: a
    program that gets ``numpy`` there may rely on changing arrays in place.
    """
    if "threads" in options:
        return ("lazy-cpu",)
    if not options <= _CPU_OPTIONS or not has_cpu_extra():
        return _WITHOUT_CPU
    if "PYOPENCL_CTX" in os.environ or _opencl_has_gpu():
        first: tuple[str, ...] = ("lazy-opencl",)
    else:
        first = ("lazy-jax",) if "profile_kernels" not in options and _jax_has_gpu() else ()
    return tuple(dict.fromkeys([*first, "lazy-cpu", *_WITHOUT_CPU]))


def has_cpu_extra() -> bool:
    """Whether ``arrayctx[cpu]`` is installed, judging by its ``ziglang`` package."""
    return importlib.util.find_spec("ziglang") is not None


def _opencl_has_gpu() -> bool:
    """Whether OpenCL has a suitable GPU. It is slow to start, so ``/dev`` is looked at first."""
    if sys.platform == "linux" and "pyopencl" not in sys.modules:
        from glob import glob

        if not any(glob(f"/dev/{pattern}") for pattern in _GPU_FILES):
            return False
    try:
        require_extra("opencl", "lazy-opencl")
        from arrayctx.targets.opencl.devices import has_suitable_gpu

        return has_suitable_gpu()
    except ImportError:
        return False


def _jax_has_gpu() -> bool:
    """Whether JAX computes on a GPU. That takes a plugin, so without one JAX is not imported."""
    if not all(map(importlib.util.find_spec, ["jax_plugins", "jax"])):
        return False
    return bool(importlib.import_module("jax").default_backend() == "gpu")
