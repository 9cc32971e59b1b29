"""NumPy's writes and views on the contexts that are made with ``mutable=True``."""

import copy

import numpy as np
import pytest
import random_writes
from helpers import LAZY, assert_same, random

import arrayctx
from arrayctx.errors import DonatedArrayError, TracedValueError
from arrayctx.tags import NameHint


def contexts(*names):
    @pytest.fixture(scope="module", params=names)
    def fixture(request):
        return arrayctx.create_array_context(request.param, mutable=True)

    return fixture


lazy, cpu = contexts(*LAZY), contexts("lazy-cpu")
traced, either = contexts("numpy", "lazy-cpu"), contexts("numpy", "opencl", "lazy-cpu")


def agrees(actx, f, *arrays, how=lambda f: f):
    """``f(xp, *arrays)`` returns what it does with NumPy, and leaves the same in the arrays."""
    own, expected = actx.from_numpy(arrays), copy.deepcopy(arrays)
    got, want = how(lambda *args: f(actx.np, *args))(*own), f(np, *expected)
    assert_same(actx.to_numpy(own), expected)
    if want is not None:
        assert_same(actx.to_numpy(got), want)


def address(x):
    return np.asarray(x).ctypes.data


def test_random_programs(cpu):
    assert not "\n".join(random_writes.check_seeds(cpu, range(24)))


def pitfalls(xp, square, long, counts):
    square += square.T
    earlier = long * 2
    long[1:] = long[:-1].copy()
    long[2:] = long[:-2]
    square.copy()[0][...] = 5
    counts[[0, 0, 1]] += 1
    counts[2] = 2.7
    with pytest.raises(TypeError):
        counts += 0.5
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(counts, (2, 3))[0] = 1
    return earlier


@pytest.mark.parametrize("compiled", [False, True])
def test_known_pitfalls(lazy, compiled):
    how = lazy.compile if compiled else lambda f: f
    agrees(lazy, pitfalls, random(5, 5), random(70_000), np.arange(3), how=how)


def test_functions_that_write(either):
    def write(xp, m, v):
        assert xp.multiply(v, v, v) is v
        np.divide(1, v - v[0], out=v, where=v != v[0])
        xp.sum(m, axis=0, out=v[::-1])
        xp.add.at(v, [0, 0, 2], 1.5)
        xp.copyto(m, v, where=m > 1)
        xp.fill_diagonal(m, 7)
        v.sort()
        xp.einsum("ij->j", m, out=v)
        xp.putmask(counts := xp.zeros(3, "f4"), v > 0, [1, 2])
        xp.clip(counts, 0, 1.5, v)
        made = xp.ndarray((2,), np.int32)
        made.fill(3)
        assert isinstance(made, xp.ndarray)
        assert xp.shares_memory(m[0], m.T)
        assert not np.shares_memory(m[:, 0], m[:, 1])
        return made

    agrees(either, write, random(3, 3), random(3))


@pytest.mark.parametrize("name", ["lazy-cpu", "jax"])
def test_an_immutable_context_names_the_option(name):
    actx = arrayctx.create_array_context(name)
    x, xp = actx.from_numpy(np.ones(3)), actx.np
    for write in (lambda: xp.add(x, x, x), lambda: xp.add.at(x, 0, 1), lambda: xp.copyto(x, 0)):
        with pytest.raises(TypeError, match="mutable=True"):
            write()


def test_an_extremum_at_indices_does_not_wrap_its_values_around(cpu):
    x = cpu.from_numpy(np.array([5, 5, 5], "u1"))
    cpu.np.maximum.at(x, [0, 1], [-1, 7])
    cpu.np.minimum.at(x, [2], 257)
    assert x.tolist() == [5, 7, 5]


def test_what_an_array_says_of_its_memory(cpu):
    x = cpu.from_numpy(random(2, 3))
    assert x.base is None
    assert x[1:].T.base is x
    assert (x.T * 2).flags.f_contiguous
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[0][...] = 0
    with pytest.raises(ValueError, match="Unable to avoid copy"):
        x.T.reshape(6, copy=False)
    with pytest.raises(AttributeError, match="reshape"):
        x.shape = (6,)
    assert cpu.clone().permits_inplace_modification


def bump(x):
    x[1:] += 1


def test_frozen_arrays_never_change(lazy):
    host, step = np.zeros(3000), lazy.compile(bump)
    x = lazy.from_numpy(host)
    frozen, copied = lazy.freeze(x), lazy.to_numpy(x)
    step(x)
    step(thawed := lazy.thaw(frozen))
    with pytest.raises(ValueError, match="read-only"):
        step(frozen)
    assert [host.sum(), copied.sum(), lazy.to_numpy(frozen).sum()] == [0, 0, 0]
    assert [float(x.sum()), float(thawed.sum())] == [2999, 2999]


def test_shared_memory_is_never_written(cpu):
    x = cpu.from_numpy(np.zeros(3000))
    lent, exported = np.asarray(x), np.from_dlpack(x)
    cpu.compile(bump)(x)
    assert (lent.sum(), exported.sum(), float(x.sum())) == (0, 0, 2999)
    cpu.compile(bump)(borrowed := cpu.np.from_dlpack(host := np.zeros(3000)))
    assert (host.sum(), float(borrowed.sum())) == (0, 2999)


def test_writes_are_in_place(cpu):
    x, step = cpu.from_numpy(np.zeros(300_000)), cpu.compile(bump)
    view, start = x[:5], address(x)
    for write in (step, step, lambda x: step(x=x), lambda x: bump(x[:3]), lambda x: bump(x[7:10])):
        write(x)
        assert address(x) == start
    x[0] = x[1]
    x[[3, 4]] += 2
    assert address(x) == start
    with pytest.raises(IndexError):
        x[cpu.np.asarray([0, 300_000]) + x[:2].astype(int)] = 9
    assert cpu.to_numpy(view).tolist() == [4, 4, 4, 5, 5]


