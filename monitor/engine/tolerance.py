"""`min_change`: take out of each row the departures that are too small to matter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.rows import Rows

# How quickly the offset that is taken off the values follows a channel's departure.
RATE = 0.25


@dataclass
class Tolerance:
    """Forgives the channels `columns` up to `amounts`, in standard deviations."""

    CARRIED: ClassVar = ("offsets",)

    columns: np.ndarray  # (k,)
    amounts: np.ndarray  # (k,)
    # (2, k, M): how far each pulls the others' two predictions.
    slopes: np.ndarray
    offsets: np.ndarray  # (past, k)

    def level_out(self, rows: Rows) -> np.ndarray:
        """Take the tolerated offsets off `rows.z`, and return each row's own departures (n, k)."""
        departures = np.nan_to_num(rows.residuals[1][:, self.columns])
        departures = departures.clip(-self.amounts, self.amounts)
        offsets = np.vstack([self.offsets, departures])
        _follow(offsets, rows.past)
        self.offsets[:] = offsets[-rows.past :]
        rows.z = rows.z.copy()
        rows.z[:, self.columns] -= offsets
        return departures

    def forgive(self, rows: Rows) -> None:
        """Also shorten the residuals: a channel's own, and those that its departure pulls along."""
        bands = np.zeros(rows.residuals.shape)
        bands[1:] = np.abs(self.level_out(rows)) @ self.slopes
        bands[:, :, self.columns] += self.amounts
        rows.residuals -= rows.residuals.clip(-bands, bands)


@compiled
def _follow(offsets: np.ndarray, first: int) -> None:
    for t in range(first, len(offsets)):
        for j in range(offsets.shape[1]):
            offsets[t, j] = RATE * offsets[t, j] + (1 - RATE) * offsets[t - 1, j]
