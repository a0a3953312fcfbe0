"""JSON of any common shape, as points. The rules go by structure and never by vendor."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from monitor.errors import InputError
from monitor.feeds.payloads.point import UNNAMED, Flag, Point
from monitor.feeds.payloads.series import tagged
from monitor.feeds.times import is_stamp

MAX_DEPTH = 16
MAX_FIELDS = 10_000
TOO_WIDE = f"a row has at most {MAX_FIELDS:,} fields"
_TOO_DEEP = f"JSON may be nested at most {MAX_DEPTH} deep"
_ROLES = re.compile(
    r"(?P<time>[@_]?((source|event|device)_?)?((time|t)_?stamp|date_?time|time)(_?(utc|[mun]?s))?"
    r"|last_(changed|updated))|(?P<date>date)|(?P<maybe_time>ts?)"
    r"|(?P<name>_?(name|id|key|(tag|entity|metric|sensor|channel|variable|point|node)_?(name|id)?))"
    r"|(?P<value>_?value|val|(?-i:v))|(?P<maybe_value>state|reading)"
    r"|(?P<flag>q|qc|qual|quality|status_?code)",
    re.IGNORECASE,
)


def parse_json(body: bytes) -> Any:
    try:
        try:
            return msgspec.json.decode(body)
        except ValueError:
            # Slower, but it takes the bare NaN that many senders write.
            return json.loads(body)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


@lru_cache(maxsize=1024)
def _roles(keys: tuple[str, ...]) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {}
    for key in keys:
        if match := _ROLES.fullmatch(key):
            found.setdefault(match.lastgroup, []).append(key)
    return found


def _is_date(cell: Any) -> bool:
    return is_stamp(cell) if isinstance(cell, str) else isinstance(cell, int | float) and cell > 1e9


class Shapes:
    """Takes records apart. A time or a `split` key also holds for whatever is nested beside it."""

    def __init__(self, time_key: str | None, split: str | None) -> None:
        self._time_key, self._split = time_key, split

    def points(self, record: Any) -> list[Point]:
        if not isinstance(record, dict):
            raise InputError('a row is an object such as {"flow": 3.2}')
        return list(self._object(record, UNNAMED, Point({}), 1))

    def time_keys(self, record: dict[str, Any]) -> list[str]:
        """Return the keys that hold times, the record's own first."""
        roles = _roles(tuple(record))
        # A lone T is as often a temperature.
        likely = [key for key in roles.get("maybe_time", ()) if _is_date(record[key])]
        stated = [self._time_key] if self._time_key and self._time_key in record else []
        keys = dict.fromkeys(stated + roles.get("time", []) + likely + roles.get("date", []))
        return [key for key in keys if not isinstance(record[key], dict | list)]

    def is_reading(self, record: dict[str, Any]) -> bool:
        return self._value_key(record) is not None

    def _value_key(self, record: dict[str, Any]) -> str | None:
        """Find the value of an object that is one reading: it has no other measurement."""
        roles = _roles(tuple(record))
        values = roles.get("value") or ("name" in roles and roles.get("maybe_value"))
        if not values or isinstance(record[values[0]], dict | list):
            return None
        if "name" in roles and values[0].lower().endswith("value"):
            return values[0]
        return None if self._other_numbers(record, values[0]) else values[0]

    def _other_numbers(self, record: dict[str, Any], value: str) -> list[str]:
        roles = _roles(tuple(record))
        known = {value, self._split, *self.time_keys(record)}
        known.update(key for key in roles.get("flag", ()) if type(record[key]) is int)
        if "name" in roles:
            known.update(roles["name"], roles.get("maybe_time", ()))
        return [key for key in record if type(record[key]) in (int, float) and key not in known]

    def _object(
        self, record: dict[str, Any], path: str, outer: Point, depth: int
    ) -> Iterator[Point]:
        rest, point = dict(record), Point({}, outer.time, outer.key)
        self._take_context(rest, point)
        if isinstance(rest.get("fields"), dict) and {"name", "measurement", "tags"} & rest.keys():
            name, tags = rest.get("name") or rest.get("measurement") or "", rest.get("tags")
            tags = tags if isinstance(tags, dict) else {}
            yield tagged(str(name), tags, rest["fields"], point, self._split)
        elif value := self._value_key(rest):
            yield self._reading(rest, value, path, point)
        else:
            nested: list[tuple[str, dict[str, Any], int]] = []
            self._flatten(rest, path, point, nested, depth)
            yield point
            for inner_path, inner, inner_depth in nested:
                yield from self._object(inner, inner_path, point, inner_depth)

    def _take_context(self, record: dict[str, Any], point: Point) -> None:
        if self._split in record and (key := record.pop(str(self._split))) is not None:
            point.key = str(key)
        times = [cell for key in self.time_keys(record) if (cell := record.pop(key)) is not None]
        if times:
            apart = len(times) == 2 and re.match(r"\d\d?:\d\d", str(times[0]))
            point.time = f"{times[1]} {times[0]}" if apart else times[0]

    def _reading(self, record: dict[str, Any], value: str, path: str, point: Point) -> Point:
        roles = _roles(tuple(record))
        if names := roles.get("name"):
            # An id beside a name is the same thing twice, and the name reads better.
            path = str(record[max(names, key=lambda key: "name" in key.lower())])
            if point.time is None and "maybe_time" in roles:
                point.time = record[roles["maybe_time"][0]]
        point.cells, point.loose = {path: record[value]}, True
        point.unused = self._other_numbers(record, value)
        for key in roles.get("flag", ())[:1]:
            # OPC UA's status code 0 is good, where a quality of 0 is bad.
            if not (key.lower().startswith("status") and record[key] == 0):
                point.cells["quality"] = Flag(record[key])
        return point

    def _flatten(
        self,
        record: dict[str, Any],
        path: str,
        point: Point,
        nested: list[tuple[str, dict[str, Any], int]],
        depth: int,
    ) -> None:
        """Put the cells in the point, and set aside the objects that are points of their own."""
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        for key, cell in record.items():
            name = f"{path}.{key}" if path else key
            if isinstance(cell, list):
                if cell and all(isinstance(item, dict) for item in cell):
                    for index, item in enumerate(cell):
                        own = self._item_name(item, index, timed=point.time is not None)
                        nested.append((f"{name}.{own}" if own else path, item, depth + 1))
                    continue
                cell = {str(index): item for index, item in enumerate(cell[: MAX_FIELDS + 1])}
            if not isinstance(cell, dict):
                point.cells[name] = cell
                if len(point.cells) > MAX_FIELDS:
                    raise InputError(TOO_WIDE)
            elif self.is_reading(cell):
                nested.append((name, cell, depth + 1))
            else:
                context = Point({})
                self._take_context(cell, context)
                point.key = point.key or context.key
                point.time = context.time if point.time is None else point.time
                self._flatten(cell, name, point, nested, depth + 1)

    def _item_name(self, item: dict[str, Any], index: int, timed: bool) -> str | None:
        """Items of a list are different things if they are named or share a time, else rows."""
        if self._split in item:
            return None
        for key in _roles(tuple(item)).get("name", ()):
            if isinstance(item[key], str):
                return item[key]
        return str(index) if timed and not self.time_keys(item) else None
