"""Compare random programs with loops, branches and updates on a context with plain Python on NumPy.

They look for an array that is overwritten while it is still needed. All their arithmetic is on
integers, which wrap around, so there is one right answer.
"""

import argparse
import itertools
import os
import random
import sys
import textwrap
import time

import numpy as np
from oracle import NAMES, REFERENCE, quietly

import arrayctx

#: Rows and columns: on both sides of the limits for updates in place, and enough for many tasks.
SMALL_SHAPES = [(3, 5), (7, 9), (8, 8), (3, 30), (4, 16), (12, 12), (9, 70), (70, 3), (64, 64)]
LARGE_SHAPES = [(5, 40_000), (300, 300), (30_000, 4)]

#: How to make a matrix, a row, a column, a scalar and an index. In braces stand variables of those
#: kinds, a valid row i or column j, and a start p or q of a window. Each is drawn on its own, but
#: m, r and k are the same wherever they occur in one statement.
EXPRESSIONS = {
    "M": [
        *["at({m})[{i}].set({R})", "at({m})[{i}].set({m}[{i}] + {R})"] * 3,
        "at({m})[{k}].set({m}[{k}, ::-1])",
        "at({m})[{k}].set({m}[{k}] * 3 + roll({m}[{k}], 1))",
        "at(at({m})[{k}].set({m}[0]))[0].set({m}[{k}])",
        "at({m})[{i}].add({R})",
        "at({m})[{i}].add({m}[{i}])",
        "at({m})[{i}].multiply({R} | 1)",
        "at({m})[{i}, {j}].set({S})",
        "at({m})[{i}, {j}].add({m}[{i}, {j}])",
        "at({m})[:, {j}].set({C})",
        "at({m})[:, {j}].add({m}[:, {j}])",
        "at({m})[{i}, 1:].set({m}[{i}, :-1])",
        "at({m})[{i}, ::-2].max({S})",
        "at({m})[0].set({m}[-1])",
        "at({m})[1].add({R})",
        "at({m})[1:].set({m}[:-1])",
        "at({m})[1:-1, 1:-1].add({M}[:-2, 2:])",
        "at({m})[1:-1].set({m}[1:-1] * 3 + {R})",
        "at({m})[1:-1].set({m}[1:-1, ::-1])",
        "at({m})[:2, :2].set({m}[:2, :2].T)",
        "at({m})[:, -1].set({m}[:, 1])",
        "at({m})[{C}[:2] % rows].add({m}[:2])",
        "at({m})[{m}[:2, 0] % rows].add({R})",
        "at({m})[({k} + arange(2)) % rows].set({m}[({k} - arange(2)) % rows])",
        "at({m})[{k}, {R} % columns].add({m}[{k}])",
        "at({m}.reshape(-1))[{I} % (rows * columns)].set({S}).reshape(rows, columns)",
        "at({m}.T)[{j}].set({C}).T",
        "dynamic_update_slice({m}, dynamic_slice({m}, ({p}, {q}), (2, 2)), ({p}, {q}))",
        "dynamic_update_slice({m}, dynamic_slice({M}, ({p}, 0), (2, columns)) + 1, ({p}, 0))",
        "{M} + {M}",
        "{M} * 3 + {R}",
        "{m} - roll({m}, 1, 0)",
        "{M}[::-1]",
        "{M}.T.reshape(rows, columns)",
        "{M}.reshape(-1).reshape(rows, columns)",
        "{M} + {C}[:, None]",
        "where({M} % 2 == 0, {M}, {S})",
        "broadcast_to({R}, (rows, columns))",
        "cumsum({M}, 0).astype(dtype)",
        "zeros((rows, columns), dtype)",
        "copy({M})",
    ],
    "R": [
        *["{M}[{i}]"] * 3,
        "{M}[0]",
        "{R} + {R} * 5",
        "{r} - roll({r}, 1)",
        "{R}[::-1]",
        "{R} ^ {S}",
        "{r}[{R} % columns]",
        "sum({M}, 0).astype(dtype)",
        "{C} @ {M}",
        "at({r})[{j}].set({r}[{j}] + 1)",
        "at({r})[{R} % columns].add({r})",
        "at({r})[1:].set({r}[:-1])",
        "dynamic_update_slice({r}, dynamic_slice({r}, ({q},), (2,)), ({q},))",
    ],
    "C": ["{M}[:, {j}]", "max({M}, 1)", "{C} + {S}", "{M} @ {R}", "at({C})[{i}].add({S})"],
    "S": ["{M}[{i}, {j}]", "{R}[{j}]", "sum({M}).astype(dtype)", "min({R})", "{S} * 3 + {S}"],
    "I": ["{I} + 1", "({I} * 5 + {I}) % 101", "({S} % 97).astype(np.int64)"],
}


