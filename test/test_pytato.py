"""These pass with pytato 2021.2 and with its main branch.

Each version can build arrays that the other cannot, so a few lists of cases depend on it.
"""

import warnings
from dataclasses import dataclass

import loopy as lp
import numpy as np
import pymbolic.primitives as p
import pytato as pt
import pytest
from helpers import assert_same, random, run_python
from pymbolic import parse
from pytato.loopy import call_loopy
from pytools.tag import Tag
from test_control_flow import NUMPY, PROGRAMS

import arrayctx
from arrayctx import graph as g
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Input, Node, build
from arrayctx.interop.pytato import (
    STORED,
    from_pytato,
    to_pytato,
    transfer_from_numpy,
    transfer_to_numpy,
    versions,
)
from arrayctx.interop.pytato.walk import vertices
from arrayctx.lazy.array import LazyArray
from arrayctx.ops import FUNCTIONS
from arrayctx.rewrite.lowering import abstract, drop_annotations
from arrayctx.targets.interpreter import Interpreter

MAIN = not versions.IS_2021
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@dataclass(frozen=True)
class Flux(Tag):
    pass


@dataclass(frozen=True)
class Elements(Tag):
    pass


@pytest.fixture(params=["pytato-opencl", "pytato-jax"])
def actx(request):
    return arrayctx.create_array_context(request.param)


def subclassed(actx, transform):
    """A context like *actx* whose ``transform_dag`` is *transform*."""

    class Custom(type(actx)):
        def transform_dag(self, dag):
            return transform(super().transform_dag(dag))

    return Custom(actx.queue) if hasattr(actx, "queue") else Custom()


def mapped(dag, change=lambda array: array):
    """*dag* copied by pytato's own mapper, with *change* applied to each index lambda."""

    class Mapper(pt.transform.CopyMapper):
        def map_index_lambda(self, expr):
            return change(super().map_index_lambda(expr))

    mapper = Mapper()
    return pt.make_dict_of_named_arrays({name: mapper(dag[name].expr) for name in dag})


def with_tag(array, tag):
    if MAIN:
        return array.tagged(tag)
    return pt.array.IndexLambda(
        array.expr, array.shape, array.dtype, array.bindings, array.tags | {tag}
    )


def through_passes(dag):
    dag = mapped(dag)
    if MAIN:
        dag = pt.transform.deduplicate(pt.transform.map_and_copy(dag, lambda x: x))
        dag = pt.unify_axes_tags(dag)
    return dag


def variable(name, *shape, dtype=float):
    return Node(Input(name), (), ArraySpec(shape, np.dtype(dtype)))


def value(array, **options):
    return Interpreter().run(Graph.of(from_pytato(array, **options)))[0]


def held(expr):
    return [each.data for each in vertices([expr]) if isinstance(each, pt.array.DataWrapper)]


# The round trip


def two_outputs():
    arguments = [lp.GlobalArg("x", float, shape="n"), lp.ValueArg("scale", float), ...]
    statements = ["scaled[i] = scale * x[i]", "flipped[i] = x[n - 1 - i]"]
    return arrayctx.make_loopy_program("{[i]: 0 <= i < n}", statements, arguments)


