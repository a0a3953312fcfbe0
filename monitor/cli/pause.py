"""`pause`: expect nothing of a machine while it is under maintenance."""

import argparse

from monitor.cli.text import plain
from monitor.cli.upkeep import add_daemon_arguments, ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_daemon_arguments(parser)
    flag = parser.add_mutually_exclusive_group(required=True).add_argument
    flag("--for", dest="duration", metavar="D", help="how long, as in 2h")
    flag("--end", action="store_true", help="end the pause now")


def run(args: argparse.Namespace) -> None:
    request = ("resume", {}) if args.end else ("pause", {"duration": args.duration})
    print(plain(ask(args, *request)["message"]))
