"""The principal angles between a reference's kernel subspace and a sliding window's.

A row is projected on the reference once, on arrival, and rewrites one row and one column of the
window's Gram matrix, which is a ring. Ω is then Zᵀ R Γ^(-1/2), with Z those projections.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.compiled import compiled, in_place, merged
from monitor.engine.lanczos import CHECK_EVERY, top_eigenpairs
from monitor.engine.parts import Float2, Int1, Part, Single2
from monitor.engine.products import padded, product
from monitor.stats import kernel

# This many squarings leave the largest squared cosine within a millionth.
SQUARINGS = 20


@dataclass(frozen=True)
class SlidingSubspace(Part):
    """Rows are lifted to (√2γ·x, −γ‖x‖², 1), so that one product gives the kernel's exponents.

    All the matrices are padded.
    """

    SLID: ClassVar = ("ring", "gram", "projections", "cursor")

    gamma: float
    components: int
    rank: int  # of the reference's subspace
    landmarks: Float2  # (M + 2, landmarks): the reference D
    basis: Single2  # (landmarks, rank): H V Λ^(-1/2)
    ring: Float2  # (M + 2, window)
    gram: Single2  # (window, window)
    projections: Single2  # (window, rank)
    start: Single2  # (1, window): Lanczos starts here
    cursor: Int1  # the ring's next place, the last window's Lanczos steps, windows so far

    @classmethod
    def fit(cls, reference: np.ndarray, gamma: float, components: int, window: int) -> Self:
        centred = kernel.centre(kernel.gram(reference, reference, gamma))
        values, vectors = kernel.top_eigenpairs(centred, components)
        basis = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
        return cls(
            gamma,
            components,
            len(values),
            padded(_lift(reference, gamma).T),
            padded(basis.astype(np.float32)),
            padded(np.zeros((reference.shape[1] + 2, window))),
            padded(np.zeros((window, window), np.float32), crowding=2),
            padded(np.zeros((window, len(values)), np.float32)),
            padded(np.random.default_rng(0).normal(size=(1, window)).astype(np.float32)),
            np.zeros(3),
        )


@merged
def slide(sliding: SlidingSubspace, x: np.ndarray) -> tuple[float, float]:
    """Take in the rows `x`, and return the window's largest and mean squared cosine."""
    rank, cursor = sliding.rank, sliding.cursor
    if not rank:
        return np.nan, np.nan
    _enter(sliding, _lift(x, sliding.gamma))
    # Convergence is first checked where it came last time or, now and then, one check sooner.
    cursor[2] += 1
    check = cursor[1] - CHECK_EVERY * (cursor[2] % 4 == 0)
    values, vectors, cursor[1] = top_eigenpairs(
        sliding.gram, sliding.start, sliding.components, check
    )
    omega = product(vectors, sliding.projections, rank)
    squared, trace = np.zeros((rank, omega.shape[1])), 0.0
    for i in range(len(values)):
        for a in range(rank):
            weight = omega[i, a] / values[i]
            trace += weight * omega[i, a]
            for b in range(omega.shape[1]):
                squared[a, b] += weight * omega[i, b]
    return min(largest_eigenvalue(squared), 1), min(trace / rank, 1)


@compiled
def largest_eigenvalue(matrix: np.ndarray) -> float:
    """Of a padded, positive semi-definite matrix, whose high powers keep only the top of it."""
    power, n = matrix.copy(), len(matrix)
    for done in range(SQUARINGS):
        power, trace = product(power, power, n), 1e-300
        for i in range(n):
            trace += power[i, i]
        for i in range(n):
            for j in range(power.shape[1]):
                power[i, j] /= trace
        if done and abs(trace - 1) < 1e-7:
            break
    largest = 0.0
    for i in range(n):
        for j in range(n):
            largest += matrix[i, j] * power[i, j]
    return largest


@compiled
def _lift(x: np.ndarray, gamma: float) -> np.ndarray:
    lifted = np.ones((len(x), x.shape[1] + 2))
    for t in range(len(x)):
        squares = 0.0
        for j in range(x.shape[1]):
            lifted[t, j] = x[t, j] * np.sqrt(2 * gamma)
            squares += x[t, j] ** 2
        lifted[t, -2] = -gamma * squares
    return lifted


@merged
def _enter(sliding: SlidingSubspace, new: np.ndarray) -> None:
    """Put lifted rows in the ring, in place of the oldest."""
    gram, projections, window = sliding.gram, sliding.projections, len(sliding.gram)
    places = np.empty(len(new), np.uint64)
    for t in range(len(new)):
        places[t] = sliding.cursor[0]
        sliding.cursor[0] = sliding.cursor[0] + 1 if sliding.cursor[0] + 1 < window else 0
        for j in range(new.shape[1]):
            sliding.ring[j, places[t]] = new[t, j]
        new[t, -2], new[t, -1] = new[t, -1], new[t, -2]
    within = product(new, sliding.ring, window)
    across = product(new, sliding.landmarks, len(sliding.basis))
    similar = np.empty((len(new), len(sliding.basis)), np.float32)
    for t in range(len(new)):
        _exp(across[t], similar[t])
        _exp(within[t], gram[places[t], :window])
    projected = product(similar, sliding.basis, sliding.rank)
    for t in range(len(new)):
        for k in range(sliding.rank):
            projections[places[t], k] = projected[t, k]
    for i in range(window):
        for t in range(len(new)):
            gram[i, places[t]] = gram[places[t], i]


@in_place
def _exp(exponents: np.ndarray, out: np.ndarray) -> None:
    """Single-precision exp of values up to 0, written so that it vectorises; libm's does not."""
    bits = out.view(np.int32)
    for i in range(len(out)):
        x = min(max(exponents[i], -40.0), 0.0) * 1.4426950408889634
        whole = np.floor(x + 0.5)
        r = np.float32((x - whole) * 0.6931471805599453)
        series = np.float32(1 / 120) + r * (np.float32(1 / 720) + r * np.float32(1 / 5040))
        series = np.float32(1 / 2) + r * (np.float32(1 / 6) + r * (np.float32(1 / 24) + r * series))
        power = np.float32(np.float32(1) + r * (np.float32(1) + r * series))
        bits[i] = power.view(np.int32) + (np.int32(whole) << 23)
