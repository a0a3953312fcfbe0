"""Predict each channel from the others, without and with the last few rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.condition import fences, quantiles
from monitor.engine.parts import Float2, Float3, Int1, Part, Single2
from monitor.engine.products import padded, product
from monitor.engine.regress import BENDS, LAGS, NOW, regressions
from monitor.engine.rows import FLOOR

# A prediction is unfounded if this share of what it leans on was filled in.
UNFOUNDED = 0.75


@dataclass(frozen=True)
class Predictor(Part):
    """Two linear maps side by side: columns [0, M) see the same row only, [M, 2M) also lags."""

    columns: Int1  # (M,): its group of the stream's channels
    knots: Float2  # (bends, M)
    # (4, M): the reference's range, and the wider fences to which inputs are held.
    span: Float2
    # A row costs what it takes to read the weights, so they are single, and bends are kept only
    # for the P predictions that use them. Both matrices are padded.
    straight: Single2  # ((1 + LAGS) · M + 1, 2M)
    bent: Single2  # (bends · M, P)
    bending: Int1  # (P,)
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
        knots = quantiles(tame[:: len(tame) // 5000 + 1], BENDS)
        features = _features(z, n, span)
        features = np.hstack([features[:, :m], _bends(features, knots), features[:, m:]])
        features[~usable] = 0
        weights, predicted = regressions(features, known)
        now, bent, lagged = np.split(weights.astype(np.float32), [m, NOW * m])
        bending = np.flatnonzero(bent.any(axis=0))
        straight, bent = padded(np.vstack([now, lagged])), padded(bent[:, bending])
        errors = (np.tile(tame, 2) - predicted[usable]) * np.tile(known[usable], 2)
        model = cls(columns, knots, span, straight, bent, bending, np.zeros((2, m, 2 * m)))
        reliance = model._reliance(tame) / ((errors**2).mean(axis=0) + FLOOR**2)
        held_out = _residuals(z, known & usable[:, None], age, predicted, span, reliance)
        return replace(model, reliance=reliance), held_out

    def expected(self, z: np.ndarray) -> np.ndarray:
        """What the other channels imply for each cell."""
        lagged = np.vstack([np.zeros((LAGS, z.shape[1])), z])
        return _predicted(self, lagged, len(z))[:, : z.shape[1]]

    def influence(self, z: np.ndarray) -> np.ndarray:
        """(M, M): the deviation of what channel j adds to what the others imply for channel i."""
        z, m = z[:: len(z) // 500 + 1].clip(*self.span[2:]), z.shape[1]
        now = self._blocks()[:-LAGS]
        terms = (self._terms(z[:, j], j) @ now[:, j, :m] for j in range(m))
        return np.array([term.std(axis=0) for term in terms])

    def slopes(self) -> np.ndarray:
        """(2, M, M): the most that each prediction moves when channel j moves by 1 for good."""
        signs = np.where(np.tri(len(self.knots) + 1, len(self.knots), -1), 1, -1)
        blocks = self._blocks()
        pieces = blocks[0] + np.tensordot(signs, blocks[1:-LAGS], 1)
        most = np.abs(pieces).max(axis=0) + np.abs(blocks[-LAGS:]).sum(axis=0)
        return np.array(np.hsplit(most, 2))

    def _blocks(self) -> np.ndarray:
        """(1 + bends + LAGS, M, 2M): all the weights but the constant's."""
        m = len(self.columns)
        straight, bent = self.straight[:-1, : 2 * m], np.zeros((len(self.bent), 2 * m))
        bent[:, self.bending] = self.bent[:, : len(self.bending)]
        return np.vstack([straight[:m], bent, straight[m:]]).reshape(-1, m, 2 * m)

    def _terms(self, values: np.ndarray, j: int) -> np.ndarray:
        return np.c_[values, np.abs(values[:, None] - self.knots[:, j])]

    def _reliance(self, z: np.ndarray) -> np.ndarray:
        z, m = z[:: len(z) // 1000 + 1], z.shape[1]
        precision = np.linalg.inv(z.T @ z / len(z) + 1e-3 * np.eye(m))
        guess = z - z @ precision / precision.diagonal()
        blocks = self._blocks()
        now, lagged = blocks[:-LAGS], (blocks[-LAGS:] ** 2).sum(axis=0)
        filled = np.empty((m, 2 * m))
        for j in range(m):
            errors = self._terms(z[:, j], j) - self._terms(guess[:, j], j)
            lost = errors.T @ errors / len(z)
            filled[j] = (now[:, j] * (lost @ now[:, j])).sum(axis=0) + lagged[j] * lost[0, 0]
        steepest = np.abs(now[0]) + np.abs(now[1:].sum(axis=0))
        return np.array([filled, steepest**2 + lagged])


@compiled
def _features(z: np.ndarray, n: int, span: np.ndarray) -> np.ndarray:
    """Each of the last n rows, the LAGS before it, and 1."""
    past, m = len(z) - n, z.shape[1]
    features = np.empty((n, (1 + LAGS) * m + 1))
    for t in range(n):
        for lag in range(LAGS + 1):
            for j in range(m):
                value = z[past + t - lag, j]
                features[t, np.uint64(lag * m + j)] = min(max(value, span[2, j]), span[3, j])
        features[t, -1] = 1
    return features


@compiled
def _bends(features: np.ndarray, knots: np.ndarray) -> np.ndarray:
    bends, m = np.empty((len(features), knots.size)), knots.shape[1]
    for t in range(len(features)):
        for k in range(len(knots)):
            for j in range(m):
                bends[t, np.uint64(k * m + j)] = abs(features[t, j] - knots[k, j])
    return bends


@compiled
def _predicted(predictor: Predictor, z: np.ndarray, n: int) -> np.ndarray:
    features, bending = _features(z, n, predictor.span), predictor.bending
    predicted = product(features, predictor.straight, 2 * z.shape[1])
    if len(bending):
        curves = product(_bends(features, predictor.knots), predictor.bent, len(bending))
        for t in range(n):
            for p in range(len(bending)):
                predicted[t, bending[p]] += curves[t, p]
    return predicted


@compiled
def _unfounded(known: np.ndarray, lean: np.ndarray, plain: np.ndarray, lagged: np.ndarray) -> None:
    """Blank the residuals of predictions that rest mostly on filled-in cells.

    Such cells were guessed from each other, so their errors are far larger than one's alone.
    """
    m = len(known)
    slack = np.zeros(m)
    for j in range(m):
        share = 1 - UNFOUNDED if not known[j] else -UNFOUNDED
        for i in range(m):
            slack[i] += share * lean[j, i]
    for i in range(m):
        if slack[i] > 0:
            plain[i] = lagged[i] = np.nan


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
        row, before, holes = z[past + t], z[past + t - 1], 0
        for i in range(2 * m):
            doubt[i] = 1
        for j in range(m):
            outside = max(row[j] - span[1, j], span[0, j] - row[j], 0.0)
            lately = max(before[j] - span[1, j], span[0, j] - before[j], outside)
            if lately or not known[t, j]:
                holes += not known[t, j]
                for i in range(2 * m):
                    doubt[i] += reliance[1, j, i] * (outside if i < m else lately) ** 2
                    doubt[i] += reliance[0, j, i] * (not known[t, j])
        for j in range(m):
            value = row[j] if known[t, j] else np.nan
            lagged = (value - predicted[t, m + j]) / np.sqrt(doubt[m + j])
            residuals[0, t, j] = value
            residuals[1, t, j] = (value - predicted[t, j]) / np.sqrt(doubt[j])
            residuals[2, t, j] = lagged if age[t] > LAGS else np.nan
        if holes > 1:
            _unfounded(known[t], reliance[1], residuals[1, t], residuals[2, t])
    return residuals


@compiled
def predict(predictor: Predictor, z: np.ndarray, known: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Return the residuals (3, n, M) of the last rows of `z`, which has this group's columns."""
    predicted = _predicted(predictor, z, len(age))
    return _residuals(z, known, age, predicted, predictor.span, predictor.reliance)
