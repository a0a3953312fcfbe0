"""Control charts on residuals: normal scores, their running means, and each mean's own scale."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.compiled import compiled
from monitor.engine.tune import P

SPANS = (1, 3, 8, 32)
KNOTS = 17
# The mean size of a normal score, about which the charts of size are centred.
USUAL_SIZE = float(np.sqrt(2 / np.pi))


@dataclass
class Charts:
    """K charts on each of M residuals, and one more over all of them for each of the K.

    A chart is an exponential mean of the normal scores, or of their sizes.
    """

    knots: np.ndarray  # (M, KNOTS) residuals, rising
    scores: np.ndarray  # (M, KNOTS) the normal scores at the knots
    # (4, M): what to take off a residual's size and multiply it by; the slopes of the two tails.
    shape: np.ndarray
    kinds: np.ndarray  # (2, K): each chart's rate, and 1 if it charts sizes
    scales: np.ndarray  # (K, 3, M + 1): centre, and factors for a rise and a fall
    means: np.ndarray  # (K, M)
    cap: float

    @classmethod
    def fit(
        cls, residuals: np.ndarray, deadband: np.ndarray, floor: float, sizes: bool
    ) -> tuple["Charts", np.ndarray]:
        """Return the charts, and their evidence on the held-out residuals (n, M)."""
        n, m = residuals.shape
        curves = [_curve(column, floor) for column in residuals.T]
        knots, scores, slopes = (np.array(part) for part in zip(*curves, strict=True))
        shape = np.vstack([np.zeros(m), np.ones(m), slopes.T])
        spans = [span for span in SPANS if span <= max(n / P("spanshare", 30), 3)]
        kinds = [(2 / (span + 1), 0) for span in spans]
        kinds += [(2 / (span + 1), 1) for span in spans if sizes and span > 3]
        scales = np.zeros((len(kinds), 3, m + 1))
        charts = cls(
            knots,
            scores,
            np.ascontiguousarray(shape),
            np.array(kinds, float).T.copy(),
            scales,
            np.zeros((len(kinds), m)),
            np.inf,
        )
        normal = _normal_scores(residuals, knots, scores, charts.shape, P("soft", 2))
        blank = np.isnan(residuals).all(axis=1)
        for k, (_, of_sizes) in enumerate(kinds):
            series = _smooth(
                normal,
                charts.kinds[:, k : k + 1].copy(),
                scales[k : k + 1],
                np.inf,
                charts.means[:1].copy(),
            )[:, 0]
            series[blank] = np.nan
            scales[k, :, :m] = standardise(series)
            scales[k, 1:, :m] = np.minimum(
                scales[k, 1:, :m],
                P("minsd", 1) / np.sqrt(kinds[k][0] / (2 - kinds[k][0])) / (0.6 if of_sizes else 1),
            )
            scales[k, 2] *= not of_sizes
            centre, rise, fall = scales[k, :, :m]
            deviates = np.maximum((series - centre) * rise, (centre - series) * fall).clip(0)
            scales[k, :2, m] = standardise(np.sqrt((deviates**2).mean(axis=1, keepdims=True)))[
                :2, 0
            ]
            scales[k, 1, m] = min(scales[k, 1, m], np.sqrt(2 * m))
        evidence = np.empty((n, m + 1))
        charts.judge(residuals, evidence)
        charts.means[:] = 0
        charts.shape[0], charts.shape[1] = (
            deadband,
            1 / widening(effective_rows(normal) * P("reff", 1)),
        )
        return charts, evidence

    def judge(self, residuals: np.ndarray, out: np.ndarray) -> None:
        """Write each channel's largest deviate to `out`, and the largest of all to its end."""
        _judge(
            residuals,
            self.knots,
            self.scores,
            self.shape,
            self.kinds,
            self.scales,
            self.cap,
            self.means,
            out,
            P("soft", 2),
        )


