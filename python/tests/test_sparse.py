"""Sparse matrices, against SciPy's."""

import pickle

import frit
import numpy as np
import pytest
from comparing import assert_close, launches, normal
from frit.sparse import csr_array
from scipy import sparse


def triplets(lengths, columns, dtype):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(len(lengths)), lengths))
    return normal(1, rows.size, dtype), (rows, rng.integers(columns, size=rows.size))


@pytest.mark.parametrize(
    ("lengths", "columns", "dtype"),
    [
        ([5] * 3000, 50, "f8"),
        ([0] * 2000 + [300, 1, 0, 257] + [0] * 2000, 10**4, "c8"),
        ([3, 100_000, 0, 2000], 10**6, "i8"),
        ([0, 0], 3, "f4"),
    ],
)
def test_products_with_rows_of_any_lengths(device, lengths, columns, dtype):
    entries, shape = triplets(lengths, columns, dtype), (len(lengths), columns)
    ours, theirs = csr_array(entries, shape, device=device), sparse.csr_array(entries, shape)
    assert (ours.indptr.tolist(), ours.indices.tolist()) == (theirs.indptr.tolist(), theirs.indices.tolist())
    x, y = normal(2, (columns, 3), dtype), normal(3, len(lengths), dtype)
    product = ours @ x[:, 0]
    assert_close(product, theirs @ x[:, 0], 16)
    assert product.tolist() == (ours.to_device("host") @ x[:, 0]).tolist()
    assert_close(ours @ x, theirs @ x, 16)
    assert_close(frit.asarray(y, device=device) @ ours, y @ theirs, 64)


def test_conversions_and_scaling(device):
    dense = np.array([[0, 2.0, 0, 1], [0, 0, 0, 0], [3, 0, 4, 5]])
    ours, theirs = csr_array(frit.asarray(dense, device=device)), sparse.csr_array(dense)
    for expression in [
        "a.T.toarray()",
        "(-a * 2 / 4).toarray()",
        "(np.float32(3) * a).toarray()",
        "a.multiply(np.arange(3)[:, None]).toarray()",
        "a.astype(bool).toarray()",
        "a.astype(bool) @ np.ones(4, bool)",
        "a.sum(0)",
        "a.sum(1)",
        "a.sum()",
        "a.diagonal(1)",
        "a.diagonal(-2)",
        "np.ones((2, 3)) @ a",
    ]:
        assert_close(*(eval(expression, {"a": a, "np": np}) for a in (ours, theirs)), 0, expression)
    for made in [csr_array(theirs.tocoo()), csr_array(ours), pickle.loads(pickle.dumps(ours)), ours.to_scipy()]:
        assert made.toarray().tolist() == dense.tolist()
    assert csr_array((2, 3), device=device).toarray().tolist() == [[0] * 3] * 2
    unsorted = csr_array(([1, 2, 4], [1, 0, 1], [0, 3]), device=device)
    assert (unsorted.toarray().tolist(), unsorted.T.toarray().tolist()) == ([[2, 5]], [[2], [5]])


def test_values_can_change_and_the_structure_can_not():
    a = csr_array(np.eye(3))
    before = a @ frit.ones(3)
    a.data[0] = 5
    a *= 2
    assert (before.tolist(), (a @ frit.ones(3)).tolist()) == ([1, 1, 1], [10, 2, 2])
    for part in [a.indices, a.indptr, a.T.data]:
        with pytest.raises(ValueError, match="read-only"):
            part[0] = 1


def test_a_product_fuses():
    a = csr_array(sparse.diags_array([1.0, 2], offsets=[0, 1], shape=(5000, 5000)))
    x = frit.array(np.ones(5000))
    frit.eval(a @ x)
    assert launches(frit.Device(), lambda: frit.eval(x - 2 * ((a * 3) @ x))) == 1


@pytest.mark.parametrize(
    ("given", "shape", "cause"),
    [
        (([1.0], ([0], [3])), (2, 3), "columns have 3"),
        (([1.0], ([-1], [0])), (2, 3), "rows have -1"),
        (([1.0], ([0.5], [0])), (2, 3), "integers"),
        (([1.0, 2], ([0], [0])), (2, 3), "don't go with values"),
        (([1.0, 2], [0, 1], [0, 3, 2]), (2, 3), "must ascend"),
        (([1.0, 2], [0, 1], [0, 1, 1]), (2, 3), "must ascend"),
        (([1.0, 2], [0, 1], [0, 2]), (2, 3), "one more start"),
        (([1.0, 2], [0, 2**32], [0, 1, 2]), (2, 3), "columns have 4294967296"),
        (np.ones(3), None, "isn't that of a matrix"),
        (np.ones((3, 3)), (2, 3), "has the shape"),
    ],
)
def test_bad_structure_is_an_error(given, shape, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        csr_array(given, shape)