def every_primitive():
    actx = arrayctx.create_array_context("lazy-jax")
    nodes = [variable("a", 4, 6), variable("v", 6), variable("i", 5, dtype="i4"), variable("s")]
    a, v, i, s = (LazyArray(actx, node.spec, node) for node in nodes)
    xp = actx.np
    stored = [Flux(), arrayctx.CommonSubexpressionTag()]
    results = [
        a + v, a - 2, 2 - a, -a, a * -1, -1 * a, a * a[:1], a[:, :1] / s, a**2.5, i // 2, i % 3,
        a.astype("f4") * 2, a.astype(bool), s.astype("i4"), xp.copy(a), xp.where(a > v, 1, a),
        a + 0.0, a + -0.0, a * np.nan, a * 1j, a * complex(0, -0.0), a + np.inf,
        xp.full((2,), -0.0), xp.full((2,), 0.0), xp.zeros((2, 3), "i1"), xp.zeros((0, 3)) + 1,
        xp.arange(7), xp.arange(1), xp.broadcast_to(s, (2, 2)), xp.diagonal(a),
        a.T, a[1], a[1, 2], a[::-1, 1::2], a[None], a[:1, :1], a.reshape(3, 8),
        xp.roll(a, 2, 1), xp.concatenate([a, a[:1]]), xp.stack([v, v]),
        a[i], a[i, i], a[:, i], a[i[0]], xp.take(v, i, mode="clip"),
        a[np.array([[3], [0]])], a[np.array([-1, 0])], a[np.array([1]), np.array([2, 3])],
        xp.at(a)[1:3, ::2].set(s), xp.at(v)[i].add(1.0), xp.cumsum(a, 1),
        xp.sum(a), xp.max(a, 0), xp.min(a[None], 2), xp.prod(a, 1), xp.any(a > 0), xp.sum(a[:1], 0),
        a @ v, xp.einsum("ij,kj,k->ki", a, a, a[:, 0]), xp.einsum("i,j->ij", v, v),
        *actx.call_loopy(two_outputs(), x=v, scale=s).values(), actx.outline(xp.sin)(a),
        actx.tag(stored, actx.tag_axis(0, Elements(), a * a)) + 1,
        actx.tag_axis(1, Flux(), actx.tag(arrayctx.NameHint("b"), a.T.reshape(2, 12))),
    ]  # fmt: skip
    return Graph.of(*[each.node for each in results])


def test_every_primitive_comes_back_as_the_same_node():
    graph = every_primitive()
    assert len({type(node.op) for node in graph.nodes}) >= 18
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dag = to_pytato(graph)
        back = from_pytato(dag)
    assert isinstance(dag, pt.DictOfNamedArrays)
    assert dict(back) == dict(graph)
    assert [dag[name].shape for name in graph] == [node.shape for node in graph.outputs]
    assert [dag[name].dtype for name in graph] == [node.dtype for node in graph.outputs]


def test_the_structure_survives_the_passes_of_pytato():
    graph = every_primitive()
    assert dict(from_pytato(mapped(to_pytato(graph)))) == dict(graph)
    back = from_pytato(through_passes(to_pytato(graph)))
    assert dict(drop_annotations(back)) == dict(drop_annotations(graph))


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "f8", "c8"])
def test_every_scalar_function_comes_back(dtype):
    x, y = variable("x", 3, dtype=dtype), variable("y", 2, 1, dtype=dtype)
    nodes = []
    for name, function in FUNCTIONS.items():
        if function.promotes_like is None:
            continue
        for operands in [(x, y), (x, 1), (np.dtype(dtype).type(1),) * 2]:
            try:
                nodes.append(build.pointwise(name, *operands[: function.promotes_like.nin]))
            except TypeError:  # NumPy does not define it for this dtype.
                continue
    graph = Graph.of(*nodes)
    assert len(graph) > 60
    assert dict(from_pytato(mapped(to_pytato(graph)))) == dict(graph)


def test_weak_and_strong_numbers_become_one_array():
    dag = to_pytato(Graph.of(build.constant(2.0), build.constant(np.float64(2))))
    assert dag["out0"].expr is dag["out1"].expr


def test_deep_graphs_and_ladders_of_diamonds():
    node = variable("x", 3)
    for _ in range(2000):
        node = build.pointwise("add", build.roll(node, 0, 1), node)
    assert from_pytato(to_pytato(node)) is node


def test_awkward_input_names_stay_apart():
    nodes = [variable(name, 2) for name in ["u[0]", "u_0", "u.0", "0"]]
    dag = to_pytato(Graph.of(*nodes))
    names = [dag[name].expr.name for name in dag]
    assert len(set(names)) == 4
    assert names[1] == "u_0"
    assert all(map(str.isidentifier, names))
    assert list(from_pytato(dag).outputs) == nodes


def test_an_opaque_function_refuses_other_shapes():
    scan = to_pytato(build.scan("add", variable("x", 4), 0))
    shorter = {"_in0": to_pytato(variable("x", 3))}
    with pytest.raises(ValueError, match=r"arrayctx\.scan cannot change"):
        from_pytato(versions.index_lambda(scan.expr, shorter, ArraySpec((4,), scan.dtype)))


