"""Compare random programs of views and writes on a mutable context with plain NumPy.

NumPy runs each line as it is drawn. A line that it refuses stays in the program, and must give the
same kind of error. All entries are small multiples of a power of two, so nothing rounds.

What runs outside ``compile`` is small, and so is evaluated on the host. With ARRAYCTX_HOST_WORK=0
that is compiled too, which takes several times as long.
"""

import argparse
import math
import random
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np

import arrayctx

DTYPES = ["f8", "f8", "f8", "f4", "i8", "i4", "c16", "?"]
SHAPES = [(6,), (4,), (3, 4), (4, 4), (2, 3), (4, 3), (2, 3, 4), (2, 2, 2), (1, 4), ()]
ERRORS = (IndexError, ValueError, TypeError)
#: Where a program runs: as it is, compiled, or in a body that is itself compiled or not.
MODES = ["plain", "compiled", "compiled", "loop", "branch", "plain loop"]


class Unsuitable(Exception):
    """The line that was drawn has no single right answer."""


def require(condition):
    if not condition:
        raise Unsuitable


def run_lines(lines, names, xp):
    """Run *lines* on the variables *names*. Return the kind of error that each gave, or None."""
    errors = []
    names.update(xp=xp, np=np)
    for line in lines:
        try:
            exec(line, names)
        except ERRORS as error:
            errors.append(next(kind.__name__ for kind in ERRORS if isinstance(error, kind)))
        else:
            errors.append(None)
    return errors


class Program(NamedTuple):
    seed: int
    mode: str
    #: The arrays that the caller owns.
    data: list
    #: For each call, an expression for each argument.
    calls: list
    lines: list
    results: list

    def __str__(self):
        data = [f"d{k}: {x.dtype}{list(x.shape)}" for k, x in enumerate(self.data)]
        return "\n    ".join([f"seed {self.seed}, {self.mode}: {data} {self.calls}", *self.lines])

    def arguments(self, data, call, xp):
        names = {f"d{k}": x for k, x in enumerate(data)} | {"xp": xp}
        return [eval(each, names) for each in self.calls[call]]

    def run(self, actx, args, errors):
        """The results. *actx* is None for NumPy. The errors of the last trace go to *errors*."""
        xp = np if actx is None else actx.np
        names = {f"a{k}": x for k, x in enumerate(args[1:])}

        def body(i, carry=0):
            errors[:] = run_lines(self.lines, names | {"i": i}, xp)
            return carry

        if self.mode in ("plain", "compiled"):
            names["i"] = args[0][0]
            errors[:] = run_lines(self.lines, names, xp)
            return [names[name] for name in self.results if name in names]
        if self.mode == "branch" and actx is None:
            body(args[0][0])
        elif self.mode == "branch":
            actx.cond(args[0][0] >= 0, lambda: body(args[0][0]), lambda: 0)
            actx.cond(args[0][0] < 0, lambda: body(args[0][0]), lambda: 0)
        elif actx is None:
            body(0), body(1)
        else:
            actx.fori_loop(0, 2, body, 0)
        return []


