"""The fast way through JSON records that are flat and all alike: by the column."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from monitor.feeds.payloads.cells import FLAG, NUMBER, Cells, Field
from monitor.feeds.payloads.collector import Collector
from monitor.feeds.payloads.point import Origin
from monitor.feeds.payloads.shapes import Shapes
from monitor.feeds.payloads.stamps import many_times
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch
from monitor.feeds.times import Clock
from monitor.stream.rows import Rows

# Fewer records than this are quicker one by one.
FEWEST = 4
_NUMBERS = {float, int, bool, type(None)}


class Uniform:
    """Gives what the general rules would give, or declines."""

    def __init__(
        self, settings: ReadSettings, split: str | None, shapes: Shapes, cells: Cells, clock: Clock
    ) -> None:
        self._split, self._shapes, self._cells, self._clock = split, shapes, cells, clock
        self._missing = [code for code in settings.missing if not isinstance(code, str)]

    def collect(self, records: list[Any], origin: Origin, out: Collector) -> bool:
        if len(records) < FEWEST or origin.prefix or set(map(type, records)) != {dict}:
            return False
        if len(set(map(len, records))) > 1 or self._shapes.is_reading(records[0]):
            return False
        try:
            return self._collect(records, origin, out)
        except (KeyError, OverflowError, ValueError):
            return False

    def _collect(self, records: list[dict[str, Any]], origin: Origin, out: Collector) -> bool:
        stamps = self._shapes.time_keys(records[0])
        times = many_times(_column(records, stamps[0]), self._clock) if stamps else None
        if len(stamps) > (times is not None):
            return False
        left_out: dict[str, str] = {}
        fields = self._channels(records, [*stamps, self._split], origin, left_out)
        places = [field.place for field in fields.values() if field.place]
        if len(set(places)) < max(2, len(places)) or any(stream for stream, _ in places):
            return False
        flat = list(chain.from_iterable(map(itemgetter(*fields), records)))
        if not set(map(type, flat)) <= _NUMBERS:
            return False
        values = np.array(flat, np.float64).reshape(len(records), -1)
        values[~(np.abs(values) < 1e308)] = np.nan
        if self._missing:
            values[np.isin(values, self._missing)] = np.nan
        for field, column in zip(fields.values(), values.T, strict=True):
            if field.kind != NUMBER and not np.isnan(column).all():
                field.kind = NUMBER
        channels = tuple(channel for _, channel in places)
        for key, rows in list(self._machines(records, origin)):
            data = Rows(channels, values[rows], None if times is None else times[rows])
            out.batch(Batch(data, key), rows)
        out.decoded.left_out |= left_out
        return True

    def _channels(
        self,
        records: list[dict[str, Any]],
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
            column = _column(records, key)
            if {dict, list} & set(map(type, column)) or field.kind == NUMBER:
                return {}
            for text in set(column) if field.place else [cell]:
                if self._cells.value(field, text, left_out) is not None:
                    return {}
        return fields

    def _machines(
        self, records: list[dict[str, Any]], origin: Origin
    ) -> Iterator[tuple[str | None, np.ndarray]]:
        if not self._split or self._split not in records[0]:
            yield origin.key, np.arange(len(records))
            return
        rows = defaultdict(list)
        for index, key in enumerate(_column(records, self._split)):
            rows[origin.key if key is None else str(key)].append(index)
        yield from ((key, np.array(indices)) for key, indices in rows.items())


def _column(records: list[dict[str, Any]], key: str) -> list[Any]:
    return list(map(itemgetter(key), records))
