"""Control charts on residuals: running means of their normal scores, each on its own scale."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.compiled import compiled, in_place, inlined
from monitor.engine.lanes import load, or_else, store, total, width, zeros
from monitor.engine.normal import SHRINK, fit_table, normal_scores
from monitor.engine.parts import Float1, Float2, Float3, Part
from monitor.engine.products import padded, scratch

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
    scales: Float3  # (K, 3, M), padded: centre, and factors for a rise and a fall
    joint: Float2  # (K, 3): the same for the joint chart
    means: Float2  # (K, M), padded
    beyond: Float1  # (M,)

    @classmethod
    def fit(
        cls, residuals: np.ndarray, spans: tuple[int, ...] = SPANS, size_spans: tuple[int, ...] = ()
    ) -> tuple[Self, np.ndarray]:
        """Return the charts, and their held-out evidence on the residuals (n, M)."""
        n, m = residuals.shape
        table = fit_table(residuals)
        normal, blank = np.empty((n, m)), np.isnan(residuals).all(1)
        normal_scores(residuals, table, np.zeros(m), normal)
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
        own = padded(scales[:, :, :m])
        return cls(
            table, kinds, own, scales[:, :, m], np.zeros(own[:, 0].shape), np.zeros(m)
        ), evidence


def _kinds(spans: tuple[int, ...], size_spans: tuple[int, ...], longest: float) -> np.ndarray:
    """The quickest charts come first."""
    groups = enumerate((spans, size_spans))
    kinds = sorted({(min(span, longest), of_sizes) for of_sizes, group in groups for span in group})
    return np.array([(2 / (span + 1), of_sizes) for span, of_sizes in kinds])


@inlined
def _stepped(mean: Any, score: Any, rate: float, of_sizes: float, centre: Any) -> Any:
    """Move a chart, or lanes of them, by one row. Without a score it relaxes to its centre."""
    score = max(score, 0 - score) - USUAL_SIZE if of_sizes else score
    return mean + rate * (or_else(score, centre) - mean)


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
    _chart(charts, residuals, limit, scratch(len(out) + 2, charts.means.shape[1], np.float64), out)


@in_place
def _chart(
    charts: Charts, residuals: np.ndarray, limit: float, work: np.ndarray, out: np.ndarray
) -> None:
    (n, m), deviates, worst = residuals.shape, work[-2], work[-1]
    for t in range(n + 2):
        for j in range(0, work.shape[1], width(work)):
            store(work, (t, j), zeros(work))
    normal_scores(residuals, charts.table, charts.beyond, work)
    for t in range(n):
        largest, blank, alarmed = 0.0, True, False
        for k in range(len(charts.kinds)):
            # Slow charts are for weak faults. They skip what a quicker one already alarms on.
            rate = 0.0 if alarmed else charts.kinds[k, 0]
            squares, over = _move(charts, k, work[t], rate, limit, deviates, worst)
            joint = np.sqrt(np.sqrt(squares / m))
            largest = max(largest, (joint - charts.joint[k, 0]) * charts.joint[k, 1])
            if over or largest >= limit:
                alarmed = True
                _cap(charts, k, deviates, joint, CAP * limit)
        for j in range(m):
            out[t, j], largest, worst[j] = worst[j], max(largest, worst[j]), 0
            blank &= work[t, j] != work[t, j]
        out[t, m] = np.nan if blank else largest


@inlined
def _move(
    charts: Charts,
    k: int,
    scores: np.ndarray,
    rate: float,
    limit: float,
    deviates: np.ndarray,
    worst: np.ndarray,
) -> tuple[float, float]:
    """Move each channel's chart `k`. Return the sum of squared deviates, and how many alarm."""
    scales, squares, over = charts.scales, zeros(scores), zeros(scores)
    for j in range(0, len(scores), width(scores)):
        centre, mean = load(scales, (k, 0, j)), load(charts.means, (k, j))
        mean = _stepped(mean, load(scores, (j,)), rate, charts.kinds[k, 1], centre)
        rise, fall = load(scales, (k, 1, j)), load(scales, (k, 2, j))
        deviate = max((mean - centre) * rise, (centre - mean) * fall)
        store(charts.means, (k, j), mean)
        store(deviates, (j,), deviate)
        store(worst, (j,), max(load(worst, (j,)), deviate))
        squares += deviate * deviate
        over += deviate > limit
    return total(squares), total(over)


@inlined
def _cap(charts: Charts, k: int, deviates: np.ndarray, joint: float, cap: float) -> None:
    shrink = min(1.0, (charts.joint[k, 0] + cap / charts.joint[k, 1]) / joint) ** 2
    mean, centre = charts.means[k], charts.scales[k, 0]
    for j in range(len(charts.beyond)):
        mean[j] = centre[j] + (mean[j] - centre[j]) * min(shrink, cap / abs(deviates[j]))
