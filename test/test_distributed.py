"""MPI. This process never initialises it: each test starts a job."""

import json
import os
import textwrap
from pathlib import Path

import pytest
from helpers import run_on_ranks, run_python

HERE = Path(__file__).parent
CONTEXTS = "numpy opencl lazy-cpu lazy-opencl lazy-jax"

PRELUDE = """
import os, sys, numpy as np
from mpi4py import MPI
from arrayctx import distributed
comm = MPI.COMM_WORLD
"""


def run_tests(ranks, names, backends, *options):
    options += "-q", "-x", "--tb=short", "-p", "no:cacheprovider"
    options += tuple(HERE / "on_ranks" / name for name in names.split())
    environment = {"BACKENDS": backends, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = run_on_ranks(ranks, "-m", "mpi4py", "-m", "pytest", *options, **environment)
    assert (done.returncode, done.stdout.count(" passed")) == (0, ranks), done.stdout + done.stderr


def run_job(ranks, code, **environment):
    return run_on_ranks(ranks, "-c", PRELUDE + textwrap.dedent(code), seconds=60, **environment)


@pytest.mark.parametrize(
    ("ranks", "backends"),
    [
        (1, "numpy lazy-cpu"),
        (2, "opencl"),
        (2, "lazy-opencl"),
        (2, "jax lazy-jax"),
        (3, "lazy-cpu"),
        (4, "numpy"),
    ],
)
def test_results(ranks, backends):
    """Who sends what to whom does not depend on the context, so each has one number of ranks."""
    run_tests(ranks, "results.py", backends)


def test_compiled_solvers():
    run_tests(2, "solvers.py", "lazy-cpu", "-k", "not direct and not None and not reduced")


@pytest.mark.parametrize(
    ("ranks", "names", "left_out"),
    [
        (3, "", "misfit and 4 or rows"),
        (4, "interiors.py", "misfit and 4 or second or nested or custom or reduced_value or host"),
    ],
)
def test_faults_loops_and_derivatives(ranks, names, left_out):
    """On NumPy, derivatives run in stages as they do on a lazy context, and nothing is compiled."""
    names = f"faults.py solvers.py derivatives.py {names}"
    run_tests(ranks, names, "numpy", "-k", f"not (compiled or {left_out})")


def test_scheduling():
    run_tests(2, "scheduling.py", "lazy-cpu lazy-opencl lazy-jax")


def test_faults():
    run_tests(2, "faults.py", CONTEXTS)


@pytest.mark.parametrize(("ranks", "backends"), [(2, "numpy lazy-jax"), (3, "numpy")])
def test_refusals_on_one_rank(ranks, backends):
    run_tests(ranks, "refusals.py", backends)


def test_pytatos_send_and_receive_nodes():
    run_tests(3, "pytato_messages.py", "lazy-cpu")


def test_packets():
    run_tests(2, "packets.py", "numpy")


def test_a_job_ends_well_after_a_long_message_was_given_up():
    code = """
        actx = distributed.create_array_context("numpy")
        grid = distributed.CartesianGrid((2 * 10**6,), comm=comm)
        try:
            grid.gather(actx, np.ones(10**6 * comm.rank))
        except (ValueError, distributed.CommunicationError) as error:
            print(type(error).__name__ + "\\n", end="")
        comm.Barrier()
    """
    done = run_job(2, code)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.split()) == ["CommunicationError", "ValueError"]


def test_bad_input():
    run_tests(1, "bad_input.py", "numpy")


@pytest.mark.parametrize("waiting", ["comm.Barrier()", "distributed.allreduce(actx, 1, comm=comm)"])
def test_an_exception_on_one_rank_ends_the_job(waiting):
    code = f"""
        actx = distributed.create_array_context("numpy")
        if comm.rank == 1:
            raise KeyError("lost")
        {waiting}
    """
    done = run_job(2, code)
    assert done.returncode != 0
    assert "KeyError: 'lost'" in done.stderr
    assert "rank 1 has failed" in done.stderr
    assert "TIMED OUT" not in done.stdout + done.stderr


def test_a_rank_that_leaves_ends_the_job_after_the_timeout():
    code = """
        actx = distributed.create_array_context("numpy")
        if comm.rank == 0:
            distributed.sendrecv(actx, np.ones(10**6), comm=comm, dest=1, source=None)
    """
    done = run_job(2, code, ARRAYCTX_MPI_TIMEOUT="0.5")
    assert done.returncode != 0
    assert "rank 0 has waited 0.5 s for rank 1 to receive its message" in done.stderr


