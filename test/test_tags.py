"""Tags stay with arrays through operations, freezing and pickling."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from fields import assert_matches, state
from helpers import ALL, LAZY, assert_same, random, run_python
from pytools.tag import Tag

import arrayctx as ac
from arrayctx.frozen import FrozenArray, unpickle


@dataclass(frozen=True)
class Along(Tag):
    what: str


ELEMENTS, NODES = Along("elements"), Along("nodes")


@pytest.fixture(params=["opencl", *LAZY])
def tagging(request):
    return ac.create_array_context(request.param)


def tagged(actx, host):
    return actx.tag(
        ac.NameHint("u"), ac.tag_axes(actx, {0: ELEMENTS, 1: [NODES]}, actx.from_numpy(host))
    )


def axes(array):
    return ["+".join(sorted(tag.what for tag in axis.tags)) for axis in array.axes]


def test_tagging_never_changes_a_value(actx):
    assert_matches(actx, tagged(actx, state()), lambda x: x, state())


def test_tags_survive_freeze_and_thaw(tagging):
    frozen = tagging.freeze(tagging.tag(ac.NameHint("v"), tagged(tagging, state())))
    for q in (frozen, tagging.clone().thaw(frozen), tagging.tag_axis(0, ELEMENTS, frozen)):
        leaf = q.momentum[1].groups[0]
        assert (leaf.tags, axes(leaf)) == ({ac.NameHint("v")}, ["elements", "nodes"])


def test_axis_tags_propagate(tagging):
    xp, u = tagging.np, tagged(tagging, random(3, 2))
    matrix, rows = tagging.from_numpy((random(2, 2), np.array([2, 0])))
    for result, want in [
        (xp.where(u > 1, matrix[0], 0.0), ["elements", "nodes"]),
        (u.T[None], ["", "nodes", "elements"]),
        (u[1:, 0], ["elements"]),
        (u.reshape(3, 2, 1), ["elements", "nodes", ""]),
        (xp.stack([u, u]), ["", "elements", "nodes"]),
        (xp.sum(u, axis=1), ["elements"]),
        (u[tagging.tag_axis(0, Along("faces"), rows)], ["faces", "nodes"]),
        (tagging.einsum("ij,ej->ie", matrix, u), ["", "elements"]),
    ]:
        assert axes(result) == want


def test_axis_tags_pass_through_a_compiled_function(lazy):
    result = lazy.compile(lambda u: (2 * u).T)(tagged(lazy, random(3, 2)))
    assert axes(result) == ["nodes", "elements"]


def test_frozen_containers_pickle(actx):
    loaded = pickle.loads(pickle.dumps(actx.freeze(actx.from_numpy(state()))))
    assert_matches(actx, actx.thaw(loaded), lambda x: x, state())


@pytest.mark.parametrize("reader", ALL)
def test_a_pickle_keeps_tags_and_thaws_anywhere(tagging, reader):
    frozen = tagging.freeze(tagged(tagging, random(3, 2)).T)
    frozen = tagging.tag(ac.NameHint("w"), frozen)
    loaded = pickle.loads(pickle.dumps(frozen))
    assert (loaded.tags, axes(loaded)) == ({ac.NameHint("w")}, ["nodes", "elements"])
    actx = ac.create_array_context(reader)
    assert_same(actx.to_numpy(actx.thaw(loaded)), random(3, 2).T)
    assert_same(actx.to_numpy(actx.einsum("ij->ji", loaded)), random(3, 2))
    if reader not in ("numpy", "jax"):
        assert axes(actx.thaw(loaded)) == ["nodes", "elements"]


@pytest.mark.parametrize("host", [np.array(True), np.zeros((0, 3), "c8"), np.arange(3, dtype="u2")])
def test_pickling_odd_shapes_and_dtypes(tagging, host):
    frozen = tagging.freeze(tagging.from_numpy(host))
    assert_same(pickle.loads(pickle.dumps(frozen)).get(), host)
    assert copy.deepcopy(frozen) is frozen


def test_only_frozen_arrays_pickle(tagging):
    with pytest.raises(TypeError, match=r"actx\.freeze"):
        pickle.dumps(tagging.from_numpy(np.ones(2)))


# Written by release 0.1.0. Every later release must read these bytes: never regenerate them.
FORMAT_1 = bytes.fromhex(
    "800495b9000000000000008c0f61727261796374782e66726f7a656e948c08756e7069636b6c65949394284b018c"
    "033c6634944b014b038694430c0000c03f000000c000004040948c0d61727261796374782e74616773948c16436f"
    "6d6d6f6e53756265787072657373696f6e54616794939429819468068c084e616d6548696e749493942981947d94"
    "8c046e616d65948c017594736286942968068c17456c656d656e74776973654d61704b65726e656c546167949394"
    "29819485948694749452942e"
)


def test_format_1_stays_readable():
    loaded = pickle.loads(FORMAT_1)
    assert type(loaded) is FrozenArray
    assert_same(loaded.get(), np.array([[1.5, -2.0, 3.0]], "f4"))
    assert loaded.tags == {ac.NameHint("u"), ac.CommonSubexpressionTag()}
    assert [axis.tags for axis in loaded.axes] == [set(), {ac.ElementwiseMapKernelTag()}]


def test_reading_a_pickle_needs_no_extra():
    code = f"""
        import pickle, sys
        print(pickle.loads({FORMAT_1!r}).get().sum(), {{"jax", "pyopencl"}} & set(sys.modules))
    """
    assert run_python(code) == "2.5 set()\n"


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="later release"):
        unpickle(2, "anything")
