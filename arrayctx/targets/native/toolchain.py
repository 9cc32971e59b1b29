"""Finds a C compiler, and has it build shared libraries."""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from arrayctx.core.errors import BackendUnavailableError, BuildError
from arrayctx.targets.native import machine
from arrayctx.util.cache_home import cache_home

LIBRARY_NAME = "library.dll" if sys.platform == "win32" else "library.so"
#: Linking with ``-ffast-math`` from ``$CC`` would flush subnormal numbers in the whole process.
_ALWAYS = ["-w", "-pipe", "-fno-fast-math", *["-fPIC"] * (sys.platform != "win32")]
_LIBRARIES = ["-lm"] * (sys.platform != "win32")
#: How many of the last characters of a compiler's output an error shows.
_SHOWN = 2000


class CCompiler(NamedTuple):
    """A command that takes the options of GCC and Clang."""

    command: tuple[str, ...]

    def __str__(self) -> str:
        return os.path.splitext(os.path.basename(self.command[0]))[0]

    def identity(self) -> object:
        """A cache key that changes with the compiler, and with what ``-march=native`` means."""
        programs = filter(None, map(shutil.which, self.command))
        stamps = [(found.st_size, found.st_mtime_ns) for found in map(os.stat, programs)]
        return self.command, stamps, machine.features(), sys.platform

    def build(self, sources: Sequence[str], flags: Sequence[str]) -> bytes:
        """The bytes of a shared library of the *sources*, which are compiled in parallel."""
        import tempfile
        from pathlib import Path

        with tempfile.TemporaryDirectory(prefix="arrayctx-") as folder:
            names = [f"part{k}.c" for k in range(len(sources))]
            for name, source in zip(names, sources, strict=True):
                Path(folder, name).write_text(source, encoding="utf-8")
            flags = [*_ALWAYS, *flags]
            if len(names) > 1:
                self._run([[*flags, "-c", name, "-o", f"{name}.o"] for name in names], folder)
                names = [f"{name}.o" for name in names]
            self._run([[*flags, "-shared", *names, "-o", LIBRARY_NAME, *_LIBRARIES]], folder)
            try:
                return Path(folder, LIBRARY_NAME).read_bytes()
            except FileNotFoundError:
                raise BuildError(f"{shlex.join(self.command)} made no library") from None

    def _run(self, jobs: Sequence[Sequence[str]], folder: str) -> None:
        """Run the compiler with each list of arguments, all at once."""
        import subprocess

        # Zig must have a folder for its C library, and would keep every object file there too.
        environment = {"ZIG_GLOBAL_CACHE_DIR": os.path.join(cache_home(), "zig"), **os.environ}
        environment["ZIG_LOCAL_CACHE_DIR"] = folder
        with ExitStack() as stack:
            running = []
            for arguments in jobs:
                try:
                    process = subprocess.Popen(
                        [*self.command, *arguments],
                        cwd=folder,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT,
                        errors="replace",
                    )
                except OSError as error:
                    raise BuildError(f"cannot run the C compiler: {error}") from None
                running.append(stack.enter_context(process))
                stack.callback(process.terminate)
            for process in running:
                output = process.communicate()[0].strip()[-_SHOWN:]
                if process.returncode:
                    raise BuildError(
                        f"the C compiler {shlex.join(self.command)} failed with status "
                        f"{process.returncode}:\n{output}"
                    )


def candidates() -> Iterator[CCompiler]:
    """The compiler in ``$CC``, or else the system's and the one in the ``ziglang`` wheel."""
    try:
        words = shlex.split(os.environ.get("CC", ""), posix=os.name == "posix")
    except ValueError as error:
        raise BackendUnavailableError(f"$CC is not a command: {error}") from None
    if words:
        if (program := shutil.which(words[0].strip('"'))) is None:
            raise BackendUnavailableError(f"$CC names {words[0]!r}, but there is no such program")
        yield CCompiler((os.path.abspath(program), *words[1:]))
        return
    # GCC for Windows does not align the stack for the vectors that it keeps there.
    names = ["clang"] if sys.platform == "win32" else ["cc", "gcc", "clang"]
    for program in filter(None, map(shutil.which, names)):
        yield CCompiler((os.path.abspath(program),))
    if zig := zig_compiler():
        yield zig


def zig_compiler() -> CCompiler | None:
    """The Clang in the ``ziglang`` wheel, if that is installed."""
    package = importlib.util.find_spec("ziglang")
    if not (package and package.origin):
        return None
    program = shutil.which("zig", path=os.path.dirname(package.origin))
    # By default, Zig would use every instruction that this processor has.
    return CCompiler((program, "cc", "-mcpu=baseline", "-s")) if program else None
