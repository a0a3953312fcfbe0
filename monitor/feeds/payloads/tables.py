"""Reference files and posted CSV, divided among machines by a column or by their names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import msgspec
import numpy as np

from monitor.errors import InputError
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.uniform_table import UniformTable
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch
from monitor.feeds.table import Summary, Table, open_table
from monitor.feeds.table.block import Block, join
from monitor.feeds.table.formats import PACKED
from monitor.stream.rows import select

# No column has an empty name, so line numbers can travel under it.
_LINES = ""


def read_file(path: str, settings: ReadSettings, split: str | None) -> tuple[list[Batch], Summary]:
    """Read a whole file. It need not have the `split` column."""
    split = split if split and has_column(path, settings, split) else None
    with open_split(path, settings, split) as table:
        return [batch for batch, _ in _machines(_whole(table), split)], table.summary


def has_column(path: str, settings: ReadSettings, name: str) -> bool:
    with open_table(path, _without(settings, name)) as table:
        next(table.blocks(), None)
    return name in table.summary.left_out


def open_split(
    path: str, settings: ReadSettings, split: str | None, labels: str | None = None
) -> AbstractContextManager[Table]:
    """Open a table whose `split` column, if it is named, is no channel but comes as an extra."""
    return open_table(path, _without(settings, split), [*filter(None, (split, labels))])


def groups(keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Give each key with its rows, in their order."""
    names, owner = np.unique(keys, return_inverse=True)
    rows = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
    return zip(map(str, names), rows, strict=False)


class PostedTables:
    """Reads one feed's tables. Finding out what the columns are takes longer than reading them."""

    def __init__(self, settings: ReadSettings, split: str | None) -> None:
        self._settings, self._split = _without(settings, split), split
        # The latest plain table, by its first line.
        self._plain: dict[bytes, tuple[Table, UniformTable]] = {}

    def decode(self, body: bytes) -> Decoded:
        """Read a table. Its records are its lines, from 0 at the header."""
        # These would unpack past the limit on a message's size.
        if body.startswith(PACKED):
            raise InputError(
                "a table must be sent as text, with Content-Encoding if it is compressed"
            )
        names = body[: body.find(b"\n") + 1]
        if names in self._plain:
            plain, uniform = self._plain[names]
            if block := uniform.read(body):
                return self._decoded(block, plain.summary.left_out, [])
            table = self._open(body)
            table.read_like(plain)
            # Anything amiss may mean that this one is laid out differently after all.
            with suppress(InputError):
                if not (decoded := self._read(table)).rejected:
                    return decoded
        decoded = self._read(table := self._open(body))
        if names and table.is_plain:
            self._plain = {names: (table, UniformTable(table, self._settings, self._split))}
        return decoded

    def _open(self, body: bytes) -> Table:
        return Table(iter([body]), "body", self._settings, [self._split] if self._split else [])

    def _read(self, table: Table) -> Decoded:
        return self._decoded(_whole(table), table.summary.left_out, table.summary.problems)

    def _decoded(
        self, block: Block, left_out: dict[str, str], problems: list[tuple[int, str]]
    ) -> Decoded:
        found = list(_machines(block, self._split))
        return Decoded(
            batches=[batch for batch, _ in found],
            records=[lines - 1 for _, lines in found],
            rejected=[(line - 1, reason) for line, reason in problems],
            left_out={name: why for name, why in left_out.items() if name != self._split},
        )


def _without(settings: ReadSettings, split: str | None) -> ReadSettings:
    ignore = (*settings.ignore, split) if split else settings.ignore
    return msgspec.structs.replace(settings, ignore=ignore)


def _whole(table: Table) -> Block:
    return join(list(table.blocks()))


def _machines(block: Block, split: str | None) -> Iterator[tuple[Batch, np.ndarray]]:
    for part in replace(block, extra=block.extra | {_LINES: block.lines}).batches():
        lines = part.extra[_LINES].astype(np.int64)
        if not split:
            yield Batch(part.data, part.stream or None), lines
            continue
        for key, rows in groups(part.extra[split]):
            yield Batch(select(part.data, rows), key or None), lines[rows]
