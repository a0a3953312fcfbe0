"""Probabilistic PCA (Tipping and Bishop, 1999): x = μ + Wz + noise, with z standard normal."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import InputError
from monitor.stats.inputs import check_count
from monitor.stats.kernel import with_fixed_signs
from monitor.stats.model import Model
from monitor.stats.pca import principal_axes

# The least σ², as a share of the mean variance: data of low rank would otherwise divide by zero.
NOISE_FLOOR = 1e-12
MAX_STEPS = 2_000
# EM costs a whole fit for each size, so BIC's search ends after this many that are no better.
PATIENCE = 3


@dataclass(frozen=True, slots=True)
class _Fit:
    mean: np.ndarray
    weights: np.ndarray
    noise: float
    log_likelihood: float

    def bic(self, n: int) -> float:
        width, m = self.weights.shape
        parameters = width * m - m * (m - 1) / 2 + width + 1
        return float(-2 * self.log_likelihood + parameters * np.log(n))


class ProbabilisticPCA(Model):
    """Score a row by (x − μ)ᵀC⁻¹(x − μ), with C = WWᵀ + σ²I.

    NaN is a missing value, in the reference and later. A row is scored on the channels that it
    has, so its score averages their number, and is 0 if it has none.

    Parameters
    ----------
    n_components
        Fewer than the channels, or "bic" for the number with the least BIC.
    method
        "auto" uses the closed form on complete data, and EM otherwise; "em" always uses EM.

    Attributes
    ----------
    mean, weights, noise_variance, log_likelihood, bic
        μ, W of shape (M, m), σ², and how well they fit the reference.
    """

    _takes_missing = True

    def __init__(
        self, n_components: int | Literal["bic"] = 2, method: Literal["auto", "em"] = "auto"
    ) -> None:
        if n_components != "bic":
            check_count(n_components, 'n_components, unless "bic",')
        if method not in ("auto", "em"):
            raise InputError(f'method must be "auto" or "em", not {method!r}')
        self.n_components = n_components
        self.method = method

    def fit(self, x: ArrayLike) -> Self:
        rows = self._reference(x)
        missing = np.isnan(rows)
        if missing.all(0).any():
            raise InputError(f"column {missing.all(0).argmax()} of the reference has no values")
        rows = rows[~missing.all(1)]
        n, width = rows.shape
        sizes = self._sizes(n, width)
        origin = np.nanmean(rows, axis=0)
        centred = rows - origin
        axes = principal_axes(np.nan_to_num(centred))
        fits: Iterable[_Fit] = (_closed_form(*axes, n, m) for m in sizes)
        patience = len(sizes)
        if self.method == "em" or np.isnan(rows).any():
            fits, patience = (_em(centred, start) for start in fits), PATIENCE
        best = _least_bic(fits, n, patience)

        # Any rotation of W is the same model; this one has orthogonal columns, longest first.
        directions, lengths, _ = np.linalg.svd(best.weights, full_matrices=False)
        self.weights = with_fixed_signs(directions) * lengths
        self.mean, self.noise_variance = origin + best.mean, best.noise
        self.log_likelihood, self.bic = best.log_likelihood, best.bic(n)
        self._width = width
        return self

    def transform(self, x: ArrayLike) -> np.ndarray:
        """Return ⟨z⟩ for each row, shape (n, m)."""
        return _posterior(self._rows(x) - self.mean, self.weights, self.noise_variance)[0]

    def score(self, x: ArrayLike) -> np.ndarray:
        return _posterior(self._rows(x) - self.mean, self.weights, self.noise_variance)[2]

    def _sizes(self, n: int, width: int) -> range:
        least = 1 if self.n_components == "bic" else self.n_components
        if least >= width or least >= n - 1:
            raise InputError(
                f"n_components={self.n_components!r} needs at least {least + 1} channels and "
                f"{least + 2} rows; the reference has {width} and {n}"
            )
        # As m nears N, σ² nears 0 and the likelihood grows without meaning.
        most = min(width - 1, n // 2) if self.n_components == "bic" else least
        return range(least, most + 1)


def _least_bic(fits: Iterable[_Fit], n: int, patience: int) -> _Fit:
    remaining = iter(fits)
    best = next(remaining)
    for fit in remaining:
        if fit.bic(n) < best.bic(n):
            best = fit
        elif fit.weights.shape[1] - best.weights.shape[1] >= patience:
            break
    return best


def _closed_form(eigenvalues: np.ndarray, vectors: np.ndarray, n: int, m: int) -> _Fit:
    width = len(vectors)
    values = np.pad(eigenvalues, (0, width - len(eigenvalues)))
    noise = max(values[m:].mean(), NOISE_FLOOR * values.mean())
    variances = np.where(np.arange(width) < m, np.maximum(values, noise), noise)
    weights = np.zeros((width, m))
    weights[:, : len(eigenvalues)] = vectors[:, :m]
    weights *= np.sqrt(variances[:m] - noise)
    likelihood = -n / 2 * (np.log(2 * np.pi * variances) + values / variances).sum()
    return _Fit(np.zeros(width), weights, float(noise), float(likelihood))


def _posterior(
    centred: np.ndarray, weights: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ⟨z⟩, its covariance σ²A⁻¹ and the score, each row on the channels that it has."""
    m = weights.shape[1]
    present = ~np.isnan(centred)
    centred = np.nan_to_num(centred)
    masks = np.ones((1, len(weights))) if present.all() else present
    a = (masks @ _outer(weights).reshape(-1, m * m)).reshape(-1, m, m) + noise * np.eye(m)
    inverse = np.linalg.inv(a)
    z = (inverse @ (centred @ weights)[..., None])[..., 0]
    # This sum of squares equals xᵀC⁻¹x, without the cancellation of Woodbury's form.
    score = np.square((centred - z @ weights.T) * present).sum(1) / noise + np.square(z).sum(1)
    return z, np.broadcast_to(noise * inverse, (len(z), m, m)), score


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None]


