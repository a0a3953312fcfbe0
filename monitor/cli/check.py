"""`omega-monitor check CONFIG`: validate a configuration, and say what it will do."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.cli.text import plain
from monitor.stream.durations import DAY, SECOND, parse_duration
from monitor.stream.settings import BUDGET_TIME

if TYPE_CHECKING:
    from monitor.service.config import Block
    from monitor.service.references import References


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
    total, unknown = 0.0, []
    for name, block in config.streams.items():
        weekly = _weekly(block, references[name])
        notes = [*references[name].summary, f"False alerts: {_budget(block, weekly)}."]
        _say([_describe(block), *(f"  {line}" for line in notes)])
        total += (weekly or 0) * _stream_count(block)
        unknown += [name] * (weekly is None)
    if len(config.streams) > 1 and total:
        besides = f", besides those of {', '.join(unknown)}" if unknown else ""
        _say([f"False alerts in all: up to {_rounded(total)} a week{besides}."])
    _say([f"Alerts go to {', '.join(['the log', *config.destinations])}."])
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
    normal = reference.path or f"{'' if reference.ranges else 'the first '}{reference.extent}"
    return f"{block.name}: {streams} from {source}; normal is {normal}"


def _weekly(block: Block, references: References) -> float | None:
    """Return the false alerts that one stream may raise in a week, if that can be told."""
    settings, budget = block.settings, block.settings.false_alarm_every
    if budget is None and settings.reference.model and settings.budget_shared_by == 1:
        return None
    if isinstance(budget, str):
        return 7 * DAY / parse_duration(budget) / settings.budget_shared_by
    interval = parse_duration(settings.interval) if settings.interval else _pace(references)
    if interval:
        return 7 * DAY / interval / settings.for_engine(interval).false_alarm_every
    return None if budget else 7 * DAY / BUDGET_TIME / settings.budget_shared_by


def _pace(references: References) -> int | None:
    """Return the shortest interval between rows among a file's references."""
    if not references.by_key:
        return None
    from monitor.engine.archive import Saved
    from monitor.stream.reference import align
    from monitor.stream.timing import pace_of_rows

    found = references.by_key.values()
    times = ((data.normal if isinstance(data, Saved) else align([data])).times for data in found)
    paces = (pace_of_rows(each) for each in times if each is not None)
    return min((pace[0] for pace in paces if pace), default=None)


def _stream_count(block: Block) -> int:
    shares = block.settings.budget_shared_by
    return 1 if not block.split else shares if shares > 1 else block.splitting.max_streams


def _budget(block: Block, weekly: float | None) -> str:
    if weekly is None and block.settings.false_alarm_every is None:
        return "as the model was fitted for"
    if weekly is None:
        rows = block.settings.for_engine(None).false_alarm_every
        return f"one in {rows:,.0f} rows of a stream; a week's depend on how fast they come"
    if not block.split:
        return f"up to {_rounded(weekly)} a week"
    count = _stream_count(block)
    return (
        f"up to {_rounded(weekly)} a week for each {block.split}, "
        f"and {_rounded(weekly * count)} if there are {count:,}"
    )


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10f}".rstrip("0").rstrip(".")


def _say(lines: list[str]) -> None:
    print(plain("\n".join(lines)), flush=True)
