"""Vector math, register blocking and the other things that make loops on a CPU fast."""

import numpy as np
import pytest
from helpers import LAZY, assert_same, check, random
from schedules import (
    applications,
    check_schedule,
    is_vector,
    loops,
    uses_private_vectors,
    watched,
)

import arrayctx
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Quotient, load, subexpressions
from arrayctx.loopir.intrinsics import INLINE, LIBRARY_CALLS
from arrayctx.loopir.kernel import Assign, Kernel, assignments, expressions
from arrayctx.loops.cpu_loops import TRANSPOSE_TILE
from arrayctx.ops import FUNCTIONS
from arrayctx.schedule import effort
from arrayctx.schedule.memory import total_bytes
from arrayctx.schedule.spilling import STACK_BYTES, within_stack
from arrayctx.targets.native.machine import instruction_set

LIBRARY = [name for name, row in FUNCTIONS.items() if row in LIBRARY_CALLS]
LIBRARY += [name for name in INLINE if name not in LIBRARY]
#: Every other function may be two ulp off. The reference for erfc has an error of its own.
ULPS = {"fmod": 0, "cbrt": 1, "log": 1, "exp": 1.5, "exp2": 1.5, "hypot": 1.5, "expm1": 3}
ULPS |= {"sin": 4, "cos": 4, "sinh": 4, "cosh": 4, "tan": 5, "tanh": 5, "erfc": 8}


def awkward_values(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal], dtype=float)
    special = [0, 1, 0.5, 2, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1e22]
    sizes = [
        special,
        (abs(edges)[:, None] + np.linspace(-1, 1, 41)).ravel(),
        rng.random(1000) * 3,
        10 ** rng.uniform(-12, 3, 1000),
        np.exp(rng.uniform(edges[2], edges[0], 4000)),
    ]
    values = np.concatenate(sizes).astype(dtype)
    return np.concatenate([values, -values, values[:1]])


