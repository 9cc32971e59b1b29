"""Compare the derivatives of random programs with JAX's, and their ``vmap`` with a Python loop.

The programs have loops, branches and updates. For JAX those are plain Python, so that it
differentiates one operation at a time and compiles no program.
"""

import argparse
import itertools
import os
import random
import sys
import textwrap
import time

import jax
import numpy as np
from oracle import NAMES, quietly
from random_loops import Block, PlainPython

import arrayctx

ROWS, COLUMNS, TOLERANCE = 3, 4, 1e-9

#: As in ``random_loops.py``. All stay of moderate size, and away from poles and branch cuts.
EXPRESSIONS = {
    "M": [
        "sin({M}) + {M} * 0.5",
        "tanh({M} * {M})",
        "{M} / (1 + {M} ** 2)",
        "cos({M} + {R}) * {C}[:, None]",
        "exp(-square({M})) - {S}",
        "sqrt(1 + {m} * {m}) * 0.5",
        "log1p(abs({M} + 0.1234))",
        "arctan2({M}, 2 + sin({R}))",
        "(2 + cos({M})) ** sin({S})",
        "hypot({M}, 1.5) - arcsinh({R})",
        "maximum({M}, {R} + 0.0123)",
        "clip({M}, -0.4321, 0.8765)",
        "where({M} > 0.3217, {M}, {S})",
        "real(exp(1j * {M}) * conj({M} + 1j * {R}))",
        "abs(2 + sin({M}) + 1j * {M}) - imag(log(2 + 1j * {R}))",
        "{m} - 0.3 * (roll({m}, 1, 0) + roll({m}, -1, 1))",
        "at({m})[1:-1, 1:].add(0.3 * ({m}[2:, :-1] - {m}[:-2, 1:]))",
        "pad({M}[1:, 1:-1], ((1, 0), (1, 1)), 'edge')",
        "concatenate([{M}[:, 2:], {M}[::-1, ::2]], 1)",
        "{M}.T.reshape(rows, columns)",
        "outer({C}, sin({R}))",
        "sin({M} @ {M}.T) @ {M} / 3",
        "einsum('ij,kj,k->ij', {M}, sin({M}), cos({C})) / 3",
        "cumsum({M}, 0) / 2",
        "cumprod(sin({M}), 1)",
        "triu({M}) + tril({M}, -1)",
        "{M}[({I} * arange(rows)) % rows]",
        "at({m})[{i}].set({R})",
        "at({m})[{i}].add({m}[{i}])",
        "at({m})[{k}].set(sin({m}[{k}, ::-1]))",
        "at({m})[{i}].multiply(cos({R}))",
        "at({m})[{i}, {j}].set({S})",
        "at({m})[:, {j}].add({C})",
        "at({m})[{i}, ::2].set({R}[1:3])",
        "at({m})[({I} * arange(2)) % rows].add({M}[:2])",
        "dynamic_update_slice({m}, sin(dynamic_slice({m}, ({p}, {q}), (2, 2))), ({p}, {q}))",
        "{M} * sin(actx.stop_gradient({M}))",
        "actx.checkpoint(lambda x: sin(x * {R}))({M})",
        "actx.vmap(lambda row, x: sin(row * x) + row[{j}])({M}, {C})",
    ],
    "R": [
        "{M}[{i}]",
        "sin({R}) * {R}",
        "{r} - roll({r}, 1)",
        "mean({M}, 0)",
        "sin({C}) @ {M}",
        "min({M} + 0.0137 * arange(rows)[:, None], 0)",
        "{R}[({I} * arange(columns)) % columns]",
        "at({r})[{j}].set({S})",
        "at({r})[1:].set({r}[:-1])",
        "actx.grad(lambda x: sum(sin(x * {M})))({R}) / 3",
    ],
    "C": [
        "{M}[:, {j}]",
        "prod(cos({M}), 1)",
        "{M} @ sin({R})",
        "diff({R})",
        "diagonal({M}, 1)",
        "cross({C}, sin({C}))",
    ],
    "S": [
        "{M}[{i}, {j}]",
        "var(sin({M}))",
        "linalg.norm(2 + sin({R})) / 4",
        "vdot({R}, cos({R}))",
        "sin({S}) * {S}",
    ],
    "I": ["{I} + 1", "({I} * 5 + {I}) % 101", "{I} + ({S} > 0.2345)"],
}


class DifferentiableBlock(Block):
    expressions, host_calls = EXPRESSIONS, 0
    nesting, statements = (0.35, 0.15, 0), (1, 3)
    uppers = ("1", "2", "3", "5")
    test = "lambda c: (c[0] < 4) & ((c[0] < 1) | (sum(c[1][0]) < 0.777 * ({I} % 5) + 0.1))"

    def options(self, loop):
        checkpoints = f", checkpoints={self.rng.choice([None, None, 1, 2])}"
        return checkpoints + ", max_steps=6" * (loop == "while_loop")


