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


def covariance(reference):
    return np.atleast_2d(np.cov(reference.T, ddof=0))


def pca_score(reference, x, m):
    u = top_eigenpairs(covariance(reference), m)[1]
    return (((x - reference.mean(0)) @ (np.eye(len(u)) - u @ u.T)) ** 2).sum(1)


def mahalanobis(x, mean, cov):
    """Each row's squared distance, on the channels that it has."""
    rows = ((row - mean, ~np.isnan(row)) for row in x)
    return np.array([d[has] @ np.linalg.solve(cov[has][:, has], d[has]) for d, has in rows])


def log_likelihood(x, mean, cov):
    rows = ((row, ~np.isnan(row)) for row in x)
    return sum(stats.multivariate_normal(mean[h], cov[h][:, h]).logpdf(row[h]) for row, h in rows)


def ppca_covariance(reference, m):
    values, vectors = np.linalg.eigh(covariance(reference))
    values[:-m] = values[:-m].mean()
    return vectors @ np.diag(values) @ vectors.T


def kernel_pca(reference, x, gamma, m):
    """Return the coordinates and the scores of x."""
    k, new = gram(reference, reference, gamma), gram(x, reference, gamma)
    values, vectors = top_eigenpairs(centred_gram(reference, gamma), m)
    centred = new - new.mean(1, keepdims=True) - k.mean(0) + k.mean()
    coordinates = centred @ vectors / np.sqrt(values)
    return coordinates, 1 - 2 * new.mean(1) + k.mean() - (coordinates**2).sum(1)
