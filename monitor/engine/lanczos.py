"""The top eigenpairs of a centred Gram matrix, by Lanczos steps until the residual is small."""

from typing import Any

import numpy as np

from monitor.engine.compiled import compiled, in_place, inlined, merged
from monitor.engine.lanes import load, nonzero, store, total, width, zeros
from monitor.engine.products import product, scratch, strip

# The error allowed in the subspace: a Ritz vector's residual over its distance to the rest.
TOLERANCE = 2e-4
# Eigenvalues below this share of the matrix's size are single-precision noise.
NOISE = 3e-8
CHECK_EVERY = 2
TRISECTIONS = 22


@merged
def top_eigenpairs(
    gram: np.ndarray, start: np.ndarray, count: int, first_check: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return up to `count` eigenvalues of H·gram·H, their vectors as rows, and the steps taken.

    `gram` and `start` (1, n) are padded, and so are the vectors. The constant vector heads the
    basis, so keeping the basis orthogonal also does the centring.
    """
    n = len(gram)
    most = min(n - 1, 100 + 6 * count)
    basis, along = scratch(most + 2, start.shape[1], np.float32), np.empty(most + 2, np.float32)
    diagonal, beside = np.zeros(most), np.zeros(most)
    for i in range(basis.shape[1]):
        basis[0, i], basis[1, i] = (i < n) / np.sqrt(n), start[0, i]
    _extend(basis, np.int64(1), along)
    steps = 0
    while True:
        _apply(gram, basis, steps + 1)
        diagonal[steps], beside[steps] = _extend(basis, steps + 2, along)
        steps += 1
        exhausted = steps == most or beside[steps - 1] < NOISE * n / 10
        if exhausted or (steps > count and steps >= first_check and steps % CHECK_EVERY == 0):
            found = min(count + 1, steps)
            values = _eigenvalues(diagonal, beside, steps, found)
            rank = 0
            while rank < min(count, steps) and values[rank] > NOISE * n:
                rank += 1
            vectors, error = _eigenvectors(diagonal, beside, steps, values, rank), 0.0
            for i in range(rank):
                error = max(
                    error, abs(vectors[i, -1]) / (values[i] - values[found - 1] + NOISE * n)
                )
            if exhausted or error * beside[steps - 1] < TOLERANCE:
                return values[:rank], product(vectors, basis[1 : steps + 1], n), steps


@inlined
def _apply(gram: np.ndarray, basis: np.ndarray, row: int) -> None:
    """Make the next row gram·row. Sweeps go to and fro, to start on what is still in the cache."""
    last = basis.shape[1] - width(basis)
    for ahead in range(0, basis.shape[1], width(basis)):
        j = ahead if row % 2 else last - ahead
        store(basis, (row + 1, j), strip(basis, row, gram, j))


@in_place
def _extend(basis: np.ndarray, new: int, along: np.ndarray) -> tuple[float, float]:
    """Make the row `new` a unit vector, orthogonal to those before it.

    Return its component along the last of those, and its length before scaling.
    """
    # The three directions with large components go first; the full pass then removes rounding.
    last = 0.0
    for first, stop in (0, 1), (max(new - 2, 0), new), (0, new):
        _remove(basis, new, first, stop, along)
        last += along[new - 1] if stop == new else 0
    length = np.sqrt(_dot(basis, new, new))
    for j in range(0, basis.shape[1], width(basis)):
        store(basis, (new, j), load(basis, (new, j)) * (1 / (length + 1e-30)))
    return last, float(length)


@inlined
def _remove(basis: np.ndarray, new: int, first: int, stop: int, along: np.ndarray) -> None:
    """Take its components along some rows out of the row `new`, and leave them in `along`."""
    for k in range(first, stop):
        along[k] = _dot(basis, k, new)
    for j in range(0, basis.shape[1], width(basis)):
        rest = load(basis, (new, j))
        for k in range(first, stop):
            rest -= along[k] * load(basis, (k, j))
        store(basis, (new, j), rest)


@inlined
def _dot(basis: np.ndarray, a: int, b: int) -> float:
    sums = zeros(basis)
    for j in range(0, basis.shape[1], width(basis)):
        sums += load(basis, (a, j)) * load(basis, (b, j))
    return total(sums)


@compiled
def _eigenvalues(diagonal: np.ndarray, beside: np.ndarray, n: int, count: int) -> np.ndarray:
    """The top eigenvalues of a tridiagonal matrix, each in a lane, by Sturm counts at two probes.

    LAPACK takes longer over this small problem than all the Lanczos steps together. The result is
    padded.
    """
    bound = 1e-30
    for i in range(n):
        bound = max(bound, abs(diagonal[i]) + beside[i] + beside[max(i - 1, 0)])
    values = np.arange(0.0, count + width(diagonal))
    for j in range(0, count, width(values)):
        higher, low, step = load(values, (j,)), zeros(values), bound
        for _ in range(TRISECTIONS):
            step /= 3
            near = far = zeros(values) + 1
            above_near = above_far = zeros(values)
            for i in range(n):
                entry, coupling = diagonal[i] - low, beside[i - 1] ** 2 if i else 0.0
                near, far = entry - step - coupling / near, entry - 2 * step - coupling / far
                above_near, above_far = above_near + (near > 0), above_far + (far > 0)
            low += step * ((above_near > higher) + (above_far > higher))
        store(values, (j,), low)
    return values


@compiled
def _eigenvectors(
    diagonal: np.ndarray, beside: np.ndarray, n: int, values: np.ndarray, count: int
) -> np.ndarray:
    """Their eigenvectors, as rows, by twisted factorisations. `values` is padded."""
    vectors, lanes = np.empty((count, n), np.float32), width(values)
    work = np.empty((3, n, lanes))
    for j in range(0, count, lanes):
        _twisted(diagonal, beside, load(values, (j,)), work)
        for k in range(j, min(count, j + lanes)):
            factor = 1 / np.sqrt(work[1, 0, k - j])
            for i in range(n):
                vectors[k, i] = work[0, i, k - j] * factor
    return vectors


@inlined
def _twisted(diagonal: np.ndarray, beside: np.ndarray, values: Any, work: np.ndarray) -> None:
    """Leave a vector for each lane of `values` in work[0], and its squared length in work[1, 0]."""
    vector, down, up, n, none = work[0], work[1], work[2], work.shape[1], zeros(work)
    # Eliminate from both ends. Each row keeps the ratio of its entry to the next one inwards.
    above = below = none
    for i in range(n):
        j, pivot = n - 1 - i, diagonal[i] - values + above
        falling = -beside[i] / nonzero(pivot, 1e-30)
        rising = -beside[max(j - 1, 0)] / nonzero(diagonal[j] - values + below, 1e-30)
        above, below = beside[i] * falling, beside[max(j - 1, 0)] * rising
        store(vector, (i, 0), pivot)
        store(down, (i, 0), falling)
        store(up, (j, 0), rising)
    # The two meet where the vector is largest, which is where their joint pivot is least.
    twist, best = none, none - np.inf
    for i in range(n):
        pivot = load(vector, (i, 0)) + (beside[i] * load(up, (i + 1, 0)) if i < n - 1 else none)
        closeness = 0 - pivot * pivot
        twist, best = twist + (closeness > best) * (i - twist), max(best, closeness)
    entry = squares = none
    for i in range(n - 1, -1, -1):
        entry = (twist > i) * load(down, (i, 0)) * entry + (twist > i - 1) - (twist > i)
        store(vector, (i, 0), entry)
    for i in range(n):
        entry = (i > twist) * load(up, (i, 0)) * entry + load(vector, (i, 0))
        store(vector, (i, 0), entry)
        squares += entry * entry
    store(down, (0, 0), squares)
