"""Normalised HSIC of every pair of channels over a sliding window.

A value is replaced by its rank among the reference's, on a grid of LEVELS steps from 0 to 1. On
that interval the Gaussian kernel has a tiny numerical rank, so a table gives each value a few
features, and one running cross-product of all features holds every pair.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from monitor.engine.compiled import compiled

# Half as much again as the median rule gives for uniform ranks. The finer kernel sees shapes such
# as |x| = |y| sooner; a still finer one would need more features.
GAMMA = 17.5
FEATURES = 8
LEVELS = 256
# Rounding builds up in the running sums, so they are rebuilt after this many strides.
REBUILD_EVERY = 64
# A channel whose features vary less than this over a window shows no dependence either way.
FLAT = 2e-3
# Ranks are looked up on this many even steps of z / (1 + |z|).
CELLS = 2048


@cache
def _feature_table() -> np.ndarray:
    """The kernel's leading eigenfunctions, weighted to the ends, where windows crowd together."""
    grid = np.linspace(0, 1, LEVELS)
    weights = (grid * (1 - grid) + 0.002) ** -1.5
    centring, roots = np.eye(LEVELS) - weights / weights.sum(), np.sqrt(weights)[:, None]
    gram = centring @ np.exp(-GAMMA * (grid[:, None] - grid) ** 2) @ centring.T
    values, vectors = np.linalg.eigh(roots * gram * roots.T)
    table = vectors[:, -FEATURES:] * np.sqrt(values[-FEATURES:]) / roots
    return np.ascontiguousarray(table * np.sign(table[0]), np.float32)


@dataclass
class SlidingHsic:
    """Follows all pairs among `columns`, in the order of `np.triu_indices(M, 1)`."""

    window: int
    columns: np.ndarray  # (M,)
    ranks: np.ndarray  # (M, CELLS), as levels
    # For each feature a, the (M, (FEATURES − a)·M) products with itself and later ones, end to end.
    products: np.ndarray
    sums: np.ndarray  # (FEATURES · M,)
    strides: np.ndarray  # since the last rebuild

    @classmethod
    def fit(cls, z: np.ndarray, columns: np.ndarray, window: int) -> "SlidingHsic":
        counts = np.array([np.bincount(_cell(z[:, j]), minlength=CELLS) for j in columns])
        ranks = (counts.cumsum(axis=1) - counts / 2) / len(z)
        m = len(columns)
        return cls(
            window,
            columns,
            np.rint(ranks * (LEVELS - 1)).astype(np.uint8),
            np.zeros(m * m * FEATURES * (FEATURES + 1) // 2, np.float32),
            np.zeros(FEATURES * m),
            np.zeros(1, np.int64),
        )

    def levels(self, z: np.ndarray) -> np.ndarray:
        cells = _cell(z[:, self.columns]) + np.arange(len(self.columns)) * CELLS
        return np.ascontiguousarray(self.ranks.take(cells))

    def slide(self, z: np.ndarray, ends: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """Return (windows, pairs), NaN where a channel is flat. `z` holds the leaving rows too."""
        return _slide(
            self.levels(z), ends, fresh, self.window, _feature_table(),
            self.products, self.sums, self.strides,
        )  # fmt: skip


def _cell(z: np.ndarray) -> np.ndarray:
    return ((z / (1 + np.abs(z)) + 1) * (CELLS / 2 - 1) + 0.5).astype(np.intp)


@compiled
def _slide(
    levels: np.ndarray,
    ends: np.ndarray,
    fresh: np.ndarray,
    window: int,
    table: np.ndarray,
    products: np.ndarray,
    sums: np.ndarray,
    strides: np.ndarray,
) -> np.ndarray:
    m = levels.shape[1]
    out = np.empty((len(ends), m * (m - 1) // 2), np.float32)
    for w in range(len(ends)):
        entering = leaving = fresh[w]
        strides[0] += 1
        if 2 * entering >= window or strides[0] >= REBUILD_EVERY:
            entering, leaving, strides[0] = window, 0, 0
            products[:], sums[:] = 0, 0
        features = np.empty((FEATURES * m, entering + leaving), np.float32)
        for t in range(entering + leaving):
            row = levels[ends[w] - (t if t < entering else window + t - entering)]
            for j in range(m):
                for a in range(FEATURES):
                    features[a * m + j, t] = table[row[j], a]
        _normalise(_update(features, entering, window, products, sums), window, out[w])
    return out


@compiled
def _update(
    features: np.ndarray, entering: int, window: int, products: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Add the first `entering` columns, take off the rest, and sum squared centred products.

    Adding its transpose to the (M, M) result gives each pair's ‖cross-covariance‖².
    """
    m = len(features) // FEATURES
    signed, means = np.empty_like(features), np.empty(len(features), np.float32)
    for f in range(len(features)):
        change = np.float32(0)
        for t in range(features.shape[1]):
            signed[f, t] = features[f, t] if t < entering else -features[f, t]
            change += signed[f, t]
        sums[f] += change
        means[f] = sums[f] / np.sqrt(window)
    squares, offset = np.zeros((m, m), np.float32), 0
    for a in range(FEATURES):
        changes = np.dot(signed[a * m : (a + 1) * m], features[a * m :].T)
        for i in range(m):
            total, mean = squares[i], means[a * m + i]
            for b in range(FEATURES - a):
                kept, added, others = products[offset:], changes[i, b * m :], means[(a + b) * m :]
                weight = np.float32(1 if b else 0.5)
                for j in range(m):
                    product = kept[j] + added[j]
                    kept[j] = product
                    total[j] += weight * (product - mean * others[j]) ** 2
                offset += m
    return squares


@compiled
def _normalise(squares: np.ndarray, window: int, out: np.ndarray) -> None:
    m, pair = len(squares), 0
    factors = np.empty(m, np.float32)
    for j in range(m):
        size = np.sqrt(2 * squares[j, j])
        factors[j] = 1 / size if size > FLAT * window else np.nan
    for i in range(m):
        for j in range(i + 1, m):
            out[pair] = (squares[i, j] + squares[j, i]) * factors[i] * factors[j]
            pair += 1