def awkward_pairs(dtype):
    x, rng = awkward_values(dtype), np.random.default_rng(1)
    top = np.log(np.finfo(dtype).max)
    special = np.array([0, 0.5, 1, 2, 3, 1e30, np.inf, np.nan])
    special = np.concatenate([special, -special])
    bases, turns = np.exp(rng.uniform(-1, 1, 2000)), np.floor(2 ** rng.uniform(0, 22, 2000))
    pairs = [
        (x, rng.permutation(x)),
        (np.repeat(special, len(special)), np.tile(special, len(special))),
        (bases, rng.uniform(-top, top, 2000) / np.log(bases)),
        (-bases, rng.integers(-9, 9, 2000)),
        (turns * np.pi / 2, bases),
    ]
    return tuple(np.concatenate(each).astype(dtype) for each in zip(*pairs, strict=True))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_vector_remainders_are_exact(lazy_loops, dtype):
    with np.errstate(all="ignore"):
        plan = check_schedule(
            lazy_loops, lambda xp, a, b: (a % b, a // b), *awkward_pairs(dtype), rtol=0
        )
    assert any(map(is_vector, applications(plan, "fmod")))


def test_whole_powers_of_whole_numbers_are_exact(lazy_loops):
    base, exponent = np.arange(1.0, 20)[:, None], np.tile(np.arange(12.0), 50)
    plan = check_schedule(lazy_loops, lambda xp, a, b: a**b, base, exponent, rtol=0)
    assert applications(plan, "inline_power")


def test_whole_logarithms_and_roots_are_exact(lazy_loops):
    k, n, xp = np.arange(-1074.0, 1024), np.arange(2098.0), lazy_loops.np
    twos, tens = np.ldexp(1.0, k.astype(int)), np.array([float(10**j) for j in range(23)] * 23)

    def f(k, twos, tens, n):
        return xp.exp2(k), xp.log2(twos), xp.log10(tens), xp.cbrt(n * n * n), xp.hypot(3 * n, 4 * n)

    got = lazy_loops.to_numpy(lazy_loops.compile(f)(*lazy_loops.from_numpy((k, twos, tens, n))))
    assert_same(got, (twos, k, n[:529] % 23, n, 5 * n), rtol=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_vector_functions_are_accurate_and_right_on_special_values(lazy_loops, dtype):
    arrays = awkward_pairs(dtype)

    def arity(name):
        return FUNCTIONS[name].promotes_like.nin

    actx, plans = watched(lazy_loops)
    f = actx.compile(lambda *a: [getattr(actx.np, n)(*a[: arity(n)]) for n in LIBRARY])
    results = actx.to_numpy(f(*actx.from_numpy(arrays)))
    assert {is_vector(each) for each in applications(plans[-1], "sin")} == {True}
    for name, got in zip(LIBRARY, results, strict=True):
        wide = "f8" if name.startswith("erf") else np.longdouble
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[name].numpy(*(a.astype(wide) for a in arrays[: arity(name)]))
            want = exact.astype(dtype)
            plain = np.isfinite(want)
            # Its two terms may cancel, in NumPy too.
            size = np.maximum(abs(want), 1 if name == "logaddexp" else 0)
            errors = abs(got[plain] - exact[plain]) / np.spacing(size[plain])
        np.testing.assert_array_equal(got[~plain], want[~plain], name)
        assert np.nanmax(errors) <= ULPS.get(name, 2), name
        assert not np.isnan(got[plain]).any(), name
        np.testing.assert_array_equal(np.signbit(got[plain]), np.signbit(want[plain]), name)


def test_calls_within_calls_sums_and_rolls(any_loops):
    def f(xp, u, w):
        shared = u * w + 1
        inner = xp.cos(xp.sin(shared) / xp.roll(u, 1, 1)) * shared
        return inner, xp.sum(xp.tanh(u) * w, 1), xp.sum(xp.sin(u), 0), xp.cos(w) + xp.log(u[0])

    w = random(517).astype("f4")
    check(any_loops, f, random(67, 517) + 1, w, rtol=1e-6)


def test_a_result_does_not_depend_on_its_place_in_a_vector(lazy_loops):
    x = lazy_loops.from_numpy(np.full(1003, 0.7))
    for result in lazy_loops.to_numpy(lazy_loops.compile(lambda x: (np.exp(x), np.sin(x)))(x)):
        assert len(set(result)) == 1


CONTRACTIONS = [
    ("ij,ej->ei", (10, 7), (1001, 7)),
    ("ij,ej->ei", (35, 35), (203, 35)),
    ("ij,ej->ei", (3, 20), (999, 20)),
    ("ifj,fej->ei", (20, 4, 10), (4, 301, 10)),
    ("rij,ej->rei", (3, 6, 6), (400, 6)),
    ("ij,jk->ik", (75, 130), (130, 101)),
    ("ij,kj->ik", (3, 500), (77, 500)),
    ("j,jk->k", (300,), (300, 90)),
    ("bij,bjk->bik", (7, 9, 30), (7, 30, 18)),
    ("ai,eijk->eajk", (5, 5), (99, 5, 5, 5)),
    ("ak,eijk->eija", (5, 5), (99, 5, 5, 5)),
]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("half", [0, 1])
def test_blocked_contractions_cover_every_shape(lazy_loops, dtype, half):
    cases = CONTRACTIONS[half::2]

    def f(xp, *arrays):
        pairs = zip(cases, arrays[::2], arrays[1::2], strict=True)
        return [xp.einsum(spec, a, b) + 1 for (spec, *_), a, b in pairs]

    plan = check_schedule(
        lazy_loops, f, *(random(*s).astype(dtype) for _, *shapes in cases for s in shapes)
    )
    assert uses_private_vectors(plan)
    assert any(map(is_vector, applications(plan, "multiply_add")))


def test_a_product_of_few_long_rows_is_shared_by_columns(lazy_loops):
    plan = check_schedule(lazy_loops, lambda xp, a, b: a @ b, random(10, 30), random(30, 20_001))
    # Each of the workers' shares is more than one tile.
    (kernel,) = plan.kernels
    (shared,) = (loop for loop in loops(plan) if kernel.worker in loop.start.loops)
    assert dict(ix.terms_of(shared.start)[0])[kernel.worker] >= 10


def test_gathers_and_arithmetic_are_fused_into_a_contraction(lazy_loops):
    matrix, table = random(10, 6), np.random.default_rng(0).integers(0, 10_000, (1000, 6))

    def f(xp, u, w):
        jump = (u.reshape(-1)[xp.asarray(table)] - u[:, :6]) * xp.sqrt(w)
        lifted = [xp.einsum("ij,ej->ei", xp.asarray(matrix), k * jump) for k in (2, 3)]
        return lifted[0] - u, xp.sin(lifted[1]) + xp.sum(u[:, None] * u[:, :, None], 2)

    plan = check_schedule(lazy_loops, f, random(1000, 10), random(1000, 1), rtol=1e-10)
    assert total_bytes(plan.blocks) <= 8 * 1000
    assert [each.dtype for each in plan.inputs if each.dtype.kind == "i"] == [np.int32]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_extremes_notice_nan_and_infinities(lazy_loops, dtype):
    x = (random(5, 9001) - 1).astype(dtype)
    x[1, 77], x[2, -1], x[3], x[4, 0] = np.nan, np.inf, -np.inf, -np.nan

    def f(xp, x):
        return [fold(y, k) for fold in (xp.max, xp.min) for y in (x, x[0]) for k in (0, -1)]

    check(lazy_loops, f, x, rtol=0)


def test_a_large_transpose_is_tiled(lazy_loops):
    def f(xp, a, b):
        return xp.sin(a + xp.swapaxes(b, 0, 2)) + xp.roll(a, 1, 2)

    plan = check_schedule(lazy_loops, f, random(300, 2, 333), random(333, 2, 300))
    strides = {stride for loop in loops(plan) for _, stride in ix.terms_of(loop.start)[0]}
    assert TRANSPOSE_TILE in strides


def test_half_powers_keep_the_special_values_of_pow(actx):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2, 0.3, 1e100])
    with np.errstate(all="ignore"):
        check(actx, lambda xp, x: [xp.power(x, p) for p in (1.5, -0.5, -1.5, 2.5)], x)


