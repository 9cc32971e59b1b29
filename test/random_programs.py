"""Compare random programs on a context with plain NumPy.

A program is a chain of operations that share values. NumPy runs each step as it is drawn, and a
step is kept only if its result has one right answer: a sum, say, only if no order of adding would
round. So results must agree bit for bit, unless the last step is one of the inexact ones.
"""

import argparse
import functools
import math
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from oracle import REFERENCE, Case, disagreements, quietly, report

import arrayctx
from arrayctx.core.dtypes import SUPPORTED

DTYPES = [*SUPPORTED, *map(np.dtype, ["f8", "f8", "f8", "f8", "f4", "f4", "i8"])]
#: Large enough to be shared among cores, tiled, and reduced in parts.
LARGE_SHAPES = [(130_001,), (301, 530), (3, 50_000), (45_000, 3), (70, 2100), (41, 50, 67)]
MAX_SIZE = 600_000
SPECIAL_FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0]
SCALARS = ["0", "1", "2", "-3", "7", "0.5", "-0.0", "0.1", "49.0", "True", "np.float32(1.5)", "1j"]


class Unsuitable(Exception):
    """The step that was drawn has no single right answer."""


def require(condition):
    if not condition:
        raise Unsuitable


def is_finite(x):
    return bool(np.isfinite(x).all())


def units(x):
    """The finite magnitudes of *x*, in a power of two of which all are whole multiples."""
    x = np.asarray(x)
    parts = np.abs([x.real, x.imag], dtype=float)
    parts[~np.isfinite(parts)] = 0
    scale = next((k for k in (1, 2, 16, 256) if not np.any(parts * k % 1)), None)
    require(scale)
    return parts * scale


def require_exact(bound, dtype):
    """Integers up to *bound* must fit the mantissa of *dtype*."""
    require(bound < 2 ** np.finfo(dtype).nmant)


