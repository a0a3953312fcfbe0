"""Choose which rows of a reference to learn from, and in what order."""

import numpy as np

from monitor.engine.rows import FOLDS

MOST_CELLS, FEWEST_ROWS, MOST_ROWS = 2_000_000, 8_000, 60_000
BLOCKS = 60


def excerpt(x: np.ndarray, vouched: np.ndarray, window: int) -> np.ndarray:
    """Return row numbers. Their count is bounded, and so are a fit's time and memory.

    What the user vouched for may have happened only once, so every fold gets some or all of it,
    and it is then learned like anything that the reference shows again and again.
    """
    if vouched.all() or not vouched.any():
        return _sample(x, window)
    plain, extra = (np.flatnonzero(m)[_sample(x[m], window)] for m in (~vouched, vouched))
    size = min(len(extra), max(-(-len(extra) // FOLDS), 4 * window))
    starts = np.linspace(0, len(extra) - size, FOLDS).astype(int)
    parts = zip(np.array_split(plain, FOLDS), starts, strict=True)
    return np.concatenate([np.r_[part, extra[start : start + size]] for part, start in parts])


def _sample(x: np.ndarray, window: int) -> np.ndarray:
    """All rows or, of too many, blocks spread evenly and those that reach farthest out.

    The second kind keeps in what is rare but regular, such as a nightly job.
    """
    most = int(np.clip(MOST_CELLS // x.shape[1], FEWEST_ROWS, MOST_ROWS))
    length = max(most // BLOCKS, 4 * window)
    wanted, count = max(most // length, 5), len(x) // length
    if count <= wanted:
        return np.arange(len(x))
    blocks = x[: count * length].reshape(count, length, -1)
    low, high = np.fmin.reduce(blocks, axis=1), np.fmax.reduce(blocks, axis=1)
    extremes = np.ma.masked_invalid(np.hstack([low, high]))
    distance = np.abs(extremes - np.ma.median(extremes, axis=0))
    reach = (distance / distance.mean(axis=0)).filled(0).max(axis=1)
    even = np.linspace(0, count - 1, wanted - wanted // 4).astype(int)
    chosen = np.union1d(even, np.argsort(-reach, kind="stable")[: wanted // 4])
    return (chosen[:, None] * length + np.arange(length)).ravel()
