"""Opens a table and hands over its rows, oldest first."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings
from monitor.feeds.table import formats
from monitor.feeds.table.block import Batch, Block, is_newest_first, join
from monitor.feeds.table.convert import Converter
from monitor.feeds.table.layout import Layout
from monitor.feeds.table.summary import Summary

LOOKAHEAD_VALUES = 4_000_000
MAX_SORTED_VALUES = 100_000_000
# While live input is shorter than this, each new row may change what its columns are taken for.
SETTLED_ROWS = 100
_DEFAULTS = ReadSettings()


class Table:
    """A table that is read once, as batches. `summary` is complete after the last of them.

    `chunks` are its bytes. With `sort`, rows that are out of order are loaded and sorted.
    `live` rows are handed over as soon as they are whole.
    """

    def __init__(
        self,
        chunks: Iterator[bytes],
        name: str,
        settings: ReadSettings = _DEFAULTS,
        extra: Sequence[str] = (),
        *,
        sort: bool = False,
        live: bool = False,
    ) -> None:
        self.summary = Summary(name)
        self.cells = formats.Cells(chunks, self.summary, settings.sheet, live)
        self._converter = Converter(settings, extra, self.summary)
        self._sort, self._live = sort, live
        self._known: Layout | None = None

    @property
    def is_plain(self) -> bool:
        """Once it is read: whether it was one line of names, above enough times and numbers."""
        opening, layout = self.cells.opening, self._converter.layout
        decimal = self._converter.decimal
        return (
            opening is not None
            and (opening.header.start, opening.header.cells) == (1, opening.rows[0])
            and opening.fewest_cells == len(opening.header.names)
            and self.summary.rows >= SETTLED_ROWS
            # Between commas, a bare number can have no mark but a decimal point.
            and (decimal == "." or (decimal is None and opening.separator == ","))
            and bool(layout.times and not layout.keys)
            and set(layout.left_out.values()) <= {"ignored"}
        )

    def read_like(self, other: "Table") -> None:
        """Before reading: take the columns for those of a plain table with the same first line."""
        self.cells.opening, self.cells.numeric = other.cells.opening, other.cells.numeric
        self._known = other._converter.layout

    @property
    def progress(self) -> float | None:
        """The share that has been read, or None for a pipe."""
        return self.cells.progress

    def __iter__(self) -> Iterator[Batch]:
        for block in self.blocks():
            yield from block.batches()

    def blocks(self) -> Iterator[Block]:
        """Yield the rows of all streams together. A block may be empty only in live input."""
        try:
            yield from self._sorted(self._converted()) if self._sort else self._converted()
        except InputError as error:
            raise InputError(f"{self.summary.name}: {error}") from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.summary.name}: cannot be read: {error}") from None

    def _converted(self) -> Iterator[Block]:
        summary, sample = self.summary, pl.DataFrame()
        for cells in self.cells:
            if cells.is_empty():
                if self._live:
                    yield Block((), np.empty(0, int), np.empty((0, 0)), None, None, {})
                continue
            unsettled = len(sample) < (SETTLED_ROWS if self._live else 1)
            grown = not set(cells.columns) <= set(sample.columns)
            if unsettled or grown or self._converter.layout.is_outgrown(cells):
                sample = pl.concat([sample.head(10_000), cells], how="diagonal_relaxed")
                self._converter.plan(sample, self.cells.separator, self._known)
            absent = set(sample.columns) - set(cells.columns)
            block = self._converter.convert(
                cells.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
            )
            if not (self._live and unsettled):
                self.cells.numeric = self._converter.numeric
                self.cells.decimal = self._converter.decimal
            summary.rows += int(np.count_nonzero(np.diff(block.lines, prepend=0)))
            if len(block) and block.times is not None:
                summary.saw_times(block.times)
            if not block.places and not (self._live and unsettled) and block.index is None:
                self._converter.check()
            if (len(block) and block.places) or self._live:
                yield block
        self._finish(sample)

    def _finish(self, sample: pl.DataFrame) -> None:
        if not self.summary.rows and self.summary.problems:
            raise InputError("no row can be read; line {}: {}".format(*min(self.summary.problems)))
        if sample.is_empty():
            raise InputError("is empty")
        self._converter.check()

    def _sorted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Stream a table that starts in order, and sort any other in memory."""
        head = _take(blocks, LOOKAHEAD_VALUES)
        if head[0].times is None:
            yield from chain(head, blocks)
        elif _is_streamable(head):
            yield from self._streamed(chain(head, blocks))
        else:
            head += _take(blocks, MAX_SORTED_VALUES)
            yield from self._loaded(head, complete=next(blocks, None) is None)

    def _streamed(self, blocks: Iterator[Block]) -> Iterator[Block]:
        latest = np.iinfo(np.int64).min
        for block in map(self._in_order, blocks):
            middle = np.asarray(block.times)[len(block) // 2]
            if middle < latest:
                raise InputError(
                    f"times go back after line {block.lines.min():,}, too far into the file for "
                    "it to be sorted here; sort it by time"
                )
            latest = middle
            yield block

    def _loaded(self, blocks: list[Block], complete: bool) -> Iterator[Block]:
        if not complete:
            raise InputError(
                f"is not oldest first, and too large to sort (over {MAX_SORTED_VALUES:,} values); "
                "sort it by time"
            )
        step, whole = len(blocks[0]), join(blocks)
        blocks.clear()
        whole = self._in_order(whole)
        for start in range(0, len(whole), step):
            self.cells.progress = min(1.0, (start + step) / len(whole))
            yield whole[start : start + step]

    def _in_order(self, block: Block) -> Block:
        times = np.asarray(block.times)
        if np.all(times[1:] >= times[:-1]):
            return block
        if is_newest_first(times):
            block = block[::-1]
            self.summary.notes[" order"] = "The file is newest first, and was read from its end"
        elif block.index is None:
            self.summary.notes[" order"] = (
                "Rows out of order were sorted by time; if a local clock went back, set timezone"
            )
        return block[np.argsort(np.asarray(block.times), kind="stable")]


def _size(block: Block) -> int:
    return block.values.size + 2 * len(block)


def _take(blocks: Iterator[Block], values: int) -> list[Block]:
    taken = []
    while values > 0 and (block := next(blocks, None)) is not None:
        taken.append(block)
        values -= _size(block)
    return taken


def _is_streamable(head: list[Block]) -> bool:
    """A long table may be streamed if it starts in order, but for a few strays."""
    if sum(map(_size, head)) < LOOKAHEAD_VALUES:
        return False
    if head[-1].index is not None and len(head[-1].places) == 1:
        return False  # The other channels may follow, each from the start.
    times = np.concatenate([np.asarray(block.times) for block in head])
    moved = np.abs(np.argsort(times, kind="stable") - np.arange(len(times)))
    return bool(np.mean(moved > 1000) < 0.01)


@contextmanager
def open_table(
    path: str | os.PathLike[str], settings: ReadSettings = _DEFAULTS, extra: Sequence[str] = ()
) -> Iterator[Table]:
    """Open a file, or standard input for "-". `extra` names columns to be handed over as text."""
    piped = os.fspath(path) == "-"
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        assert isinstance(file, io.BufferedReader)
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        stream = gzip.GzipFile(fileobj=file) if zipped else file
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0

        def chunks() -> Iterator[bytes]:
            while chunk := stream.read(formats.BLOCK_BYTES):
                table.cells.progress = min(1.0, file.tell() / size) if size else None
                yield chunk

        table = Table(
            chunks(), "standard input" if piped else str(path), settings, extra, sort=True
        )
        if size and not (piped or zipped):
            table.cells.path = Path(path).resolve()
        yield table
