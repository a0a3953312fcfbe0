"""The `omega-monitor` command.

Each command is a module here with `add_arguments(parser)` and `run(args)`. Only the chosen one
is imported, and it imports what is heavy inside `run`, so that help appears at once.
"""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from monitor.cli.text import plain
from monitor.errors import InputError

COMMANDS = {
    "demo": "watch the daemon catch a fault in a simulated plant",
    "scan": "backtest a file: list the incidents that would have raised an alert",
    "fit": "learn a model from a file of normal data, and save it",
    "pairs": "show which channels of a file depend on which",
    "check": "validate a configuration",
    "run": "start the daemon",
    "reference": "accept rows as normal, relearn or roll back, in a running daemon",
    "pause": "pause a stream of a running daemon, for maintenance",
    "notify": "send a test alert to each destination",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for bad input or configuration, 1 for other failures."""
    # The matrices are small: more BLAS threads only fight over the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Polars would read further ahead in a Parquet file the more cores there are.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "2")
    # Imports and fleets make many objects and little garbage. Searching them, as they come and
    # again on the way out, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    args = _parse(sys.argv[1:] if argv is None else argv)
    try:
        return args.run(args) or 0
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        print(f"omega-monitor: {plain(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 1


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="omega-monitor", description="A streaming anomaly monitor for sensor feeds."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = import_module(f"monitor.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if args.version:
        print("omega-monitor", import_module("importlib.metadata").version("omega-monitor"))
        parser.exit()
    if "run" not in args:
        parser.error(f"choose a command: {', '.join(COMMANDS)}")
    return args
