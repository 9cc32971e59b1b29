"""Arrays in the hands of NumPy, matplotlib, DLPack and the Array API standard."""

import gc
import io

import numpy as np
import pytest
from helpers import assert_same
from scipy import special

import arrayctx

#: Python's allocator serves the first, and the pool the second.
SIZES = [4, 5000]


@pytest.fixture
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


def test_numpy_reads_the_arrays_of_lazy_cpu(cpu):
    x, want = cpu.np.arange(6.0).reshape(2, 3) + 1, np.arange(6.0).reshape(2, 3) + 1
    view, copy = np.asarray(x), np.array(x)
    assert_same(view, want)
    assert np.shares_memory(view, np.asarray(x, copy=False))
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    copy[:] = 0
    np.testing.assert_array_equal(x, want)
    assert_same(np.asarray(x, "f4"), want.astype("f4"))
    assert_same(special.j0(x), special.j0(want))
    assert_same(np.block([[x], [x]]), np.block([[want], [want]]))

    np.save(one := io.BytesIO(), x)
    np.savez(several := io.BytesIO(), x=x)
    assert_same(np.load(io.BytesIO(one.getvalue())), want)
    assert_same(np.load(io.BytesIO(several.getvalue()))["x"], want)


@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack, np.i0])
def test_a_traced_array_has_nothing_to_lend(cpu, take):
    with pytest.raises(arrayctx.TracedValueError, match="no value yet"):
        cpu.compile(lambda x: [take(x)])(cpu.np.ones(2))


def test_a_namesake_is_not_taken_for_numpys_function(cpu):
    host = np.array([-4.0, 2.0])
    x = cpu.from_numpy(host)
    for function in np.emath.sqrt, np.emath.log, lambda x: special.erf(1j * x):
        assert_same(function(x), function(host))
    assert_same(cpu.to_numpy(cpu.grad(lambda x: special.gammaln(x[1]))(x))[1], special.psi(2.0))
    with pytest.raises(arrayctx.TracedValueError, match=r"j0\(\).*derivative by x would be lost"):
        cpu.grad(lambda x: special.j0(x).sum())(x)
    with pytest.raises(ValueError, match="NumPy's may only read"):
        np.place(x, host > 0, [0])


def test_a_faulty_array_is_not_lent(cpu):
    with pytest.raises(IndexError):
        np.asarray(cpu.compile(lambda x, i: x[i])(cpu.np.ones(2), cpu.np.arange(3)))


def test_matplotlib_draws_the_same(cpu):
    from matplotlib.figure import Figure

    def picture(xp):
        x = xp.linspace(0, 1, 5)
        z = xp.outer(x, x + 1)
        axes = (figure := Figure((1, 1))).add_subplot()
        axes.set_axis_off()
        axes.imshow(z)
        axes.pcolormesh(x, x, z)
        axes.contourf(x, x, z)
        axes.plot(x, x * x)
        axes.scatter(x, 2 * x, c=x)
        axes.hist(x)
        axes.quiver(x, x, z, z)
        axes.fill_between(x, x, 3 * x)
        axes.errorbar(x, x, x)
        figure.savefig(pixels := io.BytesIO(), format="raw")
        return pixels.getvalue()

    assert picture(cpu.np) == picture(np)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack])
def test_lent_memory_outlives_its_array_and_is_never_reused(cpu, take, size):
    step = cpu.compile(lambda x: x + 1, donate_argnames="x")
    dropped, donated = take(step(cpu.np.zeros(size))), take(x := step(cpu.np.zeros(size)))
    assert not dropped.flags.writeable
    assert np.shares_memory(donated, take(x))
    gc.collect(0)
    later = [step(step(x)), *(cpu.from_numpy(np.full(size, 3.0)) for _ in range(4))]
    assert all((np.asarray(each) == 3).all() for each in later)
    assert (dropped == 1).all()
    assert (donated == 1).all()