@pytest.mark.parametrize("name", LAZY)
def test_fast_math_may_round_otherwise(name):
    x = 49 * np.arange(1.0, 1000)
    for fast in (False, True):
        actx = arrayctx.create_array_context(name, fast_math=fast)
        got = actx.to_numpy(actx.compile(lambda x: x / 49.0 * 0.1)(actx.from_numpy(x)))
        assert_same(got, x / 49.0 * 0.1, rtol=1e-15)
        assert np.array_equal(got, x / 49.0 * 0.1) != fast


def test_a_large_graph_tunes_only_its_long_loops(lazy_loops, monkeypatch):
    monkeypatch.setattr(effort, "ALWAYS_TUNED", 0)
    monkeypatch.setattr(effort, "ITERATIONS_PER_OPERATION", 1000)
    for n, tuned in [(1000, False), (10_000, True)]:
        plan = check_schedule(lazy_loops, lambda xp, x: xp.sin(x + xp.roll(x, 1)), random(n))
        assert uses_private_vectors(plan) == tuned


@pytest.mark.parametrize(("function", "scalar"), [("negative", True), ("exp", False)])
def test_a_loop_that_does_little_but_gather_stays_scalar(lazy_loops, function, scalar):
    table = np.random.default_rng(0).integers(-500, 500, (3000, 7))
    plan = check_schedule(
        lazy_loops, lambda xp, x, i: getattr(xp, function)(x[i]), random(500), table
    )
    # The others find the range of the indices.
    storing = (
        x for x in loops(plan) if any(x.variable in a.target.loops for a in assignments([x]))
    )
    assert any(loop.scalar for loop in storing) == scalar


@pytest.mark.parametrize("row", [4, 7])
def test_short_rows_look_up_their_narrow_indices_ahead(row):
    rng, actx = np.random.default_rng(0), arrayctx.create_array_context("lazy-cpu")
    tables = rng.integers(0, 500, (2, 3000, row), np.int32)

    def flux(xp, x, weights):
        near, far = map(xp.asarray, tables)
        a, b = x[near], x[near.reshape(-1)[far]]
        return xp.sqrt(a / b) + xp.sqrt(b / a) * weights

    plan = check_schedule(actx, flux, random(500), random(3000, 1))
    if instruction_set().vector_bytes > 16:
        (ahead,) = [each for each in loops(plan) if each.scalar]
        assert any(each.lanes and each.variable is ahead.variable for each in loops(plan))


