"""Turns blocks of cells into arrays, and those into batches for each stream."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from monitor.errors import InputError, suggest
from monitor.feeds.names import Names, matches, tidy
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table.header import LINE
from monitor.feeds.table.layout import Layout, find_layout
from monitor.feeds.table.numbers import Numbers
from monitor.feeds.table.stamps import NO_TIME, Stamps
from monitor.feeds.table.summary import Summary, few
from monitor.feeds.times import Clock
from monitor.stream.rows import Readings, Rows

MAX_NAMES = 10_000


@dataclass(frozen=True, slots=True)
class Batch:
    """Data for one stream. `extra` has the columns that were asked for, as text, row by row."""

    stream: str
    data: Rows | Readings
    extra: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Block:
    """Rows of all streams. `index` says whose each reading is in long form, and is else None."""

    places: tuple[tuple[str, str], ...]
    lines: np.ndarray
    values: np.ndarray
    times: np.ndarray | None
    index: np.ndarray | None
    extra: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        times, index = (None if part is None else part[rows] for part in (self.times, self.index))
        extra = {name: column[rows] for name, column in self.extra.items()}
        return type(self)(self.places, self.lines[rows], self.values[rows], times, index, extra)

    def batches(self) -> list[Batch]:
        streams = defaultdict(list)
        for j, (stream, _) in enumerate(self.places):
            streams[stream].append(j)
        batches = []
        for stream, own in streams.items():
            channels = tuple(self.places[j][1] for j in own)
            if self.index is None:
                values = self.values if len(streams) == 1 else self.values[:, own]
                batches.append(Batch(stream, Rows(channels, values, self.times), self.extra))
            elif len(part := self[np.isin(self.index, own)]):
                index = np.searchsorted(own, np.asarray(part.index))
                batches.append(
                    Batch(stream, Readings(channels, index, part.values, part.times), part.extra)
                )
        return batches


def join(blocks: Sequence[Block]) -> Block:
    """Make one block of many. Later blocks may know more channels than earlier ones."""
    places = tuple(dict.fromkeys(place for block in blocks for place in block.places))
    lines = np.concatenate([block.lines for block in blocks])
    times = [block.times for block in blocks if block.times is not None]
    index = [block.index for block in blocks if block.index is not None]
    if index:
        values = np.concatenate([block.values for block in blocks])
    else:
        values, start = np.full((len(lines), len(places)), np.nan), 0
        for block in blocks:
            values[start : start + len(block), list(map(places.index, block.places))] = block.values
            start += len(block)
    extra = {name: np.concatenate([b.extra[name] for b in blocks]) for name in blocks[0].extra}
    joined = (np.concatenate(parts) if parts else None for parts in (times, index))
    return Block(places, lines, values, next(joined), next(joined), extra)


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
        return set(self.layout.values) - set(self._extra) if self._numbers.decimal != "," else set()

    def plan(self, sample: pl.DataFrame, separator: str | None) -> None:
        """Decide what the columns are. Call it again when the sample has grown."""
        sample = sample.drop(LINE)
        for name in self._extra:
            if name not in sample.columns:
                raise InputError(f"no column {name!r}; {suggest(name, sample.columns)}")
        self.layout = layout = find_layout(sample, self._settings)
        self._numbers.separator = separator
        self._seen.update(sample.columns)
        self._summary.left_out.update(layout.left_out)
        self._stamps = Stamps(layout.times, self._clock)
        if layout.times and self._clock.zone.key != "UTC":
            times, _ = Stamps(layout.times, Clock(self._settings)).parse(sample, self._keys(sample))
            self._clock.newest_first = is_newest_first(times)

    def convert(self, cells: pl.DataFrame) -> Block:
        keys, times, lines = self._keys(cells), None, cells[LINE].to_numpy()
        if self.layout.times:
            times, problems = self._stamps.parse(cells, keys)
            for i, reason in problems.items():
                self._summary.reject(int(lines[i]), reason)
            if problems:
                keep = times != NO_TIME
                cells, times, lines = cells.filter(keep), times[keep], lines[keep]
                keys = self._keys(cells)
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
        parsed = pl.DataFrame(self._numbers.parse([cells[name] for name in names], keys))
        values = parsed.to_numpy(order="c", writable=True) if names else np.empty((len(cells), 0))
        values[np.isinf(values)] = np.nan
        for code in (
            pl.Series(list(map(str, self._settings.missing)), dtype=pl.String)
            .cast(pl.Float64, strict=False)
            .drop_nulls()
        ):
            values[values == code] = np.nan
        for flag in self.layout.flags:
            columns = [j for j, name in enumerate(names) if name in (flag.columns or names)]
            values[np.ix_(flag.bad(cells), columns)] = np.nan
        return values, parsed

    def _long(self, cells: pl.DataFrame, keys: pl.Series, rows: Block) -> Block:
        columns = self.layout.values
        values = np.empty((len(cells), len(columns)))
        index = np.empty(values.shape, np.int64)
        for line in cells[LINE].filter(keys == ""):
            self._summary.reject(line, "no name")
        for j, column in enumerate(columns):
            names = keys + f".{column}" if len(columns) > 1 else keys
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
        row, j = np.nonzero(index >= 0)
        rows, values, index = rows[row], values[row, j], index[row, j]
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


def is_newest_first(times: np.ndarray) -> bool:
    return bool(np.count_nonzero(times[1:] < times[:-1]) > np.count_nonzero(times[1:] > times[:-1]))
