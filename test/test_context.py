"""The interface that all contexts share."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ALL, assert_same, random
from pytools import memoize_in
from pytools.tag import Tag

import arrayctx


@dataclass(frozen=True)
class Label(Tag):
    text: str


def test_round_trip_of_a_tree(actx):
    tree = {"a": (random(2, 3), None), "b": [np.arange(3), 0.5, np.array(True), np.zeros((0, 2))]}
    moved = actx.from_numpy(tree)
    assert actx.is_array_type(moved["a"][0])
    assert isinstance(moved["b"][0], actx.array_types)
    assert actx.wait(moved) is moved
    back = actx.to_numpy(actx.thaw(actx.freeze(moved)))
    assert back["a"][1] is None
    assert_same([back["a"][0], *back["b"]], [tree["a"][0], *tree["b"]], rtol=0)


@pytest.mark.parametrize("bad", ["text", [1.0, 2.0], object(), np.ones(2, np.float16)])
def test_from_numpy_refuses_what_is_no_array(actx, bad):
    with pytest.raises(TypeError):
        actx.from_numpy(bad)


def test_frozen_arrays_thaw_in_a_clone(actx):
    x = random(4)
    frozen = actx.freeze(actx.freeze(2 * actx.from_numpy(x)))
    assert (frozen.shape, frozen.dtype, frozen.size, len(frozen)) == ((4,), x.dtype, 4, 4)
    assert actx.is_array_type(frozen)
    twin = actx.clone()
    assert_same(twin.to_numpy(twin.freeze_thaw(twin.thaw(frozen) + 1)), 2 * x + 1)
    assert_same(actx.to_numpy(actx.einsum("i,i->", frozen, frozen)), 4 * x @ x)


def test_clone_forgets_what_was_memoized(actx):
    def remembered(context):
        return memoize_in(context, "key")(object)()

    first, twin = remembered(actx), actx.clone()
    assert remembered(actx) is first
    assert remembered(twin) is not first
    assert type(twin) is type(actx)
    assert twin != actx
    with pytest.raises(TypeError):
        hash(actx)


def test_capabilities_are_true_to_their_word(actx):
    assert actx.supports_nonscalar_broadcasting
    assert actx.permits_advanced_indexing
    x = actx.from_numpy(np.zeros(3))
    if actx.permits_inplace_modification:
        x[1:] = 2
        assert_same(actx.to_numpy(x), np.array([0.0, 2, 2]))
    else:
        with pytest.raises(TypeError, match=r"\.set\("):
            x[1:] = 2


def test_tagging_keeps_values_and_never_mutates(actx, backend):
    x = actx.from_numpy(random(2, 3))
    tagged = actx.tag_axis(-1, Label("axis"), actx.tag([Label("a"), Label("b")], x))
    assert_same(actx.to_numpy(tagged), random(2, 3))
    with pytest.raises(IndexError):
        actx.tag_axis(2, Label("axis"), x)
    if backend not in ("numpy", "jax"):
        assert not x.tags
        for each in (tagged, actx.freeze(tagged), actx.freeze_thaw(tagged)):
            assert each.tags == {Label("a"), Label("b")}
            assert [axis.tags for axis in each.axes] == [set(), {Label("axis")}]


@pytest.mark.parametrize("origin", ALL)
def test_an_array_of_another_context_is_refused(actx, backend, origin):
    stranger = arrayctx.create_array_context(origin).from_numpy(random(3))
    own = actx.from_numpy(random(3))
    if backend == origin and backend in ("numpy", "jax"):
        assert_same(actx.to_numpy(actx.np.add(own, stranger)), 2 * random(3))
        return
    uses = [actx.to_numpy, lambda x: actx.np.add(own, x), actx.compile(actx.np.sin)]
    if backend not in ("numpy", "jax"):
        uses.append(lambda x: own + x)
    for use in uses:
        with pytest.raises(arrayctx.ForeignArrayError, match="from_numpy"):
            use(stranger)


@pytest.mark.parametrize("by_constructor", [False, True])
def test_a_context_takes_the_arrays_of_its_clone(actx, by_constructor):
    if by_constructor:
        arguments = [actx.queue] if hasattr(actx, "queue") else []
        actx = type("Own", (type(actx),), {"clone": lambda self: type(self)(*arguments)})(
            *arguments
        )
    theirs = -actx.clone().from_numpy(random(3))
    results = actx.from_numpy(random(3)) - theirs, actx.compile(actx.np.negative)(theirs), theirs
    assert_same(actx.to_numpy(results), (2 * random(3), random(3), -random(3)))


@pytest.mark.parametrize("name", ["opencl", "lazy-opencl", "lazy-jax"])
def test_a_frozen_array_moves_to_another_context_of_its_kind(name):
    first, second = (arrayctx.create_array_context(name) for _ in range(2))
    frozen = first.freeze(first.from_numpy(random(3, 2)).T)
    assert_same(second.to_numpy(second.thaw(frozen)), random(3, 2).T)