@pytest.mark.parametrize("n", [400, 403])
def test_sums_along_rows_and_down_columns_get_loops_of_their_own(lazy_loops, n):
    def f(xp, a, x):
        return x + a @ x - a.max(axis=0), a[1:].min(axis=1), x[:-2] @ a[2:]

    plan = check_schedule(lazy_loops, f, random(n, n), random(n))
    assert len(plan.kernels) > 3


@pytest.fixture
def cpu():
    return arrayctx.create_array_context("lazy-cpu")


@pytest.mark.parametrize(("length", "dtype"), [(20_011, "f8"), (70, "f8"), (5_003, "f4")])
def test_many_calls_of_a_function_are_one_loop_with_the_same_results(cpu, length, dtype):
    def rates(xp, x, y):
        first = [xp.exp(k * x / 8) for k in range(1, 8)]
        return [each + (each + y) ** x for each in first]

    x, y = (each.astype(dtype) for each in random(2, 30, length))
    plan = check_schedule(cpu, lambda xp, x, y: rates(xp, x, y[:, :1]), x, y)
    assert [len(applications(plan, f"inline_{name}")) for name in ("exp", "power")] == [1, 1]
    x, y = cpu.from_numpy((x, y[:, :1]))
    together, alone = (cpu.compile(lambda x, y, n=n: rates(cpu.np, x, y)[:n])(x, y) for n in (7, 1))
    assert_same(cpu.to_numpy(together[0]), cpu.to_numpy(alone[0]), rtol=0)


def test_a_long_chain_runs_on_several_vectors_and_a_short_one_does_not(cpu):
    def widths(function):
        return {each.vectors for each in loops(check_schedule(cpu, function, random(50_001)))}

    assert widths(lambda xp, x: xp.tanh(xp.exp(-x))) == {4}
    assert widths(lambda xp, x: x * x + 1) == {1}


def test_components_are_computed_side_by_side_and_stored_as_a_struct_of_arrays(cpu, untiled):
    def precess(xp, m):
        unit = m / xp.sqrt(xp.sum(m * m, axis=-1, keepdims=True))
        return xp.cross(unit, xp.roll(unit, 1, 0) + xp.roll(unit, -1, 1))

    plan = check_schedule(cpu, precess, random(120, 130, 3), rtol=1e-9)
    assert {each.shape for block in plan.blocks for each in block} == {(3, 120, 130)}
    assert 3 not in {ix.extent(each.variable) for each in loops(plan)}


def test_many_streams_into_a_product_are_prefetched(cpu):
    def lift(xp, matrix, flux, scale):
        return xp.einsum("ifj,fej->ei", matrix, flux * scale)

    arrays = random(20, 12, 4), random(12, 20_001, 4), random(12, 20_001, 1)
    assert applications(check_schedule(cpu, lift, *arrays), "prefetch")


@pytest.mark.parametrize(
    "source",
    [
        "xp.roll(u, 2, 1) - xp.roll(u, -1, 1) * xp.roll(u, 1, 0)",
        "u[:, 1:].ravel() * xp.tile(xp.repeat(u[0, 1:, 0], 3), 50)",
        "u.max(axis=0)",
    ],
)
def test_inner_loops_are_long_and_do_not_divide(lazy_loops, source):
    plan = check_schedule(lazy_loops, eval(f"lambda xp, u: {source}"), random(50, 101, 3), rtol=0)
    assert not any(isinstance(x.op, Quotient) for k in plan.kernels for x in k.subexpressions)
    assert "ravel" in source or max(ix.extent(each.variable) for each in loops(plan)) > 250


