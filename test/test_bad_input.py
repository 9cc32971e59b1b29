"""Bad input raises a clear error at the user's call, and the context works afterwards."""

import numpy as np
import pytest
from helpers import LAZY, assert_same

from arrayctx.core.errors import TracedValueError, UnsupportedDTypeError
from arrayctx.core.tags import CommonSubexpressionTag, NameHint

VECTOR = np.arange(4.0)


def assert_still_works(actx):
    assert_same(actx.to_numpy(actx.np.add(actx.from_numpy(VECTOR), 1)), VECTOR + 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda xp, m, v: xp.add(m, v), ValueError, r"\(2, ?3\) \(4,\)"),
        (lambda xp, m, v: xp.dot(m, v), ValueError, r"2, ?3.*4"),
        (lambda xp, m, v: xp.reshape(m, 5), ValueError, r"size 6.*\(5,\)"),
        (lambda xp, m, v: xp.sum(m, 2), np.exceptions.AxisError, "axis 2.*dimension 2"),
        (lambda xp, m, v: xp.at(m)[0].set(v), ValueError, r"\(4,\).*\(3,\)"),
        (lambda xp, m, v: xp.invert(v), TypeError, "invert"),
        (lambda xp, m, v: xp.sum(v, out=1), TypeError, "writes to an array"),
        (lambda xp, m, v: xp.sum(v, dim=0), TypeError, r"sum\(a, axis=None.*'dim'"),
        (lambda xp, m, v: xp.add(v, "1"), TypeError, "not a str"),
        (lambda xp, m, v: xp.at(v).set(1), TypeError, "which elements"),
        (lambda xp, m, v: xp.add(v, None), TypeError, "None"),
        (lambda xp, m, v: xp.clip(a=None, a_min=v, a_max=None), TypeError, "None"),
        (lambda xp, m, v: xp.rot90(m, axes=(0, 1, 2)), ValueError, "axes"),
    ],
)
def test_errors_come_at_the_call_and_name_the_cause(actx, call, error, message):
    with pytest.raises(error, match=message):
        call(actx.np, *actx.from_numpy((np.ones((2, 3)), VECTOR)))
    assert_still_works(actx)


@pytest.mark.parametrize("dtype", ["f2", "U3", "M8[s]", [("x", "f8")]])
def test_other_dtypes_are_refused(actx, dtype):
    with pytest.raises(UnsupportedDTypeError, match="float32, float64"):
        actx.from_numpy(np.zeros(2, dtype))
    with pytest.raises(UnsupportedDTypeError):
        actx.np.zeros(2, dtype)
    with pytest.raises(UnsupportedDTypeError):
        actx.np.astype(actx.from_numpy(np.zeros(2, "i8")), dtype)


def test_the_other_byte_order_is_converted(actx):
    assert_same(actx.to_numpy(actx.from_numpy(VECTOR.astype(VECTOR.dtype.newbyteorder()))), VECTOR)


@pytest.mark.parametrize("index", [4, -5, [0, 4], np.array([-5])], ids=str)
def test_a_known_index_out_of_range_fails_while_tracing(actx, index):
    x = actx.from_numpy(VECTOR)
    for use in [lambda x: actx.np.take(x, index), lambda x: actx.np.at(x)[index].set(0)]:
        with pytest.raises(IndexError, match=r"index (4|-5) is out of bounds .* size 4"):
            actx.compile(use)(x)


@pytest.mark.parametrize(
    "use",
    [lambda xp, x, i: xp.take(x, i), lambda xp, x, i: xp.at(x)[i].add(1)],
    ids=["read", "write"],
)
def test_any_other_index_out_of_range_fails_at_the_next_wait(actx, use):
    """Were memory touched this far away, the process would end."""
    compiled = actx.compile(lambda x, i: use(actx.np, x, i))
    x = actx.from_numpy(VECTOR)
    bad = [4, -5, 2**40, -(2**63), 2**63 - 1]
    for index, finish in zip(bad, [actx.wait, actx.freeze, actx.to_numpy] * 2, strict=False):
        with pytest.raises(IndexError, match="out of bounds"):
            finish(compiled(x, actx.from_numpy(np.array([0, index]))))
    want = use(actx.np, x, [0, -4])
    assert_same(*actx.to_numpy((compiled(x, actx.from_numpy(np.array([0, -4]))), want)))
    assert_same(actx.to_numpy(x), VECTOR)


def test_a_failed_array_fails_each_time_that_it_is_evaluated(lazy):
    x = lazy.from_numpy(VECTOR)[lazy.from_numpy(np.array([1, 3])) + 1]
    for _ in range(2):
        with pytest.raises(IndexError, match="size 4"):
            lazy.to_numpy(x)


def test_an_escaped_value_says_to_return_it(lazy):
    kept = []
    x = lazy.from_numpy(VECTOR)
    lazy.compile(lambda x: kept.append(2 * x) or x)(x)
    for use in [lazy.to_numpy, lazy.np.sin, float, lazy.compile(lambda y: y)]:
        with pytest.raises(TracedValueError, match=r"escaped.*Return it"):
            use(kept[0])
    assert_still_works(lazy)


