"""Linear algebra. What is unique is compared with NumPy's, and other factors are multiplied back."""

import frit
import numpy as np
import pytest
from comparing import assert_close, normal
from numpy.linalg import LinAlgError

# One small matrix, stacks in registers, in local memory and beyond it, and one that takes a GPU's library.
SQUARE = [
    ((), 3, "f8"),
    ((), 5, "c8"),
    ((40,), 4, "f4"),
    ((3, 11), 7, "c16"),
    ((33,), 16, "f8"),
    ((2,), 20, "c8"),
    ((), 140, "f8"),
]
OBLONG = [((), 5, 3), ((35,), 3, 6), ((35,), 9, 4), ((), 400, 90), ((2,), 17, 40), ((), 150, 130)]


def adjoint(x):
    return x.conj().mT


def on(device, *arrays):
    return [frit.asarray(x, device=device) for x in arrays]


@pytest.mark.parametrize(("batch", "side", "dtype"), SQUARE)
def test_square_matrices(device, batch, side, dtype):
    a, b = normal(0, (*batch, side, side), dtype), normal(1, (*batch, side, 2), dtype)
    positive = a @ adjoint(a) + np.eye(side, dtype=dtype)
    x, y, p = on(device, a, b, positive)
    slack = 16 * np.linalg.cond(a).max()
    assert_close(frit.linalg.solve(x, y), np.linalg.solve(a, b), slack)
    assert_close(frit.linalg.inv(x), np.linalg.inv(a), slack)
    assert_close(frit.linalg.det(x), np.linalg.det(a), 16 * slack)
    assert_close(frit.linalg.slogdet(x), np.linalg.slogdet(a), slack)
    assert_close(frit.linalg.cholesky(frit.tril(p)), np.linalg.cholesky(positive), slack)
    assert not frit.linalg.diagonal(frit.linalg.cholesky(p)).imag.any()
    values, vectors = (each.to_numpy() for each in frit.linalg.eigh(frit.triu(p), "U"))
    assert_close(values, np.linalg.eigvalsh(positive), 64)
    assert_close(vectors * values[..., None, :] @ adjoint(vectors), positive, 256)


@pytest.mark.parametrize(("batch", "rows", "columns"), OBLONG)
def test_oblong_matrices(device, batch, rows, columns):
    a = normal(0, (*batch, rows, columns), "c16" if rows % 2 else "f8")
    (x,) = on(device, a)
    side = min(rows, columns)
    for is_full in [False, True]:
        q, r = (each.to_numpy() for each in frit.linalg.qr(x, "complete" if is_full else "reduced"))
        u, s, vh = (each.to_numpy() for each in frit.linalg.svd(x, is_full))
        assert (q.shape[-1], u.shape[-1], vh.shape[-2]) == ((rows, rows, columns) if is_full else (side,) * 3)
        assert np.array_equal(r, np.triu(r))
        assert_close(q @ r, a, 64)
        assert_close(u[..., :side] * s[..., None, :] @ vh[..., :side, :], a, 256)
        for basis in [q, u, adjoint(vh)]:
            assert abs(adjoint(basis) @ basis - np.eye(basis.shape[-1])).max() < 1e-13
    assert_close(frit.linalg.svdvals(x), np.linalg.svdvals(a), 64)
    assert_close(frit.linalg.pinv(x), np.linalg.pinv(a), 4096)
    if not batch:
        b = normal(1, rows, a.dtype)
        assert_close(frit.linalg.lstsq(x, *on(device, b)), np.linalg.lstsq(a, b), 4096)


