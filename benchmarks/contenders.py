"""arrayctx's contexts and its peers, behind the one interface that the workloads use."""

import importlib.util
import shutil
from collections.abc import Callable
from types import SimpleNamespace

import handwritten
import numpy as np
from workloads import WORKLOADS

import arrayctx

CONTEXTS = ["lazy-cpu", "lazy-opencl", "opencl", "lazy-jax"]
PEERS = ["C", "torch.compile", "jax.jit", "NumPy"]


def takes_part(contender: str, workload: str) -> bool:
    """Whether *contender* is installed, and has a version of *workload*."""
    if contender == "C":
        return workload in handwritten.NAMES and shutil.which("gcc") is not None
    if contender == "torch.compile":  # The other workloads use spellings that torch lacks.
        return workload in WORKLOADS and importlib.util.find_spec("torch") is not None
    return "jax" not in contender or importlib.util.find_spec("jax") is not None


def context_for(contender: str) -> arrayctx.ArrayContext | SimpleNamespace:
    if contender in ("NumPy", "C"):
        return _like_numpy()
    if contender == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        xp = jax.numpy
        return _like_numpy(
            np=xp,
            from_array=xp.array,
            einsum=xp.einsum,
            compile=jax.jit,
            wait=jax.block_until_ready,
        )
    if contender == "torch.compile":
        import torch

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
