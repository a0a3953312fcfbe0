"""What the two windowed detectors share."""

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.rows import Reference, Rows


def fresh_rows(rows: Rows, ends: np.ndarray, window: int, stride: int) -> np.ndarray:
    """How many rows each window has that the one before it lacked."""
    return np.where(rows.age[ends] == window, window, min(stride, window))


def usable_ends(reference: Reference) -> np.ndarray:
    """For each of the reference's windows: nearly all its rows were measured."""
    unusable = np.r_[0, np.cumsum(~reference.usable)]
    ends = reference.rows.ends + 1
    return unusable[ends] - unusable[ends - reference.window] <= reference.window // 8


@compiled
def hold(
    ends: np.ndarray, age: np.ndarray, evidence: np.ndarray, window: int, out: np.ndarray
) -> None:
    """Give each row the latest window's evidence. `evidence[0]` is from before these rows."""
    latest = 0
    for t in range(len(out)):
        latest += latest < len(ends) and ends[latest] == t
        for j in range(out.shape[1]):
            out[t, j] = evidence[latest, j] if age[t] >= window else np.nan


def per_row(reference: Reference, evidence: np.ndarray) -> np.ndarray:
    """Spread the evidence of the reference's windows over its rows."""
    rows, out = reference.rows, np.empty((len(reference.z), 1))
    hold(rows.ends, rows.age, np.r_[np.nan, evidence].reshape(-1, 1), reference.window, out)
    return out[:, 0]