class Unrolled(PlainPython):
    """The loops and transformations for the arrays of JAX."""

    stack, grad, stop_gradient = map(
        staticmethod, (jax.numpy.stack, jax.grad, jax.lax.stop_gradient)
    )

    def checkpoint(self, f):
        return f

    def vmap(self, f):
        return lambda *args: self.stack(list(map(f, *args)))


JAX_NAMES = {name: getattr(jax.numpy, name, None) for name in NAMES} | {
    "at": lambda x: x.at,
    "dynamic_slice": jax.lax.dynamic_slice,
    "dynamic_update_slice": jax.lax.dynamic_update_slice,
}


class Program:
    """A function from five arrays and an integer to a list of arrays."""

    def __init__(self, seed):
        rng, self.draw = random.Random(seed), np.random.default_rng(seed).standard_normal
        shapes = {"M": (ROWS, COLUMNS), "R": (COLUMNS,), "C": (ROWS,), "S": ()}
        names = ["Ma", "Mb", "Ra", "Ca", "Sa"]
        # A long batch gets another layout. vmap comes before vjp, or after it.
        self.size, self.maps_last = rng.choice([2, 13]), rng.random() < 0.5
        self.members = [
            ([self.draw(shapes[x[0]]) for x in names], np.array(rng.randrange(100))) for _ in "ab"
        ]
        block = DifferentiableBlock(rng, [*names, "Ia"], itertools.count(), 0, 2)
        block.fill(rng.randint(2, 5))
        results = [x for x in block.variables if x[0] != "I"][-3:]
        self.directions, self.weights = (
            [self.draw(shapes[x[0]]) for x in each] for each in (names, results)
        )
        lines = [f"{', '.join(names)} = arrays", *block.lines, f"return [{', '.join(results)}]"]
        self.source = "def program(arrays, Ia):\n" + textwrap.indent("\n".join(lines), "    ")

    def function(self, actx, names):
        scope = {"np": np, "actx": actx, "rows": ROWS, "columns": COLUMNS, **names}
        exec(self.source, scope)
        return scope["program"]

    def expected(self):
        """For the first member: the results and their gradient, and the results' tangents."""
        f, (arrays, integer) = self.function(Unrolled(), JAX_NAMES), self.members[0]
        with jax.enable_x64():
            arrays = jax.device_put(arrays)
            tangents = jax.jvp(lambda x: f(x, integer), [arrays], [self.directions])[1]
            return jax.device_get((_pulled_back(jax, f, self.weights, arrays, integer), tangents))

    def fault(self, actx):
        """What is wrong with it on *actx*, if anything."""
        f = self.function(actx, {name: getattr(actx.np, name) for name in NAMES})

        def run(members, batch, directions, weights):
            def pulled_back(arrays, integer):
                return _pulled_back(actx, f, weights, arrays, integer)

            arrays, integer = members[0]
            spread = [actx.np.broadcast_to(x, (self.size, *x.shape)) for x in weights]
            return {
                "loop": [pulled_back(*each) for each in members],
                "jvp": actx.jvp(lambda x: f(x, integer), [arrays], [directions])[1],
                "vmap": actx.vmap(pulled_back)(*batch)
                if self.maps_last
                else _pulled_back(actx, actx.vmap(f), spread, *batch),
            }

        given = self.members, self._stacked(self.members), self.directions, self.weights
        with quietly():
            got = actx.to_numpy(actx.compile(run)(*actx.from_numpy(given)))
        got["vjp"] = got["loop"][0]
        want = dict(zip(["vjp", "jvp"], self.expected(), strict=True))
        want["vmap"] = self._stacked(got["loop"])
        for name, tree in want.items():
            pairs = zip(jax.tree.leaves(got[name]), jax.tree.leaves(tree), strict=True)
            for k, (x, y) in enumerate(pairs):
                allowed = TOLERANCE * np.max(abs(y), initial=1)
                if (x.shape, x.dtype) != (y.shape, y.dtype) or not np.all(abs(x - y) <= allowed):
                    return f"array {k} of the {name} should be {y!r}, but is {x!r}"
        return None

    def _stacked(self, pair):
        return jax.tree.map(lambda *xs: np.stack([xs[k % 2] for k in range(self.size)]), *pair)


def _pulled_back(library, f, weights, arrays, integer):
    values, pullback = library.vjp(lambda x: f(x, integer), arrays)
    return values, pullback(weights)


def check_seeds(actx, seeds):
    """A report on each of these programs that is wrong."""
    for seed in seeds:
        program = Program(seed)
        try:
            fault = program.fault(actx)
        except Exception as error:
            fault = repr(error)
        if fault:
            yield f"seed {seed}:\n{program.source}\n{fault[:900]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="numpy", help="the context")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    options = parser.parse_args()
    os.environ["ARRAYCTX_HOST_WORK"] = "0"
    actx, wrong, start = arrayctx.create_array_context(options.on), 0, time.perf_counter()
    seeds = range(options.first, options.first + options.count)
    for report in check_seeds(actx, seeds):
        print(report, flush=True)
        wrong += 1
    seconds = time.perf_counter() - start
    print(f"{len(seeds)} programs on {options.on} in {seconds:.0f} s: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
