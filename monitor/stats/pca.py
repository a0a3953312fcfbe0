"""Principal component analysis as an anomaly score, and Hotelling's T²."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.stats.inputs import check_count
from monitor.stats.kernel import with_fixed_signs
from monitor.stats.model import Model


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance's eigenvalues, falling, and its eigenvectors, shape (M, rank).

    Directions with no variance are dropped. With more channels than rows, the N×N Gram matrix
    stands in for the M×M covariance.
    """
    n, width = centred.shape
    wide = width > n
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    keep = np.flatnonzero(values > values[-1] * len(values) * 1e-15)[::-1]
    values, vectors = values[keep], vectors[:, keep]
    if wide:
        vectors = centred.T @ vectors / np.sqrt(values)
    return values / n, with_fixed_signs(vectors)


class PCA(Model):
    """Score a row by its squared distance from the reference's principal subspace.

    It sees a broken linear relation, but no excursion along the subspace; `t2` sees both. The
    data is used as given, so put channels on like scales first.

    Attributes
    ----------
    mean, components, eigenvalues
        Shapes (M,), (M, m) and (m,), where m is `n_components` or the reference's rank, if less.
    """

    def __init__(self, n_components: int = 2) -> None:
        check_count(n_components, "n_components")
        self.n_components = n_components

    def fit(self, x: ArrayLike) -> Self:
        rows = self._reference(x)
        self.mean = rows[0] + (rows - rows[0]).mean(0)  # Exact for a constant channel.
        centred = rows - self.mean
        values, vectors = principal_axes(centred)
        self.eigenvalues = values[: self.n_components]
        self.components = vectors[:, : self.n_components]
        # T² does not depend on units, so a channel in small ones must not pass for rounding.
        scale = np.where(centred.any(0), np.abs(centred).max(0), 1)
        values, vectors = principal_axes(centred / scale)
        self._whitening = vectors / np.sqrt(values) / scale[:, None]
        self._width = rows.shape[1]
        return self

    def transform(self, x: ArrayLike) -> np.ndarray:
        """Return the coordinates along the components, shape (n, m)."""
        return (self._rows(x) - self.mean) @ self.components

    def score(self, x: ArrayLike) -> np.ndarray:
        """Return ‖(I − UUᵀ)(x − μ)‖² for each row."""
        centred = self._rows(x) - self.mean
        return np.square(centred - centred @ self.components @ self.components.T).sum(1)

    def t2(self, x: ArrayLike) -> np.ndarray:
        """Return (x − μ)ᵀΣ⁻¹(x − μ) for each row, over all directions in which Σ has variance."""
        return np.square((self._rows(x) - self.mean) @ self._whitening).sum(1)
