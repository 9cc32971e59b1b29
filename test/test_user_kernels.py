"""Users' own loopy kernels, through ``call_loopy``."""

from dataclasses import dataclass

import loopy as lp
import numpy as np
import pytest
from helpers import assert_same, random
from pytools.tag import Tag

import arrayctx
from arrayctx import make_loopy_program
from arrayctx.kernels.parallel import parallelized

SCALE_ROWS = make_loopy_program(
    "{[e, i, j]: 0 <= e < rows and 0 <= i, j < columns}",
    """
    scaled[e, i] = a * x[e, i]
    largest[e] = max(j, x[e, j])
    """,
)


@dataclass(frozen=True)
class ByElement(Tag):
    pass


def test_a_kernel_runs_alone_and_inside_compile(actx):
    def f(x, a):
        out = actx.call_loopy(SCALE_ROWS, x=(x + 1).T, a=a)
        return out["scaled"] - out["largest"][:, None]

    compiled = actx.compile(f)
    for x, a in [(random(3, 200), 2.0), (random(3, 200), 0.5), (random(2, 0), 1.0)]:
        want = a * (x + 1).T - (x + 1).max(0)[:, None]
        assert_same(actx.to_numpy(compiled(actx.from_numpy(x), a)), want)
    frozen = actx.freeze(actx.from_numpy(random(3, 2)))
    out = actx.call_loopy(SCALE_ROWS, x=frozen, a=3.0)
    assert_same(actx.to_numpy(out["scaled"]), 3 * random(3, 2))


def test_given_sizes_barriers_and_arguments_that_are_also_results(actx):
    scatter = make_loopy_program(
        ["{[k]: 0 <= k < 2 * pairs}", "{[i]: 0 <= i < n}"],
        """
        spread[k] = -1 {id=clear}
        ... gbarrier {id=wait, dep=clear}
        spread[at[i]] = 5 + i {dep=wait}
        total[i] = total[i] + 1 {dep=wait}
        """,
        [lp.GlobalArg("spread", np.float64, shape="2 * pairs"), ...],
    )
    at, total = actx.from_numpy((np.array([3, 0], np.int8), np.array([5.0, 6.0])))
    out = actx.to_numpy(actx.call_loopy(scatter, at=at, total=total, pairs=2))
    assert_same([out["spread"], out["total"]], [np.array([6.0, -1, -1, 5]), np.array([6.0, 7])])
    assert actx.to_numpy(total)[0] == (6 if actx.permits_inplace_modification else 5)


def test_bad_calls_name_the_argument(actx):
    x = actx.from_numpy(random(3, 2))
    with pytest.raises(TypeError, match=r"needs .*'a'"):
        actx.call_loopy(SCALE_ROWS, x=x)
    with pytest.raises(TypeError, match="typo"):
        actx.call_loopy(SCALE_ROWS, x=x, a=1.0, typo=1)
    with pytest.raises(ValueError, match=r"x of .* \(3, 2\)"):
        actx.call_loopy(SCALE_ROWS, x=x, a=1.0, rows=4)
    with pytest.raises(TypeError, match=r"rows of .* must be an integer, not 2\.5"):
        actx.call_loopy(SCALE_ROWS, x=x, a=1.0, rows=2.5)
    with pytest.raises(OverflowError, match=r"rows of .* int32 cannot hold"):
        actx.call_loopy(SCALE_ROWS, x=x, a=1.0, rows=2**32 + 3)


def test_a_number_is_not_truncated_to_its_declared_dtype(actx):
    scale = make_loopy_program(
        "{[i]: 0 <= i < n}", "y[i] = a * x[i]", [lp.ValueArg("a", np.int32), ...]
    )
    x = actx.from_numpy(random(3))
    with pytest.raises(TypeError, match=r"a of .* int32, not float64"):
        actx.call_loopy(scale, x=x, a=2.5)
    assert_same(actx.to_numpy(actx.call_loopy(scale, x=x, a=2)["y"]), 2 * random(3))


