"""Binds the C files here to the inputs of a workload that was built on NumPy at scale 1."""

import ctypes
import functools
import inspect
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

_FILES = {
    "workloads.c": "heat3d euler2d dg_wave cg kinetics nbody",
    "chains.c": "lattice_boltzmann spectral_element moist_physics",
    "solvers.c": "acoustic3d cg_solve orbit columns adjoint_wave newton_cells particle_mesh",
}
#: The file that has each workload.
NAMES = {name: file for file, names in _FILES.items() for name in names.split()}
FLAGS = ["-O3", "-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math"]


def bind(
    name: str, step: Callable[..., object], args: Sequence[np.ndarray]
) -> Callable[..., Sequence[np.ndarray]]:
    """Return a function that ignores its arguments and computes ``step(*args)`` in C."""
    captured = inspect.getclosurevars(step).nonlocals
    reactions = "".join(
        f"REACT({','.join(map(repr, p + c))})"
        for p, c in zip(captured.get("partners", []), captured.get("coefficients", []), strict=True)
    )
    operands, out = _operands(name, args, captured)
    function = getattr(_library(NAMES[name], reactions), name)
    pointers = [np.asarray(a, order="C").ctypes.data_as(ctypes.c_void_p) for a in operands]

    def run(*_: object) -> Sequence[np.ndarray]:
        function(*pointers)
        return out

    return run


def _operands(
    name: str, args: Sequence[np.ndarray], captured: Mapping[str, np.ndarray]
) -> tuple[list[np.ndarray], Sequence[np.ndarray]]:
    """The arrays that a C function takes, in order, and those in which it leaves the results."""
    shape = args[0].shape
    if name == "heat3d":
        out = np.empty((1, *shape))
        operands = [args[0], np.empty(shape), out]
    elif name == "euler2d":
        size = args[0].size
        q, flux, padded = np.zeros((3, 4, size + 40))
        q[:, :size] = np.reshape(args[:4], (4, size))
        out = [field[:size].reshape(shape) for field in padded]
        operands = [q, flux, padded]
    elif name == "dg_wave":
        out = np.empty((4, *shape))
        matrices = captured["derivative"].transpose(2, 0, 1), captured["lift"].reshape(20, 40).T
        geometry = [captured[k] for k in ("metric", "normal", "face_scale", "inner", "outer")]
        operands = [*args, *matrices, *geometry, out]
    elif name == "cg":
        out = [np.empty(shape) for _ in range(3)]
        operands = [*args, np.empty(shape), *out]
    elif name == "kinetics":
        out = np.empty((9, *shape))
        operands = [args[0], np.array(args[1:]), out]
    elif name == "nbody":
        out = np.empty((3, *shape))
        operands = [*args, out]
    elif name == "adjoint_wave":
        out = [np.empty(()), np.empty(shape)]
        tape = np.empty((len(captured["observed"]), *shape))
        operands = [*args, captured["observed"], tape, *out]
    else:
        shapes = {
            "acoustic3d": [shape, shape],
            "orbit": [shape, shape, (20_000, 3)],
            "particle_mesh": [(128, 128), shape],
            "moist_physics": [shape, shape, shape[:1]],
        }
        out = [np.empty(each, args[0].dtype) for each in shapes.get(name, [shape])]
        operands = [*args, *(captured[k] for k in ("d", "g", "pressure") if k in captured), *out]
    return operands, out


@functools.cache
def _library(file: str, reactions: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "loops.so"), Path(__file__).with_name(file)
        gcc = ["gcc", *FLAGS, "-shared", "-fPIC", f"-DREACTIONS={reactions}"]
        subprocess.run([*gcc, source, "-o", library, "-lmvec", "-lm"], check=True)
        return ctypes.CDLL(str(library))