class Builder:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.lines, self.names = [], {"i": np.int64(1)}
        self.has_misfit = False

    def chance(self, probability):
        return self.rng.random() < probability

    def entries(self, shape, dtype):
        def draw():
            return np.reshape([self.rng.randint(-4, 4) for _ in range(math.prod(shape))], shape)

        return np.array(draw() + 1j * draw() if dtype == "c16" else draw(), dtype)

    def program(self):
        rng, mode = self.rng, self.rng.choice(MODES)
        kinds = [(rng.choice(SHAPES), rng.choice(DTYPES)) for _ in range(rng.randint(1, 2))]
        data = [self.entries(*kind) for kind in [*kinds, kinds[0]]]
        # The last array is a twin of the first, so that one program meets other aliasing.
        last = len(data) - 1
        forms = [self.argument(k, data[k]) for k in range(last)] + [self.argument("{}", data[0])]
        owners = rng.choice([(last, last), (last, last), (last, 0), (0, last)])
        calls = [[each.format(owner) for each in forms] for owner in owners]
        draft = Program(self.seed, mode, data, calls, self.lines, [])
        arguments = draft.arguments([x.copy() for x in data], 0, np)
        self.names |= {f"a{k}": x for k, x in enumerate(arguments)}
        steps = [self.view] * 3 + [self.copy] + [self.assign, self.augment] * 2 + [self.call] * 2
        for _ in range(rng.randint(3, 9)):
            self.attempt(rng.choice(steps))
        local = [name for name in self.names if name[0] == "v"]
        return draft._replace(results=rng.sample(local, min(len(local), 3)))

    def argument(self, owner, array):
        views = (
            ["[::-1]", ".T", "[1:]", "[..., ::2]", "[0]"] if array.ndim and len(array) > 1 else []
        )
        return f"d{owner}" + (self.rng.choice(views) if views and self.chance(0.3) else "")

    def attempt(self, step):
        for _ in range(20):
            self.has_misfit = False
            try:
                name = self.pick()
                line = step(name, self.names[name])
            except Unsuitable:
                continue
            (error,) = run_lines([line], self.names, np)
            # Which of two faults in one line is named first is left open.
            is_ambiguous = (self.has_misfit and error == "TypeError") or (
                self.names[name].dtype == bool and not self.names[name].flags.writeable
            )
            if error is None or (self.chance(0.15) and not is_ambiguous):
                self.lines.append(line)
                return

    def arrays(self):
        return [k for k, x in self.names.items() if k[0] in "av" and isinstance(x, np.ndarray)]

    def pick(self):
        names = self.arrays()
        require(names)
        return self.rng.choice(names + names[-2:])

    def fresh(self, source):
        return f"v{len(self.lines)} = {source}"

    def basic_index(self, shape):
        entries = []
        for n in shape[: self.rng.randint(0, len(shape))]:
            start, stop = sorted(self.rng.sample(range(n + 1), 2)) if n else (0, 0)
            options = [":", "::-1", f"{start}:{stop}", f"{start}:{stop}", "::2", f"{stop - 1}::-2"]
            options += [str(self.rng.randrange(-n, n)), "i" if n > 1 else "0"] if n else []
            entries += ["None"] * self.chance(0.05) + [self.rng.choice(options)]
        return ", ".join([*entries, "..."] if not entries or self.chance(0.3) else entries)

    def positions(self, n, count):
        listed = [self.rng.randrange(-n, n) for _ in range(count)]
        return self.rng.choice([f"{listed}", f"xp.asarray({listed})"])

    def index(self, x, a):
        if not a.size or not a.ndim or self.chance(0.6):
            return self.basic_index(a.shape)
        count = self.rng.randint(1, 4)
        first, last = self.positions(a.shape[0], count), self.positions(a.shape[-1], count)
        mask = [self.chance(0.5) for _ in range(len(a))]
        both = [f"{first}, ..., {last}", f"::-1, ..., {last}"] if a.ndim > 1 else []
        return self.rng.choice([first, f"..., {last}", f"np.array({mask})", *both])

    def shape_for(self, size):
        first = self.rng.choice([n for n in range(1, size + 1) if size % n == 0] or [0])
        return self.rng.choice([(size,), (first, -1), (first, 1, -1)])

    def view(self, x, a):
        axis, order = self.rng.randrange(max(a.ndim, 1)), self.rng.choice("CCF")
        require(a.size)
        options = [
            *[f"{x}[{self.basic_index(a.shape)}]" for _ in range(7)],
            *[f"{x}.reshape({self.shape_for(a.size)}, order='{order}')" for _ in range(3)],
            f"{x}.T", f"{x}.T", f"{x}.ravel('{order}')", f"xp.ravel({x})", f"{x}.real", f"{x}.imag",
            f"xp.broadcast_to({x}, {(2, *a.shape)})", f"xp.diagonal({x})", f"xp.squeeze({x})",
            f"xp.expand_dims({x}, {axis})", f"xp.moveaxis({x}, 0, -1)", f"xp.flip({x})",
            f"xp.array_split({x}, 2, {axis})[0]", f"xp.swapaxes({x}, 0, {axis})",
            f"xp.asarray({x}, order='{order}')", f"xp.ascontiguousarray({x})",
            f"xp.asfortranarray({x})", f"xp.atleast_2d({x}, {x}.T)[1]", f"xp.rot90({x})",
            f"xp.einsum('ii->i', {x})", f"{x}.astype('f8', copy=False)",
        ]  # fmt: skip
        return self.fresh(self.rng.choice(options))

    def copy(self, x, a):
        require(a.dtype != bool)
        order, dtype = self.rng.choice("CFAK"), self.rng.choice(["f8", "c16", "f4"])
        options = [
            f"{x}.copy('{order}')", f"xp.copy({x})", f"xp.array({x})", f"{x}.flatten()", f"-{x}",
            f"{x}.astype('{dtype}', '{order}')", f"xp.zeros_like({x})", f"{x} + {self.value(a)}",
            f"xp.zeros({a.shape}, order='F')", f"xp.where({x} == 1, 0, {x})",
            f"{x}[{self.index(x, a)}].copy()",
        ]  # fmt: skip
        return self.fresh(self.rng.choice(options))

    def value(self, target):
        """Mostly something that broadcasts to *target*, and often overlaps it."""
        options = []
        for name in self.arrays():
            a = self.names[name]
            for form in ("", ".T", "[::-1]", "[1:]", "[:-1]", "[0]") if a.ndim and a.size else [""]:
                shape = eval(f"a{form}", {"a": a}).shape
                fits = shape == np.shape(target)[np.ndim(target) - len(shape) :]
                if fits or self.chance(0.02):
                    self.has_misfit |= not fits
                    options += [name + form] * (1 + 2 * bool(shape))
        if not options or self.chance(0.25):
            return self.rng.choice(["2", "-1", "3", "0.5", "True", "np.float32(1.5)"])
        return self.rng.choice(options)

    def selected(self, x, index):
        try:
            return eval(f"{x}[{index}]", self.names | {"xp": np, "np": np})
        except ERRORS:
            raise Unsuitable from None

    def assign(self, x, a):
        if self.chance(0.1):
            return f"{x}[{x}.real > 0] = {self.rng.choice(['0', '2', '-1.5'])}"
        index = self.index(x, a)
        value = self.value(target := self.selected(x, index))
        # NumPy's own result depends on its loops if a fancy index or a vector's strides overlap.
        is_simple = "[" not in index and np.ndim(target) > 1
        if value[0] in "av" and not is_simple and np.may_share_memory(a, self.selected(value, ...)):
            value += ".copy()"
        # NumPy has rules of its own for one entry, and for a mask.
        require(value[0] not in "av" or np.ndim(self.selected(value, ...)) <= np.ndim(target))
        require(np.ndim(target) or a.dtype.kind == "c" or self.kind(value) != "c")
        return f"{x}[{index}] = {value}"

    def kind(self, value):
        return np.asarray(eval(value, self.names | {"np": np})).dtype.kind

    def augment(self, x, a):
        index = self.index(x, a)
        target, left = (a, x) if self.chance(0.4) else (self.selected(x, index), f"{x}[{index}]")
        value = self.value(target)
        require(np.ndim(target) or (self.kind(value) != "c" and value[0] not in "av"))
        return self.rng.choice([f"{left} += {value}", f"{left} -= {value}", f"{left} *= -1"])

    def call(self, x, a):
        require(a.size)
        xp, y, z = self.rng.choice(["xp", "np"]), self.value(a), self.value(a)
        name = self.rng.choice(["add", "subtract", "add", "maximum"])
        require(name != "maximum" or "c" not in (a.dtype.kind, self.kind(y), self.kind(z)))
        mask, at = f"{x}.real > 0", self.positions(a.size, 3)
        apart = f"{y}.copy()" if y[0] in "av" else y
        options = [
            f"{xp}.{name}({y}, {z}, out={x})", f"{xp}.{name}({x}, {z}, {x})",
            f"{xp}.{name}({y}, {x}, out=({x},), where={mask})", f"{xp}.negative({y}, {x})",
            f"{xp}.add({y}, 1, out={x}, casting='unsafe')", f"{x}.fill(3)",
            f"{xp}.copyto({x}, {apart})", f"{xp}.copyto({x}, {apart}, 'unsafe', {mask})",
            f"{xp}.fill_diagonal({x}, [1, 2])", f"{xp}.putmask({x}, {mask}, [1, 0, 2])",
            f"{x}.put({at}, [1, 0])", f"{x}.flat[::2] = [1, 0]", f"{x}.real = {apart}",
            f"{x}.imag = 2", f"{xp}.add({x}, {y}, out={x}[::-1])",
        ]  # fmt: skip
        # NumPy's ufunc.at does not ask whether an array is read-only.
        if a.ndim and a.flags.writeable and a.dtype != bool:
            rows = [self.rng.randrange(len(a)) for _ in range(3)]
            options += [f"{xp}.{name}.at({x}, {rows}, 2)", f"{xp}.negative.at({x}, {rows})"]
            options += [f"{xp}.sum(xp.stack([{x}, {x}]), 0, out={x})"]
            options += [f"{x}.sort(0)"] * (a.dtype.kind != "c")
        return self.rng.choice(options)


