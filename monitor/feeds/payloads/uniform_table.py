"""The fast way through a posted table that is laid out like an earlier one, with nothing amiss."""

import numpy as np
import polars as pl

from monitor.feeds.names import Names
from monitor.feeds.payloads.stamps import many_times
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import Table
from monitor.feeds.table.block import Block
from monitor.feeds.table.numbers import blank_missing, missing_codes
from monitor.feeds.times import Clock
from monitor.stream.blank import BLANK

# Quotes, and what may begin a comment.
_MARKS = (b'"', b"#", b"/")


class UniformTable:
    """Gives what the general rules would give, or declines. `plain` has been read by them."""

    def __init__(self, plain: Table, settings: ReadSettings, split: str | None) -> None:
        opening, numeric = plain.cells.opening, plain.cells.numeric
        assert opening
        names, self._separator = opening.header.names, opening.separator
        self._split, self._clock = split, Clock(settings)
        place = Names(settings).place
        self._places = {n: at for n in names if n in numeric and (at := place(n))}
        self._schema: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
        self._schema |= dict.fromkeys(self._places, pl.Float64)
        self._time, *others = (n for n in names if n not in {*numeric, *plain.summary.left_out})
        column = names.index(self._time)
        if next((row[column] for row in opening.rows[1:] if row[column:]), "").isdigit():
            self._schema[self._time] = pl.Int64
        self._missing = missing_codes(settings)
        self._usable = not (others or settings.pause_when or self._separator == " ")

    def read(self, body: bytes) -> Block | None:
        if (cells := self._cells(body)) is None:
            return None
        if (times := many_times(cells[self._time].to_list(), self._clock)) is None:
            return None
        extra = {}
        if self._split:
            extra[self._split] = cells[self._split].fill_null("").str.strip_chars().to_numpy()
        lines = np.arange(2, len(cells) + 2)
        return Block(tuple(self._places.values()), lines, self._values(cells), times, None, extra)

    def _cells(self, body: bytes) -> pl.DataFrame | None:
        start = body.find(b"\n")
        if not self._usable or any(body.find(mark, start) > 0 for mark in _MARKS):
            return None
        # A carriage return by itself ends a line, but not for Polars.
        if b"\r" in body and body.count(b"\r") != body.count(b"\r\n"):
            return None
        try:
            cells = pl.read_csv(
                body,
                has_header=False,
                skip_lines=1,
                separator=self._separator,
                quote_char=None,
                schema=self._schema,
                infer_schema_length=1,
            )
        except pl.exceptions.PolarsError:
            return None
        # Polars fills up a short row.
        if cells.to_series(-1).has_nulls():
            gaps = body.count(self._separator.encode(), start)
            return cells if gaps == len(cells) * (cells.width - 1) else None
        return cells if len(cells) else None

    def _values(self, cells: pl.DataFrame) -> np.ndarray:
        columns = (column for column in cells.get_columns() if column.name in self._places)
        filled = [column.fill_null(BLANK) if column.has_nulls() else column for column in columns]
        values = pl.DataFrame(filled).to_numpy(order="c", writable=True)
        blank_missing(values, self._missing)
        return values
