"""`omega-monitor check CONFIG`: validate a configuration, and say what it will do."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.cli.text import plain
from monitor.stream.durations import SECOND, parse_duration

if TYPE_CHECKING:
    from monitor.service.config import Block


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
    parser.add_argument(
        "--live", action="store_true", help="listen to the sources, and preview what they send"
    )
    parser.add_argument(
        "--duration", default="10s", help="how long --live listens (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    from monitor.service.config import load
    from monitor.service.references import read_references

    seconds = parse_duration(args.duration) / SECOND
    config = load(args.config)
    references = {name: read_references(block) for name, block in config.streams.items()}
    for name, block in config.streams.items():
        _say([_describe(block), *(f"  {line}" for line in references[name].summary)])
    _say([f"{args.config} is valid."])
    if not args.live:
        return 0
    import asyncio

    from monitor.service.preview import listen

    logging.disable(logging.WARNING)
    _say(["", f"Listening for {args.duration}..."])
    previews = asyncio.run(listen(config, references, seconds))
    for preview in previews:
        _say(preview.lines())
    return 0 if all(preview.usable for preview in previews) else 1


def _describe(block: Block) -> str:
    source = type(block.source).__name__.removesuffix("Source").lower()
    streams = f"one stream per {block.split}" if block.split else "one stream"
    reference = block.settings.reference
    normal = reference.file or f"the first {reference.duration or f'{reference.rows:,} rows'}"
    return f"{block.name}: {streams} from {source}; normal is {normal}"


def _say(lines: list[str]) -> None:
    print(plain("\n".join(lines)), flush=True)
