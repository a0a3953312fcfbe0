"""The detector protocol."""

from typing import ClassVar, Protocol, Self

import numpy as np

from monitor.engine.rows import Reference, Rows
from monitor.engine.settings import Settings


class Detector(Protocol):
    """Turns conditioned rows into evidence, in normal deviates: about 5 is one in a million.

    A detector is a dataclass of arrays and numbers, so that it can be stored. Its evidence for
    a row depends on that row and earlier ones alone, however the rows are batched. Arrays
    that it changes from row to row, rather than at a stride's end, are named in `CARRIED`.
    """

    # The evidence speaks of a whole window, and so outlives a fault.
    windowed: ClassVar[bool]
    # The evidence at which the verdict is 1. Left infinite, it is set from the budget.
    limit: float

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        """Return the detector, and its evidence (n,) on rows that were held out of a like fit."""

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        """Fill `out` (n, M + 1) with each channel's evidence and then the row's, NaN if none."""
