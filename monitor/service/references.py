"""Reading the files that a block names, so that a bad one stops the daemon before it starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import file_digest, sha256
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.engine.settings import MIN_REFERENCE_ROWS
from monitor.errors import InputError, suggest
from monitor.service.config import Block
from monitor.stream.settings import StreamSettings

if TYPE_CHECKING:
    from monitor.engine.archive import Saved
    from monitor.stream.log import Reference
    from monitor.stream.rows import Readings, Rows


@dataclass(frozen=True)
class References:
    """A reference file's data by machine, in lower case; under "" if it names none."""

    by_key: Mapping[str, Rows | Readings | Saved] = field(default_factory=dict)
    # The rows in the shortest of them.
    rows: int = 0
    # What was understood of the file.
    summary: list[str] = field(default_factory=list)
    # The units that its cells named, which the data must then be read in.
    units: dict[str, str] = field(default_factory=dict)
    # A digest of the file's bytes, which stays the same however it is read.
    file: str = ""

    def find(self, key: str) -> Rows | Readings | Saved | None:
        return self.by_key.get(key.casefold(), self.by_key.get(""))

    def entry(self, key: str) -> Reference | Saved | None:
        """Return what teaches a runner this machine's reference."""
        from monitor.engine.archive import Saved
        from monitor.stream.log import Reference

        found = self.find(key)
        return found if found is None or isinstance(found, Saved) else Reference((found,))

    def digest(self, key: str) -> str:
        return self.digests.get(key.casefold(), self.digests.get("", ""))

    @cached_property
    def digests(self) -> dict[str, str]:
        """They tell whether a reference has changed since it was stored."""
        from monitor.engine.packing import pack

        contents = {key: getattr(data, "normal", data) for key, data in self.by_key.items()}
        return {key: sha256(pack(data)).hexdigest() for key, data in contents.items()}


def read_model(path: str, settings: StreamSettings) -> References:
    from monitor.engine import archive

    saved = archive.read(path)
    made, rows = saved.normal.interval, len(saved.normal.values)
    if made and made != settings.interval:
        raise InputError(f"{path} was fitted on a grid: set `interval` to {made}")
    if settings.interval != made and saved.normal.times is not None:
        raise InputError(f"{path} was fitted without a grid: fit it with the same `interval`")
    summary = f"a model of {len(saved.channels)} channels, learned from {rows:,} rows"
    return References({"": saved}, rows, [summary], saved.normal.units)


def read_references(block: Block) -> References:
    """Read a block's reference file, if it has one, and see that its source file fits."""
    try:
        references = _read(block)
        _compare(block, references)
    except InputError as error:
        raise InputError(f"{block.place}: {error}") from None
    if (path := block.settings.reference.path) and Path(path).is_file():
        with open(path, "rb") as file:
            return replace(references, file=file_digest(file, "sha256").hexdigest())
    return references


def _read(block: Block) -> References:
    if model := block.settings.reference.model:
        return read_model(model, block.settings)
    if (file := block.settings.reference.file) is None:
        return References()
    from monitor.feeds.payloads.tables import read_file
    from monitor.stream.reference import align

    units: dict[str, str] = {}
    read = block.read_reference.sharing(units)
    batches, summary = read_file(file, read, block.source.split_label)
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
    by_key = {key: by_key[key] for key in usable}
    return References(by_key, min(usable.values()), summary.lines() + short, units)


def _compare(block: Block, references: References) -> None:
    from monitor.feeds.file import FileSource

    source = block.source
    # A followed file may yet be empty, and a pipe can be read only once.
    if not isinstance(source, FileSource) or source.follow or not source.path.is_file():
        return
    from monitor.feeds.table import open_table

    with open_table(source.path, block.read.sharing(dict(references.units))) as table:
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
