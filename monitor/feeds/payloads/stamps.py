"""The times in payloads, one at a time and by the column. Both ways give the same result."""

import re
from typing import Any

import numpy as np

from monitor.errors import InputError
from monitor.feeds.times import SECOND, Clock

_UNITS = (SECOND, 10**6, 10**3, 1)
_ISO = r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?"
_ZONED = re.compile(rf"{_ISO}(Z|[-+]\d\d:\d\d|)", re.ASCII)


def epoch_unit(low: float, high: float) -> int | None:
    """Return the unit in which these counts fall between 2001 and 2255."""
    for unit in _UNITS:
        if low * unit >= 10**18 and high * unit < 9 * 10**18:
            return unit
    return None


def one_time(cell: Any, clock: Clock, series: str, unit: int | None = None) -> int:
    if unit:
        if not 0 <= cell * unit < 2**63:
            raise InputError(f"the time {cell} is out of range; is the precision right?")
        return int(cell * unit)
    if type(cell) not in (int, float) or not (unit := epoch_unit(cell, cell)):
        return clock.parse(cell, series)
    # A float holds today's time to a quarter of a microsecond.
    return int(cell) * unit + round(cell % 1 * (unit / 1000)) * 1000


def many_times(cells: list[Any], clock: Clock) -> np.ndarray | None:
    """Read times that are all written alike, and otherwise return None."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        return _iso_times(cells, clock)
    if not kinds <= {int, float} or not (unit := epoch_unit(min(cells), max(cells))):
        return None
    if kinds == {int}:
        return np.array(cells, np.int64) * unit
    if unit == 1 or np.isnan(counts := np.array(cells, np.float64)).any():
        return None
    fractions = np.round(counts % 1 * (unit / 1000)).astype(np.int64)
    return counts.astype(np.int64) * unit + fractions * 1000


def _iso_times(cells: list[str], clock: Clock) -> np.ndarray | None:
    if not (first := _ZONED.fullmatch(cells[0])) or not (first[1] or clock.zone.key == "UTC"):
        return None
    text = "\n".join(cells) + "\n"
    if not re.fullmatch(rf"(?:{_ISO}{re.escape(first[1])}\n)*+", text, re.ASCII):
        return None
    walls = text.split(first[1] + "\n")[:-1]
    try:
        times = np.array(walls, "datetime64[us]").view(np.int64) * 1000
        return times + (clock.parse(cells[0]) - times[0]) if len(walls) == len(cells) else None
    except ValueError:
        return None
