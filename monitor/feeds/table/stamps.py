"""Finds a table's time columns and reads them. Polars does the bulk, and `Clock` the rest."""

import re
from itertools import takewhile

import numpy as np
import polars as pl

from monitor.errors import InputError, suggest
from monitor.feeds.names import matches, tidy
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.header import TIME_NAME, kind, names_time
from monitor.feeds.table.numbers import distinct
from monitor.feeds.times import (
    EPOCH_UNITS,
    HOUR,
    AmbiguousDate,
    Clock,
    is_stamp,
    parse_stamp,
    stamp_format,
)

NO_TIME = np.iinfo(np.int64).min
# A workbook gives a time of day as a time on its day zero, and a date as its midnight.
_DAY_ZERO = r"^1899-12-3\d "
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
_TIME_OF_DAY = re.compile(
    r"(1899-12-3\d )?\d\d?:\d\d(:\d\d([.,:]\d+)?)? ?([ap]m|z|[-+][\d:]+)?", re.I
)
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SPREADSHEET_DAYS = (30_000, 60_000)
_RANGE_US = (-2_208_988_800 * 10**6, 7_289_654_400 * 10**6)  # The years 1900 to 2200.


def time_kind(column: pl.Series) -> str | None:
    """Say how a column spells time, if it does: "stamp", "clock", "epoch" or "days"."""
    named = bool(TIME_NAME.fullmatch(column.name))
    hinted = named or re.search(r"time|date|^c0$", column.name, re.IGNORECASE)
    if not hinted and column.dtype.is_numeric():
        return None
    cells = [cell for cell in distinct(column, 20) if kind(cell) != "missing"]

    def mostly(hits: list[bool]) -> bool:
        return bool(hits) and 2 * sum(hits) >= len(hits)

    if mostly([bool(_TIME_OF_DAY.fullmatch(cell)) for cell in cells]):
        return "clock"
    if mostly([kind(cell) == "time" or (named and is_stamp(cell)) for cell in cells]):
        return "stamp"
    if not hinted or not len(values := _floats(column).drop_nulls().drop_nans().to_numpy()):
        return None
    middle, steps = np.median(values), np.diff(values)
    ordered = named or max(np.sum(steps >= 0), np.sum(steps <= 0)) >= 0.95 * len(steps)
    if ordered and any(0.6e9 < middle * unit / 1e9 < 4e9 for _, unit in EPOCH_UNITS):
        return "epoch"
    earliest, latest = _SPREADSHEET_DAYS
    return "days" if names_time(column.name) and earliest < middle < latest else None


