"""Aligned rows on their way to the engine."""

from collections.abc import Sequence

import msgspec
import numpy as np

from monitor.engine.archive import Normal
from monitor.stream.durations import SECOND, parse_duration

_MARKS = ("breaks", "paused", "joins")


class Block(msgspec.Struct, frozen=True):
    """Consecutive rows. Only rows from a grid have `held` cells and `breaks` of their own."""

    channels: tuple[str, ...]
    values: np.ndarray
    times: np.ndarray | None = None
    held: np.ndarray | None = None
    breaks: np.ndarray | None = None
    # Rows of a machine that is not at work, and rows before which others were left out.
    paused: np.ndarray | None = None
    joins: np.ndarray | None = None

    @classmethod
    def of(cls, normal: Normal) -> "Block":
        return cls(normal.channels, normal.values, normal.times, normal.held, normal.breaks)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Block":
        marks = self.times, self.held, self.breaks, self.paused, self.joins
        return Block(
            self.channels, self.values[rows], *(a if a is None else a[rows] for a in marks)
        )

    def marks(self, name: str) -> np.ndarray:
        return _marks(getattr(self, name), (len(self),))

    @property
    def running(self) -> np.ndarray:
        return ~self.marks("paused")

    @property
    def fresh(self) -> np.ndarray:
        """Mark the cells that hold a reading of their own."""
        return np.isfinite(self.values) & ~_marks(self.held, self.values.shape)

    def clock(self, row: int, amount: int | str, interval: str | None) -> tuple[np.ndarray, int]:
        """Return the place of each row from `row` on, and rows or a duration in the same unit."""
        rows = row + np.arange(len(self))
        if isinstance(amount, int):
            return rows, amount
        if self.times is None:
            rows *= parse_duration(interval) if interval else SECOND
        return rows if self.times is None else self.times, parse_duration(amount)

    def onto(self, channels: tuple[str, ...]) -> "Block":
        """Return the rows with just these columns, matched by name; absent ones are missing."""
        if channels == self.channels:
            return self
        position = {name: column for column, name in enumerate(self.channels)}
        columns = np.array([position.get(name, -1) for name in channels], dtype=np.intp)
        values = _pick(self.values, columns, np.nan)
        held = None if self.held is None else _pick(self.held, columns, False)
        return Block(channels, values, self.times, held, self.breaks, self.paused, self.joins)

    def reporting(self) -> tuple[str, ...]:
        """Return the channels that have at least one value."""
        present = np.isfinite(self.values).any(axis=0)
        return tuple(name for name, found in zip(self.channels, present, strict=True) if found)


def _pick(table: np.ndarray, columns: np.ndarray, absent: float) -> np.ndarray:
    picked = np.full((len(table), len(columns)), absent, dtype=table.dtype)
    picked[:, columns >= 0] = table[:, columns[columns >= 0]]
    return picked


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks of one stream. Its channels only grow, so the last block has them all."""
    if len(blocks) == 1:
        return blocks[0]
    blocks = [block.onto(blocks[-1].channels) for block in blocks]
    values = np.concatenate([block.values for block in blocks])
    times = [block.times for block in blocks if block.times is not None]
    held = None
    if any(block.held is not None for block in blocks):
        held = np.concatenate([_marks(block.held, block.values.shape) for block in blocks])
    marks = {
        name: np.concatenate([block.marks(name) for block in blocks])
        for name in _MARKS
        if any(getattr(block, name) is not None for block in blocks)
    }
    return Block(
        blocks[-1].channels, values, np.concatenate(times) if times else None, held, **marks
    )


def _marks(marks: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, dtype=bool) if marks is None else marks


class Pile(msgspec.Struct):
    """Rows kept for later. Small blocks are merged, so that single rows cost no more than many."""

    blocks: list[Block] = []
    # Whether the latest row was left out.
    gap: bool = False

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        while len(self.blocks) > 1 and 2 * len(self.blocks[-1]) > len(self.blocks[-2]):
            self.blocks[-2:] = [join(self.blocks[-2:])]

    def add_some(self, block: Block, keep: np.ndarray) -> None:
        """Add the rows to keep, and mark where others were left out."""
        after_gap = np.r_[self.gap, ~keep]
        self.gap = bool(after_gap[-1])
        if after_gap.any():
            joins = block.marks("joins") | after_gap[:-1]
            block = msgspec.structs.replace(block, paused=None, joins=joins)[keep]
        if block or not self.blocks:
            self.add(block)

    def take(self) -> Block:
        """Remove and return all the rows."""
        blocks, self.blocks = self.blocks, []
        return join(blocks)
