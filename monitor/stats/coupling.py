"""P-values for "are these two series coupled?" that hold on autocorrelated, drifting data.

Shuffling or shifting rows cannot give them: two unrelated random walks look dependent under
either, and 1,326 pairs would need tens of thousands of draws each. Instead:

1. Each channel becomes a few cosines of its rank. Any smooth dependence, monotonic or not,
   correlates some cosine of one channel with some cosine of the other.
2. Each cosine loses what its own past predicts, and with it trends and wandering.
3. The sum of the products of two such series is divided by the larger of two standard errors.
   One comes from the products row by row, so that a few shared spikes prove nothing; the other
   from the products frequency by frequency, so that a shared drift or sine proves nothing.
4. Steps 2 and 3 are repeated on means of 4, 16, 64… rows, where slow and delayed effects show.

The largest ratio is referred to the normal law, with Bonferroni's bound for all those tried.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

COSINES = 5
MAX_LAGS = 6
MIN_ROWS = 30


def coupling_pvalues(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test every pair of rows of x, shape (M, n), with NaN for missing.

    Returns
    -------
    pvalues, curved
        Shape (M, M), filled above the diagonal: each pair's own p-value, and whether its best
        evidence is other than that of a monotonic relation.
    """
    features = np.array([_cosines(channel) for channel in x])
    present = ~np.isnan(x)
    scales = []
    while present.shape[1] >= MIN_ROWS:
        scales.append(_ratios(features, present))
        features, present = _coarser(features, present)
    largest, monotonic = np.max(scales, axis=0)
    pvalues = 2 * ndtr(-largest) * COSINES**2 * len(scales)
    return np.minimum(pvalues, 1), largest > monotonic


def _cosines(channel: np.ndarray) -> np.ndarray:
    """Return shape (COSINES, n), with 0 where the channel is missing."""
    present = ~np.isnan(channel)
    _, which, counts = np.unique(channel[present], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    cosines = np.zeros((COSINES, len(channel)))
    cosines[:, present] = np.cos(np.pi * np.outer(np.arange(1, COSINES + 1), ranks))[:, which]
    return cosines


def _coarser(features: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average every four rows, over those that are present."""
    end = present.shape[1] // 4 * 4
    totals = features[..., :end].reshape(len(features), COSINES, -1, 4).sum(-1)
    counts = present[:, :end].reshape(len(features), -1, 4).sum(-1)
    return totals / np.maximum(counts, 1)[:, None], counts > 0


def _innovations(series: np.ndarray) -> np.ndarray:
    """Return what an autoregression of each row leaves over; 0 for the first few samples."""
    lags = min(MAX_LAGS, series.shape[1] // 15)
    result = np.zeros_like(series)
    for row, out in zip(series, result, strict=True):
        if lags and np.ptp(row) > 1e-9:
            lagged = sliding_window_view(row, len(row) - lags)
            lagged = lagged - lagged.mean(1, keepdims=True)
            past, now = lagged[:-1], lagged[-1]
            weights = np.linalg.solve(past @ past.T + 1e-9 * np.eye(lags), past @ now)
            out[lags:] = now - weights @ past
    return result


def _ratios(features: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return each pair's largest ratio, and that of its first cosines: shape (2, M, M)."""
    count, _, n = features.shape
    fresh = np.zeros_like(features)
    for channel, rows in enumerate(present):
        fresh[channel][:, rows] = _innovations(features[channel][:, rows])
    fresh = fresh.reshape(-1, n)
    by_row = fresh**2
    by_frequency = np.abs(np.fft.rfft(fresh)) ** 2 * (np.sqrt(2) / n)
    ratios = np.zeros((2, count, count))
    for start in range(0, count, 64):  # In bands, to bound the memory for many channels.
        band, rest = slice(start * COSINES, (start + 64) * COSINES), slice(start * COSINES, None)
        variance = np.maximum(*(power[band] @ power[rest].T for power in (by_row, by_frequency)))
        ratio = np.abs(fresh[band] @ fresh[rest].T) / np.sqrt(variance + 1e-300)
        ratio = ratio.reshape(-1, COSINES, count - start, COSINES)
        ratios[:, start : start + 64, start:] = ratio.max((1, 3)), ratio[:, 0, :, 0]
    return ratios
