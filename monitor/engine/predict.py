"""Predict each channel from the others, without and with the last few rows.

Both models are ridge regressions on each channel's value and a few bends |z − k| of it. One
inverse of the features' cross-product gives every channel's regression at once.
"""

from dataclasses import dataclass

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.condition import fences
from monitor.engine.rows import folds
from monitor.engine.tune import P

LAGS = 3
BENDS = (0.04, 0.2, 0.4, 0.6, 0.8, 0.96)
# Features come in blocks of one per channel: the values, their bends, then the lagged values.
NOW = 1 + len(BENDS)
BLOCKS = NOW + LAGS
# The candidates, from which held-out error chooses for each channel: penalties per row on the
# values and on the bends.
PENALTIES = ((1e-4, 1e3), (1e-2, 1e3), (0.3, 1e3), (1e-4, 1e-4), (1e-3, 1e-2))
# Nearly exact relations break on rounding, so no residual is trusted below this deviation.
FLOOR = 0.03


@dataclass
class Predictor:
    """Two linear maps side by side: columns [0, M) see the same row only, [M, 2M) also lags."""

    knots: np.ndarray  # (bends, M)
    span: np.ndarray  # (2, M): inputs are held to the reference's range
    weights: np.ndarray  # (BLOCKS · M + 1, 2M); the last feature is 1
    # (2, M, 2M): the variance, relative to the usual, that input j adds to a prediction when it
    # is filled in, and for each squared deviation that it lies outside the range.
    reliance: np.ndarray

    @classmethod
    def fit(
        cls, z: np.ndarray, known: np.ndarray, age: np.ndarray
    ) -> tuple["Predictor", np.ndarray]:
        """Return the model and its held-out residuals. `z` starts with LAGS or more past rows."""
        n, m = known.shape
        now, usable = z[-n:], known.any(axis=1)
        low, high = fences(now[usable])
        now = now.clip(low, high)
        span = np.array([now[usable].min(axis=0), now[usable].max(axis=0), low, high])
        if P("tight", 0):
            span[2:] = span[:2]
        knots = np.quantile(now[usable], BENDS, axis=0)
        model = cls(knots, span, np.zeros((BLOCKS * m + 1, 2 * m)), np.zeros((2, m, 2 * m)))
        features = _features(z, n, knots, span)
        features[~usable | (age <= LAGS)] = 0
        parts = list(folds(usable))
        grams = [features[part].T @ features[part] for part in parts]
        total = np.sum(grams, axis=0)
        weight = np.tile(known * features[:, -1:], 2)
        target, best = np.tile(now, 2), np.full(2 * m, np.inf)
        predicted = np.zeros((n, 2 * m))
        for penalty in PENALTIES:
            held_out = np.vstack(
                [
                    features[p] @ _regress(total - g, m, penalty)
                    for p, g in zip(parts, grams, strict=True)
                ]
            )
            error = (np.abs(target - held_out) ** P("loss", 2) * weight).sum(axis=0)
            better = error < best * P("gain", 0.8)
            best[better], predicted[:, better] = error[better], held_out[:, better]
            model.weights[:, better] = _regress(total, m, penalty)[:, better]
        variance = ((target - predicted) ** 2 * weight).sum(axis=0) / (weight.sum(axis=0) + 1)
        model._measure_reliance(now[usable], variance + FLOOR**2)
        judged = known & (features[:, -1:] > 0)
        return model, _residuals(z, judged, age, predicted, span, model.reliance)

    def residuals(self, z: np.ndarray, known: np.ndarray, age: np.ndarray) -> np.ndarray:
        return _predict(z, known, age, self.knots, self.span, self.weights, self.reliance)

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell."""
        padded = np.vstack([np.zeros((LAGS, z.shape[1])), z])
        return _features(padded, len(z), self.knots, self.span) @ self.weights[:, : z.shape[1]]

    def influence(self, z: np.ndarray) -> np.ndarray:
        """(M, M): the deviation of what channel j adds to what the others imply for channel i."""
        z, m = z[:: max(1, len(z) // 500)], z.shape[1]
        blocks = self.weights[: NOW * m, :m].reshape(NOW, m, m)
        terms = (np.c_[z[:, j], np.abs(z[:, j, None] - self.knots[:, j])] for j in range(m))
        return np.array([(term @ blocks[:, j]).std(axis=0) for j, term in enumerate(terms)])

    def _measure_reliance(self, z: np.ndarray, variance: np.ndarray) -> None:
        m = z.shape[1]
        z = z[:: max(1, len(z) // 1000)]
        precision = np.linalg.inv(z.T @ z / len(z) + 1e-3 * np.eye(m))
        guess = z - z @ precision / precision.diagonal()
        blocks = self.weights[:-1].reshape(BLOCKS, m, 2 * m)
        for j in range(m):
            true, filled = (
                np.c_[v, np.abs(v[:, None] - self.knots[:, j])] for v in (z[:, j], guess[:, j])
            )
            lost = (true - filled).T @ (true - filled) / len(z)
            weights = blocks[:NOW, j]
            lagged = (blocks[NOW:, j] ** 2).sum(axis=0) * lost[0, 0]
            self.reliance[0, j] = (weights * (lost @ weights)).sum(axis=0) + lagged
            steepest = np.abs(weights[0]) + np.abs(weights[1:].sum(axis=0))
            self.reliance[1, j] = P("out", 1) * (steepest**2 + (blocks[NOW:, j] ** 2).sum(axis=0))
        self.reliance[0, np.tile(np.arange(m), 2), np.arange(2 * m)] = 0
        self.reliance /= variance


def _regress(gram: np.ndarray, m: int, penalty: tuple[float, float]) -> np.ndarray:
    """Regress each channel on all features but those of its own present value."""
    ridge = np.repeat([penalty[0], *[penalty[1]] * len(BENDS), *[penalty[0]] * LAGS], m)
    gram = gram + np.diag(np.r_[ridge, 1e-9] * max(gram[-1, -1], 1))
    weights = np.zeros((len(gram), 2 * m))
    own = np.arange(m)[:, None] + m * np.arange(NOW)
    for half, blocks in enumerate((NOW, BLOCKS)):
        used = np.r_[: blocks * m, -1]
        inverse = np.linalg.inv(gram[np.ix_(used, used)])
        mix = np.linalg.inv(inverse[own[:, :, None], own[:, None, :]])[:, :, 0]
        solved = -np.einsum("fjb,jb->fj", inverse[:, own], mix)
        solved[own, np.arange(m)[:, None]] = 0
        weights[used, half * m : (half + 1) * m] = solved
    return weights


@compiled
def _features(z: np.ndarray, n: int, knots: np.ndarray, span: np.ndarray) -> np.ndarray:
    past, m = len(z) - n, z.shape[1]
    features = np.empty((n, BLOCKS * m + 1))
    for t in range(n):
        out = features[t]
        for lag in range(LAGS + 1):
            row, block = z[past + t - lag], out[(NOW + lag - 1) * m if lag else 0 :]
            for j in range(m):
                block[j] = min(max(row[j], span[2, j]), span[3, j])
        for bend in range(NOW - 1):
            block = out[(bend + 1) * m :]
            for j in range(m):
                block[j] = abs(out[j] - knots[bend, j])
        out[-1] = 1
    return features


@compiled
def _residuals(
    z: np.ndarray,
    known: np.ndarray,
    age: np.ndarray,
    predicted: np.ndarray,
    span: np.ndarray,
    reliance: np.ndarray,
) -> np.ndarray:
    n, m = known.shape
    past = len(z) - n
    residuals, variance = np.empty((3, n, m)), np.empty(2 * m)
    for t in range(n):
        row, before, doubted = z[past + t], z[past + t - 1], False
        for i in range(2 * m):
            variance[i] = 1
        for j in range(m):
            outside = max(row[j] - span[1, j], span[0, j] - row[j], 0.0)
            earlier = max(before[j] - span[1, j], span[0, j] - before[j], 0.0)
            if outside or earlier or not known[t, j]:
                doubted = True
                for i in range(2 * m):
                    excess = outside if i < m else max(outside, earlier)
                    variance[i] += (
                        reliance[0, j, i] * (not known[t, j]) + reliance[1, j, i] * excess**2
                    )
        if doubted:
            for i in range(2 * m):
                variance[i] = 1 / np.sqrt(variance[i])
        for j in range(m):
            value = row[j] if known[t, j] else np.nan
            residuals[0, t, j] = value
            residuals[1, t, j] = (value - predicted[t, j]) * variance[j]
            lagged = (value - predicted[t, m + j]) * variance[m + j]
            residuals[2, t, j] = lagged if age[t] > LAGS else np.nan
    return residuals


@compiled
def _predict(
    z: np.ndarray,
    known: np.ndarray,
    age: np.ndarray,
    knots: np.ndarray,
    span: np.ndarray,
    weights: np.ndarray,
    reliance: np.ndarray,
) -> np.ndarray:
    predicted = np.dot(_features(z, len(age), knots, span), weights)
    return _residuals(z, known, age, predicted, span, reliance)
