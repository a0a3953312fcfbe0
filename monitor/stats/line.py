"""Compiled routines for one channel, whose values can be sorted and whose kernel has low rank."""

import numpy as np
from numba import njit


@njit(cache=True)
def _pairs_within(ordered: np.ndarray, gap: float) -> int:
    count = first = 0
    for last in range(len(ordered)):
        while ordered[last] - ordered[first] > gap:
            first += 1
        count += last - first
    return count


@njit(cache=True)
def middle_gaps(ordered: np.ndarray) -> tuple[float, float]:
    """Return the two middle positive differences of sorted values, not all equal, in O(n)."""
    n = len(ordered)
    ties = _pairs_within(ordered, 0.0)
    positive = n * (n - 1) // 2 - ties
    rank = ties + (positive + 1) // 2
    # Positive floats sort as their bits do, so bisecting the bits ends within 63 steps.
    low, high = 0, int(np.float64(ordered[-1] - ordered[0]).view(np.int64))
    gap = 0.0
    while low <= high:
        middle = low + (high - low) // 2
        gap = np.int64(middle).view(np.float64)
        count = _pairs_within(ordered, gap)
        if count == rank or low == high:
            break
        low, high = (middle + 1, high) if count < rank else (low, middle)
    lower, upper, first = 0.0, np.inf, 0
    for last in range(n):
        while ordered[last] - ordered[first] > gap:
            first += 1
        lower = max(lower, ordered[last] - ordered[first])
        if first:
            upper = min(upper, ordered[last] - ordered[first - 1])
    return lower, lower if positive % 2 or count > rank else upper


@njit(cache=True, fastmath=True)
def _eliminate(factor: np.ndarray, rank: int, pivot: int, left: np.ndarray) -> None:
    """Turn factor[rank], the matrix's row at `pivot`, into the next row of its Cholesky factor."""
    row = factor[rank]
    if rank:
        row -= factor[:rank, pivot].copy() @ factor[:rank]
    scale = 1 / np.sqrt(left[pivot])
    for i in range(len(row)):
        row[i] *= scale
        left[i] -= row[i] * row[i]
    left[pivot] = 0


@njit(cache=True)
def kernel_factor(x: np.ndarray, gamma: float, tolerance: float, max_rank: int) -> np.ndarray:
    """Return F, shape (rank, n), with FᵀF within `tolerance` of the Gram matrix of x, shape (n,).

    This is a pivoted Cholesky factorisation. If it has `max_rank` rows, it was cut short.
    """
    factor, left = np.empty((max_rank, len(x))), np.ones(len(x))
    for rank in range(max_rank):
        pivot = int(np.argmax(left))
        if left[pivot] <= tolerance:
            return factor[:rank]
        for i in range(len(x)):
            factor[rank, i] = np.exp(-gamma * (x[i] - x[pivot]) ** 2)
        _eliminate(factor, rank, pivot, left)
    return factor


@njit(cache=True)
def squared_factor(root: np.ndarray, tolerance: float, max_rank: int) -> np.ndarray:
    """Like `kernel_factor`, for the elementwise square of rootᵀ·root.

    The tolerance is relative to each diagonal entry, since those of a mostly tied channel
    differ by many orders of magnitude.
    """
    diagonal = np.zeros(root.shape[1])
    for row in root:
        diagonal += row * row
    diagonal = diagonal**2 + 1e-300
    factor, left = np.empty((max_rank, len(diagonal))), diagonal.copy()
    for rank in range(max_rank):
        pivot = int(np.argmax(left / diagonal))
        if left[pivot] <= tolerance * diagonal[pivot]:
            return factor[:rank]
        factor[rank] = (root[:, pivot].copy() @ root) ** 2
        _eliminate(factor, rank, pivot, left)
    return factor
