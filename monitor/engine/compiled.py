"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

from monitor.engine.version import VERSION

# Sums may be reordered; NaN keeps its meaning.
LIBERTIES = ("reassoc", "contract", "arcp", "nsz")


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and cache on disk."""
    # Numba would not notice a change in another file, whose code this function has taken in.
    function.__qualname__ += f"_{VERSION}"
    return njit(cache=True, nogil=True, error_model="numpy", fastmath=set(LIBERTIES))(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a small function in a hot loop, where a call would cost more than its work."""
    return njit(forceinline=True, error_model="numpy", fastmath=set(LIBERTIES))(function)