# Graphs that pytato built

A, V = random(4, 6), random(6)
ROWS = np.array([3, 0, 0, 2])

BUILT = {
    "arithmetic": lambda xp, a, v: (2 * a - v / 3) ** 2 - (-a) + 1,
    "functions": lambda xp, a, v: xp.arctan2(xp.sqrt(a), xp.exp(-a)) + xp.abs(xp.log10(v)),
    "complex": lambda xp, a, v: xp.conj(a * 1j + v).imag,
    "reductions": lambda xp, a, v: xp.sum(a, 0) * xp.amax(a) + xp.prod(v) - xp.amin(a, (0, 1)),
    "products": lambda xp, a, v: (a @ a.T) @ (a @ v) + v @ v + (v @ a.T),
    "einsum": lambda xp, a, v: xp.einsum("ij,j->ji", a, v),
    "slices": lambda xp, a, v: a[1:3, 2:5] + a[0, 1:4] + v[2],
    "joining": lambda xp, a, v: xp.concatenate([xp.stack([v, v], 1), xp.roll(a, -1, 0).T], 1),
    "reshape": lambda xp, a, v: xp.transpose(xp.reshape(a, (2, 3, 4)), (1, 2, 0)),
    "filled": lambda xp, a, v: xp.zeros((2, 1)) + xp.full((3,), 2, np.int32),
}


def called(xp, a, v):
    def f(x, y):
        return x * y + 1

    call = pt.trace_call if xp is pt else lambda f, *args: f(*args)
    return call(f, call(f, a, v), a)


def sparse_product(xp, a, v):
    columns, starts = np.array([0, 3, 1, 2, 3, 0]), np.array([0, 2, 2, 6])
    if xp is pt:
        return pt.make_csr_matrix((3, 4), v, *map(pt.make_data_wrapper, (columns, starts))) @ a
    return np.stack([v[:2] @ a[columns[:2]], np.zeros(6), v[2:] @ a[columns[2:]]])


if MAIN:
    BUILT |= {
        "calls": called,
        "sparse": sparse_product,
        "where": lambda xp, a, v: xp.where(xp.logical_and(xp.less(a, 1), xp.greater(v, 0.7)), a, 0),
        "maximum": lambda xp, a, v: xp.maximum(a, v) + xp.minimum(a, np.nan),
        "truth": lambda xp, a, v: xp.logical_or(xp.all(xp.less(a, 1.4), 0), xp.any(xp.less(v, 0))),
        "strides": lambda xp, a, v: a[::-1, -2::-2] + a[-1, 1::2],
        "empty": lambda xp, a, v: v[-9::-1],
        "gathers": lambda xp, a, v: (
            a[xp.arange(3, dtype=np.int64) - 1, 1:] + a[:3, xp.arange(5, dtype=np.int32)]
        ),
        "apart": lambda xp, a, v: a.reshape(2, 3, 4)[1, :, xp.arange(2, dtype=np.int64)],
        "fortran": lambda xp, a, v: a.reshape((3, 8), order="F"),
        "pad": lambda xp, a, v: xp.pad(a, ((1, 2), (0, 1))),
        "eye": lambda xp, a, v: xp.eye(4, 6, 1, A.dtype) * a.astype(np.float32) // 0.25 % 3,
        "like": lambda xp, a, v: xp.ones_like(a) + xp.broadcast_to(xp.expand_dims(v, 0), (4, 6)),
    }


@pytest.mark.parametrize("name", BUILT)
def test_graphs_that_pytato_built(name):
    array = BUILT[name](pt, pt.make_data_wrapper(A), pt.make_data_wrapper(V))
    assert_same(value(array), BUILT[name](np, A, V))
    if MAIN and not isinstance(array, pt.IndexLambda | pt.NamedArray):
        assert_same(value(pt.to_index_lambda(array)), BUILT[name](np, A, V))


def summed(text, fold="add", **bounds):
    inner = parse(text) if isinstance(text, str) else text
    limits = {name: tuple(parse(str(end)) for end in ends) for name, ends in bounds.items()}
    return versions.reduction(fold, inner, limits)


