"""Kernel PCA as an anomaly score (Hoffmann, 2007)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.stats.inputs import check_count, check_positive
from monitor.stats.kernel import blocks, check_size, gram, kernel_eigenpairs, median_gamma
from monitor.stats.model import Model


class KernelPCA(Model):
    """Score a row by its squared distance, in feature space, from the principal subspace.

    It follows curved relations and separate modes. The score levels off far from the reference,
    so it does not rank gross outliers. A fit holds an N×N matrix, and a row then costs N·M.

    Parameters
    ----------
    gamma
        Of the kernel exp(−γ‖x − y‖²). By default, from the reference's median distance.

    Attributes
    ----------
    eigenvalues, fitted_gamma
        The largest non-zero eigenvalues of the centred Gram matrix, and the γ in use.
    """

    def __init__(self, n_components: int = 2, gamma: float | None = None) -> None:
        check_count(n_components, "n_components")
        if gamma is not None:
            check_positive(gamma, "gamma")
        self.n_components = n_components
        self.gamma = gamma

    def fit(self, x: ArrayLike) -> Self:
        rows = self._reference(x)
        check_size(rows, "the reference")
        self.fitted_gamma = self.gamma or median_gamma(rows)
        self.eigenvalues, vectors, means = kernel_eigenpairs(
            rows, self.fitted_gamma, self.n_components
        )
        basis = (vectors - vectors.mean(0)) / np.sqrt(self.eigenvalues)
        # One product with a row's kernel values gives its coordinates and, last, their mean.
        self._weights = np.column_stack([basis, np.full(len(rows), 1 / len(rows))])
        self._origin = means @ self._weights
        self._points = rows.copy()
        self._width = rows.shape[1]
        return self

    def transform(self, x: ArrayLike) -> np.ndarray:
        """Return the coordinates along the components, shape (n, m)."""
        return self._project(x)[:, :-1] - self._origin[:-1]

    def score(self, x: ArrayLike) -> np.ndarray:
        """Return k̃(x, x) − ‖Λ^(-1/2) Vᵀ k̃(x)‖² for each row, k̃ being centred on the reference."""
        projected = self._project(x)
        length = 1 - 2 * projected[:, -1] + self._origin[-1]
        return np.maximum(length - np.square(projected - self._origin)[:, :-1].sum(1), 0)

    def _project(self, x: ArrayLike) -> np.ndarray:
        rows = self._rows(x)
        projected = np.empty((len(rows), self._weights.shape[1]))
        for strip in blocks(len(rows), len(self._points)):
            projected[strip] = gram(rows[strip], self._points, self.fitted_gamma) @ self._weights
        return projected
