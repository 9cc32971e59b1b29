"""Entries and slices of evaluated arrays are read without a program."""

import numpy as np
import pyopencl.tools
import pytest
from helpers import LAZY, assert_same, random

import arrayctx
from arrayctx.targets.jax import target as jax_target

HOST = random(7, 40, 9)


@pytest.fixture(params=[*LAZY, "lazy-cpu mutable"])
def counted(request, monkeypatch):
    """A context, and the graphs that it has built."""
    name, *mutable = request.param.split()
    actx, built = arrayctx.create_array_context(name, mutable=bool(mutable)), []
    build = actx._pipeline.target.build
    monkeypatch.setattr(
        actx._pipeline.target,
        "build",
        lambda graph, *rest: built.append(graph) or build(graph, *rest),
    )
    return actx, built


def random_parts(count):
    """Functions that transpose an array, and then take two subscripts in turn."""
    rng = np.random.default_rng(0)

    def entry(length):
        start, stop = sorted(rng.choice(length + 1, 2, replace=False).tolist())
        step = int(rng.integers(1, 4))
        choices = (
            start,
            np.int64(start - length),
            slice(start, stop, step),
            slice(start, None, -step),
        )
        return choices[rng.integers(4)]

    for _ in range(count):
        order = tuple(rng.permutation(3).tolist())
        first = (int(rng.integers(7)), *map(entry, HOST.transpose(order).shape[1:]))
        first = (slice(first[0], first[0] + 3), *first[1:]) if rng.random() < 0.5 else first
        second = tuple(map(entry, HOST.transpose(order)[first].shape[:1]))
        yield lambda u, a=order, b=first, c=second: u.transpose(a)[b][c]


def check_parts(actx, count):
    u = actx.from_numpy(HOST)
    for part in random_parts(count):
        assert_same(actx.to_numpy(part(u)), part(HOST), 0)


def test_each_spelling_builds_nothing(counted):
    actx, built = counted
    host = (100 * HOST).astype(np.int32) % 3
    spellings = [
        lambda u, i: float(u[i, -i, 2]),
        lambda u, i: int(u[i][np.int64(i)][-1]),
        lambda u, i: bool(u[..., i][1, 1]),
        lambda u, i: complex(u.T[i, 3, 4]),
        lambda u, i: (u.item(i, 2, 3), u.item(-17 * i), u.T.item(31 * i), u[1, 2, i].item()),
        lambda u, i: (int(u.flat[i]), range(u[i, i, i]), f"{u[i, 0, 0]:03}"),
        lambda u, i: (u[i, :, i].tolist(), u.reshape(-1, 3)[i].tolist(), u[i, None, 2].tolist()),
    ]
    u = actx.from_numpy(host)
    for read in spellings:
        assert [read(u, i) for i in range(7)] == [read(host, i) for i in range(7)]
    check_parts(actx, 150)
    assert not built


def test_one_program_serves_all_positions(counted):
    actx, built = counted
    u = actx.from_numpy(HOST)
    for i in range(1, 6):
        assert bool(u[i, 0, 1] > u[0, i, 2]) == (HOST[i, 0, 1] > HOST[0, i, 2])
    assert len(built) == 1
    want = HOST
    for i in range(5):
        u, want = u + 1, want + 1
        assert float(u[i, i, i]) == want[i, i, i]
    assert len(built) == 2


def test_a_part_keeps_its_value_and_not_its_source(lazy):
    u = lazy.from_numpy(HOST)
    row = u[1, 2]
    lazy.to_numpy(row)[:] = 0
    assert "evaluated" in repr(row)
    assert [node.shape for node in lazy.graph(row).nodes] == [(9,)]
    assert_same(lazy.to_numpy(lazy.thaw(lazy.freeze(row))), HOST[1, 2], 0)


def test_a_view_that_was_read_follows_its_base():
    actx = arrayctx.create_array_context("lazy-cpu", mutable=True)
    u = actx.from_numpy(HOST)
    row, entry = u[1, 2], u[1, 2, 3]
    assert (row.tolist(), float(entry)) == (HOST[1, 2].tolist(), HOST[1, 2, 3])
    u[1] = 5
    assert (row.tolist(), float(entry)) == ([5] * 9, HOST[1, 2, 3])
    row[3] = 6
    assert float(u[1, 2, 3]) == 6


def test_an_entry_of_a_spoiled_array_raises(lazy):
    spoiled = lazy.compile(lambda x, at: x[at])(*lazy.from_numpy((random(3), np.array([0, 3]))))
    for _ in range(2):
        with pytest.raises(IndexError, match="out of bounds"):
            float(spoiled[0])


def test_parts_of_shared_virtual_memory(eager_cl):
    queue = eager_cl.queue
    allocator = pyopencl.tools.SVMAllocator(queue.context, queue=queue)
    check_parts(arrayctx.LazyOpenCLArrayContext(queue, allocator), 20)


def test_parts_on_a_jax_device_that_is_not_the_host(monkeypatch):
    monkeypatch.setattr(jax_target, "_is_on_host", lambda _: False)
    check_parts(arrayctx.create_array_context("lazy-jax"), 5)
