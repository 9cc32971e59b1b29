import numpy as np
import pytest
from helpers import assert_same, random
from oracle import InterpretedContext
from scipy import sparse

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


def test_a_product_from_the_left():
    actx = InterpretedContext()
    matrix, x, y = matrix_on(actx), random(2, 3), random(4)
    assert_same(actx.to_numpy(actx.from_numpy(x) @ matrix), x @ DENSE)
    assert_same(actx.to_numpy(actx.from_numpy(y) @ matrix.T), y @ DENSE.T)
    with pytest.raises(ValueError, match="last axis has 3"):
        actx.from_numpy(y) @ matrix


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


def uneven(rows, columns, dtype=np.float64):
    """With empty rows at both ends, a long row, and entries that are stored twice."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 6, rows)
    lengths[[0, 1, -1]], lengths[rows // 3] = 0, rows
    starts = np.concatenate([[0], np.cumsum(lengths)])
    values = rng.integers(1, 5, starts[-1]).astype(dtype)
    return sparse.csr_array((values, rng.integers(0, columns, starts[-1]), starts), (rows, columns))


def test_products_transposes_and_diagonals_are_scipys(actx):
    host = uneven(20_000, 15_000)
    x, y = random(15_000, 3), random(20_000)

    def run(matrix, transposed, x, y):
        return matrix @ x[:, 0], matrix @ x, transposed @ y, matrix.diagonal(), matrix.T.diagonal(2)

    matrix = actx.from_numpy(host)
    got = actx.compile(run)(matrix, matrix.T, *actx.from_numpy((x, y)))
    assert_same(actx.to_numpy(got), run(host, host.T, x, y))
    assert (matrix.T.to_scipy() != host.T).nnz == 0
    assert (actx.freeze(matrix).to_scipy() != host).nnz == 0


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (2, 5), (5, 2)])
def test_small_and_empty_matrices(shape, dtype):
    actx, dense = InterpretedContext(), (3 * random(*shape) - 2).astype("i1").astype(dtype)
    matrix = arrayctx.CSRMatrix.from_scipy(actx, sparse.coo_matrix(dense))
    for own, want in [(matrix, dense), (matrix.T, dense.T)]:
        x = np.ones((want.shape[1], 2), dtype)
        assert (own.shape, own.dtype) == (want.shape, want.dtype)
        assert_same(actx.to_numpy(actx.sparse_matmul(own, actx.from_numpy(x))), want @ x)
        assert_same(own.to_scipy().toarray(), want)
        for k in range(-6, 7):
            assert_same(actx.to_numpy(own.diagonal(k)), want.diagonal(k))


def test_bad_indices_in_an_argument(actx):
    f = actx.compile(lambda matrix, x: matrix @ x)
    for columns, starts in [
        ([0, 4], [0, 1, 2, 2]),
        ([0, 1], [0, 2, 1, 2]),
        ([0, 1], [0, 1, 1, 1]),
        ([0, 1], [0, -(2**40), 2**40, 2]),
    ]:
        arrays = actx.from_numpy((np.ones(2), np.array(columns), np.array(starts)))
        with pytest.raises(IndexError):
            actx.to_numpy(f(actx.make_csr_matrix((3, 4), *arrays), actx.from_numpy(random(4))))


def test_derivatives_and_batches(actx):
    rows, columns = np.nonzero(DENSE)
    weights, xs = random(3), random(2, 4)
    starts = np.array([[0, 2, 2, 5], [0, 0, 4, 5]])

    def run(values, columns, starts, xs, weights):
        def product(values, starts, x):
            return actx.make_csr_matrix((3, 4), values, columns, starts) @ x

        gradient = actx.grad(lambda v, x: weights @ product(v, starts[0], x), argnums=(0, 1))
        return (
            *gradient(values, xs[0]),
            actx.vmap(lambda x: product(values, starts[0], x))(xs),
            actx.vmap(lambda own, x: product(values, own, x))(starts, xs),
        )

    values = DENSE[rows, columns]
    got = actx.compile(run)(*actx.from_numpy((values, columns, starts, xs, weights)))
    each = [sparse.csr_array((values, columns, starts[k]), (3, 4)) @ xs[k] for k in range(2)]
    want = weights[rows] * xs[0, columns], weights @ DENSE, xs @ DENSE.T, np.array(each)
    assert_same(actx.to_numpy(got), want)
