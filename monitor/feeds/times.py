"""What one timestamp means. Results are nanoseconds since 1970, UTC."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings

SECOND = 10**9
HOUR = 3600 * SECOND
# A number below each bound counts seconds, milliseconds or microseconds; above, nanoseconds.
EPOCH_UNITS = ((10**11, SECOND), (10**14, 10**6), (10**17, 10**3), (2**63, 1))

_EPOCH = datetime(1970, 1, 1)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NUMBER = re.compile(r"\d{1,19}(\.\d*)?(e\+?\d\d?)?", re.IGNORECASE)
_STAMP = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    (?: (?P<a>\d{4}|\d\d?|[a-z]{3,9}) (?P<gap>[-./\s])\s? (?P<b>\d\d?|[a-z]{3,9}) [-./,\s]\s?
        (?P<c>\d{4}|\d\d?)
      | (?P<compact>(?:19|20)\d{6}) (?=[t\s_]|$|\d{4}$|\d{6}$) )
    (?: (?:t|[,\s_-]+|(?<=^\d{8})) (?P<hour>\d\d?) (?:[:.]?(?P<minute>\d\d))?
        (?:[:.]?(?P<second>\d\d) (?:[.,:](?P<fraction>\d+))?)?
        \s?(?P<half>[ap]m)?
        \s?(?:(?P<utc>z|utc|gmt)|(?P<zone>(?-i:[A-Z]{2,3}T)))?
        (?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)? )?""",
    re.IGNORECASE | re.VERBOSE,
)


class Stamp(NamedTuple):
    """A time as written: what the clock showed, and its offset from UTC if that was given."""

    wall: int
    offset: int | None
    zone: str | None = None


class AmbiguousDate(InputError):
    """A date such as 01/02/2027, read without `day_first`, or one in CST without `timezone`."""


def _order(match: re.Match[str], day_first: bool | None) -> tuple[str, ...] | None:
    """Name the groups that hold year, month and day, unless that depends on the numbers."""
    if match["a"].isalpha():
        return tuple("cab")
    if len(match["a"]) == 4:
        return tuple("abc")
    if match["b"].isalpha() or (day_first is None and match["gap"] == "."):
        return tuple("cba")  # Nobody writes the month first with dots.
    return None if day_first is None else tuple("cba" if day_first else "cab")


def _date(match: re.Match[str], day_first: bool | None) -> datetime:
    if compact := match["compact"]:
        return datetime.fromisoformat(compact)
    if not (order := _order(match, day_first)):
        a, b = int(match["a"]), int(match["b"])
        if a != b and max(a, b) <= 12 and min(a, b) > 0:
            raise AmbiguousDate(
                f"cannot tell day from month in {match.string!r}; set day_first to true or false"
            )
        order = tuple("cba" if a > 12 else "cab")
    year, month, day = match.group(*order)
    number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    return datetime(century + int(year), number, int(day))


def is_stamp(text: str) -> bool:
    """Say whether text is a date, in either order of day and month."""
    return any(parse_stamp(text, day_first) for day_first in (True, False))


def stamp_format(text: str, day_first: bool | None) -> str | None:
    """Return the strftime format in which a date is written, for reading many like it."""
    match = _STAMP.fullmatch(text)
    if not match or match["compact"] or match["zone"] or not (order := _order(match, day_first)):
        return None
    if match["hour"] and not match["minute"]:
        return None  # Polars takes no hour without its minute.
    year, month, day = order
    codes = {
        year: "%Y" if len(match[year]) == 4 else "%y",
        month: "%B" if match[month].isalpha() else "%m",
        day: "%d",
        "hour": "%I" if match["half"] else "%H",
        "minute": "%M",
        "half": "%p",
    }
    spans = [(match.span(group), code) for group, code in codes.items() if match[group]]
    if match["second"]:
        end = max(match.end("second"), match.end("fraction"))
        spans.append(((match.start("second"), end), "%S%.f"))
    if match["sign"]:
        spans.append(((match.start("sign"), len(text)), "%#z"))
    for (start, end), code in sorted(spans, reverse=True):
        text = text[:start] + code + text[end:]
    return text


def parse_stamp(text: str, day_first: bool | None = None) -> Stamp | None:
    """Read a date, with or without a time of day. Return None for anything else."""
    if not (match := _STAMP.fullmatch(" ".join(text.split()))):
        return None
    hour, minute, second, hours, minutes = (
        int(match[part] or 0) for part in ("hour", "minute", "second", "hours", "minutes")
    )
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60 or hours > 14:
        return None
    try:
        day = _date(match, day_first)
    except AmbiguousDate:
        raise
    except ValueError:
        return None
    if not 1900 <= day.year <= 2200:
        return None
    seconds = (day - _EPOCH).days * 86400 + hour * 3600 + minute * 60 + second
    wall = seconds * SECOND + int((match["fraction"] or "")[:6].ljust(9, "0"))
    if not (match["sign"] or match["utc"]):
        return Stamp(wall, None, match["zone"])
    return Stamp(wall, (-1 if match["sign"] == "-" else 1) * (hours * 60 + minutes) * 60 * SECOND)


def parse_epoch(text: str) -> int | None:
    """Read a count since 1970, whose unit follows from its size."""
    if not _NUMBER.fullmatch(text):
        return None
    count = Decimal(text)
    time = next((int(count * unit) for bound, unit in EPOCH_UNITS if count < bound), 2**63)
    return time if time < 2**63 else None


def _offset(local: datetime) -> int:
    return int((local.utcoffset() or timedelta()).total_seconds()) * SECOND


class Clock:
    """Reads the times of one feed, in order: the order tells a repeated local hour apart."""

    def __init__(self, settings: ReadSettings) -> None:
        self.day_first = settings.day_first
        self.zone = ZoneInfo(settings.timezone)
        self.newest_first = False
        self.hourly = True  # Every local time so far was on the hour.
        self._previous: dict[str, int] = {}

    def parse(self, cell: object, series: str = "") -> int:
        """Return the time in a number or text, or raise InputError."""
        text = str(cell).strip()
        if (stamp := parse_stamp(text, self.day_first)) is None:
            if (time := parse_epoch(text)) is None:
                raise InputError(f"{text[:40]!r} is not a time")
            return time
        if stamp.zone:
            for local in self._folds(stamp.wall):
                if local.tzname() == stamp.zone:
                    return stamp.wall - _offset(local)
            raise AmbiguousDate(f"{text!r} is not in {self.zone.key}; set timezone to its zone")
        if stamp.offset is None:
            return self.localize(stamp.wall, series)
        return stamp.wall - stamp.offset

    def _folds(self, wall: int) -> list[datetime]:
        local = _EPOCH + timedelta(seconds=wall // SECOND)
        return [local.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1)]

    def localize(self, wall: int, series: str = "") -> int:
        """Turn local time into UTC. Each series goes through a repeated hour by itself."""
        self.hourly &= wall % HOUR == 0
        first, second = (wall - _offset(local) for local in self._folds(wall))
        if first >= second:
            return first
        direction = -1 if self.newest_first else 1
        first, second = (first, second)[::direction]
        back = direction * (self._previous.get(series, first - direction) - first)
        # A few seconds backwards is a late reading, and a repeat is a logger outrunning its clock.
        again = 30 * SECOND < back < 3 * HOUR or (back == 0 and self.hourly)
        self._previous[series] = time = second if again else first
        return time
