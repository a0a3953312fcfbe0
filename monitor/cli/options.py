"""Flags that stand for settings. A flag's `dest` is the setting's name."""

import argparse
from typing import Any, TypeVar

import msgspec

S = TypeVar("S", bound=msgspec.Struct)


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say how to read a file, and how to put readings on a grid."""
    group = parser.add_argument_group("reading the file (rarely needed)")
    flag = group.add_argument
    flag("--ignore", action="append", metavar="COLUMN", help="leave this out; * is a wildcard")
    flag("--channel", action="append", dest="channels", metavar="COLUMN", help="use only these")
    flag("--rename", action=Assignments, metavar="OLD=NEW", help="give a channel another name")
    flag("--pattern", help="split names into machines, as in '{stream}_{channel}.PV'")
    flag("--time-column", metavar="COLUMN", help="the column that holds the time")
    flag("--timezone", metavar="ZONE", help="of local times, as in Europe/Berlin (default: UTC)")
    flag("--day-first", action="store_const", const=True, help="01/02 is 1 February")
    flag("--month-first", action="store_const", const=False, dest="day_first", help="or 2 January")
    flag("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    flag("--missing", action="append", type=number_or_text, metavar="VALUE", help="as in -9999")
    flag("--good", action="append", type=count_or_text, metavar="CODE", help="a good quality flag")
    flag("--sheet", metavar="NAME", help="the sheet of a workbook")
    flag("--interval", metavar="DURATION", help="put the readings on a grid, as in 10s")
    flag("--aggregate", choices=["last", "mean"], help="of the readings within one interval")


def given(args: argparse.Namespace, kind: type[msgspec.Struct]) -> dict[str, Any]:
    """Return the settings of this kind for which the user gave a flag."""
    values = {name: getattr(args, name, None) for name in kind.__struct_fields__}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }


def overridden(settings: S, args: argparse.Namespace) -> S:
    """Return the settings with the user's flags applied, checked anew."""
    return type(settings)(**msgspec.structs.asdict(settings) | given(args, type(settings)))


def count_or_text(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text


def number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class Assignments(argparse.Action):
    """Collects NAME=VALUE flags into a dict. `const` converts the values."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        name, _, value = values.rpartition("=")
        try:
            if not (name and value):
                raise ValueError
            assignment = {name: (self.const or str)(value)}
        except ValueError:
            raise argparse.ArgumentError(self, f"expected {self.metavar}, not {values!r}") from None
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | assignment)
