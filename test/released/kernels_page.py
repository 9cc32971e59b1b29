import numpy as np

import arrayctx

actx = arrayctx.create_array_context()
row_sums = arrayctx.make_loopy_program(
    "{[e, j]: 0 <= e < rows and 0 <= j < columns}", "out[e] = scale * sum(j, x[e, j])"
)
out = actx.call_loopy(row_sums, x=actx.from_numpy(np.ones((5, 3))), scale=2.0)["out"]
assert actx.to_numpy(out)[0] == 6
