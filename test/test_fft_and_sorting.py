"""Transforms, sorts and counts, beyond the small calls of ``namespace_cases.py``."""

import numpy as np
import pytest
from helpers import assert_same
from namespace_cases import cases_for
from oracle import InterpretedContext, disagreements, quietly, report

import arrayctx
from arrayctx.errors import TracedValueError
from arrayctx.library.sorting import Sort
from arrayctx.targets.expansion import Expansion

rng = np.random.default_rng(0)


@pytest.fixture
def interpreter():
    return InterpretedContext()


def test_irfft_pitfalls(actx):
    """Odd lengths need n, and the imaginary parts of self-conjugate modes are ignored."""
    fft, signal = actx.np.fft, rng.random(97)
    modes = rng.random((6, 129)) + 1j * rng.random((6, 129))
    x, z = actx.from_numpy((signal, modes))
    got = actx.to_numpy([fft.irfft(fft.rfft(x), 97), fft.irfftn(z)])
    assert fft.irfft(fft.rfft(x)).shape == (96,)
    np.testing.assert_allclose(got[0], signal, atol=1e-14)
    np.testing.assert_allclose(got[1], np.fft.irfftn(modes), atol=1e-14)


def test_complex_derivatives_are_those_of_jax(interpreter):
    jax = pytest.importorskip("jax")

    def loss(fft, z):
        return (fft.rfft(fft.irfft2(fft.fft(z), (3, 5)) ** 2) ** 2).imag.sum()

    z = rng.random((3, 4)) + 1j * rng.random((3, 4))
    with jax.enable_x64():
        want = jax.jit(jax.grad(lambda z: loss(jax.numpy.fft, z)))(z)
    got = interpreter.grad(lambda z: loss(interpreter.np.fft, z))(interpreter.from_numpy(z))
    np.testing.assert_allclose(interpreter.to_numpy(got), want, atol=1e-13)


@pytest.mark.parametrize("shape", [(3, 131, 190), (3, 135, 192)])
def test_threads_share_lines_and_change_no_bits(shape):
    x = rng.standard_normal(shape)

    def f(xp, x):
        spectrum = xp.fft.rfftn(x)
        return spectrum, xp.fft.irfft2(spectrum), xp.sort(x, 1), xp.argsort(x, stable=True)

    def on(threads):
        actx = arrayctx.create_array_context("lazy-cpu", threads=threads)
        return actx.to_numpy(actx.compile(lambda x: f(actx.np, x))(actx.from_numpy(x)))

    for one, three, want in zip(on(1), on(3), f(np, x), strict=True):
        assert_same(one, three)
        np.testing.assert_allclose(one, want, atol=1e-11)


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 200, 187), (4, 200, 187)])
def test_independent_transforms_share_a_step(actx, shape):
    def f(xp, fields):
        once = [xp.fft.fft2(each + 1j) for each in fields]
        return xp.stack([*once, xp.fft.fft2(once[0] - once[1])])

    x, compiled = rng.random(shape), actx.compile(lambda x: f(actx.np, x))
    np.testing.assert_allclose(actx.to_numpy(compiled(actx.from_numpy(x))), f(np, x), atol=1e-9)
    assert f"{len(x)} x fftn" in str(compiled.plan(actx.from_numpy(x)))


@pytest.mark.parametrize("backend", ["lazy-cpu"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 4e-15), ("f4", 2e-6)])
def test_lines_in_the_lanes_of_vectors(actx, dtype, tolerance):
    """Each radix, along each kind of axis, with lanes left over."""
    for shape in (6, 35, 64), (50, 18, 14), (2, 1024, 3), (19, 1, 490), (2100, 2, 1):
        x = rng.standard_normal(shape).astype(dtype)
        z = x + 1j * x[::-1]
        calls = [("fftn", z, {}), ("ifftn", z, {"norm": "ortho"}), ("rfftn", x, {"axes": (2, 0)})]
        calls += [
            (name, y, {"axis": k}) for name, y in [("rfft", x), ("hfft", z)] for k in range(3)
        ]
        calls = [call for call in calls if call[0] != "hfft" or shape[call[2]["axis"]] > 1]
        got = [getattr(actx.np.fft, name)(actx.from_numpy(y), **rest) for name, y, rest in calls]
        for result, (name, y, rest) in zip(actx.to_numpy(got), calls, strict=True):
            want = getattr(np.fft, name)(y, **rest)
            assert abs(result - want).max() < tolerance * abs(want).max(), (name, shape, rest)