class PlainPython:
    """What the loops and branches mean."""

    stack = staticmethod(np.stack)

    def fori_loop(self, lower, upper, body, carry, **options):
        for i in range(lower, upper):
            carry = body(i, carry)
        return carry

    def while_loop(self, test, body, carry, **options):
        while test(carry):
            carry = body(carry)
        return carry

    def scan(self, f, carry, xs, reverse, **options):
        ys = {}
        for k in range(len(xs[0]))[:: -1 if reverse else 1]:
            carry, ys[k] = f(carry, [x[k] for x in xs])
        return carry, [self.stack(y) for y in zip(*map(ys.get, sorted(ys)), strict=True)]

    def cond(self, pred, if_true, if_false):
        return if_true() if pred else if_false()

    def switch(self, index, branches):
        return branches[min(max(index, 0), len(branches) - 1)]()

    def host_call(self, f, like, *args):
        return f(*args)


class Block:
    """The source of one function. A variable's first letter is its kind."""

    #: What a statement may be, and the share of those that call the host.
    expressions, host_calls = EXPRESSIONS, 0.02
    #: The share of loops and branches at each depth, and the least and most statements in a body.
    nesting, statements = (0.4, 0.25, 0.12, 0), (0, 5)
    #: The ends of a ``fori_loop``, and the test of a ``while_loop``.
    uppers = ("1", "2", "3", "4", "5", "{I} % 5")
    test = "lambda c: (c[0] < 4) & ((c[0] < 1) | (sum(c[1][0]) % 5 != {I} % 5))"

    def __init__(self, rng, variables, numbers, depth, scans_left):
        self.rng, self.variables, self.numbers = rng, list(variables), numbers
        self.depth, self.scans_left, self.lines = depth, scans_left, []

    def pick(self, kind):
        """A variable, most often one of the latest."""
        alike = [name for name in self.variables if name[0] == kind]
        return alike[-1 - int(self.rng.expovariate(0.8)) % len(alike)]

    def __getitem__(self, key):
        if key in self.same:
            return self.same[key]
        limit = {"i": "rows", "j": "columns", "p": "(rows - 1)", "q": "(columns - 1)"}.get(key)
        if limit is None:
            return self.pick(key)
        shift = " - " + limit if key in "ij" and self.rng.random() < 0.2 else ""
        return f"({self.pick('I')} + {self.rng.randint(0, 2)}) % {limit}{shift}"

    def fresh(self, kinds):
        return [f"{kind}{next(self.numbers)}" for kind in kinds]

    def assign(self, kinds, source, pattern="[{}]"):
        names = self.fresh(kinds)
        self.lines.append(f"{pattern.format(', '.join(names))} = {source}")
        self.variables += names

    def kinds(self, most=4):
        return self.rng.choices("MMMMRRCSI", k=self.rng.randint(1, most))

    def listed(self, kinds):
        return f"[{', '.join(map(self.pick, kinds))}]"

    def fill(self, statements):
        for _ in range(statements):
            if self.rng.random() < self.nesting[self.depth]:
                self.rng.choice([self.fori, self.fori, self.until, self.scan, self.branch])()
            elif self.rng.random() < self.host_calls:
                x = self.pick(self.rng.choice("MR"))
                self.assign(x[0], f"actx.host_call(np.flip, {x}, {x})", "{}")
            else:
                kind = self.rng.choice("MMMMMMRRRCSI")
                self.same = {
                    "m": self.pick("M"),
                    "r": self.pick("R"),
                    "k": f"{self.pick('I')} % rows",
                }
                self.assign(kind, self.rng.choice(self.expressions[kind]).format_map(self), "{}")
        return self

    def function(self, parameters, given, result):
        """The name of a new function. *parameters* unpack into *given*."""
        inner = type(self)(
            self.rng, self.variables + given, self.numbers, self.depth + 1, self.scans_left
        )
        inner.lines += [f"{each} = a{k}" for k, each in enumerate(parameters)]
        inner.fill(self.rng.randint(*self.statements)).lines.append(f"return {result(inner)}")
        (name,) = self.fresh("f")
        self.lines.append(f"def {name}({', '.join(f'a{k}' for k in range(len(parameters)))}):")
        self.lines += [f"    {line}" for line in inner.lines]
        return name

    def options(self, loop):
        """The last arguments of a loop of this name."""
        return ""

    def fori(self):
        kinds = self.kinds()
        index, *carry = self.fresh(["I", *kinds])
        body = self.function([index, _listed(carry)], [index, *carry], lambda x: x.listed(kinds))
        upper = self.rng.choice(self.uppers).format(I=self.pick("I"))
        lower = self.rng.choice([0, 0, 0, 1])
        rest = self.listed(kinds) + self.options("fori_loop")
        self.assign(kinds, f"actx.fori_loop({lower}, {upper}, {body}, {rest})")

    def until(self):
        kinds = self.kinds()
        index, *carry = self.fresh(["I", *kinds])
        body = self.function(
            [f"{index}, {_listed(carry)}"],
            [index, *carry],
            lambda inner: f"{index} + 1, {inner.listed(kinds)}",
        )
        test = self.test.format(I=self.pick("I"))
        rest = f"(0, {self.listed(kinds)}){self.options('while_loop')}"
        self.assign(kinds, f"actx.while_loop({test}, {body}, {rest})[1]")

    def scan(self):
        if not self.scans_left:
            return self.fori()
        kinds, (sliced, stacked) = self.kinds(), (self.rng.choices("RRS", k=k) for k in (2, 2))
        carry, rows = self.fresh(kinds), self.fresh(sliced)
        self.scans_left -= 1
        body = self.function(
            [_listed(carry), _listed(rows)],
            carry + rows,
            lambda inner: f"{inner.listed(kinds)}, {inner.listed(stacked)}",
        )
        self.scans_left += 1
        xs, ys = ([{"R": "M", "S": "C"}[k] for k in each] for each in (sliced, stacked))
        arguments = f"{self.listed(kinds)}, {self.listed(xs)}, reverse={self.rng.random() < 0.3}"
        arguments, last = arguments + self.options("scan"), self.fresh(kinds)
        self.assign(ys, f"actx.scan({body}, {arguments})", f"{_listed(last)}, [{{}}]")
        self.variables += last
        return None

    def branch(self):
        kinds, count = self.kinds(3), self.rng.choice([2, 2, 3])
        names = [self.function([], [], lambda inner: inner.listed(kinds)) for _ in range(count)]
        if count == 2:
            self.assign(kinds, f"actx.cond({self.pick('I')} % 2 == 0, {', '.join(names)})")
        else:
            self.assign(kinds, f"actx.switch({self.pick('I')} % 5 - 1, {_listed(names)})")


