"""What is particular to lazy-cpu: its threads, its compiler, and what can go wrong with them."""

import os
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_same, check, random, run_python
from pytools.tag import Tag

import arrayctx
from arrayctx.targets.native import builder, machine, runtime, toolchain
from arrayctx.util.memory import MIN_POOL_BYTES

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals, fork or a shell")


@pytest.fixture
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


@pytest.fixture
def builds(monkeypatch):
    """Grows each time that a program is built."""
    calls, build = [], builder.build
    monkeypatch.setattr(builder, "build", lambda *a: calls.append(None) or build(*a))
    return calls


def doubled(actx, n=7):
    assert_same(
        actx.to_numpy(actx.compile(lambda x: 2 * x)(actx.from_numpy(random(n)))), 2 * random(n)
    )


def test_results_have_the_same_bits_with_any_number_of_threads():
    def f(xp, a, v):
        sums = [xp.sum(a), xp.sum(a, 0), xp.sum(a * a, 1), xp.sum(v.astype("f4")), xp.var(v)]
        return [*sums, a @ a.T, v @ v, xp.sin(a) + xp.roll(xp.exp(a), 1, 1), xp.prod(1 + v / 1e6)]

    results = []
    for threads in (1, 2, 5):
        actx = arrayctx.create_array_context("lazy-cpu", threads=threads, cache_dir=None)
        run = actx.compile(lambda *args, xp=actx.np: f(xp, *args))
        args = actx.from_numpy((random(301, 1003), random(1_000_003)))
        results += [[each.tobytes() for each in actx.to_numpy(run(*args))] for _ in range(3)]
    assert all(each == results[0] for each in results)


@pytest.mark.parametrize("length", [4, 7, 8, 9, 17, 63, 65, 100_003])
def test_overlapping_vectors_repeat_no_update(cpu, length):
    def f(u, small, index):
        return u + 1, small + small, small > 3, cpu.np.at(u)[index].add(1.0)

    u, small = random(length), np.arange(length).astype("i1")
    run = cpu.compile(f, donate_argnames=["u", "small"])
    got = run(*cpu.from_numpy((u, small, np.ones(length, bool))))
    assert_same(cpu.to_numpy(got), (u + 1, small + small, small > 3, u + 1), rtol=0)


def test_the_number_of_threads_is_checked(monkeypatch):
    monkeypatch.setenv("ARRAYCTX_THREADS", "3")
    assert arrayctx.LazyCPUArrayContext().threads == 3
    assert "1 thread," in arrayctx.LazyCPUArrayContext(threads=np.int64(1)).device_name
    for bad, error in [(0, ValueError), (-2, ValueError), (1.5, TypeError), (True, TypeError)]:
        with pytest.raises(error, match="threads"):
            arrayctx.LazyCPUArrayContext(threads=bad)
    for bad in ("0", "many"):
        monkeypatch.setenv("ARRAYCTX_THREADS", bad)
        with pytest.raises(ValueError, match="ARRAYCTX_THREADS"):
            arrayctx.LazyCPUArrayContext()


def test_the_default_threads_keep_to_the_mask_the_quota_and_the_ranks(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48), raising=False)
    monkeypatch.setattr(machine, "_quotas", list)
    assert machine.usable_cores() == 48
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4")
    assert machine.usable_cores() == 16
    monkeypatch.setattr(machine, "_quotas", lambda: [9, 3])
    assert machine.usable_cores() == 3
    monkeypatch.setenv("MPI_LOCALNRANKS", "100")
    assert machine.usable_cores() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has them")
