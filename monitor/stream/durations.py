"""Durations and instants, between nanoseconds and the way people write them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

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


def parse_duration(text: str) -> int:
    """Return the nanoseconds in a duration such as `30d`, `1h30m` or `2 weeks`."""
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text.strip()) else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise InputError(f"{text!r} is not a duration, such as 500ms, 30s, 10m, 12h or 30d")
    length = int(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
    if length > 100 * YEAR:
        raise InputError(f"{text!r} is longer than the limit of 100 years")
    return length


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
