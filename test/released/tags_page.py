from dataclasses import dataclass

import numpy as np
from pytools.tag import Tag

import arrayctx


@dataclass(frozen=True)
class Flux(Tag):
    pass


class StoresFluxes(arrayctx.LazyOpenCLArrayContext):
    def transform_dag(self, dag):
        stored = arrayctx.CommonSubexpressionTag()
        return dag.map_nodes(lambda node: node.tagged(stored) if Flux() in node.tags else None)


actx = StoresFluxes(arrayctx.create_array_context("lazy-opencl").queue)
step = actx.compile(lambda u: u - actx.tag(Flux(), u * u)[::-1])
assert step.plan(actx.from_numpy(np.ones(10**6))).kernel_count == 2


from arrayctx.graph import build


@actx.passes["simplify"].rule("square", tag=Flux)
def linearised(node):
    return build.pointwise("multiply", 2, node.inputs[0])


flux = actx.tag(Flux(), actx.from_numpy(np.array([3.0])) ** 2)
assert actx.to_numpy(flux)[0] == 6
actx.passes["simplify"].remove("linearised")
