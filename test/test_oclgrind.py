"""Both schedules in the Oclgrind simulator, which reports races and accesses out of bounds.

A process chooses its OpenCL drivers once, so each test runs a function of this file in a new one.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pyopencl as cl
import pytest
import random_loops
import test_offloading
from helpers import random, run_python
from schedule_cases import CASES, NEWER, check_case, check_newer

import arrayctx
from arrayctx.library.linalg import tridiagonal
from arrayctx.loops import cpu
from arrayctx.targets.opencl.builder import Builder
from arrayctx.targets.opencl.devices import default_queue

#: All but the cases with the most kernels, and those for forms that only a GPU has.
FOR_GPUS = ["product", "batched product", "long product", "transposes", "long segments"]
QUICK = [name for name in CASES if name not in ("long scan", "long scatters", *FOR_GPUS)]


@pytest.fixture
def simulate(tmp_path):
    """Calls a function under Oclgrind, and gives all that Oclgrind objects to."""
    program = shutil.which("oclgrind")
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Oclgrind is not installed")
    (driver,) = Path(program).resolve().parents[1].glob("lib*/**/liboclgrind-rt-icd.so")
    (tmp_path / "oclgrind.icd").write_text(f"{driver}\n")

    def run(function, *args, **settings):
        run_python(
            f"""
            import sys
            sys.path.insert(0, {str(Path(__file__).parent)!r})
            from test_oclgrind import {function.__name__} as function
            function(*{args!r})
            """,
            OCL_ICD_VENDORS=str(tmp_path),
            PYOPENCL_CTX="oclgrind",
            PYOPENCL_NO_CACHE="1",
            # The optimiser emits instructions that Oclgrind lacks, and drops unused reads.
            OCLGRIND_BUILD_OPTIONS="-cl-opt-disable",
            OCLGRIND_LOG=str(tmp_path / "log"),
            OCLGRIND_DATA_RACES="1",
            OCLGRIND_UNIFORM_WRITES="1",
            OCLGRIND_COMPUTE_UNITS="2",
            OCLGRIND_NUM_THREADS="1",
            OCLGRIND_MAX_ERRORS="5",
            **settings,
        )
        return (tmp_path / "log").read_text()

    return run


def run_cases(backend, schedule, names, size_of=lambda nbytes: nbytes):
    """Each case has a new context without a pool, so that no buffer has room to spare."""
    queue = default_queue()
    assert queue.device.platform.name == "Oclgrind"

    def allocator(nbytes):
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size_of(nbytes))

    # Cases that are small enough to simulate must still be shared among workers.
    with mock.patch.object(cpu, "WORK_PER_WORKER", 100):
        for name in names:
            options = {"queue": queue, "allocator": allocator, "schedule": schedule}
            check = check_case if name in CASES else check_newer
            check(arrayctx.create_array_context(backend, **options), name)


def run_loops(schedule, seeds):
    actx = arrayctx.create_array_context("lazy-opencl", schedule=schedule)
    assert actx.queue.device.platform.name == "Oclgrind"
    assert list(random_loops.check_seeds(actx, seeds, large=0)) == []


def run_newer():
    with mock.patch.object(tridiagonal, "LONG_SYSTEM", 16):
        run_cases("lazy-opencl", "gpu", NEWER)
    actx, u = arrayctx.create_array_context("lazy-opencl", schedule="gpu"), random(35)
    limit = test_offloading.TRIPS * u.nbytes // 4
    gradient, want = test_offloading.gradient_of_loop(actx), test_offloading.gradient_by_hand(u)
    assert test_offloading.check(actx, gradient, want, u, limit=limit).moves


def run_without_barriers():
    build = Builder.program

    def faulty(self, source):
        return build(self, source.replace("barrier(CLK_LOCAL_MEM_FENCE);", ""))

    with mock.patch.object(Builder, "program", faulty), suppress(AssertionError):
        run_cases("lazy-opencl", "gpu", ["rows"])


def run_with_a_short_result(schedule):
    result_bytes = CASES["short columns"][1][0].nbytes
    with suppress(cl.Error):
        run_cases("lazy-opencl", schedule, ["short columns"], lambda n: n - 8 * (n == result_bytes))


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("backend", ["lazy-opencl", "opencl"])
def test_no_race_and_no_access_out_of_bounds(simulate, backend, schedule):
    names = [name for name in CASES if schedule == "gpu" or name not in FOR_GPUS]
    if backend == "opencl":
        names = QUICK + ["batched product", "transposes"] * (schedule == "gpu")
    assert simulate(run_cases, backend, schedule, names) == ""


def test_the_newer_operations_and_an_offloaded_tape(simulate):
    assert simulate(run_newer) == ""


def test_loops_and_updates_in_place(simulate):
    assert simulate(run_loops, "gpu", [5]) == ""


def test_a_small_device(simulate):
    limits = {"OCLGRIND_MAX_WGSIZE": "24", "OCLGRIND_LOCAL_MEM_SIZE": "256"}
    assert simulate(run_cases, "lazy-opencl", "gpu", [*QUICK, "batched product"], **limits) == ""


def test_a_race_is_noticed(simulate):
    assert "data race at local memory" in simulate(run_without_barriers)


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_a_write_out_of_bounds_is_noticed(simulate, schedule):
    assert "Invalid write of size" in simulate(run_with_a_short_result, schedule)