def test_a_program_is_not_reused_for_other_aliasing_or_layouts(cpu):
    def f(a, b):
        a += 1
        a.reshape(-1)[0] = 9
        return b * 2

    compiled = cpu.compile(f)
    for pick in (lambda x, y: (x, y), lambda x, y: (x, x), lambda x, y: (x.T, y)):
        agrees(
            cpu,
            lambda xp, *xs, pick=pick: (f if xp is np else compiled)(*pick(*xs)),
            random(3, 3),
            random(3, 3, seed=1),
        )


def test_captured_arrays(cpu):
    table, x = cpu.np.zeros(3), cpu.np.ones(3)
    read = cpu.compile(lambda x: (x + table, table[1:]))
    read(x)[1][...] = 2
    assert "captures has been written to" in read.explain(x)
    assert cpu.to_numpy(read(x)[0]).tolist() == [1, 3, 3]
    with pytest.raises(TracedValueError, match="only captured"):
        cpu.compile(lambda: bump(table))()


def test_containers_and_donation(cpu):
    def advance(state, work):
        state["u"] += work
        return work * 2

    state, work = {"u": cpu.np.zeros(3)}, cpu.np.ones(3)
    cpu.compile(cpu.outline(advance), donate_argnames="work", check_traces=1)(state, work)
    assert cpu.to_numpy(state["u"]).tolist() == [1, 1, 1]
    with pytest.raises(DonatedArrayError):
        cpu.to_numpy(work)


def test_a_fault_leaves_the_argument_usable():
    actx = arrayctx.create_array_context("lazy-cpu", mutable=True, check_nans=True)
    x = actx.from_numpy(-np.ones(3))
    with pytest.raises(FloatingPointError):
        actx.compile(lambda x: actx.np.sqrt(x, out=x).sum())(x)
    assert actx.to_numpy(x).tolist() == [-1, -1, -1]


def test_bodies_write_to_arrays_from_outside(either):
    def run(x, seen):
        def step(total, row):
            seen[0] += row
            return total + seen[0], None

        either.scan(step, 0.0, x)
        either.while_loop(lambda k: seen[1] < 3, lambda k: bump(seen) or k + 1, 0)
        either.cond(x[0] > 0, lambda: bump(x), lambda: None)
        seen[2] = either.host_call(lambda a: a.sum(), x[0], x)

    x, seen = either.from_numpy((np.array([1.0, 2]), np.zeros(3)))
    either.compile(run)(x, seen)
    assert [each.tolist() for each in either.to_numpy((x, seen))] == [[1, 3], [3, 3, 4]]


def test_derivatives_of_functions_that_write(traced):
    def loss(x):
        work = traced.np.zeros(3)
        work[1:] = x[1:]
        traced.checkpoint(lambda: work.__imul__(x))()
        x[0] = 5
        return work.sum()

    for how in (lambda f: f, traced.compile):
        x = traced.from_numpy(np.array([1.0, 2, 3]))
        assert traced.to_numpy(how(traced.grad(loss))(x)).tolist() == [0, 4, 6]
        assert traced.to_numpy(x).tolist() == [5, 2, 3]
    x, y = traced.from_numpy((np.ones(3), np.ones(3)))
    assert float(traced.jvp(loss, (x,), (x + 0,))[1]) == 4
    traced.vjp(loss, y)
    assert float(x[0]) == float(y[0]) == 5
    with pytest.raises(TracedValueError, match="overlaps"):
        traced.grad(lambda a, b: loss(a) + b.sum())(x, x)


def test_a_derivative_writes_to_other_arguments(cpu):
    def loss(x, work):
        work[...] = x * x
        return work.sum()

    x, work = cpu.from_numpy((np.array([1.0, 2]), np.zeros(2)))
    assert cpu.to_numpy(cpu.grad(loss)(x, work)).tolist() == [2, 4]
    assert cpu.to_numpy(work).tolist() == [1, 4]
    with pytest.raises(TracedValueError, match="mapped argument"):
        cpu.vmap(loss, (0, None))(x, work)


def test_no_write_in_a_derivative_is_lost(traced):
    captured = traced.np.zeros(2)

    def loss(x, target):
        traced.np.asarray([1, 2], float)[0] = 1
        bump(target(x))
        return x.sum()

    with pytest.raises(ValueError, match="read-only"):
        traced.grad(loss)(traced.np.ones(2), traced.stop_gradient)
    for view in (traced.np.asarray, traced.np.flip) if isinstance(captured, np.ndarray) else ():
        with pytest.raises(ValueError, match="read-only"):
            traced.grad(loss)(np.ones(2), lambda _, view=view: view(captured))


def test_tagged_arrays_are_written_in_place(cpu):
    x = cpu.from_numpy(np.zeros(3000))
    tagged, start = cpu.tag(NameHint("u"), x), address(x)
    cpu.compile(bump)(tagged)
    assert (address(tagged), float(x.sum())) == (start, 2999)


def test_vmap_writes_to_its_arguments(traced):
    x = traced.np.zeros((2, 3))
    traced.vmap(bump, 1)(x)
    assert traced.to_numpy(x).tolist() == [[0, 0, 0], [1, 1, 1]]


def test_vmap_member_by_member_writes_too():
    x = np.array([[1.0, 0], [-1, 0]])
    arrayctx.create_array_context("numpy").vmap(lambda row: bump(row) if row[0] > 0 else None)(x)
    assert x.tolist() == [[1, 1], [-1, 0]]
