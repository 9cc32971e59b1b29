"""Steering the compiler by an application's own tag, on a kink of the sine-Gordon equation.

The solver knows that its angles stay in a certain range, and says so with a tag. A context uses
that to replace the sine by a polynomial. Other contexts run the same solver, and ignore the tag.
"""

import math
import re
from dataclasses import dataclass

import command_line
import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import Chebyshev, Polynomial
from pytools.tag import Tag

from arrayctx import Array, ArrayContext, ProgramPlan
from arrayctx.graph import Graph, Node, Pointwise, build

SPEED, HALF_LENGTH, T_END = 0.6, 30, 10.0
DEGREE = 15


@dataclass(frozen=True)
class Within(Tag):
    """Promises that every entry of an array lies between two bounds."""

    low: float
    high: float


def fitted(node: Node) -> Node | None:
    """A polynomial in place of a smooth function whose argument has bounds, or else None."""
    if not (isinstance(node.op, Pointwise) and node.op.function.name in ("sin", "cos", "exp")):
        return None
    (x,) = node.inputs
    for bounds in x.tags_of_type(Within):
        domain = bounds.low, bounds.high
        fit = Chebyshev.interpolate(getattr(np, node.op.function.name), DEGREE, domain)
        value, *lower = reversed(fit.convert(domain, Polynomial).coef.tolist())
        offset, scale = map(float, fit.mapparms())
        scaled = build.pointwise("add", offset, build.pointwise("multiply", scale, x))
        for coefficient in lower:
            value = build.pointwise("add", coefficient, build.pointwise("multiply", value, scaled))
        return value
    return None


def with_hook(plain: ArrayContext) -> ArrayContext:
    """A context like *plain*, of a subclass that fits polynomials."""

    class Fitting(type(plain)):
        def transform_dag(self, dag: Graph) -> Graph:
            return super().transform_dag(dag).map_nodes(fitted)

    return Fitting(plain.queue) if hasattr(plain, "queue") else Fitting()


def points(n: int) -> np.ndarray:
    return np.linspace(-HALF_LENGTH, HALF_LENGTH, n + 1)


def kink(n: int, t: float) -> np.ndarray:
    """An exact solution of u_tt = u_xx - sin(u)."""
    return 4 * np.arctan(np.exp((points(n) - SPEED * t) / math.sqrt(1 - SPEED**2)))


def solve(actx: ArrayContext, n: int, progress: bool = False) -> tuple[np.ndarray, ProgramPlan]:
    """The angles at the end, by the leapfrog method on *n* cells, and the plan of a step."""
    dx = 2 * HALF_LENGTH / n
    steps = math.ceil(2 * T_END / dx)
    dt = T_END / steps

    @actx.compile
    def step(old: Array, u: Array) -> tuple[Array, Array]:
        angle = actx.tag(Within(-0.1, 2 * math.pi + 0.1), u)
        v = actx.np.pad(u, 1, "edge")
        return u, 2 * u - old + dt**2 * ((v[2:] - 2 * u + v[:-2]) / dx**2 - actx.np.sin(angle))

    state = actx.from_numpy((kink(n, -dt), kink(n, 0)))
    with command_line.time_bar(T_END, progress) as bar:
        for done in range(1, steps + 1):
            state = step(*state)
            bar.update(done / steps * T_END - bar.n)
    return actx.to_numpy(state[1]), step.plan(*state)


def calls_sine(plan: ProgramPlan) -> bool:
    """Whether the generated code calls a sine."""
    return bool(re.search(r"(\b|_)sine?\(", plan.source))


def draw(results: dict[str, np.ndarray], n: int, path: str) -> None:
    figure, x = Figure(figsize=(10, 3.8), layout="constrained"), points(n)
    left, right = figure.subplots(1, 2)
    left.plot(x, kink(n, 0), ":", color="grey", label="at the start")
    for (name, u), style in zip(results.items(), ("-", "--"), strict=True):
        left.plot(x, u, style, label=name)
        right.plot(x, u - kink(n, T_END), style, label=name)
    left.set(title=f"a sine-Gordon kink at t = {T_END:g}", xlabel="x", xlim=(-10, 15))
    right.set(title="error", xlabel="x", xlim=(-10, 15))
    left.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = command_line.make_parser(__doc__, "own_tag.png")
    parser.add_argument(
        "--cells", type=command_line.at_least(100), default=6000, help="cells along the line"
    )
    options = parser.parse_args()
    plain, n = command_line.make_context(parser, options.backend), options.cells
    if type(plain).__name__.startswith("Pytato"):
        parser.error("this hook is for arrayctx's own graphs: choose a context named lazy-*")
    if not hasattr(plain, "transform_dag"):
        print("An eager context has no graph, so the hook will change nothing.")

    results = {}
    for name, actx in {"before the hook": plain, "with the hook": with_hook(plain)}.items():
        results[name], plan = solve(actx, n, progress=True)
        print(f"The plan {name}: {plan}")
        if plan.source:
            print(f"its code {'calls' if calls_sine(plan) else 'does not call'} a sine")
        print(f"largest error: {abs(results[name] - kink(n, T_END)).max():.2e}\n")
    print(f"the hook changed the result by {np.ptp(list(results.values()), axis=0).max():.1e}")
    draw(results, n, options.output)
    print(f"picture: {options.output}")


if __name__ == "__main__":
    main()
