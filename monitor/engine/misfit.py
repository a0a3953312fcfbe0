"""Notice that a feed was unlike its reference all along: other units, precision or averaging."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.engine.condition import Conditioner
from monitor.engine.result import Event
from monitor.engine.words import amount, listing

# The feed is judged by its first KEPT rows, and only alerts within EARLY rows are told of it.
KEPT, EARLY = 32, 2_000
# Trouble that dates from within this many rows was there from the start.
AT_ONCE = 3
# With fewer rows than this, only a large difference is believed.
FEW = 8
# Row-to-row noise at least this many times larger or smaller points to other averaging.
ROUGHER = 1.5
FINEST = 9


@dataclass
class Habits:
    """How each channel of the reference was recorded, and the first rows of the feed."""

    channels: tuple[str, ...]
    decimals: np.ndarray  # (M,)
    roughness: np.ndarray  # (M,); NaN for counters and constants
    first: np.ndarray  # (KEPT, M)
    # How much smoother and rougher than the whole any KEPT rows of the reference were.
    smoothest: float = 1 / ROUGHER
    roughest: float = ROUGHER

    @classmethod
    def fit(cls, x: np.ndarray, channels: tuple[str, ...], conditioner: Conditioner) -> Self:
        roughness = np.where(conditioner.counter | conditioner.constant, np.nan, _roughness(x))
        first = np.full((KEPT, len(channels)), np.nan)
        habits = cls(channels, _decimals(x[:: len(x) // 500 + 1]), roughness, first)
        starts = np.linspace(0, len(x) - KEPT, 100).astype(int)
        ratios = [habits._rougher(x[start : start + KEPT]) for start in starts]
        habits.smoothest = min(habits.smoothest, 0.9 * min(ratios))
        habits.roughest = max(habits.roughest, 1.1 * max(ratios))
        return habits

    def keep(self, row: int, x: np.ndarray) -> None:
        x = x[: KEPT - row]
        self.first[row : row + len(x)] = np.where(np.abs(x) < 1e100, x, np.nan)

    def annotate(self, event: Event, conditioner: Conditioner) -> Event:
        """Add to the summary how the reference may not fit, if so."""
        if event.row >= EARLY:
            return event
        x = self.first[: event.row + 1]
        at_once = event.start < AT_ONCE and event.row < EARLY // 10 and event.kind == "anomaly"
        how = (at_once and self._units(x, conditioner)) or self._precision(x) or self._averaging(x)
        if not (how or at_once):
            return event
        how = how or "the feed has differed from it since its first rows"
        return replace(event, summary=f"{event.summary}. The reference may not fit: {how}")

    def _units(self, x: np.ndarray, conditioner: Conditioner) -> str:
        typical = np.ma.median(np.ma.masked_invalid(x), axis=0).filled(np.nan)
        distance = np.nan_to_num(np.abs(typical - conditioner.centre) / conditioner.scale)
        j = int((distance * (self.roughness > 0)).argmax())
        if distance[j] < 10 or not self.roughness[j] > 0:
            return ""
        now, then = typical[j], conditioner.centre[j]
        return (
            f"{self.channels[j]} has read about {amount(now, then)} from the start, "
            f"against {amount(then, now)} there (other units?)"
        )

    def _precision(self, x: np.ndarray) -> str:
        judged = (self.roughness > 0) & ~np.isnan(x).all(axis=0)
        extra = _decimals(x) - self.decimals
        # A few values may well end in a zero; a long run of them cannot.
        for differs, word in (extra < -(len(x) < FEW), "fewer"), (extra > 0, "more"):
            names = [self.channels[j] for j in np.flatnonzero(differs & judged)]
            if names and 2 * len(names) >= judged.sum():
                return f"the feed has {word} decimals for {listing(names)}"
        return ""

    def _averaging(self, x: np.ndarray) -> str:
        ratio = self._rougher(x)
        if ratio > self.roughest or (ratio < self.smoothest and len(x) >= FEW):
            return f"the feed changes {ratio:.1f} times as much from row to row (other averaging?)"
        return ""

    def _rougher(self, x: np.ndarray) -> float:
        ratios = _roughness(x) / np.where(self.roughness > 0, self.roughness, np.nan)
        ratios = ratios[~np.isnan(ratios)]
        return float(np.median(ratios)) if len(ratios) else 1.0


def _decimals(x: np.ndarray) -> np.ndarray:
    """How many decimals each column needs, up to FINEST."""
    needed, x = np.full(x.shape[1], FINEST), x.clip(-1e100, 1e100)
    for places in range(FINEST - 1, -1, -1):
        off = np.abs(x - x.round(places)) > 1e-4 * 10.0**-places
        needed[~off.any(axis=0)] = places
    return needed


def _roughness(x: np.ndarray) -> np.ndarray:
    """Each column's mean step from row to row, NaN if it has none."""
    steps = np.abs(np.diff(x, axis=0))
    count = (~np.isnan(steps)).sum(axis=0)
    return np.nansum(steps, axis=0) / np.where(count, count, np.nan)
