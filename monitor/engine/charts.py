"""Control charts on residuals: running means of their normal scores, each on its own scale."""

from dataclasses import dataclass

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.compiled import compiled
from monitor.engine.normal import DEADBAND, SHAPE, SHRINK, fit_table, normal_scores
from monitor.engine.tune import P

# The mean and deviation of a normal score's size.
USUAL_SIZE, SIZE_SPREAD = 0.7979, 0.6028


@dataclass
class Charts:
    """K charts on each of M residuals, and for each of the K one more over all of them.

    A chart is an exponential mean of the normal scores, or of their sizes.
    """

    table: np.ndarray  # of normal scores
    kinds: np.ndarray  # (K, 2): each chart's rate, and 1 if it charts sizes
    scales: np.ndarray  # (K, 3, M + 1): centre, and factors for a rise and a fall
    means: np.ndarray  # (K, M)
    beyond: np.ndarray  # (M,)

    @classmethod
    def fit(
        cls,
        residuals: np.ndarray,
        deadband: np.ndarray,
        spans: tuple[int, ...] = (1, 3, 8, 32),
        size_spans: tuple[int, ...] = (),
    ) -> tuple["Charts", np.ndarray]:
        """Return the charts, and their held-out evidence on the residuals (n, M)."""
        n, m = residuals.shape
        table = fit_table(residuals)
        normal, blank = (
            normal_scores(residuals, table, np.zeros(m)),
            np.isnan(residuals).all(axis=1),
        )
        longest = max(n / P("spanshare", 30), 8)
        kinds = [
            (2 / (s + 1), of_sizes)
            for of_sizes, group in enumerate((spans, size_spans))
            for s in (sorted({min(g, longest) for g in group}) if P("fill", 1) else group)
            if s <= longest
        ]
        charts = cls(
            table,
            np.array(kinds),
            np.zeros((len(kinds), 3, m + 1)),
            np.zeros((len(kinds), m)),
            np.zeros(m),
        )
        evidence = np.zeros(n)
        for k, (rate, of_sizes) in enumerate(kinds):
            series = _smooth(normal, charts.kinds[k], charts.scales[k])
            series[blank] = np.nan
            of_noise = np.sqrt(rate / (2 - rate)) * (SIZE_SPREAD if of_sizes else 1)
            charts.scales[k, :, :m], deviates = standardise(
                series,
                np.maximum(
                    np.hypot(of_noise, P("minsd", 0)),
                    P("wild", 0)
                    * np.clip(
                        (table[:, SHAPE : SHAPE + 2].max(axis=1) - P("wild0", 0.4)) * 4, 0, 1
                    ),
                ),
                both_sides=not of_sizes,
            )
            joint = (deviates**2).mean(axis=1, keepdims=True) ** P("jp", 0.25)
            charts.scales[k, :, m:], together = standardise(
                joint, P("jp", 0.25) * np.sqrt(2 / m), both_sides=False
            )
            evidence = np.maximum(evidence, np.maximum(deviates.max(axis=1), together[:, 0]))
        table[:, DEADBAND], table[:, SHRINK] = (
            deadband,
            1 / widening(effective_rows(normal) * P("reff", 1)),
        )
        return charts, evidence

    def judge(self, residuals: np.ndarray, limit: float, out: np.ndarray) -> None:
        """Write each channel's largest deviate to `out`, and the largest of all to its end."""
        _judge(
            residuals,
            self.table,
            self.kinds,
            self.scales,
            P("cap", 1.05) * limit,
            self.means,
            self.beyond,
            out,
            P("drain", 1),
            P("jp", 0.25),
            P("freeze", 0.95),
            P("dthr", 1),
        )


@compiled
def _step(scores: np.ndarray, kind: np.ndarray, scales: np.ndarray, mean: np.ndarray) -> None:
    for j in range(len(scores)):
        score = abs(scores[j]) - USUAL_SIZE if kind[1] else scores[j]
        mean[j] += kind[0] * ((score if score == score else scales[0, j]) - mean[j])


@compiled
def _smooth(scores: np.ndarray, kind: np.ndarray, scales: np.ndarray) -> np.ndarray:
    out, mean = np.empty(scores.shape), np.zeros(scores.shape[1])
    for t in range(len(scores)):
        _step(scores[t], kind, scales, mean)
        for j in range(len(mean)):
            out[t, j] = mean[j]
    return out


@compiled
def _judge(
    residuals: np.ndarray,
    table: np.ndarray,
    kinds: np.ndarray,
    scales: np.ndarray,
    cap: float,
    means: np.ndarray,
    beyond: np.ndarray,
    out: np.ndarray,
    drain: float,
    jp: float,
    freeze: float,
    dthr: float,
) -> None:
    """What a chart carries on is capped a little above its limit, so that alarms end promptly."""
    scores, m = normal_scores(residuals, table, beyond), residuals.shape[1]
    deviates = np.empty(m)
    for t in range(len(scores)):
        row, largest, blank = out[t], 0.0, True
        for j in range(m):
            row[j] = 0
            blank &= scores[t, j] != scores[t, j]
        for k in range(len(kinds)):
            mean, scale, squares, top = means[k], scales[k], 0.0, 0.0
            if largest < cap * freeze:
                _step(scores[t], kinds[k], scale, mean)
            for j in range(m):
                offset = mean[j] - scale[0, j]
                deviates[j] = max(offset * scale[1, j], -offset * scale[2, j])
                row[j] = max(row[j], deviates[j])
                squares += deviates[j] ** 2
            for j in range(m):
                top = max(top, deviates[j])
            joint = (squares / m) ** jp
            top = max(top, (joint - scale[0, m]) * scale[1, m])
            allowed = cap * drain if largest > cap * dthr else cap
            if top > allowed:
                shrink = min((scale[0, m] + allowed / scale[1, m]) / joint, 1) ** (0.5 / jp)
                for j in range(m):
                    mean[j] = scale[0, j] + (mean[j] - scale[0, j]) * min(
                        shrink, allowed / deviates[j]
                    )
            largest = max(largest, top)
        row[m] = np.nan if blank else largest
