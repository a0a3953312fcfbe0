"""Compiled routines for a strip of a symmetric matrix: some rows, left of the diagonal.

A strip is flat, and holds the i cells of each row i from `start` to `stop`.
"""

from math import factorial

import numpy as np
from numba import njit

# `columns` are a table transposed, with zeros added to make a multiple of this many.
AT_ONCE = 4
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))
# Adding this rounds to a whole number, and leaves it in the last bits as a float's exponent.
_ROUNDER = 1.5 * 2**52 + 1023


@njit(cache=True, fastmath={"contract"})
def fill_distances(columns: np.ndarray, start: int, stop: int, strip: np.ndarray) -> None:
    """Write ‖x[i] − x[j]‖² into a strip."""
    at = 0
    for i in range(start, stop):
        row, at = strip[at : at + i], at + i
        for k in range(0, len(columns), AT_ONCE):
            own = columns[k, i], columns[k + 1, i], columns[k + 2, i], columns[k + 3, i]
            for j in range(i):
                total = row[j] if k else 0.0
                for step in range(AT_ONCE):
                    total += (columns[k + step, j] - own[step]) ** 2
                row[j] = total


@njit(cache=True, fastmath={"contract"})
def sample_distances(columns: np.ndarray, count: int) -> np.ndarray:
    """Return the positive squared distances among so many pairs, spread evenly over all."""
    sample, found, n = np.empty(count), 0, columns.shape[1]
    for draw in range(count):
        # Steps of the golden ratio fall in time with no cycle in the rows.
        i, j, total = int(draw / count * n), int((draw * 0x9E3779B9 & 0xFFFFFFFF) * n >> 32), 0.0
        for k in range(len(columns)):
            total += (columns[k, j] - columns[k, i]) ** 2
        sample[found] = total
        found += total > 0
    return sample[:found]


@njit(cache=True)
def sift(strip: np.ndarray, low: float, high: float, counts: np.ndarray) -> np.ndarray:
    """Return the cells between low and high. Count those = 0, < low, ≤ low and ≤ high."""
    between = np.zeros(len(strip) + -len(strip) % 8, np.bool_)
    zeros = below = to_low = to_high = 0
    for j in range(len(strip)):
        cell = strip[j]
        between[j] = (low < cell) & (cell < high)
        zeros += cell == 0
        below += cell < low
        to_low += cell <= low
        to_high += cell <= high
    for at, count in enumerate((zeros, below, to_low, to_high)):
        counts[at] += count
    return _marked(strip, between)


@njit(cache=True)
def _marked(cells: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return cells[marks] for scattered marks: skip eight at a time, and never branch on one."""
    words, count = marks.view(np.uint64), np.uint64(0)
    starts = np.empty(len(words) + 1, np.uint64)
    for word in range(len(words)):
        starts[count] = 8 * word
        count += np.uint64(words[word] != 0)
    kept, found, last = np.empty(8 * len(starts[:count])), np.uint64(0), np.uint64(len(cells) - 1)
    for start in starts[:count]:
        for step in range(8):
            at = start + np.uint64(step)
            kept[found] = cells[min(at, last)]
            found += np.uint64(marks[at])
    return kept[:found].copy()


@njit(cache=True, fastmath={"contract"})
def to_kernel(strip: np.ndarray, gamma: float) -> None:
    """Turn each d into exp(−γd), to within 1e-15. Unlike a call of `exp`, this vectorises."""
    for j in range(len(strip)):
        power = max(strip[j] * (-gamma / np.log(2)), -1000.0)
        whole = np.float64(power + _ROUNDER)
        rest, value = (power - (whole - _ROUNDER)) * np.log(2), 0.0
        for coefficient in _TAYLOR:
            value = value * rest + coefficient
        strip[j] = value * np.int64(whole.view(np.int64) << 52).view(np.float64)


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
