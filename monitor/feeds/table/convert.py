"""Turns blocks of cells into arrays, with the times, flags and names applied."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.errors import InputError, suggest
from monitor.feeds.names import Names, matches, tidy
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.block import Block, is_newest_first
from monitor.feeds.table.header import LINE
from monitor.feeds.table.layout import Layout, find_layout
from monitor.feeds.table.numbers import Numbers, blank_missing, missing_codes
from monitor.feeds.table.stamps import Stamps, find_times
from monitor.feeds.table.summary import Summary, few
from monitor.feeds.times import Clock
from monitor.stream.condition import code

MAX_NAMES = 10_000


def _totals(cells: pl.DataFrame) -> dict[int, str]:
    """Find a spreadsheet's summary rows. In a table with times, they fail for having none."""
    first = next((column for column in cells if column.name != LINE), None)
    if first is None or first.dtype != pl.String:
        return {}
    found = first.str.contains(r"(?i)^\s*(totals?|sum|average|mean):?\s*$")
    return dict.fromkeys(found.arg_true(), "a summary of other rows")


class Converter:
    """Holds what is known of one table: its layout, its clock, its units and its channels."""

    layout: Layout

    def __init__(self, settings: ReadSettings, extra: Sequence[str], summary: Summary) -> None:
        self._settings, self._extra, self._summary = settings, extra, summary
        self._names = Names(settings)
        self._clock = Clock(settings)
        self._numbers = Numbers(settings, None, settings.decimal, {})
        self._places: dict[tuple[str, str], str] = {}
        self._index: dict[str, int] = {}
        self._seen: set[str] = set()

    @property
    def numeric(self) -> set[str]:
        """The columns that Polars may read as plain floats."""
        return {n for n in self.layout.values if not self._names.is_worded(n)} - set(self._extra)

    @property
    def decimal(self) -> str | None:
        return self._numbers.decimal

    def plan(self, sample: pl.DataFrame, separator: str | None, known: Layout | None) -> None:
        """Decide what the columns are, unless `known`. Call it again when the sample has grown."""
        sample = sample.drop(LINE)
        for name in self._extra:
            if name not in sample.columns:
                raise InputError(f"no column {name!r}; {suggest(name, sample.columns)}")
        # The same names may stand above times that are spelled in another way.
        if known and find_times(sample[list(known.times)], self._settings) != known.times:
            known = None
        layout = known or find_layout(sample, self._settings)
        if self._places and layout.keys != self.layout.keys:
            self._places, self._index = {}, {}
        self.layout = layout
        self._numbers.separator = separator
        self._seen.update(sample.columns)
        self._summary.left_out.update(layout.left_out)
        self._stamps = Stamps(layout.times, self._clock)
        if layout.times and self._clock.zone.key != "UTC":
            times, _ = Stamps(layout.times, Clock(self._settings)).parse(sample, self._keys(sample))
            self._clock.newest_first = is_newest_first(times)

    def convert(self, cells: pl.DataFrame) -> Block:
        keys, times = self._keys(cells), None
        if self.layout.times:
            times, problems = self._stamps.parse(cells, keys)
        else:
            problems = _totals(cells)
        if problems:
            keep = np.ones(len(cells), bool)
            for i, reason in problems.items():
                self._summary.reject(cells[LINE][i], reason)
                keep[i] = False
            cells, times = cells.filter(keep), None if times is None else times[keep]
            keys = self._keys(cells)
        lines = cells[LINE].to_numpy()
        extra = {
            name: cells[name].cast(pl.String).fill_null("").str.strip_chars().to_numpy()
            for name in self._extra
        }
        if keys is None:
            names = [name for name in self.layout.values if self._admit(name)]
            values, _ = self._values(cells, names, None)
            self._summary.missing.update(
                dict(zip(names, np.isnan(values).sum(0).tolist(), strict=True))
            )
            known = list(self._places)
            places = tuple(known[self._index[name]] for name in names)
            return Block(places, lines, values, times, None, extra)
        return self._long(cells, keys, Block((), lines, lines, times, None, extra))

    def check(self) -> None:
        """Refuse a table without channels, and remark on settings that had no effect."""
        summary, settings = self._summary, self._settings
        if not self._places:
            reasons = few(f"{name} ({why})" for name, why in summary.left_out.items())
            raise InputError("found no channel of numbers" + (reasons and f"; left out {reasons}"))
        seen = self._seen | {channel for _, channel in self._places}
        seen |= {found[1] for name in self._seen if (found := self._names.map(name))}
        for wanted in (*settings.ignore, *settings.channels):
            if not any(matches(name, [wanted]) for name in seen):
                summary.notes[wanted] = (
                    f"Nothing is called {wanted!r}; {suggest(wanted, sorted(seen))}"
                )
        if units := self._numbers.units:
            summary.notes[" units"] = f"Units: {few(f'{name} in {units[name]}' for name in units)}"

    def _keys(self, cells: pl.DataFrame) -> pl.Series | None:
        if not self.layout.keys:
            return None
        parts = pl.col(self.layout.keys).cast(pl.String).fill_null("").str.strip_chars()
        return cells.select(pl.concat_str(parts, separator=".")).to_series()

    def _values(
        self, cells: pl.DataFrame, names: list[str], keys: pl.Series | None
    ) -> tuple[np.ndarray, pl.DataFrame]:
        """Return the readings as an array, and as first read, where other text is null."""
        coded = [self._coded(cells[name], keys) for name in names]
        parsed = pl.DataFrame(self._numbers.parse(coded, keys))
        values = parsed.to_numpy(order="c", writable=True) if names else np.empty((len(cells), 0))
        blank_missing(values, missing_codes(self._settings))
        for flag in self.layout.flags:
            columns = [j for j, name in enumerate(names) if name in (flag.columns or names)]
            values[np.ix_(flag.bad(cells), np.array(columns, int))] = np.nan
        return values, parsed

    def _coded(self, column: pl.Series, keys: pl.Series | None) -> pl.Series:
        """Put numbers in place of the words that `pause_when` reads."""
        if not self._settings.pause_when:
            return column
        owners = pl.Series([column.name]) if keys is None else keys
        if not (worded := list(filter(self._names.is_worded, owners.unique()))):
            return column
        column = column.cast(pl.String)
        own = column if keys is None else column.filter(keys.is_in(worded))
        codes = {word: f"{code(word):.15g}" for word in own.drop_nulls().unique() if word.strip()}
        coded = column.replace(codes)
        return coded if keys is None else coded.zip_with(keys.is_in(worded), column)

    def _long(self, cells: pl.DataFrame, keys: pl.Series, rows: Block) -> Block:
        columns = self.layout.values
        values = np.empty((len(cells), len(columns)))
        index = np.empty(values.shape, np.int64)
        for line in cells[LINE].filter(keys == ""):
            self._summary.reject(line, "no name")
        for j, column in enumerate(columns):
            names = keys + f".{column}" if self.layout.suffixed else keys
            values[:, j : j + 1], parsed = self._values(cells, [column], names)
            value = pl.col("value")
            tally = pl.DataFrame({"name": names, "value": parsed[column]}).filter(keys != "")
            tally = tally.group_by("name", maintain_order=True).agg(
                text=value.has_nulls() & ~value.is_finite().any()
            )
            admitted = {
                name: self._index[tidy(name)]
                for name, text in tally.rows()
                if self._admit(tidy(name), text)
            }
            index[:, j] = names.replace_strict(admitted, default=-1, return_dtype=pl.Int64)
        row, place = np.nonzero(index >= 0)
        rows, values, index = rows[row], values[row, place], index[row, place]
        gaps = np.bincount(index[np.isnan(values)], minlength=len(self._places)).tolist()
        self._summary.missing.update(dict(zip(self._places.values(), gaps, strict=True)))
        return Block(tuple(self._places), rows.lines, values, rows.times, index, rows.extra)

    def _admit(self, name: str, text: bool = False) -> bool:
        """Give a name its place among the channels, or note why it has none."""
        if name in self._index:
            return True
        self._seen.add(name)
        if len(self._seen) > MAX_NAMES:
            raise InputError(f"has more than {MAX_NAMES:,} different names")
        if text or not (place := self._names.place(name)):
            self._summary.left_out[name] = self._names.why_not(name) or "text"
            return False
        if place in self._places:
            raise InputError(f"{self._places[place]!r} and {name!r} would both be {place[1]!r}")
        self._index[name], self._places[place] = len(self._places), name
        self._summary.left_out.pop(name, None)
        self._summary.saw_channel(*place)
        return True
