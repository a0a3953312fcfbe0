"""Products of small matrices. BLAS spends as long on packing these as on multiplying them."""

from typing import Any

import numpy as np

from monitor.engine.compiled import compiled, in_place, inlined
from monitor.engine.lanes import BLOCK, store, widen, width, zeros
from monitor.engine.parts import CACHE_LINE

# Rows are taken this many at a time, so that they stay in the cache while all of `b` passes.
ROWS = 96


def padded(matrix: np.ndarray, crowding: int = 8) -> np.ndarray:
    """Add columns of zeros, so that each row is a whole number of blocks.

    Rows that are a round number of blocks apart crowd into a few of the cache's places, so that
    number is never a multiple of `crowding`.
    """
    block = BLOCK // matrix.itemsize
    blocks = -(-matrix.shape[-1] // block)
    blocks += blocks % crowding == 0
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, blocks * block - matrix.shape[-1])])


@compiled
def scratch(rows: int, columns: int, kind: Any) -> np.ndarray:
    """An unfilled matrix that starts on a cache line."""
    memory = np.empty(rows * columns + CACHE_LINE // 4, kind)
    skip = -np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize
    return memory[skip : skip + rows * columns].reshape((rows, columns))


@inlined
def tile(a: np.ndarray, i: int, b: np.ndarray, j: int) -> tuple[Any, Any, Any, Any]:
    """Rows i to i + 3 of a·b, as lanes from column j on."""
    first = second = third = fourth = zeros(a)
    for k in range(len(b)):
        lanes = widen(b, (k, j), a)
        first += a[np.uint64(i), k] * lanes
        second += a[np.uint64(i + 1), k] * lanes
        third += a[np.uint64(i + 2), k] * lanes
        fourth += a[np.uint64(i + 3), k] * lanes
    return first, second, third, fourth


@inlined
def strip(a: np.ndarray, i: int, b: np.ndarray, j: int) -> Any:
    """Row i alone. Four partial sums keep the processor from waiting on one."""
    first = second = third = fourth = zeros(a)
    row, whole = a[i], len(b) // 4 * 4
    for k in range(0, whole, 4):
        first += row[k] * widen(b, (k, j), a)
        second += row[k + 1] * widen(b, (k + 1, j), a)
        third += row[k + 2] * widen(b, (k + 2, j), a)
        fourth += row[k + 3] * widen(b, (k + 3, j), a)
    for k in range(whole, len(b)):
        first += row[k] * widen(b, (k, j), a)
    return (first + second) + (third + fourth)


@compiled
def product(a: np.ndarray, b: np.ndarray, columns: int) -> np.ndarray:
    """Return a[:, :len(b)] @ b[:, :columns], padded, in the precision of `a`. `b` is `padded`."""
    out = scratch(len(a), columns + -columns % (BLOCK // a.itemsize), a.dtype)
    for top in range(0, len(a), ROWS):
        _multiply(a[top : top + ROWS], b, out[top : top + ROWS])
    return out


@in_place
def _multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    whole = len(a) // 4 * 4
    for j in range(0, out.shape[1], width(a)):
        for i in range(0, whole, 4):
            first, second, third, fourth = tile(a, i, b, j)
            store(out, (i, j), first)
            store(out, (i + 1, j), second)
            store(out, (i + 2, j), third)
            store(out, (i + 3, j), fourth)
        for i in range(whole, len(a)):
            store(out, (i, j), strip(a, i, b, j))
