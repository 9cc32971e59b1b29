"""Defining containers, and walking them."""

import enum
from collections import Counter
from dataclasses import dataclass, make_dataclass
from dataclasses import field as dataclass_field
from typing import Annotated, Any, NamedTuple, NewType, Optional, TypeVar

import jax
import numpy as np
import pytest
from fields import Field, Mixture, Pair, State, assert_matches, field, leaves, mixture, state
from helpers import assert_same
from numpy.typing import NDArray
from pymbolic.geometric_algebra import MultiVector
from pytools.obj_array import ObjectArray1D, new_1d

import arrayctx as ac
from arrayctx import Array

HOST = ac.NumpyArrayContext()


def keys(container):
    return [key for key, _ in ac.serialize_container(container)]


def test_object_arrays_are_containers_and_python_collections_are_not():
    assert keys(new_1d([1, 2])) == [0, 1]
    assert keys(np.empty((1, 2), object)) == [(0, 0), (0, 1)]
    assert ac.is_array_container_type(np.ndarray)
    for other in (np.zeros(2), [field()], (field(),), {"a": field()}, 1.0):
        assert not ac.is_array_container(other)
        with pytest.raises(ac.NotAnArrayContainerError):
            ac.serialize_container(other)


class Scheme(enum.IntEnum):
    UPWIND = 1


CHILDREN = [
    Array, "Array", Field, "Field | np.ndarray", NDArray[np.float64], ObjectArray1D[Field], float,
    int, np.float32, ac.ScalarLike, ac.ArrayContainer, ac.ArrayOrContainerOrScalar, ac.ArrayT,
    ac.ArithArrayContainerT, Pair[Field], Optional["Array"], Annotated[Array, "metres"], jax.Array,
    ac.TaggableCLArray, NewType("Density", Field), TypeVar("Forward", bound="Field"),
    TypeVar("Either", Field, Array),
]  # fmt: skip
STATIC = [str, Any, object, bool, Scheme, str | None, tuple[str, ...], dict, TypeVar("Free")]


@pytest.mark.parametrize("annotation", CHILDREN + STATIC, ids=str)
def test_annotations_decide_what_is_a_child(annotation):
    cls = make_dataclass("C", [("u", Array), ("it", annotation)])
    cls.__module__ = __name__
    found = keys(ac.dataclass_array_container(cls)(1, 2))
    assert found == (["u", "it"] if annotation in CHILDREN else ["u"])


def test_inherited_local_and_recursive_annotations():
    @ac.dataclass_array_container
    @dataclass(frozen=True)
    class Local(Mixture):
        order: int = dataclass_field(default=3, metadata={"static": True})

    @ac.dataclass_array_container
    @dataclass
    class Chain:
        head: "Local"
        tail: "Chain | None" = None

    doubled = ac.rec_map_container(lambda x: 2 * x, Chain(Local(1), Chain(Local(2))))
    assert leaves(doubled) == {("head", "density"): 2, ("tail", "head", "density"): 4}
    assert (doubled.head.order, doubled.tail.tail) == (3, None)


def test_what_an_undecorated_subclass_adds_is_static():
    @dataclass(frozen=True)
    class Labelled(Mixture):
        label: str = "default"

    assert (2 * Labelled(1, label="given")).label == "given"
    assert ac.static_fields(Labelled(1)) != ac.static_fields(Labelled(1, label="given"))


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ([("name", str)], ValueError, "no field"),
        ([("u", Array, dataclass_field(init=False))], ValueError, "C.u has init=False"),
        ([("u", Array | str)], TypeError, "C.u is annotated"),
        ([("u", "Unknown")], TypeError, "C.u holds arrays: name 'Unknown'"),
    ],
)
def test_dataclasses_that_cannot_be_containers(fields, error, message):
    with pytest.raises(error, match=message):
        ac.dataclass_array_container(make_dataclass("C", fields))


