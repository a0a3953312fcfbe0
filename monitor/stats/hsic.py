"""The HSIC test of independence (Gretton et al., 2007).

Everything follows from a few sums over P = Kc ∘ Lc, the product of the two centred Gram
matrices. A large one is never held: a single column's is factored down to rounding level,
in time linear in n, and any other is computed strip by strip.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammainccinv

from monitor.errors import InputError, suggest
from monitor.stats.distances import Distances, Strip, cells_before
from monitor.stats.inputs import as_rows, check_count, check_positive
from monitor.stats.kernel import gamma_between, median_gamma
from monitor.stats.line import kernel_factor, squared_factor
from monitor.stats.triangle import add_to_totals, centred_sums, to_kernel

NULLS = ("gamma", "permutation", "shift")
# The variance of the gamma null has the factor (n − 4)(n − 5).
MIN_ROWS = 6
ROUNDING = 1e-13
# Four factors are held at once; this keeps them under 640 MB together.
FACTOR_CELLS = 20_000_000
# Up to here, holding both matrices is quicker than factoring them for a single use.
FEW_ROWS = 1000
# Up to here, half of each matrix is held (32 MB together), and not computed for each pass.
HELD_ROWS = 2000


@dataclass(frozen=True, slots=True)
class HSICResult:
    """`reject` says that independence is rejected: `statistic` is above `threshold`."""

    statistic: float
    threshold: float
    pvalue: float
    reject: bool
    # The strength of the dependence, from 0 to 1.
    normalised: float


@dataclass(frozen=True, slots=True)
class _Sums:
    """Sums over the centred Gram matrices Kc and Lc, and their product P."""

    product: float
    squared_product: float
    norms: np.ndarray  # ΣKc² and ΣLc²
    diagonals: np.ndarray  # of Kc and Lc, shape (2, n)


def hsic_test(
    x: ArrayLike,
    y: ArrayLike,
    alpha: float = 0.05,
    null: Literal["gamma", "permutation", "shift"] = "gamma",
    n_resamples: int = 999,
    seed: int = 0,
) -> HSICResult:
    """Test whether x and y are independent, against any kind of dependence.

    A constant is independent of everything: its statistic is 0 and its p-value 1.

    Parameters
    ----------
    x, y
        Finite, with the same n ≥ 6 rows and any number of columns each.
    null
        "gamma" and "permutation" assume independent rows, and reject far too often on
        autocorrelated series. "shift" rotates y in time, which suits stationary series.
    n_resamples, seed
        Of the permutations or shifts. No p-value is below 1 / (n_resamples + 1), or, with
        shifts, below 1 / n.
    """
    u, v = as_rows(x, "x", MIN_ROWS), as_rows(y, "y", MIN_ROWS)
    if len(u) != len(v):
        raise InputError(f"x has {len(u)} rows, but y has {len(v)}")
    if null not in NULLS:
        raise InputError(f"unknown null {null!r}; {suggest(str(null), NULLS)}")
    check_positive(alpha, "alpha", below=1)
    check_count(n_resamples, "n_resamples")
    spans = _span(u), _span(v)
    if not all(spans):
        return HSICResult(0.0, 0.0, 1.0, False, 0.0)

    n = len(u)
    factored = _Factored.attempt(u, v) if n > FEW_ROWS or null != "gamma" else None
    kernels = factored or _Blocked(_within_one(u, spans[0]), _within_one(v, spans[1]))
    sums = kernels.sums()
    statistic = sums.product / n
    if null == "gamma":
        threshold, pvalue = _gamma_null(sums, alpha)
    else:
        draws = [kernels.product(order) / n for order in _orders(null, n, n_resamples, seed)]
        threshold, pvalue = _drawn_null(statistic, np.array(draws), alpha)
    normalised = min(1.0, sums.product / float(np.sqrt(sums.norms.prod())))
    return HSICResult(statistic, threshold, pvalue, statistic > threshold, normalised)


def in_bandwidths(x: np.ndarray) -> np.ndarray:
    """Shift and scale x, shape (n, d) and not constant, so that its median heuristic is γ = 1."""
    x = _within_one(x, _span(x))
    middle = np.partition(x, len(x) // 2, axis=0)[len(x) // 2]
    return (x - middle) * np.sqrt(median_gamma(x))


def _span(x: np.ndarray) -> float:
    return float(np.abs(x - x[0]).max())


def _within_one(x: np.ndarray, span: float) -> np.ndarray:
    # A power of two keeps squares in range without rounding, which could make or break ties.
    return np.ldexp(x, -math.frexp(span)[1])


def _gamma_null(sums: _Sums, alpha: float) -> tuple[float, float]:
    n = sums.diagonals.shape[1]
    # With ones on the diagonal of K, 1 − (mean off-diagonal K) is trace(Kc) / (n − 1).
    mean = (sums.diagonals.sum(1) / (n - 1)).prod() / n
    off_diagonal = sums.squared_product - np.square(sums.diagonals.prod(0)).sum()
    variance = max(off_diagonal, 1e-15 * sums.squared_product) / (n * (n - 1))
    variance *= 2 * (n - 4) * (n - 5) / (n * (n - 1) * (n - 2) * (n - 3))
    shape, scale = mean**2 / variance, n * variance / mean
    pvalue = gammaincc(shape, sums.product / n / scale)
    return float(scale * gammainccinv(shape, alpha)), float(pvalue)


def _orders(null: str, n: int, count: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    if null == "permutation":
        return (rng.permutation(n) for _ in range(count))
    # Small shifts stay in: leaving them out would make the test reject too often.
    shifts = 1 + rng.choice(n - 1, min(count, n - 1), replace=False)
    return (np.roll(np.arange(n), shift) for shift in shifts)


def _drawn_null(statistic: float, draws: np.ndarray, alpha: float) -> tuple[float, float]:
    # A draw that equals the statistic but for rounding counts against rejecting.
    draws = np.sort(draws)[::-1] * (1 + 1e-9) + ROUNDING**2
    pvalues = np.arange(1, len(draws) + 2) / (len(draws) + 1)
    allowed = np.count_nonzero(pvalues <= alpha)
    threshold = draws[allowed - 1] if allowed else np.inf
    return float(threshold), float(pvalues[np.count_nonzero(draws >= statistic)])


@dataclass(frozen=True, slots=True)
class _Factored:
    """Kc = fᵀf and Lc = gᵀg, and `squared_product` is ΣP²."""

    f: np.ndarray
    g: np.ndarray
    squared_product: float

    @classmethod
    def attempt(cls, x: np.ndarray, y: np.ndarray) -> "_Factored | None":
        """Return None unless both kernels have low rank."""
        if x.shape[1] > 1 or y.shape[1] > 1:
            return None
        max_rank = min(len(x) + 1, 500, max(100, FACTOR_CELLS // len(x)))
        roots, squares = [], []
        for column in (x, y):
            root = kernel_factor(in_bandwidths(column).ravel(), 1.0, ROUNDING, max_rank)
            root -= root.mean(1, keepdims=True)
            if len(root) == max_rank:
                return None
            square = squared_factor(root, 100 * ROUNDING, max_rank)
            if len(square) == max_rank:
                return None
            roots.append(root)
            squares.append(square)
        return cls(roots[0], roots[1], _squared_norm(squares[0] @ squares[1].T))

    def product(self, order: np.ndarray) -> float:
        """Return ΣP with the rows of y taken in this order."""
        return _squared_norm(self.f @ self.g.take(order, axis=1).T)

    def sums(self) -> _Sums:
        return _Sums(
            _squared_norm(self.f @ self.g.T),
            self.squared_product,
            np.array([_squared_norm(root @ root.T) for root in (self.f, self.g)]),
            np.array([np.einsum("ij,ij->j", root, root) for root in (self.f, self.g)]),
        )


class _Gram:
    """One side's K, and the `offsets` a for which Kc[i, j] = K[i, j] − a[i] − a[j]."""

    def __init__(self, x: np.ndarray, room: np.ndarray | None) -> None:
        self._x, self._distances, n = x, Distances(x, room), len(x)
        single = x.shape[1] == 1
        self._gamma = median_gamma(x) if single else gamma_between(*self._distances.middle())
        self._held, totals = [], np.ones(n)
        for start, stop, strip in self._kernel(self._distances):
            add_to_totals(strip, start, stop, totals)
            if room is not None:
                self._held.append((start, stop, strip))
        self.offsets = (totals - totals.sum() / (2 * n)) / n

    def strips(self, order: np.ndarray | None = None) -> Iterable[Strip]:
        if order is None:
            return self._held or self._kernel(self._distances)
        return self._kernel(Distances(self._x[order]))

    def _kernel(self, distances: Distances) -> Iterator[Strip]:
        for start, stop, strip in distances:
            to_kernel(strip, self._gamma)
            yield start, stop, strip


class _Blocked:
    """Kc and Lc, strip by strip."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        # The allocator keeps one block for the next call, but would hand two back to the system.
        rooms = np.empty((2, cells_before(len(x)))) if len(x) <= HELD_ROWS else (None, None)
        self.first, self.second = _Gram(x, rooms[0]), _Gram(y, rooms[1])

    def product(self, order: np.ndarray) -> float:
        """Return ΣP with the rows of y taken in this order."""
        return self.sums(order).product

    def sums(self, order: np.ndarray | None = None) -> _Sums:
        a, b = self.first.offsets, self.second.offsets
        b = b if order is None else b[order]
        diagonals = 1 - 2 * np.array([a, b])
        both = diagonals[0] * diagonals[1]
        totals = np.array([both.sum(), both @ both, *np.vecdot(diagonals, diagonals)])
        strips = zip(self.first.strips(), self.second.strips(order), strict=True)
        for (start, stop, first), (_, _, second) in strips:
            totals += 2 * centred_sums(first, second, start, stop, a, b)
        return _Sums(max(0.0, float(totals[0])), float(totals[1]), totals[2:], diagonals)


def _squared_norm(matrix: np.ndarray) -> float:
    return float(np.vdot(matrix, matrix))
