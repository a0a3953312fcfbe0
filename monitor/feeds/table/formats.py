"""From bytes to blocks of cells. The format is told by the content, never by the file's name."""

import codecs
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import charset_normalizer
import polars as pl

from monitor.errors import InputError, suggest
from monitor.feeds.table.delimited import Delimited, Opening, find_separator, head_lines, split
from monitor.feeds.table.header import HEAD_ROWS, LINE, column_name, filled, find_header, is_record
from monitor.feeds.table.records import json_array, json_lines
from monitor.feeds.table.summary import Summary

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 4 << 20
MAX_LOADED_BYTES = 256 << 20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# How gzip, Parquet and workbooks begin.
PACKED = (b"\x1f\x8b", b"PAR1\x15", *_WORKBOOKS)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


class Cells:
    """Iterates over frames with named columns and line numbers.

    `live` input is passed on as soon as a line is whole. `names` are the header's, and may be set
    beforehand for text that has lost its header. Setting `numeric` and `decimal` speeds up later
    blocks, and setting `opening` spares the search for a header.
    """

    def __init__(
        self, chunks: Iterator[bytes], summary: Summary, sheet: str | None, live: bool
    ) -> None:
        self._chunks, self._summary, self._sheet, self._live = chunks, summary, sheet, live
        self.path: Path | None = None
        self.names: list[str] | None = None
        self.numeric: Collection[str] = ()
        self.decimal: str | None = None
        self.opening: Opening | None = None
        self.progress: float | None = None

    @property
    def separator(self) -> str | None:
        return self.opening.separator if self.opening else None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        first = b""
        for chunk in self._chunks:
            first += chunk
            if b"\n" in first or len(first) > 1000:
                break
        if self._live and first.startswith(PACKED):
            raise InputError("only plain text can be read while it is being written")
        chunks = chain([first], self._chunks)
        if first.startswith(b"PAR1\x15"):
            yield from self._parquet(self.path or io.BytesIO(_whole(chunks)))
        elif first.startswith(_WORKBOOKS):
            yield self._workbook(_whole(chunks))
        elif first:
            yield from self._text(_utf8(first, chunks))

    def _text(self, texts: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        first = next((text for text in texts if text), b"")
        texts = chain([first], texts)
        if re.match(rb"\s*\[\s*\{", first):
            yield json_array(_whole(texts), self._summary)
        elif re.match(rb'(\s*(#|//).*\n)*\s*\{\s*["}]', first):
            yield from json_lines(_whole_lines(texts, self._live), self._summary)
        else:
            yield from self._delimited(_whole_lines(texts, self._live))

    def _delimited(self, texts: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        head = b""
        while not self.opening and (text := next(texts, None)) is not None:
            lines = head_lines(head := head + text)
            separator = find_separator(lines)
            rows = [split(line, separator) for line in lines]
            full = len(rows) == HEAD_ROWS
            last = next((row for row in reversed(rows) if filled(row)), [])
            ready = full or not self._live or is_record(last)
            if ready and (found := find_header(rows, self.names)):
                self.opening = Opening(separator, found, rows)
            elif full:
                break
        if not self.opening:
            if head.strip():
                raise InputError("found no rows of numbers")
            return
        header, head = self.opening.header, head or next(texts)
        self.names = header.names
        table = Delimited(self.opening, self._summary)
        for text in chain([head.split(b"\n", header.start)[-1]], texts):
            yield table.cells(text, self.numeric, self.decimal == ",")
        if table.unfinished:
            yield table.finish()

    def _parquet(self, source: Path | io.BytesIO) -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(source, glob=False)
            total = table.select(pl.len()).collect().item()
            while nested := [n for n, t in table.collect_schema().items() if t == pl.Struct]:
                table = table.unnest(nested, separator=".")
            size = max(1000, BLOCK_BYTES // 8 // max(1, len(table.collect_schema())))
            done = 0
            for frame in table.collect_batches(chunk_size=size):
                self.progress = (done + len(frame)) / max(1, total)
                yield _typed(frame, done + 1)
                done += len(frame)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"damaged Parquet: {str(error).splitlines()[0]}") from None

    def _workbook(self, content: bytes) -> pl.DataFrame:
        import fastexcel

        try:
            book = fastexcel.read_excel(content)
            if self._sheet and self._sheet not in book.sheet_names:
                raise InputError(
                    f"no sheet {self._sheet!r}; {suggest(self._sheet, book.sheet_names)}"
                )
            sheets = {
                name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                for name in ([self._sheet] if self._sheet else book.sheet_names)
            }
            name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
            head = sheets[name].to_polars().head(HEAD_ROWS).fill_null("").rows()
            if not (header := find_header([list(row) for row in head])):
                raise InputError(f"found no rows of numbers in sheet {name!r}")
            # Read again below the header, where columns of numbers keep all their digits.
            frame = book.load_sheet(
                name, header_row=None, skip_rows=header.start, schema_sample_rows=None
            ).to_polars()
        except fastexcel.FastExcelError as error:
            raise InputError(f"not a readable workbook: {str(error).splitlines()[0]}") from None
        if len(sheets) > 1:
            self._summary.notes["sheet"] = (
                f"Read the largest sheet, {name!r}; set sheet for another"
            )
        frame = pl.DataFrame(dict(zip(header.names, frame, strict=False)))
        return _typed(frame, header.start + 1).filter(
            pl.any_horizontal(pl.exclude(LINE).is_not_null())
        )


def _typed(frame: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """Leave numbers and instants as they are, and spell everything else as text."""
    columns = {LINE: pl.int_range(first_line, first_line + len(frame), eager=True)}
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            column = pl.Series(column.name, ["(nested)"]).new_from_index(0, len(frame))
        elif not column.dtype.is_numeric() and column.dtype != pl.Datetime:
            column = column.cast(pl.String)
        columns[column_name(column.name)] = column
    return pl.DataFrame(columns)


def _whole(chunks: Iterator[bytes]) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_LOADED_BYTES:
            raise InputError(
                f"this format is loaded whole, up to {MAX_LOADED_BYTES >> 20} MB; "
                "CSV, JSON Lines and plain Parquet files may be of any size"
            )
    return bytes(content)


def _utf8(first: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Recode text as UTF-8 with plain line ends."""
    end = first.rfind(b"\n", 0, 1 << 16) + 1 or 1 << 16
    sample = first[: end + end % 2 * (b"\0" in first[:end])]
    guesses = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
    guess = min(guesses, key=lambda each: each.encoding != "utf_8", default=None)
    if guess is None or len(re.findall(r"[\0-\10\16-\31]", str(guess)[:500])) > 10:
        raise InputError("is binary, and neither text, Parquet nor a workbook")
    encoding = "utf_8_sig" if guess.encoding == "utf_8" else guess.encoding
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    for chunk in chunks:
        yield decoder.decode(chunk).encode()


def _whole_lines(texts: Iterator[bytes], live: bool) -> Iterator[bytes]:
    """Unless text is live, a block waits for the next, so that a last open line can join it."""
    held = b""
    for text in texts:
        if live:
            held, text = held + text, b""
        if end := held.rfind(b"\n") + 1:
            yield held[:end]
        if len(held) - end > MAX_LINE_BYTES:
            raise InputError(f"has a line longer than {MAX_LINE_BYTES >> 20} MB")
        held = held[end:] + text
    if held:
        yield held if held.endswith(b"\n") else held + b"\n"