def test_tuples_lists_dicts_and_none_in_fields():
    class Sides(NamedTuple):
        left: object
        right: object

    @ac.dataclass_array_container
    @dataclass
    class Nested:
        grid: tuple[tuple[Array | None, ...], ...]
        named: dict[str, list[Array]]

    doubled = ac.rec_map_container(lambda x: 2 * x, Nested((Sides(1, None), ()), {"a": [2, 3]}))
    assert doubled == Nested((Sides(2, None), ()), {"a": [4, 6]})
    assert type(doubled.grid[0]) is Sides


def test_a_field_called_array_context_follows_freeze_and_thaw():
    @ac.dataclass_array_container
    @dataclass
    class Owned:
        u: Array
        array_context: ac.ArrayContext | None

    thawed = HOST.from_numpy(Owned(np.ones(2), None))
    assert thawed.array_context is HOST
    assert HOST.freeze(thawed).array_context is None


def test_finding_the_context():
    own = HOST.from_numpy(field())
    pair = Pair("faces", inside=own, outside=own)
    assert ac.get_container_context_opt(own) is HOST
    assert ac.get_container_context_opt(pair) is None
    assert ac.get_container_context_recursively(new_1d([1.0, pair])) is HOST
    assert ac.get_container_context_recursively_opt(ac.with_array_context(pair, None)) is None
    with pytest.raises(ValueError, match="thaw"):
        ac.get_container_context_recursively(state())
    with pytest.raises(ac.MixedContextsError, match=r"ndarray\[1\]"):
        ac.get_container_context_recursively(new_1d([own, HOST.clone().thaw(own)]))


def test_multivectors(lazy):
    ac.register_multivector_as_array_container()
    ac.register_multivector_as_array_container()
    vector = MultiVector(HOST.from_numpy(new_1d([field(0), field(1)])))
    double = lazy.compile(lambda v: 2 * v)
    for _ in range(2):
        result = double(lazy.from_numpy(vector))
    assert (keys(result), result.space, len(double.program_cache)) == ([1, 2], vector.space, 1)
    assert_matches(lazy, result, lambda x: 2 * x, vector)


# Traversal

TREE = State("gas", Field(None, [1, 2]), new_1d([Field(None, [3, 4]), 5]))


def values(container):
    return list(leaves(container).values())


def kind(*args):
    return " ".join(type(each).__name__ for each in args)


def test_maps():
    assert values(ac.map_array_container(kind, TREE)) == ["Field", "ndarray"]
    assert values(ac.rec_map_container(lambda x: -x, TREE)) == [-1, -2, -3, -4, -5]
    assert values(ac.rec_map_array_container(kind, TREE, Field)) == ["Field", "Field", "int"]
    assert values(ac.multimap_array_container(kind, 1.0, TREE)) == ["float Field", "float ndarray"]
    sums = ac.rec_multimap_array_container(lambda *xs: sum(xs), TREE, 10, TREE)
    assert values(sums) == [12, 14, 16, 18, 20]
    for each in ("map_array_container", "rec_map_container", "multimap_array_container"):
        assert getattr(ac, each)(kind, 1) == "int"


def test_a_leaf_class_is_repeated_like_any_other_leaf_and_matches_exactly():
    result = ac.rec_multimap_array_container(kind, field(), TREE, leaf_class=Field)
    assert values(result) == ["Field Field", "Field Field", "Field int"]
    subclass = type("Sub", (Field,), {})(None, [1])
    assert ac.rec_map_array_container(kind, subclass, Field).groups == ("int",)


def test_decorators():
    assert values(ac.mapped_over_array_containers(kind)(TREE)) == ["int"] * 5
    assert values(ac.mapped_over_array_containers(leaf_class=Field)(kind)(TREE))[0] == "Field"
    assert values(ac.multimapped_over_array_containers(kind)(TREE, 1.0)) == ["int float"] * 5
    mapped = ac.multimapped_over_array_containers(leaf_class=Field)(kind)
    assert (values(mapped(TREE, TREE))[0], mapped.__name__) == ("Field Field", "kind")


