import inspect
from contextlib import suppress

import compiler_pitfalls
import numpy as np
import pitfalls
import pytest
from helpers import IS_LATER_JAX, LAZY, assert_same

from arrayctx.core.errors import TracedValueError

PROGRAMS = {
    name: f
    for module in (pitfalls, compiler_pitfalls)
    for name, f in inspect.getmembers(module, inspect.isfunction)
    if not name.startswith("_")
}

#: Programs that a context which traces refuses, with what the error must say.
REFUSED = {"compile_branch_on_value": "actx.np.where", "compile_leaked_tracer": "Return it"}

#: Each is a row of the table of differences in doc/numerics.md.
DIFFERENT = {
    "lazy-jax": ["arith_subnormal"],
    "jax": [
        "arith_subnormal",
        "arith_int_floordiv_zero",
        "arith_scalar_divide_exact",
        "dtype_i32_plus_f32",
        "dtype_int_true_divide",
    ],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_pitfall(actx, backend, name):
    def run():
        with np.errstate(all="ignore"):
            got = actx.to_numpy(PROGRAMS[name](actx.np, actx.from_numpy, actx.compile))
            assert_same(got, PROGRAMS[name](np, np.array, lambda f: f))

    if backend in LAZY and name in REFUSED:
        with pytest.raises(TracedValueError, match=REFUSED[name]):
            run()
    elif name in DIFFERENT.get(backend, ()):
        with suppress(AssertionError) if IS_LATER_JAX else pytest.raises(AssertionError):
            run()
    else:
        run()
