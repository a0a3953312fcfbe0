"""Taking part of a batch."""

import numpy as np

from monitor.stream.rows import Readings, Rows


def select(batch: Rows | Readings, rows: slice | np.ndarray) -> Rows | Readings:
    times = None if batch.times is None else batch.times[rows]
    if isinstance(batch, Rows):
        return Rows(batch.channels, batch.values[rows], times)
    used, index = np.unique(batch.index[rows], return_inverse=True)
    return Readings(tuple(batch.channels[i] for i in used), index, batch.values[rows], times)
