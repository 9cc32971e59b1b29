"""The wheel, built from the sdist and installed outside the checkout, with its command line."""

import email
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from arrayctx.diagnosis import examine

ROOT = Path(__file__).parents[1]
EXTRAS = ["jax", "loopy", "mpi4py", "pyopencl", "pytato", "ziglang"]


def python(*arguments, cwd, status=0, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    work = tmp_path_factory.mktemp("package")
    python("-m", "hatchling", "build", "-t", "sdist", "-d", work, cwd=ROOT)
    with tarfile.open(next(work.glob("*.tar.gz"))) as sdist:
        sdist.extractall(work / "source", filter="data")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", work, cwd=next(work.glob("source/*")))
    options = ["--no-deps", "--no-index", "--target", "site"]
    python("-m", "pip", "install", *options, next(work.glob("*.whl")), cwd=work)
    return work / "site"


@pytest.fixture
def run(site, tmp_path):
    """Runs Python on the wheel in an empty folder, where some packages may seem to be missing."""
    shutil.copy(ROOT / "test" / "typed_program.py", tmp_path)

    def run(*arguments, hidden=(), **options):
        (tmp_path / "sitecustomize.py").write_text(
            f"import sys; sys.modules.update(dict.fromkeys({hidden!r}))"
        )
        path = os.pathsep.join(map(str, [site, *[tmp_path] * bool(hidden)]))
        cache = tmp_path / "cache"
        return python(
            *arguments, cwd=tmp_path, PYTHONPATH=path, ARRAYCTX_CACHE_DIR=cache, **options
        )

    return run


def test_the_wheel_has_the_whole_package_and_needs_two_others(site, run):
    def files(package):
        found = (each.relative_to(package) for each in package.rglob("*.*"))
        return {each for each in found if each.suffix != ".pyc"}

    assert run("-c", "import arrayctx; print(arrayctx.__file__)").startswith(str(site))
    assert files(site / "arrayctx") == files(ROOT / "arrayctx")
    metadata = email.message_from_bytes(next(site.glob("*.dist-info/METADATA")).read_bytes())
    required = [each for each in metadata.get_all("Requires-Dist") if "extra" not in each]
    assert [each.split(">=")[0] for each in required] == ["numpy", "pytools"]


def test_a_compiled_step_runs_and_its_cache_can_be_cleared(run, tmp_path):
    assert run("typed_program.py", ARRAYCTX_BACKEND="lazy-opencl") == "[0. 1. 2. 1.]\n"
    (notes := tmp_path / "cache" / "notes.txt").write_text("mine")
    count = len(list(tmp_path.glob("cache/*.entry")))
    assert count > 1
    assert f"has {count} programs" in run("-m", "arrayctx", "cache")
    assert f"Removed {count} programs" in run("-m", "arrayctx", "cache", "--clear")
    assert list(notes.parent.iterdir()) == [notes]
    assert "whole number" in run("-m", "arrayctx", "cache", ARRAYCTX_CACHE_LIMIT="big", status=1)


def test_without_extras_numpy_works_and_the_rest_says_what_to_install(run):
    assert run("typed_program.py", hidden=EXTRAS) == "[0. 1. 2. 1.]\n"
    printed = run("-m", "arrayctx", hidden=EXTRAS)
    assert (printed.count(" ok "), printed.count(" missing ")) == (2, 9)
    assert all(f"'arrayctx[{each}]'" in printed for each in ("cpu", "opencl,pocl", "jax", "mpi"))
    assert "The default is numpy." in printed


def test_the_selftest_needs_no_extra_and_no_pytest(run):
    only = ["--only", "empty", "--only", "while_loop"]
    printed = run("-m", "arrayctx", "selftest", "numpy", *only, hidden=[*EXTRAS, "pytest"])
    assert "PASSED: 2 ok" in printed


def test_a_typed_program_passes_mypy(run):
    assert "Success" in run("-m", "mypy", "--strict", "typed_program.py")


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        ("lazy-cpu", "thread"),
        ("lazy-opencl", "compute unit"),
        ("default", "lazy-cpu"),
        ("OpenCL", "PYOPENCL_CTX=0:0"),
        ("JAX", "0: "),
        ("MPI", "MPI"),
    ],
)
def test_what_works_is_described(subject, words):
    state, lines = examine(subject)
    assert (state, words in lines[0]) == ("ok", True)


@pytest.mark.parametrize("status", [0, 9])
def test_a_context_that_crashes_is_reported_as_broken(tmp_path, monkeypatch, status):
    (tmp_path / "jax.py").write_text(
        rf"import os; os.write(1, b'\xff'); os.write(2, b'bad luck'); os._exit({status})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    state, lines = examine("lazy-jax")
    assert (state, lines[0]) == ("broken", "bad luck")
