"""``python -m arrayctx selftest``."""

import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import arrayctx
from arrayctx.selftest import speed, supervisor
from arrayctx.selftest.case import differences
from arrayctx.selftest.context_cases import CASES
from arrayctx.selftest.worker import JOBS, _Tester
from arrayctx.targets.opencl.builder import Builder

FAULTS = """
import os, sys, time
from arrayctx import ArrayContext

def crash(*args):
    print("the driver gives up", file=sys.stderr, flush=True)
    os._exit(9)

loop = ArrayContext.fori_loop
ArrayContext.fori_loop = lambda self, start, stop, *rest: loop(self, start, stop - 1, *rest)
ArrayContext.scan = lambda *args, **options: 1 / 0
ArrayContext.while_loop = crash
ArrayContext.cond = lambda *args: time.sleep(60)
"""


def run(*arguments, **environment):
    command = [sys.executable, "-m", "arrayctx", "selftest", *arguments]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_the_references_agree_with_the_numpy_context():
    """The cases that are NumPy's own would compare it with itself."""
    tester = _Tester("numpy", None)
    assert [(x.name, found) for x in CASES if (found := tester.run(x)).state != "ok"] == []


def test_each_planted_fault_is_reported_and_hides_no_other_case(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    only = ["--only", "loops", "--only", "known answer"]
    status, report = run("numpy", *only, "--timeout", "1.5", PYTHONPATH=path)
    assert status == 1
    for words in [
        "WRONG loops: fori_loop result 0 (float64[10007]) is wrong in 10,007 of 10,007 entries",
        "RAISED loops: scan ZeroDivisionError",
        "CRASHED loops: while_loop the process ended with status 9 the driver gives up",
        "HUNG loops: cond and switch it did not end within 1.5 s",
        "ok random: Threefry's known answer FAILED: 2 wrong, 1 raised, 1 crashed, 1 hung, 1 ok",
    ]:
        assert words in report


def test_one_wrong_bit_in_generated_code_is_found(monkeypatch):
    build = Builder.program
    monkeypatch.setenv("ARRAYCTX_CACHE_LIMIT", "0")
    plant = partial(re.sub, r"(out0\[.*\] = )", r"\1 1.0000000000000002 * ")
    monkeypatch.setattr(Builder, "program", lambda self, text: build(self, plant(text)))
    state, lines = _Tester("lazy-opencl", "gpu").run(JOBS["pointwise: exact division and roots"])
    assert (state, len(lines)) == ("WRONG", 1)


@pytest.mark.parametrize(
    ("got", "words"),
    [
        ([np.ones(3, "f4")], "is float32[3], and should be float64[3]"),
        ([np.ones((1, 3))], "is float64[1, 3], and should be float64[3]"),
        ([np.array([1, np.nan, 1])], "at [1] it is nan, and should be 1.0"),
        ([np.array([1, 1, 1 + 1e-9])], "wrong in 1 of 3 entries"),
        ([np.ones(3)] * 2, "there are 2 results"),
    ],
)
def test_differences_are_described(got, words):
    (text,) = differences(got, [np.ones(3)], is_exact=False)
    assert words in text


def test_a_speed_is_a_share_of_the_peak():
    actx = arrayctx.create_array_context("lazy-cpu")
    text = speed.measure(speed.TIMINGS[0]._replace(side=64), actx, actx._pipeline.target.roofline)
    assert "% of the measured peak" in text


def test_a_context_that_cannot_be_made_fails():
    status, report = run("lazy-opencl", PYOPENCL_CTX="no such driver")
    assert (status, "the context could not be made" in report) == (1, True)


def test_bad_arguments_are_refused():
    assert run("numpy", "--schedule", "gpu")[0] == 2
    with pytest.raises(ValueError, match="no case has 'ftt' in its name"):
        supervisor.select(["fft", "ftt"])
