"""Normalised HSIC of every pair of channels over a sliding window.

A value is replaced by its rank among the reference's, on a grid of LEVELS steps from 0 to 1. On
that interval the Gaussian kernel has a tiny numerical rank, so a table gives each value a few
features, and one running cross-product of all features holds every pair.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled, inlined, merged
from monitor.engine.lanes import BLOCK, load, store, width, zeros
from monitor.engine.parts import Byte2, Float1, Int1, Part, Single2
from monitor.engine.products import scratch, tile

# Half as much again as the median rule gives for uniform ranks. The finer kernel sees shapes such
# as |x| = |y| sooner; a still finer one would need more features.
GAMMA = 17.5
FEATURES = 8
LEVELS = 256
# Rounding builds up in the running sums, so they are rebuilt after this many strides.
REBUILD_EVERY = 64
# This stands for that count while the sums cover only the window's newer half.
HALF = REBUILD_EVERY + 1
# A channel whose features vary less than this over a window shows no dependence either way.
FLAT = 2e-3
# Ranks are looked up on this many even steps of z / (1 + |z|).
CELLS = 2048
# Features lie side by side in panels of this many, which hold this many channels.
PANEL = BLOCK // 4
ABREAST = PANEL // FEATURES
# How much of the old sums counts towards this window, and how much is kept for the next.
Shares = tuple[float, float]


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


@dataclass(frozen=True)
class SlidingHsic(Part):
    """Follows all pairs among `columns`, in the order of `np.triu_indices(M, 1)`."""

    SLID: ClassVar = ("products", "sums", "strides")

    window: int
    columns: Int1  # (M,)
    ranks: Byte2  # (M, CELLS), as levels
    table: Single2  # (LEVELS, FEATURES)
    # For each panel, the (PANEL, PANEL) products with earlier panels and itself, end to end.
    products: Single2
    sums: Float1  # (panels · PANEL,)
    strides: Int1  # since the last rebuild, or HALF

    @classmethod
    def fit(cls, z: np.ndarray, columns: np.ndarray, window: int) -> Self:
        counts = np.array([np.bincount(cell(z[:, j]), minlength=CELLS) for j in columns])
        ranks = (counts.cumsum(axis=1) - counts / 2) / len(z)
        panels = -(-len(columns) // ABREAST)
        return cls(
            window,
            columns,
            np.rint(ranks * (LEVELS - 1)),
            _feature_table(),
            np.zeros((panels * (panels + 1) // 2 * PANEL, PANEL)),
            np.zeros(panels * PANEL),
            np.zeros(1),
        )


@compiled
def cell(z: np.ndarray) -> np.ndarray:
    cells = np.empty(len(z), np.uint32)
    for i in range(len(z)):
        cells[i] = (z[i] / (1 + abs(z[i])) + 1) * (CELLS / 2 - 1) + 0.5
    return cells


@merged
def slide(group: SlidingHsic, z: np.ndarray, fresh: int, out: np.ndarray) -> None:
    """Move the window to the end of `z`, and write each pair's HSIC, NaN if a channel is flat."""
    window, strides = group.window, group.strides
    if 2 * fresh == window:
        # Each half is multiplied out once, and serves two windows.
        if strides[0] != HALF:
            _update(group, _features(group, z[:-fresh], fresh, 0), fresh, (0.0, 0.0))
        entering, leaving, old, strides[0] = fresh, 0, (1.0, 0.0), HALF
    elif 2 * fresh > window or strides[0] + 1 >= REBUILD_EVERY:
        entering, leaving, old, strides[0] = window, 0, (0.0, 0.0), 0
    else:
        entering, leaving, old, strides[0] = fresh, fresh, (1.0, 1.0), strides[0] + 1
    squares = _update(group, _features(group, z, entering, leaving), entering, old)
    _normalise(squares, len(group.columns), window, out)