def test_keyed_maps():
    assert values(ac.keyed_map_array_container(lambda key, _: key, TREE)) == ["mass", "momentum"]
    assert list(leaves(TREE))[1:4:2] == [("mass", 1), ("momentum", 0, 1)]
    assert leaves(7) == {(): 7}
    with pytest.raises(ValueError, match="no keys"):
        ac.keyed_map_array_container(kind, 7)


def test_folds():
    assert ac.map_reduce_array_container(list, kind, TREE) == ["Field", "ndarray"]
    assert ac.multimap_reduce_array_container(max, kind, TREE, 1) == "ndarray int"
    assert ac.rec_map_reduce_array_container(list, float, TREE) == [[1, 2], [[3, 4], 5]]
    assert ac.rec_map_reduce_array_container(list, kind, TREE, Field) == ["Field", ["Field", "int"]]
    assert ac.rec_multimap_reduce_array_container(sum, lambda a, b: a * b, TREE, TREE) == 55
    assert ac.map_reduce_array_container(list, kind, 1) == "int"


@pytest.mark.parametrize(
    "zipper",
    [
        lambda a, b: a + b,
        HOST.np.maximum,
        HOST.np.vdot,
        lambda a, b: ac.rec_multimap_array_container(np.add, a, b),
        lambda a, b: ac.rec_multimap_reduce_array_container(list, np.add, a, b),
    ],
)
def test_a_mismatch_names_its_path(zipper):
    short = state()
    short.momentum[1] = Field(None, field().groups[:1])
    for a, b, path in [
        (state(dim=1), state(), r"State\.momentum\[1\]:"),
        (state(), short, r"State\.momentum\[1\]\[1\]:"),
        (mixture(), mixture(species=3), r"Mixture\.species\[2\]:"),
        (mixture(), mixture(heat=True), r"Mixture\.heat:"),
    ]:
        with pytest.raises(ValueError, match=path):
            zipper(a, b)
    with pytest.raises(TypeError, match=r"State\.mass: one is a Field, another a Mixture"):
        zipper(state(), State("gas", mixture(), state().momentum))


# On every context


def test_conversions_attach_and_detach(actx):
    own = actx.from_numpy(Pair("faces", inside=state(), outside=state(5)))
    frozen = actx.freeze(own)
    clone = actx.clone()
    for container, context in [
        (own, actx),
        (frozen, None),
        (actx.to_numpy(own), None),
        (actx.freeze_thaw(own), actx),
        (clone.thaw(actx.freeze(frozen)), clone),
    ]:
        assert container.outside.momentum[1].array_context is context
    assert_matches(clone, clone.thaw(frozen).outside, lambda x: x, state(5))


def test_the_namespace_maps_and_collapses(actx):
    a, b = mixture(heat=True), mixture(7, heat=True)
    x, y = actx.from_numpy((a, b))
    chosen = actx.np.where(x > y, actx.np.sqrt(x), 0.0)
    assert_matches(actx, chosen, lambda p, q: np.where(p > q, np.sqrt(p), 0.0), a, b)
    assert_matches(actx, actx.np.stack([x, y]), lambda p, q: np.stack([p, q]), a, b)
    p, q = (np.concatenate(values(each)) for each in (a, b))
    folded = actx.np.sum(x), actx.np.vdot(x, y), actx.np.linalg.norm(x)
    assert_same(actx.to_numpy(folded), (p.sum(), p @ q, np.linalg.norm(p)))


def test_compile_with_optional_tuple_and_static_fields(actx):
    traces = []

    @actx.compile
    def step(gas, dt):
        traces.append(gas.model)
        return gas + dt * gas if gas.model == "ideal" else gas * dt

    kinds = [{}, {"heat": True}, {"species": 0}, {"model": "real"}]
    for dt, options in [(dt, options) for dt in (0.5, 0.25) for options in kinds]:
        host = mixture(**options)
        result = step(actx.from_numpy(host), dt)
        factor = dt if "model" in options else 1 + dt
        assert_matches(actx, result, lambda x, factor=factor: factor * x, host)
        assert (result.model, len(result.species)) == (host.model, len(host.species))
    assert len(traces) == (4 if hasattr(step, "program_cache") else 8)