def test_the_graphs_for_a_gpu_agree_with_numpy(interpreter):
    interpreter.passes["generate"] = Expansion(for_gpu=True)
    cases = [
        c for k in ("Fourier transforms", "Sorting and counting") for c in cases_for(k, "lazy")
    ]
    assert report(disagreements(interpreter, cases)) == ""
    for n in 97, 1001, 1024:
        z = rng.random((2, n, 3)) + 1j * rng.random((2, n, 3))
        got = interpreter.np.fft.fft(interpreter.from_numpy(z), axis=1)
        np.testing.assert_allclose(interpreter.to_numpy(got), np.fft.fft(z, axis=1), atol=1e-12)


def test_only_a_cpu_goes_through_the_host():
    values = rng.choice([np.nan, 0.0, -0.0, 1.0, -2.0], (3, 21))
    for schedule in "cpu", "gpu":
        actx = arrayctx.create_array_context("lazy-opencl", schedule=schedule)
        f = actx.compile(lambda x: np.fft.rfft(np.argsort(x)))
        want = np.fft.rfft(np.argsort(values, stable=True))
        np.testing.assert_allclose(actx.to_numpy(f(actx.from_numpy(values))), want, atol=1e-12)
        assert ("on the host" in str(f.plan(actx.from_numpy(values)))) == (schedule == "cpu")


def test_an_error_on_a_thread_reaches_the_caller(monkeypatch):
    def fail(self, source, target):
        raise MemoryError("no room to sort")

    actx = arrayctx.create_array_context("lazy-cpu", threads=2)
    sort, x = actx.compile(lambda x: +actx.np.sort(x)), rng.random((64, 1024))
    with monkeypatch.context() as patch:
        patch.setattr(Sort, "fill", fail)
        with pytest.raises(MemoryError, match="no room"):
            sort(actx.from_numpy(x))
    assert_same(actx.to_numpy(sort(actx.from_numpy(x))), np.sort(x))


def test_nan_is_last_and_zeros_keep_their_order(actx):
    values = rng.choice([-np.nan, np.nan, 0.0, -0.0, np.inf, -np.inf, 1.0, -1.0], 200)
    x, order = actx.from_numpy(values), np.argsort(values, stable=True)
    got, positions = actx.to_numpy((actx.np.sort(x), actx.np.argsort(x)))
    assert_same(positions, order)
    np.testing.assert_array_equal(got, values[order])
    assert_same(np.signbit(got[got == 0]), np.signbit(values[values == 0]))


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_long_argsorts_are_stable(interpreter, dtype):
    """Keys that differ only in their last bits stand beside keys of the whole range."""
    wide = rng.integers(0, 256, (300, 2 * np.dtype(dtype).itemsize), "u1").view(dtype)
    close = rng.integers(0, 9, (300, 2)).astype(f"u{wide.itemsize}").view(dtype)
    for values in close, np.concatenate([wide, close, wide]):
        got = interpreter.np.argsort(interpreter.from_numpy(values), 0)
        assert_same(interpreter.to_numpy(got), np.argsort(values, 0, stable=True))


METHODS = """
    inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    linear median_unbiased normal_unbiased lower higher midpoint nearest
"""


@pytest.mark.parametrize("method", METHODS.split())
def test_quantile_methods(interpreter, method):
    values, q = rng.random((4, 8)), np.linspace(0, 1, 17)
    values[0, :3] = values[1] = np.nan
    for name in "quantile", "nanquantile":
        got = getattr(interpreter.np, name)(interpreter.from_numpy(values), q, 1, method=method)
        with quietly():
            want = getattr(np, name)(values, q, 1, method=method)
        np.testing.assert_allclose(interpreter.to_numpy(got), want, 1e-14)


