import numpy as np

import arrayctx

actx = arrayctx.create_array_context("lazy-opencl")
step = actx.compile(lambda u, dt: u + dt * actx.np.roll(u, 1))
u = actx.from_numpy(np.ones(1000))
print(step.graph(u, 0.1))  # One assignment for each node.
print(step.graph(u, 0.1).table())  # The same in columns, with your source lines.
print(step.plan(u, 0.1))
assert step.explain(u[1:], 0.1) == "u was float64[1000] and is now float64[999]"
