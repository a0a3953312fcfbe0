"""`min_change`: take out of each row the departures that are too small to matter."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.parts import Float1, Float3, Int1, Part

# How quickly the offset that is taken off the values follows a channel's departure.
RATE = 0.25


@dataclass(frozen=True)
class Tolerance(Part):
    """Forgives the channels `columns` up to `amounts`, in standard deviations."""

    CARRIED: ClassVar = ("offsets",)

    columns: Int1  # (k,)
    amounts: Float1  # (k,)
    # (2, k, M): how far each pulls the others' two predictions.
    slopes: Float3
    offsets: Float1  # (k,)

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty(0), np.empty((2, 0, 0)), np.empty(0))


@compiled
def forgive(tolerance: Tolerance, z: np.ndarray, residuals: np.ndarray) -> None:
    """Take the tolerated offsets off the rows `z` (n, M), and shorten their residuals.

    Those are a channel's own, and those that its departure pulls along.
    """
    offsets, m = tolerance.offsets, z.shape[1]
    for t in range(len(z)):
        bands = np.zeros((3, m))
        for k in range(len(offsets)):
            column, amount = tolerance.columns[k], tolerance.amounts[k]
            departure = residuals[1, t, column]
            departure = min(max(departure, -amount), amount) if departure == departure else 0.0
            offsets[k] += RATE * (departure - offsets[k])
            z[t, column] -= offsets[k]
            for view in range(3):
                bands[view, column] += amount
                for j in range(m if view else 0):
                    bands[view, j] += abs(departure) * tolerance.slopes[view - 1, k, j]
        for view in range(3):
            for j in range(m):
                residual, band = residuals[view, t, j], bands[view, j]
                residuals[view, t, j] = residual - min(max(residual, -band), band)