class Builder:
    """Each ``step_`` method returns the source of one more operation on the variable *x*."""

    def __init__(self, rng, large):
        self.rng, self.inputs, self.values, self.lines = rng, {}, {}, []
        self.data = np.random.default_rng(rng.getrandbits(32))
        self.dtype = rng.choice(DTYPES)
        lengths = rng.choice([[0, 1, 2, 3], [1, 2, 3, 4, 5], [2, 3, 4, 6], [2, 9, 16, 33, 40]])
        ndim = rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4 if max(lengths) < 9 else 2])
        shape = rng.choice(LARGE_SHAPES) if large else [rng.choice(lengths) for _ in range(ndim)]
        self.last = self.input(shape)

    def program(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_arithmetic] * 5 + [self.step_roll, self.step_slice, self.step_sum]
        length = self.rng.randint(2, 7)
        for _ in range(50):
            if len(self.lines) < length:
                self.attempt(self.rng.choice(steps))
        if self.chance(0.15) and self.attempt(self.inexact):
            return Case("; ".join([*self.lines, self.last]), self.inputs, atol=1e-30)
        results = f"{self.last}, {self.rng.choice(list(self.values))}"
        return Case("; ".join([*self.lines, results]), self.inputs, exact=True, signed_zeros=True)

    def attempt(self, step):
        before = dict(self.inputs), dict(self.values)
        x = self.last if self.chance(0.85) else self.rng.choice(list(self.values))
        try:
            with quietly():
                source = step(x, self.values[x])
                value = self.evaluate(source)
                require(value.dtype in SUPPORTED and value.size <= MAX_SIZE and value.ndim <= 5)
                require(value.size or not self.values[x].size or self.chance(0.1))
                # Subnormal numbers and complex infinities have tests of their own.
                if value.dtype.kind in "fc":
                    require(not np.any((value != 0) & (abs(value) < 1e-18)))
                    require(value.dtype.kind == "f" or is_finite(abs(value) ** 2))
        except (Unsuitable, ArithmeticError, IndexError, TypeError, ValueError):
            self.inputs, self.values = before
            return False
        self.last = f"x{len(self.lines)}"
        self.values[self.last] = value
        self.lines.append(f"{self.last} = {source}")
        return True

    def evaluate(self, source):
        return np.asarray(Case(source, {}).evaluate(REFERENCE, self.values | self.inputs))

    # Operands

    def chance(self, probability):
        return self.rng.random() < probability

    def axis(self, a, extra=0):
        require(a.ndim + extra)
        return self.rng.randrange(-a.ndim - extra, a.ndim + extra)

    def axes(self, a):
        several = tuple(self.rng.sample(range(a.ndim), self.rng.randint(0, a.ndim)))
        return self.rng.choice([None, several, self.axis(a), self.axis(a)]) if a.ndim else None

    def declare(self, array):
        name = f"a{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def input(self, shape, dtype=None):
        require(math.prod(shape) <= MAX_SIZE)
        dtype = np.dtype(dtype or (self.dtype if self.chance(0.7) else self.rng.choice(DTYPES)))
        real, imag = self.data.integers(-6, 7, (2, *shape))
        values = {"b": real > 0, "f": real / 2, "c": real / 2 + 1j * imag}.get(dtype.kind, real)
        array = np.array(abs(values) if dtype.kind == "u" else values).astype(dtype)
        if dtype.kind == "f" and self.chance(0.25):
            array *= self.data.uniform(0.5, 2, shape)
        if dtype.kind in "iuf" and array.size and self.chance(0.3):
            info = np.iinfo(dtype) if dtype.kind != "f" else None
            for _ in range(3):
                special = self.rng.choice([info.min, info.max] if info else SPECIAL_FLOATS)
                array.flat[self.rng.randrange(array.size)] = special
        name = self.declare(array)
        self.values[name] = array
        return name

    def shaped(self, shape):
        """An old or a new variable of *shape*."""
        fitting = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.rng.choice(fitting) if fitting and self.chance(0.6) else self.input(shape)

    def partner(self, shape):
        """A number, or a variable that broadcasts to *shape*."""
        if self.chance(0.25):
            return self.rng.choice(SCALARS)
        if self.chance(0.4):
            shape = [1 if self.chance(0.4) else n for n in shape[self.rng.randint(0, 1) :]]
        return self.shaped(shape)

    def indices(self, length, shape):
        require(length)
        dtype = self.rng.choice(["i8", "i4"] + ["i1"] * (length < 128))
        return self.declare(self.data.integers(-length, length, shape, dtype))

    def subscript(self, a):
        entries = []
        for n in a.shape:
            ends = [self.rng.choice([None, None, 1, -1, self.rng.randint(-n, n)]) for _ in "ab"]
            step = self.rng.choice(["", "", "", 2, 3, -1, -2])
            part = f"{ends[0]}:{ends[1]}:{step}".replace("None", "")
            entries.append(self.rng.choice([":", part, part, str(self.rng.randint(-n, n))]))
        return entries

    def unsigned_zeros(self, source):
        """Which zero a sum or a maximum gives is left open. Adding 0 makes each +0."""
        value = self.evaluate(source)
        zeros = np.any(value.real == 0) or (value.dtype.kind == "c" and np.any(value.imag == 0))
        return f"({source}) + 0" if value.dtype.kind in "fc" and zeros else source

    def product(self, source, x, y, terms=1):
        """*source*, which sums products of *x* and *y*, unless the order or an FMA would show."""
        dtype = self.evaluate(source).dtype
        if dtype.kind in "fc":
            a, b = self.evaluate(x), self.evaluate(y)
            require(is_finite(a) and is_finite(b))
            require_exact(2 * terms * units(a).max(initial=1) * units(b).max(initial=1), dtype)
        return self.unsigned_zeros(source)

    # Pointwise steps

    def step_arithmetic(self, x, a):
        x, y = self.rng.sample([x, self.partner(a.shape)], 2)
        name = self.rng.choice(["add", "add", "subtract", "multiply", "multiply", "divide"])
        source = f"{name}({x}, {y})"
        if self.evaluate(source).dtype.kind != "c" or name in ("add", "subtract"):
            return source
        require(name == "multiply")
        return self.product(source, x, y)

    def step_binary(self, x, a):
        name = self.rng.choice(
            [
                "floor_divide",
                "remainder",
                "fmod",
                "less",
                "less_equal",
                "equal",
                "not_equal",
                "greater",
                "logical_and",
                "logical_xor",
                "bitwise_and",
                "bitwise_or",
                "bitwise_xor",
                "left_shift",
                "right_shift",
                "maximum",
                "minimum",
                "fmax",
                "fmin",
                "copysign",
            ]
        )
        x, y = self.rng.sample([x, self.partner(a.shape)], 2)
        require(name != "copysign" or not np.isnan(self.evaluate(y)).any())
        source = f"{name}({x}, {y})"
        return self.unsigned_zeros(source) if "max" in name or "min" in name else source

    def step_unary(self, x, a):
        names = "negative conj real imag isnan isfinite logical_not invert rint floor ceil trunc"
        names += "" if a.dtype.kind == "c" else " abs sign square sqrt"
        return f"{self.rng.choice(names.split())}({x})"

    def step_cast(self, x, a):
        dtype = self.rng.choice(DTYPES)
        if a.dtype.kind in "fc" and dtype.kind in "iu":
            require(np.all((a.real >= np.iinfo(dtype).min) & (a.real < np.iinfo(dtype).max // 2)))
        return f"astype({x}, {dtype.name!r})"

    def step_where(self, x, a):
        test = f"greater({self.shaped(a.shape)}, {self.partner(a.shape)})"
        return "where({}, {}, {})".format(test, *self.rng.sample([x, self.partner(a.shape)], 2))

    def step_outer(self, x, a):
        return f"subtract({x}[..., None], {self.shaped([self.rng.choice([1, 2, 3, 20])])})"

    def step_counter(self, x, a):
        require(a.ndim)
        sources = [f"add({x}, arange({a.shape[-1]}))", f"ones_like({x})"]
        return self.rng.choice(sources + [f"tril({x}, 1)", f"triu({x})"] * (a.ndim > 1))

    # Steps that move entries

    def step_slice(self, x, a):
        entries = self.subscript(a)
        if self.chance(0.2):
            entries.insert(self.rng.randint(0, a.ndim), "None")
        return f"{x}[{', '.join(entries) or '...'}]"

    def step_transpose(self, x, a):
        return f"transpose({x}, {self.rng.sample(range(a.ndim), a.ndim)})"

    def step_reshape(self, x, a):
        shape, rest = [], a.size
        for _ in range(self.rng.randint(0, 3)):
            shape.append(self.rng.choice([k for k in range(1, 70) if rest % k == 0]))
            rest //= shape[-1]
        shape.insert(self.rng.randint(0, len(shape)), rest)
        return f"reshape({x}, {shape}, order={self.rng.choice('CCF')!r})"

    def step_roll(self, x, a):
        axis = self.axis(a) if self.chance(0.85) else None
        return f"roll({x}, {self.rng.choice([1, -1, 2, self.rng.randint(-99, 99)])}, {axis})"

    def step_stencil(self, x, a):
        axis = self.axis(a)
        return self.rng.choice(
            [
                f"subtract(roll({x}, 1, {axis}), roll({x}, -1, {self.axis(a)}))",
                f"diff({x}, {self.rng.randint(1, 2)}, {axis})",
            ]
        )

    def step_rearrange(self, x, a):
        axis = self.axis(a)
        return self.rng.choice(
            [
                f"flip({x}, {self.axes(a)})",
                f"diagonal({x}, {self.rng.randint(-1, 1)}, {axis}, {self.axis(a)})",
                f"repeat({x}, {self.rng.randint(2, 3)}, {axis})",
                f"tile({x}, {self.rng.choice([2, (2, 1), (1, 3)])})",
                f"broadcast_to({x}, {(self.rng.randint(1, 3), *a.shape)})",
            ]
        )

    def step_concatenate(self, x, a):
        axis, parts = self.axis(a), [x]
        for _ in range(self.rng.choice([1, 1, 2, 4])):
            shape = list(a.shape)
            shape[axis] = self.rng.choice([0, 1, 2, shape[axis], shape[axis] // 2])
            parts.insert(self.rng.randint(0, len(parts)), self.shaped(shape))
        return f"concatenate([{', '.join(parts)}], {axis})"

    def step_stack(self, x, a):
        parts = [x, *(self.shaped(a.shape) for _ in range(self.rng.randint(1, 3)))]
        return f"stack([{', '.join(parts)}], {self.axis(a, 1)})"

    def step_pad(self, x, a):
        require(a.ndim)
        widths = [(self.rng.choice([0, 1, 3]), self.rng.choice([0, 1, 2])) for _ in a.shape]
        mode = self.rng.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        return f"pad({x}, {widths}, {mode!r})"

    def step_gather(self, x, a):
        entries, shape = self.subscript(a), self.rng.choice([(1,), (5,), (2, 3), a.shape[:1]])
        for axis in {self.axis(a) % a.ndim for _ in range(self.rng.randint(1, 2))}:
            entries[axis] = self.indices(a.shape[axis], shape)
        sliced = [n for n, entry in zip(a.shape, entries, strict=True) if ":" in entry]
        require(math.prod([*sliced, *shape]) <= MAX_SIZE)
        return f"{x}[{', '.join(entries)}]"

    def step_update(self, x, a):
        entries = self.subscript(a)
        if a.ndim and self.chance(0.4):
            axis = self.axis(a)
            entries[axis] = self.indices(a.shape[axis], self.rng.choice([4, a.shape[axis]]))
        index = ", ".join(entries) or "..."
        selected = self.evaluate(f"{x}[{index}]")
        y = self.input(selected.shape[self.rng.randint(0, 1) :], a.dtype)
        if self.chance(0.2):
            index, y = f"greater({self.shaped(a.shape)}, 1)", self.input((), a.dtype)
        method = self.rng.choice(["set", "set", "add", "min", "max"])
        if method == "add" and a.dtype.kind in "fc":
            terms = np.append(a, np.broadcast_to(self.values[y], selected.shape))
            require_exact(units(terms).sum(), a.dtype)
        source = f"at({x})[{index}].{method}({y})"
        return source if method == "set" else self.unsigned_zeros(source)

    # Folds

    def step_sum(self, x, a):
        options = f"{self.axes(a)}, keepdims={self.chance(0.5)}"
        name = self.rng.choice(["sum", "sum", "sum", "mean", "cumsum"])
        source = f"{name}({x}, {self.axis(a) if name == 'cumsum' else options})"
        dtype = self.evaluate(source).dtype
        require(name != "mean" or dtype.kind == "f")
        if dtype.kind in "fc":
            require_exact(units(a).sum(), dtype)
        return self.unsigned_zeros(source)

    def step_reduce(self, x, a):
        names = ["max", "min", "any", "all", "count_nonzero", "argmax", "argmin"]
        name = self.rng.choice(names + ["prod"] * (a.dtype.kind in "biu"))
        axes = self.axis(a) if name.startswith("arg") else self.axes(a)
        return self.unsigned_zeros(f"{name}({x}, {axes}, keepdims={self.chance(0.5)})")

    def step_normalise(self, x, a):
        return self.unsigned_zeros(f"subtract({x}, max({x}, {self.axes(a)}, keepdims=True))")

    def step_einsum(self, x, a):
        own = "abcde"[: a.ndim]
        lengths = dict(zip(own, a.shape, strict=True), z=self.rng.choice([1, 2, 3, 5, 40]))
        require(a.size * lengths["z"] <= 10 * MAX_SIZE)
        other, output = (
            "".join(self.rng.sample(labels, self.rng.randint(0, min(len(labels), 3))))
            for labels in (list(lengths), list(own))
        )
        output += "z" * ("z" in other and self.chance(0.8))
        y = self.shaped([lengths[label] for label in other])
        terms = math.prod(n for label, n in lengths.items() if label not in output)
        return self.product(f"einsum('{own},{other}->{output}', {x}, {y})", x, y, terms)

    def inexact(self, x, a):
        """A last step, in which rounding may differ."""
        require(a.dtype.kind != "c" and not np.any(np.isfinite(a) & (abs(a.astype(float)) > 60)))
        if a.size > 2000 or self.chance(0.6):
            name = self.rng.choice(["sin", "cos", "exp", "tanh", "log", "log1p", "arctan", "cbrt"])
            return f"{name}({x})"
        return self.rng.choice([f"linalg.norm({x})", f"sum(abs({x}), {self.axes(a)})"])


def random_program(rng, large=0.06):
    """A case drawn with *rng*. A share of *large* starts from an array of 130,000 entries or so."""
    return Builder(rng, rng.random() < large).program()


def check_seeds(actx, seeds, large=0.06):
    """A report on those of the programs that are wrong, when all are compiled as one."""
    cases = [random_program(random.Random(seed), large) for seed in seeds]
    numbers = dict(zip(map(id, cases), seeds, strict=True))
    found = disagreements(actx, cases)
    return [(f"seed {numbers[id(case)]}: {case}", fault) for case, fault in found]


@functools.cache
def _context(name):
    return arrayctx.create_array_context(name)


def _check_batch(options, seeds):
    try:
        return check_seeds(_context(options.on), seeds, options.large)
    except Exception as error:
        return [(f"seeds {seeds[0]} to {seeds[-1]}", repr(error)[:2000])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-cpu", help="the context")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--batch", type=int, default=50, help="programs to compile as one")
    parser.add_argument("--large", type=float, default=0.06, help="the share with large arrays")
    parser.add_argument("--jobs", type=int, help="processes, by default one for each core")
    options = parser.parse_args()
    os.environ["ARRAYCTX_HOST_WORK"] = "0"
    seeds = range(options.first, options.first + options.count)
    batches = [seeds[at : at + options.batch] for at in range(0, len(seeds), options.batch)]
    wrong, start = 0, time.perf_counter()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for found in filter(None, pool.map(functools.partial(_check_batch, options), batches)):
            print(report(found), flush=True)
            wrong += len(found)
    seconds = time.perf_counter() - start
    print(f"{len(seeds)} programs on {options.on} in {seconds:.0f} s: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