def test_transform_runs_once_and_decides_what_runs(actx):
    seen = []
    other = make_loopy_program("{[i]: 0 <= i < n}", "y[i] = 3 * x[i]")
    actx.transform_loopy_program = lambda t_unit: seen.append(t_unit) or other
    for n in (2, 3):
        out = actx.call_loopy(SCALE_ROWS, x=actx.from_numpy(random(n)))
        assert_same(actx.to_numpy(out["y"]), 3 * random(n))
    assert seen == [SCALE_ROWS]


def test_eager_einsums_reach_an_overriding_transform(eager_cl):
    seen = []

    class Watching(arrayctx.PyOpenCLArrayContext):
        def transform_loopy_program(self, t_unit):
            seen.append(t_unit.default_entrypoint.tags)
            return t_unit

    actx, arrays = Watching(eager_cl.queue), (random(5, 1), random(2, 3).astype("f4"), random(5, 3))
    result = actx.einsum("ej,ij,ej->ei", *actx.from_numpy(arrays), tagged=(ByElement(),))
    assert_same(actx.to_numpy(result), np.einsum("ej,ij,ej->ei", *arrays))
    assert seen == [result.tags] == [{ByElement()}]


def test_an_einsum_split_into_work_groups_as_meshmode_does(eager_cl):
    class Splitting(arrayctx.PyOpenCLArrayContext):
        def transform_loopy_program(self, t_unit):
            return lp.tag_inames(lp.split_iname(t_unit, "i", 32, inner_tag="l.0"), {"e": "g.0"})

    actx = Splitting(eager_cl.queue)
    for arrays in [(random(3, 2), random(5, 2)), (random(35, 4), random(2, 4))]:
        result = actx.einsum("ij,ej->ei", *actx.from_numpy(arrays))
        assert_same(actx.to_numpy(result), np.einsum("ij,ej->ei", *arrays))


@pytest.mark.parametrize(
    ("statements", "parallel"),
    [
        ("y[i, j] = x[i] * x[j]", "i"),
        ("y[i] = sum(j, x[j] * x[i])", "i"),
        ("<> t = x[i] * x[j]\ny[i, j] = t * t", "i"),
        ("y[j] = y[j] + x[i]", "j"),
        ("y[i + 1, j + 1] = y[i, j] + 1", None),
        ("y[i, j] = y[j, i]", None),
        ("<> t = 0 {id=a}\nt = t + x[i] * x[j] {id=b, dep=a}\ny[i, j] = t {dep=b}", None),
    ],
)
def test_only_independent_loops_become_parallel(statements, parallel):
    t_unit = make_loopy_program("{[i, j]: 0 <= i, j < n}", statements)
    kernel = parallelized(t_unit, on_cpu=True).default_entrypoint
    tagged = [name for name, iname in kernel.inames.items() if iname.tags]
    assert tagged == ([f"{parallel}_outer"] if parallel else [])


def test_plan_shows_the_parallel_kernel(lazy_cl):
    double = make_loopy_program("{[i]: 0 <= i < n}", "y[i] = 2 * x[i]", name="twice")
    f = lazy_cl.compile(lambda x: lazy_cl.call_loopy(double, x=x)["y"])
    plan = f.plan(lazy_cl.from_numpy(random(500)))
    assert [kernel.name for kernel in plan.kernels] == ["twice"]
    assert "gid(0)" in plan.source[plan.source.index("twice") :]


def test_the_declared_memory_order_makes_no_difference(lazy_cl):
    arrays = [lp.GlobalArg(name, np.float64, shape="n, m", order="F") for name in "xy"]
    kernel = make_loopy_program(
        "{[i, j]: 0 <= i < n and 0 <= j < m}", "y[i, j] = x[i, j] + i", [*arrays, ...]
    )
    y = lazy_cl.call_loopy(kernel, x=lazy_cl.from_numpy(random(2, 3)))["y"]
    assert_same(lazy_cl.to_numpy(y), random(2, 3) + np.arange(2)[:, None])
