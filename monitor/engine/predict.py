"""Predict each channel from the others, without and with the last few rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.condition import fences
from monitor.engine.parts import Float2, Float3, Int1, Part, Single2
from monitor.engine.products import padded, product
from monitor.engine.regress import BENDS, LAGS, NOW, regressions
from monitor.engine.rows import FLOOR


@dataclass(frozen=True)
class Predictor(Part):
    """Two linear maps side by side: columns [0, M) see the same row only, [M, 2M) also lags."""

    columns: Int1  # (M,): its group of the stream's channels
    knots: Float2  # (bends, M)
    # (4, M): the reference's range, and the wider fences to which inputs are held.
    span: Float2
    # ((1 + bends + LAGS) · M + 1, 2M), padded. One row costs what it takes to read these.
    weights: Single2
    # (2, M, 2M): the variance, relative to the usual, that input j adds to a prediction when it
    # is filled in, and for each squared deviation that it lies outside the range.
    reliance: Float3

    @classmethod
    def fit(
        cls, columns: np.ndarray, z: np.ndarray, known: np.ndarray, age: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Return the model and its held-out residuals. `z` starts with LAGS or more past rows."""
        z, known = z.take(columns, 1), known.take(columns, 1)
        n, m = known.shape
        usable = known.any(axis=1) & (age > LAGS)
        bounds = fences(z[-n:][usable])
        tame = z[-n:][usable].clip(*bounds)
        span = np.array([tame.min(axis=0), tame.max(axis=0), *bounds])
        knots = np.quantile(tame[:: len(tame) // 5000 + 1], BENDS, axis=0)
        features = _features(z, n, knots, span)
        features[~usable] = 0
        weights, predicted = regressions(features, known)
        if not weights[m : NOW * m].any():
            knots, weights = knots[:0], np.delete(weights, slice(m, NOW * m), axis=0)
        errors = (np.tile(tame, 2) - predicted[usable]) * np.tile(known[usable], 2)
        model = cls(
            columns, knots, span, padded(weights.astype(np.float32)), np.zeros((2, m, 2 * m))
        )
        reliance = model._reliance(tame) / ((errors**2).mean(axis=0) + FLOOR**2)
        held_out = _residuals(z, known & usable[:, None], age, predicted, span, reliance)
        return replace(model, reliance=reliance), held_out

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell."""
        lagged = np.vstack([np.zeros((LAGS, z.shape[1])), z])
        return _features(lagged, len(z), self.knots, self.span) @ self.weights[:, : z.shape[1]]

    def influence(self, z: np.ndarray) -> np.ndarray:
        """(M, M): the deviation of what channel j adds to what the others imply for channel i."""
        z, m = z[:: len(z) // 500 + 1].clip(*self.span[2:]), z.shape[1]
        now = self._blocks[:-LAGS]
        terms = (self._terms(z[:, j], j) @ now[:, j, :m] for j in range(m))
        return np.array([term.std(axis=0) for term in terms])

    def slopes(self) -> np.ndarray:
        """(M, 2M): the most that a prediction moves when channel j moves by 1 for good."""
        signs = np.where(np.tri(len(self.knots) + 1, len(self.knots), -1), 1, -1)
        pieces = self._blocks[0] + np.tensordot(signs, self._blocks[1:-LAGS], 1)
        return np.abs(pieces).max(axis=0) + np.abs(self._blocks[-LAGS:]).sum(axis=0)

    @property
    def _blocks(self) -> np.ndarray:
        m = len(self.columns)
        return self.weights[:-1, : 2 * m].astype(float).reshape(-1, m, 2 * m)

    def _terms(self, values: np.ndarray, j: int) -> np.ndarray:
        return np.c_[values, np.abs(values[:, None] - self.knots[:, j])]

    def _reliance(self, z: np.ndarray) -> np.ndarray:
        z, m = z[:: len(z) // 1000 + 1], z.shape[1]
        precision = np.linalg.inv(z.T @ z / len(z) + 1e-3 * np.eye(m))
        guess = z - z @ precision / precision.diagonal()
        now, lagged = self._blocks[:-LAGS], (self._blocks[-LAGS:] ** 2).sum(axis=0)
        filled = np.empty((m, 2 * m))
        for j in range(m):
            errors = self._terms(z[:, j], j) - self._terms(guess[:, j], j)
            lost = errors.T @ errors / len(z)
            filled[j] = (now[:, j] * (lost @ now[:, j])).sum(axis=0) + lagged[j] * lost[0, 0]
        steepest = np.abs(now[0]) + np.abs(now[1:].sum(axis=0))
        return np.array([filled, steepest**2 + lagged])


@compiled
def _features(z: np.ndarray, n: int, knots: np.ndarray, span: np.ndarray) -> np.ndarray:
    past, m, bends = len(z) - n, z.shape[1], len(knots)
    features = np.empty((n, (1 + bends + LAGS) * m + 1))
    for t in range(n):
        for lag in range(LAGS + 1):
            row, block = z[past + t - lag], features[t, (bends + lag) * m if lag else 0 :]
            for j in range(m):
                block[j] = min(max(row[j], span[2, j]), span[3, j])
        for bend in range(bends):
            block = features[t, (bend + 1) * m :]
            for j in range(m):
                block[j] = abs(features[t, j] - knots[bend, j])
        features[t, -1] = 1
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
    """A residual shrinks by as much as its prediction is in doubt."""
    n, m = known.shape
    past = len(z) - n
    residuals, doubt = np.empty((3, n, m)), np.empty(2 * m)
    for t in range(n):
        row, before = z[past + t], z[past + t - 1]
        for i in range(2 * m):
            doubt[i] = 1
        for j in range(m):
            outside = max(row[j] - span[1, j], span[0, j] - row[j], 0.0)
            lately = max(before[j] - span[1, j], span[0, j] - before[j], outside)
            if lately or not known[t, j]:
                for i in range(2 * m):
                    doubt[i] += reliance[1, j, i] * (outside if i < m else lately) ** 2
                    doubt[i] += reliance[0, j, i] * (not known[t, j])
        for j in range(m):
            value = row[j] if known[t, j] else np.nan
            lagged = (value - predicted[t, m + j]) / np.sqrt(doubt[m + j])
            residuals[0, t, j] = value
            residuals[1, t, j] = (value - predicted[t, j]) / np.sqrt(doubt[j])
            residuals[2, t, j] = lagged if age[t] > LAGS else np.nan
    return residuals


@compiled
def predict(predictor: Predictor, z: np.ndarray, known: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Return the residuals (3, n, M) of the last rows of `z`, which has this group's columns."""
    features = _features(z, len(age), predictor.knots, predictor.span)
    predicted = product(features, predictor.weights, 2 * z.shape[1])
    return _residuals(z, known, age, predicted, predictor.span, predictor.reliance)