LAMBDAS = [
    (parse("a[3 - _1, 2*_0 + 1]"), A[::-1, 1::2].T),
    (parse("v[_0 + _1]*a[_1, _1]"), V[np.add.outer(range(3), range(4))] * np.diag(A)),
    (parse("v[(_0*_0) % 6]"), V[np.arange(8) ** 2 % 6]),
    (parse("a[rows[_0], _1] + _0"), A[ROWS] + np.arange(4)[:, None]),
    (parse("a[rows[_1], _0]"), A[ROWS].T),
    (parse("a[rows[_0], _0]"), A[ROWS, range(4)]),
    (parse("a[rows[rows[_0]], 5]"), A[ROWS[ROWS], 5]),
    (parse("0 if _0 < 2 else v[_0 - 2]"), np.pad(V, (2, 0))),
    (parse("v[_0 + 1] if not (_0 == 5) else -1"), np.append(V[1:], -1)),
    (parse("_0 > 0 and v[_0 - 1] > 1"), np.pad(V, (1, 0)) > 1),
    (parse("(_0 << 2 | 1) ^ 3"), (np.arange(5) << 2 | 1) ^ 3),
    (p.Max((parse("v[_0]"), 1, parse("a[0, _0]"))), np.maximum(np.maximum(V, 1), A[0])),
    (summed("a[_0, _r0]*v[_r0]", _r0=(0, 6)), A @ V),
    (summed("a[_r0, _r0]", _r0=(0, 4)), np.trace(A)),
    (summed("a[_0, _r0]", _r0=(2, 5)), A[:, 2:5].sum(1)),
    (summed("a[_r1, _r0] + 1", "multiply", _r0=(0, 6), _r1=(0, 2)), (A[:2] + 1).prod()),
    (summed("2*v[_0]", _r0=(0, 3)), 6 * V),
    (summed("v[_r0]", _r0=(0, 0)), np.zeros(2)),
    (summed("v[_r0]", _r0=(0, "_0 + 1")), np.cumsum(V)),
    (summed("v[_r0]", "minimum", _r0=("_0", 6)), np.minimum.accumulate(V[::-1])[::-1]),
    (summed("a[_r0, _1]", _r0=("rows[_0]", 4)), np.stack([A[k:].sum(0) for k in ROWS])),
    (1 + summed(summed("a[_r0, _r1]", "maximum", _r1=(0, 6)), _r0=(0, 4)), 1 + A.max(1).sum()),
]


def index_lambda(expr, shape, dtype=A.dtype, **arrays):
    bindings = {name: pt.make_data_wrapper(x) for name, x in {"a": A, "v": V, "rows": ROWS}.items()}
    return versions.index_lambda(expr, bindings | arrays, ArraySpec(shape, dtype))


@pytest.mark.parametrize("case", range(len(LAMBDAS)))
def test_general_index_lambdas(case):
    expr, want = LAMBDAS[case]
    assert_same(value(index_lambda(expr, want.shape, want.dtype)), want)


def test_general_index_lambdas_on_the_device(actx):
    arrays = [index_lambda(expr, want.shape, want.dtype) for expr, want in LAMBDAS]
    assert_same(actx.to_numpy(arrays), [want for _, want in LAMBDAS])


def test_a_sum_of_products_is_an_einsum():
    product = index_lambda(summed("a[_0, _r0]*a[_1, _r0]", _r0=(0, 6)), (4, 4))
    assert isinstance(from_pytato(product).op, g.Einsum)
    assert_same(value(product), A @ A.T)


