"""`pairs`: rank a file's channel pairs by how much they depend on each other."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from monitor.cli.options import add_reading_flags, overridden
from monitor.errors import InputError
from monitor.feeds.reading import ReadSettings

if TYPE_CHECKING:
    from monitor.stats.pairs import Pair
    from monitor.stream.rows import Rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options]"
    flag = parser.add_argument
    flag("file", metavar="FILE", help="text, JSON Lines, Parquet or xlsx; - is stdin")
    flag("--top", type=int, default=20, metavar="N", help="how many to list (default 20; 0 is all)")
    add_reading_flags(parser)


def run(args: argparse.Namespace) -> None:
    from monitor.cli.display import show_section
    from monitor.feeds.table import load
    from monitor.stats.pairs import pairs
    from monitor.stream.reference import align

    if args.top < 0:
        raise InputError("--top must be 0 or more")
    streams, summary = load(args.file, overridden(ReadSettings(), args))
    show_section("Data", summary.lines())
    failures = []
    for name, data in streams.items():
        rows = align([data], args.interval, args.aggregate or "last")
        try:
            _show(name, rows, pairs(rows.values, rows.channels), args.top)
        except InputError as error:
            failures.append(f"{name}: {error}" if name else str(error))
    if failures and len(failures) == len(streams):
        raise InputError(f"{args.file}: {failures[0]}")
    if failures:
        show_section("Not ranked", failures)


def _show(stream: str, rows: Rows, ranked: list[Pair], top: int) -> None:
    from monitor.cli.display import count, show_section, show_table

    notes = [
        "HSIC runs from 0 (independent) to 1, and sees any kind of dependence.",
        "The p-values allow for autocorrelation and for the number of pairs.",
    ]
    used = {name for pair in ranked for name in pair.channels}
    if unused := [name for name in rows.channels if name not in used]:
        notes.append(f"Constant or nearly empty, so left out: {', '.join(unused)}.")
    if 0 < top < len(ranked):
        notes.append(f"These are the first {top:,}; --top 0 lists them all.")
    coupled = sum(pair.coupled for pair in ranked)
    title = f"{coupled:,} of {count(len(ranked), 'pair')} coupled, in {count(len(rows), 'row')}"
    show_section(f"{stream}: {title}" if stream else title, notes)
    show_table(
        ["channel", "channel", "HSIC", "correlation", "p-value", "coupled"],
        map(_cells, ranked[: top or None]),
        numbers=range(2, 5),
    )


def _cells(pair: Pair) -> list[str]:
    verdict = "yes, nonlinear" if pair.nonlinear else "yes" if pair.coupled else "not shown"
    pvalue = "<1e-12" if pair.pvalue < 1e-12 else f"{pair.pvalue:.2g}"
    return [*pair.channels, f"{pair.hsic:.3f}", f"{pair.correlation:+.2f}", pvalue, verdict]
