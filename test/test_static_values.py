"""A cached program is used only for static values that would trace to it."""

import array
import builtins
import copy
import enum
import functools
import types
import weakref
from collections import namedtuple
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same
from pytools import memoize_method
from pytools.tag import Tag

import arrayctx

Pair = namedtuple("Pair", "a b")


class Plain:
    def __init__(self, a, **others):
        vars(self).update(others, a=a)

    def get(self):
        return self.a


class Slotted:
    __slots__ = ("__a",)

    def __init__(self, a):
        self.__a = a

    a = property(lambda self: self.__a, lambda self, a: self.__init__(a))


class AlwaysEqual(Plain):
    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


class Forwarding:
    def __init__(self, target):
        self.target = target

    def __getattribute__(self, name):
        return getattr(object.__getattribute__(self, "target"), name)


class Name(str):
    pass


@dataclass
class Mutable:
    a: Any


@dataclass(frozen=True)
class Frozen(Tag):
    a: Any
    b: Any = field(default=None, compare=False)


@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class State:
    u: arrayctx.Array
    gas: Any


def named(a):
    name = Name("air")
    name.a = a
    return name


def cyclic(a):
    holder = Plain(a)
    holder.ring = [holder]
    holder.ring.append(holder.ring)
    return holder


def seen(actx, read, how="argument"):
    """A compiled function that tells what *read* saw in the trace that its program came from."""
    if how == "argument":
        return actx.compile(lambda p: repr(read(p)), static_argnames="p")
    f = getattr(actx, how)(lambda state: repr(read(state.gas)))
    return lambda p: f(State(1.0, p))


@pytest.fixture
def lazy_jax():
    return arrayctx.create_array_context("lazy-jax")


HOLDERS = {
    "frozen": (Frozen, lambda p: p.a),
    "uncompared": (lambda a: Frozen(0, a), lambda p: p.b),
    "nested": (lambda a: Frozen((Frozen(Pair(a, 1)),)), lambda p: p.a[0].a.a),
    "set": (lambda a: frozenset([Frozen(a)]), lambda p: next(iter(p)).a),
    "keys": (lambda a: {Frozen(a): 1}, lambda p: next(iter(p)).a),
    "bare keys": (lambda a: {a: 1}, lambda p: next(iter(p))),
    "mapping": (lambda a: vars(builtins).get("frozendict", dict)(a=a), lambda p: p["a"]),
    "own eq": (AlwaysEqual, lambda p: p.a),
    "mutable": (Mutable, lambda p: p.a),
    "str": (named, lambda p: p.a),
    "partial": (lambda a: functools.partial(max, a), lambda p: p.args[0]),
    "slice": (slice, lambda p: p.stop),
}