@pytest.mark.parametrize(
    ("expr", "error", "message"),
    [
        (parse("v[_0 + 1]"), IndexError, "outside"),
        (parse("v[_0, 0]"), IndexError, "2 indices"),
        (parse("v[v[_0]]"), IndexError, "not an integer"),
        (parse("w[_0]"), ValueError, "uses w"),
        (parse("gamma(v[_0])"), NotImplementedError, "unknown function gamma"),
        (parse("v.size"), NotImplementedError, "Lookup"),
        (summed("v[_r0]", _r0=(0, "n")), NotImplementedError, "depends on 'n'"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_index_lambdas(expr, error, message):
    with pytest.raises(error, match=message):
        from_pytato(index_lambda(expr, (6,), n=pt.make_placeholder(name="n", shape=(), dtype=int)))


def test_placeholders_and_size_parameters():
    x = pt.make_placeholder(name="x", shape=(pt.make_size_param("n"),), dtype=float)
    assert_same(value(2 * x, inputs={"n": 6, "x": build.from_host(V)}), 2 * V)
    with pytest.raises(ValueError, match="size parameter 'n' has no value"):
        from_pytato(2 * x)
    with pytest.raises(ValueError, match=r"'x' has the type float64\[5\]"):
        from_pytato(2 * x, inputs={"n": 5, "x": build.from_host(V)})
    with pytest.raises(TypeError, match="not a ndarray"):
        from_pytato(V)
    with pytest.raises(TypeError, match="not a ndarray"):
        to_pytato(V)


def test_a_loopy_call_needs_no_context():
    results = call_loopy(two_outputs(), {"x": pt.make_data_wrapper(V), "scale": 3.0, "n": 6})
    graph = from_pytato(results)
    assert graph["scaled"].inputs == graph["flipped"].inputs
    assert_same(value(results["scaled"]), 3 * V)


def test_signed_zeros_stay_apart():
    v = pt.make_data_wrapper(V)
    graph = from_pytato({"plus": v * 0.0, "minus": v * -0.0})
    assert [np.signbit(x).all() for x in Interpreter().run(graph)] == [False, True]


# The contexts


def test_contexts_evaluate_pytato_arrays(actx):
    on_device = pt.make_data_wrapper(actx.freeze(actx.from_numpy(A)))
    array = pt.sin(on_device) + pt.make_data_wrapper(V)
    want = np.sin(A) + V
    frozen = actx.freeze({"x": array})["x"]
    assert not isinstance(frozen, pt.Array)
    assert_same(actx.to_numpy([frozen, array, actx.tag(Flux(), array)]), [want] * 3)
    assert_same(actx.to_numpy(actx.np.add(actx.from_numpy(A), array)), A + want)
    with pytest.raises(ValueError, match="input named 'x'"):
        actx.to_numpy(pt.make_placeholder(name="x", shape=(2,), dtype=float) + 1)


def test_data_wrappers_hold_the_backends_own_arrays(actx):
    single = V.astype("f4")
    if hasattr(actx, "queue"):
        import pyopencl.array

        data = pyopencl.array.to_device(actx.queue, single)
    else:
        import jax.numpy

        data = jax.numpy.asarray(single)
    assert_same(actx.to_numpy(pt.make_data_wrapper(data)), single)


def test_compiled_functions_take_and_return_pytato_arrays(actx):
    @actx.compile
    def f(state, dt):
        return pt.exp(to_pytato(state["u"]) * to_pytato(dt)), pt.ones((2,))

    for dt in [0.5, 2.0]:
        result = f({"u": pt.make_data_wrapper(V)}, dt)
        assert all(isinstance(each, LazyArray) for each in result)
        assert_same(actx.to_numpy(result), (np.exp(V * dt), np.ones(2)))
    assert len(f.program_cache) == 1


def test_results_of_a_compiled_function_share_their_data():
    seen = []
    actx = subclassed(
        arrayctx.create_array_context("pytato-jax"), lambda dag: seen.append(dag) or dag
    )
    table = pt.make_data_wrapper(random(1000))
    results = actx.compile(lambda: (table + 1, table * 2))()
    assert_same(actx.to_numpy(results), (table.data + 1, table.data * 2))
    assert len(held(seen[0])) == 1


def test_without_an_override_nothing_is_converted(actx, monkeypatch):
    monkeypatch.setattr("arrayctx.backends.pytato.to_pytato", None)
    assert_same(actx.to_numpy(actx.from_numpy(V) + 1), V + 1)


def test_a_tag_changes_what_runs(actx):
    seen = []

    def double_fluxes(dag):
        seen.append(dag)
        return mapped(dag, lambda array: 2 * array if Flux() in array.tags else array)

    custom = subclassed(actx, double_fluxes)

    def f(u, dt):
        return u - dt * custom.tag(Flux(), u * u)

    u = custom.from_numpy(V)
    assert_same(custom.to_numpy(custom.compile(f)(u, 0.5)), V - V * V)
    assert_same(custom.to_numpy(f(u, 0.5)), V - V * V)
    assert [type(dag) for dag in seen] == [pt.DictOfNamedArrays] * 2
    assert all(custom.is_array_type(data) for data in held(seen[1]))


def test_stored_arrays_get_a_kernel():
    plain = arrayctx.create_array_context("pytato-opencl")
    storing = subclassed(
        plain, lambda dag: mapped(dag, lambda x: with_tag(x, STORED) if Flux() in x.tags else x)
    )

    def kernels(actx, tag):
        step = actx.compile(lambda u: u - actx.tag(tag, u * u)[::-1])
        return step.plan(actx.from_numpy(np.ones(10**6))).kernel_count

    assert [kernels(plain, Flux()), kernels(storing, Flux()), kernels(plain, STORED)] == [1, 2, 2]


def test_axis_tags_reach_the_hook(actx):
    found = []

    def look(dag):
        found.extend(versions.tags_of(dag[name].expr)[1] for name in dag)
        return dag

    custom = subclassed(actx, look)
    custom.freeze(custom.tag_axis(0, Elements(), custom.from_numpy(A)).T)
    assert [list(each) for each in found] == [[set(), {Elements()}]]


def test_a_hook_that_changes_nothing_gives_the_siblings_program(actx):
    def rewritten(context):
        def f(a, i, dt):
            flux = context.np.einsum("ij,kj->ik", a, a)[i] * (2 * dt)
            return context.np.cumsum(context.np.roll(flux, 1, 0).reshape(-1)) - dt

        stages = {}
        context._compiler.callback = lambda what, stage, ir: stages.setdefault(stage, ir)
        result = context.compile(f)(*context.from_numpy((A, ROWS)), 0.5)
        want = np.cumsum(np.roll((A @ A.T)[ROWS], 1, 0)) - 0.5
        assert_same(context.to_numpy(result), want)
        return drop_annotations(abstract(stages["rewritten"]).graph).outputs

    sibling = arrayctx.create_array_context("lazy-opencl" if hasattr(actx, "queue") else "lazy-jax")
    assert rewritten(subclassed(actx, through_passes)) == rewritten(sibling)


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (lambda dag: None, TypeError, "DictOfNamedArrays, not NoneType"),
        (lambda dag: {}, ValueError, "must keep the outputs"),
        (lambda dag: {name: pt.sum(dag[name]) for name in dag}, ValueError, "replaced an array"),
    ],
)
def test_bad_hooks(transform, error, message):
    custom = subclassed(arrayctx.create_array_context("pytato-jax"), transform)
    with pytest.raises(error, match=message):
        custom.freeze(custom.from_numpy(V) + 1)


def test_loopy_calls_of_both_libraries_run_through_a_hook(actx):
    custom = subclassed(actx, lambda dag: mapped(dag, lambda array: with_tag(array, STORED)))
    transformed = []
    custom.transform_loopy_program = lambda t_unit: transformed.append(t_unit) or t_unit

    @custom.compile
    def f(x):
        ours = custom.call_loopy(two_outputs(), x=x, scale=2.0)
        given = {"x": to_pytato(ours["scaled"] + ours["flipped"]), "scale": 3.0, "n": 6}
        theirs = call_loopy(two_outputs(), given)
        return theirs["scaled"] + 1, theirs["flipped"]

    first = 2 * V + V[::-1]
    assert_same(custom.to_numpy(f(custom.from_numpy(V))), (3 * first + 1, first[::-1]))
    assert len(transformed) == 2


def test_transfers(actx):
    a = pt.make_data_wrapper(A, tags=frozenset([Flux()]))
    array = pt.reshape(pt.concatenate([a, a * 2]), (-1,))
    want = np.concatenate([A, A * 2]).ravel()
    dag = transfer_from_numpy(pt.make_dict_of_named_arrays({"x": array, "a": a}), actx)
    (data,) = held(dag)
    assert actx.is_array_type(data)
    assert (type(dag["x"].expr), dag["a"].expr.tags) == (type(array), {Flux()})
    assert_same(actx.to_numpy(dag["x"]), want)
    with pytest.raises(TypeError, match="transfer_to_numpy"):
        from_pytato(dag)
    assert_same(value(transfer_to_numpy(dag["x"], actx)), want)
    assert_same(value(transfer_to_numpy(actx.from_numpy(V) + 1, actx)), V + 1)
    assert held(array)[0] is A
    with pytest.raises(TypeError, match="not a ndarray"):
        transfer_from_numpy(A, actx)


def test_the_jax_context_needs_no_pyopencl():
    code = """
        import sys
        sys.modules["pyopencl"] = None
        import arrayctx
        assert "pytato" not in sys.modules
        actx = arrayctx.create_array_context("pytato-jax")
        import pytato
        print(actx.to_numpy(pytato.ones((2,)) * 3))
    """
    assert run_python(code) == "[3. 3.]\n"


def storing_everything(dag):
    return through_passes(mapped(dag, lambda x: with_tag(with_tag(x, STORED), Flux())))


def materializing(dag):
    dag = through_passes(dag)
    return pt.materialize_with_mpms(dag) if MAIN else dag


@pytest.mark.parametrize("program", PROGRAMS)
def test_loops_and_branches_pass_through_a_hook(actx, program):
    x = random(6, 9)
    actx = subclassed(actx, lambda dag: storing_everything(materializing(dag)))
    got = actx.compile(lambda x: program(actx, x))(actx.from_numpy(x))
    assert_same(actx.to_numpy(got), program(NUMPY, x))


@pytest.mark.parametrize("hook", [materializing, storing_everything])
def test_effects_and_updates_pass_through_a_hook(actx, hook):
    def program(actx, x, log):
        def body(i, h):
            row = actx.host_call(np.sort, h[0], h[i - 1])
            actx.cond(i % 2 == 0, lambda: actx.host_call(log.append, None, i), lambda: None)
            return actx.np.at(h)[i].set(row + 1)

        return actx.fori_loop(1, 6, body, x)

    actx, x, log = subclassed(actx, hook), random(6, 9), []
    got = actx.compile(lambda x: program(actx, x, log))(actx.from_numpy(x))
    assert_same(actx.to_numpy(got), program(NUMPY, x, []))
    assert log == [2, 4]


def test_a_hook_sees_each_body_and_can_change_it(actx):
    functions = []

    def sine_to_cosine(array):
        name = getattr(getattr(array.expr, "function", None), "name", "").rpartition(".")[2]
        functions.append(name)
        if name != "sin":
            return array
        expr = p.Call(p.Variable("pytato.c99.cos"), array.expr.parameters)
        return versions.index_lambda(expr, array.bindings, ArraySpec(array.shape, array.dtype))

    def program(actx, f, x):
        def outer(_, u):
            return actx.np.tanh(actx.fori_loop(0, 2, lambda _, v: f(v), u))

        return actx.fori_loop(0, 3, outer, x)

    actx, x = subclassed(actx, lambda dag: mapped(dag, sine_to_cosine)), random(4)
    got = actx.compile(lambda x: program(actx, actx.np.sin, x))(actx.from_numpy(x))
    assert [f for f in functions if f in ("sin", "tanh", "loop")] == ["sin", "loop", "tanh", "loop"]
    assert_same(actx.to_numpy(got), program(NUMPY, np.cos, x))


def test_a_traced_time_meets_a_numpy_vector_entry_by_entry():
    actx, center, velocity = arrayctx.create_array_context("pytato-jax"), np.ones(2), np.arange(2.0)
    x = np.linspace(0, 1, 6).reshape(2, 3)
    nodes = np.empty(2, object)
    nodes[0], nodes[1] = actx.from_numpy(x[0]), actx.from_numpy(x[1])

    def offsets(t):
        return nodes - (center + t * velocity - velocity / t)

    expected = x - (center + 0.5 * velocity - velocity / 0.5)[:, None]
    for got in (actx.compile(offsets)(0.5), offsets(actx.from_numpy(np.array(0.5)))):
        np.testing.assert_array_equal(np.stack(actx.to_numpy(got)), expected)
    for foreign in (lambda t: t * np.ones(1000), lambda t: t * nodes[0] * np.ones(3)):
        with pytest.raises(TypeError, match="from_numpy"):
            actx.compile(foreign)(0.5)
