"""The times in payloads, one at a time and by the column. Both ways give the same result."""

import re
from typing import Any

import numpy as np

from monitor.errors import InputError
from monitor.feeds.times import SECOND, Clock

_UNITS = (SECOND, 10**6, 10**3, 1)
# A time is told by its shape, in which every digit is a zero.
_SHAPES = bytes.maketrans(b"123456789", b"0" * 9)
_ISO = re.compile(rb"0000-00-00[T ]00:00:00(?:\.0{1,9})?(Z|[-+]00:00|)")
# The years 2000 to 2099, in microseconds.
_EARLIEST, _LATEST = 946_684_800 * 10**6, 4_102_444_800 * 10**6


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
    text = "\n".join(cells) + "\n"
    shapes = text.encode(errors="replace").translate(_SHAPES)
    first = shapes[: len(cells[0]) + 1]
    kinds = {first[:-1]} if shapes == first * len(cells) else set(shapes.split(b"\n")[:-1])
    if not (match := _ISO.fullmatch(first[:-1])) or not all(map(_ISO.fullmatch, kinds)):
        return None
    if zone := cells[0][match.start(1) :]:
        walls = text.split(zone + "\n")[:-1]
    elif clock.zone.key == "UTC" and not any(kind[19:].strip(b".0") for kind in kinds):
        walls = cells
    else:
        return None
    if not len(walls) == len(cells) == shapes.count(b"\n"):
        return None
    try:
        times = np.array(walls, "datetime64[us]").view(np.int64)
        if not _EARLIEST <= times.min() <= times.max() < _LATEST:
            return None
        return (times - times[0]) * 1000 + clock.parse(cells[0])
    except ValueError:
        return None
