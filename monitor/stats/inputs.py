"""Checks on what callers pass to the statistics."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import InputError

# Sums of squares of anything larger would overflow.
LARGEST = 1e150


def as_floats(data: ArrayLike, name: str) -> np.ndarray:
    """Return a float array of shape (rows, channels). A flat sequence is one channel."""
    try:
        if np.iscomplexobj(data):
            raise TypeError("it holds complex numbers")
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
        rows = np.asarray(data, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of numbers: {error}") from None
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"{name} must have the shape (rows, channels), not {rows.shape}")
    return rows


def as_rows(data: ArrayLike, name: str, at_least: int = 0, missing: bool = False) -> np.ndarray:
    """Like `as_floats`, but refuse too few rows and non-finite values (NaN passes if `missing`)."""
    rows = as_floats(data, name)
    if len(rows) < at_least:
        raise InputError(f"{name} has {len(rows)} rows; at least {at_least} are needed")
    bad = np.abs(rows) > LARGEST if missing else ~(np.abs(rows) <= LARGEST)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"{name} has {rows[row, column]} at row {row}, column {column}; "
            f"values must be finite, and within ±{LARGEST:g}"
        )
    return rows


def check_count(value: object, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")


def check_positive(value: object, name: str, below: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        bound = f" and below {below:g}" if below < np.inf else ""
        raise InputError(f"{name} must be a number above 0{bound}, not {value!r}")
