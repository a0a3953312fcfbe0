"""`fit`: learn a model from a file of normal data, and save it."""

import argparse
from pathlib import Path

from monitor.cli.options import add_reading_flags
from monitor.cli.scan import add_tuning_flags
from monitor.cli.text import plain
from monitor.errors import InputError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("reference_file", metavar="FILE", help="data from a time when all was well")
    flag("-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write")
    flag("--split", metavar="COLUMN", help="the column that names the machine")
    flag("--machine", metavar="NAME", help="which machine, if FILE holds several")
    flag("--config", type=Path, help="take the settings from this file; flags override them")
    flag("--stream", metavar="NAME", help="which of its streams, if there are several")
    add_tuning_flags(parser)
    add_reading_flags(parser)
    unused = ["model", "reference_rows", "reference_duration", "start", "end"]
    parser.set_defaults(file=str(Path()), **dict.fromkeys(unused))


def run(args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from msgspec.structs import replace

    from monitor.cli.compiling import announce
    from monitor.cli.machines import load_references
    from monitor.cli.plan import make_plan
    from monitor.engine import archive
    from monitor.stream.runner import Runner

    announce()
    plan, path = make_plan(args), args.reference_file
    if args.output.resolve() in [Path(given).resolve() for given in (path, args.config) if given]:
        raise InputError(f"{args.output} is an input, and would be overwritten")
    references, summary = load_references(plan, path)
    machines = references.by_key
    if not machines:
        raise InputError(f"{path} holds no rows")
    key = args.machine or (next(iter(machines)) if len(machines) == 1 else plan.name)
    if (entry := references.entry(key)) is None:
        raise InputError(f"{path}: name one machine with --machine; {suggest(key, machines)}")
    runner = Runner(plan.name, plan.settings)
    out = runner.step([entry])
    if out.fit:
        runner.step([out.fit.run()])
    if not (out.fit and out.reference and runner.model):
        untimed = "it has no times: set --interval, or give --false-alarm-every and --for in rows"
        raise InputError(f"{path}: cannot learn from it: {runner.failure or untimed}")
    fit = out.fit
    normal = replace(
        out.reference,
        channels=fit.channels,
        values=fit.values,
        held=fit.held,
        breaks=fit.breaks,
        settings=asdict(fit.settings),
        units=plan.read_reference.units or {},
    )
    archive.write(archive.Saved(normal, runner.model.state()), args.output)
    saved = f"Saved {args.output}: {len(fit.channels)} channels, {len(fit.values):,} rows."
    for line in (*summary.lines(), *runner.model.report.notes, saved):
        print(plain(line))
