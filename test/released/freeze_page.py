import pickle

import numpy as np

import arrayctx

actx = arrayctx.create_array_context()
weights = actx.freeze(actx.np.cos(actx.np.linspace(0, 1, 5)))

other = actx.clone()
assert float(other.thaw(weights)[0]) == 1

restored = arrayctx.create_array_context("numpy").thaw(pickle.loads(pickle.dumps(weights)))
assert np.allclose(restored, np.cos(np.linspace(0, 1, 5)))
