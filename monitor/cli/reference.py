"""`reference`: see and change what a running daemon takes for normal."""

import argparse

from monitor.cli.options import count_or_text
from monitor.cli.text import plain
from monitor.cli.upkeep import add_daemon_arguments, ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_daemon_arguments(parser)
    action = parser.add_subparsers(dest="action", metavar="ACTION").add_parser
    action("versions", help="list the versions, with when and why (the default)")
    flag = action("accept", help="add an incident, or a range of time, to it").add_argument
    flag("incident", nargs="?", metavar="INCIDENT", help="an alert's id")
    flag("--from", metavar="T", help="as in '2027-01-05 08:00'")
    flag("--to", metavar="T")
    flag = action("relearn", help="replace it by the rows from now on").add_argument
    flag("--length", type=count_or_text, metavar="N|D", help="rows, or a duration such as 7d")
    flag = action("rollback", help="go back to an earlier version").add_argument
    flag("number", nargs="?", type=int, metavar="VERSION", help="default: the one before")


def run(args: argparse.Namespace) -> None:
    if args.action in (None, "versions"):
        from monitor.cli.display import show_table

        rows = (
            [
                f"{'in force: ' * v['current']}{v['version']}",
                f"{v['rows']:,}",
                v["at"][:19],
                v["why"],
            ]
            for v in ask(args, "versions")
        )
        return show_table(["version", "rows", "made (UTC)", "why"], rows, numbers=range(2))
    given = vars(args) | {"version": getattr(args, "number", None)}
    body = {key: given.get(key) for key in ("incident", "from", "to", "length", "version")}
    print(
        plain(ask(args, args.action, {k: v for k, v in body.items() if v is not None})["message"])
    )
