"""Rules, passes, constant folding and sharing."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import LAZY, assert_same, random
from pytools.tag import Tag

import arrayctx
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Data, Graph, Input, Node, build
from arrayctx.graph.printing import operation_name
from arrayctx.rewrite import RuleSet
from arrayctx.rewrite.passes import default_passes, run_passes


@dataclass(frozen=True)
class Approximate(Tag):
    pass


@pytest.fixture(params=LAZY)
def watched(request):
    """A context, and the graphs that its passes have left."""
    graphs = []

    def callback(what, stage, ir):
        if stage == "rewritten":
            graphs.append(ir)

    return arrayctx.create_array_context(request.param, compile_trace_callback=callback), graphs


def operations(graph):
    return [operation_name(node) for node in graph.nodes if node.inputs]


def run(actx, function, *arrays):
    return actx.to_numpy(actx.compile(function)(*actx.from_numpy(arrays)))


def test_a_rule_serves_one_context_and_its_later_clones(lazy, request):
    earlier = lazy.clone()
    other = arrayctx.create_array_context(request.node.callspec.params["lazy"])

    @lazy.passes["simplify"].rule("sin", tag=Approximate)
    def small_angle(node):
        return node.inputs[0]

    x = random(3)
    for actx, first in [(lazy, x), (lazy.clone(), x), (earlier, np.sin(x)), (other, np.sin(x))]:

        def f(x, actx=actx):
            return actx.tag(Approximate(), actx.np.sin(x)) + actx.np.sin(x)

        assert_same(run(actx, f, x), first + np.sin(x))
        assert_same(actx.to_numpy(f(actx.from_numpy(x))), first + np.sin(x))


def test_rules_that_loop_or_change_a_type_are_named(lazy):
    rules, x = lazy.passes["simplify"], lazy.from_numpy(random(3))

    @rules.rule("sin")
    def to_cosine(node):
        return build.pointwise("cos", *node.inputs)

    @rules.rule("cos")
    def to_sine(node):
        return build.pointwise("sin", *node.inputs)

    @rules.rule("exp")
    def narrowed(node):
        return build.cast(node, np.dtype("f4"))

    with pytest.raises(arrayctx.RewriteError, match=r"to_(co)?sine, to_(co)?sine$"):
        lazy.freeze(lazy.np.sin(x))
    with pytest.raises(ValueError, match=r"narrowed.*float64\[3\].*float32\[3\]"):
        lazy.freeze(lazy.np.exp(x))
    with pytest.raises(ValueError, match="sine"):
        rules.rule("sine")
    rules.remove("to_sine")
    assert_same(lazy.to_numpy(lazy.np.sin(x)), np.cos(random(3)))


def test_rules_of_the_same_name_are_all_kept():
    def replacing(old, new):
        rules = RuleSet()
        rules.rule(old)(lambda node: build.pointwise(new, *node.inputs))
        return rules

    rules = RuleSet([*replacing("sin", "cos"), *replacing("log", "exp"), *replacing("cos", "tan")])
    rules.remove("<lambda> 1")
    rules.rule("tan")(lambda node: build.pointwise("tanh", *node.inputs))
    x = build.from_host(random(3))
    assert rules.apply(Graph.of(build.pointwise("sin", x))).outputs == (build.pointwise("tanh", x),)


@pytest.mark.parametrize("name", LAZY)
def test_checking_mode_names_the_pass_that_changed_a_result(name):
    actx = arrayctx.create_array_context(name, check_passes=True)
    a = actx.from_numpy(random(4, 4))

    def f(x):
        return actx.einsum("ij,jk,k->i", a * 2, a, actx.np.exp(x))

    assert_same(run(actx, f, random(4)), 2 * random(4, 4) @ random(4, 4) @ np.exp(random(4)))
    actx.passes["split"].rule("exp")(lambda node: build.pointwise("exp2", *node.inputs))
    with pytest.raises(arrayctx.RewriteError, match="the pass split changed 4 of the 4 entries"):
        run(actx, f, random(4))


@pytest.mark.parametrize("disabled", ["simplify", "split", "fold_constants"])
def test_each_pass_can_be_turned_off(watched, disabled):
    actx, graphs = watched
    a = actx.from_numpy(random(4, 4))

    def f(x):
        return actx.einsum("ij,jk,k->i", a + 1, a, x[1:][::-1])

    want = (random(4, 4) + 1) @ random(4, 4) @ random(5)[1:][::-1]
    assert_same(run(actx, f, random(5)), want)
    actx.passes[disabled].enabled = False
    assert_same(run(actx, f, random(5)), want)
    assert operations(graphs[0]) != operations(graphs[1])


def test_views_merge(watched):
    actx, graphs = watched

    def f(x):
        return x.T[::2, None][1:, :, ::-1].swapaxes(0, 2)

    assert_same(run(actx, f, random(4, 7)), f(random(4, 7)))
    assert operations(graphs[0]) == ["view"]


def test_nested_einsums_are_contracted_in_the_cheapest_order(watched):
    actx, graphs = watched
    a, b, x = random(30, 30), random(30, 30, seed=1), random(30)
    assert_same(run(actx, lambda a, b, x: (a @ b) @ x, a, b, x), a @ b @ x)
    assert [node.shape for node in graphs[0].nodes if node.inputs] == [(30,), (30,)]


@pytest.mark.parametrize("size", [5, 5000])
def test_what_needs_no_input_is_computed_once(watched, size):
    actx, graphs = watched
    c = actx.from_numpy(random(size, seed=1))
    got = run(actx, lambda x: x * (c * 10 / 5), random(size))
    assert_same(got, random(size) * (random(size, seed=1) * 10 / 5))
    assert operations(graphs[0]) == ["multiply"]


def test_folding_does_not_inflate_a_broadcast(watched):
    actx, graphs = watched
    xp, c = actx.np, actx.from_numpy(random(300))

    def f(xp, c, x):
        rows, columns = xp.meshgrid(c, c + 1)
        return x + xp.exp(rows) * xp.sqrt(columns) + xp.broadcast_to(c, x.shape) / 3

    assert_same(
        run(actx, lambda x: f(xp, c, x), random(300, 300)), f(np, random(300), random(300, 300))
    )
    assert max(node.size for node in graphs[0].nodes if isinstance(node.op, Data)) == 300
    assert not {"exp", "sqrt", "divide"} & set(operations(graphs[0]))


def test_a_gather_of_a_gather_is_one_gather(watched):
    actx, graphs = watched
    tables = np.array([[4, -1, 0], [2, 2, 1]]), np.array([5, -6, 3], np.int8)

    def f(first, second, x):
        return x[first].reshape(-1)[second], x.reshape(5, 1)[first[0] - 1][second // 3]

    got = run(actx, lambda x: f(*actx.from_numpy(tables), x), random(5))
    assert_same(got, f(*tables, random(5)), rtol=0)
    assert [name for name in operations(graphs[0]) if name != "view"] == ["gather", "gather"]


def test_a_folded_index_out_of_range_is_found_while_compiling(lazy):
    f = lazy.compile(lambda x: x[lazy.np.arange(3) + 1])
    with pytest.raises(IndexError):
        f.plan(lazy.from_numpy(random(3)))


def test_equal_work_is_shared_and_dead_work_dropped(lazy):
    def f(x):
        lazy.np.cos(x)
        first, second = (lazy.from_numpy(np.array([1.0, 0.0])) for _ in range(2))
        return x * first + x * second, x * lazy.from_numpy(np.array([1.0, -0.0]))

    graph = lazy.compile(f).graph(lazy.from_numpy(random(2)))
    assert operations(graph) == ["multiply", "add", "multiply"]


def test_constants_that_only_compare_equal_stay_apart():
    values = [0.0, -0.0, 0, False, 1, 1.0, True, np.float32(1), np.float64(1), float("nan")]
    first, second = ([build.constant(value) for value in values] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(values)


def test_a_huge_ladder_is_built_printed_rewritten_and_freed():
    node = Node(Input("x"), (), ArraySpec((3,), np.dtype("f8")))
    for _ in range(25_000):
        moved = build.roll(build.roll(node, 0, 1), 0, 1)
        node = build.pointwise("add", build.pointwise("sin", node), moved)
    graph = Graph.of(node)
    assert len(graph.nodes) > 100_000
    assert str(graph).count("\n") == len(graph.nodes)
    assert len(run_passes(graph, default_passes()).nodes) == len(graph.nodes) - 25_000
    del graph, node, moved
