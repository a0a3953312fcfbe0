"""Slow, obvious twins of the fast routines, straight from the definitions.

Nothing here imports the package.
"""

import numpy as np
from scipy import stats


def squared_distances(x, y):
    x, y = np.reshape(x, (len(x), -1)), np.reshape(y, (len(y), -1))
    return ((x[:, None] - y[None]) ** 2).sum(-1)


def gram(x, y, gamma):
    return np.exp(-gamma * squared_distances(x, y))


def median_gamma(x):
    squares = squared_distances(x, x)
    return 1 / np.median(squares[squares > 0])


def centring(n):
    return np.eye(n) - 1 / n


def centred_gram(x, gamma):
    return centring(len(x)) @ gram(x, x, gamma) @ centring(len(x))


def top_eigenpairs(matrix, m):
    values, vectors = np.linalg.eigh(matrix)
    keep = [i for i in np.argsort(-values)[:m] if values[i] > 1e-12 * len(matrix)]
    return values[keep], vectors[:, keep]


def omega(reference, window, gamma, m):
    lam, v = top_eigenpairs(centred_gram(reference, gamma), m)
    gam, r = top_eigenpairs(centred_gram(window, gamma), m)
    between = centring(len(reference)) @ gram(reference, window, gamma) @ centring(len(window))
    return np.diag(lam**-0.5) @ v.T @ between @ r @ np.diag(gam**-0.5)


def subspace_score(reference, window, gamma, m):
    return 1 - np.linalg.svd(omega(reference, window, gamma, m), compute_uv=False).max() ** 2


def normalised_hsic(x, y, gamma_x=None, gamma_y=None):
    kc, lc = (
        centred_gram(x, gamma_x or median_gamma(x)),
        centred_gram(y, gamma_y or median_gamma(y)),
    )
    return (kc * lc).sum() / np.sqrt((kc**2).sum() * (lc**2).sum())


def hsic_test(x, y, alpha=0.05):
    """Return the statistic, and the threshold and p-value of the gamma null."""
    n = len(x)
    off = ~np.eye(n, dtype=bool)
    kx, ky = gram(x, x, median_gamma(x)), gram(y, y, median_gamma(y))
    p = centred_gram(x, median_gamma(x)) * centred_gram(y, median_gamma(y))
    mean = (1 - kx[off].mean()) * (1 - ky[off].mean()) / n
    variance = (p[off] ** 2).mean() * 2 * (n - 4) * (n - 5) / (n * (n - 1) * (n - 2) * (n - 3))
    null = stats.gamma(mean**2 / variance, scale=n * variance / mean)
    return p.sum() / n, null.isf(alpha), null.sf(p.sum() / n)