def test_the_rest_is_composed(device):
    a, b = normal(0, (4, 4), "f8"), normal(1, (2, 4, 3), "f8")
    expressions = """
        solve(a, b); solve(a[None], a[0]); solve(np.stack([a] * 32), np.tile(a, 5)); cholesky(a @ a.T, upper=True)
        matrix_power(a, -3); matrix_power(a > 0, 0); matrix_power((9 * a).astype(int), 5); matrix_rank(b[0] @ b[0].T)
        matrix_rank(b, 1.0); cond(a); cond(a, 1); cond(a, -2); norm(a, "nuc"); norm(b, 2, (2, 1), True); norm(a, -2)
        multi_dot([a[0], a, b[0], b[1].T]); tensorinv(a.reshape(4, 2, 2), 1); tensorsolve(a.reshape(2, 2, 4), a[:2, :2])
        lstsq(b[0] @ b[0].T, b[1], 1e-9)[::2]; svd(a, compute_uv=False, hermitian=True); abs(np.linalg.qr(b, "r"))
        inv(a[:0, :0]); det(a[:0, :0]); solve(a, b[..., :0]); svd(b[..., :0]); qr(b[:, :0]); eigh(b[:0, 1:]); det(a * 0)
    """
    for expression in expressions.strip().replace("\n", ";").split(";"):
        results = []
        for xp, arrays in [(frit, on(device, a, b)), (np, [a, b])]:
            names = {name: getattr(xp.linalg, name) for name in np.linalg.__all__}
            results.append(eval(expression.strip(), {**names, "np": xp, "a": arrays[0], "b": arrays[1]}))
        assert_close(*results, 1e5, expression)


@pytest.mark.parametrize(("count", "side"), [(1, 3), (50, 3), (1, 140)])
def test_a_failure_is_an_error_of_the_call(device, count, side):
    a = np.tile(np.eye(side), (count, 1, 1))
    a[-1, 1, 1] = 0
    (x,) = on(device, a)
    for call in [
        frit.linalg.inv,
        frit.linalg.cholesky,
        lambda x: frit.linalg.solve(x, x),
        lambda x: frit.linalg.svd(x / 0),
    ]:
        with pytest.raises(LinAlgError):
            call(x)
    assert frit.linalg.det(x).tolist() == [1] * (count - 1) + [0]


def test_stacks_of_deficient_and_badly_scaled_matrices(device):
    a = normal(0, (32, 5, 2), "f8") @ normal(1, (32, 2, 4), "f8") * np.logspace(-200, 200, 32)[:, None, None]
    a[0] = 0
    u, s, vh = (each.to_numpy() for each in frit.linalg.svd(*on(device, a), False))
    scale = abs(a).max((1, 2), keepdims=True) + 1e-300
    assert abs((u * s[:, None] @ vh - a) / scale).max() < 1e-14
    assert abs(u.mT @ u - np.eye(4)).max() < 1e-13
    assert frit.linalg.matrix_rank(*on(device, a)).tolist() == [0] + [2] * 31


EINSUMS = """
    ij,jk,kl->il 4,9 9,2 2,7; ii 3,3; iij->ji 2,2,3; ...ij,...jk 5,1,2,3 4,3,2; bij,bjk->bik 1,20,30 3,30,40
    i,j,k->kji 2 3 4; ij,ij-> 3,4 3,4; a...,a...->... 2,3 2,1; ab,bc,cd,de,ef,fg,gh,hi,ij,jk->ak 2,2; Zb,bA 2,3 3,4
    ij,jk->ik 2,1 3,4; ij,j->i 3,0 0; ji 2,3
"""


@pytest.mark.parametrize("case", [each.strip() for each in EINSUMS.strip().replace("\n", ";").split(";")])
def test_einsum(case):
    subscripts, *shapes = case.split()
    shapes *= (subscripts.count(",") + 1) // len(shapes)
    arrays = [normal(nth, [int(side) for side in shape.split(",")], "i8") for nth, shape in enumerate(shapes)]
    assert_close(frit.einsum(subscripts, *map(frit.array, arrays)), np.einsum(subscripts, *arrays), 0)


def test_einsum_takes_the_cheap_order_and_gives_views(device):
    n = 200_000
    x = frit.ones(n, "f4", device=device)
    # From the left, this would take 160 GB.
    assert frit.einsum("i,j,j->i", x, x, x)[-1] == n
    square = frit.zeros((2, 2), device=device)
    frit.einsum("ii->i", square)[...] = 1
    assert square.tolist() == [[1, 0], [0, 1]]