@pytest.mark.parametrize("size", SIZES)
def test_borrowed_memory_is_shared_and_never_written(cpu, size):
    host = np.zeros(size)
    x = cpu.np.from_dlpack(host, copy=False)
    assert np.shares_memory(np.asarray(x), host)
    assert not np.shares_memory(np.asarray(cpu.np.from_dlpack(host, copy=True)), host)
    assert (np.asarray(cpu.compile(lambda x: x + 1, donate_argnames="x")(x)) == 1).all()
    assert not host.any()
    assert (np.asarray(cpu.np.from_dlpack(np.ones(size))) == 1).all()


def test_writes_to_a_mutable_array_leave_shared_memory_alone():
    actx, host = arrayctx.create_array_context("lazy-cpu", mutable=True), np.zeros(3)
    x = actx.np.from_dlpack(host)
    tail = x[1:]
    x[1] = 1
    before = np.asarray(tail)
    tail += 1
    assert [list(each) for each in (host, before, np.asarray(x))] == [[0, 0, 0], [1, 0], [0, 2, 1]]


def test_what_cannot_be_shared_is_copied(cpu):
    host = np.arange(6.0).reshape(2, 3)
    for each in [host.T, host[:, ::2], host[:0], np.array(2j), host > 2]:
        assert_same(np.from_dlpack(cpu.np.from_dlpack(each)), each)
    with pytest.raises(BufferError, match="copy=False"):
        cpu.np.from_dlpack(host.T, copy=False)
    with pytest.raises(arrayctx.UnsupportedDTypeError):
        cpu.np.from_dlpack(host.astype("f2"))
    with pytest.raises(AttributeError, match="asarray"):
        cpu.np.from_dlpack([1, 2])


def test_old_dlpack_gets_a_copy_unless_it_forbids_one(cpu):
    class Old:
        def __init__(self, **keywords):
            self.keywords = keywords

        def __dlpack__(self, stream=None):
            return x.__dlpack__(**self.keywords)

    x = cpu.np.arange(3.0)
    assert not np.shares_memory(np.from_dlpack(Old()), np.asarray(x))
    assert np.shares_memory(np.from_dlpack(Old(copy=False)), np.asarray(x))


def test_dlpack_goes_both_ways(actx, cpu):
    host = np.arange(6, dtype="i4").reshape(2, 3)
    x = actx.np.from_dlpack(cpu.from_numpy(host))
    assert actx.is_array_type(x)
    assert_same(np.from_dlpack(actx.np.from_dlpack(x)), host)
    assert_same(cpu.to_numpy(cpu.np.from_dlpack(x)), host)


@pytest.mark.parametrize("backend", ["opencl", "lazy-jax"])
def test_a_device_shares_nothing(actx):
    with pytest.raises(BufferError):
        np.from_dlpack(actx.from_numpy(np.ones(2)), copy=False)
    with pytest.raises(BufferError):
        actx.np.from_dlpack(np.ones(2), copy=False)


def test_a_context_has_one_device(actx):
    xp, x = actx.np, actx.from_numpy(np.ones(2))
    info = xp.__array_namespace_info__()
    assert info.devices() == [info.default_device()] == [x.device]
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert xp.asarray(x, device=x.device).to_device(x.device).device == x.device
    assert actx.grad(lambda x: xp.asarray(x, device=x.device)[0])(x).shape == (2,)
    with pytest.raises(ValueError, match="not on 'elsewhere'"):
        xp.zeros(2, device="elsewhere")


def test_descriptions_read_no_entries(cpu):
    def describe(x):
        xp = cpu.np
        assert (xp.shape(x), xp.ndim([x, x]), xp.size(x, 1), xp.shape(1.5)) == ((2, 3), 3, 3, ())
        assert (xp.iscomplexobj(x * 1j), xp.isrealobj(x)) == (True, True)

    cpu.compile(describe)(cpu.np.ones((2, 3)))