def test_numbers_as_leaves(actx):
    own = actx.freeze_thaw(actx.from_numpy(Mixture(np.ones(2, "f4"), (3,), 0.5)))
    assert (own.species, own.heat) == ((3,), 0.5)
    result = actx.to_numpy(actx.compile(lambda gas: gas * gas.heat)(-own))
    assert_same(result.density, np.full(2, 0.5, "f4"))
    assert (result.species[0], result.heat) == (1.5, 0.25)


def test_compile_returns_thawed_containers(actx):
    step = actx.compile(lambda t, q: new_1d([t * q.mass, q.momentum * q.mass]))
    result = step(2.0, q=actx.from_numpy(state()))
    assert result[1][0].array_context is actx
    assert_matches(actx, result[0], lambda x: 2 * x, field())
    assert_matches(actx, result[1][1], np.multiply, field(2), field())


def test_compile_names_the_argument_that_is_wrong(lazy):
    own = lazy.from_numpy(state())
    own.momentum[1] = np.ones(2)
    with pytest.raises(TypeError, match=r"state\.momentum\[1\] of"):
        lazy.compile(lambda state: state)(own)


def test_a_dataclass_registered_by_hand_keeps_its_arrays_out_of_the_key(lazy):
    @dataclass
    class Scaled:
        arrays: list
        factor: int

    ac.serialize_container.register(Scaled, lambda s: enumerate(s.arrays))
    ac.deserialize_container.register(Scaled, lambda s, xs: Scaled([x for _, x in xs], s.factor))
    scale = lazy.compile(lambda s: s.factor * s.arrays[0])
    for value, factor in [(1.0, 2), (5.0, 2), (1.0, 3)]:
        assert float(scale(lazy.from_numpy(Scaled([np.array(value)], factor)))) == value * factor
    assert len(scale.program_cache) == 2


def test_flatten_and_unflatten(actx):
    own = actx.from_numpy(state())
    vector = ac.flatten(own, actx)
    assert_same(actx.to_numpy(vector), np.concatenate(values(state()), None))
    assert ac.flat_size_and_dtype(own) == (42, np.float64)
    back = ac.unflatten(own, vector, actx)
    assert back.mass.array_context is actx
    assert_matches(actx, back, lambda x: x, state())
    assert ac.flatten(own, actx, leaf_class=Field).momentum[1].shape == (14,)


def test_flatten_takes_numbers_and_orders_entries_as_c_does():
    matrix = np.arange(6.0).reshape(2, 3).T
    assert ac.flatten(new_1d([matrix, 9.0]), HOST).tolist() == [0, 3, 1, 4, 2, 5, 9]


def test_flatten_and_unflatten_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match=r"ary\[1\] is float32"):
        ac.flatten(Field(None, [np.ones(2), np.ones(2, "f4")]), HOST)
    with pytest.raises(TypeError):
        ac.unflatten(field(), jax.numpy.ones(14), HOST)
    for vector in (np.ones(13), np.ones(15), np.ones((7, 2))):
        with pytest.raises(ValueError, match="14 entries"):
            ac.unflatten(field(), vector, HOST)
    transposed = ac.rec_map_container(np.transpose, field())
    for template, dtype, what in [(field(), "f4", "dtype"), (transposed, "f8", "strides")]:
        with pytest.raises(ValueError, match=rf"template\[0\] has {what}"):
            ac.unflatten(template, np.ones(14, dtype), HOST)
        loose = ac.unflatten(template, np.ones(14, dtype), HOST, strict=False)
        assert_same(loose.groups[0], np.ones(template.groups[0].shape, dtype))


def test_a_subclass_of_dict_keeps_its_items():
    assert HOST.freeze(Counter(a=2, b=5)) == Counter(a=2, b=5)


def test_flatten_refuses_what_is_no_array():
    with pytest.raises(TypeError, match="not a NoneType"):
        ac.flatten((np.ones(2), None), HOST)
