import numpy as np

import arrayctx

actx = arrayctx.create_array_context("lazy-opencl")


def smooth(u, weight, passes):
    for _ in range(passes):
        u = u + weight * (actx.np.roll(u, 1) - u)
    return u


smooth = actx.compile(smooth, static_argnames="passes")
u = actx.from_numpy(np.ones(100_000))
u = smooth(u, 0.5, passes=3)
u = smooth(u, 0.25, passes=3)  # The same program.
assert len(smooth.program_cache) == 1
