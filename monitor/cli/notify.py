"""`omega-monitor notify --test CONFIG`: try each destination, without touching the daemon."""

import argparse
import time
from pathlib import Path

from monitor.cli.text import plain
from monitor.errors import InputError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
    parser.add_argument("--test", action="store_true", required=True, help="send a test alert")
    parser.add_argument("--stream", help="give it this stream's labels (default: the first's)")


def run(args: argparse.Namespace) -> int:
    import asyncio

    from monitor.service.config import load
    from monitor.sinks.sink import all_peers, attempt
    from monitor.stream.outputs import Alert, Notice

    config, now = load(args.config), time.time_ns()
    if not (peers := all_peers(config.destinations)):
        raise InputError(f"{args.config}: there is nothing under `destinations:` to try")
    if (name := args.stream or next(iter(config.streams))) not in config.streams:
        raise InputError(f"there is no stream {name!r}; {suggest(name, config.streams)}")
    summary = "This is a test from omega-monitor. Nothing is wrong."
    alert = Alert(f"test-{now}", name, "test", "firing", summary, 0, now, 0, now)
    labels = config.streams[name].labels | {"stream": name}
    news = [Notice(alert=alert, labels=labels, at=now, fired_at=now)]

    async def try_all() -> list[str | None]:
        sends = (
            attempt(s, s.compose(news, [], {}, config.access.external_url)) for s in peers.values()
        )
        return await asyncio.gather(*sends)

    problems = asyncio.run(try_all())
    for peer, problem in zip(peers, problems, strict=True):
        print(plain(f"{peer}: {f'FAILED, {problem}' if problem else 'delivered'}"))
    return int(any(problems))