def _floats(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        column = column.str.strip_chars().str.replace(",", ".", literal=True)
    return column.cast(pl.Float64, strict=False)


def find_times(sample: pl.DataFrame, settings: ReadSettings) -> dict[str, str]:
    """Return the time column, or the columns that make a time together, each with its kind."""
    kinds = {
        column.name: found
        for column in sample
        if not matches(column.name, settings.ignore) and (found := time_kind(column))
    }
    dates = [name for name in kinds if kinds[name] != "clock"]
    if settings.time_column:
        if (name := tidy(settings.time_column)) not in sample.columns:
            raise InputError(f"no time column {name!r}; {suggest(name, sample.columns)}")
        if kinds.get(name) != "clock" or not dates:
            dates = [name]
    if not dates:
        spelled = {name.lower(): name for name in sample.columns}
        parts = list(takewhile(spelled.__contains__, _PARTS))
        return {spelled[part]: "part" for part in parts} if len(parts) >= 3 else {}
    name = min(dates, key=lambda n: (not TIME_NAME.fullmatch(n), _is_daily(sample[n])))
    clocks = [other for other in kinds if kinds[other] == "clock"]
    if clocks and kinds.get(name) == "stamp" and _is_daily(sample[name]):
        return {name: "stamp", clocks[0]: "clock"}
    return {name: kinds.get(name, "epoch")}


def _is_daily(column: pl.Series) -> bool:
    stamps = [parse_stamp(cell, True) or parse_stamp(cell, False) for cell in distinct(column, 20)]
    return any(stamps) and all(stamp.wall % (24 * HOUR) == 0 for stamp in stamps if stamp)


class Stamps:
    """Reads the times of one table, block after block."""

    def __init__(self, columns: dict[str, str], clock: Clock) -> None:
        self.columns, self._clock = columns, clock

    def parse(
        self, cells: pl.DataFrame, names: pl.Series | None
    ) -> tuple[np.ndarray, dict[int, str]]:
        """Return the times, and for each row that has none its index and the reason."""
        column, local = self._column(cells), True
        spelling = next(iter(self.columns.values()))
        if isinstance(column.dtype, pl.Datetime):
            local, times = not column.dtype.time_zone, _nanoseconds(column)
        elif spelling == "days":
            milliseconds = ((_floats(column) - 25_569) * 86_400_000).round()
            times = _nanoseconds(milliseconds.cast(pl.Int64, strict=False).cast(pl.Datetime("ms")))
        elif spelling == "epoch":
            local, times = False, _epochs(column)
        else:
            column = column.cast(pl.String)
            local, times = self._stamps(column)
        if local and self._clock.zone.key != "UTC":
            result = self._localize(times, names)
        else:
            result = times.fill_null(NO_TIME).to_numpy(writable=True)
        problems = {}
        at = times.is_null().arg_true()
        for i, cell in zip(at, column.gather(at).cast(pl.String), strict=True):
            try:
                result[i] = self._clock.parse(cell or "", "" if names is None else names[i])
            except AmbiguousDate:
                raise
            except InputError as error:
                problems[i] = str(error) if cell else "no time"
        return result, problems

    def _column(self, cells: pl.DataFrame) -> pl.Series:
        if "part" in self.columns.values():
            parts = [pl.col(name).cast(pl.String).str.replace(r"\.0$", "") for name in self.columns]
            parts = [part.str.zfill(2) for part in (*parts, *[pl.lit("0")] * 3)]
            return cells.select(pl.format("{}-{}-{} {}:{}:{}", *parts[:6])).to_series()
        date, *clock = (cells[name] for name in self.columns)
        if not clock:
            return date
        day = date.cast(pl.String).str.replace(_MIDNIGHT, "")
        return day + " " + clock[0].cast(pl.String).str.replace(_DAY_ZERO, "").replace("", None)

    def _stamps(self, column: pl.Series) -> tuple[bool, pl.Series]:
        example = next(filter(is_stamp, distinct(column.head(1000), 20)), "")
        if self._clock.day_first is None and not stamp_format(example, None):
            self._clock.day_first = _find_day_first(column)
        form = stamp_format(example, self._clock.day_first)
        stamp = parse_stamp(example, self._clock.day_first) if form else None
        if not (form and stamp):
            return False, pl.Series(dtype=pl.Int64).extend_constant(None, len(column))
        # Polars is several times faster if it is told how many digits a fraction has.
        # It then takes any two characters for a short year, so those go the slow way,
        # which `%t`, for any spaces or none, makes it take.
        digits = re.search(r":\d\d\.(\d{6}|\d{3})\b", example)
        fixed = form.replace("%.f", f".%{len(digits[1])}f" if digits else "")
        for each in dict.fromkeys((fixed, form) if "%Y" in form else (form + "%t",)):
            parsed = column.str.to_datetime(each, time_unit="us", strict=False, cache=False)
            if parsed.null_count() == column.null_count():
                break
        return stamp.offset is None, _nanoseconds(parsed)

    def _localize(self, walls: pl.Series, names: pl.Series | None) -> np.ndarray:
        zoned = walls.cast(pl.Datetime("ns")).dt.replace_time_zone(
            self._clock.zone.key, ambiguous="null", non_existent="null"
        )
        times = zoned.to_physical().fill_null(NO_TIME).to_numpy(writable=True)
        self._clock.hourly &= (walls % HOUR == 0).all()
        for i in (zoned.is_null() & walls.is_not_null()).arg_true():
            times[i] = self._clock.localize(walls[i], "" if names is None else names[i])
        return times


def _find_day_first(column: pl.Series) -> bool | None:
    """Go by the dates that can be read in only one order."""
    parts = column.str.extract_groups(r"^\s*(?:\w+,? )?(\d\d?)\D(\d\d?)\D").struct.unnest()
    a, b = (int((part.cast(pl.Int64, strict=False) > 12).sum()) for part in parts)
    return None if a == b else a > b


def _nanoseconds(instants: pl.Series) -> pl.Series:
    micro = pl.lit(instants.dt.epoch("us"))
    return pl.select(pl.when(micro.is_between(*_RANGE_US)).then(micro * 1000)).to_series()


def _epochs(column: pl.Series) -> pl.Series:
    """Whole counts are exact, and fractions are kept to the microsecond."""
    whole, count = pl.lit(column.cast(pl.Int64, strict=False)), pl.lit(_floats(column))
    unit = pl.coalesce(pl.when(count < float(bound)).then(size) for bound, size in EPOCH_UNITS)
    unit = unit.cast(pl.Int64)
    fraction = (count * (unit / 1000)).round().cast(pl.Int64, strict=False) * 1000
    time = pl.when(whole == count).then(whole * unit).otherwise(fraction)
    return pl.select(pl.when((count * unit).is_between(0, 9e18)).then(time)).to_series()
