"""A user's program, which must pass ``mypy --strict`` against the installed wheel, and run."""

from dataclasses import dataclass
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import arrayctx
from arrayctx import Array, ArrayContext, ProgramPlan


@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class Rod:
    heat: Array
    time: Array


def cool(actx: ArrayContext, steps: int) -> tuple[NDArray[np.number], ProgramPlan]:
    xp = actx.np

    @actx.compile
    def step(rod: Rod, dt: float) -> Rod:
        u = rod.heat
        heat = u + dt * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1, axis=0))
        return Rod(xp.at(xp.where(heat > 0, heat, 0.0))[0].set(u.min()), rod.time + dt)

    rod = Rod(actx.from_numpy(np.array([0.0, 0.0, 4.0, 0.0])), xp.zeros((), xp.float64))
    for _ in range(steps):
        rod = assert_type(step(rod, 0.25), Rod)
    left, right = xp.split(actx.thaw(actx.freeze(rod)).heat, 2)
    assert_type(float(xp.linalg.norm(left - right)), float)
    return actx.to_numpy(rod.heat), step.plan(rod, 0.25)


def heat_up(actx: ArrayContext, u: Array) -> Array:
    class Heater:
        @actx.compile(static_argnames="times")
        def step(self, u: Array, times: int) -> Array:
            return u * times

    return assert_type(Heater().step(u, 2), Array)


def mistakes(actx: ArrayContext) -> None:
    """mypy reports an ignore that it does not need."""
    actx.np.rol(1)  # type: ignore[attr-defined]
    actx.np.roll(1, 1, axes=0)  # type: ignore[call-arg]
    actx.np.sum(1, "rows")  # type: ignore[arg-type]
    actx.np.add.reduce()  # type: ignore[call-arg]
    actx.np.fft.fft(1, norm="none")  # type: ignore[arg-type]
    actx.compile(cool)(actx, "3")  # type: ignore[arg-type]


if __name__ == "__main__":
    print(cool(arrayctx.create_array_context(), 1)[0])
