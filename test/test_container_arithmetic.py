import operator
from dataclasses import dataclass

import numpy as np
import pytest
from fields import Field, Mixture, Pair, State, assert_matches, field, mixture, state
from helpers import assert_same, random
from pytools.obj_array import new_1d

import arrayctx as ac

HOST = ac.NumpyArrayContext()
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
BITS = ["and_", "or_", "xor", "lshift", "rshift"]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS + BITS)
def test_binary_operators(name):
    op = getattr(operator, name)
    a, b = state(), state(5)
    if name in BITS:
        a, b = Field(None, [np.arange(4)]), Field(None, [np.arange(4)[::-1]])
    x, y = HOST.from_numpy((a, b))
    assert_matches(HOST, op(x, y), op, a, b)
    for number in (2, np.int64(2), np.array(2)):
        assert_matches(HOST, op(x, number), lambda p: op(p, 2), a)
        assert_matches(HOST, op(number, x), lambda p: op(2, p), a)


@pytest.mark.parametrize("op", [operator.neg, operator.pos, abs, operator.invert])
def test_unary_operators(op):
    host = Field(None, [np.arange(-2, 2), new_1d([np.arange(3)])])
    assert_matches(HOST, op(HOST.from_numpy(host)), op, host)


def test_divmod_gives_a_pair_in_each_leaf():
    assert divmod(Mixture(7, (9,)), 4).density == (1, 3)
    assert divmod(7, Mixture(new_1d([4]))).density[0] == (1, 3)


def test_operators_that_were_not_asked_for_are_absent():
    for op in (operator.and_, operator.lshift, operator.matmul):
        with pytest.raises(TypeError, match="unsupported operand"):
            op(Mixture(1), Mixture(2))
    a, b = (Pair("faces", inside=1, outside=2) for _ in range(2))
    assert (a == a, a == b, a != b, len({a, b})) == (True, False, True, 2)


def test_object_arrays_go_around_or_into_a_container():
    q, normal = HOST.from_numpy((state(), new_1d([field(8), field(9)])))
    for around in (q.mass * normal, normal * q.mass):
        assert_matches(HOST, around[1], np.multiply, field(), field(9))
    assert_matches(HOST, (np.array([[1.0, 3.0]]) - q.mass)[0, 1], lambda x: 3 - x, field())
    into = normal * q
    assert_matches(HOST, into.mass[1], np.multiply, field(), field(9))
    assert_matches(HOST, into.momentum[1], np.multiply, field(2), field(9))
    assert_matches(HOST, (q.mass / q).momentum[0], np.divide, field(), field(1))
    with pytest.raises(TypeError):
        Pair("faces", inside=1, outside=2) * normal
    with pytest.warns(UserWarning, match="stands for object arrays"):
        assert_same((State("gas", 2.0, 3.0) * np.ones(2)).mass, np.full(2, 2.0))


def test_arrays_defer_to_containers(actx):
    row, q, gas = actx.from_numpy((random(2), state(), mixture()))
    time = actx.from_numpy(np.array(3.0))
    assert_matches(actx, time - q, lambda x: 3 - x, state())
    assert_matches(actx, time - gas, lambda x: 3 - x, mixture())
    vector = Mixture(new_1d([gas.density, gas.density]))
    assert_same(actx.to_numpy((time - vector).density[1]), 3 - mixture().density)
    with pytest.raises(TypeError):
        gas.density * gas
    if not isinstance(row, np.ndarray):  # A Field would go into a NumPy array.
        assert_matches(actx, row - q.mass, lambda x: random(2) - x, field())


def test_contexts_must_agree():
    own = HOST.from_numpy(field())
    with pytest.raises(ValueError, match="contexts of two Field operands differ"):
        own + HOST.clone().from_numpy(field())
    with pytest.raises(ValueError, match="one is frozen"):
        own + HOST.freeze(own)
    with pytest.raises(ValueError, match="thaw"):
        2 * HOST.freeze(own)
    assert HOST.freeze(own) != "a string"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"rel_comparison": False}, TypeError),
        ({"container_types_bcast_across": (np.ndarray,)}, ValueError),
        ({"bcasts_across_obj_array": False, "bcast_numpy_array": True}, TypeError),
    ],
)
def test_options_that_contradict_each_other(options, error):
    with pytest.raises(error):
        ac.with_container_arithmetic(
            **{"bcasts_across_obj_array": True, "rel_comparison": True, **options}
        )


def test_what_the_decorator_asks_of_a_class():
    decorate = ac.with_container_arithmetic(
        bcasts_across_obj_array=True, rel_comparison=True, number_bcasts_across=False
    )
    with pytest.raises(TypeError, match="_cls_has_array_context_attr"):
        decorate(type("Owned", (), {"array_context": None}))

    @ac.dataclass_array_container
    @dataclass
    class Plain:
        u: ac.Array

    with pytest.warns(UserWarning, match="__array_ufunc__"):
        decorate(Plain)
    assert (Plain(1) + Plain(2)).u == 3
    with pytest.raises(TypeError):
        Plain(1) + 2


def test_broadcasting_to_the_leaves(actx):
    row = ac.BcastUntilActxArray(actx, actx.from_numpy(random(2)))
    q = actx.from_numpy(state())
    assert_matches(actx, row - q, lambda x: random(2) - x, state())
    assert_matches(actx, q.momentum - row, lambda x: x - random(2), state().momentum)
    assert_same(actx.to_numpy(q.mass.groups[0] - row), field().groups[0] - random(2))
    assert (Mixture(1, (2,)) << ac.BcastUntilActxArray(actx, 3)).species == (16,)


def test_outer():
    q, normal = HOST.from_numpy((state(), new_1d([field(8), field(9)])))
    assert_matches(HOST, ac.outer(q.mass, q.mass), np.square, field())
    assert_matches(HOST, ac.outer(2, normal)[0], lambda x: 2 * x, field(8))
    flux = ac.outer(q, normal)
    assert (flux.mass.shape, flux.momentum.shape) == ((2,), (2, 2))
    assert_matches(HOST, flux.momentum[0, 1], np.multiply, field(1), field(9))
    assert_matches(
        HOST, (flux @ normal).mass, lambda m, x, y: m * (x * x + y * y), field(), field(8), field(9)
    )
    assert_matches(HOST, ac.outer(q, q).momentum[0, 1], np.multiply, field(1), field(2))
    with pytest.raises(TypeError, match=r"actx\.np\.outer"):
        ac.outer(np.ones(2), normal)
    with pytest.raises(TypeError, match="differ"):
        ac.outer(q, type("Sub", (State,), {})("gas", q.mass, q.momentum))
