"""The workloads, and what the harness must know of them."""

import chains
import cliffs
import more_workloads
import solvers
import workloads

MODULES = {each.__name__: each for each in (workloads, more_workloads, chains, cliffs, solvers)}
WORKLOADS = {name: make for each in MODULES.values() for name, make in each.WORKLOADS.items()}

#: The tolerances, relative to the largest entry, where float32 or a long iteration rules out 1e-11.
_TOLERANCES = {"shallow_water": 1e-5, "acoustic3d": 1e-4, "cg_solve": 1e-7, "orbit": 1e-7}
#: The work grows as this power of the number of unknowns. Elsewhere the power is 1.
_GROWTH = {"nbody": 2, "particles": 2, "cg_solve": 1.5}
_GROWTH |= dict.fromkeys(["matrix_product", "dense_product", "complex_product"], 1.5)


def tolerance(workload: str) -> float:
    return _TOLERANCES.get(workload, 1e-11)


def growth(workload: str) -> float:
    return _GROWTH.get(workload, 1)