def observed(programs, actx):
    """For each program, all that can be seen of it. *actx* is None for NumPy."""
    xp, put = (np, np.array) if actx is None else (actx.np, actx.from_numpy)
    data = [list(map(put, each.data)) for each in programs]
    seen = [{"errors": []} for _ in programs]

    def run(places, arguments):
        pairs = zip(places, arguments, strict=True)
        return [programs[k].run(actx, args, seen[k]["errors"]) for k, args in pairs]

    compiled = run if actx is None else actx.compile(run, static_argnames="places")
    # One overlap would keep a whole batch from being compiled.
    groups = {}
    for k, each in enumerate(programs):
        owners = tuple(call[-1][:2] == "d0" for call in each.calls)
        groups.setdefault(None if each.mode.startswith("plain") else owners, []).append(k)
    for call in range(2):
        for key, places in groups.items():
            arguments = [
                [put(np.array([1 - call])), *programs[k].arguments(data[k], call, xp)]
                for k in places
            ]
            returned = (run if key is None else compiled)(tuple(places), arguments)
            for k, results in zip(places, returned, strict=True):
                for position, result in enumerate(results):
                    # It shows what the results share with the arguments and each other.
                    errors = run_lines(["r[...] = r == 0"], {"r": result}, xp)
                    seen[k][f"a write to result {position} of call {call}"] = str(errors)
                    seen[k][f"result {position} of call {call}"] = result
    for each, arrays in zip(seen, data, strict=True):
        each |= {f"d{k}": x for k, x in enumerate(arrays)}
        each["errors"] = str(each["errors"])
    return seen if actx is None else _to_numpy(actx, seen)


