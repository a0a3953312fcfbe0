"""Aligned rows on their way to the engine."""

from collections.abc import Sequence

import msgspec
import numpy as np

from monitor.engine.archive import Normal


class Block(msgspec.Struct, frozen=True):
    """Consecutive rows. Only rows from a grid have `held` cells and `breaks` of their own."""

    channels: tuple[str, ...]
    values: np.ndarray
    times: np.ndarray | None = None
    held: np.ndarray | None = None
    breaks: np.ndarray | None = None

    @classmethod
    def of(cls, normal: Normal) -> "Block":
        return cls(normal.channels, normal.values, normal.times, normal.held, normal.breaks)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Block":
        marks = (None if a is None else a[rows] for a in (self.times, self.held, self.breaks))
        return Block(self.channels, self.values[rows], *marks)

    def onto(self, channels: tuple[str, ...]) -> "Block":
        """Return the rows with just these columns, matched by name; absent ones are missing."""
        if channels == self.channels:
            return self
        position = {name: column for column, name in enumerate(self.channels)}
        columns = np.array([position.get(name, -1) for name in channels], dtype=np.intp)
        values = _pick(self.values, columns, np.nan)
        held = None if self.held is None else _pick(self.held, columns, False)
        return Block(channels, values, self.times, held, self.breaks)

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
    held = breaks = None
    if any(block.held is not None for block in blocks):
        held = np.concatenate([_marks(block.held, block.values.shape) for block in blocks])
        breaks = np.concatenate([_marks(block.breaks, (len(block),)) for block in blocks])
    return Block(
        blocks[-1].channels, values, np.concatenate(times) if times else None, held, breaks
    )


def _marks(marks: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, dtype=bool) if marks is None else marks


class Pile(msgspec.Struct):
    """Rows kept for later. Small blocks are merged, so that single rows cost no more than many."""

    blocks: list[Block] = []

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        while len(self.blocks) > 1 and 2 * len(self.blocks[-1]) > len(self.blocks[-2]):
            self.blocks[-2:] = [join(self.blocks[-2:])]

    def take(self) -> Block:
        """Remove and return all the rows."""
        blocks, self.blocks = self.blocks, []
        return join(blocks)
