"""Compare random Python loop nests, which are traced and rolled up again, with NumPy.

Their offsets, lengths, numbers and trip counts follow the counters. All their arithmetic is on
integers, which wrap around, so there is one right answer.
"""

import argparse
import random
import re
import sys
from unittest import mock

import numpy as np
from oracle import InterpretedContext, quietly

import arrayctx
from arrayctx.graph import Loop
from arrayctx.rewrite import rerolling
from arrayctx.rewrite.rerolling import costs

#: A, B and C are square, x, y and z are vectors, s and t are scalars, and n is the length of all.
#: Each I is an index, each K a number, and each S and T a slice. S is one slice in each statement.
STATEMENTS = [
    "A[I, I] += B[I, I] * K",
    "A[I] = A[I] + B[:, I]",
    "B[:, I] -= x * y[I]",
    "x[I] = x[I] * 3 + y[I]",
    "x[S] += y[S] * K",
    "x[S] = x[S][::-1] + A[I, S]",
    "y[I] -= A[I, S] @ x[S]",
    "y[S] = A[S, T] @ x[T] + B[I, S]",
    "A[S, T] += np.outer(x[S], y[T])",
    "B[S, I] = B[I, S] = x @ A[:, S]",
    "C[S, T] = C[T, S].T * 3",
    "C[I, S] = np.arange(len(x[S])) + s",
    "C[S] += np.diagonal(A)[S, None]",
    "x[I] = A[S, T].sum() + np.prod(y[S] | 1)",
    "z[I] = np.max(np.append(A[I, S], K))",
    "z[I] = A[I:, I].min() - B[I, : I % n + 1].max()",
    "z[I % 2 :: 2] += K",
    "z[S][::2] ^= y[S][::2]",
    "z[1:-1] = z[2:] + z[:-2] * K",
    "A[1:] += B[:-1] - A[:-1]",
    "C[x[I] % n, I] += K",
    "y = y + C[I, z[I] % n]",
    "y = y * 3 + x[z % n]",
    "x, y = y, x + y * K",
    "x, y, z = y, z, x + np.roll(z, 1)",
    "A, B = B, A",
    "C = C + np.minimum(C, np.add.outer(A[:, I], B[I]))",
    "s = s * 3 + x[I]",
    "s, t = t + K, s + np.dot(x[S], np.flip(z[S]))",
    "z = np.cumsum(z) + t",
    "w = y[S] + 1; w[:1] = K; x[S] -= w",
    "w = A[I] * s; z += w; x -= w[::-1]",
    *["kept.append(x[I] + s)", "kept.append(s)", "rows.append(y + A[I])", "rows.append(z.copy())"],
    "k += 2; y[I] += k",
]
INDICES = ["i", "i", "j", "n - 1 - i", "(i + j) % n", "i * i % n", "i // 2", "0", "-1"]
SLICES = [":i", ": i + 1", "i:", "i + 1 :", "j:i", ":j", "j:", "i // 2 : i", "i : i + 3", "1:-1"]
RANGES = ["range(n)", "range(1, n)", "range(n - 1, -1, -1)", "range(0, n, 2)", "range(4)"]
INNER_RANGES = ["range(i)", "range(i, n)", "range(i + 1, n)", "range(i % 5)"]
CONDITIONS = ["i % 3", "i != j", "i > 4", "j < n - 2"]


def source(rng):
    def statement():
        s, t = (
            f"slice({', '.join(x.strip() or 'None' for x in each.split(':'))})"
            for each in rng.choices(SLICES, k=2)
        )
        choices = {"I": INDICES, "K": ["3", "i", "j * j", "k", "s"], "S": [s], "T": [t]}
        pattern = r"(?<!\.)\b[IKST]\b"
        return re.sub(pattern, lambda m: f"({rng.choice(choices[m[0]])})", rng.choice(STATEMENTS))

    def block(counters, most):
        for _ in range(rng.randint(1, most)):
            if counters and rng.random() < (0.8 if counters[0] == "i" else 0.3):
                span = rng.choice(RANGES + INNER_RANGES * (counters[0] == "j"))
                yield f"for {counters[0]} in {'range(4)' if counters[0] == '_' else span}:"
                yield from ("    " + line for line in block(counters[1:], 3))
            elif rng.random() < 0.1:
                yield f"if {rng.choice(CONDITIONS)}: {statement()}"
            else:
                yield statement()

    lines = [
        "n, i, j, s, t, kept, rows = len(x), 2, 1, x[0], y[0], [], []",
        *block(rng.choice(["ij", "ij", "ij_", "_ij"]), 2),
        "return A, B, C, x, y, z, s, t, *kept[::3], np.array([s, *kept]), np.stack([x, *rows], 1)",
    ]
    return "\n    ".join(["def f(k, A, B, C, x, y, z):", *lines])


def check_seeds(actx, seeds):
    """A report on each of these programs that is wrong."""
    for seed in seeds:
        rng = random.Random(seed)
        text, n = source(rng), rng.choice([7, 9, 12])
        values = np.random.default_rng(seed).integers(-99, 99, (3 * n + 3, n))
        arrays = [*(each.copy() for each in np.split(values[3:], 3)), *values[:3].copy()]
        plain, ported = {"np": np}, {"np": actx.np}
        exec(text, plain)
        exec(text, ported)
        given = actx.from_numpy(arrays)
        with quietly():
            want = [*plain["f"](5, *arrays), *arrays]
        passes = mock.patch.object(costs, "UNROLLED", rng.choice([0, 0, 0, 30, 300]))
        splits = mock.patch.object(costs, "ELEMENTS_PER_STEP", rng.choice([0, 200]))
        try:
            with mock.patch.object(rerolling, "MIN_NODES", 0), passes, splits:
                got = actx.to_numpy([*actx.compile(ported["f"])(5, *given), *given])
            wrong = [
                k for k, pair in enumerate(zip(got, want, strict=True)) if not np.array_equal(*pair)
            ]
        except Exception as error:
            wrong = [repr(error)]
        if wrong:
            yield f"seed {seed}, n = {n}: {wrong}\n{text}"


def counting_context(name):
    """A mutable context, and the list of the loops in all that it compiles."""
    loops = []

    def note(what, stage, ir):
        if stage == "rewritten":
            loops.extend(node for node in ir.all_nodes if isinstance(node.op, Loop))

    options = {"mutable": True, "compile_trace_callback": note}
    if name == "interpreter":
        return InterpretedContext(**options), loops
    return arrayctx.create_array_context(name, **options), loops


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-cpu", help="a lazy context, or the interpreter")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    options = parser.parse_args()
    (actx, loops), wrong = counting_context(options.on), 0
    for report in check_seeds(actx, range(options.first, options.first + options.count)):
        print(report, flush=True)
        wrong += 1
    print(f"{options.count} programs with {len(loops)} loops on {options.on}: {wrong} mismatches")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
