"""Forks, limits on memory, and cache folders that cannot be written. Most need a new process."""

import os
import subprocess
import sys
import tempfile
import textwrap

import numpy as np
import pyopencl.tools
import pytest
from helpers import run_python

import arrayctx
from arrayctx.util import cache_home
from arrayctx.util.memory import MIN_POOL_BYTES

OPENCL = ["opencl", "lazy-opencl"]

FORKING = """
    import os, signal, sys, numpy as np, arrayctx

    def in_a_child(*jobs):
        sys.stdout.flush()
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
            return
        signal.alarm(20)
        for job in jobs:
            try:
                print(job())
            except arrayctx.BackendUnavailableError as error:
                print("refused" if "spawn" in str(error) else error)
        sys.stdout.flush()
        # JAX's own clean-up at a normal end would hang.
        (os._exit if "jax" in sys.modules else sys.exit)(0)

    def total(name=None, **options):
        return float(arrayctx.create_array_context(name, **options).np.ones(3).sum())
"""


@pytest.mark.parametrize("name", [*OPENCL, "jax", "lazy-jax"])
def test_a_forked_child_is_refused_and_the_parent_goes_on(name):
    code = f"""
    in_a_child(lambda: total({name!r}))
    actx = arrayctx.create_array_context({name!r})
    x, f = actx.from_numpy(np.ones(10**6)), actx.compile(lambda u: actx.np.add(u, 1))
    actx.wait(f(x))
    pending = f(x)
    in_a_child(
        lambda: total({name!r}),
        lambda: actx.from_numpy(np.ones(10**6)),
        lambda: f(x),
        lambda: actx.to_numpy(actx.np.sin(x)),
        total,
    )
    print(actx.to_numpy(f(pending))[0])
    """
    printed = run_python(FORKING + code, ARRAYCTX_BACKEND="").split()
    assert printed == ["3.0", *["refused"] * 4, "3.0", "3.0"]


def test_a_fork_after_the_users_own_use_of_opencl_and_jax():
    code = """
    import jax, pyopencl as cl
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    jax.numpy.ones(3)
    in_a_child(
        lambda: total("opencl", queue=queue), lambda: total("lazy-opencl"), lambda: total("jax")
    )
    """
    assert run_python(FORKING + code).split() == ["refused"] * 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lazy-opencl", ""),
        ("lazy-opencl", "use_memory_pool=False"),
        ("opencl", "allocator=MemoryPool(ImmediateAllocator(queue))"),
    ],
)
def test_memory_runs_out_under_a_limit_and_the_context_goes_on(name, options):
    code = f"""
        import resource, numpy as np, arrayctx
        from pyopencl.tools import ImmediateAllocator, MemoryPool
        from arrayctx.targets.opencl.devices import default_queue
        queue = default_queue()
        actx = arrayctx.create_array_context({name!r}, queue=queue, {options})
        x = actx.wait(actx.np.ones(10**6) * 2)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
        kept = []
        for size in (10**8, 10**6):
            try:
                while True:
                    kept.append(actx.wait(actx.np.ones(size) * 2))
            except MemoryError as error:
                print(f"{{8 * size}} bytes" in str(error), len(kept) > 0)
        del kept
        print(float((x * x).sum()))
    """
    assert run_python(code).split() == ["True", "False", "True", "True", "4000000.0"]


@pytest.mark.parametrize("name", OPENCL)
def test_the_pool_lets_go_of_sizes_that_do_not_come_again(name):
    actx, host, most = arrayctx.create_array_context(name), np.ones(1_000_000), 0
    for size in range(10_000, host.size, 10_000):
        actx.from_numpy(host[:size])
        most = max(most, actx.allocator.managed_bytes)
    assert isinstance(actx.allocator, pyopencl.tools.MemoryPool)
    assert most < 2.2 * host.nbytes + MIN_POOL_BYTES


def test_the_pool_keeps_what_a_steady_loop_needs(lazy_cl):
    pool, sizes = lazy_cl.allocator, []
    for _ in range(3):
        for nbytes in (MIN_POOL_BYTES, MIN_POOL_BYTES // 2, MIN_POOL_BYTES // 4):
            blocks = [lazy_cl._stream.allocate(nbytes) for _ in range(3)]
            sizes.append(pool.managed_bytes)
            del blocks
    assert len(set(sizes[2:])) == 1


@pytest.fixture
def below_a_file(tmp_path):
    """Not even root can make this folder."""
    (tmp_path / "file").touch()
    return str(tmp_path / "file" / "cache")


@pytest.mark.parametrize("name", ["numpy", "lazy-opencl"])
def test_an_unwritable_cache_home_is_no_error(tmp_path, below_a_file, name):
    code = f"""
        import numpy as np, arrayctx
        actx = arrayctx.create_array_context({name!r})
        x = actx.compile(lambda u: u + 1)(actx.from_numpy(np.ones(2)))
        kernel = arrayctx.make_loopy_program("{{[i]: 0<=i<2}}", "b[i] = 2 * a[i]")
        print(actx.to_numpy(actx.call_loopy(kernel, a=x)["b"]))
    """
    assert run_python(code, XDG_CACHE_HOME=below_a_file, TMPDIR=str(tmp_path)) == "[4. 4.]\n"


def test_a_stand_in_that_others_can_write_to_is_refused(monkeypatch, tmp_path, below_a_file):
    monkeypatch.setenv("XDG_CACHE_HOME", below_a_file)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    os.chmod(cache_home.cache_home(), 0o777)
    with pytest.raises(arrayctx.BackendUnavailableError, match="file/cache cannot be written"):
        arrayctx.create_array_context("opencl")
    assert os.environ["XDG_CACHE_HOME"] == below_a_file


def test_an_unwritable_folder_that_was_chosen_for_pocl_is_named(below_a_file):
    code = """
        import arrayctx
        try:
            print(arrayctx.create_array_context("opencl").device_name)
        except arrayctx.BackendUnavailableError as error:
            print(error)
    """
    printed = run_python(code, POCL_CACHE_DIR=below_a_file)
    assert f"{below_a_file} cannot be written" in printed or "compute units" in printed


@pytest.mark.parametrize("name", ["lazy-cpu", "lazy-opencl"])
def test_kernels_fit_a_small_stack(name):
    code = f"""
        import numpy as np, arrayctx
        actx, rng = arrayctx.create_array_context({name!r}), np.random.default_rng(0)
        a, b, c = rng.random((64, 4096)), rng.random((4096, 128)), rng.random((8, 30_000))
        f = lambda a, b, c: (a @ b, a[:, :2000] @ b[:2000], c @ c.T.copy().repeat(9, 1))
        got = actx.to_numpy(actx.compile(f)(*actx.from_numpy((a, b, c))))
        print([np.allclose(*pair, rtol=1e-12) for pair in zip(got, f(a, b, c))])
    """
    command = ["sh", "-c", 'ulimit -s 512 && exec "$@"', "sh", sys.executable, "-c"]
    done = subprocess.run([*command, textwrap.dedent(code)], capture_output=True, check=False)
    assert done.stdout == b"[True, True, True]\n", done.stderr
