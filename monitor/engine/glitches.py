"""Find what a reference should not teach: extremes that it shows only once or twice."""

import numpy as np

from monitor.engine.rows import FLOOR

BLOCKS = 60
# A glitch stands this many times as far out as anything in the rest of the reference...
STANDS_OUT = 2
# ...in no more than this many separate episodes, which cover no more than this many blocks.
EPISODES, LONGEST = 2, 8


def abnormal_stretches(
    residuals: np.ndarray, vouched: np.ndarray, span: int
) -> list[tuple[int, int]]:
    """Return (first row, one past the last) of each. Weak ones show in means over `span` rows."""
    level, relation = residuals[:2]
    marked = np.zeros(len(level), bool)
    for own, implied in zip(level.T, relation.T, strict=True):
        # The rare blips of a channel that otherwise rests are all there is to learn of it.
        if np.count_nonzero(_peaks(distance := _distance(own))) > LONGEST:
            mean = np.convolve(np.nan_to_num(implied), np.ones(span) / span, "same")
            marked |= _lonely(distance) | _lonely(_distance(implied)) | _lonely(_distance(mean))
    found = np.flatnonzero(marked & ~vouched)
    groups = np.split(found, np.flatnonzero(np.diff(found) > span) + 1)
    return [(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]


def _distance(series: np.ndarray) -> np.ndarray:
    present = series[~np.isnan(series)]
    middle = np.median(present[:: len(present) // 2000 + 1]) if len(present) else 0
    return np.nan_to_num(np.abs(series - middle))


def _starts(n: int) -> np.ndarray:
    return np.arange(BLOCKS) * n // BLOCKS


def _peaks(distance: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(distance, _starts(len(distance)))


def _lonely(distance: np.ndarray) -> np.ndarray:
    """Mark the rows that lie far beyond all that the series shows again and again."""
    peaks = _peaks(distance)
    ranked = np.maximum(np.sort(peaks), 2 * FLOOR)
    # A spiky series stands out by nature, and its ordinary peaks show by how much.
    typical, high = ranked[BLOCKS // 2], ranked[-LONGEST - 1]
    natural = typical * (high / typical) ** 4
    for usual in ranked[-LONGEST - 1 : -1]:
        raised = peaks > usual
        episodes = np.cumsum(np.diff(raised, prepend=False) & raised) * raised
        standing = set(episodes[peaks >= max(STANDS_OUT * usual, natural)])
        if not standing:
            break
        chosen = np.isin(episodes, [*standing])
        if len(standing) <= EPISODES and peaks.max() >= STANDS_OUT * peaks[~chosen].max():
            lengths = np.diff(_starts(len(distance)), append=len(distance))
            edge = min(STANDS_OUT * usual, np.sqrt(usual * peaks.max()))
            return np.repeat(chosen, lengths) & (distance > edge)
    return np.zeros(len(distance), bool)
