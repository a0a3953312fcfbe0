"""Conditioned rows, as every detector sees them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

FOLDS = 5


@dataclass(slots=True)
class Rows:
    """A run of n rows of M channels, in standard deviations of the reference."""

    # (past + n, M), finite: missing and stuck cells are filled in. The last n rows are the new.
    z: np.ndarray
    # (n, M): the cell was really measured.
    known: np.ndarray
    # (n,): rows since the last break, this one included.
    age: np.ndarray
    # Which of the n rows complete a stride.
    ends: np.ndarray
    # (3, n, M): each cell's departure from its channel's mean, from what the other channels imply,
    # and from what they and the last few rows imply. NaN where it cannot be judged.
    residuals: np.ndarray

    @property
    def past(self) -> int:
        return len(self.z) - len(self.age)


@dataclass(slots=True)
class Reference:
    """The reference, with residuals from held-out fits, and the shape of the windows."""

    rows: Rows
    channels: tuple[str, ...]
    window: int
    stride: int
    # (3, M): the smallest departure that matters, in the residuals' units.
    deadband: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.rows.z[self.rows.past :]

    @property
    def usable(self) -> np.ndarray:
        """(n,): the row holds a measurement."""
        return self.rows.known.any(axis=1)


def folds(usable: np.ndarray) -> Iterator[slice]:
    """Cut rows into contiguous blocks with equal shares of the usable ones."""
    cuts = np.searchsorted(np.cumsum(usable), usable.sum() * np.arange(1, FOLDS) // FOLDS, "right")
    edges = [0, *cuts.tolist(), len(usable)]
    return map(slice, edges, edges[1:])
