"""Conditioned rows, as every detector sees them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.errors import InputError, suggest

FOLDS = 5
# Nearly exact relations break on rounding, so nothing is trusted below this many deviations.
FLOOR = 0.03


class Rows(NamedTuple):
    """A run of n rows of M channels, in standard deviations of the reference."""

    # (past + n, M), finite: missing and stuck cells are filled in. The last n rows are the new.
    z: np.ndarray
    # (n, M): the cell was really measured.
    known: np.ndarray
    # (n,): rows since the last break, this one included.
    age: np.ndarray
    # Which of the n rows complete a stride.
    ends: np.ndarray
    # (ends, M): so much of the channel was filled in that this window says nothing of it.
    absent: np.ndarray
    # (3, n, M): each cell's departure from its channel's mean, from what the other channels imply,
    # and from what they and the last few rows imply. NaN where it cannot be judged.
    residuals: np.ndarray

    @property
    def past(self) -> int:
        return len(self.z) - len(self.age)

    @property
    def usable(self) -> np.ndarray:
        """(n,): the row holds a measurement."""
        return np.asarray(self.known.any(axis=1))


@dataclass(slots=True)
class Reference:
    """The reference, with residuals from held-out fits, and the shape of the windows."""

    rows: Rows
    channels: tuple[str, ...]
    window: int
    stride: int
    # Sets of columns, among which pairs are formed.
    groups: list[np.ndarray]
    # (M,): how many independent samples each channel is worth.
    effective: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.rows.z[self.rows.past :]

    @property
    def usable(self) -> np.ndarray:
        return self.rows.usable


def trial_stride(window: int, stride: int) -> int:
    """The reference is tried at short strides: long ones would step over its worst windows."""
    return min(stride, window // 8)


def folds(usable: np.ndarray) -> Iterator[slice]:
    """Cut rows into contiguous blocks with equal shares of the usable ones."""
    cuts = np.searchsorted(np.cumsum(usable), usable.sum() * np.arange(1, FOLDS) // FOLDS, "right")
    edges = [0, *cuts.tolist(), len(usable)]
    return map(slice, edges, edges[1:])


def column(name: str, channels: tuple[str, ...], setting: str) -> int:
    """Find the channel that a setting names."""
    if name not in channels:
        raise InputError(f"{setting}: there is no channel {name!r}; {suggest(str(name), channels)}")
    return channels.index(name)
