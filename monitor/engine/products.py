"""Products of small matrices. BLAS spends as long on packing these as on multiplying them."""

from typing import Any

import numpy as np

from monitor.engine.compiled import compiled, inlined
from monitor.engine.lanes import BLOCK, load, store, width, zeros
from monitor.engine.parts import CACHE_LINE


def padded(matrix: np.ndarray) -> np.ndarray:
    """Add columns of zeros, so that each row is a whole number of blocks."""
    block = BLOCK // matrix.itemsize
    blocks = -(-matrix.shape[1] // block)
    # Rows that are whole kilobytes apart would crowd into a few of the cache's places.
    blocks += blocks % 8 == 0
    return np.pad(matrix, [(0, 0), (0, blocks * block - matrix.shape[1])])


@compiled
def scratch(rows: int, like: np.ndarray) -> np.ndarray:
    """An unfilled matrix with rows like those of `like`, which starts on a cache line."""
    size = rows * like.shape[1]
    memory = np.empty(size + CACHE_LINE // like.itemsize, like.dtype)
    skip = -np.int64(memory.ctypes.data) % CACHE_LINE // like.itemsize
    return memory[skip : skip + size].reshape((rows, like.shape[1]))


@inlined
def tile(a: np.ndarray, i: int, b: np.ndarray, j: int) -> tuple[Any, Any, Any, Any]:
    """Rows i to i + 3 of a·b, as lanes from column j on."""
    first = second = third = fourth = zeros(b)
    for k in range(len(b)):
        lanes = load(b, (k, j))
        first += a[np.uint64(i), k] * lanes
        second += a[np.uint64(i + 1), k] * lanes
        third += a[np.uint64(i + 2), k] * lanes
        fourth += a[np.uint64(i + 3), k] * lanes
    return first, second, third, fourth


@inlined
def strip(a: np.ndarray, i: int, b: np.ndarray, j: int) -> Any:
    """Row i alone. Four partial sums keep the processor from waiting on one."""
    first = second = third = fourth = zeros(b)
    row, whole = a[i], len(b) // 4 * 4
    for k in range(0, whole, 4):
        first += row[k] * load(b, (k, j))
        second += row[k + 1] * load(b, (k + 1, j))
        third += row[k + 2] * load(b, (k + 2, j))
        fourth += row[k + 3] * load(b, (k + 3, j))
    for k in range(whole, len(b)):
        first += row[k] * load(b, (k, j))
    return (first + second) + (third + fourth)


@compiled
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a[:, :len(b)] @ b, where `b` is `padded`."""
    out, whole = scratch(len(a), b), len(a) // 4 * 4
    for j in range(0, b.shape[1], width(b)):
        for i in range(0, whole, 4):
            first, second, third, fourth = tile(a, i, b, j)
            store(out, (i, j), first)
            store(out, (i + 1, j), second)
            store(out, (i + 2, j), third)
            store(out, (i + 3, j), fourth)
        for i in range(whole, len(a)):
            store(out, (i, j), strip(a, i, b, j))
    return out