def _to_numpy(actx, seen):
    arrays = actx.to_numpy([{k: x for k, x in s.items() if type(x) is not str} for s in seen])
    return [old | new for old, new in zip(seen, arrays, strict=True)]


def difference(got, want):
    for name, wanted in want.items():
        a, b = np.asarray(got.get(name, "nothing")), np.asarray(wanted)
        if a.dtype != b.dtype or not np.array_equal(a, b):
            return f"{name} is {a!r}, not {b!r}"
    return None


def check_programs(actx, programs):
    """A report on each of the programs that is wrong. They are compiled in a few batches."""
    try:
        got = observed(programs, actx)
    except Exception as error:
        if len(programs) == 1:
            return [f"{programs[0]}\n  {error!r}"]
        half = len(programs) // 2
        found = check_programs(actx, programs[:half]) + check_programs(actx, programs[half:])
        return found or [f"seeds {programs[0].seed} to {programs[-1].seed} together: {error!r}"]
    found = map(difference, got, observed(programs, None))
    return [f"{each}\n  {fault}" for each, fault in zip(programs, found, strict=True) if fault]


def check_seeds(actx, seeds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        return check_programs(actx, [Builder(seed).program() for seed in seeds])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-cpu", help="the context")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--batch", type=int, default=50, help="programs to check together")
    options = parser.parse_args()
    actx = arrayctx.create_array_context(options.on, mutable=True)
    seeds = range(options.first, options.first + options.count)
    wrong, start = 0, time.perf_counter()
    for at in range(0, len(seeds), options.batch):
        for report in check_seeds(actx, seeds[at : at + options.batch]):
            print(report, flush=True)
            wrong += 1
    seconds = time.perf_counter() - start
    print(f"{len(seeds)} programs on {options.on} in {seconds:.0f} s: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
