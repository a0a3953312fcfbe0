"""The daemon's configuration file."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec

from monitor.errors import InputError, suggest
from monitor.feeds.names import MAX_NAME, compile_pattern
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import SOURCES, Source, source_type
from monitor.service.access import Access
from monitor.service.document import Place, fields, open_document
from monitor.sinks.sink import SINKS, Sink, check_labels, sink_type
from monitor.stream.settings import ReferenceSettings, StreamSettings

DEFAULT_LISTEN = "127.0.0.1:19731"
KEEP_HISTORY = timedelta(days=90)
_READING = [key for key in fields(ReadSettings) if key != "units"]


@dataclass(frozen=True, slots=True)
class Splitting:
    """The limits on a source that feeds many streams."""

    max_streams: int = 1000
    retire_after: timedelta = timedelta(days=7)

    def __post_init__(self) -> None:
        if self.max_streams < 1:
            raise InputError("max_streams must be at least 1")
        if not self.retire_after:
            raise InputError("retire_after must be longer than zero")


@dataclass(frozen=True, slots=True)
class Block:
    """One entry under `streams:`. It makes one stream, or many if its source is split."""

    name: str
    source: Source
    settings: StreamSettings
    read: ReadSettings
    read_reference: ReadSettings
    splitting: Splitting = Splitting()
    # Where it is written, as `file:line`.
    place: str = ""
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def split(self) -> str | None:
        """What its streams are told apart by, if there are many."""
        keys = compile_pattern(self.read.pattern).groupindex if self.read.pattern else ()
        return self.source.split_label or "_".join(k for k in keys if k != "channel") or None


@dataclass(frozen=True, slots=True)
class Config:
    listen: tuple[str, int]
    streams: dict[str, Block]
    state_dir: Path | None = None
    access: Access = field(default_factory=Access)
    keep_history: timedelta = KEEP_HISTORY
    # The file that it came from.
    path: Path | None = None
    destinations: dict[str, Sink] = field(default_factory=dict)


def parse_address(text: str) -> tuple[str, int]:
    """Read HOST:PORT. A port alone means loopback."""
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]:|([\w.-]+):)?([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise InputError(f"{text!r} is not an address such as {DEFAULT_LISTEN}")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def load(path: str | Path) -> Config:
    """Read and validate a configuration. The files that it names must exist, but are not read."""
    try:
        return _config(open_document(Path(path)), Path(path).absolute())
    except RecursionError:
        raise InputError(f"{path}: the settings are nested without end") from None


def _config(root: Place, path: Path) -> Config:
    entries = root.entries(
        ["listen", "state_dir", "keep_history", "destinations", "streams", *fields(Access)]
    )
    if "streams" not in entries or not entries["streams"].entries():
        raise root.error("name at least one stream under `streams:`")
    blocks = {name: _block(name, place) for name, place in entries["streams"].entries().items()}
    readers = [name for name, block in blocks.items() if type(block.source) is source_type("stdin")]
    if len(readers) > 1:
        raise entries["streams"].error(f"{' and '.join(readers)} cannot share standard input")
    listen = entries["listen"].read(str) if "listen" in entries else DEFAULT_LISTEN
    # Elsewhere an empty value means the default, but these would then leave the door open.
    for key in ("token", "tls"):
        if key in entries and entries[key].empty:
            raise entries[key].error("a value is required")
    access = root.build(Access, entries)
    with entries.get("listen", root).blamed():
        address = parse_address(listen)
        access.check(address[0])
    state_dir = entries["state_dir"].read(Path) if "state_dir" in entries else path.parent / "state"
    history = entries["keep_history"].read(timedelta) if "keep_history" in entries else KEEP_HISTORY
    named = entries["destinations"].entries() if "destinations" in entries else {}
    sinks = {name: _typed(place, "destination", SINKS, sink_type) for name, place in named.items()}
    return Config(address, blocks, state_dir, access, history, path, sinks)


def _block(name: str, place: Place) -> Block:
    if not (name.isprintable() and 0 < len(name) <= MAX_NAME):
        raise place.error(f"a stream's name has 1 to {MAX_NAME} printable characters")
    keys = ["source", "labels", *fields(StreamSettings), *_READING, *fields(Splitting)]
    entries = place.entries(keys)
    for key, example in (("source", "{type: http}"), ("reference", "{rows: 5000}")):
        if key not in entries:
            raise place.error(f"{key!r} is required, such as `{key}: {example}`")
    source = _typed(entries["source"], "source", SOURCES, source_type)
    labels = entries["labels"].read(dict[str, str]) if "labels" in entries else {}
    with entries.get("labels", place).blamed():
        check_labels(labels)
    overrides = entries["reference"].entries([*fields(ReferenceSettings), *_READING])
    reference = _reference(entries["reference"], overrides)
    return Block(
        name,
        source,
        settings=place.build(StreamSettings, entries, reference=reference),
        read=place.build(ReadSettings, entries),
        read_reference=place.build(ReadSettings, entries | overrides),
        splitting=place.build(Splitting, entries),
        place=f"{place.file}:{place.line}: streams.{name}",
        labels=labels,
    )


def _typed(place: Place, what: str, types: Collection[str], find: Callable[[str], Any]) -> Any:
    """Build a source or a destination, whose `type` says which keys it has."""
    kind = place.entries().get("type")
    if kind is None:
        raise place.error(f"'type' is required; choose from {', '.join(types)}")
    if (name := kind.read(str)) not in types:
        raise kind.error(f"unknown {what} type {name!r}; {suggest(name, types)}")
    record = find(name)
    built = place.build(record, place.entries(["type", *fields(record)]))
    with place.blamed():
        built.check()
    return built


def _reference(place: Place, entries: dict[str, Place]) -> ReferenceSettings:
    reference = place.build(ReferenceSettings, entries)
    stray = [key for key in entries if key in _READING]
    if stray and reference.file is None:
        raise entries[stray[0]].error("this belongs under `reference` only beside `file`")
    if reference.path is None:
        return reference
    key = "file" if reference.file else "model"
    path = entries[key].read(Path)
    if not path.is_file():
        nearby = [other.name for other in path.parent.glob("*") if other.is_file()]
        hint = suggest(path.name, nearby) if nearby else "paths are relative to this file"
        raise entries[key].error(f"there is no file {path}; {hint}")
    return msgspec.structs.replace(reference, **{key: str(path)})
