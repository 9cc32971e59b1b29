"""Compare random chains of stencils, sums and products with NumPy, under a tiny cache.

That puts them in tiles at sizes that are quick to check.
"""

import argparse
import contextlib
import random
import sys
from unittest import mock

import numpy as np
from schedules import watched

import arrayctx
from arrayctx.schedule import ordering, tile_groups
from arrayctx.tags import CommonSubexpressionTag
from arrayctx.targets.native import machine

SHAPES = [
    (4001,),
    (4096,),
    (211, 100),
    (192, 130),
    (1500, 3),
    (5, 2003),
    (160, 11, 9),
    (4, 150, 97),
]
SHAPES += [(900, 3, 3), (3, 700, 5), (130, 40, 2), (1201, 9)]


@contextlib.contextmanager
def tiny_cache(size=8192):
    """Yields a list of the tiles that are made meanwhile."""
    made = []

    def tile(*args, tile=ordering.tile):
        steps = tile(*args)
        made.extend(each for each in steps if isinstance(each, tile_groups.TileGroup))
        return steps

    with (
        mock.patch.object(machine, "cache_bytes", return_value=size),
        mock.patch.object(machine, "host_cores", return_value=3),
        mock.patch.object(tile_groups, "BLOCK_RUN", 32),
        mock.patch.object(ordering, "tile", tile),
    ):
        yield made