def _curve(residuals: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair quantiles of the residuals with normal scores, never steeper than 1 / floor."""
    values = np.sort(residuals[~np.isnan(residuals)])
    if len(values) < 10:
        return np.arange(KNOTS, dtype=float), np.zeros(KNOTS), np.zeros(2)
    n = len(values)
    reach = -ndtri(min(P("reach", 3) / n, 0.02))
    knots = values[(ndtr(np.linspace(-reach, reach, KNOTS)) * n).astype(int)]
    # Tied values share their middle rank.
    ranks = np.searchsorted(values, knots - 1e-9) + np.searchsorted(values, knots + 1e-9)
    gaps = np.diff(knots)
    steepest = 1 / max(floor, P("steep", 0.5) * values.std())
    scores = np.r_[0, np.minimum(np.diff(ndtri(ranks / (2 * n))), gaps * steepest).cumsum()]
    scores -= scores[KNOTS // 2]
    reaches = np.abs(knots[[0, -1]] - knots[KNOTS // 2])
    slopes = 1 / np.maximum(np.maximum(reaches / reach, values.std() * P("tailsd", 1)), floor)
    return knots, scores, slopes


@compiled
def _normal_scores(
    residuals: np.ndarray, knots: np.ndarray, scores: np.ndarray, shape: np.ndarray, soft: float
) -> np.ndarray:
    """Interpolate between the knots, and grow logarithmically beyond them."""
    out = np.empty(residuals.shape)
    for j in range(residuals.shape[1]):
        at, score = knots[j], scores[j]
        for t in range(len(residuals)):
            value = residuals[t, j]
            value = (value - min(max(value, -shape[0, j]), shape[0, j])) * shape[1, j]
            if at[0] < value < at[-1]:
                low = 8 * (value >= at[8])
                low += 4 * (value >= at[low + 4])
                low += 2 * (value >= at[low + 2])
                low += value >= at[low + 1]
                part = (value - at[low]) / (at[low + 1] - at[low])
                out[t, j] = score[low] + part * (score[low + 1] - score[low])
            elif value <= at[0]:
                out[t, j] = score[0] - soft * np.log1p((at[0] - value) * shape[2, j] / soft)
            else:
                out[t, j] = score[-1] + soft * np.log1p((value - at[-1]) * shape[3, j] / soft)
    return out


@compiled
def _smooth(
    scores: np.ndarray, kinds: np.ndarray, scales: np.ndarray, cap: float, means: np.ndarray
) -> np.ndarray:
    """Return (n, K, M) running means. What they carry on is capped, so that alarms end promptly."""
    n, m = scores.shape
    out = np.empty((n, len(means), m))
    for k in range(len(means)):
        rate, of_sizes, mean = kinds[0, k], kinds[1, k], means[k]
        low, high = np.empty(m), np.empty(m)
        for j in range(m):
            low[j] = scales[k, 0, j] - cap / scales[k, 2, j]
            high[j] = scales[k, 0, j] + cap / scales[k, 1, j]
        for t in range(n):
            for j in range(m):
                score = abs(scores[t, j]) - USUAL_SIZE if of_sizes else scores[t, j]
                value = mean[j] + rate * ((score if score == score else scales[k, 0, j]) - mean[j])
                out[t, k, j] = value
                mean[j] = min(max(value, low[j]), high[j])
    return out


@compiled
def _judge(
    residuals: np.ndarray,
    knots: np.ndarray,
    scores: np.ndarray,
    shape: np.ndarray,
    kinds: np.ndarray,
    scales: np.ndarray,
    cap: float,
    means: np.ndarray,
    out: np.ndarray,
    soft: float,
) -> None:
    series = _smooth(
        _normal_scores(residuals, knots, scores, shape, soft), kinds, scales, cap, means
    )
    n, charts, m = series.shape
    for t in range(n):
        row, largest, blank = out[t], 0.0, True
        for j in range(m):
            row[j] = 0
        for k in range(charts):
            squares = 0.0
            for j in range(m):
                offset = series[t, k, j] - scales[k, 0, j]
                deviate = max(offset * scales[k, 1, j], -offset * scales[k, 2, j])
                row[j] = max(row[j], deviate)
                squares += deviate * deviate
            largest = max(largest, (np.sqrt(squares / m) - scales[k, 0, m]) * scales[k, 1, m])
        for j in range(m):
            largest = max(largest, row[j])
            blank &= residuals[t, j] != residuals[t, j]
        row[m] = np.nan if blank else largest