def test_updates_of_one_colour_from_the_other_are_done_in_place(cpu):
    def relax(at, u):
        u = u + 1
        for i, j in (1, 1), (2, 2), (1, 2):
            around = u[i - 1 : -2 : 2, j:-1:2] + u[i:-1:2, j + 1 :: 2]
            u = at(u)[i:-1:2, j:-1:2].set(around / 4)
        return u

    def shift(at, u):
        return at(u := relax(at, u))[2::2].set(u[:-2:2])

    plain, u = arrayctx.create_array_context("numpy").np, random(65, 65)
    for function, in_place in (relax, True), (shift, False):
        compiled = cpu.compile(lambda u, function=function: function(cpu.np.at, u))
        assert_same(cpu.to_numpy(compiled(cpu.from_numpy(u))), function(plain.at, u), rtol=0)
        assert (compiled.plan(cpu.from_numpy(u)).temporary_bytes == 0) == in_place


def test_interior_rows_do_not_pay_for_the_boundary(cpu, untiled):
    def relax(xp, u):
        u = xp.at(u)[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1]) * u[1:-1, 2:] - u[1:-1, :-2])
        u = xp.at(u)[0].set(u[1])
        return xp.at(u)[-1].set(-u[-2])

    u, (actx, plans) = random(90, 90, 90), watched(cpu)
    got = actx.compile(lambda u: relax(actx.np, u))(actx.from_numpy(u))
    assert_same(actx.to_numpy(got), relax(arrayctx.create_array_context("numpy").np, u), rtol=0)
    assert any(ix.name(each.variable).endswith("_inside") for each in loops(plans[-1]))


@pytest.mark.parametrize("length", [4096, 50_003])
def test_a_loop_in_place_does_each_trip_once(cpu, length):
    def step(xp, x, y):
        return xp.tanh(xp.exp(-y)) + x, sum(xp.exp(x / k) for k in range(1, 8)) - y

    host = random(2, length)
    for results in (1, 2):
        f = cpu.compile(lambda x, y, n=results: step(cpu.np, x, y)[:n], donate_argnames=("x", "y"))
        assert_same(cpu.to_numpy(f(*map(cpu.from_numpy, host))), step(np, *host)[:results])


@pytest.mark.parametrize("length", [200, 201])
def test_an_update_of_every_other_entry_needs_no_division_along_rows(lazy_loops, length):
    u = random(80, length)

    def relax(u):
        return actx.np.at(u)[1::2, 1:-1:2].set(u[::2, 2::2] + u[1::2, :-2:2]) * 2

    actx, plans = watched(lazy_loops)
    want = u.copy()
    want[1::2, 1:-1:2] = u[::2, 2::2] + u[1::2, :-2:2]
    assert_same(actx.to_numpy(actx.compile(relax)(actx.from_numpy(u))), 2 * want, rtol=0)
    (row,) = (each for each in loops(plans[-1]) if 90 < ix.extent(each.variable) <= 100)
    varying = (x for x in subexpressions(expressions(row.body)) if row.variable in x.loops)
    assert not any(isinstance(x.op, Quotient) for x in varying)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_remainders_by_powers_of_two_are_exact_without_a_call(cpu, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    special = [0, 1, 128, np.inf, np.nan, info.max, info.smallest_subnormal, info.eps]
    sizes = np.r_[special, rng.random(20_000) * 2.0 ** rng.integers(-60, 70, 20_000)]
    x = np.r_[sizes, -sizes].astype(dtype)

    def f(xp, x):
        return x % 1, x % 128, xp.fmod(x, 2), x // 4

    with np.errstate(all="ignore"):
        assert not applications(check_schedule(cpu, f, x, rtol=0), "fmod")
        got = cpu.to_numpy(cpu.compile(lambda x: f(cpu.np, x))(cpu.from_numpy(x)))
        for own, want in zip(got, f(np, x), strict=True):
            assert (np.signbit(own) == np.signbit(want))[want == 0].all()


def test_a_spilled_array_moves_even_where_it_indexes_another():
    table, indices = (Buffer(STACK_BYTES, np.dtype("i8"), "private") for _ in range(2))
    zero = ix.fixed(0)
    index = load(indices, zero)
    body = Assign(index, zero), Assign(load(table, ix.lookup(index, table.size, False)), zero)
    fill, scatter = within_stack(Kernel(body)).body
    assert fill.target.op.buffer.space == "global"
    assert fill.target in subexpressions(scatter.target.args)