class Builder:
    """Each ``step_`` method gives the source of an array of the same shape as *x*."""

    def __init__(self, rng):
        self.rng, self.shape = rng, rng.choice(SHAPES)
        self.names, self.lines = ["a", "b"], []
        self.wraps = rng.random() < 0.5

    def source(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_stencil] * 3
        for _ in range(self.rng.choice([1, 2, 2, 3, 4, 6])):
            x = self.names[-1] if self.rng.random() < 0.8 else self.other()
            value = self.rng.choice(steps)(x, self.rng.randrange(len(self.shape)))
            self.names.append(name := f"t{len(self.names)}")
            self.lines.append(f"{name} = {'stored' * (self.rng.random() < 0.7)}({value})")
        return "\n    ".join(
            ["def step(a, b):", *self.lines, f"return {self.names[-1]}, {self.other()}"]
        )

    def other(self):
        return self.rng.choice(self.names)

    def cut(self, axis, start, stop):
        return f"[{':, ' * axis}{start}:{stop or ''}]"

    def step_stencil(self, x, axis):
        near, far = self.rng.randint(-2, 2), self.rng.randint(-3, 3)
        if self.wraps ^ (self.rng.random() < 0.15) or self.shape[axis] < 4:
            return f"xp.roll({x}, {near}, {axis}) - xp.roll({x}, {far}, {axis}) + {self.other()}"
        before, after = abs(near) % 2, 1 + abs(far) % 2
        width = before + after
        inner = f"{x}{self.cut(axis, width, 0)} - 2 * {x}{self.cut(axis, 0, -width)}"
        inner = f"{self.rng.choice(['stored', ''])}({inner})"
        if self.rng.random() < 0.5:
            return f"xp.at({self.other()}){self.cut(axis, before, -after)}.set({inner})"
        widths = [(before, after) if k == axis else (0, 0) for k in range(len(self.shape))]
        return f"xp.pad({inner}, {widths}, mode='{self.rng.choice(['constant', 'edge', 'wrap'])}')"

    def step_pointwise(self, x, axis):
        return f"xp.where({x} > 0, {x} + {self.other()}, {self.other()} - 1)"

    def step_fold(self, x, axis):
        return f"{self.other()} - xp.{self.rng.choice(['sum', 'max'])}({x}, {axis}, keepdims=True)"

    def step_running_sum(self, x, axis):
        return f"xp.cumsum({x}, {axis})"

    def step_product(self, x, axis):
        if (n := self.shape[axis]) > 11:
            return f"xp.flip({x}, {axis}) + {x}"
        labels = "ijk"[: len(self.shape)]
        matrix = f"xp.reshape(xp.arange({n * n}) % 3 - 1, ({n}, {n})).astype(a.dtype)"
        spec = f"z{labels[axis]},{labels}->{labels.replace(labels[axis], 'z')}"
        return f"actx.einsum('{spec}', {matrix}, {x})"

    def step_gather(self, x, axis):
        places = f"{self.other()}.astype(np.int64) % {self.shape[axis]}"
        return f"xp.take_along_axis({x}, stored({places}), {axis})"

    def step_patch(self, x, axis):
        return f"xp.at({x}){self.cut(axis, 0, 1)}.add({self.other()}{self.cut(axis, -1, 0)})"

    def step_strided(self, x, axis):
        step = self.rng.choice([2, 2, 3])
        if (count := (self.shape[axis] - 2) // step) < 1:
            return f"{x} * 2"
        at, one, two = (
            f"[{':, ' * axis}{start}:{start + step * (count - 1) + 1}:{step}]"
            for start in self.rng.choices(range(step + 2), k=3)
        )
        return f"xp.at({x}){at}.set({x}{one} - {self.other()}{two})"

    def step_transposed(self, x, axis):
        return f"stored(xp.swapaxes({x}, 0, {axis}) + 1).swapaxes(0, {axis}) + {x}"

    def step_stacked(self, x, axis):
        both = f"stored(xp.stack([{x} + 1, {self.other()}], {self.rng.choice([0, -1])}))"
        return f"xp.sum({both}, {both[-4:-2].strip()})"


def run(actx, source, arrays, trips, form):
    """The step itself, or a loop of it, in which it may overwrite its arguments."""
    scope = {"np": np, "xp": actx.np, "actx": actx}
    scope["stored"] = lambda x: actx.tag(CommonSubexpressionTag(), x)
    exec(source, scope)
    step = scope["step"]

    def counted(a, b, count):
        return actx.fori_loop(0, count, lambda i, state: step(state[0] + i, state[1]), (a, b))

    def timed(_, state):
        a, b, time = state
        return *step(a + scope["stored"](time * 3), b), time + 2

    def scanned(state, row):
        a, b = step(state[0] + row, state[1])
        return (a, b), a - b

    def scanned_twice(a, b, _):
        state, rows = actx.scan(scanned, (a, b), actx.np.stack([a, b] * trips), reverse=trips == 2)
        return state[1], actx.scan(scanned, state, rows)[1]

    forms = {
        "known": lambda a, b, _: counted(a, b, trips),
        "traced": counted,
        "timed": lambda a, b, _: actx.fori_loop(0, trips, timed, (a, b, np.int64(1)))[:2],
        "scanned_twice": scanned_twice,
    }
    function = actx.compile(forms[form] if trips else lambda a, b, _: step(a, b))
    return actx.to_numpy(function(*actx.from_numpy(arrays), trips))


def check_seeds(actx, seeds):
    """The programs that are wrong. Integers wrap around, and floats stay whole numbers."""
    actx, plain = watched(actx)[0], arrayctx.create_array_context("numpy")
    for seed in seeds:
        builder = Builder(rng := random.Random(seed))
        source, trips = builder.source(), rng.choice([0, 0, 0, 2, 5, 8])
        form = rng.choice(["known", "traced", "timed", "scanned_twice"])
        dtype = "i8" if trips or source.count("sum") > 2 else rng.choice(["i8", "f8", "f8"])
        arrays = tuple(
            np.random.default_rng(seed).integers(-3, 4, (2, *builder.shape)).astype(dtype)
        )
        got, want = (run(each, source, arrays, trips, form) for each in (actx, plain))
        if not all(map(np.array_equal, got, want)):
            yield f"seed {seed}, {dtype}{list(builder.shape)}, {trips} trips, {form}:\n{source}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-cpu", help="the context")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    options, wrong = parser.parse_args(), 0
    with tiny_cache() as made:
        actx = arrayctx.create_array_context(options.on, host_work=0)
        for report in check_seeds(actx, range(options.first, options.first + options.count)):
            print(report, flush=True)
            wrong += 1
    sliding = sum(each.slides for each in made)
    looping = sum(any(member.iteration for member in each.members) for each in made)
    print(f"{len(made)} tilings, {sliding} that slide, {looping} with loops: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
