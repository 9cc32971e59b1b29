"""The C of lazy-cpu with Zig, for other processors and systems, and under sanitizers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, random, run_python
from schedule_cases import CASES

import arrayctx
from arrayctx.targets.native import builder, fourier, machine, runtime, toolchain

HERE = Path(__file__).parent


def math_library(xp, x):
    single = x.astype("f4")
    return xp.sin(x * 1e6), xp.arctan2(x, x[::-1]), x**x, x % 0.25, xp.log2(single), xp.cos(single)


def undefined_in_c(xp, n, x):
    small, wide = n.astype("i1"), xp.where(xp.isfinite(x) & (abs(x) < 1e9), x.astype("i4"), 0)
    overflows = n * n + n, -n, abs(n), n // n[::-1], n % n[::-1], n.astype("u2") * n.astype("u2")
    return *overflows, n << n[::-1], small >> small[::-1], small << 7, wide


WHOLE = np.array([-(2**63), 2**63 - 1, 65535, 64, 5, 0, 63, 0, 70, -3, -1] * 3)
SAMPLE = [
    *CASES.values(),
    (math_library, random(1003)),
    (undefined_in_c, WHOLE, np.array([np.nan, np.inf, -1e30, 3e9, -2.5] * 5)),
    (lambda xp, a, b: a @ b, random(37, 45), random(45, 53)),
    (lambda xp, x: xp.exp(1j * x) / (x - 2j), random(19)),
    (lambda xp, x: (x - xp.roll(x, 1, 1)) / xp.sum(x * x), random(301, 403)),
]


def check_sample(actx=None):
    """Compare the sample with NumPy as one program, and return the source of that."""
    actx = actx or arrayctx.create_array_context("lazy-cpu", threads=3, cache_dir=None)

    def run(xp, operands):
        return [case[0](xp, *own) for case, own in zip(SAMPLE, operands, strict=True)]

    f, host = actx.compile(lambda operands: run(actx.np, operands)), [case[1:] for case in SAMPLE]
    operands = actx.from_numpy(host)
    results = actx.to_numpy(f(operands))
    assert np.longdouble(7) % 4 == 3, "the x87 registers were left in use"
    with np.errstate(all="ignore"):
        assert_same(results, run(np, host))
    return f.plan(operands).source


def check_sample_with(instructions):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "instruction_set", lambda: instructions)
        return check_sample()


def test_zig_serves_when_no_compiler_is_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    actx = arrayctx.create_array_context("lazy-cpu", cache_dir=None)
    assert actx.device_name.endswith(", zig)")
    check_sample(actx)


@pytest.mark.parametrize("instructions", [machine._AVX2, machine._SSE4], ids=lambda each: each.name)
def test_older_instructions(instructions):
    best = machine.instruction_set()
    if best not in machine._X86 or best.vector_bytes < instructions.vector_bytes:
        pytest.skip("this processor lacks them")
    check_sample_with(instructions)


@pytest.fixture(scope="module")
def portable_source():
    return check_sample_with(machine._BASELINE)


@pytest.mark.parametrize(
    "target", ["aarch64-linux-gnu", "aarch64-macos", "x86_64-macos", "x86_64-windows-gnu"]
)
def test_the_runtime_and_a_program_compile_for(target, portable_source, tmp_path, monkeypatch):
    """Linking would take many times as long, since Zig first builds that system's libraries."""
    monkeypatch.setattr(machine, "instruction_set", lambda: machine._BASELINE)
    flags = [*builder.flags_for(is_clang=True, fast_math=False), "-target", target, "-c"]
    flags += ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
    sources = {"bind_program": runtime.runtime_source(), "run": portable_source}
    for name, source in (sources | {"transform": fourier.source(np.dtype("f4"), 4)}).items():
        (tmp_path / "source.c").write_text(source)
        toolchain.zig_compiler()._run([[*flags, "source.c", "-o", f"{name}.o"]], str(tmp_path))
        assert name.encode() in (tmp_path / f"{name}.o").read_bytes()


def sanitizer(name):
    """Where GCC has the sanitizer's library."""
    if sys.platform == "linux" and shutil.which("gcc"):
        found = subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True)
        if os.path.isabs(found):
            return found.strip()
    return pytest.skip(f"there is no GCC with lib{name}")


def test_a_program_stays_within_its_buffers_and_within_what_c_defines():
    """Each buffer comes from malloc, with its exact size."""
    code = f"""
        import sys
        sys.path.insert(0, {str(HERE)!r})
        from arrayctx.targets.native import memory
        from test_generated_c import check_sample
        memory.MIN_POOLED = 1 << 62
        print(len(check_sample()) > 0)
    """
    flags = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    output = run_python(
        code,
        CC=f"env -u LD_PRELOAD gcc {flags}",
        LD_PRELOAD=sanitizer("asan"),
        ASAN_OPTIONS="detect_leaks=0",
        PYTHONMALLOC="malloc",
    )
    assert output == "True\n"


def test_the_pool_does_each_task_once_and_has_no_race(tmp_path):
    sanitizer("tsan")
    parts = map(runtime.read_source, ["interface.h", "system.h", "pool.c"])
    (tmp_path / "stress.c").write_text("\n".join([*parts, (HERE / "pool_stress.c").read_text()]))
    flags = ["-O1", "-g", "-fsanitize=thread", "-pthread"]
    subprocess.run(["gcc", *flags, "stress.c", "-o", "stress"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "stress"], capture_output=True, text=True, check=False)
    if "unexpected memory mapping" in done.stderr:
        pytest.skip("this GCC's sanitizer does not know this kernel's layout of memory")
    assert (done.stderr, done.stdout) == ("", "0 faults with 6 threads\n")


@pytest.mark.skipif(
    machine.instruction_set().vector_bytes < 32, reason="it is about AVX2 and later"
)
def test_gcc_vectorises_choices_and_functions_with_an_operand_from_outside_the_loop(tmp_path):
    sources = [
        *["x**1.4", "x**c", "c**x", "(x * c).astype('f4') ** 0.3", "xp.log(c + x) * (x > c)"],
        *["xp.where((c > 0.7) & (x < 1), x, 2)", "xp.where((c < 0.7) | ~(c < 1), x, 2)"],
        *["abs(x + 1j * c)", "xp.log(x + 1j * c)", "xp.sqrt(x + 1j * c)"],
    ]
    actx = arrayctx.create_array_context("lazy-cpu", cache_dir=None)
    functions = [eval(f"lambda xp, x, c: {each}") for each in sources]
    # Each has a shape of its own, and so a kernel.
    host = [(random(40, 256 + 64 * k), random(40, 1)) for k in range(len(sources))]

    def run(xp, operands):
        return [f(xp, *own) for f, own in zip(functions, operands, strict=True)]

    f, operands = actx.compile(lambda operands: run(actx.np, operands)), actx.from_numpy(host)
    assert_same(actx.to_numpy(f(operands)), run(np, host))
    (tmp_path / "program.c").write_text(source := f.plan(operands).source)
    command = ["gcc", *builder.flags_for(False, False), "-fopt-info-vec", "-S", "program.c"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    vectorised = set(map(int, re.findall(r"program.c:(\d+):.*loop vectorized", report.stderr)))
    loops = {
        k
        for k, line in enumerate(source.splitlines(), 1)
        if re.match(r" +FOR_(LANES|VECTORS)\(i\d", line)
    }
    assert len(loops) >= len(sources)
    assert loops <= vectorised
