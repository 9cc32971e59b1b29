"""How a compiled function's communication is cut, packed and ordered. For two ranks."""

import os

import numpy as np
import pytest
from helpers import assert_same, random
from mpi4py import MPI
from pytools.tag import Tag

import arrayctx
from arrayctx.distributed import CartesianGrid, allreduce, broadcast, exchange, sendrecv


class Recording(MPI.Intracomm):
    """Notes the calls that start messages."""

    def Isend(self, *args):
        self.calls.append("send")
        self.last_sent = args[0]
        return super().Isend(*args)

    def Irecv(self, *args):
        self.calls.append("receive")
        return super().Irecv(*args)


@pytest.fixture
def recording(comm):
    own = Recording(comm)
    own.calls = []
    return own


@pytest.fixture
def swap(actx, recording, after):
    return lambda x, tag=0: sendrecv(actx, x, comm=recording, dest=after, source=after, tag=tag)


def events(plan):
    """The plan's order of starts, waits and runs of kernels."""
    found, done = [], 0
    for position, text in (*plan.communications, (plan.kernel_count, "")):
        found += ["compute"] * (position > done) + text.split()[:1]
        done = position
    return found


def test_a_stage_is_one_mpi_message_into_a_posted_receive(actx, recording, swap, after):
    def f(x):
        return swap(x), swap(2 * x, tag=1), allreduce(actx, x.max(), "max", comm=recording)

    f, x = actx.compile(f), actx.from_numpy(random(5000, seed=recording.rank))
    f(x)
    recording.calls.clear()
    got = actx.to_numpy(f(x))
    assert recording.calls == ["receive", "send"]
    assert_same(got[:2], (random(5000, seed=after), 2 * random(5000, seed=after)), rtol=0)


def test_independent_work_runs_while_messages_travel(actx, swap, comm, after):
    f = actx.compile(lambda x, m: m @ m + swap(3 * x))
    args = actx.from_numpy((random(64, seed=comm.rank), random(64, 64)))
    plan = f.plan(*args)
    assert events(plan) == ["compute", "start", "compute", "await", "compute"]
    assert "-- await sendrecv (to rank" in str(plan)
    assert plan.temporary_bytes >= 64 * 64 * 8
    assert_same(
        actx.to_numpy(f(*args)), random(64, 64) @ random(64, 64) + 3 * random(64, seed=after)
    )


def test_an_interior_is_computed_while_the_halos_travel(actx, backend, comm):
    if backend != "lazy-cpu":
        return
    grid, whole = CartesianGrid((128, 64), comm=comm, dims=(2, 1)), random(128, 64)

    def step(v):
        return v[2:, 1:-1] + v[:-2, 1:-1] - 2 * v[1:-1, 2:]

    f, u = actx.compile(lambda u: step(grid.with_halos(actx, u, 1))), grid.split(actx, whole)
    plan = f.plan(u)
    assert events(plan) == ["compute", "start", "compute", "await", "compute"]
    assert sum(k.flops for k in plan.kernels[plan.communications[1][0] :]) <= 3 * 64
    assert_same(actx.to_numpy(f(u)), step(np.pad(whole, 1))[grid.slices], rtol=0)


def test_a_long_array_leaves_from_its_own_memory(actx, backend, recording, swap, after):
    if backend != "lazy-cpu":
        return
    x = actx.from_numpy(random(10**4, seed=recording.rank))
    assert_same(actx.to_numpy(actx.compile(swap)(x)), random(10**4, seed=after), rtol=0)
    assert np.shares_memory(recording.last_sent, np.from_dlpack(x))


def test_cheap_work_and_tables_of_pairs_stay_fused(actx, swap):
    def f(x):
        return 2 * x + (actx.np.exp(actx.np.sin(x[:, None] - x)) * swap(x)).sum(1)

    plan = actx.compile(f).plan(actx.from_numpy(random(300)))
    assert events(plan)[-3:] == ["start", "await", "compute"]


def test_a_long_message_outside_compile_needs_no_later_attention(actx, comm, after):
    own = actx if comm.rank == 0 else arrayctx.create_array_context("numpy")
    y = sendrecv(own, own.from_numpy(np.ones(10**6)), comm=comm, dest=after, source=after)
    comm.Barrier()
    assert own.to_numpy(y).sum() == 10**6


def test_compiling_communicates_nothing(actx, recording, swap):
    if recording.rank == 0:
        f = actx.compile(lambda x: x + swap(actx.np.ones(3)))
        assert len(f.plan(actx.np.zeros(3)).communications) == 2
        assert sum("sendrecv" in name for name in f.graph(actx.np.zeros(3))) == 1
    assert recording.calls == []


def test_equal_and_constant_messages_are_neither_merged_nor_folded(actx, comm, swap):
    """Rank 1 is eager, and answers each message differently."""
    if comm.rank == 0:
        ones = actx.np.ones(2)
        f = actx.compile(lambda: (swap(ones), swap(ones), actx.outline(swap)(ones)))
        assert [each[0] for _ in range(2) for each in actx.to_numpy(f())] == [0, 1, 2, 3, 4, 5]
    else:
        host = arrayctx.create_array_context("numpy")
        for k in range(6):
            assert sendrecv(host, np.full(2, float(k)), comm=comm, dest=0, source=0)[0] == 1


def test_an_outlined_function_communicates_at_each_call(actx, comm, swap):
    twice = actx.outline(lambda x: 2 * swap(x))
    got = actx.compile(lambda x: twice(twice(twice(x))))(actx.from_numpy(np.full(2, comm.rank + 1)))
    assert_same(actx.to_numpy(got), np.full(2, 8 * (2 - comm.rank)))


