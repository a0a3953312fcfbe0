"""InfluxDB's line protocol: `measurement,tag=a field=1.5,count=3i 1799136000`."""

import re
from typing import Any

from monitor.errors import InputError
from monitor.feeds.payloads.point import Point
from monitor.feeds.payloads.series import tagged

UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}

_NAME = r"(?:[^\\ ,=]++|\\.)++"
_TAG = rf",({_NAME})=((?:[^\\ ,]++|\\.)++)"
_FIELD = rf'({_NAME})=("(?:[^"\\]++|\\.)*+"|[^ ,"]++)'
_LINE = re.compile(
    rf"(?P<measurement>(?:[^\\ ,]++|\\.)++)(?P<tags>(?:{_TAG})*) ++"
    rf"(?P<fields>{_FIELD}(?:,{_FIELD})*)(?: ++(?P<time>-?[0-9]{{1,19}}))?"
)
_TAGS, _FIELDS, _ESCAPE = re.compile(_TAG), re.compile(_FIELD), re.compile(r'\\([ ,="\\])')
_TRUTH = {"t": True, "true": True, "f": False, "false": False}


def is_line(text: str) -> bool:
    """Say whether text is meant as line protocol, though it may be cut short."""
    return bool(re.match(rf"(?:[^\\ ]++|\\.)++ ++{_NAME}=", text))


def parse_line(text: str, split: str | None, precision: str | None) -> Point:
    if not (match := _LINE.fullmatch(text)):
        raise InputError(f"{text[:60]!r} is not line protocol, such as `motor amps=12.5`")
    tags = {_plain(name): _plain(tag) for name, tag in _TAGS.findall(match["tags"])}
    fields = {_plain(name): _value(cell) for name, cell in _FIELDS.findall(match["fields"])}
    point = Point({}, match["time"] and int(match["time"]), unit=UNITS.get(precision or ""))
    return tagged(_plain(match["measurement"]), tags, fields, point, split)


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(text: str) -> Any:
    if text[0] == '"':
        return _plain(text[1:-1])
    try:
        return int(text[:-1]) if text[-1] in "iu" else float(text)
    except ValueError:
        if text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        raise InputError(f"{text[:40]!r} is not a number, and text needs quotes") from None
