"""``python -m arrayctx.compat``: runs a script or a module with the alias installed."""

import os
import runpy
import sys

from arrayctx.compat.alias import install

USAGE = """\
usage: python -m arrayctx.compat (script.py | -m module) [arguments]

Runs the script or module with `import arraycontext` resolving to arrayctx."""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help", *_]:
            print(USAGE)
        case ["-m", module, *rest]:
            install()
            sys.argv[:] = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"python -m arrayctx.compat: there is no file {script!r}")
            install()
            sys.argv[:] = arguments
            if not sys.flags.safe_path:  # The script's folder replaces the current one.
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(USAGE)


if __name__ == "__main__":
    main(sys.argv[1:])
