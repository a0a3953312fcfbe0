"""Which channels depend on which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from monitor.errors import InputError, suggest
from monitor.stats.coupling import MIN_ROWS, coupling_pvalues
from monitor.stats.hsic import in_bandwidths
from monitor.stats.inputs import LARGEST, as_floats
from monitor.stats.kernel import blocks
from monitor.stats.line import kernel_factor

ALPHA = 0.05
MAX_CHANNELS = 1_000
# HSIC and the p-values of a longer table come from this many rows, spread over all of it.
MAX_ROWS = 20_000
MAX_CELLS = 4_000_000
# Kernel features kept per channel; they give normalised HSIC to about three decimals.
FEATURES = 10


@dataclass(frozen=True, slots=True)
class Pair:
    """Two channels, judged on the `rows` where both are present."""

    channels: tuple[str, str]
    # Normalised HSIC, from 0 to 1: the strength of a dependence of any shape.
    hsic: float
    # Pearson's, which sees only straight lines.
    correlation: float
    # Allows for autocorrelation, and for the number of pairs.
    pvalue: float
    coupled: bool
    # Coupled, and far more strongly than the correlation suggests.
    nonlinear: bool
    rows: int


def pairs(data: Any, channels: Sequence[str] | None = None) -> list[Pair]:
    """Rank all pairs of channels: the coupled ones first, and within that by normalised HSIC.

    The chance that any independent pair is called coupled is about 5% at most. A pair is left
    out if it shares fewer than 30 rows, or if either channel is constant on those.

    Parameters
    ----------
    data
        Rows in time order: an array (n, M) or a data frame. NaN, null and inf are missing.
    channels
        An array's column names (c0, c1… by default), or the columns of a frame to use
        (by default, all that hold numbers or booleans).
    """
    values, names = _table(data, channels)
    correlation, shared = _correlations(values)
    judged = np.triu(np.isfinite(correlation) & (shared >= MIN_ROWS), 1)
    if not judged.any():
        raise InputError(f"no two channels both vary over at least {MIN_ROWS} shared rows")

    first, second = np.nonzero(judged)
    sample = _sample(values)
    hsic = _normalised_hsic(sample)[judged]
    pvalues, curved = (matrix[judged] for matrix in coupling_pvalues(sample))
    pvalues, correlation = _holm(pvalues), correlation[judged]
    coupled = pvalues <= ALPHA
    # A straight line with normal noise has a normalised HSIC a little below r².
    nonlinear = coupled & curved & (hsic > 2 * correlation**2)
    columns = (hsic, correlation, pvalues, coupled, nonlinear, shared[judged].astype(int))
    found = [
        Pair((names[a], names[b]), *fields)
        for a, b, *fields in zip(first, second, *(c.tolist() for c in columns), strict=True)
    ]
    return sorted(found, key=lambda pair: (not pair.coupled, -pair.hsic))


def _table(data: Any, channels: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(" ".join(str(error).split())) from None
    if isinstance(frame, nw.DataFrame):
        numeric = [c for c, kind in frame.schema.items() if kind.is_numeric() or kind == nw.Boolean]
        channels = numeric if channels is None else channels
        if unknown := [name for name in channels if name not in numeric]:
            hint = suggest(str(unknown[0]), map(str, numeric))
            raise InputError(f"there is no numeric column {unknown[0]!r}; {hint}")
        values = np.empty((len(frame), len(channels)), order="F")
        for index, name in enumerate(channels):
            values[:, index] = frame.get_column(name).cast(nw.Float64).to_numpy()
    else:
        values = as_floats(data, "data")
    rows, count = values.shape
    names = [f"c{i}" for i in range(count)] if channels is None else list(map(str, channels))
    if len(names) != count:
        raise InputError(f"there are {len(names)} channel names for {count} columns")
    if not 2 <= count <= MAX_CHANNELS:
        raise InputError(f"pairs need from 2 to {MAX_CHANNELS:,} numeric channels, not {count:,}")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"the channel {repeated[0]!r} is named twice")
    if rows < MIN_ROWS:
        raise InputError(f"pairs need at least {MIN_ROWS} rows, not {rows}")
    return values, names


def _with_nan(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) <= LARGEST, values, np.nan)


def _correlations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's correlation over the rows that it shares (or NaN), and their number."""
    count = values.shape[1]
    origin = np.full(count, np.nan)
    shared, sums, squares, products = np.zeros((4, count, count))
    for rows in blocks(len(values), min(count, 64)):
        block = _with_nan(values[rows])
        present = ~np.isnan(block)
        # Measuring from each channel's first value keeps a large offset out of the squares.
        origin = np.where(np.isnan(origin), block[present.argmax(0), np.arange(count)], origin)
        block = np.where(present, block - origin, 0)
        weights = np.ones((len(block), 1)) if present.all() else present.astype(float)
        shared += weights.T @ weights
        sums += block.T @ weights
        squares += (block**2).T @ weights
        products += block.T @ block
    means = sums / np.maximum(shared, 1)
    spread = squares - sums * means
    spread = np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan))
    return np.clip((products - sums * means.T) / spread / spread.T, -1, 1), shared


