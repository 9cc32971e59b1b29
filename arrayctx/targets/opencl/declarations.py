"""Speeds up builds with the PoCL wheel, by declaring only the built-in functions that are called.

PoCL parses some 15,000 declarations for every program, which for a small one is four fifths of the
build. So that header is switched off by its include guard, and the lines that matter are put before
the source.
"""

from __future__ import annotations

import importlib.util
import re
from functools import cache
from pathlib import Path

import pyopencl as cl

from arrayctx.targets.opencl.pocl import is_pocl_cpu

#: Ends the declarations, and keeps the line numbers in the compiler's messages.
START_OF_SOURCE = "\n#line 1\n"

_GUARD = "_OPENCL_H_"
_HEADER = ".libs/share/pocl/include/opencl-c.h"
_WHEEL = re.compile(r"PoCL 3\.0\b.*LLVM 14\..*DISTRO")
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DECLARATION = re.compile(r"\w[\w ]* __ovld (?:__\w+ +)*(\w+) ?\([^;]*\);")


def with_declarations(source: str, device: cl.Device) -> tuple[str, list[str]]:
    """What to build in place of *source*, and the options that go with it."""
    lines = _header() if is_pocl_cpu(device) and _WHEEL.search(device.platform.version) else ()
    if not lines:
        return source, []
    # No macro pastes a built-in's name together, so each one that is called is among the words.
    wanted = {None, *re.findall(r"\w+", source)}
    kept = [f"#undef {_GUARD}", *[line for name, line in lines if name in wanted]]
    return "\n".join(kept) + START_OF_SOURCE + source, [f"-D{_GUARD}"]


@cache
def _header() -> list[tuple[str | None, str]]:
    """Each line of the wheel's header, with the function's name if it is one whole declaration."""
    package = importlib.util.find_spec("pocl_binary_distribution")
    if not (package and package.origin):
        return []
    try:
        text = (Path(package.origin).parent / _HEADER).read_text(encoding="utf-8")
    except OSError:
        return []
    # PoCL includes the header of types and constants by itself.
    lines = [x for x in _COMMENT.sub("", text).splitlines() if x and not x.startswith("#include")]
    return [(found[1] if (found := _DECLARATION.fullmatch(x)) else None, x) for x in lines]
