"""``python -m arrayctx``: what works on this machine, the self-test, and the disk cache."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import arrayctx
from arrayctx.backends.defaults import has_cpu_extra
from arrayctx.backends.registry import BACKENDS
from arrayctx.diagnosis import LIBRARIES, Finding, examine
from arrayctx.util.diskcache import DiskCache, default_folder, default_limit
from arrayctx.util.tables import format_bytes

#: The column at which the text of a finding starts.
_INDENT = 26
_LONGEST_TIMEOUT = 86_400


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m arrayctx",
        description="Runs a small check on each array context, and lists the devices. The exit "
        "status is 1 if something is installed but broken.",
    )
    parser.add_argument("--version", action="version", version=arrayctx.__version__)
    commands = parser.add_subparsers(dest="command")
    about = "show the disk cache of compiled programs"
    commands.add_parser("cache", help=about, description=about).add_argument(
        "--clear", action="store_true", help="remove its programs"
    )
    about = "check a context against NumPy on its device, and time a few kernels"
    selftest = commands.add_parser("selftest", help=about, description=about)
    _add_selftest_arguments(selftest)
    options = parser.parse_args()
    if options.command == "selftest":
        sys.exit(0 if _selftest(selftest, options) else 1)
    try:
        cache = DiskCache(default_folder(), default_limit())
        if options.command == "cache" and options.clear:
            print(f"Removed {_programs(cache.clear())}.")
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
    is_sound = options.command == "cache" or _survey()
    usage = f"{_programs(cache.sizes())}, of at most {format_bytes(cache.limit)}"
    print(f"The disk cache in {cache.folder} has {usage}.")
    sys.exit(0 if is_sound else 1)


def _add_selftest_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "context", nargs="?", choices=list(BACKENDS), help="the default is create_array_context()'s"
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="run the cases whose names have this text. It may be repeated",
    )
    parser.add_argument("--schedule", choices=["cpu", "gpu"], help="OpenCL's loop schedule")
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for each case (default: 60)"
    )


def _selftest(parser: argparse.ArgumentParser, options: argparse.Namespace) -> bool:
    from arrayctx.selftest.supervisor import select, selftest

    if not 0 < options.timeout <= _LONGEST_TIMEOUT:
        parser.error(f"--timeout must be above 0, and at most {_LONGEST_TIMEOUT}")
    if options.schedule and options.context and BACKENDS[options.context].runtime != "opencl":
        parser.error(f"only an OpenCL context has a --schedule, and {options.context} is not one")
    try:
        names = select(options.only)
    except ValueError as error:
        parser.error(str(error))
    return selftest(options.context, options.schedule, names, options.timeout)


def _survey() -> bool:
    """Print what works, and return whether nothing is broken."""
    versions = f"Python {platform.python_version()} and NumPy {np.__version__}"
    print(f"arrayctx {arrayctx.__version__}, with {versions}")
    states = set()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        sections = {"Contexts:": list(BACKENDS), "Devices and libraries:": list(LIBRARIES)}
        findings = {title: pool.map(examine, subjects) for title, subjects in sections.items()}
        default = pool.submit(examine, "default")
        for title, subjects in sections.items():
            print(f"\n{title}")
            for subject, finding in zip(subjects, findings[title], strict=True):
                print(_formatted(subject, finding), flush=True)
                states.add(finding.state)
    if (chosen := os.environ.get("ARRAYCTX_BACKEND")) in BACKENDS:
        print(f"\n$ARRAYCTX_BACKEND makes {chosen} the default.")
    elif chosen:
        print(f"\n$ARRAYCTX_BACKEND is {chosen!r}, which is none of the contexts above.")
        states.add("broken")
    elif (finding := default.result()).state == "ok":
        print(f"\nThe default is {finding.lines[0]}.")
        if not has_cpu_extra():
            print("With `pip install 'arrayctx[cpu]'` it is lazy-cpu, unless there is a GPU.")
    else:
        print(f"\nThere is no default: {finding.lines[0]}")
        states.add(finding.state)
    print()
    return "broken" not in states


def _formatted(subject: str, finding: Finding) -> str:
    """The lines for a finding. They break between sentences, so no command in them is cut."""
    lines = "\n".join(finding.lines).replace(". ", ".\n")
    head = f"  {subject:15}{finding.state}".ljust(_INDENT)
    return head + textwrap.indent(lines, " " * _INDENT).lstrip()


def _programs(sizes: list[int]) -> str:
    return f"{len(sizes)} program{'s' * (len(sizes) != 1)} in {format_bytes(sum(sizes))}"


if __name__ == "__main__":
    main()
