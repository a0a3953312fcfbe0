"""Finds the key that tells machines apart in JSON that is not split, as a table's column would."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.feeds.names import MAX_NAME, matches
from monitor.feeds.payloads.shapes import Shapes
from monitor.feeds.reading import ReadSettings
from monitor.feeds.values import FLAG_NAME, parse_value
from monitor.stream.condition import names_read

_NAMED = re.compile(
    r"(machine|device|asset|equipment|pump|motor|fan|compressor|turbine|engine|meter|sensor|node"
    r"|host|station)[ _]?(name|id|no)?|_?(name|id)",
    re.IGNORECASE,
)
_MOST_KEYS, _MOST_VALUES = 100, 1000


@dataclass(slots=True)
class _Key:
    """How one key's value has changed from record to record."""

    value: Any
    time: Any = None
    seen: set[Any] = field(default_factory=set)
    records: int = 0
    # How often it changed while the time did not, and whether an earlier value has come back.
    together: int = 0
    returned: bool = False


def _may_name(key: str, cell: Any, settings: ReadSettings) -> bool:
    if type(cell) is str and parse_value(cell, settings) is None:
        return not FLAG_NAME.fullmatch(key[-MAX_NAME:])
    return type(cell) in (str, int) and bool(_NAMED.fullmatch(key))


class Machines:
    """A value that merely changes, such as a state or a host's name, separates nothing."""

    def __init__(self, settings: ReadSettings, shapes: Shapes) -> None:
        self.key = settings.machine_key
        self._not = (*settings.ignore, *names_read(settings.pause_when))
        self._settings, self._shapes = settings, shapes
        self._keys: dict[str, _Key] = {}

    def note(self, records: Sequence[Any]) -> None:
        first = records[0] if records else None
        if self.key or not isinstance(first, dict) or self._shapes.is_reading(first):
            return
        stamps = self._shapes.time_keys(first)
        for name, cell in first.items():
            if type(cell) is float or name in stamps:
                continue
            room = len(self._keys) < _MOST_KEYS
            known = name in self._keys or (room and _may_name(name, cell, self._settings))
            if known and self._separates(name, stamps, records):
                self.key = name
                return

    def _separates(self, name: str, stamps: list[str], records: Sequence[Any]) -> bool:
        key = self._keys.setdefault(name, _Key(records[0][name]))
        if len(key.seen) > _MOST_VALUES or matches(name, self._not):
            return False
        for record in records:
            value = record.get(name) if isinstance(record, dict) else None
            if type(value) not in (str, int):
                continue
            time = record.get(stamps[0]) if stamps else None
            if value != key.value:
                comparable = type(time) is type(key.time) and isinstance(time, str | int | float)
                key.together += comparable and time <= key.time
                key.returned |= value in key.seen
            key.value, key.time, key.records = value, time, key.records + 1
            key.seen.add(value)
        if _NAMED.fullmatch(name) and parse_value(key.value, self._settings) is None:
            return key.returned or (key.together > 0 and name.lower() not in ("id", "_id"))
        return key.returned and key.together >= max(3, key.records / 3)
