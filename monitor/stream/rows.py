"""The two shapes in which every feed hands over its data.

Times are int64 nanoseconds since 1970, UTC. Values are float64, and NaN is a missing reading.
"""

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np


@dataclass(frozen=True, slots=True)
class Rows:
    """Wide records: `values[i, j]` is channel `channels[j]` at `times[i]`."""

    channels: tuple[str, ...]
    values: np.ndarray
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, slots=True)
class Readings:
    """One value at a time: `values[i]` is channel `channels[index[i]]` at `times[i]`."""

    channels: tuple[str, ...]
    index: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)


Shape = TypeVar("Shape", bound=Rows | Readings)


def select(batch: Shape, rows: slice | np.ndarray) -> Shape:
    """Take part of a batch."""
    times = None if batch.times is None else batch.times[rows]
    if isinstance(batch, Rows):
        return cast(Shape, Rows(batch.channels, batch.values[rows], times))
    used, index = np.unique(batch.index[rows], return_inverse=True)
    channels = tuple(batch.channels[i] for i in used)
    return cast(Shape, Readings(channels, index, batch.values[rows], times))
