"""What the two windowed detectors share."""

import numpy as np

from monitor.engine.compiled import compiled, in_place
from monitor.engine.rows import Reference, Rows


@compiled
def fresh_rows(age: np.ndarray, ends: np.ndarray, window: int, stride: int) -> np.ndarray:
    """How many rows each window has that the one before it lacked."""
    fresh = np.empty_like(ends)
    for w, end in enumerate(ends):
        fresh[w] = window if age[end] == window else min(stride, window)
    return fresh


def usable_ends(reference: Reference) -> np.ndarray:
    """For each of the reference's windows: nearly all its rows were measured."""
    unusable = np.r_[0, np.cumsum(~reference.usable)]
    ends = reference.rows.ends + 1
    return unusable[ends] - unusable[ends - reference.window] <= reference.window // 8


@in_place
def hold(rows: Rows, window: int, latest: np.ndarray, out: np.ndarray) -> None:
    """Carry the evidence at each stride's end over the next rows. `latest` keeps it meanwhile."""
    w = 0
    for t in range(len(out)):
        if w < len(rows.ends) and rows.ends[w] == t:
            for j in range(len(latest)):
                latest[j] = out[t, j]
            w += 1
        for j in range(len(latest)):
            out[t, j] = latest[j] if rows.age[t] >= window else np.nan


def per_row(reference: Reference, evidence: np.ndarray) -> np.ndarray:
    """Spread the evidence of the reference's windows over its rows."""
    out = np.empty((len(reference.z), 1))
    out[reference.rows.ends, 0] = evidence
    hold(reference.rows, reference.window, np.full(1, np.nan), out)
    return out[:, 0]
