"""Devices, drivers and allocators unlike the default ones, mocked on top of the real device."""

import gc
import sys
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pyopencl.tools
import pytest
from helpers import assert_same, check, random

import arrayctx
from arrayctx.core.spec import ArraySpec
from arrayctx.targets.opencl import devices
from arrayctx.targets.opencl.declarations import START_OF_SOURCE, with_declarations

OPENCL = ["opencl", "lazy-opencl"]
CPU, GPU = cl.device_type.CPU, cl.device_type.GPU


def context_with_own_builder(name, **options):
    queue = cl.CommandQueue(cl.Context([devices.default_queue().device]))
    return arrayctx.create_array_context(name, queue=queue, **options)


@pytest.fixture
def driver(monkeypatch):
    """Records each source that is built, and refuses any that has the word in ``refuses``."""
    driver, program = SimpleNamespace(sources=[], refuses=None), cl.Program

    def recording(context, source):
        driver.sources.append(own := source.rpartition(START_OF_SOURCE)[2])
        refused = driver.refuses is not None and driver.refuses in own
        return program(context, "#error refused" if refused else source)

    monkeypatch.setattr(cl, "Program", recording)
    return driver


@pytest.fixture
def no_float64(monkeypatch, driver):
    monkeypatch.setattr(cl.Device, "double_fp_config", 0)
    driver.refuses = "double"


@pytest.mark.usefixtures("no_float64")
@pytest.mark.parametrize("name", OPENCL)
def test_a_float32_step_needs_no_float64(name):
    def step(xp, u, dt, z):
        grid = xp.linspace(0, 1, 6, dtype=np.float32)
        return xp.where(u > dt, u + dt / 2 * grid, dt) - xp.mean(u), u * z

    actx, u = context_with_own_builder(name), random(6).astype(np.float32)
    compiled = actx.compile(lambda *args: step(actx.np, *args))
    for numbers in [(0.9, 1j), (1.1, 2 + 0.1j)]:
        assert_same(actx.to_numpy(compiled(actx.from_numpy(u), *numbers)), step(np, u, *numbers))


@pytest.mark.usefixtures("no_float64")
def test_time_stays_a_double_on_a_device_without_them():
    actx = context_with_own_builder("lazy-opencl")

    def step(u, t):
        return u + t.astype(np.float32), t + 0.1

    compiled, want = actx.compile(step), (np.ones(3, np.float32), np.float64(1 / 3))
    got = actx.from_numpy(want[0]), want[1]
    for _ in range(3):
        got, want = compiled(*got), step(*want)
    assert_same(actx.to_numpy(got), want, rtol=0)
    (kernel,) = compiled.plan(*got).kernels
    assert {line.line for line in kernel.source_lines} == {step.__code__.co_firstlineno + 1}


@pytest.mark.usefixtures("no_float64")
@pytest.mark.parametrize("name", OPENCL)
def test_a_float64_array_is_refused_on_a_device_without_them(name):
    actx = context_with_own_builder(name)
    u = actx.from_numpy(np.ones(3, np.float32))
    for wide in (lambda: u * np.float64(2), lambda: actx.np.ones(3), lambda: u.sum(dtype=float)):
        with pytest.raises(arrayctx.UnsupportedDTypeError, match="no double precision"):
            actx.to_numpy(wide())


@pytest.mark.usefixtures("no_float64")
def test_a_device_without_float64_is_no_default(monkeypatch):
    monkeypatch.delenv("ARRAYCTX_BACKEND", raising=False)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    actx = arrayctx.create_array_context()
    assert not isinstance(actx, arrayctx.LazyOpenCLArrayContext)
    assert float(actx.np.ones(3).sum()) == 3
    assert hasattr(arrayctx.create_array_context(schedule="gpu"), "queue")
    monkeypatch.setenv("PYOPENCL_CTX", "0")
    assert hasattr(arrayctx.create_array_context(), "queue")


def test_the_order_in_which_devices_are_preferred(monkeypatch):
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    kinds = {
        "discrete without float64": (GPU, 0, False),
        "cpu": (CPU, 63, True),
        "integrated": (GPU, 63, True),
        "discrete": (GPU, 63, False),
    }
    present = {
        name: SimpleNamespace(
            name=name, platform="one", type=kind, double_fp_config=fp, host_unified_memory=unified
        )
        for name, (kind, fp, unified) in kinds.items()
    }
    monkeypatch.setattr(devices, "all_devices", lambda: present)
    for name in reversed(kinds):
        assert {devices._choose_device(rank).name for rank in range(2)} == {name}
        del present[name]