@pytest.mark.parametrize("how", ["argument", "compile", "outline"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_equal_values_that_differ_get_their_own_programs(lazy_jax, holder, how):
    (make, read), traces = HOLDERS[holder], []
    f = seen(lazy_jax, lambda p: traces.append(None) or read(p), how)
    values = [1, 1.0, True, 0.0, -0.0, np.float32(1), Fraction(1)]
    for value in [*values, *values, float("nan"), float("nan")]:
        assert f(make(value)) == repr(value)
    assert len(traces) == len(values) + 1


@pytest.mark.parametrize("how", ["argument", "compile", "outline"])
@pytest.mark.parametrize("make", [Plain, Slotted, AlwaysEqual, Mutable, named, cyclic])
def test_a_changed_object_is_seen_wherever_it_lies(lazy_jax, make, how):
    inner = make(1)
    deep = functools.reduce(lambda held, _: Plain(held), range(30), inner)
    ways = [
        (inner, lambda p: p.a),
        (Frozen(0, inner), lambda p: copy.copy(p.b).a),
        (Plain({"k": [types.SimpleNamespace(x=inner)]}), lambda p: p.a["k"][0].x.a),
        (deep, lambda p: functools.reduce(getattr, "a" * 31, p)),
        (Plain(inner).get, lambda p: p().a),
        (functools.partial(getattr, inner), lambda p: p("a")),
        (lambda: inner.a, lambda p: p()),
        (lambda *, held=inner: held.a, lambda p: p()),
        (Plain(Forwarding(inner)), lambda p: p.a.a),
        (Plain(weakref.proxy(inner) if hasattr(inner, "__weakref__") else inner), lambda p: p.a.a),
    ]
    functions = [(seen(lazy_jax, read, how), holder) for holder, read in ways]
    for inner.a in (1, 5, 5.0, 1):
        assert [f(holder) for f, holder in functions] == [repr(inner.a)] * len(ways)
    assert "__getattribute__" not in vars(type(inner))


def test_other_ways_to_change_an_object(lazy_jax):
    class Gas:
        gamma = 1.4

    def read(p):
        return p.gamma, getattr(p, "extra", None), p.table.tolist(), sorted(p.names), p.kind.gamma

    gas, f = Gas(), seen(lazy_jax, read)
    gas.table, gas.names, gas.kind = np.zeros(2), {"a"}, Gas
    for change in [
        lambda: None,
        lambda: setattr(Gas, "gamma", 2),
        lambda: setattr(gas, "gamma", 3),
        lambda: setattr(Gas, "gamma", 4),
        lambda: setattr(gas, "extra", 1),
        lambda: delattr(gas, "extra"),
        lambda: gas.table.fill(1),
        lambda: gas.names.add("b"),
    ]:
        change()
        assert f(gas) == repr(read(gas))
    gas.gamma = 9
    assert f.explain(gas) == "p.gamma was 3 and is now 9"


def test_classes_enums_and_weak_references(lazy_jax):
    class Base:
        a = 1

    class Gas(enum.Enum):
        AIR = 1

        def __init__(self, a):
            self.a = a

    plain, f = Plain(1), seen(lazy_jax, lambda p: (p[0].a, p[1].a, p[2]().a))
    holder = type("Derived", (Base,), {}), Gas.AIR, weakref.ref(plain)
    for changed in (Base, Gas.AIR, plain):
        f(holder)
        changed.a = 2
        assert f(holder) == repr((Base.a, Gas.AIR.a, plain.a))


@pytest.mark.filterwarnings("ignore::arrayctx.RecompilationWarning")
def test_objects_that_answer_questions_in_their_own_way(lazy_jax):
    class Vector(Plain):
        __hash__ = object.__hash__

        def __eq__(self, other):
            return self.a == other.a

    f = seen(lazy_jax, lambda p: p.a[0])
    for holder in [
        mock.MagicMock(a=[1]),  # Each question would make another mock.
        Plain([1], gone=weakref.proxy(Plain(1))),
        Plain(array.array("i", [1])),
        Vector(np.ones(2)),
        Vector(np.ones(2)),
    ]:
        for holder.a[0] in (2, 3):
            assert f(holder) == repr(holder.a[0])


def test_classes_are_restored_whenever_a_trace_fails(lazy_jax):
    class Key:
        def __repr__(self):
            raise RuntimeError

    f = lazy_jax.compile(lambda p, q: q.a[1], static_argnames=["p", "q"])
    for p, error in [({Key(): 1}, RuntimeError), (None, IndexError)]:
        with pytest.raises(error):
            f(p, Plain([]))
        assert "__getattribute__" not in vars(Plain)


def test_the_guards_on_nested_collections_are_bounded(lazy_jax):
    mesh, f = (
        Plain([[0] * 200] + [[k] * 200 for k in range(200)]),
        seen(lazy_jax, lambda p: p.a[0][0]),
    )
    for mesh.a[0][0] in (1, 2):
        assert f(mesh) == repr(mesh.a[0][0])
    assert all(len(x.prologue.guards.values) < 4300 for x in f.program_cache.values())


def test_an_outlined_function_tells_its_caller_what_it_reads(lazy_jax):
    inner, gas = seen(lazy_jax, lambda p: p.a, "outline"), Plain(1)
    inner(gas)
    outer = lazy_jax.compile(inner, static_argnames="p")
    for gas.a in (1, 2):
        assert outer(gas) == repr(gas.a)


def test_a_large_object_costs_only_what_is_read_of_it(lazy):
    class Discretisation:
        def __init__(self):
            self.actx, self.order, self.time = lazy, 2, 0.0
            self.nodes, self.cells = np.ones(100_000), [Plain(k) for k in range(5000)]
            self.weights = lazy.from_numpy(np.ones(2))

        @memoize_method
        def matrix(self, k):
            return self.actx.freeze(self.actx.from_numpy(self.nodes[:2] * k))

        @functools.cached_property
        def volume(self):
            return len(self.cells)

    def rhs(d, u):
        return u * d.order * d.volume * d.actx.thaw(d.matrix(1)) * d.weights

    f, d, u = lazy.compile(rhs, static_argnames="d"), Discretisation(), lazy.np.ones(2)
    for k in range(4):
        assert_same(lazy.to_numpy(f(d, u)), np.full(2, 10_000.0))
        d.matrix(k)
        d.time, d.state = k, u + k
    (program,) = f.program_cache.values()
    assert len(program.prologue.guards.values) < 20
    d.order, d.weights = 3, d.weights * 2
    assert_same(lazy.to_numpy(f(d, u)), np.full(2, 30_000.0))


@pytest.mark.parametrize("make", [Plain, Mutable])
def test_what_a_trace_changes_does_not_recompile_for_ever(lazy_jax, make):
    def count(p, label):
        p.a += 1
        p.log.append(label)
        if p.dt is None:
            p.dt = 0.5
        return p.dt

    counter = make(0)
    counter.log, counter.dt = [], None
    functions = [lazy_jax.compile(count, static_argnames="p") for _ in range(2)]
    for _ in range(5):
        assert [f(counter, label) for f in functions for label in "ab"] == [0.5] * 4
    assert counter.a == 4
    counter.dt = 0.25
    assert functions[0](counter, "a") == 0.25


@pytest.mark.parametrize("how", ["compile", "outline"])
def test_a_static_value_comes_back_as_this_calls_object(lazy_jax, how):
    f = getattr(lazy_jax, how)(lambda s, key: [s, {key: State(s.u, s.gas.a)}, key])
    for _ in range(2):
        gas, key = Mutable([1]), Frozen(1)
        state, table, same = f(State(1.0, gas), key)
        assert state.gas is gas
        assert table[key].gas is gas.a
        assert same is key is next(iter(table))
        gas.a.append(2)


def test_a_result_that_the_caller_changes_is_not_returned_again(lazy_jax):
    f = lazy_jax.compile(lambda s: (State(s.u, Plain(1)), State(s.u, Frozen(s.gas))))
    for _ in range(2):
        made, wrapped = f(State(1.0, Mutable(1)))
        assert made.gas.a == wrapped.gas.a.a == 1
        made.gas.a = wrapped.gas.a.a = 7


def test_a_captured_object_in_a_result_may_change(lazy_jax):
    clock = Plain(0)
    f = lazy_jax.compile(lambda u: State(u, clock))
    for clock.a in range(6):
        assert f(1.0).gas is clock
    assert len(f.program_cache) <= 2


def test_numbers_in_the_tags_of_an_array(lazy):
    f, x = lazy.compile(lambda x: repr(next(iter(x.tags)).a)), lazy.from_numpy(np.ones(1))
    assert [f(lazy.tag(Frozen(a), x)) for a in (1, 1.0, 1)] == ["1", "1.0", "1"]


def test_an_eager_call_sees_a_changed_object(actx):
    class Shift(Plain):
        def __index__(self):
            return self.a

    length = Shift(1)
    for length.a in (1, 2):
        assert actx.np.zeros(length).shape == (length.a,)


def test_static_argnames_may_name_all_other_keywords(lazy_jax):
    f = lazy_jax.compile(lambda k, **rest: (k + 1, "x" * rest["n"]), static_argnames="rest")
    assert [f(k=k, n=n)[1] for k, n in [(1, 1), (1, 2), (2, 2)]] == ["x", "xx", "xx"]
    assert len(f.program_cache) == 2