def test_quotas_are_read_from_both_versions_of_control_groups(tmp_path):
    files = {
        "membership": "0::/jobs/mine\n3:cpu,cpuacct:/old\n2:memory:/old\n",
        "cpu.max": "max 100000\n",
        "jobs/cpu.max": "250000 100000\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/old/cpu.cfs_quota_us": "500000\n",
        "cpu,cpuacct/old/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine._quotas(tmp_path / "membership", tmp_path) == [3, 5]


def test_calls_from_several_threads_share_the_pool_and_no_scratch(cpu):
    f = cpu.compile(lambda x: cpu.np.exp(x) + cpu.np.exp(x)[::-1])
    arrays = [cpu.from_numpy(random(200_000, seed=k)) for k in range(4)]
    wanted = [cpu.to_numpy(f(x)) for x in arrays]

    def agrees(x, want):
        return all(np.array_equal(cpu.to_numpy(f(x)), want) for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, arrays, wanted))


def test_a_steady_loop_allocates_nothing_and_growth_is_bounded(cpu):
    pool, f = cpu._target.pool, cpu.compile(lambda x: cpu.np.sin(x) + cpu.np.sin(x)[::-1])
    x, managed = cpu.from_numpy(random(100_000)), []
    for _ in range(6):
        x = f(x)
        managed.append(pool.managed_bytes)
    assert len(set(managed)) == 1
    host = np.ones(4_000_000)
    for n in range(100_000, host.size, 100_000):
        cpu.from_numpy(host[:n])
        assert pool.managed_bytes < 3 * host.nbytes + MIN_POOL_BYTES
    cpu.release_memory()
    assert x.nbytes <= pool.managed_bytes < 1.2 * x.nbytes


def test_a_frozen_array_outlives_its_context_and_keeps_its_memory(cpu):
    frozen = cpu.freeze(cpu.from_numpy(random(50_000)))
    for seed in range(3):
        cpu.from_numpy(random(50_000, seed=1 + seed))
    other = arrayctx.create_array_context("lazy-cpu")
    assert other.thaw(frozen)._value() is frozen._data
    for actx in (other, arrayctx.create_array_context("numpy")):
        assert_same(actx.to_numpy(actx.thaw(frozen)), random(50_000), rtol=0)


def test_subnormal_numbers_survive_whatever_the_compiler_is_told(monkeypatch):
    monkeypatch.setenv("CC", " ".join([*next(toolchain.candidates()).command, "-ffast-math"]))
    actx, x = arrayctx.create_array_context("lazy-cpu"), np.array([5e-324, 1e16, np.inf] * 9)
    with np.errstate(invalid="ignore"):
        check(actx, lambda xp, x: (x * 2, (x + 1) - x, xp.isnan(x - x)), x, rtol=0)
    assert np.float64(5e-324) * 2 == 1e-323


def test_names_and_tags_stay_text(cpu):
    @dataclass(frozen=True)
    class Note(Tag):
        text: str

    odd = '*/ "; abort(); $(touch made) \\\n#error'

    def f(named):
        hints = [arrayctx.NameHint(each) for each in ("long", "run", "température", "__asm__")]
        return {odd: [cpu.tag([h, Note(odd)], named[odd] + k) for k, h in enumerate(hints)]}

    f.__name__ = odd
    run, given = cpu.compile(f), {odd: cpu.from_numpy(random(3))}
    assert_same(cpu.to_numpy(run(given))[odd], [random(3) + k for k in range(4)])
    assert "abort" not in run.plan(given).source


def test_the_profile_counts_each_kernel():
    actx = arrayctx.create_array_context("lazy-cpu", profile_kernels=True)
    f, x = actx.compile(lambda x: x / x.sum()), actx.from_numpy(random(500_000))
    for _ in range(3):
        f(x)
    kernels = actx.profile(reset=True).kernels
    assert {k.kernel.name for k in kernels} == {k.name for k in f.plan(x).kernels}
    assert all(k.calls == 3 and k.seconds > 0 for k in kernels)
    assert not actx.profile().kernels


