"""Sparse products, scatter-adds and running sums, beside SciPy's and NumPy's.

Each time is the least of several calls, which the two sides make in turn.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

import arrayctx

ROWS, UPDATES = 250_000, 4_000_000

Function = Callable[..., object]
Arguments = tuple[object, ...]


def matrices(rng: np.random.Generator) -> Iterator[tuple[str, sparse.csr_array]]:
    side = round(ROWS**0.5)
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    yield "Laplacian", sparse.csr_array(sparse.kronsum(line, line))
    # The longest rows come first, so that equal shares of the rows would be very unequal work.
    lengths = np.sort(np.minimum(rng.zipf(2.0, ROWS), ROWS // 10))[::-1]
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    columns = rng.integers(0, ROWS, starts[-1], np.int32)
    yield "uneven rows", sparse.csr_array((rng.random(starts[-1]), columns, starts), (ROWS, ROWS))


def cases(actx: arrayctx.ArrayContext) -> Iterator[tuple[str, Function, Function, Arguments]]:
    """A name, a function for the context, its twin for the host, and their arguments."""
    xp, rng = actx.np, np.random.default_rng(0)
    for name, host in matrices(rng):
        own = actx.from_numpy(host)
        for label, x in [("1 vector", rng.random(ROWS)), ("8 vectors", rng.random((ROWS, 8)))]:
            yield f"{name}, captured, {label}", lambda x, a=own: a @ x, host.dot, (x,)
            yield f"{name}, passed, {label}", lambda a, x: a @ x, lambda a, x: a @ x, (host, x)
        x = rng.random(ROWS)
        yield f"{name}, captured, transposed", lambda x, a=own: a.T @ x, host.T.dot, (x,)
        yield f"{name}, passed, transposed", lambda a, x: a.T @ x, lambda a, x: a.T @ x, (host, x)

    values = rng.random(UPDATES)
    for size in (1000, 1_000_000):
        at = rng.integers(0, size, UPDATES)
        yield (
            f"scatter-add into {size:,}",
            lambda at, x, size=size: xp.at(xp.zeros(size))[at].add(x),
            lambda at, x, size=size: np.bincount(at, x, size),
            (at, values),
        )
    side = round((UPDATES / 4) ** 0.5)
    nodes = np.arange((side + 1) ** 2).reshape(side + 1, -1)
    corners = nodes[:-1, :-1].reshape(-1, 1) + np.array([0, 1, side + 1, side + 2])
    table = actx.from_numpy(corners)
    yield (
        "assembly on a known mesh",
        lambda x: xp.at(xp.zeros(nodes.size, x.dtype))[table].add(x),
        lambda x: np.bincount(corners.ravel(), x.ravel(), nodes.size),
        (rng.random(corners.shape),),
    )
    yield "cumsum", xp.cumsum, np.cumsum, (values,)


def seconds(call: Function) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(
    actx: arrayctx.ArrayContext, function: Function, twin: Function, args: Arguments, calls: int
) -> np.ndarray:
    compiled, own = actx.compile(function), actx.from_numpy(args)
    np.testing.assert_allclose(actx.to_numpy(compiled(*own)), twin(*args), rtol=1e-9, atol=1e-9)
    sides = (lambda: actx.wait(compiled(*own)), lambda: twin(*args))
    turns = [[min(seconds(side) for _ in range(calls)) for side in sides] for _ in range(3)]
    return np.min(turns, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", default="lazy-cpu", help="the context")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--calls", type=int, default=5, help="how many calls make a turn")
    options = parser.parse_args()
    actx = arrayctx.create_array_context(options.on)
    for name, *case in cases(actx):
        if options.only in name:
            ours, theirs = 1e3 * compare(actx, *case, options.calls)
            print(f"{name:36} {ours:7.2f} ms, against {theirs:7.2f} ms: {theirs / ours:5.2f}x")


if __name__ == "__main__":
    main()