@compiled
def _features(group: SlidingHsic, z: np.ndarray, entering: int, leaving: int) -> np.ndarray:
    """(panels, rows, PANEL): the rows that enter the window, then those that leave it."""
    m, rows, panels = len(group.columns), entering + leaving, len(group.sums) // PANEL
    values = np.empty(m * rows)
    for t in range(rows):
        row = z[len(z) - 1 - (t if t < entering else group.window + t - entering)]
        for j in range(m):
            values[j * rows + t] = row[group.columns[j]]
    cells = cell(values).reshape((m, rows))
    features = scratch(panels * rows, PANEL, np.float32).reshape((panels, rows, PANEL))
    features[-1] = 0
    for j in range(m):
        panel, first = features[j // ABREAST], np.uint64(j % ABREAST * FEATURES)
        for t in range(rows):
            level = group.ranks[j, cells[j, t]]
            for a in range(FEATURES):
                panel[t, first + np.uint64(a)] = group.table[level, a]
    return features


@compiled
def _update(group: SlidingHsic, features: np.ndarray, entering: int, old: Shares) -> np.ndarray:
    """Add the first `entering` rows and take off the rest.

    Return each pair's ‖cross-covariance‖², on and above the diagonal.
    """
    products, (panels, rows, _) = group.products, features.shape
    block = 0
    signed, means = scratch(rows, PANEL, np.float32), scratch(panels, PANEL, np.float32)
    by_feature = scratch(ABREAST, PANEL, np.float32)
    squares = np.empty((panels * ABREAST, panels * ABREAST), np.float32)
    for q in range(panels):
        for j in range(0, PANEL, width(signed)):
            change = zeros(signed)
            for t in range(rows):
                lanes = load(features, (q, t, j)) * (1 if t < entering else -1)
                store(signed, (t, j), lanes)
                change += lanes
            store(means, (q, j), change)
        for f in range(PANEL):
            before, added = group.sums[q * PANEL + f], means[q, f]
            means[q, f] = (old[0] * before + added) / np.sqrt(group.window)
            group.sums[q * PANEL + f] = old[1] * before + added
        for p in range(q + 1):
            kept, panel, block = products[block:], features[p].T, block + PANEL
            for j in range(0, PANEL, width(signed)):
                others = load(means, (q, j))
                for channel in range(ABREAST):
                    sum_ = zeros(signed)
                    for f in range(channel * FEATURES, (channel + 1) * FEATURES, 4):
                        a, b, c, d = tile(panel, f, signed, j)
                        sum_ += _added(kept, (f, j), old, a, means[p, f] * others)
                        sum_ += _added(kept, (f + 1, j), old, b, means[p, f + 1] * others)
                        sum_ += _added(kept, (f + 2, j), old, c, means[p, f + 2] * others)
                        sum_ += _added(kept, (f + 3, j), old, d, means[p, f + 3] * others)
                    store(by_feature, (channel, j), sum_)
            for i in range(ABREAST):
                for j in range(ABREAST):
                    square = np.float32(0)
                    for f in range(FEATURES):
                        square += by_feature[i, j * FEATURES + f]
                    squares[p * ABREAST + i, q * ABREAST + j] = square
    return squares


@inlined
def _added(kept: np.ndarray, at: tuple[int, int], old: Shares, change: Any, chance: Any) -> Any:
    """Update some running products, and return the squares of what chance does not explain."""
    before = load(kept, at)
    store(kept, at, old[1] * before + change)
    excess = old[0] * before + change - chance
    return excess * excess


@compiled
def _normalise(squares: np.ndarray, m: int, window: int, out: np.ndarray) -> None:
    factors = np.empty(m, np.float32)
    for j in range(m):
        size = np.sqrt(squares[j, j])
        factors[j] = 1 / size if size > FLAT * window else np.nan
    for i in range(m):
        later, others = squares[i, i + 1 : m], factors[i + 1 :]
        for j in range(len(later)):
            out[j] = later[j] * factors[i] * others[j]
        out = out[len(later) :]
