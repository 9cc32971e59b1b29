"""The digest of a graph tells apart whatever a target could, and is the same in each process."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from pytools.tag import Tag

from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Checked, Graph, Input, Node, Primitive, build
from arrayctx.graph.build.calls import call
from arrayctx.graph.digest import digest
from arrayctx.graph.primitives import Callee, Trace
from arrayctx.tags import CommonSubexpressionTag, NameHint

VECTOR = ArraySpec((4,), np.dtype(float))
X, Y = (Node(Input(name), (), VECTOR) for name in "xy")


@dataclass(frozen=True)
class Loop(Primitive):
    body: object
    parameters: tuple = ()


@dataclass(frozen=True)
class Holds(Tag):
    value: object


class Opaque(Callee):
    def __init__(self, name="f", result=VECTOR):
        self.name, self.operands, self.results = name, (VECTOR,), (result,)

    def on_host(self, x):
        return (x,)


def of(*outputs, inputs=(X, Y)):
    return digest(Graph.of(*outputs), inputs)


def loop(body, parameters=(X, Y)):
    return Node(Loop(Graph.of(body), parameters), [X], VECTOR)


def test_constants_count_to_the_last_bit():
    other_nan = np.array(0x7FF8000000000001).view(float)[()]
    numbers = [0.0, -0.0, 0, False, 0j, complex(0, -0.0), 1.0, 1 + 2**-52, 2**63, 2**63 + 1]
    numbers += [np.float32(0), np.float64(0), np.int64(0), np.float64("nan"), other_nan]
    assert len({of(build.constant(number)) for number in numbers}) == len(numbers)


def test_each_difference_in_structure_counts():
    difference, fault = build.pointwise("subtract", X, Y), build.constant(np.False_)
    nodes = [
        difference,
        build.pointwise("subtract", Y, X),
        build.pointwise("add", X, Y),
        difference.tagged(CommonSubexpressionTag()),
        *(difference.tagged(NameHint(name)) for name in "ab"),
        difference.with_spec(VECTOR.axis_tagged(0, Holds(1))),
        *(build.roll(X, 0, shift) for shift in (1, 2)),
        *(build.cast(X, np.dtype(kind)) for kind in "fi"),
        *(build.iota(length) for length in (3, 4)),
        *(build.from_host(np.full(1000, value)) for value in (1, 2)),
        *(Node(Input("x", by_value), (), VECTOR._replace(shape=())) for by_value in (False, True)),
        Node(Checked(IndexError, "a"), [X, fault], VECTOR),
        Node(Checked(IndexError, "b"), [X, fault], VECTOR),
        Node(Checked(ValueError, "a"), [X, fault], VECTOR),
        loop(difference),
        loop(difference, (Y, X)),
        loop(build.pointwise("add", X, Y)),
        loop(loop(X)),
        loop(loop(Y)),
    ]
    digests = [*map(of, nodes), of(X, Y), of(Y, X), of(X, Y, inputs=[Y, X]), of(X), of(X, X)]
    assert len(set(digests)) == len(digests)


def test_a_callee_counts_by_its_name_its_types_and_its_calls():
    def twice(first, second):
        return of(*call(first, [X]), *call(second, [Y]))

    f, g = Opaque(), Opaque()
    assert twice(f, f) == twice(g, g) != twice(f, g) == twice(g, f)
    assert twice(f, g) != twice(f, Opaque("g"))
    assert twice(f, g) != twice(f, Opaque(result=VECTOR._replace(shape=(5,))))


def test_addresses_do_not_count():
    def traced():
        x = Node(Input("x", trace=Trace("f")), (), VECTOR)
        table = build.from_host(np.arange(1000.0))
        return Graph.of(build.gather(table, [build.iota(4)]), x.tagged(Holds(object())))

    first, second = traced(), traced()
    assert first != second
    assert digest(first, []) == digest(second, [])


def test_a_field_that_cannot_be_covered_is_refused():
    with pytest.raises(TypeError, match="a function cannot be part of a graph's digest"):
        of(Node(Loop(lambda: 0), [X], VECTOR))


def test_the_hash_seed_does_not_count():
    script = """
from arrayctx.graph import Graph, build
from arrayctx.graph.digest import digest
from arrayctx.tags import CommonSubexpressionTag, ElementwiseMapKernelTag, NameHint
tags = [NameHint("u"), CommonSubexpressionTag(), ElementwiseMapKernelTag()]
print(digest(Graph.of(build.pointwise("sin", build.iota(3)).tagged(tags)), []))
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(printed) == 1


def test_a_long_ladder_of_diamonds_needs_no_recursion():
    node = X
    for _ in range(5000):
        node = build.pointwise("add", node, node)
    assert of(node) != of(node.inputs[0])


def test_equal_graphs_hash_alike():
    graph = Graph({"a": X, "b": Y})
    assert {graph: 1}[Graph({"a": X, "b": Y})] == 1
    assert graph != Graph({"b": Y, "a": X})
    assert graph == {"b": Y, "a": X}
    assert loop(X) is loop(X)