def _em(x: np.ndarray, start: _Fit) -> _Fit:
    """Climb the likelihood of the values that are present, until it stops rising."""
    cells = np.count_nonzero(~np.isnan(x))
    floor = NOISE_FLOOR * float(np.nanmean(x**2))
    mean, weights, noise, previous = start.mean, start.weights, start.noise, -np.inf
    for _ in range(MAX_STEPS):
        z, covariance, score = _posterior(x - mean, weights, noise)
        log_determinants = cells * np.log(noise) - np.linalg.slogdet(covariance).logabsdet.sum()
        likelihood = -(cells * np.log(2 * np.pi) + log_determinants + score.sum()) / 2
        fit = _Fit(mean, weights, noise, float(likelihood))
        if likelihood - previous < 1e-12 * cells:
            break
        previous = likelihood
        mean, weights, noise = _maximise(x, z, covariance)
        noise = max(noise, floor)
    return fit


def _maximise(
    x: np.ndarray, z: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Regress each channel on ⟨z⟩ and a constant, over the rows that have it."""
    n, m = z.shape
    present, x = (~np.isnan(x)).astype(float), np.nan_to_num(x)
    inputs = np.column_stack([z, np.ones(n)])
    doubt = (present.T @ covariance.reshape(n, -1)).reshape(-1, m, m)
    moments = (present.T @ _outer(inputs).reshape(n, -1)).reshape(-1, m + 1, m + 1)
    moments[:, :m, :m] += doubt
    solution = np.linalg.solve(moments, (x.T @ inputs)[..., None])[..., 0]
    weights, mean = solution[:, :m], solution[:, m]
    errors = np.square((x - inputs @ solution.T) * present).sum() + (_outer(weights) * doubt).sum()
    # Folding z's own mean and spread into μ and W (Liu, Rubin and Wu, 1998) keeps the same
    # maximum. Without it, EM crawls when the noise is small.
    spread = covariance.mean(0) + _outer(z - z.mean(0)).mean(0)
    return mean + weights @ z.mean(0), weights @ np.linalg.cholesky(spread), errors / present.sum()
