"""Works around faults of PoCL, the OpenCL driver for CPUs, or says why it cannot run here."""

from __future__ import annotations

import ctypes
import glob
import os
import re
import struct
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pyopencl as cl
import pyopencl.tools

from arrayctx.core.errors import BackendUnavailableError
from arrayctx.targets.opencl.devices import is_cpu

_NO_LINKER = (
    "PoCL, the OpenCL driver for the CPU, cannot link its kernels here. It needs the linker `ld` "
    "on the PATH, and the development files of libc and libgcc. On Debian and Ubuntu, "
    "`apt install binutils libc6-dev gcc` brings them."
)
_UNKNOWN_CPU = (
    "this PoCL is older than the CPU, and cannot compile for it. Install a newer one, from your "
    "system's packages or from conda-forge, and choose it with PYOPENCL_CTX."
)
_TRIAL_KERNEL = """
import sys, pyopencl as cl
from arrayctx.targets.opencl.pocl import correct_cpu_name
platform = next(p for p in cl.get_platforms() if p.version == sys.argv[1])
queue = cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)))
correct_cpu_name(queue.device)
cl.Program(queue.context, "kernel void trial() {}").build().trial(queue, (1,), (1,)).wait()
"""
#: PoCL's record of a device has the CPU's name within this many bytes of its start.
_RECORD_BYTES = 1024


def is_pocl_cpu(device: cl.Device) -> bool:
    return device.platform.name == "Portable Computing Language" and is_cpu(device)


def prepare(device: cl.Device) -> None:
    """Call this before building for *device*. A PoCL that cannot link would abort the process."""
    if is_pocl_cpu(device):
        correct_cpu_name(device)
        if not _can_link(device.platform.version, os.environ.get("PATH", "")):
            raise BackendUnavailableError(_NO_LINKER)


def pin_pool(device: cl.Device, allocator: object) -> bool:
    """Leak *allocator* if it is a pool that *device* cannot free, and return whether it is.

    PoCL 3.0 corrupts the heap when it frees shared virtual memory through a queue, as a pool does
    when it is dropped, even at exit.
    """
    is_faulty = is_pocl_cpu(device) and "PoCL 3.0" in device.platform.version
    if is_pinned := is_faulty and isinstance(allocator, cl.tools.SVMPool):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocator))
    return is_pinned


@cache
def correct_cpu_name(device: cl.Device) -> None:
    """Tell an old PoCL which CPU to compile for, if its LLVM has guessed wrongly.

    PoCL picks its math library by the CPU's features, but leaves the CPU's name to LLVM. The
    wheel's LLVM 14 calls Zen 5 ``generic``, for which nothing builds. It calls Zen 4 ``znver3``,
    which lacks the AVX-512 of that library, so that calling it on vectors aborts the process.
    Such a PoCL has no setting for the name, so it is replaced in the record of the device.
    """
    found = re.search(r"(x86_64-\w+-linux-gnu)-(generic|znver3)$", device.version)
    if not found or "DISTRO" not in device.platform.version:
        return
    triple, guess = found.groups()
    name = cpu_name_for(set(Path("/proc/cpuinfo").read_text().split()))
    if guess == "generic" or name == "skylake-avx512":
        if (field := _field_after(device.int_ptr, triple, guess)) is None:
            raise BackendUnavailableError(_UNKNOWN_CPU)
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p  # PoCL may free it.
        ctypes.c_void_p.from_address(field).value = libc.strdup(name.encode())


def cpu_name_for(features: set[str]) -> str:
    """The CPU for which PoCL built the library that it picks for *features*."""
    names = {"avx512f": "skylake-avx512", "avx2": "haswell", "avx": "sandybridge"}
    return next((name for feature, name in names.items() if feature in features), "x86-64")


def _field_after(record: int, first: str, second: str) -> int | None:
    """The address of a pointer to the string *second* that follows one to *first*."""
    try:
        # Through this file, following a word that is no pointer is an error and not a crash.
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            words = struct.iter_unpack("P", os.pread(memory.fileno(), _RECORD_BYTES, record))
            texts = [_string_at(memory.fileno(), word) for (word,) in words]
    except OSError:
        return None
    wanted = [first.encode(), second.encode()]
    return next(
        (record + 8 * k for k in range(1, len(texts)) if texts[k - 1 : k + 1] == wanted), None
    )


def _string_at(memory: int, address: int) -> bytes:
    try:
        return os.pread(memory, 64, address).partition(b"\0")[0]
    except (OSError, OverflowError):
        return b""


@cache
def _can_link(platform_version: str, path: str) -> bool:
    """Whether PoCL can link a kernel.

    Trying the linker is quick. If that fails, PoCL may yet know other paths, so it is tried as
    well, in a process of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        search = [f"-L{each}" for each in sorted(glob.glob("/usr/lib*/gcc/*/*"))]
        link = ["ld", "-shared", "-o", "trial.so", *search, "-lm", "-lgcc", "-lc"]
        run = [sys.executable, "-c", _TRIAL_KERNEL, platform_version]
        environment = {
            **os.environ,
            "PATH": path,
            "POCL_CACHE_DIR": folder,
            "PYOPENCL_NO_CACHE": "1",
        }
        return _succeeds(link, environment, folder) or _succeeds(run, environment, folder)


def _succeeds(command: list[str], environment: dict[str, str], folder: str) -> bool:
    try:
        done = subprocess.run(
            command, env=environment, cwd=folder, capture_output=True, check=False
        )
    except OSError:
        return False
    return done.returncode == 0
