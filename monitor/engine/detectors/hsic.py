"""Windowed HSIC: does any pair of channels depend on each other more, or less, than it did?

It sees a dependence of any shape, and one that was never there before, but needs about a window
of rows to be sure.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import standardise
from monitor.engine.compiled import compiled
from monitor.engine.detectors.windows import fresh_rows, hold, per_row, usable_ends
from monitor.engine.rows import Reference, Rows, column, trial_stride
from monitor.engine.settings import Settings
from monitor.engine.sliding_hsic import SlidingHsic

# No pair's strength is taken to be steadier than this, over the root of the window's length.
STEADIEST = 0.7


@dataclass
class Hsic:
    """Watches `pairs`, the most dependent on the reference first."""

    windowed: ClassVar[bool] = True

    groups: list[SlidingHsic]
    window: int
    stride: int
    pairs: np.ndarray  # (P, 2) channels
    places: np.ndarray  # (P,): where each is among the groups' pairs
    usual: np.ndarray  # (P,)
    scales: np.ndarray  # (3, P)
    now: np.ndarray  # (P,)
    latest: np.ndarray  # (1, M + 1) evidence
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, names = reference.rows, reference.window, reference.channels
        listed = np.sort([[column(c, names, "pairs") for c in p] for p in settings.pairs or ()])
        sets = [np.unique(listed)] if listed.size else reference.groups
        groups = [SlidingHsic.fit(reference.z[reference.usable], s, window) for s in sets]
        pairs = np.vstack([s[np.column_stack(np.triu_indices(len(s), 1))] for s in sets])
        fresh = fresh_rows(rows, rows.ends, window, trial_stride(window, reference.stride))
        values = _slide(groups, rows.z, rows.ends + rows.past, fresh)
        values[~usable_ends(reference)] = np.nan
        seen = (~np.isnan(values)).sum(axis=0)
        usual = np.nansum(values, axis=0, dtype=float) / np.maximum(seen, 1)
        watched = seen > len(values) // 4
        if listed.size:
            watched = np.isin(pairs @ [len(names), 1], listed @ [len(names), 1])
        places = np.flatnonzero(watched)[np.argsort(-usual[watched], kind="stable")]
        scales, deviates = standardise(_strength(values[:, places]), STEADIEST / np.sqrt(window))
        detector = cls(
            groups, window, reference.stride, pairs[places], places, usual[places], scales,
            np.full(len(places), np.nan), np.full((1, len(names) + 1), np.nan),
        )  # fmt: skip
        return detector, per_row(reference, np.fmax.reduce(deviates, axis=1, initial=np.nan))

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        evidence = self.latest
        if len(rows.ends):
            fresh = fresh_rows(rows, rows.ends, self.window, self.stride)
            values = _slide(self.groups, rows.z, rows.ends + rows.past, fresh).take(self.places, 1)
            evidence = np.vstack([self.latest, np.zeros((len(values), out.shape[1]))])
            _gather(_strength(values), self.scales, self.pairs, evidence[1:])
            self.now, self.latest = values[-1].astype(float), evidence[-1:].copy()
        hold(rows.ends, rows.age, evidence, self.window, out)

    def measure(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's HSIC over the last window of `z`, and its signed deviate. Changes nothing."""
        end, whole = np.array([len(z) - 1]), np.array([self.window])
        values = _slide(deepcopy(self.groups), z, end, whole)[0, self.places]
        offset = _strength(values) - self.scales[0]
        return values, offset * np.where(offset > 0, self.scales[1], self.scales[2])


def _slide(
    groups: list[SlidingHsic], z: np.ndarray, ends: np.ndarray, fresh: np.ndarray
) -> np.ndarray:
    return np.hstack([group.slide(z, ends, fresh) for group in groups])


def _strength(values: np.ndarray) -> np.ndarray:
    """Fisher's transform, under which the spread hardly depends on the level."""
    return np.arctanh(np.sqrt(values.clip(0, 0.99)))


@compiled
def _gather(strengths: np.ndarray, scales: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Give each channel the largest notable deviate of its pairs, and each window the largest."""
    for w in range(len(out)):
        largest = -1.0
        for p in range(len(pairs)):
            offset = strengths[w, p] - scales[0, p]
            deviate = max(offset * scales[1, p], -offset * scales[2, p])
            largest = deviate if deviate > largest else largest
            if deviate > 2:
                for channel in pairs[p]:
                    out[w, channel] = max(out[w, channel], deviate)
        out[w, -1] = largest if largest >= 0 else np.nan
