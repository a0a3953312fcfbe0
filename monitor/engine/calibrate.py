"""From held-out evidence to limits. Less evidence gives wider limits, never narrower."""

import numpy as np
from scipy.special import ndtri, stdtrit

from monitor.engine.tune import P

# The normal deviate near which limits fall, and at which widening is therefore judged.
NOMINAL = 4.5
WIDEST = 12.0


def effective_rows(x: np.ndarray) -> np.ndarray:
    """How many independent samples each column is worth. NaN is allowed.

    The variance of the mean is read from the means of long blocks; slow wander shows there even
    where it hides under noise at short lags.
    """
    known = ~np.isnan(x)
    count = known.sum(axis=0)
    centred = np.where(known, x - np.nansum(x, axis=0) / np.maximum(count, 1), 0)
    variance = (centred**2).sum(axis=0) / np.maximum(count, 1)
    sums = np.vstack([np.zeros(x.shape[1]), centred.cumsum(axis=0)])
    blocks = int(P("blocks", 8))
    length = max(len(x) // blocks, 1)
    between = (((sums[length:] - sums[:-length]) / length) ** 2).mean(axis=0)
    effective = (
        (blocks - 1) * np.maximum(variance - between, 0) / (between + 1e-12 * variance + 1e-300)
    )
    return np.clip(effective, 1, np.maximum(count, 1))


def widening(effective: np.ndarray) -> np.ndarray:
    """Student's factor: how much wider a limit must be when mean and spread rest on few samples."""
    tail = 10 ** -P("wtail", 4)
    factor = stdtrit(np.maximum(effective, 1), tail) / ndtri(tail) * np.sqrt(1 + 1 / effective)
    return np.minimum(factor, P("widest", WIDEST))


def standardise(series: np.ndarray) -> np.ndarray:
    """Return (3, J): each column's centre, and what to multiply a rise and a fall from it by.

    The result has the tails of a standard normal or lighter: a side whose peaks stand higher
    than its deviation explains is scaled by those peaks.
    """
    known = ~np.isnan(series)
    count = np.maximum(known.sum(axis=0), 1)
    centre = np.nansum(series, axis=0, dtype=float) / count
    centred = np.where(known, series - centre, 0)
    deviation = np.sqrt((centred**2).sum(axis=0) / count)
    steps = (np.diff(centred, axis=0) ** 2).sum(axis=0) / count
    # Rice's formula: a smooth series has fewer chances to peak.
    chances = count * np.minimum(np.sqrt(steps) / (deviation + 1e-300) / P("rice", 1.0), 1)
    usual_peak = -ndtri(0.5 / np.maximum(chances, 4))
    peaks = np.array([centred.max(axis=0), -centred.min(axis=0)])
    scale = np.maximum(deviation, P("peak", 1) * peaks / usual_peak)
    scale *= widening(effective_rows(series) * P("seff", 1))
    return np.vstack([centre, np.where(deviation > 1e-9, 1 / (scale + 1e-300), 0)])


def limit(evidence: np.ndarray, memory: int, every: float) -> float:
    """The level that `evidence`, a largest normal deviate, crosses once in `every` rows.

    Peaks of separate blocks are taken as events. Half the square of a normal peak has an
    exponential tail of scale 1; the peaks at hand can only make that scale larger.
    """
    evidence = evidence[~np.isnan(evidence)]
    n = len(evidence)
    length = max(min(memory, int(every) // 2), n // 400, 1)
    if n < 2 * length:
        return np.inf
    peaks = np.sort(np.maximum.reduceat(evidence, np.arange(0, n, length)))[::-1] ** 2 / 2
    allowed = n / every
    count = int(min(max(P("top", 20), 2 * allowed), len(peaks) // 2))
    prior = P("prior", 10)
    scale = max(1, ((peaks[:count] - peaks[count]).sum() + prior) / (count + prior))
    samples = count + prior
    height = peaks[count] + scale * samples * (((count + 0.5) / allowed) ** (1 / samples) - 1)
    return float(np.sqrt(2 * max(height, 2.0)))