@pytest.mark.parametrize("name", OPENCL)
def test_loose_rounding_warns_once_at_the_users_line(monkeypatch, name):
    monkeypatch.setattr(cl.Device, "single_fp_config", cl.device_fp_config.ROUND_TO_NEAREST)
    actx = arrayctx.create_array_context(name)
    single, double = actx.from_numpy((np.ones(3, np.float32), np.ones(3)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actx.wait([single * single, double / double])
        if name == "lazy-opencl":
            fast = arrayctx.create_array_context(name, fast_math=True)
            fast.wait(fast.np.sqrt(fast.from_numpy(np.ones(3, np.float32))))
        assert not caught
        actx.wait(actx.np.sqrt(single))
        actx.wait(single / single)
    (warning,) = caught
    assert "cannot round float32" in str(warning.message)
    assert (warning.category, warning.filename) == (RuntimeWarning, __file__)


def test_builtins_are_used_whatever_the_driver_is_called(monkeypatch, driver):
    monkeypatch.setattr(cl.Platform, "name", "Another OpenCL")
    actx = context_with_own_builder("lazy-opencl", cache_dir=None)
    check(actx, lambda xp, x: xp.sqrt(x), random(9), rtol=0)
    (source,) = driver.sources
    assert ("__builtin_sqrt(" in source) == bool(actx.queue.device.type & CPU)


def test_a_driver_that_refuses_builtins_is_asked_once(driver):
    driver.refuses = "__builtin_"
    actx = context_with_own_builder("lazy-opencl")
    check(actx, lambda xp, x: xp.sqrt(xp.floor(9 * x)), random(9).astype(np.float32), rtol=0)
    check(actx, lambda xp, x: xp.fmod(x, 0.3), random(9), rtol=0)
    assert not any("__builtin_" in source for source in driver.sources[1:])


def test_a_pool_of_shared_virtual_memory_can_be_dropped():
    queue = devices.default_queue()
    for _ in range(3):
        pool = pyopencl.tools.SVMPool(pyopencl.tools.SVMAllocator(queue.context, queue=queue))
        actx = arrayctx.create_array_context("lazy-opencl", queue=queue, allocator=pool)
        for length in range(1, 200, 7):
            assert_same(actx.to_numpy(actx.from_numpy(random(length))), random(length))
        actx.release_memory()
        del actx, pool
        gc.collect()
        queue.finish()


def test_a_copy_on_its_way_to_shared_virtual_memory_outlives_the_transfer():
    queue = devices.default_queue()
    memory = pyopencl.tools.SVMAllocator(queue.context)(8 * 64)
    actx = arrayctx.create_array_context("lazy-opencl", queue=queue)
    gate, stream, x = cl.UserEvent(queue.context), actx._stream, np.arange(64.0)
    x.flags.writeable = False
    cl.enqueue_barrier(queue, wait_for=[gate])
    threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    event = stream.start_transfer(memory, x, x.nbytes)
    litter = [np.full(64, -1.0) for _ in range(16)]  # These take any memory that was freed.
    event.wait()
    assert_same(stream.read(memory, ArraySpec(x.shape, x.dtype)), x)
    del litter


@pytest.mark.parametrize("name", OPENCL)
def test_shared_virtual_memory_as_the_allocator(name):
    queue, kept = devices.default_queue(), []

    def allocator(nbytes):  # PoCL 3.0 crashes if it is to free such memory through a queue.
        kept.append(pyopencl.tools.SVMAllocator(queue.context)(nbytes))
        return kept[-1]

    actx = arrayctx.create_array_context(name, queue=queue, allocator=allocator)
    x = random(6)
    x.flags.writeable = False
    u = actx.from_numpy(x)
    assert_same(actx.to_numpy(u[:2]), x[:2])
    check(actx, lambda xp, v: v[np.array([4, 0, 1])] * xp.asarray([1.0, 2, 3]), x)

    kernel = arrayctx.make_loopy_program("{[i]: 0<=i<6}", ["b[i] = b[i] + a[i]", "c[i] = a[i]"])
    plain = arrayctx.create_array_context(name, queue=queue)
    in_a_buffer = actx.thaw(plain.freeze(plain.from_numpy(x)))
    for b in (u.copy(), in_a_buffer):
        got = actx.to_numpy(actx.call_loopy(kernel, a=u, b=b))
        assert_same([got["b"], got["c"]], [2 * x, x])


@pytest.mark.usefixtures("no_float64")
@pytest.mark.parametrize("name", OPENCL)
def test_a_float32_loop_needs_no_float64(name):
    def steps(actx, u, dt):
        def step(i, u):
            u = actx.cond(i % 2 == 0, lambda: u + dt / 2 * u, lambda: u * 0.9)
            return u - dt * actx.np.sin(u) + i

        return actx.while_loop(lambda u: u[0] > dt, lambda u: u / 2, actx.fori_loop(0, 5, step, u))

    actx, u = context_with_own_builder(name), random(6).astype(np.float32)
    got = actx.compile(lambda *args: steps(actx, *args))(actx.from_numpy(u), 0.3)
    assert_same(actx.to_numpy(got), steps(arrayctx.create_array_context("numpy"), u, 0.3))


@pytest.mark.usefixtures("no_float64")
def test_a_python_float_that_changes_in_a_loop_is_refused_without_float64():
    actx = context_with_own_builder("lazy-opencl")
    steps = actx.compile(lambda u, dt: actx.fori_loop(0, 5, lambda i, u: u + i * dt, u))
    with pytest.raises(arrayctx.UnsupportedDTypeError, match=r"Python float.*np\.float32"):
        steps(actx.from_numpy(np.ones(3, np.float32)), 0.3)
    got = steps(actx.from_numpy(np.ones(3, np.float32)), np.float32(0.25))
    assert_same(actx.to_numpy(got), np.full(3, 3.5, np.float32))


def test_the_pocl_wheel_gets_every_overload_of_just_the_functions_that_are_called():
    device = arrayctx.create_array_context("opencl").queue.device
    source = "kernel void f(global double *x) { x[0] = sin(x[1]); }"
    text, options = with_declarations(source, device)
    if "PoCL 3.0" in device.platform.version:
        assert text.endswith(START_OF_SOURCE + source)
        assert (text.count("__cnfn sin("), text.count(" cos(")) == (3 * 6, 0)  # Types times widths.
    else:
        assert (text, options) == (source, [])
