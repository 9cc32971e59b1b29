"""Containers of the kinds that finite-element solvers define."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

import numpy as np
from helpers import assert_same, random
from pytools.obj_array import new_1d

import arrayctx as ac
from arrayctx import ArithArrayContainerT, Array


@ac.with_container_arithmetic(
    bcasts_across_obj_array=True,
    bcast_numpy_array=True,
    rel_comparison=True,
    bitwise=True,
    shift=True,
    _cls_has_array_context_attr=True,
)
class Field:
    """One array for each group of elements. It is registered only after it is decorated."""

    __array_ufunc__ = None

    def __init__(self, actx, groups):
        self.array_context, self.groups = actx, tuple(groups)

    def __add__(self, other):
        """A stub for type checkers, which the decorator replaces."""


ac.serialize_container.register(Field, lambda field: enumerate(field.groups))


@ac.deserialize_container.register(Field)
def _(template, pairs):
    return Field(template.array_context, [group for _, group in pairs])


@ac.with_array_context.register(Field)
def _(field, actx):
    assert actx is None or all(isinstance(group, actx.array_types) for group in field.groups)
    return Field(actx, field.groups)


@ac.with_container_arithmetic(
    bcasts_across_obj_array=False,
    container_types_bcast_across=(Field, np.ndarray),
    matmul=True,
    rel_comparison=True,
)
@ac.dataclass_array_container
@dataclass(frozen=True)
class State:
    name: str
    mass: Field | np.ndarray
    momentum: np.ndarray

    __array_ufunc__ = None


@ac.with_container_arithmetic(bcasts_across_obj_array=True, rel_comparison=True)
@ac.dataclass_array_container
@dataclass(frozen=True)
class Mixture:
    density: Array
    species: tuple[Array, ...] = ()
    heat: Array | None = None
    model: str = "ideal"

    __array_ufunc__ = None


@ac.with_container_arithmetic(
    bcasts_across_obj_array=False, eq_comparison=False, rel_comparison=False
)
@ac.dataclass_array_container
@dataclass(init=False, frozen=True)
class Pair(Generic[ArithArrayContainerT]):
    """Forwards every unknown attribute to both sides."""

    where: str
    inside: ArithArrayContainerT
    outside: ArithArrayContainerT

    __array_ufunc__ = None

    def __init__(self, where, *, inside, outside):
        vars(self).update(where=where, inside=inside, outside=outside)

    def __getattr__(self, name):
        return Pair(
            self.where, inside=getattr(self.inside, name), outside=getattr(self.outside, name)
        )


def field(seed=0):
    return Field(None, [random(3, 2, seed=seed), random(4, 2, seed=seed)])


def state(seed=0, dim=2):
    return State("gas", field(seed), new_1d([field(seed + 1 + k) for k in range(dim)]))


def mixture(seed=0, species=2, heat=False, model="ideal"):
    arrays = [random(5, seed=seed + k) for k in range(species + 2)]
    return Mixture(arrays[0], tuple(arrays[2:]), arrays[1] if heat else None, model)


def leaves(container):
    found = {}
    ac.rec_keyed_map_array_container(found.setdefault, container)
    return found


def assert_matches(actx, got, function, *hosts):
    """*got* has the structure of the first of *hosts*, and *function* of their leaves."""
    assert type(got) is type(hosts[0])
    found, given = leaves(actx.to_numpy(got)), [leaves(each) for each in hosts]
    assert list(found) == list(given[0])
    for key, leaf in found.items():
        assert_same(leaf, function(*[each[key] for each in given]))
