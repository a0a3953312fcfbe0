"""Rows that have been read, before and after they are shared out among streams."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from monitor.stream.blank import BLANK
from monitor.stream.rows import Readings, Rows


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
        values, start = np.full((len(lines), len(places)), BLANK), 0
        for block in blocks:
            values[start : start + len(block), list(map(places.index, block.places))] = block.values
            start += len(block)
    extra = {name: np.concatenate([b.extra[name] for b in blocks]) for name in blocks[0].extra}
    joined = (np.concatenate(parts) if parts else None for parts in (times, index))
    return Block(places, lines, values, next(joined), next(joined), extra)


def is_newest_first(times: np.ndarray) -> bool:
    return bool(np.count_nonzero(times[1:] < times[:-1]) > np.count_nonzero(times[1:] > times[:-1]))
