"""a(D, D′): has the window's kernel principal subspace turned away from the reference's?

Rows are whitened across channels first, so that a broken relation is a large move, and then
freed of what the row before predicts, so that a window holds many independent samples.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import effective_rows, standardise, widening
from monitor.engine.condition import fences
from monitor.engine.detectors.windows import fresh_rows, hold, per_row, usable_ends
from monitor.engine.rows import FLOOR, Reference, Rows, folds, trial_stride
from monitor.engine.settings import Settings
from monitor.engine.sliding_subspace import SlidingSubspace
from monitor.stats.kernel import median_gamma

# D is this many evenly spaced rows of the reference, so that a long reference costs no more.
LANDMARKS = 256
COMPONENTS = 8
# Farther out, a row is unlike every other anyway, and its squared distances would lose digits.
FARTHEST = 1e4


@dataclass
class Whitened:
    """The sliding score, on whitened innovations."""

    rotation: np.ndarray  # (M, k)
    centre: np.ndarray  # (k,)
    carry: np.ndarray  # (k,): how much of a component lasts to the next row
    sliding: SlidingSubspace

    @classmethod
    def fit(
        cls, z: np.ndarray, rows: np.ndarray, wander: np.ndarray, window: int, settings: Settings
    ) -> Self:
        """Learn from z[rows], each with the row before it. `wander` adds to each variance."""
        now, before = z[rows], z[rows - 1]
        variances, axes = np.linalg.eigh(np.cov(now.T) + np.diag(wander))
        axes = axes[:, variances >= 1e-9 * variances[-1]]
        now, before = (now - now.mean(axis=0)) @ axes, (before - before.mean(axis=0)) @ axes
        carry = (now * before).sum(axis=0) / ((before**2).sum(axis=0) + FLOOR**2 * len(rows))
        rotation = axes / np.sqrt((now - carry * before).var(axis=0) + wander @ axes**2 + FLOOR**2)
        chosen = rows[np.linspace(0, len(rows) - 1, min(LANDMARKS, len(rows))).astype(int)]
        landmarks = z[chosen] @ rotation - carry * (z[chosen - 1] @ rotation)
        centre, gamma = landmarks.mean(axis=0), settings.gamma or median_gamma(landmarks)
        components = min(settings.n_components or COMPONENTS, window - 1)
        sliding = SlidingSubspace.fit(landmarks - centre, gamma, components, window)
        return cls(rotation, centre, carry, sliding)

    def innovations(self, z: np.ndarray) -> np.ndarray:
        """The conditioned rows, on which a(D, D′) is taken, for z[1:]."""
        rotated = z.clip(-FARTHEST, FARTHEST) @ self.rotation
        return rotated[1:] - self.carry * rotated[:-1] - self.centre

    def cosines(self, z: np.ndarray, ends: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        first = ends[0] + 1 - fresh[0]
        conditioned = self.innovations(z[first - 1 : ends[-1] + 1])
        return self.sliding.cosines(conditioned, ends - first, fresh)


@dataclass
class Subspace:
    """Watches the smallest principal angle, and the mean of all, which sees a partial turn."""

    windowed: ClassVar[bool] = True

    model: Whitened
    window: int
    stride: int
    # (3, 2), or None if the user's own limit applies to a(D, D′) itself.
    scales: np.ndarray | None
    latest: np.ndarray  # (1, M + 1) evidence
    limit: float = np.inf
    # a(D, D′) of the latest call that completed any windows.
    scores: np.ndarray = field(default_factory=lambda: np.full(1, np.nan))

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, stride = reference.rows, reference.window, reference.stride
        learn = np.flatnonzero(reference.usable & (rows.age > 1))
        tame = rows.z.clip(*fences(reference.z[learn]))
        # A channel that has not shown its range may go well beyond what it has shown.
        wander = (2 * (widening(effective_rows(rows.residuals[0])) - 1)) ** 2
        model = Whitened.fit(tame, learn + rows.past, wander, window, settings)
        detector = cls(model, window, stride, None, np.full((1, tame.shape[1] + 1), np.nan))
        if settings.subspace_limit:
            detector.limit = settings.subspace_limit
            return detector, np.full(len(rows.age), np.nan)
        turns = np.full((len(rows.ends), 2), np.nan)
        for fold in folds(reference.usable):
            inside = (rows.ends >= fold.start) & (rows.ends < fold.stop)
            others = learn[(learn <= fold.start - window) | (learn >= fold.stop)]
            if inside.any() and len(others) > COMPONENTS:
                model = Whitened.fit(tame, others + rows.past, wander, window, settings)
                fresh = fresh_rows(rows, rows.ends[inside], window, trial_stride(window, stride))
                fresh[0] = window
                turns[inside] = _turns(model.cosines(rows.z, rows.ends[inside] + rows.past, fresh))
        turns[~usable_ends(reference)] = np.nan
        detector.scales, deviates = standardise(turns, floor=0.01, both_sides=False)
        return detector, per_row(reference, deviates.max(axis=1))

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        evidence = self.latest
        if len(rows.ends):
            fresh = fresh_rows(rows, rows.ends, self.window, self.stride)
            cosines = self.model.cosines(rows.z, rows.ends + rows.past, fresh)
            self.scores = 1 - cosines[:, -1]
            evidence = np.vstack([self.latest, np.zeros((len(fresh), out.shape[1]))])
            evidence[1:, -1] = self._evidence(cosines)
            self.latest = evidence[-1:].copy()
        hold(rows.ends, rows.age, evidence, self.window, out)

    def _evidence(self, cosines: np.ndarray) -> np.ndarray:
        if self.scales is None:
            return self.scores
        return ((_turns(cosines) - self.scales[0]) * self.scales[1]).max(axis=1).clip(0)


def _turns(cosines: np.ndarray) -> np.ndarray:
    """The squared cosines saturate, so their tails are followed on √(−log cos²)."""
    both = np.column_stack([cosines[:, -1], cosines.mean(axis=1)])
    return np.sqrt(-np.log(np.maximum(both, 1e-12)))
