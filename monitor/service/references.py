"""Reading the files that a block names, so that a bad one stops the daemon before it starts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError, suggest
from monitor.service.config import Block

if TYPE_CHECKING:
    from monitor.stream.rows import Readings, Rows


@dataclass(frozen=True, slots=True)
class References:
    """A reference file's data by machine, in lower case; under "" if it names none."""

    by_key: dict[str, Rows | Readings] = field(default_factory=dict)
    # The rows in the shortest of them.
    rows: int = 0
    # What was understood of the file.
    summary: list[str] = field(default_factory=list)

    def find(self, key: str) -> Rows | Readings | None:
        return self.by_key.get(key.casefold(), self.by_key.get(""))


def read_references(block: Block) -> References:
    """Read a block's reference file, if it has one, and see that its source file fits."""
    try:
        references = _read(block)
        _compare(block, references)
    except InputError as error:
        raise InputError(f"{block.place}: {error}") from None
    return references


def _read(block: Block) -> References:
    if (file := block.settings.reference.file) is None:
        return References()
    from monitor.feeds.payloads.tables import read_file
    from monitor.stream.reference import align

    batches, summary = read_file(file, block.read_reference, block.source.split_label)
    machines = {batch.key or "": batch.data for batch in batches}
    by_key = {key.casefold(): data for key, data in machines.items()}
    if not block.split and by_key:
        own = block.name.casefold() if len(by_key) > 1 else next(iter(by_key))
        if own not in by_key:
            raise InputError(f"{file} holds no machine of this name; {suggest(own, machines)}")
        by_key = {"": by_key[own]}
    grid = block.settings.interval, block.settings.aggregate
    lengths = {key: len(align([data], *grid)) for key, data in by_key.items()}
    usable = {key: rows for key, rows in lengths.items() if rows >= MIN_REFERENCE_ROWS}
    if not usable:
        raise InputError(
            f"{file} is too short to learn from: it has {max(lengths.values(), default=0)} rows, "
            f"and a reference needs at least {MIN_REFERENCE_ROWS}"
        )
    short = [f"{key} has too few rows to learn from" for key in lengths if key not in usable]
    return References({k: by_key[k] for k in usable}, min(usable.values()), summary.lines() + short)


def _compare(block: Block, references: References) -> None:
    from monitor.feeds.file import FileSource

    source = block.source
    # A followed file may yet be empty, and a pipe can be read only once.
    if not isinstance(source, FileSource) or source.follow or not source.path.is_file():
        return
    from monitor.feeds.table import open_table

    with open_table(source.path, block.read) as table:
        batch = next(iter(table), None)
    if batch is None:
        raise InputError(f"{source.path} holds no rows")
    reference = references.find(batch.stream)
    if reference is not None and set(reference.channels).isdisjoint(batch.data.channels):
        raise InputError(f"{source.path}: {mismatch(batch.data.channels, reference.channels)}")


def mismatch(found: tuple[str, ...], expected: tuple[str, ...]) -> str:
    """Explain that two sets of channels have nothing in common."""
    ours, theirs = (", ".join(names[:8]) + " ..." * (len(names) > 8) for names in (found, expected))
    return f"none of its channels ({ours}) is in the reference ({theirs}); `rename` can map them"
