"""The keyword options that every lazy context takes."""

from __future__ import annotations

import os
from typing import TypedDict


class Options(TypedDict, total=False):
    #: Outside ``compile``, a graph is evaluated with NumPy until that has cost this many array
    #: entries, which take about as long as compiling it. 0 always uses the device.
    host_work: int


def complete(given: Options, watched: bool) -> Options:
    """*given* with a default for all else. A context that is *watched* compiles every graph."""
    options = Options(
        host_work=0 if watched else _from_environment("ARRAYCTX_HOST_WORK", 100_000_000)
    )
    if unknown := given.keys() - options.keys():
        raise TypeError(
            f"unknown options {sorted(unknown)}: a lazy context also takes {sorted(options)}"
        )
    options.update(given)
    return options


def _from_environment(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal():
        raise ValueError(f"${name} must be a whole number, not {text!r}")
    return int(text)
