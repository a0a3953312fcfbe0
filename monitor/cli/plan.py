"""What a scan is to do, from its flags and perhaps a configuration."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from monitor.cli.options import overridden
from monitor.errors import InputError, suggest
from monitor.feeds.reading import ReadSettings
from monitor.service.config import Block, load
from monitor.stream.settings import ReferenceSettings, StreamSettings

if TYPE_CHECKING:
    from monitor.cli.past import Past


@dataclass(frozen=True, slots=True)
class Plan:
    name: str
    file: str
    settings: StreamSettings
    read: ReadSettings
    read_reference: ReadSettings
    # What to scan instead of a file. `file` is then the server's address.
    past: "Past | None" = None
    # The column that names the machine: the user's, and the one that the live source splits by.
    split: str | None = None
    source_split: str | None = None
    # The column that marks known incidents.
    labels: str | None = None

    def labelled_by(self, column: str) -> "Plan":
        """The labels must not be a channel, in the data or in the reference."""
        if self.past:
            raise InputError("--labels names a column of a FILE")
        read, read_reference = (
            msgspec.structs.replace(old, ignore=(*old.ignore, column))
            for old in (self.read, self.read_reference)
        )
        return replace(self, read=read, read_reference=read_reference, labels=column)


def make_plan(args: argparse.Namespace) -> Plan:
    reference = _reference(args)
    block = _block(args.config, args.stream) if args.config else None
    past = _past(block, args) if block and not args.file else None
    if not past and (args.start or args.end):
        raise InputError("--from and --to are for a configured Prometheus stream, without FILE")
    if past and args.split:
        raise InputError("--split names a column of a FILE; a source has its own `split` setting")
    if block:
        name = block.name
        file = past.source.url if past else args.file or getattr(block.source, "path", None)
        if file is None:
            raise InputError(f"stream {name!r} has no history of its own: give a FILE to scan")
        settings, read, read_reference = block.settings, block.read, block.read_reference
        if reference:
            settings, read_reference = msgspec.structs.replace(settings, reference=reference), read
    else:
        if args.stream:
            raise InputError("--stream names a stream of a configuration: give --config too")
        if args.file is None:
            raise InputError("give a FILE to scan")
        if reference is None:
            raise InputError(
                "say what was normal, with --reference FILE, --reference-rows N, "
                "--reference-duration D or --model MODEL"
            )
        name, file = "stdin" if args.file == "-" else Path(args.file).name, args.file
        settings, read = StreamSettings(reference=reference), ReadSettings()
        read_reference = read
    if args.exclude:
        only = argparse.Namespace(exclude=list(map(tuple, args.exclude)))
        settings = msgspec.structs.replace(settings, reference=overridden(settings.reference, only))
    if file == settings.reference.file == "-":
        raise InputError("the data and the reference cannot both come from standard input")
    units: dict[str, str] = {}
    return Plan(
        name,
        str(file),
        overridden(settings, args),
        overridden(read, args).sharing(units),
        overridden(read_reference, args).sharing(units),
        past,
        args.split,
        block.source.split_label if block else None,
    )


def _past(block: Block, args: argparse.Namespace) -> "Past | None":
    from monitor.cli.past import Past
    from monitor.feeds.prometheus import PrometheusSource

    if not isinstance(block.source, PrometheusSource):
        return None
    return Past(block.source, overridden(block.read, args), args.start, args.end)


def _reference(args: argparse.Namespace) -> ReferenceSettings | None:
    given = {
        "file": args.reference_file,
        "model": args.model,
        "rows": args.reference_rows,
        "duration": args.reference_duration,
    }
    ranges = tuple(map(tuple, args.reference_range or ()))
    if set(given.values()) == {None} and not ranges:
        return None
    return ReferenceSettings(**given, ranges=ranges)


def _block(config: Path, name: str | None) -> Block:
    blocks = load(config).streams
    if name is None and len(blocks) > 1:
        raise InputError(f"{config} has several streams: give --stream; {suggest('', blocks)}")
    if name is not None and name not in blocks:
        raise InputError(f"{config} has no stream {name!r}; {suggest(name, blocks)}")
    return blocks[name or next(iter(blocks))]
