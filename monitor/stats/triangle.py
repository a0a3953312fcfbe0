"""Compiled routines for a strip of a symmetric matrix: some rows, left of the diagonal.

A strip is flat, and holds the i cells of each row i from `start` to `stop`.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def squared_distances(columns: np.ndarray, start: int, stop: int, sign: float) -> np.ndarray:
    """Return a strip of sign·‖x[i] − x[j]‖², where `columns` is x transposed."""
    strip, at = np.empty((stop - start) * (start + stop - 1) // 2), 0
    for i in range(start, stop):
        row, at = strip[at : at + i], at + i
        for k in range(len(columns)):
            own = columns[k, i]
            for j in range(i):
                row[j] = (row[j] if k else 0.0) + sign * (columns[k, j] - own) ** 2
    return strip


@njit(cache=True, fastmath=True)
def add_to_totals(strip: np.ndarray, start: int, stop: int, totals: np.ndarray) -> None:
    """Add each cell to the totals of its row and of its column."""
    at = 0
    for i in range(start, stop):
        row, at, total = strip[at : at + i], at + i, 0.0
        for j in range(i):
            total += row[j]
            totals[j] += row[j]
        totals[i] += total


@njit(cache=True, fastmath={"reassoc", "contract"})
def centred_sums(
    first: np.ndarray, second: np.ndarray, start: int, stop: int, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Return Σuv, Σ(uv)², Σu² and Σv², where u = first − a[i] − a[j], and v likewise with b."""
    at, product, squared, of_u, of_v = 0, 0.0, 0.0, 0.0, 0.0
    for i in range(start, stop):
        left, right, at = first[at : at + i], second[at : at + i], at + i
        for j in range(i):
            u, v = left[j] - a[i] - a[j], right[j] - b[i] - b[j]
            product += u * v
            squared += (u * v) ** 2
            of_u += u * u
            of_v += v * v
    return np.array([product, squared, of_u, of_v])