def test_histogram_counts_entries_on_edges_as_numpy_does(interpreter):
    edges = np.linspace(-0.7, 1.9, 38)
    values = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
    got = interpreter.np.histogram(interpreter.from_numpy(values), 37, (-0.7, 1.9))
    assert_same(interpreter.to_numpy(got[0]), np.histogram(values, 37, (-0.7, 1.9))[0])


SHAPED_BY_DATA = {
    "xp.nonzero(x)": "size=",
    "xp.where(x > 2)": "size=",
    "xp.unique_counts(x)": "size=",
    "[xp.bincount(x[0])]": "length=",
    "[xp.repeat(x, x[1], axis=1)]": "total_repeat_length=",
    "[x[x > 2]]": r"extract\(mask, x, size=",
}
COUNTS = np.array([[3, 0, 1, 3], [0, 2, 0, 5]])


@pytest.mark.parametrize("source", SHAPED_BY_DATA)
@pytest.mark.parametrize("backend", ["numpy", "lazy-cpu"])
def test_data_decide_shapes_outside_compile(actx, source):
    got = eval(source, {"xp": actx.np, "x": actx.from_numpy(COUNTS)})
    want = eval(source, {"xp": np, "x": COUNTS})
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    for x, y in zip(got, want, strict=True):
        assert_same(actx.to_numpy(x), y)


@pytest.mark.parametrize("backend", ["opencl", "jax"])
def test_eager_programs_measure_each_call(actx):
    for row in COUNTS:
        assert_same(actx.to_numpy(actx.np.flatnonzero(actx.from_numpy(row))), np.flatnonzero(row))


@pytest.mark.parametrize(("source", "remedy"), SHAPED_BY_DATA.items())
def test_a_trace_asks_for_the_size(interpreter, source, remedy):
    f = interpreter.compile(lambda x: eval(source, {"xp": interpreter.np, "x": x}))
    with pytest.raises(TracedValueError, match=remedy):
        f(interpreter.from_numpy(COUNTS))


def test_a_compiled_bincount_cannot_outgrow_minlength(interpreter):
    f = interpreter.compile(lambda x: interpreter.np.bincount(x, minlength=5))
    with pytest.raises(ValueError, match="minlength=5"):
        interpreter.to_numpy(f(interpreter.from_numpy(COUNTS[1])))


@pytest.mark.parametrize("backend", ["opencl", "lazy-cpu"])
def test_a_mutable_array_sorts_in_place(backend):
    actx = arrayctx.create_array_context(backend, **{"mutable": True} if "lazy" in backend else {})
    x = actx.from_numpy(COUNTS)
    x.sort()
    assert_same(actx.to_numpy(x), np.sort(COUNTS))


def test_an_immutable_array_points_to_the_function(interpreter):
    with pytest.raises(TypeError, match=r"actx\.np\.sort"):
        interpreter.from_numpy(COUNTS).sort()


@pytest.mark.parametrize("kth", [0, 70, -2])
def test_a_long_partition_puts_one_rank_in_its_place(quick, kth):
    x, xp = np.random.default_rng(0).permutation(1200).reshape(400, 3) / 2, quick.np
    given = quick.from_numpy(x)
    order = quick.to_numpy(xp.argpartition(given, kth, 0))
    for got in quick.to_numpy(xp.partition(given, kth, 0)), np.take_along_axis(x, order, 0):
        assert_same(np.sort(got, 0), np.sort(x, 0))
        assert (got[:kth] < got[kth]).all()
        assert (got[kth:] >= got[kth]).all()
    value, tangent = quick.jvp(lambda x: xp.partition(x, kth, 0), (given,), (2 * given,))
    assert_same(quick.to_numpy(tangent), 2 * quick.to_numpy(value))
