"""How the inner loops are compiled: on first use, with the result cached on disk."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from monitor.engine.version import VERSION

Function = Callable[..., Any]
# Sums may be reordered; NaN keeps its meaning.
LIBERTIES = ("reassoc", "contract", "arcp", "nsz")
# Numba's annotations leave out some of its options.
_jit: Any = partial(numba.njit, error_model="numpy", fastmath=set(LIBERTIES), no_cfunc_wrapper=True)


def compiled(function: Function, allocates: bool = True, **options: Any) -> Function:
    # Numba would not notice a change in another file, whose code this function has taken in.
    function.__qualname__ += f"_{VERSION}"
    return _jit(cache=True, nogil=True, _nrt=allocates, **options)(function)


def merged(function: Function) -> Function:
    """Copy a function into its caller, which must not be `in_place`.

    Numba optimises a function together with all that it calls, so each level delays the first run.
    """
    return compiled(function, inline="always")


def in_place(function: Function) -> Function:
    """For a function that neither makes an array nor is handed a new one by those that it calls.

    It need not count references to arrays, which would take longer than a row's arithmetic.
    """
    return compiled(function, allocates=False)


def inlined(function: Function) -> Function:
    """For a small `in_place` function in a hot loop. Only compiled code may call it."""
    return _jit(forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)
