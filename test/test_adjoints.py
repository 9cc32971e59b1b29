"""What derivatives are made of, and that each device runs them."""

import numpy as np
import pytest
from helpers import assert_same, random
from oracle import InterpretedContext, disagreements, report
from transformed_cases import derivative_cases, mapped_cases

import arrayctx
from arrayctx.graph import Constant, DynamicUpdate, Einsum, Gather, Graph, Pointwise, Scatter

LAZY = InterpretedContext()


def nodes_of(f, *arrays):
    return Graph.of(f(*LAZY.from_numpy(arrays)).node).nodes


def adjoint(f):
    return lambda x, c: LAZY.vjp(f, x)[1](c)[0]


@pytest.mark.parametrize(
    "stencil",
    [
        "xp.roll(u, 1, 0) + xp.roll(u, -1, 1) - 2 * u",
        "u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] * u[1:-1, :-2]",
        "xp.at(u)[1:-1].add(u[2:] - u[:-2])",
        "xp.diff(xp.pad(u, 1, 'edge'), 2, 0)",
        "u[::2, ::-1] + u[1::2]",
    ],
)
def test_the_adjoint_of_a_stencil_is_a_stencil(stencil):
    def f(u):
        return eval(stencil, {"xp": LAZY.np, "u": u})

    u = random(20, 30)
    nodes = nodes_of(adjoint(f), u, random(*f(LAZY.from_numpy(u)).shape))
    assert not any(isinstance(x.op, Scatter | Gather | DynamicUpdate) for x in nodes)


def test_the_adjoint_of_a_gather_is_a_scatter_add():
    indices = LAZY.from_numpy(np.array([3, 1, 3]))
    nodes = nodes_of(adjoint(lambda x: x[indices]), random(100), random(3))
    assert [x.op.combine.name for x in nodes if isinstance(x.op, Scatter)] == ["add"]


@pytest.mark.parametrize("jacobian", [LAZY.jacfwd, LAZY.jacrev], ids=["jacfwd", "jacrev"])
def test_a_small_jacobian_has_no_products_with_zero(jacobian):
    def f(x):
        return LAZY.np.stack([x[0] * x[1], LAZY.np.sin(x[2]) * x[3], x[3] + x[0], x[1]])

    nodes = nodes_of(jacobian(f), random(4))
    products = [
        x for x in nodes if isinstance(x.op, Pointwise) and x.op.function.name == "multiply"
    ]
    assert [x.size for x in products] == [1]
    assert not any(isinstance(y.op, Constant) for x in products for y in x.inputs)
    assert not any(isinstance(x.op, Einsum) for x in nodes)


def program(actx, xs, table):
    def loss(x):
        def step(i, u):
            return actx.cond(u[0] > 0.8, actx.np.sin, lambda u: u * table[1, ::-1], u + x[i])

        u = actx.fori_loop(0, 3, step, x)
        u = actx.while_loop(lambda u: u[0] < 2, lambda u: u + x * x, u, max_steps=5, checkpoints=1)
        return actx.np.sum(u * table.T[:, 0])

    return actx.vmap(actx.value_and_grad(loss))(xs)


def test_loops_and_branches_on_each_context(actx):
    numpy, args = arrayctx.create_array_context("numpy"), (random(5, 3), random(2, 3))
    got = actx.compile(lambda *args: program(actx, *args))(*actx.from_numpy(args))
    assert all(map(actx.is_array_type, got))
    assert_same(actx.to_numpy(got), program(numpy, *args), 1e-10)


def test_a_sample_of_the_functions_on_a_device(lazy):
    sections = ["Pointwise", "Reductions", "Indexing"]
    cases = [x for s in sections for x in (*derivative_cases(s), *mapped_cases(s))]
    assert report(disagreements(lazy, cases[::40])) == ""
