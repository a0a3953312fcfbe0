"""Normal scores: put each residual on the scale of a standard normal, whatever its own law.

Inside the reference's range the map follows its quantiles. Beyond, it follows a Pareto tail as
heavy as the reference's own, so that a spiky channel's next spike is no surprise.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.engine.compiled import in_place
from monitor.engine.condition import fences
from monitor.engine.rows import FLOOR

KNOTS = 17
# A channel's row of the table holds its knots, their scores, its low and high tail's scale and
# shape, and a factor that is applied to the residual first.
SCORE, SCALE, SHAPE, SHRINK = KNOTS, 2 * KNOTS, 2 * KNOTS + 2, 2 * KNOTS + 4
# One wild reading is weak evidence: it is judged by a tail at least this heavy.
LONE_SHAPE = 0.4


def fit_table(residuals: np.ndarray) -> np.ndarray:
    return np.array([_curve(np.sort(column[~np.isnan(column)])) for column in residuals.T])


def _curve(values: np.ndarray) -> np.ndarray:
    n, middle = len(values), KNOTS // 2
    if n < 10:
        return np.r_[np.arange(KNOTS), np.zeros(KNOTS), np.inf, np.inf, 1, 1, 1]
    reach = -ndtri(min(1.5 / n, 0.02))
    knots = values[(ndtr(np.linspace(-reach, reach, KNOTS)) * n).astype(int)]
    spread = max(values.clip(*fences(values)).std(), FLOOR)
    # Tied values share their middle rank, and a narrow gap is never made a wide one.
    ranks = np.searchsorted(values, knots - 1e-9) + np.searchsorted(values, knots + 1e-9)
    steps = np.minimum(np.diff(ndtri(ranks / (2 * n))), np.diff(knots) / spread)
    scores = np.r_[0, steps.cumsum()]
    low = _tail(knots[middle] - values[::-1], knots[middle] - knots[0], spread)
    high = _tail(values - knots[middle], knots[-1] - knots[middle], spread)
    return np.r_[knots, scores - scores[middle], low[0], high[0], low[1], high[1], 1]


def _tail(rising: np.ndarray, edge: float, spread: float) -> tuple[float, float]:
    """Scale and shape of the tail past `edge`, from Hill's estimate less a normal sample's."""
    count = max(len(rising) // 60, min(12, len(rising) // 4))
    top = np.maximum(rising[-count - 1 :], spread)
    hill = np.log(top[1:] / top[0]).mean()
    of_normal = 1 / (ndtri(count / len(rising)) ** 2 + 3)
    shape = np.clip(1.5 * (hill - of_normal), 0.05, 0.5)
    return np.clip(hill, of_normal, 1) * max(edge, spread) / 2, shape


@in_place
def normal_scores(
    residuals: np.ndarray, table: np.ndarray, beyond: np.ndarray, out: np.ndarray
) -> None:
    """`beyond` (M,) carries on which side, if any, each channel's last residual left the range."""
    for j in range(residuals.shape[1]):
        curve = table[j]
        for t in range(len(residuals)):
            value = residuals[t, j] * curve[SHRINK]
            if curve[0] + 1e-9 < value < curve[KNOTS - 1] - 1e-9:
                low = 8 * (value >= curve[8])
                low += 4 * (value >= curve[low + 4])
                low += 2 * (value >= curve[low + 2])
                low += value >= curve[low + 1]
                part = (value - curve[low]) / (curve[low + 1] - curve[low])
                out[t, j] = (1 - part) * curve[SCORE + low] + part * curve[SCORE + low + 1]
                beyond[j] = 0
                continue
            side = int(value > curve[0] + 1e-9)
            end, shape = side * (KNOTS - 1), curve[SHAPE + side]
            excess = abs(value - curve[end])
            if beyond[j] != 1 + side:
                shape = max(shape, LONE_SHAPE)
            beyond[j] = 1 + side if excess > 1e-9 else 0
            surprise = np.log1p(shape * excess / curve[SCALE + side]) / shape
            # The root is steep at 0, where a constant channel's rounding would count.
            start = max(abs(curve[SCORE + end]), 1.0)
            rise = np.sqrt(start**2 + 2 * surprise) - start
            out[t, j] = curve[SCORE + end] + (rise if side else -rise)
