import numpy as np

import arrayctx

actx = arrayctx.create_array_context()
xp = actx.np
print(actx)

n = 256
x = np.linspace(0, 1, n + 1)
bump = np.exp(-((x[:, None] - 0.3) ** 2 + (x - 0.4) ** 2) / 0.002)
height = actx.from_numpy(bump)
print("mean height:", float(xp.mean(height)))


def laplacian(u):
    """Zero on the rim, which keeps that still."""
    inner = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    return xp.at(xp.zeros_like(u))[1:-1, 1:-1].set(n**2 * inner)


from dataclasses import dataclass


@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class Drum:
    height: arrayctx.Array
    speed: arrayctx.Array


def step(drum, dt):
    speed = drum.speed + dt * laplacian(drum.height)
    return Drum(drum.height + dt * speed, speed)


fast_step = actx.compile(step)
start, dt = Drum(height, xp.zeros_like(height)), 0.5 / n
drum = start
for _ in range(200):
    drum = fast_step(drum, dt)
print(fast_step.plan(drum, dt))


def damped(drum):
    return Drum(drum.height, 0.9 * drum.speed) if xp.max(drum.speed) > 1 else drum


try:
    actx.compile(damped)(drum)
except arrayctx.TracedValueError as error:
    print(error)


@actx.compile
def damped(drum):
    return Drum(drum.height, xp.where(xp.max(drum.speed) > 1, 0.9, 1.0) * drum.speed)


print("greatest speed:", float(xp.max(damped(drum).speed)))


from matplotlib.image import imsave

result = actx.to_numpy(drum)
assert isinstance(result.height, np.ndarray)
imsave("drum.png", result.height.T, cmap="RdBu_r", vmin=-0.2, vmax=0.2, origin="lower")