def test_a_message_that_is_ready_early_keeps_its_place(actx, comm, swap):
    """On rank 0 alone, the second of the last two messages leaves before the first."""

    def f(x):
        first = swap(x)
        return swap(first + 10), swap(x + 20 if comm.rank == 0 else first + 20)

    got = actx.to_numpy(actx.compile(f)(actx.from_numpy(np.array(comm.rank))))
    assert got == (10 + comm.rank, 20)


def test_a_dialogue_whose_order_one_rank_cannot_see_does_not_deadlock(actx, comm, after):
    def hear(x):
        return exchange(actx, {}, {after: x}, comm=comm)[after]

    def say(x):
        exchange(actx, {after: x}, {}, comm=comm)

    def f(x):
        for _ in range(3):
            if comm.rank == 0:
                say(x)
                x = hear(x)
            else:
                say(x := 2 * hear(x))
        return x

    assert actx.to_numpy(actx.compile(f)(actx.np.ones(()))) == 8


def test_outside_compile_a_result_is_deferred_and_received_once(actx, comm, recording, swap, after):
    if comm.rank == 1:
        comm.Barrier()
    y = swap(actx.np.full(3, comm.rank + 1.0))
    if comm.rank == 0:
        comm.Barrier()
    assert "deferred" in repr(y)
    assert_same(actx.to_numpy(actx.freeze(2 * y)), np.full(3, 2.0 * after + 2))
    assert_same(actx.to_numpy(actx.compile(lambda x: x + y)(y)), np.full(3, 2.0 * after + 2))
    assert sorted(recording.calls) == ["receive", "send"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "4"))))
def test_random_programs_that_differ_between_the_ranks(actx, comm, after, seed):
    """The ranks agree on what they communicate, but not on what depends on what."""

    def f(actx, *arguments):
        shared, own = np.random.default_rng(seed), np.random.default_rng([seed, comm.rank])
        xp, pool = actx.np, list(arguments)
        steps = [
            lambda a, b: a - 0.5 * b,
            lambda a, b: xp.sin(a) * xp.cos(b),
            lambda a, b: xp.tanh(a @ b),
            lambda a, b: xp.roll(a, 1, 0).T,
            lambda a, b: xp.cumsum(a, 1) / 8 + b.mean(),
            lambda a, b: a[xp.argmax(b, 0)],
        ]

        def pick():
            return pool[-1 - min(own.geometric(0.3) - 1, len(pool) - 1)]

        for _ in range(6):
            for k in own.integers(len(steps), size=own.integers(3)):
                pool.append(steps[k](pick(), pick()))
            kind, root, tag = shared.integers((4, 2, 2))
            if kind == 0:
                pool.append(allreduce(actx, pick(), comm=comm))
            elif kind == 1:
                pool.append(broadcast(actx, pick(), root, comm=comm))
            else:
                ways = [(after, after)] * 2 if kind == 2 else [(after, None), (None, after)]
                dest, source = ways[int(root == comm.rank)]
                pool.append(sendrecv(actx, pick(), comm=comm, dest=dest, source=source, tag=tag))
        return pick(), pick(), pick()

    host, arrays = arrayctx.create_array_context("numpy"), tuple(random(2, 8, 8, seed=comm.rank))
    compiled = actx.compile(lambda *a: f(actx, *a), donate_argnames=["a"] * (seed % 2))
    got = actx.to_numpy(compiled(*actx.from_numpy(arrays)))
    np.testing.assert_allclose(got, f(host, *arrays), atol=1e-12)


def test_donation_and_memory_limit(actx, comm, swap, after):
    def f(x, y):
        return x.reshape(10, 10), y + swap(x)

    def arguments():
        return actx.from_numpy((random(100, seed=comm.rank), random(100, seed=7)))

    got = actx.to_numpy(
        actx.compile(f, donate_argnames=["x", "y"], memory_limit=1600)(*arguments())
    )
    assert_same(got[0], random(100, seed=comm.rank).reshape(10, 10), rtol=0)
    assert_same(got[1], random(100, seed=7) + random(100, seed=after), rtol=0)
    with pytest.raises(MemoryError, match=r"memory_limit=700.* is 800 bytes"):
        actx.compile(f, memory_limit=700).plan(*arguments())


def test_the_checking_modes_repeat_no_message(backend, recording, after):
    actx = arrayctx.create_array_context(backend, check_passes=True, check_nans=True)
    f = actx.compile(lambda x: sendrecv(actx, x.T.T, comm=recording, dest=after, source=after) + 1)
    assert_same(actx.to_numpy(f(actx.np.ones((2, 2)))), np.full((2, 2), 2.0))
    with pytest.raises(FloatingPointError, match="result 0 of sendrecv"):
        f(actx.from_numpy(np.full((2, 2), np.nan)))
    assert recording.calls.count("send") == 2


class Halo(Tag):
    pass


def test_results_keep_their_tags(actx, swap):
    x = actx.tag(Halo(), actx.np.ones(2))
    assert swap(x).tags == actx.compile(swap)(x).tags == {Halo()}


@pytest.mark.parametrize("name", ["pytato-opencl", "pytato-jax"])
def test_a_pytato_hook_sees_the_messages(name, comm, after):
    seen, plain = [], arrayctx.create_array_context(name)

    class Context(type(plain)):
        def transform_dag(self, dag):
            seen.extend(dag)
            return type(dag)(dict(dag._data))

    actx = Context(*[plain.queue] if "opencl" in name else [])
    x = sendrecv(actx, actx.np.full(2, comm.rank), comm=comm, dest=after, source=after)
    f = actx.compile(lambda y: allreduce(actx, y + x, comm=comm) * 2)
    assert_same(actx.to_numpy(f(x)), np.full(2, 4))
    assert any("allreduce" in name for name in seen)
