"""a(D, D′): has the window's kernel principal subspace turned away from the reference's?

Rows are whitened across channels first, so that a broken relation is a large move, and then
freed of what the row before predicts, so that a window holds many independent samples.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import standardise, widening
from monitor.engine.compiled import compiled, merged
from monitor.engine.condition import fences
from monitor.engine.detectors.windows import fresh_rows, per_row, usable_ends
from monitor.engine.parts import Float1, Float2, Part
from monitor.engine.products import padded, product
from monitor.engine.rows import FLOOR, Reference, Rows, folds, trial_stride
from monitor.engine.settings import Settings
from monitor.engine.sliding_subspace import SlidingSubspace, slide
from monitor.stats.kernel import median_gamma

# D is this many evenly spaced rows of the reference, so that a long reference costs no more.
LANDMARKS = 256
COMPONENTS = 8
# Farther out, a row is unlike every other anyway, and its squared distances would lose digits.
FARTHEST = 1e4


@dataclass(frozen=True)
class Whitened(Part):
    """The sliding score, on whitened innovations."""

    rotation: Float2  # (M, k), padded
    centre: Float1  # (k,)
    carry: Float1  # (k,): how much of a component lasts to the next row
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
        return cls(padded(rotation), centre, carry, sliding)


@compiled
def innovations(model: Whitened, z: np.ndarray) -> np.ndarray:
    """The conditioned rows, on which a(D, D′) is taken, for z[1:]."""
    tame, out = np.empty(z.shape), np.empty((len(z) - 1, len(model.centre)))
    for t in range(len(z)):
        for j in range(z.shape[1]):
            tame[t, j] = min(max(z[t, j], -FARTHEST), FARTHEST)
    rotated = product(tame, model.rotation, out.shape[1])
    for t in range(len(out)):
        for k in range(out.shape[1]):
            out[t, k] = rotated[t + 1, k] - model.carry[k] * rotated[t, k] - model.centre[k]
    return out


@compiled
def _cosines(
    model: Whitened, z: np.ndarray, ends: np.ndarray, past: int, fresh: np.ndarray
) -> np.ndarray:
    """The largest and the mean squared cosine of each window. It ends at z[past + end]."""
    cosines = np.empty((len(ends), 2))
    for w, end in enumerate(ends):
        entering = innovations(model, z[past + end - fresh[w] : past + end + 1])
        cosines[w, 0], cosines[w, 1] = slide(model.sliding, entering)
    return cosines


@dataclass(frozen=True)
class Subspace(Part):
    """Watches the smallest principal angle, and the mean of all, which sees a partial turn."""

    SLID: ClassVar = ("latest", "score")
    windowed: ClassVar[bool] = True

    model: Whitened
    window: int
    stride: int
    # (3, 2), or empty if the user's own limit applies to a(D, D′) itself.
    scales: Float2
    # The latest window's evidence (M + 1,), and its a(D, D′).
    latest: Float1
    score: Float1 = field(default_factory=lambda: np.full(1, np.nan))
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, stride = reference.rows, reference.window, reference.stride
        learn = np.flatnonzero(reference.usable & (rows.age > 1))
        tame = rows.z.clip(*fences(reference.z[learn]))
        # A channel that has not shown its range may go well beyond what it has shown.
        wander = (2 * (widening(reference.effective) - 1)) ** 2
        model = Whitened.fit(tame, learn + rows.past, wander, window, settings)
        detector = cls(model, window, stride, np.empty((0, 2)), np.full(tame.shape[1] + 1, np.nan))
        if settings.subspace_limit:
            return replace(detector, limit=settings.subspace_limit), np.full(len(rows.age), np.nan)
        turns = np.full((len(rows.ends), 2), np.nan)
        for fold in folds(reference.usable):
            inside = (rows.ends >= fold.start) & (rows.ends < fold.stop)
            others = learn[(learn <= fold.start - window) | (learn >= fold.stop)]
            if inside.any() and len(others) > COMPONENTS:
                model = Whitened.fit(tame, others + rows.past, wander, window, settings)
                ends = rows.ends[inside]
                fresh = fresh_rows(rows.age, ends, window, trial_stride(window, stride))
                fresh[0] = window
                turns[inside] = _turns(_cosines(model, rows.z, ends, rows.past, fresh))
        turns[~usable_ends(reference)] = np.nan
        scales, deviates = standardise(turns, floor=0.01, both_sides=False)
        return replace(detector, scales=scales), per_row(reference, deviates.max(axis=1))

    @merged
    def judge(self, rows: Rows, out: np.ndarray) -> np.ndarray:
        """Fill the rows of `out` that end a stride, and return their a(D, D′)."""
        fresh = fresh_rows(rows.age, rows.ends, self.window, self.stride)
        cosines = _cosines(self.model, rows.z, rows.ends, len(rows.z) - len(out), fresh)
        turns, scales, scores = _turns(cosines), self.scales, np.empty(len(fresh))
        for w, end in enumerate(rows.ends):
            self.score[0] = scores[w] = 1 - cosines[w, 0]
            for j in range(out.shape[1]):
                out[end, j] = 0
            if not len(scales):
                out[end, -1] = scores[w]
            for k in range(2 if len(scales) else 0):
                out[end, -1] = np.maximum(out[end, -1], (turns[w, k] - scales[0, k]) * scales[1, k])
            # What was filled in is smoother than any reading, and would turn the subspace.
            if rows.absent[w].any():
                out[end, -1] = np.nan
        return scores


@compiled
def _turns(cosines: np.ndarray) -> np.ndarray:
    """The squared cosines saturate, so their tails are followed on √(−log cos²)."""
    turns = np.empty(cosines.shape)
    for w in range(len(turns)):
        for k in range(2):
            turns[w, k] = np.sqrt(-np.log(np.maximum(cosines[w, k], 1e-12)))
    return turns
