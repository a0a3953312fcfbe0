"""The fast way through JSON records that are flat and all alike: by the column."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from monitor.feeds.payloads.cells import FLAG, NUMBER, Cells, Field
from monitor.feeds.payloads.collector import Collector
from monitor.feeds.payloads.flat import Flat
from monitor.feeds.payloads.point import Origin
from monitor.feeds.payloads.shapes import Shapes
from monitor.feeds.payloads.stamps import many_times
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch
from monitor.feeds.times import Clock
from monitor.stream.rows import Rows

# Fewer records than this are quicker one by one.
FEWEST = 4


class Uniform:
    """Gives what the general rules would give, or declines."""

    def __init__(
        self, settings: ReadSettings, split: str | None, shapes: Shapes, cells: Cells, clock: Clock
    ) -> None:
        self._split, self._shapes, self._cells, self._clock = split, shapes, cells, clock
        self._missing = [code for code in settings.missing if not isinstance(code, str)]
        # The keys of the latest message that was taken. The next is likely to have the same.
        self._expected: tuple[str, ...] = ()

    def parse(self, body: bytes) -> Flat | None:
        """Return the records of a message that is like the last one."""
        keys, self._expected = self._expected, ()
        return Flat.parse(body, keys) if keys else None

    def collect(self, records: Sequence[Any], origin: Origin, out: Collector) -> bool:
        if len(records) < FEWEST or origin.prefix or not (flat := Flat.of(records)):
            return False
        with suppress(struct.error, OverflowError, ValueError):
            if not self._shapes.is_reading(flat[0]) and self._collect(flat, origin, out):
                self._expected = flat.keys
                return True
        return False

    def _collect(self, records: Flat, origin: Origin, out: Collector) -> bool:
        stamps = self._shapes.time_keys(records[0])
        times = many_times(records.column(stamps[0]), self._clock) if stamps else None
        if len(stamps) > (times is not None):
            return False
        left_out: dict[str, str] = {}
        fields = self._channels(records, [*stamps, self._split], origin, left_out)
        if not _are_columns(fields):
            return False
        values = records.numbers(fields)
        out.decoded.left_out |= left_out
        self._emit(fields, values, times, self._keys(records, origin), out)
        return True

    def table(
        self,
        names: list[str],
        values: np.ndarray,
        times: np.ndarray,
        keys: list[str | None],
        origin: Origin,
        out: Collector,
    ) -> bool:
        """Take numbers that are parsed already, unless one of the names needs the general rules."""
        fields = {name: self._cells.field(name, origin) for name in names}
        if not _are_columns(fields) or any(f.flag or not f.place for f in fields.values()):
            return False
        self._emit(fields, values, times, keys, out)
        return True

    def _emit(
        self,
        fields: dict[str, Field],
        values: np.ndarray,
        times: np.ndarray | None,
        keys: list[str | None],
        out: Collector,
    ) -> None:
        if not -1e308 < values.min() <= values.max() < 1e308:
            values[np.abs(values) >= 1e308] = np.nan
        if self._missing:
            values[np.isin(values, self._missing)] = np.nan
        for field, column in zip(fields.values(), values.T, strict=True):
            if field.kind != NUMBER and not np.isnan(column).all():
                field.kind = NUMBER
        channels = tuple(field.place[1] for field in fields.values() if field.place)
        if keys.count(keys[0]) == len(keys):
            return out.batch(Batch(Rows(channels, values, times), keys[0]), np.arange(len(keys)))
        machines: dict[str | None, list[int]] = defaultdict(list)
        for index, key in enumerate(keys):
            machines[key].append(index)
        for key, indices in machines.items():
            rows = np.array(indices)
            data = Rows(channels, values[rows], None if times is None else times[rows])
            out.batch(Batch(data, key), rows)

    def _channels(
        self,
        records: Flat,
        taken: list[str | None],
        origin: Origin,
        left_out: dict[str, str],
    ) -> dict[str, Field]:
        """Return the fields that hold numbers, or none if some key needs the general rules."""
        fields = {}
        for key, cell in records[0].items():
            if key in taken:
                continue
            field = self._cells.field(key, origin)
            if field.flag and (field.kind == FLAG or type(cell) is not float):
                return {}
            if field.place and not isinstance(cell, str):
                fields[key] = field
                continue
            column = records.column(key)
            if {dict, list} & set(map(type, column)) or field.kind == NUMBER:
                return {}
            for text in dict.fromkeys(column) if field.place else [cell]:
                if self._cells.value(field, text, left_out) is not None:
                    return {}
        return fields

    def _keys(self, records: Flat, origin: Origin) -> list[str | None]:
        if not self._split or self._split not in records.keys:
            return [origin.key] * len(records)
        return [origin.key if key is None else str(key) for key in records.column(self._split)]


def _are_columns(fields: dict[str, Field]) -> bool:
    """Say whether the fields are several different channels of one stream."""
    places = [field.place for field in fields.values() if field.place]
    return len(set(places)) >= max(2, len(places)) and not any(stream for stream, _ in places)
