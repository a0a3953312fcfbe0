"""The principal angles between a reference's kernel subspace and a sliding window's.

A row is projected on the reference once, on arrival, and rewrites one row and one column of the
window's Gram matrix, which is a ring. Ω is then Zᵀ R Γ^(-1/2), with Z those projections.
"""

from dataclasses import dataclass

import numpy as np

from monitor.engine.compiled import compiled
from monitor.engine.lanczos import CHECK_EVERY, top_eigenpairs
from monitor.stats import kernel


@dataclass
class SlidingSubspace:
    """Rows are lifted to (√2γ·x, −γ‖x‖², 1), so that one product gives the kernel's exponents."""

    gamma: float
    components: int
    points: np.ndarray  # (M + 2, landmarks + window): the reference D, then the ring
    basis: np.ndarray  # (landmarks, m): H V Λ^(-1/2)
    gram: np.ndarray  # (window, window)
    projections: np.ndarray  # (window, m)
    start: np.ndarray  # (window,): Lanczos starts here
    cursor: np.ndarray  # the ring's next place, the last window's Lanczos steps, windows so far

    @classmethod
    def fit(
        cls, reference: np.ndarray, gamma: float, components: int, window: int
    ) -> "SlidingSubspace":
        centred = kernel.centre(kernel.gram(reference, reference, gamma))
        values, vectors = kernel.top_eigenpairs(centred, components)
        basis = np.ascontiguousarray((vectors - vectors.mean(axis=0)) / np.sqrt(values), np.float32)
        points = np.zeros((reference.shape[1] + 2, len(reference) + window))
        points[:, : len(reference)] = _lift(reference, gamma).T
        return cls(
            gamma,
            components,
            points,
            basis,
            np.zeros((window, window), np.float32),
            np.zeros((window, len(values)), np.float32),
            np.random.default_rng(0).normal(size=window).astype(np.float32),
            np.zeros(3, np.int64),
        )

    def cosines(self, x: np.ndarray, ends: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """Each window's squared cosines, rising. A window ends at x[end], with `fresh` new rows."""
        if not self.basis.size:
            return np.full((len(ends), 1), np.nan)
        omegas = _slide(
            _lift(x, self.gamma), ends, fresh, self.components, self.points, self.basis,
            self.gram, self.projections, self.start, self.cursor,
        )  # fmt: skip
        return np.linalg.eigvalsh(omegas.transpose(0, 2, 1) @ omegas).clip(0, 1)


def _lift(x: np.ndarray, gamma: float) -> np.ndarray:
    lifted = np.ones((len(x), x.shape[1] + 2))
    lifted[:, :-2] = x * np.sqrt(2 * gamma)
    lifted[:, -2] = -gamma * np.einsum("ij,ij->i", x, x)
    return lifted


@compiled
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


@compiled
def _slide(
    lifted: np.ndarray,
    ends: np.ndarray,
    fresh: np.ndarray,
    components: int,
    points: np.ndarray,
    basis: np.ndarray,
    gram: np.ndarray,
    projections: np.ndarray,
    start: np.ndarray,
    cursor: np.ndarray,
) -> np.ndarray:
    window, (landmarks, rank), width = len(gram), basis.shape, len(points)
    omegas = np.zeros((len(ends), components, rank))
    for w in range(len(ends)):
        count = fresh[w]
        new, places = np.empty((count, width)), np.empty(count, np.uint64)
        for t in range(count):
            row, places[t] = lifted[ends[w] + 1 - count + t], (cursor[0] + t) % window
            for j in range(width):
                points[j, landmarks + np.int64(places[t])] = new[t, j] = row[j]
            new[t, -2], new[t, -1] = row[-1], row[-2]
        cursor[0] = (cursor[0] + count) % window
        exponents = np.dot(new, points)
        across = np.empty((count, landmarks), np.float32)
        for t in range(count):
            _exp(exponents[t, :landmarks], across[t])
            _exp(exponents[t, landmarks:], gram[places[t]])
        projected = np.dot(across, basis)
        for t in range(count):
            for k in range(rank):
                projections[places[t], k] = projected[t, k]
        for i in range(window):
            for t in range(count):
                gram[i, places[t]] = gram[places[t], i]
        # Convergence is first checked where it came last time or, now and then, one check sooner.
        cursor[2] += 1
        first_check = cursor[1] - CHECK_EVERY * (cursor[2] % 4 == 0)
        values, vectors, cursor[1] = top_eigenpairs(gram, start, components, first_check)
        omega = np.dot(vectors, projections)
        for i in range(len(values)):
            for k in range(rank):
                omegas[w, i, k] = omega[i, k] / np.sqrt(values[i])
    return omegas
