"""From held-out evidence to limits. Less evidence gives wider limits, never narrower."""

import numpy as np
from scipy.special import ndtri, stdtrit

from monitor.engine.compiled import compiled
from monitor.engine.rows import folds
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
    effective = count.astype(float)
    for blocks in (5, 10, 20)[int(P("b0", 0)) : int(P("b1", 3))]:
        length = max(len(x) // blocks, 1)
        between = (((sums[length:] - sums[:-length]) / length) ** 2).mean(axis=0)
        within = np.maximum(variance - between, 0)
        effective = np.where(
            (blocks - 1) * within < effective * between,
            (blocks - 1) * within / (between + 1e-300),
            effective,
        )
    return np.clip(effective, 1, np.maximum(count, 1))


def widening(effective: np.ndarray) -> np.ndarray:
    """Student's factor: how much wider a limit must be when mean and spread rest on few samples."""
    tail = 10 ** -P("wtail", 4)
    factor = stdtrit(np.maximum(effective, 1), tail) / ndtri(tail) * np.sqrt(1 + 1 / effective)
    return np.minimum(factor, P("widest", WIDEST))


def standardise(
    series: np.ndarray, floor: float | np.ndarray, both_sides: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Scale each column (n, J) to have the tails of a standard normal, or lighter ones.

    Return (3, J): the centre, and what to multiply a rise and a fall from it by. Return also each
    cell's deviate on the scales of the other folds, since its own would flatter it.
    """
    parts = list(folds(~np.isnan(series).all(axis=1)))
    tallies = np.array([_tally(np.ascontiguousarray(series[part], float)) for part in parts])
    wider = widening(effective_rows(series) * P("seff", 100))
    sides = np.array([[1], [1], [both_sides]])
    deviates = np.empty(series.shape)
    for k, part in enumerate(parts):
        centre, rise, fall = _scales(np.delete(tallies, k, axis=0), floor, wider) * sides
        offset = series[part] - centre
        deviates[part] = np.maximum(offset * rise, offset * -fall)
    return _scales(tallies, floor, wider) * sides, deviates


@compiled
def _tally(series: np.ndarray) -> np.ndarray:
    """Each column's count, sum, sum of squares, sum of squared steps, highest and −lowest."""
    out = np.zeros((6, series.shape[1]))
    out[4:] = -np.inf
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


def _scales(tallies: np.ndarray, floor: float, wider: np.ndarray) -> np.ndarray:
    """A side whose peak stands higher than the deviation explains is scaled by that peak."""
    count, total, squares, steps = tallies[:, :4].sum(axis=0)
    seen, count = count > 2, np.maximum(count, 1)
    centre = total / count
    deviation = np.sqrt(np.maximum(squares / count - centre**2, floor**2))
    # After Rice: a smooth series has fewer chances to peak.
    chances = count * np.minimum(np.sqrt(steps / count) / deviation / P("rice", 1.0), 1)
    usual_peak = -ndtri(0.5 / np.maximum(chances, 4))
    peaks = tallies[:, 4:].max(axis=0) - [centre, -centre]
    return np.vstack(
        [centre, seen / (wider * np.maximum(deviation, P("peak", 0.8) * peaks / usual_peak))]
    )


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
    excess = np.minimum(peaks[:count], peaks[min(int(P("trim", 0)), count // 4)]) - peaks[count]
    scale = max(
        P("beta0", 1),
        (excess.sum() + prior * P("beta0", 1)) / (count + prior - min(P("trim", 0), count // 4)),
    )
    samples = P("samples", 10)
    height = peaks[count] + scale * samples * (((count + 0.5) / allowed) ** (1 / samples) - 1)
    return float(np.sqrt(2 * max(height, 2.0)) * widening(np.array(n / memory * P("indep", 0.6))))
