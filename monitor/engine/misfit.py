"""Notice that a feed was unlike its reference all along: other units, precision or averaging."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.engine.condition import Conditioner
from monitor.engine.result import Event
from monitor.engine.rows import Rows
from monitor.engine.words import amount, listing

# An alert this early, or with trouble dating from this early, says more of the reference than of
# the plant. So does one within EARLY rows, if most channels differ in the same way.
FIRST_ROWS, EARLY = 3, 2_000
# Row-to-row noise this many times larger or smaller points to other averaging.
ROUGHER = 1.5
FINEST = 9


@dataclass
class Habits:
    """How each channel of the reference was recorded."""

    decimals: np.ndarray  # (M,)
    roughness: np.ndarray  # (M,), in standard deviations

    @classmethod
    def fit(cls, x: np.ndarray, rows: Rows) -> Self:
        return cls(_decimals(x[:: len(x) // 500 + 1]), _roughness(rows.measured[rows.past :]))

    def annotate(
        self, event: Event, z: np.ndarray, channels: tuple[str, ...], conditioner: Conditioner
    ) -> Event:
        """Add to the summary how the reference may not fit. `z` has the latest trusted rows."""
        if event.row >= EARLY or np.isnan(z).all():
            return event
        at_once = event.start < FIRST_ROWS and event.kind == "anomaly"
        how = self._units(z, channels, conditioner) if at_once else ""
        how = how or self._recording(z, channels, conditioner)
        if not how and not (at_once and event.row < len(z)):
            return event
        how = how or "the feed has differed from it since its first rows"
        return replace(event, summary=f"{event.summary}. The reference may not fit: {how}")

    def _units(self, z: np.ndarray, channels: tuple[str, ...], conditioner: Conditioner) -> str:
        typical = np.nan_to_num(np.median(z, axis=0))
        j = int(np.abs(typical).argmax())
        if abs(typical[j]) < 10:
            return ""
        now, then = conditioner.in_units(typical)[j], conditioner.centre[j]
        return (
            f"{channels[j]} has read about {amount(now, then)} from the start, "
            f"against {amount(then, now)} there (other units?)"
        )

    def _recording(self, z: np.ndarray, channels: tuple[str, ...], conditioner: Conditioner) -> str:
        moving = (self.roughness > 0) & ~conditioner.counter & ~np.isnan(z[-1])
        if len(z) < 2 or not moving.any():
            return ""
        names, decimals = np.array(channels)[moving], _decimals(conditioner.in_units(z))
        # A few values may well end in a zero; a long run of them cannot.
        extra = (decimals - self.decimals)[moving]
        for differs, word in (extra < -(len(z) < 8), "fewer"), (extra > 0, "more"):
            if differs.mean() >= 0.5:
                return f"the feed has {word} decimals for {listing(names[differs].tolist())}"
        ratio = float(np.median(_roughness(z)[moving] / self.roughness[moving]))
        if ratio > ROUGHER or (ratio < 1 / ROUGHER and len(z) >= 8):
            return f"the feed changes {ratio:.1f} times as much from row to row (other averaging?)"
        return ""


def _decimals(x: np.ndarray) -> np.ndarray:
    """How many decimals each column needs, up to FINEST."""
    needed = np.full(x.shape[1], FINEST)
    for places in range(FINEST - 1, -1, -1):
        off = np.abs(x - x.round(places)) > 1e-4 * 10.0**-places
        needed[~off.any(axis=0)] = places
    return needed


def _roughness(z: np.ndarray) -> np.ndarray:
    return np.abs(np.diff(z, axis=0)).clip(max=100).mean(axis=0)
