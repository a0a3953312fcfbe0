"""Control charts on residuals: running means of their normal scores, each on its own scale."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.compiled import compiled
from monitor.engine.normal import SHRINK, fit_table, normal_scores
from monitor.engine.parts import Float1, Float2, Float3, Part

SPANS = (1, 3, 8, 32)
# A reference must hold this many spans of a chart to show how far that chart strays.
SPANS_NEEDED = 30
# The mean and deviation of a normal score's size.
USUAL_SIZE, SIZE_SPREAD = 0.7979, 0.6028
# A chart carries on no more than this share of its limit, so that alarms end with their faults.
CAP = 1.05


@dataclass(frozen=True)
class Charts(Part):
    """K charts on each of M residuals, and for each of the K a joint one over all of them.

    A chart is an exponential mean of the normal scores, or of their sizes. The joint one is the
    fourth root of the mean squared deviate, which is nearly normal even if the residuals agree.
    """

    CARRIED: ClassVar = ("means", "beyond")

    table: Float2  # of normal scores
    kinds: Float2  # (K, 2): each chart's rate, and 1 if it charts sizes
    scales: Float3  # (K, 3, M + 1): centre, and factors for a rise and a fall
    means: Float2  # (K, M)
    beyond: Float1  # (M,)

    @classmethod
    def fit(
        cls, residuals: np.ndarray, spans: tuple[int, ...] = SPANS, size_spans: tuple[int, ...] = ()
    ) -> tuple[Self, np.ndarray]:
        """Return the charts, and their held-out evidence on the residuals (n, M)."""
        n, m = residuals.shape
        table = fit_table(residuals)
        normal, blank = normal_scores(residuals, table, np.zeros(m)), np.isnan(residuals).all(1)
        kinds = _kinds(spans, size_spans, longest=max((~blank).sum() / SPANS_NEEDED, 8))
        scales, evidence = np.zeros((len(kinds), 3, m + 1)), np.zeros(n)
        for (rate, of_sizes), scale in zip(kinds, scales, strict=True):
            series = _smooth(normal, rate, of_sizes)
            series[blank] = np.nan
            of_noise = np.sqrt(rate / (2 - rate)) * (SIZE_SPREAD if of_sizes else 1)
            scale[:, :m], deviates = standardise(series, of_noise, both_sides=not of_sizes)
            joint = (deviates**2).mean(axis=1, keepdims=True) ** 0.25
            scale[:, m:], together = standardise(joint, 1 / np.sqrt(8 * m), both_sides=False)
            evidence = np.maximum(evidence, np.maximum(deviates.max(axis=1), together[:, 0]))
        # A residual that wandered only a few times will wander farther than it has so far.
        table[:, SHRINK] = 1 / widening(effective_rows(normal))
        return cls(table, kinds, scales, np.zeros((len(kinds), m)), np.zeros(m)), evidence


def _kinds(spans: tuple[int, ...], size_spans: tuple[int, ...], longest: float) -> np.ndarray:
    """The quickest charts come first."""
    groups = enumerate((spans, size_spans))
    kinds = sorted({(min(span, longest), of_sizes) for of_sizes, group in groups for span in group})
    return np.array([(2 / (span + 1), of_sizes) for span, of_sizes in kinds])


@compiled
def _stepped(mean: float, score: float, rate: float, of_sizes: float, centre: float) -> float:
    score = abs(score) - USUAL_SIZE if of_sizes else score
    return mean + rate * ((score if score == score else centre) - mean)


@compiled
def _smooth(scores: np.ndarray, rate: float, of_sizes: float) -> np.ndarray:
    out, mean = np.empty(scores.shape), np.zeros(scores.shape[1])
    for t in range(len(scores)):
        for j in range(len(mean)):
            out[t, j] = mean[j] = _stepped(mean[j], scores[t, j], rate, of_sizes, 0.0)
    return out


@compiled
def chart(charts: Charts, residuals: np.ndarray, limit: float, out: np.ndarray) -> None:
    """Write each channel's largest deviate to `out`, and the largest of all to its end."""
    kinds, scales, means, m = charts.kinds, charts.scales, charts.means, residuals.shape[1]
    scores = normal_scores(residuals, charts.table, charts.beyond)
    deviates, worst = np.empty(m), np.empty(m)
    for t in range(len(scores)):
        largest, blank, alarmed = 0.0, True, False
        for j in range(m):
            worst[j] = 0
            blank &= scores[t, j] != scores[t, j]
        for k in range(len(kinds)):
            # Slow charts are for weak faults. They skip what a quicker one already alarms on.
            rate, of_sizes, squares, over = kinds[k, 0] * (not alarmed), kinds[k, 1], 0.0, 0
            for j in range(m):
                means[k, j] = _stepped(means[k, j], scores[t, j], rate, of_sizes, scales[k, 0, j])
            for j in range(m):
                offset = means[k, j] - scales[k, 0, j]
                deviates[j] = deviate = max(offset * scales[k, 1, j], -offset * scales[k, 2, j])
                worst[j] = max(worst[j], deviate)
                squares += deviate**2
                over += deviate >= limit
            joint = np.sqrt(np.sqrt(squares / m))
            largest = max(largest, (joint - scales[k, 0, m]) * scales[k, 1, m])
            if over or largest >= limit:
                alarmed = True
                _cap(means[k], deviates, joint, scales[k], CAP * limit)
        for j in range(m):
            out[t, j], largest = worst[j], max(largest, worst[j])
        out[t, m] = np.nan if blank else largest


@compiled
def _cap(
    mean: np.ndarray, deviates: np.ndarray, joint: float, scale: np.ndarray, cap: float
) -> None:
    shrink = min(1.0, (scale[0, -1] + cap / scale[1, -1]) / joint) ** 2
    for j in range(len(mean)):
        mean[j] = scale[0, j] + (mean[j] - scale[0, j]) * min(shrink, cap / abs(deviates[j]))
