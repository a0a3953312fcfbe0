"""a(D, D′): has the window's kernel principal subspace turned away from the reference's?

Rows are whitened across channels first, so that a broken relation is a large move, and then
freed of what the row before predicts, so that a window holds many independent samples.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.detectors.windows import fresh_rows, hold, per_row, usable_ends
from monitor.engine.condition import fences
from monitor.engine.predict import FLOOR
from monitor.engine.rows import Reference, Rows, folds
from monitor.engine.settings import Settings
from monitor.engine.sliding_subspace import SlidingSubspace
from monitor.engine.tune import P
from monitor.stats.kernel import median_gamma

# D is this many evenly spaced rows of the reference, so that a long reference costs no more.
LANDMARKS = 256
COMPONENTS = 8


@dataclass
class Whitened:
    """The score on whitened innovations."""

    rotation: np.ndarray  # (M, k)
    centre: np.ndarray  # (k,)
    carry: np.ndarray  # (k,): how much of a component lasts to the next row
    sliding: SlidingSubspace

    @classmethod
    def fit(
        cls, z: np.ndarray, learn: np.ndarray, doubt: np.ndarray, window: int, settings: Settings
    ) -> Self:
        """Learn from the rows z[learn], each with the row before it."""
        z = z.clip(*fences(z[learn]))
        variances, axes = np.linalg.eigh(np.cov(z[learn].T) + np.diag(doubt))
        now, before = z[learn] @ axes, z[learn - 1] @ axes
        now, before = now - now.mean(axis=0), before - before.mean(axis=0)
        carry = (now * before).sum(axis=0) / ((before**2).sum(axis=0) + FLOOR**2 * len(learn))
        spread = np.sqrt(
            (now - carry * before).var(axis=0) + doubt @ axes**2 + P("sfloor", FLOOR) ** 2
        )
        rotation = (axes / spread)[:, variances > 1e-9 * variances[-1]]
        carry = carry[variances > 1e-9 * variances[-1]]
        chosen = learn[np.linspace(0, len(learn) - 1, min(LANDMARKS, len(learn))).astype(int)]
        landmarks = z[chosen] @ rotation - carry * (z[chosen - 1] @ rotation)
        centre = landmarks.mean(axis=0)
        gamma = settings.gamma or P("sgamma", 1) * median_gamma(landmarks)
        components = min(settings.n_components or COMPONENTS, window - 1)
        sliding = SlidingSubspace.fit(landmarks - centre, gamma, components, window)
        return cls(rotation, centre, carry, sliding)

    def innovations(self, z: np.ndarray) -> np.ndarray:
        """Conditioned rows for z[1:]."""
        rotated = z @ self.rotation
        return rotated[1:] - self.carry * rotated[:-1] - self.centre

    def cosines(self, z: np.ndarray, ends: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        first = ends[0] + 1 - fresh[0]
        return self.sliding.cosines(
            self.innovations(z[first - 1 : ends[-1] + 1]), ends - first, fresh
        )


@dataclass
class Subspace:
    """Watches the smallest principal angle, and the mean of all, which sees a partial turn."""

    windowed: ClassVar[bool] = True

    model: Whitened
    window: int
    stride: int
    scales: np.ndarray  # (3, 2)
    fixed_limit: float | None
    deadband: np.ndarray  # (M,)
    latest: np.ndarray  # (1, M + 1) evidence
    limit: float = np.inf
    # a(D, D′) of the latest call that completed any windows.
    scores: np.ndarray = field(default_factory=lambda: np.full(1, np.nan))

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, stride = reference.rows, reference.window, reference.stride
        learn = np.flatnonzero(reference.usable & (rows.age > 1))
        doubt = P("subwide", 4) * (widening(effective_rows(rows.residuals[0])) - 1) ** 2
        turns = np.full((len(rows.ends), 2), np.nan)
        for fold in folds(reference.usable):
            inside = (rows.ends >= fold.start) & (rows.ends < fold.stop)
            others = learn[(learn <= fold.start - window) | (learn >= fold.stop)]
            if inside.any() and len(others) > COMPONENTS:
                model = Whitened.fit(rows.z, others + rows.past, doubt, window, settings)
                fresh = fresh_rows(rows, rows.ends[inside], window, stride)
                fresh[0] = window
                turns[inside] = _turns(model.cosines(rows.z, rows.ends[inside] + rows.past, fresh))
        turns[~usable_ends(reference)] = np.nan
        model = Whitened.fit(rows.z, learn + rows.past, doubt, window, settings)
        latest = np.full((1, rows.z.shape[1] + 1), np.nan)
        scales, deviates = standardise(turns, P("subfloor", 0.01), both_sides=False)
        detector = cls(
            model, window, stride, scales, settings.subspace_limit, reference.deadband[0], latest
        )
        return detector, per_row(reference, deviates.max(axis=1))

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        evidence = self.latest
        if len(rows.ends):
            fresh = fresh_rows(rows, rows.ends, self.window, self.stride)
            cosines = self.model.cosines(rows.z, rows.ends + rows.past, fresh)
            self.scores = 1 - cosines[:, -1]
            evidence = np.zeros((len(fresh) + 1, out.shape[1]))
            evidence[0] = self.latest
            if self.fixed_limit is None:
                evidence[1:, -1] = self._deviates(_turns(cosines))
            else:
                evidence[1:, -1] = self.scores / self.fixed_limit * self.limit
            self.latest = evidence[-1:].copy()
        hold(rows, evidence, self.window, out)

    def _deviates(self, turns: np.ndarray) -> np.ndarray:
        return ((turns - self.scales[0]) * self.scales[1]).max(axis=1).clip(0)


def _turns(cosines: np.ndarray) -> np.ndarray:
    """The cosines saturate at both ends, so their tails are followed on √(−log cos²)."""
    both = np.column_stack([cosines[:, -1], cosines.mean(axis=1)])
    return np.sqrt(-np.log(np.maximum(both, 1e-12)))
