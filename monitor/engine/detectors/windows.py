"""What the two windowed detectors share."""

import numpy as np

from monitor.engine.rows import Reference, Rows


def fresh_rows(rows: Rows, ends: np.ndarray, window: int, stride: int) -> np.ndarray:
    """How many rows each window has that the one before it lacked."""
    return np.where(rows.age[ends] == window, window, min(stride, window))


def usable_ends(reference: Reference) -> np.ndarray:
    """For each of the reference's windows: nearly all its rows were measured."""
    unusable = np.r_[0, np.cumsum(~reference.usable)]
    ends = reference.rows.ends + 1
    return unusable[ends] - unusable[ends - reference.window] <= reference.window // 8


def hold(rows: Rows, evidence: np.ndarray, window: int, out: np.ndarray) -> None:
    """Give each row the latest window's evidence. `evidence[0]` is from before these rows."""
    out[:] = evidence[np.searchsorted(rows.ends, np.arange(len(out)), side="right")]
    out[rows.age < window] = np.nan


def per_row(reference: Reference, evidence: np.ndarray) -> np.ndarray:
    """Spread the evidence of the reference's windows over its rows."""
    out = np.empty(len(reference.rows.age))
    hold(reference.rows, np.r_[np.nan, evidence], reference.window, out)
    return out
