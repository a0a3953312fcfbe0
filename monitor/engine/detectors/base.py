"""The detector protocol."""

from typing import Any, ClassVar, Protocol, Self

import numpy as np

from monitor.engine.rows import Reference, Rows
from monitor.engine.settings import Settings


class Detector(Protocol):
    """Turns conditioned rows into evidence, in normal deviates: about 5 is one in a million.

    A detector is a frozen dataclass of arrays and numbers, so that it can be stored. Its evidence
    for a row depends on that row and earlier ones alone, however the rows are batched. It names the
    arrays that any row may change in `CARRIED`, and those that a stride's end changes in `SLID`.
    The default detectors are compiled, and `core` calls them itself.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # The evidence speaks of a whole window, and so outlives a fault.
    windowed: ClassVar[bool]

    @property
    def limit(self) -> float:
        """The evidence at which the verdict is 1. Left infinite, it is set from the budget."""

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        """Return the detector, and its evidence (n,) on rows that were held out of a like fit."""

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        """Fill `out` (n, M + 1) with each channel's evidence and then the row's, NaN if none."""
