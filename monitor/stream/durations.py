"""Durations and instants, between nanoseconds and the way people write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from monitor.errors import InputError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY

_SHOWN = {
    "y": YEAR,
    "d": DAY,
    "h": HOUR,
    "m": MINUTE,
    "s": SECOND,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_WORDS = {"year": YEAR, "week": 7 * DAY, "day": DAY, "hour": HOUR}
_WORDS |= {"minute": MINUTE, "min": MINUTE, "second": SECOND, "sec": SECOND}
_UNITS = _SHOWN | _WORDS | {f"{word}s": size for word, size in _WORDS.items()}
_UNITS |= {"w": 7 * DAY}
_PART = r"(\d+(?:\.\d+)?) ?([a-z]+) ?"


@lru_cache(maxsize=256)
def parse_duration(text: str) -> int:
    """Return the nanoseconds in a duration such as `30d`, `1h30m` or `2 weeks`."""
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text.strip()) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise InputError(f"{text!r} is not a duration, such as 500ms, 30s, 10m, 12h or 30d")
    length = int(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
    if length > 100 * YEAR:
        raise InputError(f"{text!r} is longer than the limit of 100 years")
    return length


def parse_ranges(ranges: Iterable[tuple[str, str]], zone: str = "UTC") -> list[tuple[int, int]]:
    """Return each start and end in nanoseconds. A time without an offset is in this zone."""
    bounds = []
    for start, end in ranges:
        bounds.append((_instant(start, zone), _instant(end, zone)))
        if bounds[-1][0] >= bounds[-1][1]:
            raise InputError(f"the range from {start} to {end} must end after it starts")
    return bounds


def _instant(text: str, zone: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{text[:60]!r} is not a time, such as 2027-01-05 08:00") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


def format_duration(length: int) -> str:
    """Write nanoseconds in their two largest units, such as `1h 30m`."""
    parts: list[str] = []
    for unit, size in _SHOWN.items():
        count, length = divmod(length, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def format_time(time: int) -> str:
    """Write nanoseconds since 1970 as RFC 3339, in UTC."""
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time // 1000)
    return instant.isoformat().replace("+00:00", "Z")
