"""The checks of ``python -m arrayctx``, which find out what works on this machine.

Each check runs in a process of its own, since drivers can crash.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from typing import Literal, NamedTuple

import numpy as np

from arrayctx.backends.registry import create_array_context, name_of
from arrayctx.core.errors import BackendUnavailableError, NoSuchDeviceError
from arrayctx.util.extras import require_extra

_SECONDS = 120
#: Starts the line with a check's finding, to tell it from what drivers print.
_MARK = "arrayctx-finding "


class Finding(NamedTuple):
    state: Literal["ok", "missing", "broken"]
    #: What was found, or else what to do about it.
    lines: list[str]


def examine(subject: str) -> Finding:
    """Check a context by its name, or one of :data:`LIBRARIES`, or which is the ``"default"``."""
    command = [sys.executable, "-m", __name__, subject]
    environment = os.environ | {"ARRAYCTX_CACHE_LIMIT": "0"}
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Finding("broken", [f"its check did not end within {_SECONDS} s"])
    _, found, answer = done.stdout.partition(_MARK)
    if done.returncode != 0 or not found:
        last_line = done.stderr.strip().splitlines()[-1:]
        return Finding("broken", [*last_line, f"for details, run: {shlex.join(command)}"])
    return Finding(*json.loads(answer.splitlines()[0]))


def _context(name: str) -> list[str]:
    actx, x = create_array_context(name), np.linspace(0, 1, 64, dtype=np.float32)
    step = actx.compile(lambda u: actx.np.sum(actx.np.sin(u) * actx.np.roll(u, 1)))
    got, want = float(step(actx.from_numpy(x))), float(np.sum(np.sin(x) * np.roll(x, 1)))
    if not abs(got - want) <= 1e-4 * want:
        raise ArithmeticError(f"it computed {got}, where NumPy has {want}")
    return [actx.device_name]


def _default() -> list[str]:
    return [name_of(create_array_context())]


def _opencl() -> list[str]:
    require_extra("opencl", "OpenCL")
    from arrayctx.targets.opencl.devices import all_devices, describe, has_float64

    return [
        f"PYOPENCL_CTX={choice}: {describe(device)}"
        + ("" if has_float64(device) else ", without float64")
        for choice, device in all_devices().items()
    ]


def _jax() -> list[str]:
    require_extra("jax", "JAX")
    import jax

    return [f"{device.platform} {device.id}: {device.device_kind}" for device in jax.devices()]


def _mpi() -> list[str]:
    from arrayctx.distributed.mpi import MPI

    name, version = MPI.get_vendor()
    return [f"{name} {'.'.join(map(str, version))}"]


LIBRARIES = {"OpenCL": _opencl, "JAX": _jax, "MPI": _mpi}


def _probe(subject: str) -> Finding:
    probe = {**LIBRARIES, "default": _default}.get(subject, lambda: _context(subject))
    try:
        return Finding("ok", probe())
    except NoSuchDeviceError as error:
        return Finding("broken", [str(error)])
    except BackendUnavailableError as error:
        return Finding("missing", [str(error)])


if __name__ == "__main__":
    print(_MARK + json.dumps(_probe(sys.argv[1])))
