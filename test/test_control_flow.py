"""Loops and branches give what plain Python gives on NumPy, on every context."""

import numpy as np
import pytest
from helpers import assert_same, random

import arrayctx

NUMPY = arrayctx.create_array_context("numpy")


def sum_of_rows(actx, x):
    return actx.fori_loop(0, len(x), lambda i, total: total + x[i] * i, actx.np.zeros(x.shape[1]))


def python_numbers(actx, x):
    def body(i, carry):
        count, time, lagging, u = carry
        return count + i // 2, time + 0.1, lagging + u[0], u + time * i

    return actx.fori_loop(2, 7, body, (0, 0, 0, x[0].astype(np.float32)))


def widening_in_turn(actx, x):
    single = x[0, 0].astype(np.float32)
    return actx.fori_loop(0, 4, lambda i, c: (c[0] + single, c[1] + c[0], c[2] + c[1]), (0, 0, 0))


def traced_bounds(actx, x):
    lower, upper = (
        actx.np.argmin(x[:2, 0]).astype(np.int8),
        actx.np.sum(x[:, 0] > 0).astype(np.uint16),
    )
    return [
        actx.fori_loop(a, b, lambda i, u: 0.5 * u + x[i], x[0])
        for a, b in [(lower, upper), (1, upper), (upper, lower), (-3, lower), (5, 2)]
    ]


def rotating_carries(actx, x):
    def body(_, c):
        return c[1], c[2], c[0] + c[1], c[0], x[3], c[5]

    return [actx.fori_loop(0, n, body, (x[0], x[1], x[2], x[0], x[0], x[4])) for n in (1, 5)]


def newton(actx, x):
    def body(state):
        return {"root": (state["root"] + x / state["root"]) / 2, "steps": state["steps"] + 1}

    def unfinished(state):
        return actx.np.max(abs(state["root"] ** 2 - x)) > 1e-9

    done = actx.while_loop(unfinished, body, {"steps": 0, "root": x})
    return done["root"], done["steps"], actx.while_loop(lambda u: u[0, 0] < 0, lambda u: -u, x)


def scans(actx, x):
    def step(carry, row):
        new = carry * 0.5 + row[0] * row[1]
        return new, (new, new, carry, row[0], actx.np.sum(new), 1.5, x[0])

    xs = x, actx.np.arange(len(x))
    return actx.scan(step, x[0], xs), actx.scan(step, x[1], xs, reverse=True)


def scans_of_odd_lengths(actx, x):
    counted = actx.scan(lambda k, _: (k + 1, k * x[0]), 0, None, length=3)
    once = actx.scan(lambda c, row: (c + row, c), x[0], x[:1])
    never = actx.scan(lambda c, row: (c + row, row > c), x[0], x[:0])
    no_carry = actx.scan(lambda _, row: (None, row[::-1]), None, x)[1]
    return (
        counted,
        once,
        never,
        no_carry,
        actx.scan(lambda c, row: (c + row, c), x[0, :0], x[:, :0]),
    )


def nested(actx, x):
    def outer(i, u):
        def inner(j, v):
            return actx.cond((i + j) % 2 == 0, lambda: v + x[j] * u, lambda: v - x[i])

        halved = actx.while_loop(lambda v: actx.np.max(abs(v)) > 1, lambda v: v / 2, u)
        return actx.fori_loop(0, i, inner, halved)

    return actx.fori_loop(0, 5, outer, x[0])


def branches(actx, x):
    functions = [lambda u: (u, u), lambda u: (2 * u, x[1]), lambda u: (actx.np.exp(u), u + x[2])]
    first = actx.np.sum(x[0] > 0) - x.shape[1]
    return [actx.switch(first + k, functions, x[0]) for k in (-1, 0, 1, 2, 7)]


def history(actx, x):
    at = actx.np.at

    def body(i, h):
        before = h[i - 1]
        h = at(h)[i].set(before * 0.5 + x[0])
        h = at(h)[0, 1:-1:2].add(h[i, 1:-1:2] + before[0])
        return actx.cond(i % 3 == 0, lambda: at(h)[-i, ::-1].multiply(h[i]), lambda: h)

    return actx.fori_loop(1, 9, body, actx.np.tile(x, (3, 1)))


def windows(actx, x):
    xp = actx.np

    def body(i, u):
        block = xp.dynamic_slice(u, (i, -5 + i), (2, 2))
        return xp.dynamic_update_slice(u, block + xp.roll(block, 1), (i + 1, i))

    return actx.fori_loop(0, 4, body, x)


def unused_indices(actx, x):
    far = actx.np.sum(x[0] > 0) + 100
    return (
        actx.cond(far < 0, lambda: x[far] + x[77] + x[:0][0], lambda: x[0]),
        actx.cond(far < 0, lambda: actx.np.at(x)[far].set(0), lambda: x),
        actx.fori_loop(far, 0, lambda i, u: u + x[far] + x[i + 77], x[0]),
        actx.while_loop(lambda u: u[0] < 0, lambda u: u + x[far], x[0]),
    )


PROGRAMS = [
    sum_of_rows,
    python_numbers,
    widening_in_turn,
    traced_bounds,
    rotating_carries,
    newton,
    scans,
    scans_of_odd_lengths,
    nested,
    branches,
    history,
    windows,
    unused_indices,
]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("is_compiled", [True, False])
def test_as_on_numpy(actx, program, is_compiled):
    x = random(6, 9)
    run = actx.compile(lambda x: program(actx, x)) if is_compiled else lambda x: program(actx, x)
    given = actx.from_numpy(x)
    assert_same(actx.to_numpy(run(given)), program(NUMPY, x))
    assert_same(actx.to_numpy(given), x)