@pytest.mark.parametrize("end", ["", "MPI.Finalize()"])
def test_deferred_messages_are_settled_at_the_end(end):
    code = f"""
        actx = distributed.create_array_context("lazy-jax")
        x = actx.from_numpy(np.ones(10 + int(os.environ["ODD"]) * comm.rank))
        y = distributed.sendrecv(actx, x, comm=comm, dest=1 - comm.rank, source=1 - comm.rank)
        if comm.rank == 0 and os.environ["ODD"] == "0":
            print(actx.to_numpy(y).sum())
        {end}
    """
    done = run_job(2, code, ODD="0")
    assert (done.returncode, done.stdout) == (0, "10.0\n"), done.stderr
    done = run_job(2, code, ODD="1")
    assert done.returncode != 0
    assert "float64[11]" in done.stderr


@pytest.mark.parametrize(
    ("sender", "receiver", "words"),
    [
        ("sendrecv(actx, x, comm=own, dest=0, source=None)", "own.Free()", "freed before sendrecv"),
        ("own.Send(np.ones(3), 0, 32767)", "", "rank 1 has sent a message of its own"),
    ],
)
def test_misuse_of_the_communicator(sender, receiver, words):
    code = f"""
        from arrayctx.distributed import sendrecv
        actx, own = distributed.create_array_context("lazy-opencl"), comm.Dup()
        x = actx.from_numpy(np.ones(10))
        if comm.rank == 0:
            _, y = [sendrecv(actx, x, comm=own, dest=None, source=1) for _ in range(2)]
            {receiver}
        comm.Barrier()
        actx.freeze(y) if comm.rank == 0 else {sender}
    """
    assert words in run_job(2, code).stderr


def test_ranks_share_one_disk_cache(tmp_path):
    code = """
        actx = distributed.create_array_context("lazy-opencl")
        f = actx.compile(lambda x: actx.np.sqrt(distributed.allreduce(actx, 2 * x, comm=comm)))
        result = actx.to_numpy(f(actx.from_numpy(np.full(3, 2.0))))
        found = comm.gather((result.tolist(), "loopy" in sys.modules))
        if comm.rank == 0:
            print({repr(result) for result, _ in found}, any(generated for _, generated in found))
    """
    printed = [run_job(4, code, ARRAYCTX_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    assert printed == ["{'[4.0, 4.0, 4.0]'} True\n", "{'[4.0, 4.0, 4.0]'} False\n"]


def test_each_rank_takes_a_device_and_a_share_of_the_cores():
    code = """
        import json
        cl, lazy = map(distributed.create_array_context, ["opencl", "lazy-jax"])
        device = cl.queue.device
        own = {
            "cores": sorted(os.sched_getaffinity(0)),
            "threads": device.max_compute_units,
            "opencl": device.platform.get_devices().index(device),
            "jax": lazy.freeze(lazy.np.ones(2) * 2)._data.device.id,
            "preallocates": os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"],
        }
        if found := comm.gather(own):
            print(json.dumps(found))
    """
    devices = {"POCL_DEVICES": "pthread pthread", "JAX_NUM_CPU_DEVICES": "2"}
    done = run_job(2, code, **devices)
    assert done.returncode == 0, done.stderr
    first, second = found = json.loads(done.stdout)
    assert [(each["opencl"], each["jax"]) for each in found] == [(0, 0), (1, 1)]
    assert sorted({*first["cores"], *second["cores"]}) == sorted(os.sched_getaffinity(0))
    assert len(os.sched_getaffinity(0)) == 1 or not set(first["cores"]) & set(second["cores"])
    assert first["preallocates"] == second["preallocates"] == "false"
    assert all(each["threads"] == len(each["cores"]) for each in found)


def test_the_example_prints_its_figures_once_and_draws(tmp_path):
    script, picture = HERE.parent / "examples" / "kelvin_helmholtz_mpi.py", tmp_path / "rho.png"
    options = ["--backend", "numpy", "--cells", "16", "--time", "0.1", "--output", picture]
    done = run_on_ranks(3, script, *options)
    assert (done.returncode, done.stdout.count("drift in mass")) == (0, 1), done.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("hiding", "environment", "remedy"),
    [
        ("sys.modules['mpi4py'] = None", {}, "pip install 'arrayctx[mpi]'"),
        ("", {"MPI4PY_LIBMPI": "libnone.so"}, "pip install mpich"),
    ],
)
def test_a_missing_mpi_says_what_to_install(hiding, environment, remedy):
    code = f"""
        import sys, arrayctx
        {hiding}
        try:
            import arrayctx.distributed
        except arrayctx.BackendUnavailableError as error:
            print(error)
    """
    assert remedy in run_python(code, **environment)
