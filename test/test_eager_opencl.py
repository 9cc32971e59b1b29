"""The eager OpenCL context: its launches, its caches, and its mutable arrays."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from helpers import assert_same, random
from pytools.tag import Tag

import arrayctx
from arrayctx.namespace.call import RoutineCall


@dataclass(frozen=True)
class Label(Tag):
    text: str


def test_constructor_keeps_its_arguments(eager_cl):
    sizes = []

    def allocator(nbytes):
        sizes.append(nbytes)
        return cl.Buffer(eager_cl.context, cl.mem_flags.READ_WRITE, nbytes)

    actx = arrayctx.PyOpenCLArrayContext(eager_cl.queue, allocator, 5, True)
    assert (actx.queue, actx.context, actx.allocator) == (
        eager_cl.queue,
        eager_cl.context,
        allocator,
    )
    x = actx.from_numpy(random(3)) + 1
    assert isinstance(x, arrayctx.TaggableCLArray)
    assert isinstance(x, cl.array.Array)
    assert sizes == [24, 24]


def test_launches_in_flight_are_bounded(eager_cl, monkeypatch):
    actx = arrayctx.PyOpenCLArrayContext(eager_cl.queue, wait_event_queue_length=4)
    events, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(
        cl, "enqueue_nd_range_kernel", lambda *args: events.append(enqueue(*args)) or events[-1]
    )
    x = actx.from_numpy(random(200_000))
    for _ in range(30):
        x = actx.np.sin(x)
        done = cl.command_execution_status.COMPLETE
        assert sum(event.command_execution_status != done for event in events) <= 4
    assert len(events) == 30


def test_a_new_shape_or_number_builds_nothing(eager_cl):
    def program(xp, x, k):
        rolled = xp.roll(x, k, 1)[k:, ::2] * (0.5 * k)
        return rolled + x[0, ::2], xp.sum(x), xp.sum(x, 0), xp.concatenate([x, x[k:]]), x @ x.T

    builder, builds = eager_cl._pipeline.target._builder, []
    for k, shape in enumerate([(7, 9), (11, 14), (23, 23)], 2):
        results = program(eager_cl.np, eager_cl.from_numpy(random(*shape)), k)
        assert_same(eager_cl.to_numpy(results), program(np, random(*shape), k))
        builds.append(builder.builds)
    assert len(set(builds)) == 1


def test_a_repeated_call_builds_no_graph(eager_cl, monkeypatch):
    x = eager_cl.from_numpy(random(4))
    first = 2 * x[1:]
    monkeypatch.delattr(RoutineCall, "build")
    assert_same(eager_cl.to_numpy(2 * x[1:]), eager_cl.to_numpy(first))


def test_views_and_assignment_work_as_in_numpy(eager_cl):
    def program(xp, x):
        column, copy, rolled = x.T[1], xp.copy(x), xp.roll(x, 0, 0)
        column += 10
        x[1:] = x[:-1]
        x[::-2, None, 0] = 7
        x[[0, 0], [2, 3]] = xp.asarray([1.0, 2.0])
        x[x > 11] = -1
        x.reshape(-1)[-1] = 99
        x *= x[0]
        return x, column, copy, rolled

    got = program(eager_cl.np, eager_cl.from_numpy(random(5, 4)))
    assert_same(eager_cl.to_numpy(got), program(np, random(5, 4)), rtol=0)


def test_a_failed_assignment_changes_nothing(eager_cl):
    x = eager_cl.from_numpy(np.arange(3))
    with pytest.raises(IndexError):
        x[eager_cl.from_numpy(np.array([0, 3]))] = 9
    with pytest.raises(TypeError, match="same_kind"):
        x += 0.5
    with pytest.raises(ValueError, match="broadcast"):
        eager_cl.np.broadcast_to(x, (2, 3))[...] = 1
    assert_same(x.get(), np.arange(3))


def test_to_tagged_cl_array_adds_tags_and_shares_memory(eager_cl):
    plain = cl.array.to_device(eager_cl.queue, np.asfortranarray(random(2, 3)))
    axes = [arrayctx.Axis(frozenset([Label("rows")])), arrayctx.Axis()]
    once = arrayctx.to_tagged_cl_array(plain, axes, frozenset([Label("a")]))
    twice = arrayctx.to_tagged_cl_array(once, axes[::-1], frozenset([Label("b")]))
    assert (once.tags, twice.tags) == ({Label("a")}, {Label("a"), Label("b")})
    assert twice.axes == (axes[0], axes[0])
    assert twice.base_data is plain.base_data
    assert_same(eager_cl.to_numpy(twice + plain), 2 * random(2, 3))
    with pytest.raises(ValueError, match="1 axes"):
        arrayctx.to_tagged_cl_array(plain, axes[:1])


def test_get_and_set_neither_truncate_nor_broadcast(eager_cl):
    x, out = eager_cl.from_numpy(random(3)), np.zeros(3)
    assert x.get(ary=out) is out
    assert_same(out, random(3))
    with pytest.raises(TypeError, match="float64"):
        x.get(ary=np.zeros(3, int))
    with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
        x.get(ary=np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"not float64\[2\]"):
        x.set(np.zeros(2))


@pytest.mark.parametrize("option", ["allocator", "wait_event_queue_length"])
def test_a_bad_option_is_named(eager_cl, option):
    with pytest.raises(TypeError, match=f"{option} must be"):
        arrayctx.PyOpenCLArrayContext(eager_cl.queue, **{option: "3"})


def test_a_frozen_array_says_to_thaw_it(eager_cl):
    frozen = eager_cl.freeze(eager_cl.from_numpy(random(3)))
    assert frozen.queue is None
    assert_same(frozen.get(eager_cl.queue), random(3))
    with pytest.raises(TypeError, match="thaw"):
        frozen + 1
