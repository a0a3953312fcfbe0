"""From held-out evidence to limits. Less evidence gives wider limits."""

import numpy as np
from scipy.special import ndtri, stdtrit

from monitor.engine.compiled import compiled
from monitor.engine.rows import folds

# Widening is judged at this tail probability. Beyond WIDEST only gross faults would show anyway.
TAIL, WIDEST = 1e-4, 12.0
# A limit rests on this many peaks, and is extrapolated as warily as if there were half as many.
PEAKS = 20
# No peak counts for more than this many times the middle one of them.
FREAK = 4


def effective_rows(x: np.ndarray) -> np.ndarray:
    """How many independent samples each column is worth. NaN is allowed.

    This is read from how far the means of long blocks differ, since slow wander shows there even
    where noise hides it at short lags. Of three block lengths, the gloomiest counts.
    """
    known = ~np.isnan(x)
    count = np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, x - np.nansum(x, axis=0) / count, 0)
    variance = np.einsum("ij,ij->j", centred, centred) / count
    sums = np.vstack([np.zeros(x.shape[1]), centred.cumsum(axis=0)])
    effective = count.astype(float)
    for blocks in (5, 10, 20):
        length = max(len(x) // blocks, 1)
        means = (sums[length:] - sums[:-length])[:: length // 64 + 1] / length
        between = (means**2).mean(axis=0)
        estimate = (blocks - 1) * (variance - between) / np.maximum(between, 1e-18)
        effective = np.where(between > 1e-18, np.minimum(effective, estimate), effective)
    return np.maximum(effective, 1)


def widening(samples: np.ndarray | float) -> np.ndarray:
    """Student's factor: how much wider a limit must be when mean and spread rest on few samples."""
    samples = np.maximum(samples, 1)
    return np.minimum(stdtrit(samples, TAIL) / ndtri(TAIL) * np.sqrt(1 + 1 / samples), WIDEST)


def standardise(
    series: np.ndarray, floor: float, both_sides: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Scale each column (n, J) to have about the tails of a standard normal, or lighter ones.

    Return (3, J): the centre, and what to multiply a rise and a fall from it by. Return also each
    cell's deviate on the scales of the other folds, since scales fitted to it would flatter it.
    """
    parts = list(folds(~np.isnan(series).all(axis=1)))
    tallies = np.array([_tally(np.ascontiguousarray(series[part], float)) for part in parts])
    sides, deviates = np.array([[1], [1], [both_sides]]), np.empty(series.shape)
    for k, part in enumerate(parts):
        centre, rise, fall = _scales(np.delete(tallies, k, axis=0), floor) * sides
        offset = series[part] - centre
        deviates[part] = np.maximum(offset * rise, offset * -fall)
    return _scales(tallies, floor) * sides, deviates


def limit(evidence: np.ndarray, memory: int, every: float) -> float:
    """The level that `evidence` crosses once in `every` rows; it forgets within `memory` rows.

    The peaks of separate blocks are the events. Half the square of a normal peak has an
    exponential tail of scale 1, and the peaks at hand can only make that scale larger.
    """
    evidence = evidence[~np.isnan(evidence)]
    n = len(evidence)
    length = max(min(memory, int(every) // 2), n // 400, 1)
    if n < 2 * length:
        return np.inf
    peaks = np.sort(np.maximum.reduceat(evidence, np.arange(0, n, length)))[::-1] ** 2 / 2
    allowed, wary = n / every, PEAKS / 2
    count = int(min(max(PEAKS, 2 * allowed), len(peaks) // 2))
    excess = peaks[:count] - peaks[count]
    # One channel's rare event has widened that channel's scale, and need not widen every limit.
    excess = np.minimum(excess, FREAK * max(np.median(excess), 1))
    scale = max(1, (excess.sum() + wary) / (count + wary))
    height = peaks[count] + scale * wary * (((count + 0.5) / allowed) ** (1 / wary) - 1)
    # Overlapping stretches of `memory` rows are worth a little over half their number.
    return float(np.sqrt(2 * max(height, 2.0)) * widening(0.6 * n / memory))


@compiled
def _tally(series: np.ndarray) -> np.ndarray:
    """Each column's count, sum, sum of squares, sum of squared steps, highest and −lowest."""
    out = np.zeros((6, series.shape[1]))
    for j in range(series.shape[1]):
        out[4, j] = out[5, j] = -np.inf
    for t in range(len(series)):
        for j in range(series.shape[1]):
            value, step = series[t, j], series[t, j] - series[max(t - 1, 0), j]
            if value == value:
                out[0, j] += 1
                out[1, j] += value
                out[2, j] += value**2
                out[3, j] += step**2 if step == step else 0
                out[4, j], out[5, j] = max(out[4, j], value), max(out[5, j], -value)
    return out


def _scales(tallies: np.ndarray, floor: float) -> np.ndarray:
    count, total, squares, steps = tallies[:, :4].sum(axis=0)
    seen, count = count > 2, np.maximum(count, 1)
    centre = total / count
    deviation = np.sqrt(np.maximum(squares / count - centre**2, floor**2))
    # After Rice: a smooth series has fewer chances to peak.
    chances = count * np.minimum(np.sqrt(steps / count) / deviation, 1)
    usual_peak = -ndtri(0.5 / np.maximum(chances, 4))
    peaks = tallies[:, 4:].max(axis=0) - [centre, -centre]
    return np.vstack([centre, seen / np.maximum(deviation, peaks / usual_peak)])
