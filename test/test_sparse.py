import numpy as np
import pytest
from helpers import assert_same, random

import arrayctx

DENSE = np.array([[0.0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 4, 5]])


def matrix_on(actx, starts=(0, 2, 2, 5)):
    rows, columns = np.nonzero(DENSE)
    arrays = DENSE[rows, columns], columns.astype(np.int32), np.array(starts)
    return actx.make_csr_matrix(DENSE.shape, *actx.from_numpy(arrays))


def test_product_contracts_the_first_axis_of_each_leaf(actx):
    matrix, fields = matrix_on(actx), np.empty(2, object)
    fields[:] = [random(4), random(4, 2)]
    assert isinstance(matrix, arrayctx.SparseMatrix)
    product = actx.compile(lambda x: actx.sparse_matmul(matrix, x))(actx.from_numpy(fields))
    assert_same(list(actx.to_numpy(product)), [DENSE @ x for x in fields])
    assert_same(actx.to_numpy(matrix @ actx.from_numpy(random(4))), DENSE @ random(4))


def test_bad_matrices_and_operands(actx):
    x = actx.from_numpy(random(4))
    with pytest.raises(TypeError, match="make_csr_matrix"):
        actx.sparse_matmul(DENSE, x)
    with pytest.raises(ValueError, match="4 row starts"):
        matrix_on(actx, (0, 5))
    with pytest.raises(ValueError, match=r"\(3, 4\).*\(3,\)"):
        matrix_on(actx) @ x[1:]
    with pytest.raises(IndexError):
        actx.to_numpy(matrix_on(actx, (1, 2, 2, 5)) @ x)


def test_a_matrix_passes_into_and_out_of_a_compiled_function(actx):
    f, x = actx.compile(lambda matrix, x: (matrix, matrix @ x)), actx.from_numpy(random(4))
    first = matrix_on(actx)
    doubled = actx.make_csr_matrix(
        first.shape, 2 * first.elem_values, first.elem_col_indices, first.row_starts
    )
    for matrix, dense in [(first, DENSE), (actx.freeze_thaw(doubled), 2 * DENSE)]:
        returned, product = f(matrix, x)
        assert_same(actx.to_numpy([product, returned @ x]), [dense @ random(4)] * 2)
    assert len(getattr(f, "program_cache", [None])) == 1
