"""Normal scores: put each residual on the scale of a standard normal, whatever its own law.

Inside the reference's range the map follows its quantiles. Beyond, it follows a Pareto tail as
heavy as the reference's own, so that a spiky channel's next spike is no surprise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.engine.compiled import compiled
from monitor.engine.predict import FLOOR
from monitor.engine.tune import P

KNOTS = 17
# One wild reading is weak evidence: it is judged by a tail at least this heavy.
LONE_SHAPE = 0.4
# Where things are in a channel's row of the table. SCALE and SHAPE have a low and a high side.
AT, SCORE, SCALE, SHAPE, DEADBAND, SHRINK = 0, KNOTS, *(2 * KNOTS + i for i in (0, 2, 4, 5))


def fit_table(residuals: np.ndarray) -> np.ndarray:
    return np.array([_curve(np.sort(column[~np.isnan(column)])) for column in residuals.T])


def _curve(values: np.ndarray) -> np.ndarray:
    n = len(values)
    if n < 10:
        return np.r_[np.arange(KNOTS), np.zeros(KNOTS), [np.inf] * 2, 1, 1, 0, 1]
    reach = -ndtri(min(P("reach", 1) / n, 0.02))
    knots = values[(ndtr(np.linspace(-reach, reach, KNOTS)) * n).astype(int)]
    spread = max(values.clip(knots[0], knots[-1]).std(), P("floor", 0.05))
    # Tied values share their middle rank, and a narrow gap between ties is not made a wide one.
    ranks = np.searchsorted(values, knots - 1e-9) + np.searchsorted(values, knots + 1e-9)
    steepest = 1 / max(P("steep", 1) * spread, P("floor", 0.05))
    steps = np.minimum(np.diff(ndtri(ranks / (2 * n))), np.diff(knots) * steepest)
    scores, middle = np.r_[0, steps.cumsum()], KNOTS // 2
    low = _tail(knots[middle] - values[::-1], knots[middle] - knots[0], spread)
    high = _tail(values - knots[middle], knots[-1] - knots[middle], spread)
    return np.r_[knots, scores - scores[middle], low[0], high[0], low[1], high[1], 0, 1]


def _tail(rising: np.ndarray, edge: float, spread: float) -> tuple[float, float]:
    """Scale and shape of a generalised Pareto tail past `edge`, from Hill's estimate."""
    count = max(len(rising) // 60, min(12, len(rising) // 4))
    top = np.maximum(rising[-count - 1 :], spread)
    hill = np.log(top[1:] / top[0]).mean()
    of_normal = 1 / (ndtri(count / len(rising)) ** 2 + 3)
    shape = np.clip(P("xi", 1.5) * (hill - of_normal), P("ximin", 0.05), P("ximax", 1))
    return P("beta", 0.5) * np.clip(hill, of_normal, 1) * max(edge, spread), shape


@compiled
def normal_scores(residuals: np.ndarray, table: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """`beyond` (M,) carries on which side, if any, each channel's last residual left the range."""
    out = np.empty(residuals.shape)
    for j in range(residuals.shape[1]):
        curve = table[j]
        for t in range(len(residuals)):
            value = residuals[t, j]
            value = (value - min(max(value, -curve[DEADBAND]), curve[DEADBAND])) * curve[SHRINK]
            if curve[0] < value < curve[KNOTS - 1]:
                low = 8 * (value >= curve[8])
                low += 4 * (value >= curve[low + 4])
                low += 2 * (value >= curve[low + 2])
                low += value >= curve[low + 1]
                part = (value - curve[low]) / (curve[low + 1] - curve[low])
                out[t, j] = (1 - part) * curve[SCORE + low] + part * curve[SCORE + low + 1]
                beyond[j] = 0
            else:
                high = int(value > curve[0])
                end, shape = high * (KNOTS - 1), min(curve[SHAPE + high], 0.5)
                if beyond[j] != 1 + high:
                    shape, beyond[j] = max(shape, LONE_SHAPE), 1 + high
                surprise = np.log1p(shape * abs(value - curve[end]) / curve[SCALE + high]) / shape
                # On a tie at the edge, rounding must not count: the root is steep at 0.
                start = max(abs(curve[SCORE + end]), 1.0)
                rise = np.sqrt(start**2 + 2 * surprise) - start
                out[t, j] = curve[SCORE + end] + (rise if high else -rise)
    return out