def _listed(names):
    return f"[{', '.join(names)}]"


class Program:
    """A function of arrays, some of which it donates. A share of *large* has large ones."""

    def __init__(self, seed, large=0.1):
        rng = random.Random(seed)
        rows, columns = rng.choice(LARGE_SHAPES if rng.random() < large else SMALL_SHAPES)
        dtype = rng.choice([np.int64, np.int64, np.int32, np.uint32])
        self.constants = {"rows": rows, "columns": columns, "dtype": dtype}
        shapes = {"M": (rows, columns), "R": (columns,), "C": (rows,), "S": ()}
        draw = np.random.default_rng(seed).integers
        self.arguments = {
            name: np.asarray(draw(1000, size=shapes[name[0]]), dtype)
            for name in ["Ma", "Mb", "Ra", "Rb", "Ca", "Sa"]
        } | {"Ia": np.array(rng.randrange(100)), "Ib": rng.randrange(100)}
        self.donated = [x for x in self.arguments if x[0] in "MRC" and rng.random() < 0.6]
        scans = 2 if rows < 10 else 1 if rows < 100 else 0
        block = Block(rng, self.arguments, itertools.count(), 0, scans).fill(rng.randint(2, 7))
        results = [*block.variables[-2:], *map(block.pick, block.kinds(3))]
        body = textwrap.indent("\n".join([*block.lines, f"return {_listed(results)}"]), "    ")
        self.source = f"def program({', '.join(self.arguments)}):\n{body}"

    def function(self, actx, names):
        scope = {"np": np, "actx": actx, **names, **self.constants}
        exec(self.source, scope)
        return scope["program"]

    def fault(self, actx, is_compiled=True):
        """What is wrong with it on *actx*, if anything."""
        with quietly():
            want = self.function(PlainPython(), REFERENCE)(**self.arguments)
            run = self.function(actx, {name: getattr(actx.np, name) for name in NAMES})
            run = actx.compile(run, donate_argnames=self.donated) if is_compiled else run
            # The second call finds the memory that the first has left behind.
            for _ in range(1 + is_compiled):
                given = actx.from_numpy(self.arguments)
                got = actx.to_numpy(run(**given))
                pairs = {f"result {k}": pair for k, pair in enumerate(zip(got, want, strict=True))}
                for name in self.arguments.keys() - set(self.donated * is_compiled):
                    pairs[name] = actx.to_numpy(given[name]), self.arguments[name]
                for name, pair in pairs.items():
                    x, y = map(np.asarray, pair)
                    if x.dtype != y.dtype or not np.array_equal(x, y):
                        return f"{name} should be {y!r}, but is {x!r}"
        return None

    def __str__(self):
        return f"{self.constants}, donating {self.donated}\n{self.source}"


def check_seeds(actx, seeds, large=0.1, is_compiled=True):
    """A report on each of these programs that is wrong."""
    for seed in seeds:
        program = Program(seed, large)
        try:
            fault = program.fault(actx, is_compiled)
        except Exception as error:
            fault = repr(error)
        if fault:
            yield f"seed {seed}: {program}\n{fault[:600]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-cpu", help="the context")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--large", type=float, default=0.1, help="the share with large arrays")
    parser.add_argument("--uncompiled", action="store_true", help="run them outside compile")
    options = parser.parse_args()
    os.environ["ARRAYCTX_HOST_WORK"] = "0"
    actx, wrong, start = arrayctx.create_array_context(options.on), 0, time.perf_counter()
    seeds = range(options.first, options.first + options.count)
    for report in check_seeds(actx, seeds, options.large, not options.uncompiled):
        print(report, flush=True)
        wrong += 1
    seconds = time.perf_counter() - start
    print(f"{len(seeds)} programs on {options.on} in {seconds:.0f} s: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
