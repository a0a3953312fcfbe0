"""Control charts on residuals: running means of their normal scores, each on its own scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.compiled import compiled
from monitor.engine.normal import SHRINK, fit_table, normal_scores

SPANS = (1, 3, 8, 32)
# A reference must hold this many spans of a chart to show how far that chart strays.
SPANS_NEEDED = 30
# The mean and deviation of a normal score's size.
USUAL_SIZE, SIZE_SPREAD = 0.7979, 0.6028
# A chart carries on no more than this share of its limit, so that alarms end with their faults.
CAP = 1.05


@dataclass
class Charts:
    """K charts on each of M residuals, and for each of the K a joint one over all of them.

    A chart is an exponential mean of the normal scores, or of their sizes. The joint one is the
    fourth root of the mean squared deviate, which is nearly normal even if the residuals agree.
    """

    table: np.ndarray  # of normal scores
    kinds: np.ndarray  # (K, 2): each chart's rate, and 1 if it charts sizes
    scales: np.ndarray  # (K, 3, M + 1): centre, and factors for a rise and a fall
    means: np.ndarray  # (K, M)
    beyond: np.ndarray  # (M,)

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
        for kind, scale in zip(kinds, scales, strict=True):
            rate, of_sizes = kind
            series = _smooth(normal, kind, scale)
            series[blank] = np.nan
            of_noise = np.sqrt(rate / (2 - rate)) * (SIZE_SPREAD if of_sizes else 1)
            scale[:, :m], deviates = standardise(series, of_noise, both_sides=not of_sizes)
            joint = (deviates**2).mean(axis=1, keepdims=True) ** 0.25
            scale[:, m:], together = standardise(joint, 1 / np.sqrt(8 * m), both_sides=False)
            evidence = np.maximum(evidence, np.maximum(deviates.max(axis=1), together[:, 0]))
        # A residual that wandered only a few times will wander farther than it has so far.
        table[:, SHRINK] = 1 / widening(effective_rows(normal))
        return cls(table, kinds, scales, np.zeros((len(kinds), m)), np.zeros(m)), evidence

    def judge(self, residuals: np.ndarray, limit: float, out: np.ndarray) -> None:
        """Write each channel's largest deviate to `out`, and the largest of all to its end."""
        _judge(residuals, self.table, self.kinds, self.scales, limit, self.means, self.beyond, out)


def _kinds(spans: tuple[int, ...], size_spans: tuple[int, ...], longest: float) -> np.ndarray:
    """The quickest charts come first."""
    groups = enumerate((spans, size_spans))
    kinds = sorted({(min(span, longest), of_sizes) for of_sizes, group in groups for span in group})
    return np.array([(2 / (span + 1), of_sizes) for span, of_sizes in kinds])


@compiled
def _step(scores: np.ndarray, kind: np.ndarray, scale: np.ndarray, mean: np.ndarray) -> None:
    for j in range(len(scores)):
        score = abs(scores[j]) - USUAL_SIZE if kind[1] else scores[j]
        mean[j] += kind[0] * ((score if score == score else scale[0, j]) - mean[j])


@compiled
def _smooth(scores: np.ndarray, kind: np.ndarray, scale: np.ndarray) -> np.ndarray:
    out, mean = np.empty(scores.shape), np.zeros(scores.shape[1])
    for t in range(len(scores)):
        _step(scores[t], kind, scale, mean)
        for j in range(len(mean)):
            out[t, j] = mean[j]
    return out


@compiled
def _judge(
    residuals: np.ndarray,
    table: np.ndarray,
    kinds: np.ndarray,
    scales: np.ndarray,
    limit: float,
    means: np.ndarray,
    beyond: np.ndarray,
    out: np.ndarray,
) -> None:
    scores, m = normal_scores(residuals, table, beyond), residuals.shape[1]
    deviates, cap = np.empty(m), CAP * limit
    for t in range(len(scores)):
        row, largest, blank = out[t], 0.0, True
        for j in range(m):
            row[j] = 0
            blank &= scores[t, j] != scores[t, j]
        for k in range(len(kinds)):
            mean, scale, squares, top = means[k], scales[k], 0.0, 0.0
            # Slow charts are for weak faults. They skip what a quicker one already alarms on.
            if largest < limit:
                _step(scores[t], kinds[k], scale, mean)
            for j in range(m):
                offset = mean[j] - scale[0, j]
                deviates[j] = max(offset * scale[1, j], -offset * scale[2, j])
                row[j] = max(row[j], deviates[j])
                squares += deviates[j] ** 2
            for j in range(m):
                top = max(top, deviates[j])
            joint = np.sqrt(np.sqrt(squares / m))
            top = max(top, (joint - scale[0, m]) * scale[1, m])
            if top > cap:
                shrink = min((scale[0, m] + cap / scale[1, m]) / joint, 1) ** 2
                for j in range(m):
                    mean[j] = scale[0, j] + (mean[j] - scale[0, j]) * min(shrink, cap / deviates[j])
            largest = max(largest, top)
        row[m] = np.nan if blank else largest
