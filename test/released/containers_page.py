from dataclasses import dataclass

import numpy as np

import arrayctx
from arrayctx import Array


@arrayctx.with_container_arithmetic(bcasts_across_obj_array=True, rel_comparison=True)
@arrayctx.dataclass_array_container
@dataclass(frozen=True)
class State:
    mass: Array
    momentum: tuple[Array, ...]
    heat: Array | None = None
    model: str = "ideal"

    __array_ufunc__ = None  # NumPy operands then defer to the container.


actx = arrayctx.create_array_context()
state = actx.from_numpy(State(np.ones(8), (np.zeros(8), np.ones(8))))
step = actx.compile(lambda state, dt: state + dt * actx.np.sqrt(state))
assert float(actx.np.max(step(state, 0.5))) == 1.5
