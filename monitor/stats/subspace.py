"""The subspace score: how far a window's kernel subspace has turned from the reference's."""

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import InputError
from monitor.stats.inputs import as_rows, check_count, check_positive
from monitor.stats.kernel import centre, check_size, gram, kernel_eigenpairs, median_gamma


def subspace_score(
    reference: ArrayLike, window: ArrayLike, gamma: float | None = None, n_components: int = 2
) -> float:
    """Return a(D, D′) = 1 − σ_max(Ω)², the squared sine of the smallest principal angle.

    It is 0 when the top kernel principal subspaces of the two samples share a direction, and 1
    when they are orthogonal. The data is used as given, so put channels on like scales first.

    Components with no variance are dropped. A sample whose rows are all equal has none left: it
    scores 1 against any sample that varies, and against another such sample, 1 − k(x, y)²,
    which is 0 if both rest at the same point.

    Parameters
    ----------
    reference, window
        Finite, shapes (N, M) and (N′, M).
    gamma
        Of the kernel exp(−γ‖x − y‖²). By default, from the reference's median distance.
    """
    x, y = as_rows(reference, "reference", at_least=2), as_rows(window, "window", at_least=2)
    if x.shape[1] != y.shape[1]:
        raise InputError(f"reference has {x.shape[1]} channels, but window has {y.shape[1]}")
    check_size(x, "reference")
    check_size(y, "window")
    check_count(n_components, "n_components")
    gamma = median_gamma(x) if gamma is None else gamma
    check_positive(gamma, "gamma")

    left, right = (_basis(sample, gamma, n_components) for sample in (x, y))
    if not left.size and not right.size:
        cosine = gram(x[:1], y[:1], gamma).item()
    elif not left.size or not right.size:
        cosine = 0.0
    else:
        cosine = np.linalg.norm(left.T @ centre(gram(x, y, gamma)) @ right, ord=2)
    return float(np.clip(1 - cosine**2, 0, 1))


def _basis(x: np.ndarray, gamma: float, count: int) -> np.ndarray:
    """Return V Λ^(-1/2): orthonormal directions in feature space, as weights on the rows of x."""
    values, vectors, _ = kernel_eigenpairs(x, gamma, count)
    return vectors / np.sqrt(values)
