"""Splits delimited text into cells: Polars for regular blocks, line by line for the others."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from monitor.feeds.table.header import HEAD_ROWS, LINE, Header, filled, is_comment, kind
from monitor.feeds.table.summary import Summary

MAX_CELL_LINES = 20
_SURPLUS = " surplus"


def split(line: str, separator: str) -> list[str]:
    """Split one record. A space stands for any run of spaces."""
    if '"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return line.split(None if separator == " " else separator)


def head_lines(text: bytes) -> list[str]:
    return [line.decode() for line in text.split(b"\n", HEAD_ROWS)[:-1]]


def find_separator(lines: list[str]) -> str:
    """Take the separator that a `sep=` line names, or the one that yields the most values."""
    if lines and (named := re.match(r'"?sep=([,;|\t])', lines[0], re.IGNORECASE)):
        return named[1]
    last = [line for line in lines if line.strip()][-10:]

    def values(separator: str) -> tuple[bool, int]:
        rows = [split(line, separator) for line in last if separator in line]
        count = sum(kind(cell) in ("number", "time") for row in rows for cell in row)
        return count > 0, count if separator != " " else 0

    return best if values(best := max("\t;|, ", key=values))[0] else ","


def _points(frame: pl.DataFrame) -> int:
    """Count the points in the cells that were read as text."""
    return sum(frame.select(pl.col(pl.String).str.count_matches(".", literal=True).sum()).row(0))


@dataclass(frozen=True)
class Opening:
    """What the first lines have shown."""

    separator: str
    header: Header
    rows: list[list[str]]

    @cached_property
    def fewest_cells(self) -> int:
        rows = [r for r in self.rows[self.header.start :] if filled(r) and not is_comment(r)]
        values = [
            j
            for row in rows[:20] + rows[-20:]
            for j, cell in enumerate(row)
            if kind(cell) not in ("text", "empty")
        ]
        least = min(len(self.header.names), max(values, default=0) + 1)
        # Some writers drop the empty cells at a row's end. Elsewhere a short row is a broken one.
        return 1 if sum(len(row) < least for row in rows) >= max(3, len(rows) / 10) else least


class Delimited:
    """Turns whole lines below a header into frames of cells, each with its line number."""

    def __init__(self, opening: Opening, summary: Summary) -> None:
        self._separator, self._header, self._summary = opening.separator, opening.header, summary
        self._line, self._least = opening.header.start + 1, opening.fewest_cells
        self.unfinished: list[str] = []
        self._later_header: list[str] | None = None

    def cells(self, text: bytes, numeric: Collection[str], comma: bool) -> pl.DataFrame:
        """Columns in `numeric` come as floats if all their cells are plain numbers."""
        if self._separator != " " and not self.unfinished and not self._later_header:
            for floats in (numeric, ()) if numeric else ((),):
                with suppress(pl.exceptions.PolarsError):
                    if (frame := self._regular(text, floats, comma and bool(floats))) is not None:
                        return frame
                    break
        return self._one_by_one(text.decode().split("\n")[:-1], final=False)

    def finish(self) -> pl.DataFrame:
        """Return the lines that were held back for a quote that never closed."""
        return self._one_by_one([], final=True)

    def _one_by_one(self, lines: list[str], final: bool) -> pl.DataFrame:
        rows = list(self._rows(self.unfinished + lines, final))
        schema = {LINE: pl.Int64} | dict.fromkeys(self._header.names, pl.String)
        return pl.DataFrame(rows, schema, orient="row")

    def _regular(self, text: bytes, floats: Collection[str], comma: bool) -> pl.DataFrame | None:
        names, separator = self._header.names, self._separator.encode()
        schema = {name: pl.Float64 if name in floats else pl.String for name in [*names, _SURPLUS]}
        # Polars takes the width from the first line, so it is given one with room for a surplus.
        frame = pl.read_csv(
            separator * len(names) + b"\n" + text,
            has_header=False,
            separator=self._separator,
            schema=schema,
            infer_schema_length=1,
            decimal_comma=comma,
        )[1:]
        if comma and text.count(b".") != _points(frame):
            # Polars would take the point in 1.234 for a decimal one.
            return self._regular(text, (), comma=False)
        first = frame[names[0]]
        if (
            frame[_SURPLUS].count()
            or (b'"' in text and (len(frame) != text.count(b"\n") or separator + b' "' in text))
            or (first.dtype == pl.String and self._has_notes(first))
            or (frame[names[-1]].has_nulls() and not self._all_full(text, len(frame)))
        ):
            return None
        lines = pl.int_range(self._line, self._line + len(frame), eager=True)
        self._line += len(frame)
        frame = frame.drop(_SURPLUS).with_columns(lines.alias(LINE))
        if first.has_nulls() and len(names) > 1:
            return frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        return frame.drop_nulls() if first.has_nulls() else frame

    def _has_notes(self, first: pl.Series) -> bool:
        """Look for comments, lines of spaces and repeats of the header."""
        repeats = first.is_in([cell for cell in self._header.cells if kind(cell) == "text"]).any()
        return repeats or first.str.contains(r"^\s*(#|//|$)").any()

    def _all_full(self, text: bytes, rows: int) -> bool:
        expected = rows * (len(self._header.names) - 1)
        return self._least == 1 or text.count(self._separator.encode()) == expected

    def _rows(self, lines: list[str], final: bool) -> Iterator[list[object]]:
        self.unfinished, i = [], 0
        while i < len(lines):
            span = self._span(lines, i)
            if span is None and not final:
                self.unfinished = lines[i:]
                return
            row = split("\n".join(lines[i : i + (span or 1)]), self._separator)
            if filled(row) and not is_comment(row) and (cells := self._fit(row)):
                yield [self._line, *cells]
            i += span or 1
            self._line += span or 1

    def _fit(self, row: list[str]) -> list[str | None] | None:
        """Return a row's cells in the order of the first header, or None if it is not data."""
        first, later = self._header.cells, self._later_header
        if first and (row[0] in first or row[-1] in first) and self._is_header(row):
            self._later_header = None if row[: filled(row)] == first[: filled(first)] else row
            new = (cell for cell in row if cell.strip() and cell not in first)
            self._summary.left_out |= dict.fromkeys(new, "not in the first header")
            return None
        width = len(later or self._header.names)
        if filled(row) > width or len(row) < (filled(later) if later else self._least):
            self._summary.reject(self._line, f"expected {width} cells, found {len(row)}")
            return None
        if later:
            return list(map(dict(zip(later, row, strict=False)).get, first))
        return [*row[:width], *[None] * (width - len(row))]

    def _is_header(self, row: list[str]) -> bool:
        """A logger that starts again writes its header again, perhaps with other columns."""
        known = sum(cell in self._header.cells and kind(cell) == "text" for cell in row)
        return 2 * known > filled(row) or row == self._header.cells

    def _span(self, lines: list[str], i: int) -> int | None:
        """Count a record's lines, since quotes may hold line breaks. None: it is unfinished."""
        if lines[i].count('"') % 2 == 0 or f'{self._separator}"' not in self._separator + lines[i]:
            return 1
        for end in range(i + 1, min(i + MAX_CELL_LINES, len(lines))):
            if lines[end].count('"') % 2:
                closes = f'"{self._separator}' in lines[end] + self._separator
                row = split("\n".join(lines[i : end + 1]), self._separator)
                return end + 1 - i if closes and len(row) >= len(self._header.names) else 1
            if lines[end].count(self._separator) >= len(self._header.names) - 1 > 0:
                return 1  # A whole row follows, so the quote was never closed.
        return None if len(lines) - i < MAX_CELL_LINES else 1
