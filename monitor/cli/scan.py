"""`scan`: backtest a file through the same stream runner that the daemon uses."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.cli.options import Assignments, add_reading_flags, count_or_text
from monitor.engine.settings import DETECTORS

if TYPE_CHECKING:
    from monitor.cli.plan import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s FILE... (--reference FILE | --reference-rows N | --reference-duration D)"
        " [options]\n"
        "       %(prog)s FILE... --model MODEL [options]\n"
        "       %(prog)s [FILE | --from T [--to T]] --config CONFIG [--stream NAME] [options]"
    )
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="text, JSON Lines, Parquet or xlsx; - is stdin"
    )
    parser.add_argument("--split", metavar="COLUMN", help="the column that names the machine")
    parser.add_argument("--ray", metavar="HOST:PORT", help="scan the files on this Ray cluster")
    flag = parser.add_argument_group("what was normal").add_mutually_exclusive_group().add_argument
    flag("--reference", dest="reference_file", metavar="FILE", help="another file")
    flag("--reference-rows", type=int, metavar="N", help="the first N rows")
    flag("--reference-duration", metavar="D", help="the first stretch of time, as in 7d")
    flag("--model", metavar="MODEL", help="a model saved by `fit`")

    flag = parser.add_argument_group("a configured stream").add_argument
    flag("--config", type=Path, help="take the settings from this file; flags override them")
    flag("--stream", metavar="NAME", help="which of its streams, if there are several")
    flag("--from", dest="start", metavar="T", help="scan Prometheus from this time, or 7d ago")
    flag("--to", dest="end", metavar="T", help="and up to this time (default: now)")

    flag = parser.add_argument_group("results").add_argument
    flag("--scores", type=Path, metavar="OUT.csv", help="write each row's verdict")
    flag("--alerts", type=Path, metavar="OUT.jsonl", help="write each alert, firing and resolved")
    flag("--report", type=Path, metavar="OUT.html", help="write a page with plots, in one file")
    flag("--labels", metavar="COLUMN", help="count the incidents that this column marks")

    flag = parser.add_argument_group("a system that drifts").add_argument
    flag(
        "--relearn-every", type=count_or_text, metavar="N|D", help="replace the reference so often"
    )

    add_tuning_flags(parser)
    add_reading_flags(parser)


def add_tuning_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("which rows count").add_argument
    times: dict[str, Any] = {"nargs": 2, "action": "append", "metavar": ("FROM", "TO")}
    flag("--reference-range", **times, help="learn from just these times; may be repeated")
    flag("--exclude", **times, help="do not learn from these times; may be repeated")
    flag("--pause-when", metavar="CONDITION", help="the machine is stopped, as in 'speed < 10'")
    flag("--settle", type=count_or_text, metavar="N|D", help="and for this long after each start")

    flag = parser.add_argument_group("tuning (learned unless given)").add_argument
    flag(
        "--false-alarm-every",
        type=count_or_text,
        metavar="N|D",
        help="tolerate one false alert in so many rows, or in a duration such as 30d",
    )
    flag("--for", dest="for_", type=count_or_text, metavar="N|D", help="how long before firing")
    flag(
        "--min-change",
        action=Assignments,
        const=float,
        metavar="CHANNEL=AMOUNT",
        help="ignore smaller changes of this channel",
    )
    flag("--detector", action="append", dest="detectors", metavar="NAME", help=", ".join(DETECTORS))
    flag("--window", type=int, metavar="ROWS", help="the length of the sliding window")
    flag("--stride", type=int, metavar="ROWS", help="the rows between two windows")
    flag("--n-components", type=int, metavar="N", help="of the kernel subspace")
    flag("--gamma", type=float, help="the kernel's inverse squared bandwidth")
    flag("--subspace-limit", type=float, metavar="A", help="a fixed limit on the subspace score")
    flag("--lateness", metavar="D", help="how far out of order readings may be")


def run(args: argparse.Namespace) -> int:
    from monitor.cli.compiling import announce
    from monitor.cli.plan import make_plan

    announce()
    if args.ray is not None or len(args.files) > 1:
        from monitor.cli.scans import scan_all

        return scan_all(args)
    args.file = args.files[0] if args.files else None
    scan(make_plan(args), args)
    return 0


def scan(plan: "Plan", args: argparse.Namespace) -> None:
    from monitor.cli.backtest import Backtest
    from monitor.cli.display import progress
    from monitor.cli.findings import show_findings
    from monitor.cli.machines import by_machine, load_references, open_data, split_column
    from monitor.cli.report import as_html
    from monitor.cli.results import Results
    from monitor.service.references import read_model

    plan = plan.labelled_by(args.labels) if args.labels else plan
    understood, references = {}, None
    if path := plan.settings.reference.file:
        references, summary = load_references(plan, path)
        understood["Reference"] = summary.lines()
    elif path := plan.settings.reference.model:
        references = read_model(path, plan.settings)
        understood["Reference"] = references.summary
        plan = replace(plan, read=plan.read.sharing(references.units))
    column = split_column(plan)
    with (
        Results(args.scores, args.alerts, args.report, [plan.file, path, args.config]) as results,
        plan.past or open_data(plan, column) as table,
    ):
        backtest = Backtest(plan, references, results)
        for batch in progress(table, "Scanning"):
            for key, data, labels in by_machine(batch, column, plan.labels):
                backtest.feed(key, data, labels)
        backtest.finish()
        understood["Data"] = table.summary.lines()
        if args.report:
            results.write_report(as_html(understood, backtest.trials.values(), plan.read.timezone))
    show_findings(understood, backtest.trials.values(), plan.read.timezone)
