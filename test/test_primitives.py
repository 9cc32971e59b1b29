"""Each table has a rule for every primitive, and the tables are all that a new one needs."""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_same, random

from arrayctx.graph import Checked, Graph, Pointwise, Primitive, Result, build, primitives
from arrayctx.graph.inference import SHAPE, make_node, rebuild
from arrayctx.graph.primitives import StopGradient
from arrayctx.loopir import index as ix
from arrayctx.ops import FUNCTIONS
from arrayctx.ops.derivatives import DERIVATIVES
from arrayctx.schedule.costs import COST
from arrayctx.schedule.expand import EXPAND
from arrayctx.schedule.stores import STORE
from arrayctx.targets.interpreter import EVALUATE, Interpreter
from arrayctx.transforms.batch_rules import BATCH
from arrayctx.transforms.batching import BATCH_COMPOUND
from arrayctx.transforms.forward import FORWARD
from arrayctx.transforms.reverse import LINEARIZE
from arrayctx.transforms.tangents import TANGENT
from arrayctx.transforms.transpose import TRANSPOSE

WITH_MARKERS = [
    each
    for each in vars(primitives).values()
    if isinstance(each, type) and issubclass(each, Primitive) and not each.__subclasses__()
]
KINDS = [each for each in WITH_MARKERS if not each.is_marker]


@pytest.mark.parametrize("kind", KINDS)
def test_every_table_covers(kind):
    assert SHAPE.covers(kind)
    assert COST.covers(kind)
    assert EVALUATE.covers(kind) or kind is Result  # The interpreter's loop picks it out.
    assert STORE.covers(kind) == kind.must_be_stored
    # Lowering turns checks into outputs, so the scheduler meets none.
    assert EXPAND.covers(kind) + STORE.covers(kind) + kind.is_given + (kind is Checked) == 1


@pytest.mark.parametrize("kind", WITH_MARKERS)
def test_every_transformation_covers(kind):
    is_plain = not (kind.is_given or kind.is_generated or kind.has_several_results)
    assert BATCH.covers(kind) == is_plain
    assert TANGENT.covers(kind) == (is_plain and kind is not StopGradient)
    # Transposition has its own way for pointwise nodes, which puts off a where.
    assert TRANSPOSE.covers(kind) == (TANGENT.covers(kind) and kind is not Pointwise)
    for table in (FORWARD, LINEARIZE, BATCH_COMPOUND):
        assert table.covers(kind) == kind.has_several_results


def test_every_scalar_function_with_inexact_results_has_a_derivative():
    arities = {"copy": 1}  # Casts and where are linear, and need no formula.
    for name, dtype in itertools.product(FUNCTIONS.keys() - {"astype", "where", "copy"}, "dD"):
        for count in (1, 2, 3):
            with contextlib.suppress(TypeError, ValueError):
                node = build.pointwise(name, *[build.from_host(np.ones(2, dtype))] * count)
                arities |= {name: count} if node.dtype.kind in "fc" else {}
    assert {name: len(formulas) for name, formulas in DERIVATIVES.items()} == arities


@pytest.mark.parametrize("kind", KINDS)
def test_traits_agree(kind):
    assert kind.is_reindexing <= kind.moves_entries
    assert kind.is_external <= kind.is_given
    assert kind.has_several_results <= kind.must_be_stored


def test_a_missing_rule_and_a_second_one_are_errors():
    @dataclass(frozen=True)
    class Unknown(Primitive):
        pass

    with pytest.raises(NotImplementedError, match="Unknown has no rule for its shape"):
        make_node(Unknown(), [build.iota(3)])
    with pytest.raises(ValueError, match="Checked already has a rule for its cost"):
        COST.rule(Checked)(lambda op, node: 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: build.pointwise("less", x, build.from_host(random(3))),
        lambda x: build.roll(x, 1, 1),
        lambda x: build.concatenate([x, x], 1),
        lambda x: build.update(x, build.from_host(random(1, 2)), [range(1), range(2)]),
        lambda x: build.gather(x, [build.iota(2)]),
        lambda x: build.reduce("add", x, [1]),
        lambda x: build.scan("add", x, 0),
        lambda x: build.einsum([x, x], ["ij", "kj"], "ki"),
    ],
)
def test_a_node_is_rebuilt_on_inputs_of_another_shape(make):
    small, large = (build.from_host(random(rows, 3)) for rows in (2, 5))
    node = make(small)
    rebuilt = rebuild(node, [large if x is small else x for x in node.inputs])
    assert rebuilt is make(large)
    (value,) = Interpreter().run(Graph.of(rebuilt))
    assert (value.shape, value.dtype) == (rebuilt.shape, rebuilt.dtype)


X = random(2, 3)


@pytest.mark.parametrize(
    ("make", "want"),
    [
        (lambda x: build.reduce("add", x, [-1]), X.sum(-1)),
        (lambda x: build.scan("add", x, -1), X.cumsum(-1)),
        (lambda x: build.transpose(x, [-1, 0]), X.T),
        (lambda x: build.roll(x, -1, 1), np.roll(X, 1, -1)),
        (lambda x: build.concatenate([x, x], -1), np.concatenate([X, X], -1)),
        (lambda x: build.slice_axis(x, -1, slice(1, None)), X[:, 1:]),
        (lambda x: build.reshape(x, (-1, 2)), X.reshape(-1, 2)),
        (lambda x: build.cast(x, np.float32), X.astype(np.float32)),
    ],
)
def test_builders_take_numpys_spellings(make, want):
    node = make(build.from_host(X))
    assert (node.shape, getattr(node.op, "axis", 1)) == (want.shape, 1)
    assert_same(Interpreter().run(Graph.of(node))[0], want)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda x: build.reduce("add", x, [2]), ValueError, "axis 2"),
        (lambda x: build.transpose(x, [0]), ValueError, "no order"),
        (lambda x: build.reshape(x, (7,)), ValueError, "cannot reshape"),
        (lambda x: build.update(x, x, [range(1, 3), range(3)]), IndexError, "outside"),
        (lambda x: build.update(x, x, [range(1), range(3)]), ValueError, "does not fill"),
        (lambda x: build.einsum([x], ["ij"], "ii"), ValueError, "distinct labels"),
        (lambda x: build.einsum([x], ["ij"], "ik"), ValueError, "distinct labels"),
        (lambda x: build.gather(x, [x]), IndexError, "integer"),
        (lambda x: build.pointwise("add", x, X), TypeError, "from_host"),
    ],
)
def test_builders_refuse_bad_operands(make, error, words):
    with pytest.raises(error, match=words):
        make(build.from_host(X))


@dataclass(frozen=True)
class Twice(Primitive):
    """Each entry of a vector, twice."""

    moves_entries = is_reindexing = True


@SHAPE.rule(Twice)
def _shape(op, inputs, asked):
    return (2 * inputs[0].size,), lambda position: ()


@EVALUATE.rule(Twice)
def _evaluate(op, on, node, args):
    return on.xp.repeat(args[0], 2)


@EXPAND.rule(Twice)
def _expand(op, node, index, read, options):
    return read(node.inputs[0], (ix.divide(index[0], 2)[0],), ())


@COST.rule(Twice)
def _cost(op, node):
    return 1


def test_a_new_primitive_needs_only_its_rules(lazy):
    def f(x):
        twice = lazy._deferred(make_node(Twice(), [(x + 1).node]))
        return twice * lazy.np.roll(twice, 1)

    x = random(50)
    twice = np.repeat(x + 1, 2)
    assert_same(lazy.to_numpy(lazy.compile(f)(lazy.from_numpy(x))), twice * np.roll(twice, 1))