def test_assignment_says_to_use_at(lazy):
    with pytest.raises(TypeError, match=r"actx\.np\.at\(x\)\[index\]\.set\(value\)"):
        lazy.from_numpy(VECTOR)[0] = 1


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda xp, x, n: x[x > 1], r"actx\.np\.where\(mask, x, 0\)"),
        (lambda xp, x, n: xp.at(x)[x > 1].set(x[:2]), r"where\(mask, values, x\)"),
        (lambda xp, x, n: x[:n], "static_argnames"),
        (lambda xp, x, n: xp.zeros(n), "static_argnames"),
        (lambda xp, x, n: xp.arange(n), "static_argnames"),
        (lambda xp, x, n: xp.repeat(x, xp.argmax(x)), "total_repeat_length="),
    ],
)
def test_a_shape_that_depends_on_data_says_what_to_write(lazy, function, remedy):
    with pytest.raises(TracedValueError, match=remedy):
        lazy.compile(lambda x, n: function(lazy.np, x, n))(lazy.from_numpy(VECTOR), 2)
    assert_still_works(lazy)


def test_too_large_an_array_is_a_memory_error(actx):
    with pytest.raises(MemoryError, match=rf"1\.00 PiB|{2**50} bytes"):
        actx.wait(actx.np.ones((2**24, 2**23)))
    assert_still_works(actx)


def test_indices_beyond_32_bits(lazy):
    rows, row = 2**31, np.arange(5)
    at = [2**31 + 1, 2**32 + 3, 5 * rows - 1]

    def entries(x):
        flat = lazy.np.broadcast_to(x, (rows, 5)).reshape(-1)
        return flat[at[0] :: 2**31], lazy.np.arange(2**33)[-(2**31) + 1 :: 2**30]

    got = lazy.to_numpy(lazy.compile(entries)(lazy.from_numpy(row)))
    assert_same(
        got, (np.arange(at[0], 5 * rows, 2**31) % 5, np.arange(3 * 2**31 + 1, 2**33, 2**30))
    )


@pytest.mark.parametrize("backend", ["opencl", "lazy-opencl"])
def test_a_loop_over_more_than_2_to_the_31_entries(actx):
    rows, row = 2**17 + 1, np.arange(2**14, dtype="i1")
    large = actx.np.broadcast_to(actx.from_numpy(row), (rows, row.size))
    assert int(actx.np.count_nonzero(large)) == rows * np.count_nonzero(row)


def test_a_gather_beyond_32_bits(lazy_cl):
    at = np.array([2**31 + 1, 2**32 + 3, -1])
    flat = lazy_cl.np.broadcast_to(lazy_cl.np.arange(7), (2**31, 7)).reshape(-1)
    assert_same(lazy_cl.to_numpy(flat[lazy_cl.from_numpy(at)]), at % 7)


def test_transfers_share_no_memory(actx):
    raw = np.ones(4096 + 8)
    host = raw[(-raw.ctypes.data % 64) // 8 :][:4096]  # A driver could use aligned memory in place.
    x = actx.from_numpy(host)
    host[:] = 2
    actx.to_numpy(x)[:] = 3
    assert_same(actx.to_numpy(x), np.ones(4096))


def test_a_later_call_leaves_earlier_results_alone(actx):
    step = actx.compile(lambda x: actx.np.add(x, 1))
    states = [actx.from_numpy(VECTOR)]
    for _ in range(6):
        step(states[-1])  # The memory of this result is free again at once.
        states.append(step(states[-1]))
    assert_same(actx.to_numpy(states), [VECTOR + k for k in range(7)])


AWKWARD_NAMES = [
    *['"', "'", "*/ x /*", "// x", "\\", "a\nb", "\0", "{}", "%s", "", " ", "1st", "λ_é", "密度"],
    *["int", "for", "kernel", "sin", "worker", "i0", "t0", "in0", "acc0", "add_float64", "x" * 999],
]


@pytest.mark.parametrize("name", [name for name in AWKWARD_NAMES if not name.isidentifier()])
def test_a_name_hint_must_be_an_identifier(name):
    with pytest.raises(ValueError, match="identifier"):
        NameHint(name)


def test_names_stay_text(actx, backend):
    def function(state, **named):
        results = {}
        for name, x in state.items():
            hint = NameHint(name if name.isidentifier() else "other")
            total = actx.tag([hint, CommonSubexpressionTag()], actx.np.add(x, named[name]))
            results[name] = actx.np.roll(total, 1)
        return results

    function.__name__ = '*/ "é" \n#error'
    host = {name: VECTOR + k for k, name in enumerate(AWKWARD_NAMES)}
    compiled, state = actx.compile(function), actx.from_numpy(host)
    got = actx.to_numpy(compiled(state, **state))
    assert_same([got[name] for name in host], [np.roll(2 * x, 1) for x in host.values()])
    if backend in LAZY:
        assert "#error" not in compiled.plan(state, **state).source
