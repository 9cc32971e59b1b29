"""arrayctx's contexts and its peers, behind the one interface that the workloads use."""

import importlib.util
import shutil
from collections.abc import Callable
from types import SimpleNamespace

import chains
import numpy as np
import solvers
import workloads
from peers import handwritten

import arrayctx

SUBJECT = "lazy-cpu"
PEERS = ["C", "numba", "torch.compile", "jax.jit", "NumPy"]
#: The contenders besides the subject, unless ``--on`` names others. It may name any context.
DEFAULT = [*PEERS, "lazy-opencl"]

Context = arrayctx.ArrayContext | SimpleNamespace
Step = Callable[..., tuple[object, ...]]

_PACKAGES = {"numba": "numba", "torch.compile": "torch", "jax.jit": "jax", "lazy-opencl": "loopy"}


def is_installed(contender: str) -> bool:
    if contender == "C":
        return shutil.which("gcc") is not None
    return importlib.util.find_spec(_PACKAGES.get(contender, "numpy")) is not None


def takes_part(contender: str, workload: str) -> bool:
    """Whether *contender* has a version of *workload*."""
    if contender == "C":
        return workload in handwritten.NAMES
    if contender == "numba":
        return hasattr(importlib.import_module("peers.numba_loops"), workload)
    if contender == "torch.compile":  # The others use spellings that torch lacks.
        return workload in workloads.WORKLOADS | chains.WORKLOADS
    return contender != "NumPy" or workload not in solvers.WORKLOADS


def compiled(contender: str, actx: Context, workload: str, step: Step, args: tuple) -> Step:
    """The contender's version of *step*, which was made with its :func:`context_for`."""
    if contender == "C":
        return handwritten.bind(workload, step, args)
    if contender == "numba":
        return getattr(importlib.import_module("peers.numba_loops"), workload)
    return actx.compile(step)


def context_for(contender: str) -> Context:
    """A context, or for a peer an object with as much of that interface as the workloads use."""
    if contender in ("C", "numba"):  # These take only the inputs.
        return _like_numpy(value_and_grad=lambda f: f)
    if contender == "NumPy":
        at = arrayctx.create_array_context("numpy").np.at
        return _like_numpy(np=SimpleNamespace(**vars(np), at=at))
    if contender == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        return _like_numpy(
            np=SimpleNamespace(**vars(jax.numpy), at=lambda a: a.at),
            from_array=jax.numpy.array,
            einsum=jax.numpy.einsum,
            compile=jax.jit,
            wait=jax.block_until_ready,
            **{name: getattr(jax.lax, name) for name in ("fori_loop", "while_loop", "scan")},
            **{name: getattr(jax, name) for name in ("value_and_grad", "jacfwd", "vmap")},
        )
    if contender == "torch.compile":
        import torch

        torch.compiler.reset()  # Or else it would take a new workload for new sizes of an old one.
        return _like_numpy(
            np=torch, from_array=torch.tensor, einsum=torch.einsum, compile=torch.compile
        )
    return arrayctx.create_array_context(contender)


def _like_numpy(from_array: Callable[..., object] = np.array, **changes: object) -> SimpleNamespace:
    def from_numpy(x: object) -> object:
        return tuple(map(from_array, x)) if isinstance(x, tuple) else from_array(x)

    methods = {
        "np": np,
        "to_numpy": np.asarray,
        "einsum": lambda *args: np.einsum(*args, optimize=True),
        "compile": lambda f: f,
        "wait": lambda x: x,
    }
    return SimpleNamespace(from_numpy=from_numpy, **(methods | changes))
