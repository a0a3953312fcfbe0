"""The text of `pause_when`, parsed. Light to import."""

import re
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from monitor.errors import InputError
from monitor.stream.blank import BLANK

STATES = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
# Ends the name of a column that travels with the channels, but is not watched.
SIGNAL = " (for pause_when)"
LONGEST = 1000
_QUOTED = r"""\"[^"]+"|'[^']+'|`[^`]+`"""
_TEST = re.compile(
    rf"""\s*(?P<name>{_QUOTED}|[^<>=!"'`\s][^<>=!"'`]*?)\s*(?P<sign>[<>=!]=|[<>=])\s*"""
    rf"(?:(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)|(?P<word>{_QUOTED}|[^\W\d][\w-]*))"
    r"(?:\s+(?P<joint>and|or)\s|\s*$)",
    re.IGNORECASE,
)


class Test(NamedTuple):
    """One comparison. The name is in lower case, and a `worded` value is the code of a word."""

    name: str
    sign: str
    value: float
    worded: bool


@lru_cache(maxsize=256)
def parse_condition(text: str) -> tuple[tuple[Test, ...], ...]:
    """Return the alternatives, each of which holds if all its tests do."""
    if len(text) > LONGEST:
        raise InputError(f"pause_when is longer than {LONGEST:,} characters")
    groups: list[list[Test]] = [[]]
    at = 0
    while (match := _TEST.match(text, at)) and not (match["word"] and match["sign"][0] in "<>"):
        name, word = (match[part] and match[part].strip("\"'`") for part in ("name", "word"))
        sign = "==" if match["sign"] == "=" else match["sign"]
        groups[-1].append(Test(name.casefold(), sign, code(word or match["number"]), bool(word)))
        if not match["joint"]:
            return tuple(map(tuple, groups))
        if match["joint"].lower() == "or":
            groups.append([])
        at = match.end()
    raise InputError(
        f"pause_when: cannot read {text[at:][:60]!r}; write comparisons such as `speed < 10` or "
        '`state == "STOPPED"`, joined by `and` or `or`'
    )


def names_read(text: str | None) -> dict[str, bool]:
    """Give each name that a condition reads, and whether it is compared with a word."""
    tests = [test for group in parse_condition(text) for test in group] if text else []
    return {test.name: test.worded for test in sorted(tests, key=lambda test: test.worded)}


def code(cell: object) -> float:
    """Return a number for a state, so that text can travel as a channel does."""
    if cell is None or not (word := str(cell).strip().casefold()):
        return BLANK
    with suppress(ValueError):
        return float(word)
    return STATES.get(word, float(zlib.crc32(word.encode(errors="replace"))))
