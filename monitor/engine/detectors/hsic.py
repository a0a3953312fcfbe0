"""Windowed HSIC: does any pair of channels depend on each other more, or less, than it did?

It sees a dependence of any shape, and one that was never there before, but needs about a window
of rows to be sure.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from monitor.engine.calibrate import standardise
from monitor.engine.compiled import compiled
from monitor.engine.detectors.windows import fresh_rows, hold, per_row, usable_ends
from monitor.engine.rows import Reference, Rows
from monitor.engine.settings import Settings
from monitor.engine.sliding_hsic import SlidingHsic
from monitor.engine.tune import P
from monitor.errors import InputError, suggest


@dataclass
class Hsic:
    """Watches `pairs`, the most dependent on the reference first."""

    windowed: ClassVar[bool] = True

    sliding: SlidingHsic
    stride: int
    pairs: np.ndarray  # (P, 2) channels
    places: np.ndarray  # (P,): where each is among the sliding statistic's pairs
    usual: np.ndarray  # (P,)
    scales: np.ndarray  # (3, P)
    now: np.ndarray  # (P,)
    latest: np.ndarray  # (1, M + 1) evidence
    limit: float = np.inf

    @classmethod
    def fit(cls, reference: Reference, settings: Settings) -> tuple[Self, np.ndarray]:
        rows, window, m = reference.rows, reference.window, len(reference.channels)
        listed = np.sort(
            [[_find(name, reference.channels) for name in pair] for pair in settings.pairs or ()]
        )
        columns = np.unique(listed) if listed.size else np.arange(m)
        sliding = SlidingHsic.fit(reference.z[reference.usable], columns, window)
        pairs = columns[np.column_stack(np.triu_indices(len(columns), 1))]
        fresh = fresh_rows(rows, rows.ends, window, reference.stride)
        values = sliding.slide(rows.z, rows.ends + rows.past, fresh)
        values[~usable_ends(reference)] = np.nan
        seen = (~np.isnan(values)).sum(axis=0)
        usual = np.nansum(values, axis=0, dtype=float) / np.maximum(seen, 1)
        watched = seen > len(values) // 4
        if listed.size:
            watched = np.isin(pairs @ [m, 1], listed @ [m, 1])
        places = np.flatnonzero(watched)[np.argsort(-usual[watched], kind="stable")]
        scales, deviates = standardise(
            _strength(values[:, places]), P("hfloor", 0.7) / np.sqrt(window)
        )
        detector = cls(
            sliding, reference.stride, pairs[places], places, usual[places],
            scales,
            np.full(len(places), np.nan), np.full((1, m + 1), np.nan),
        )  # fmt: skip
        return detector, per_row(reference, np.fmax.reduce(deviates, axis=1, initial=np.nan))

    def judge(self, rows: Rows, out: np.ndarray) -> None:
        evidence, window = self.latest, self.sliding.window
        if len(rows.ends):
            fresh = fresh_rows(rows, rows.ends, window, self.stride)
            values = self.sliding.slide(rows.z, rows.ends + rows.past, fresh).take(
                self.places, axis=1
            )
            evidence = self._evidence(values)
            self.now, self.latest = values[-1].astype(float), evidence[-1:].copy()
        hold(rows, evidence, window, out)

    def measure(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's HSIC over the last window of `z`, and its signed deviate. Changes nothing."""
        from copy import deepcopy

        window = np.array([self.sliding.window])
        values = deepcopy(self.sliding).slide(z, np.array([len(z) - 1]), window)[0, self.places]
        offset = _strength(values) - self.scales[0]
        return values, offset * np.where(offset > 0, self.scales[1], self.scales[2])

    def _evidence(self, values: np.ndarray) -> np.ndarray:
        evidence = np.zeros((len(values) + 1, self.latest.shape[1]))
        evidence[0] = self.latest
        _gather(np.ascontiguousarray(_strength(values)), self.scales, self.pairs, evidence[1:])
        return evidence


def _find(name: str, channels: tuple[str, ...]) -> int:
    if name not in channels:
        raise InputError(f"pairs: there is no channel {name!r}; {suggest(name, channels)}")
    return channels.index(name)


def _strength(values: np.ndarray) -> np.ndarray:
    """Fisher's transform, under which the spread hardly depends on the level."""
    return np.arctanh(np.sqrt(values.clip(0, 0.99)))


@compiled
def _gather(strengths: np.ndarray, scales: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Give each channel the largest deviate of its pairs, and each window the largest of all."""
    for w in range(len(out)):
        largest = -1.0
        for p in range(len(pairs)):
            offset = strengths[w, p] - scales[0, p]
            deviate = max(offset * scales[1, p], -offset * scales[2, p])
            largest = deviate if deviate > largest else largest
            if deviate > 3:
                for channel in pairs[p]:
                    out[w, channel] = max(out[w, channel], deviate)
        out[w, -1] = largest if largest >= 0 else np.nan
