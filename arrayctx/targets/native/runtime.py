"""Loads shared libraries, and calls their programs through the runtime in ``binding.c``.

The runtime is built once for each compiler, and is cached like any program.
"""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_int, c_void_p, py_object

from arrayctx.core.errors import BackendUnavailableError, BuildError
from arrayctx.targets.native import machine
from arrayctx.targets.native.toolchain import LIBRARY_NAME, CCompiler, candidates
from arrayctx.targets.persistence import persistent
from arrayctx.util.diskcache import DiskCache

#: In the order of the struct ``Python`` in ``binding.c``.
_PYTHON_SYMBOLS = (
    "PyCFunction_NewEx",
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyErr_CheckSignals",
    "PyObject_CallMethod",
    "Py_DecRef",
    "PyBool_FromLong",
    "PyErr_NoMemory",
    "PyErr_SetString",
    "PyGILState_GetThisThreadState",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyExc_RuntimeError",
)
#: The prefix of the temporary folders from which libraries are loaded.
_LOADED = "arrayctx-loaded-"
_REMEDY = "`pip install 'arrayctx[cpu]'` brings one."
_REMEDY_FOR_CC = "Unset $CC, or let it name GCC or Clang."


class _Settings(ctypes.Structure):
    _fields_ = (("program", c_void_p), ("threads", c_int), ("is_timed", c_int))


class _PythonTasks:
    """What ``run_python_tasks`` in ``binding.c`` calls. It keeps errors for the calling thread."""

    def __init__(self, tasks: Sequence[Callable[[], object]]) -> None:
        self._tasks, self.errors = tasks, list[BaseException]()

    def run(self, number: int) -> None:
        try:
            if not self.errors:
                self._tasks[number]()
        except BaseException as error:
            self.errors.append(error)


class Runtime:
    """A compiler that is known to work, and the pool of threads that it has built."""

    def __init__(self, compiler: CCompiler, disk: DiskCache | None) -> None:
        def build() -> bytes:
            # With the same instructions as programs have, Zig builds its own libraries only once.
            flags = ["-O1", *machine.instruction_set().flags]
            threads = ["-pthread"] * (sys.platform != "win32")
            return build_library(compiler, [runtime_source()], [*flags, *threads])

        if sys.platform == "win32":
            _remove_leftovers()
        library = _load(persistent(disk, compiler.identity, build))
        functions = [_address(getattr(ctypes.pythonapi, name)) for name in _PYTHON_SYMBOLS]
        library.prepare((c_void_p * len(functions))(*functions))
        self.compiler, self.is_clang = compiler, bool(library.is_clang())
        self._bind = library.bind_program
        self._bind.argtypes, self._bind.restype = [py_object], py_object
        self._run_python_tasks = library.run_python_tasks
        self._run_python_tasks.argtypes = [py_object, c_int, c_int]
        self._launch = library.launch_kernel
        self._launch.argtypes = [c_void_p, c_int, c_int, py_object, c_int]
        self._launch.restype = None
        self._kernels: dict[str, int] = {}

    def kernel(self, source: str, name: str, disk: DiskCache | None) -> int:
        """The address of the kernel *name*, built apart from any program. It stays loaded."""
        if source not in self._kernels:
            flags = ["-O2", "-fno-strict-aliasing", *machine.instruction_set().flags]
            binary = persistent(
                disk,
                lambda: (source, self.compiler.identity()),
                lambda: build_library(self.compiler, [source], flags),
            )
            self._kernels[source] = _address(getattr(_load(binary), name)) or 0
        return self._kernels[source]

    def launch(self, kernel: int, tasks: int, threads: int, buffers: tuple[object, ...]) -> None:
        """Run the *tasks* of a :meth:`kernel`, with the *buffers* as its slots."""
        self._launch(kernel, tasks, threads, buffers, len(buffers))

    def run_tasks(self, tasks: Sequence[Callable[[], object]], threads: int) -> None:
        """Call each of *tasks* on some thread of the pool, and raise the first error, if any."""
        if min(threads, len(tasks)) <= 1:
            for task in tasks:
                task()
            return
        job = _PythonTasks(tasks)
        if self._run_python_tasks(job, len(tasks), threads):
            raise RuntimeError("a thread of the pool could not call Python")
        if job.errors:
            raise job.errors[0]

    def load(self, binary: bytes, threads: int, is_timed: bool) -> Callable[..., object]:
        """The program in a library, as a function of a host object and each slot's buffer."""
        library = _load(binary)
        settings = _Settings(_address(library.run), threads, is_timed)
        # At exit, a daemon thread may still be running it.
        weakref.finalize(settings, _unload, library._handle).atexit = False
        program: Callable[..., object] = self._bind(settings)
        return program


_runtimes: dict[CCompiler, Runtime] = {}


def find_runtime(disk: DiskCache | None) -> Runtime:
    """The runtime of the first compiler that works. All contexts with that compiler share it."""
    failures = []
    for compiler in candidates():
        try:
            if compiler not in _runtimes:  # If two threads race here, both use the first one's.
                _runtimes.setdefault(compiler, Runtime(compiler, disk))
            return _runtimes[compiler]
        except BuildError as error:
            failures.append(error)
    reason = failures[-1] if failures else "none is on the PATH"
    remedy = _REMEDY_FOR_CC if os.environ.get("CC", "").strip() else _REMEDY
    raise BackendUnavailableError(f"lazy-cpu needs a C compiler, but {reason}. {remedy}")


def build_library(compiler: CCompiler, sources: Sequence[str], flags: Sequence[str]) -> bytes:
    """Build a library, and check that it loads, so that a broken one is never cached."""
    binary = compiler.build(sources, flags)
    _unload(_load(binary)._handle)
    return binary


def read_source(name: str) -> str:
    """One of the C files beside this module."""
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def runtime_source() -> str:
    """The pool and its binding to Python, as one file."""
    return "\n".join(map(read_source, ["interface.h", "system.h", "pool.c", "binding.c"]))


def _load(binary: bytes) -> ctypes.PyDLL:
    """Load a library from a new file of its own, which nobody can change while it is mapped."""
    with tempfile.TemporaryDirectory(prefix=_LOADED, ignore_cleanup_errors=True) as folder:
        with open(path := os.path.join(folder, LIBRARY_NAME), "wb") as file:
            file.write(binary)
        try:
            return ctypes.PyDLL(path)
        except OSError as error:
            raise BuildError(
                f"a compiled library cannot be loaded ({error}). If programs may not run from "
                "that folder, name another in $TMPDIR"
            ) from None


def _remove_leftovers() -> None:
    """Remove the files of earlier processes. Windows cannot delete a library while it is loaded."""
    from pathlib import Path

    for folder in Path(tempfile.gettempdir()).glob(f"{_LOADED}*"):
        with contextlib.suppress(OSError):
            # Another process may be about to load a new one.
            if time.time() - folder.stat().st_mtime > 600:
                (folder / LIBRARY_NAME).unlink(missing_ok=True)
                folder.rmdir()


def _unload(handle: int) -> None:
    if sys.platform == "win32":
        _ctypes.FreeLibrary(handle)
    else:
        _ctypes.dlclose(handle)


def _address(function: _ctypes.CFuncPtr) -> int | None:
    return ctypes.cast(function, c_void_p).value
