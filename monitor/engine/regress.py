"""Ridge regressions of each channel on the others, chosen and judged on held-out folds.

Features come in blocks of one for each channel: the values, a few bends |z − k| of them, and the
lagged values. One inverse of their cross-product gives every channel's regression at once.
"""

import numpy as np

from monitor.engine.products import padded, product
from monitor.engine.rows import folds

LAGS = 3
BENDS = (0.04, 0.2, 0.4, 0.6, 0.8, 0.96)
NOW = 1 + len(BENDS)
# The candidates, plainest first: penalties per row on the values, and on the bends if any.
PENALTIES = ((1e-4, None), (1e-2, None), (0.3, None), (1e-4, 1e-4), (1e-3, 1e-2))
# A later candidate must cut a channel's held-out error to this share; chance alone wins a little.
BETTER = 0.8


def regressions(features: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (features, 2M), and held-out predictions (n, 2M).

    Columns [0, M) see the same row only, and [M, 2M) the lags too. The last feature is 1, or 0
    with all the others in a row to leave out. `counted` (n, M) marks the cells that were measured.
    """
    n, m = counted.shape
    parts = list(folds(features[:, -1] > 0))
    grams = [features[part].T @ features[part] for part in parts]
    total, target = np.sum(grams, axis=0), np.tile(features[:, :m], 2)
    weights, predicted = np.zeros((len(total), 2 * m)), np.zeros((n, 2 * m))
    best, held_out, counted = np.full(2 * m, np.inf), np.empty((n, 2 * m)), np.tile(counted, 2)
    for penalty in PENALTIES:
        others = (padded(_solve(total - gram, m, penalty)) for gram in grams)
        for part, fitted in zip(parts, others, strict=True):
            held_out[part] = product(features[part], fitted, 2 * m)[:, : 2 * m]
        misses = (target - held_out) * counted
        error = np.einsum("ij,ij->j", misses, misses)
        if (better := error < BETTER * best).any():
            best[better] = error[better]
            np.copyto(predicted, held_out, where=better)
            np.copyto(weights, _solve(total, m, penalty), where=better)
    return weights, predicted


def _solve(gram: np.ndarray, m: int, penalty: tuple[float, float | None]) -> np.ndarray:
    """Regress each channel on all features but those of its own present value."""
    straight, bent = penalty
    ridge = np.repeat([straight, *[bent or 0] * len(BENDS), *[straight] * LAGS], m)
    gram = gram + np.diag(np.r_[ridge, 1e-9] * max(gram[-1, -1], 1))
    weights, now = np.zeros((len(gram), 2 * m)), NOW if bent else 1
    own = np.arange(m)[:, None] + m * np.arange(now)
    used = np.r_[: now * m, -1, NOW * m : (NOW + LAGS) * m]
    for half, inverse in enumerate(_inverses(gram[np.ix_(used, used)], now * m + 1)):
        mix = np.linalg.inv(inverse[own[:, :, None], own[:, None, :]])[:, :, 0]
        solved = -np.einsum("fjb,jb->fj", inverse[:, own], mix)
        solved[own, np.arange(m)[:, None]] = 0
        weights[used[: len(solved)], half * m : (half + 1) * m] = solved
    return weights


def _inverses(gram: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Invert the first `size` rows and columns, and from that the whole, by Schur's complement."""
    first = np.linalg.inv(gram[:size, :size])
    across = first @ gram[:size, size:]
    last = np.linalg.inv(gram[size:, size:] - gram[size:, :size] @ across)
    corner = -across @ last
    return first, np.block([[first - corner @ across.T, corner], [corner.T, last]])
