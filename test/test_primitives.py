"""Each table has a rule for every primitive, and the tables are all that a new one needs."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_same, random

from arrayctx.graph import Checked, Graph, Primitive, Result, build, primitives
from arrayctx.graph.inference import SHAPE, make_node, rebuild
from arrayctx.loopir import index as ix
from arrayctx.schedule.costs import COST
from arrayctx.schedule.expand import EXPAND
from arrayctx.schedule.stores import STORE
from arrayctx.targets.interpreter import EVALUATE, Interpreter

KINDS = [
    each
    for each in vars(primitives).values()
    if isinstance(each, type)
    and issubclass(each, Primitive)
    and not each.__subclasses__()
    and not each.is_marker
]


@pytest.mark.parametrize("kind", KINDS)
def test_every_table_covers(kind):
    assert SHAPE.covers(kind)
    assert COST.covers(kind)
    assert EVALUATE.covers(kind) or kind is Result  # The interpreter's loop picks it out.
    assert STORE.covers(kind) == kind.must_be_stored
    # Lowering turns checks into outputs, so the scheduler meets none.
    assert EXPAND.covers(kind) + STORE.covers(kind) + kind.is_given + (kind is Checked) == 1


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
