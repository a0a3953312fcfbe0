"""Find what a reference should not teach: extremes that it shows only once or twice."""

import numpy as np

from monitor.engine.tune import P

BLOCKS = 60
# A glitch stands this many times as far out as anything in the rest of the reference...
STANDS_OUT = P("stands", 2.5)
# ...in no more than this many separate episodes, over no more than this many blocks.
EPISODES, LONGEST = int(P("episodes", 2)), int(P("longest", 8))


def lonely(series: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    """Mark the rows (n,) in which any column is far beyond all that it shows again and again.

    Nothing within `floor` of a column's median is marked.
    """
    n = len(series)
    starts = np.linspace(0, n, BLOCKS, endpoint=False).astype(int)
    marked = np.zeros(n, bool)
    for column, least in zip(series.T, np.broadcast_to(floor, series.shape[1]), strict=True):
        present = column[~np.isnan(column)]
        if len(present) < BLOCKS:
            continue
        distance = np.nan_to_num(np.abs(column - np.median(present[:: len(present) // 2000 + 1])))
        peaks = np.maximum.reduceat(distance, starts)
        typical, high = np.maximum(np.quantile(peaks, [0.5, 0.85]), least)
        # Spiky channels stand out by nature, and their block peaks show by how much.
        natural = typical * (high / typical) ** P("natural", 4)
        if np.sort(peaks)[-LONGEST - 1] == 0:
            continue
        for usual in np.maximum(np.sort(peaks)[-LONGEST - 1 : -1], least):
            high = peaks > usual
            if not high.any() or peaks.max() < max(STANDS_OUT * usual, natural):
                break
            episodes = np.cumsum(np.diff(high, prepend=False) & high) * high
            standing = np.unique(episodes[peaks >= max(STANDS_OUT * usual, natural)])
            if len(standing) <= EPISODES:
                blocks = np.repeat(np.isin(episodes, standing), np.diff(starts, append=n))
                marked |= blocks & (distance > usual)
                break
    return marked


def running_mean(series: np.ndarray, length: int) -> np.ndarray:
    """Centred means, in which a missing value counts as 0."""
    padded = np.pad(np.nan_to_num(series), ((length // 2 + 1, (length - 1) // 2), (0, 0)))
    sums = padded.cumsum(axis=0)
    return (sums[length:] - sums[:-length]) / length


def stretches(marked: np.ndarray, gap: int) -> list[tuple[int, int]]:
    """Runs of marked rows as (first, one past the last), joined across short gaps."""
    rows = np.flatnonzero(marked)
    groups = np.split(rows, np.flatnonzero(np.diff(rows) > gap) + 1)
    return [(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]