def _sample(values: np.ndarray) -> np.ndarray:
    """Return shape (M, n): all rows, or one at random from each of many equal stretches."""
    most = min(MAX_ROWS, MAX_CELLS // values.shape[1])
    if len(values) > most:  # A fixed step could fall in time with a cycle.
        edges = np.linspace(0, len(values), most + 1).astype(int)
        values = values[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
    return np.ascontiguousarray(_with_nan(values).T)


def _kernel_features(channel: np.ndarray) -> np.ndarray:
    """Return the leading kernel principal components, (FEATURES, n), with 0 where missing."""
    present = ~np.isnan(channel)
    x = channel[present]
    features = np.zeros((FEATURES, len(channel)))
    if x.size and np.ptp(x):
        root = kernel_factor(in_bandwidths(x[:, None]).ravel(), 1.0, 1e-5, 300)
        root -= root.mean(1, keepdims=True)
        leading = np.linalg.eigh(root @ root.T).eigenvectors[:, -FEATURES:]
        features[: leading.shape[1], present] = leading.T @ root
    return features


def _normalised_hsic(x: np.ndarray) -> np.ndarray:
    """Return (M, M), filled above the diagonal, each pair centred on the rows that it shares."""
    count, n = x.shape
    features = np.array([_kernel_features(channel) for channel in x])
    present = (~np.isnan(x)).astype(float)
    shared = np.maximum(present @ present.T, 1)[..., None, None]
    # sums[a, b] holds the sums of a's features over the rows where b is present.
    sums = present @ features.transpose(0, 2, 1)
    patterns, pattern = np.unique(np.packbits(present > 0, axis=1), axis=0, return_inverse=True)
    masks = np.unpackbits(patterns, axis=1, count=n).astype(float)
    norms, products = np.zeros((2, count, count))
    for a, own in enumerate(features):
        squares = masks @ (own[:, None] * own).reshape(-1, n).T
        squares = squares[pattern].reshape(count, FEATURES, FEATURES)
        squares -= sums[a, :, :, None] * sums[a, :, None] / shared[a]
        norms[a] = np.linalg.norm(squares, axis=(1, 2))
        cross = (features[a:].reshape(-1, n) @ own.T).reshape(-1, FEATURES, FEATURES)
        cross -= sums[a:, a, :, None] * sums[a, a:, None] / shared[a, a:]
        products[a, a:] = np.square(cross).sum((1, 2))
    return np.minimum(products / np.maximum(norms * norms.T, 1e-12), 1)


def _holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjust for the number of tests, however those depend on each other (Holm, 1979)."""
    order = np.argsort(pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
