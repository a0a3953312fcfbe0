"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk. Sums may be reordered; NaN keeps its meaning."""
    liberties = {"reassoc", "contract", "arcp", "nsz"}
    return njit(cache=True, nogil=True, error_model="numpy", fastmath=liberties)(function)
