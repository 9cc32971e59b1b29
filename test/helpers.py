import os
import subprocess
import sys
import textwrap
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from arrayctx.containers.trees import flatten_tree, structure_key

LAZY = ["lazy-cpu", "lazy-opencl", "lazy-jax"]
ALL = ["numpy", "opencl", "jax", *LAZY]

#: The differences in doc/numerics.md are those of JAX 0.10. A later one may lack some.
IS_LATER_JAX = bool(find_spec("jax")) and not version("jax").startswith("0.10.")

#: A rank that waits in MPICH, or in BLAS, leaves its core to those that have work.
_PATIENT_RANKS = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1", "OPENBLAS_NUM_THREADS": "1"}
#: Open MPI must also be allowed more ranks than there are cores, in versions 4 and 5.
_PATIENT_RANKS |= {
    "OMPI_MCA_btl": "^tcp",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def assert_same(got, want, rtol=None):
    """Value, dtype and shape. Floats agree to *rtol*, which by default suits their precision."""
    if isinstance(want, tuple | list):
        for each, wanted in zip(got, want, strict=True):
            assert_same(each, wanted, rtol)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind not in "fc" or rtol == 0:
        np.testing.assert_array_equal(got, want)
    else:
        single = np.finfo(want.dtype).bits == 32
        np.testing.assert_allclose(got, want, rtol=rtol or (1e-5 if single else 1e-12))


def check(actx, function, *arrays, rtol=None):
    """Compile ``function(xp, *arrays)``, compare it with NumPy, and return its plan."""
    compiled = actx.compile(lambda *args: function(actx.np, *args))
    args = actx.from_numpy(arrays)
    assert_same(actx.to_numpy(compiled(*args)), function(np, *arrays), rtol)
    return compiled.plan(*args)


def check_both_ways(actx, f, want, *args, rtol=1e-10):
    """``f(*args)`` is *want*, leaf by leaf, both as it is and compiled."""
    for run in (f, actx.compile(f)):
        got = actx.to_numpy(run(*actx.from_numpy(args)))
        assert_same(flatten_tree(got)[0], flatten_tree(want)[0], rtol)
        assert structure_key(flatten_tree(got)[1], str) == structure_key(flatten_tree(want)[1], str)


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape) + 0.5


def run_python(code, **environment):
    """What *code* prints in a new interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_on_ranks(ranks, *arguments, seconds=240, **environment):
    """Run Python with *arguments* under $MPIEXEC or the mpiexec beside it, for a limited time."""
    mpiexec = os.environ.get("MPIEXEC") or Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable]
    return subprocess.run(
        [*command, *arguments],
        # At this limit mpiexec ends its ranks, which ending it from here would not.
        env=os.environ | _PATIENT_RANKS | {"MPIEXEC_TIMEOUT": str(seconds)} | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds + 20,
        check=False,
    )
