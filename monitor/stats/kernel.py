"""The Gaussian kernel k(x, y) = exp(−γ‖x − y‖²): Gram matrices, eigenpairs and bandwidth."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dsymv, dsyr2
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from monitor.errors import InputError

# Cells of a matrix that are worked on at a time: about what a core's cache holds.
BLOCK_CELLS = 1 << 17
# An eigenvalue of a centred Gram matrix below this, per row, is rounding.
ZERO_EIGENVALUE = 1e-12
# The Gram matrix of this many rows takes 3.2 GB.
MAX_ROWS = 20_000


def check_size(x: np.ndarray, name: str) -> None:
    if len(x) > MAX_ROWS:
        raise InputError(f"{name} has {len(x):,} rows; kernel PCA takes at most {MAX_ROWS:,} rows")


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut the rows of a matrix into slices of about `BLOCK_CELLS` cells, and at least 64 rows."""
    step = max(64, BLOCK_CELLS // max(width, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def gram(x: np.ndarray, y: np.ndarray, gamma: float) -> np.ndarray:
    """Return k(x[i], y[j]), shape (n, m), for finite x (n, d) and y (m, d)."""
    origin = y.mean(0)
    with np.errstate(over="ignore"):
        u, v = (x - origin) * np.sqrt(gamma), (y - origin) * np.sqrt(gamma)
        uu, vv = np.einsum("ij,ij->i", u, u), np.einsum("ij,ij->i", v, v)
    # Expanding the square makes it one matrix product, but loses digits for far-off points.
    if max(uu.max(initial=0), vv.max()) > 1e3:
        from scipy.spatial.distance import cdist  # Slow to import, and seldom needed.

        return np.exp(-gamma * cdist(x, y, "sqeuclidean"))
    left = np.column_stack([2 * u, -uu, -np.ones(len(u))])
    exponent = left @ np.column_stack([v, np.ones(len(v)), vv]).T
    return np.exp(exponent, out=exponent)


def centre(matrix: np.ndarray) -> np.ndarray:
    """Return H·matrix·H: the matrix less its row and column means."""
    centred = matrix - matrix.mean(0)
    centred -= centred.mean(1, keepdims=True)
    return centred


def kernel_eigenpairs(
    x: np.ndarray, gamma: float, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `top_eigenpairs` of H K H on the rows of x, and the row means of K."""
    n = len(x)
    lower = np.zeros((n, n))
    for rows in blocks(n, n):
        lower[rows, : rows.stop] = gram(x[rows], x[: rows.stop], gamma)
    means = dsymv(1 / n, lower.T, np.ones(n))
    dsyr2(-1.0, means - means.mean() / 2, np.ones(n), a=lower.T, overwrite_a=True)
    return *top_eigenpairs(lower, count), means


def top_eigenpairs(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues of a centred Gram matrix, falling, and their vectors.

    Those that are numerically zero are dropped, so fewer than `count` may come back.
    Only the lower triangle is read.
    """
    n = len(centred)
    zero = ZERO_EIGENVALUE * n
    if np.trace(centred) <= zero:
        return np.empty(0), np.empty((n, 0))
    values, vectors = _lanczos(centred, count) if n > max(200, 10 * count) else _dense(centred)
    order = np.argsort(-values)[:count]
    order = order[values[order] > zero]
    return values[order], with_fixed_signs(vectors[:, order])


def with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive, so that every solver gives the same vectors."""
    return vectors * np.sign(vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])])


def _dense(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # LAPACK's drivers for a subset can return nothing when eigenvalues repeat.
    return eigh(matrix, driver="evd", check_finite=False)


def _lanczos(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # The product is bound by memory, and a symmetric one reads half as much.
    upper = np.asfortranarray(matrix.T)
    product = LinearOperator(matrix.shape, lambda v: dsymv(1.0, upper, v), dtype=float)
    start = np.random.default_rng(0).normal(size=len(matrix))
    try:
        return eigsh(product, count, which="LA", v0=start, tol=1e-11, maxiter=100)
    except ArpackError:  # Crowded eigenvalues, as from a very narrow kernel.
        return _dense(matrix)


def median_gamma(x: np.ndarray) -> float:
    """Return 1 / (the median of the positive squared distances between the rows of x).

    The median is exact, and the n² distances are never held. If all rows are equal, any
    bandwidth gives the same kernel, and the result is 1.
    """
    if (x == x[0]).all():
        return 1.0
    # Numba is slow to import.
    from monitor.stats.distances import Distances
    from monitor.stats.line import middle_gaps

    if x.shape[1] == 1:
        return gamma_between(*np.square(middle_gaps(np.sort(x[:, 0]))))
    return gamma_between(*Distances(x).middle())


def gamma_between(lower: float, upper: float) -> float:
    """Return γ from the two middle squared distances."""
    return 1 / max(float(lower + upper) / 2, 1e-300)