def test_the_cache_key_covers_the_processor_but_not_the_threads(tmp_path, monkeypatch, builds):
    for threads in (1, 2):
        doubled(arrayctx.create_array_context("lazy-cpu", cache_dir=tmp_path, threads=threads))
    assert len(builds) == 1
    monkeypatch.setattr(machine, "features", list)
    doubled(arrayctx.create_array_context("lazy-cpu", cache_dir=tmp_path))
    assert len(builds) == 2


def test_damaged_entries_are_built_again(tmp_path):
    code = """
        import numpy as np, arrayctx
        actx = arrayctx.create_array_context("lazy-cpu")
        print(actx.compile(lambda x: 2 * x)(actx.from_numpy(np.ones(1))))
    """
    folder = tmp_path / "a 'quoted' $folder"
    folder.mkdir()
    environment = dict.fromkeys(["ARRAYCTX_CACHE_DIR", "TMPDIR"], str(folder))
    assert run_python(code, **environment) == "[2.]\n"
    for entry in (entries := list(folder.glob("*.entry"))):
        entry.write_bytes(entry.read_bytes()[:-999] + bytes(999)[:-1] + b"?")
    assert len(entries) == 2
    assert run_python(code, **environment) == "[2.]\n"


@pytest.fixture
def unreliable(tmp_path, monkeypatch):
    """A context whose compiler first runs the script in a file, and that file."""
    (mischief := tmp_path / "mischief").touch()
    real = " ".join(next(toolchain.candidates()).command)
    (script := tmp_path / "cc").write_text(f'#!/bin/sh\n. {mischief}\nexec {real} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    return arrayctx.create_array_context("lazy-cpu", cache_dir=tmp_path / "cache"), mischief


@posix
def test_a_failed_build_is_reported_and_not_remembered(unreliable):
    actx, mischief = unreliable
    for script, words in [
        ("echo 'no room \377'; exit 3", "status 3:\nno room"),
        ("exit 0", "made no library"),
        ("echo nonsense > library.so; exit 0", "cannot be loaded"),
    ]:
        mischief.write_text(script, "latin-1")
        with pytest.raises(arrayctx.BuildError, match=words):
            doubled(actx)
    mischief.write_text("")
    doubled(actx)


@posix
def test_a_build_can_be_interrupted(unreliable):
    actx, mischief = unreliable
    mischief.write_text(f"kill -INT {os.getpid()}; exec sleep 600")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            doubled(actx)
    finally:
        signal.signal(signal.SIGINT, previous)
    mischief.write_text("")
    doubled(actx)


@posix
def test_a_long_call_can_be_interrupted():
    """Left alone, it would take minutes, and the watchdog would end it."""
    code = """
        import faulthandler, signal, numpy as np, arrayctx
        faulthandler.dump_traceback_later(60, exit=True)
        actx = arrayctx.create_array_context("lazy-cpu", threads=2)
        def pairs(x, rounds):
            for _ in range(rounds):
                x = actx.np.sum(actx.np.exp(-x[:, None] * x), 1)
            return x
        f = actx.compile(pairs, static_argnames="rounds")
        x = actx.from_numpy(np.ones(50_000))
        f.plan(x, 300)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            f(x, 300)
        except KeyboardInterrupt:
            print(round(float(f(x[:2000], 1)[0])))
    """
    assert run_python(code) == "736\n"


def test_dropping_an_array_runs_no_code_that_could_swallow_an_interrupt(cpu):
    arrays, calls = [cpu.compile(lambda x: 2 * x)(cpu.from_numpy(random(10_000)))], []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    arrays.clear()
    sys.setprofile(None)
    assert calls == []


def test_a_missing_compiler_is_explained(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(arrayctx.BackendUnavailableError, match=r"\$CC names 'no-such-compiler'"):
        arrayctx.create_array_context("lazy-cpu")
    for command, words in [('cc "', r"\$CC is not a command"), (sys.executable, r"Unset \$CC")]:
        monkeypatch.setenv("CC", command)
        with pytest.raises(arrayctx.BackendUnavailableError, match=words):
            arrayctx.create_array_context("lazy-cpu")
    monkeypatch.delenv("CC")
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(arrayctx.BackendUnavailableError, match=r"arrayctx\[cpu\]"):
        arrayctx.create_array_context("lazy-cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_running_out_of_memory_is_an_error():
    code = """
        import resource, numpy as np, arrayctx
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
        xp = (actx := arrayctx.create_array_context("lazy-cpu")).np
        large = actx.compile(lambda x: xp.cumsum(x + xp.zeros(10**9))[-1])
        for attempt in (lambda: xp.ones(10**9) * 2, lambda: large(1.0), lambda: xp.ones(2**62)):
            try:
                actx.wait(attempt())
            except MemoryError as error:
                print(str(error).split()[2])
        print(xp.ones(10**6).sum())
    """
    assert run_python(code).split() == ["8", "8", "3.69e+07", "1000000.0"]


@posix
def test_a_forked_child_has_threads_of_its_own():
    code = """
        import os, signal, threading, numpy as np, arrayctx
        actx = arrayctx.create_array_context("lazy-cpu", threads=3)
        f, x = actx.compile(lambda x: (x * x).sum()), actx.from_numpy(np.ones(10**6))
        f(x)
        def busy():
            while True:
                f(x)
        threading.Thread(target=busy, daemon=True).start()
        for _ in range(5):
            if not (pid := os.fork()):
                signal.alarm(30)
                new = actx.compile(lambda x: (x + x).sum())
                os._exit(int([float(f(x)), float(new(x))] != [1e6, 2e6]))
            print(os.waitpid(pid, 0)[1], end="", flush=True)
    """
    assert run_python(code) == "00000"


@posix
def test_a_child_that_a_signal_handler_forks_gets_no_unfinished_result():
    code = """
        import os, signal, numpy as np, arrayctx
        actx = arrayctx.create_array_context("lazy-cpu", threads=2)
        def pairs(x, rounds):
            for _ in range(rounds):
                x = actx.np.sum(actx.np.exp(-x[:, None] * x), 1)
            return x
        f = actx.compile(pairs, static_argnames="rounds")
        x = actx.from_numpy(np.ones(20_000))
        f.plan(x, 100)
        def fork(*_):
            if pid := os.fork():
                os._exit(os.waitpid(pid, 0)[1])
            signal.alarm(60)
        signal.signal(signal.SIGVTALRM, fork)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        try:
            f(x, 100)
        except RuntimeError as error:
            print(error, round(float(f(x[:2000], 1)[0])))
    """
    assert run_python(code) == "a signal handler forked during a compiled call 736\n"


def test_a_long_kernel_has_many_tasks_between_which_it_can_be_interrupted(cpu):
    f = cpu.compile(lambda x: cpu.np.sum(cpu.np.exp(-x[:, None] * x), 1))
    (kernel,) = f.plan(cpu.from_numpy(np.ones(1_000_000))).kernels
    assert int(kernel.note.split()[0]) >= 500


def test_only_old_files_of_loaded_libraries_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name, age in [("loaded-old", 3600), ("loaded-new", 1), ("other", 3600)]:
        (folder := tmp_path / f"arrayctx-{name}").mkdir()
        (folder / toolchain.LIBRARY_NAME).touch()
        os.utime(folder, (time.time() - age,) * 2)
    runtime._remove_leftovers()
    assert {each.name for each in tmp_path.iterdir()} == {"arrayctx-loaded-new", "arrayctx-other"}


def test_compiling_imports_no_other_runtime():
    code = """
        import sys, numpy as np, arrayctx
        actx = arrayctx.create_array_context("lazy-cpu", cache_dir=None)
        actx.compile(lambda x: actx.np.sin(x) @ x)(actx.from_numpy(np.ones(9)))
        print({"islpy", "jax", "loopy", "numpy.ma", "pyopencl"} & sys.modules.keys())
    """
    assert run_python(code) == "set()\n"
