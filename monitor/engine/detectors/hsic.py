"""Windowed HSIC: does any pair of channels depend on each other more, or less, than it did?

It sees a dependence of any shape, and one that was never there before, but needs about a window
of rows to be sure.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import standardise
from monitor.engine.compiled import compiled, in_place, merged
from monitor.engine.detectors.windows import fresh_rows, per_row, usable_ends
from monitor.engine.parts import Float1, Float2, Int1, Int2, Part
from monitor.engine.rows import Reference, Rows, column, trial_stride
from monitor.engine.settings import Settings
from monitor.engine.sliding_hsic import SlidingHsic, slide

# No pair's strength is taken to be steadier than this, over the root of the window's length.
STEADIEST = 0.7


@dataclass(frozen=True)
class Groups(Part):
    """All the pairs within each of some groups of channels, end to end."""

    members: list[SlidingHsic]
    pairs: int


@dataclass(frozen=True)
class Hsic(Part):
    """Watches `pairs`, the most dependent on the reference first."""

    SLID: ClassVar = ("now", "latest")
    windowed: ClassVar[bool] = True

    groups: Groups
    window: int
    stride: int
    pairs: Int2  # (P, 2) channels
    places: Int1  # (P,): where each is among the groups' pairs
    usual: Float1  # (P,)
    scales: Float2  # (3, P)
    now: Float1  # (P,)
    latest: Float1  # (M + 1,) evidence
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, names = reference.rows, reference.window, reference.channels
        listed = np.sort([[column(c, names, "pairs") for c in p] for p in settings.pairs or ()])
        sets = [np.unique(listed)] if listed.size else reference.groups
        z = reference.z[reference.usable]
        members = [SlidingHsic.fit(z, s, window) for s in sets]
        pairs = np.vstack([s[np.column_stack(np.triu_indices(len(s), 1))] for s in sets])
        groups = Groups(members, len(pairs))
        fresh = fresh_rows(rows.age, rows.ends, window, trial_stride(window, reference.stride))
        values = _slide(groups, rows.z, rows.ends, rows.past, fresh)
        values[~usable_ends(reference)] = np.nan
        seen = (~np.isnan(values)).sum(axis=0)
        usual = np.nansum(values, axis=0, dtype=float) / np.maximum(seen, 1)
        watched = seen > len(values) // 4
        if listed.size:
            watched = np.isin(pairs @ [len(names), 1], listed @ [len(names), 1])
        places = np.flatnonzero(watched)[np.argsort(-usual[watched], kind="stable")]
        scales, deviates = standardise(_strengths(values, places), STEADIEST / np.sqrt(window))
        detector = cls(
            groups, window, reference.stride, pairs[places], places, usual[places], scales,
            np.full(len(places), np.nan), np.full(len(names) + 1, np.nan),
        )  # fmt: skip
        return detector, per_row(reference, np.fmax.reduce(deviates, axis=1, initial=np.nan))

    @merged
    def judge(self, rows: Rows, out: np.ndarray) -> None:
        """Fill the rows of `out` that end a stride, of which there must be some."""
        fresh = fresh_rows(rows.age, rows.ends, self.window, self.stride)
        values = _slide(self.groups, rows.z, rows.ends, len(rows.z) - len(out), fresh)
        for w in range(len(values)):
            for p in range(len(self.places) if rows.absent[w].any() else 0):
                if rows.absent[w, self.pairs[p, 0]] or rows.absent[w, self.pairs[p, 1]]:
                    values[w, self.places[p]] = np.nan
        strengths = _strengths(values, self.places)
        for w, end in enumerate(rows.ends):
            _gather(strengths[w], self.scales, self.pairs, out[end])
        for p, place in enumerate(self.places):
            self.now[p] = values[-1, place]

    def measure(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's HSIC over the last window of `z`, and its signed deviate. Changes nothing."""
        values = _slide(deepcopy(self.groups), z, np.array([-1]), len(z), np.array([self.window]))
        offset = _strengths(values, self.places)[0] - self.scales[0]
        return values[0, self.places], offset * np.where(offset > 0, *self.scales[1:])


@compiled
def _slide(
    groups: Groups, z: np.ndarray, ends: np.ndarray, past: int, fresh: np.ndarray
) -> np.ndarray:
    """Return (windows, pairs). A window ends at z[past + end], with `fresh` new rows."""
    values, first = np.empty((len(ends), groups.pairs), np.float32), 0
    for group in groups.members:
        for w, end in enumerate(ends):
            slide(group, z[: past + end + 1], fresh[w], values[w, first:])
        first += len(group.columns) * (len(group.columns) - 1) // 2
    return values


@compiled
def _strengths(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Fisher's transform, under which the spread hardly depends on the level."""
    out, one = np.empty((len(values), len(places)), np.float32), np.float32(1)
    for w in range(len(out)):
        for p, place in enumerate(places):
            root = np.sqrt(np.minimum(values[w, place], np.float32(0.99)))
            out[w, p] = np.log((one + root) / (one - root)) / 2
    return out


@in_place
def _gather(strengths: np.ndarray, scales: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Give each channel the largest notable deviate of its pairs, and the window the largest."""
    largest = -1.0
    for j in range(len(out)):
        out[j] = 0
    for p in range(len(pairs)):
        offset = strengths[p] - scales[0, p]
        deviate = max(offset * scales[1, p], -offset * scales[2, p])
        largest = deviate if deviate > largest else largest
        if deviate > 2:
            for channel in pairs[p]:
                out[channel] = max(out[channel], deviate)
    out[-1] = largest if largest >= 0 else np.nan
