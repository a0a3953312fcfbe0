"""Decides from a sample of rows what each column is."""

import re
from dataclasses import dataclass

import polars as pl

from monitor.errors import InputError
from monitor.feeds.names import Names, compile_pattern, matches
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.flags import Flag, find_flags
from monitor.feeds.table.header import names_time
from monitor.feeds.table.numbers import distinct, is_numeric
from monitor.feeds.table.stamps import find_times, time_kind

_KEY = re.compile(
    r"_?(name|id|key|(series|tag|entity|metric|sensor|channel|var|variable|topic|field|point|item"
    r"|signal|parameter|machine|device|asset)[ _]?(name|id)?)",
    re.IGNORECASE,
)
_VALUE = re.compile(r"(_|var_?)?(?P<sure>value)|val|v|state|reading", re.IGNORECASE)
_FRACTION = re.compile(r"ms|msecs?|millis|millitm|milliseconds?", re.IGNORECASE)
_COUNTER = re.compile(
    r"(?P<sure>record|row|index|unnamed: 0|__index_level_0__|seq|sequence|n[or]\.?)"
    r"([ _]?(no|number))?|c0|#|n|i|id|idx|line|sample|scan|step",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """A table is in long form if it has `keys`: the columns that say whose reading a row is.

    A reading is named by its keys, and if `suffixed` by its column too, all joined with dots.
    """

    times: dict[str, str]
    keys: list[str]
    suffixed: bool
    values: list[str]
    flags: list[Flag]
    left_out: dict[str, str]

    def is_outgrown(self, cells: pl.DataFrame) -> bool:
        """Say whether a column of text has turned to numbers, as after a long shutdown."""
        texts = [cells[name] for name in cells.columns if self.left_out.get(name) == "text"]
        return any(2 * text.cast(pl.Float64, strict=False).count() > len(text) for text in texts)


def find_layout(sample: pl.DataFrame, settings: ReadSettings) -> Layout:
    times = find_times(sample, settings)
    placeholders = compile_pattern(settings.pattern).groupindex if settings.pattern else {}
    machines = [name for name in placeholders if name != "channel" and name in sample.columns]
    rest, names = sample.drop(*times, *machines), Names(settings)
    read = [name for name in rest.columns if names.read_as(name)]
    rest = rest.drop(
        signals := [n for n in read if names.is_worded(n) or matches(n, settings.ignore)]
    )
    ignored = [name for name in rest.columns if matches(name, settings.ignore)]
    left_out = dict.fromkeys(ignored, "ignored")
    rest = rest.drop(ignored)
    long = all(any(map(role.fullmatch, rest.columns)) for role in (_KEY, _VALUE))
    flags = find_flags(rest, settings, long)
    left_out |= {flag.name: "quality flag" for flag in flags}
    rest = rest.drop(flag.name for flag in flags)
    for column in rest:
        if reason := _no_channel(column, settings, bool(times)):
            left_out[column.name] = reason
    values = [name for name in rest.columns if name not in left_out]
    if not settings.time_column:
        clocks = [
            name for name in sample.columns if name in times or left_out.get(name) == "another time"
        ]
        _check_one_clock(sample, clocks, values)
    texts = [name for name in rest.columns if left_out.get(name) == "text"]
    keys, values = _long_form(sample, [*times, *machines], texts, values) if times else ([], values)
    for name in rest.columns:
        if name in keys + values:
            left_out.pop(name, None)
        else:
            left_out.setdefault(name, "not the value column")
    values += signals
    suffixed = len(values) > 1 or not keys
    return Layout(times, machines + keys, suffixed, values, flags, left_out)


def _check_one_clock(sample: pl.DataFrame, clocks: list[str], values: list[str]) -> None:
    """Some exports give each channel a time column of its own. Their rows are rows only by luck."""
    if len(clocks) < 2 or clocks + values != sample.columns[::2] + sample.columns[1::2]:
        return
    first, *others = (sample[name].cast(pl.String) for name in clocks)
    if len(clocks) == len(values) and any(
        2 * (first != other).sum() > len(first) for other in others
    ):
        raise InputError(
            f"each channel has its own times ({clocks[0]!r}, {clocks[1]!r}), and they differ; "
            "export them on one clock or as time, name and value, "
            "or set time_column to use one for all"
        )


def _no_channel(column: pl.Series, settings: ReadSettings, timed: bool) -> str | None:
    numeric = is_numeric(column, settings)
    if numeric and column.name in settings.channels:
        return None
    if re.fullmatch(r"c\d+", column.name) and not distinct(column):
        return "empty"
    if time_kind(column):
        return "another time" if timed else "time of day without a date"
    if names_time(column.name):
        if numeric or timed:
            return "elapsed time"
        raise InputError(
            f"{distinct(column)[0][:40]!r} in column {column.name!r} is not a time; "
            "write times like 2027-01-05 08:00:00, or ignore the column"
        )
    if timed and _FRACTION.fullmatch(column.name):
        return "fraction of a second"
    if not numeric:
        return "text"
    return "counter" if _is_counter(column) else None


def _is_counter(column: pl.Series) -> bool:
    """A counter moves in equal whole steps. Its name may stand in for a long look at it."""
    named = _COUNTER.fullmatch(column.name) or column.name.lower() == "t"
    values = column.head(5000).cast(pl.Float64, strict=False).drop_nulls()
    if values.is_empty() or (values % 1 != 0).any():
        return False
    if isinstance(named, re.Match) and named["sure"]:
        return True
    steps = values.diff().drop_nulls()
    if len(steps) < (2 if named else 200) or not (step := steps.median()):
        return False
    return (steps == step).sum() >= 0.95 * len(steps)


def _long_form(
    sample: pl.DataFrame, times: list[str], texts: list[str], numbers: list[str]
) -> tuple[list[str], list[str]]:
    """Return the key columns, if there are any, and the value columns."""
    named = [name for name in texts + numbers if _KEY.fullmatch(name)]
    value = next((match for name in numbers + texts if (match := _VALUE.fullmatch(name))), None)
    keys = []
    if named and value and (value["sure"] or set(numbers) <= {value.string, *named}):
        # An id beside a name is the same thing twice, and the name reads better.
        keys = [max(named, key=lambda n: (n in texts, "name" in n.lower(), sample[n].n_unique()))]
        numbers = [value.string]
    for name in sorted(
        {*texts, *named} - {*keys, *(numbers if keys else ())}, key=sample.columns.index
    ):
        if not 1 < sample[name].n_unique() <= len(sample) / 2:
            continue
        before, after = (sample.select(*times, *keys, *more).n_unique() for more in ([], [name]))
        if after >= 1.5 * before or (not keys and name in named and name in texts):
            keys.append(name)
    return sorted(keys, key=sample.columns.index), [name for name in numbers if name not in keys]
