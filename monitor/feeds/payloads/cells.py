"""From a point's cells to numbers: which are channels, which are flags, and which are text."""

import math
import re
from dataclasses import dataclass
from typing import Any

from monitor.errors import InputError
from monitor.feeds.names import MAX_NAME, Names, tidy
from monitor.feeds.payloads.point import UNNAMED, Flag, Origin
from monitor.feeds.payloads.series import MOST_REMEMBERED
from monitor.feeds.reading import ReadSettings
from monitor.feeds.values import (
    FLAG_NAME,
    is_flag_word,
    is_good,
    parse_value,
    quantity,
    settle_unit,
    word,
)
from monitor.stream.condition import STATES, code

# What a channel has held so far.
UNKNOWN, TEXT, STATE, NUMBER, FLAG = range(5)


@dataclass(slots=True)
class Field:
    """One name of a feed. `place` is its stream and channel, unless it is left out."""

    name: str
    place: tuple[str, str] | None
    why_not: str | None
    # If it is named like a quality flag, the match.
    flag: re.Match[str] | None
    machine: str | None
    kind: int = UNKNOWN
    unit: str = ""
    # Whether `pause_when` compares it with a word.
    worded: bool = False


class Cells:
    """Remembers what each name has held, to tell a text field from a number gone wrong."""

    def __init__(self, settings: ReadSettings) -> None:
        self._settings, self._names = settings, Names(settings)
        self._fields: dict[tuple[Origin, str], Field] = {}
        self._units = {} if settings.units is None else settings.units

    def field(self, key: str, origin: Origin) -> Field:
        if (found := self._fields.get((origin, key))) is None:
            if len(self._fields) >= MOST_REMEMBERED:
                self._fields.clear()
            name = origin.name if key == UNNAMED else origin.prefix + key
            place, why_not = self._names.place(name), self._names.why_not(name)
            flag, (stream, channel) = FLAG_NAME.fullmatch(key[-MAX_NAME:]), place or ("", "")
            found = Field(tidy(name), place, why_not, flag, origin.key or stream)
            found.unit = self._units.get(channel, "")
            if self._names.is_worded(name):
                found.worded, found.flag = True, None
            self._fields[origin, key] = found
        return found

    def numbers(
        self, cells: dict[str, Any], origin: Origin, left_out: dict[str, str]
    ) -> dict[tuple[str, str], float]:
        """Return the value at each place. Raise InputError if a number has turned to junk."""
        fields = {key: self.field(key, origin) for key in cells}
        found, bad = {}, []
        for key, field in fields.items():
            cell = cells[key]
            if field.flag and field.why_not != "ignored" and self._is_flag(field, cell, cells):
                flag = cell.code if isinstance(cell, Flag) else cell
                left_out[field.name] = "quality flag"
                if not is_good(flag, self._settings):
                    left_out[field.name] += f"; {word(flag)[:40]!r} is bad unless listed in good"
                    bad.append(field.flag["base"])
            elif (value := self.value(field, cell, left_out)) is not None:
                found[key] = value
        for base in bad:
            covered = (key for key in found if not base or f"{key}.".startswith(f"{base}."))
            found |= dict.fromkeys(covered, math.nan)
        return {place: value for key, value in found.items() if (place := fields[key].place)}

    def _is_flag(self, field: Field, cell: Any, cells: dict[str, Any]) -> bool:
        """Q may be a flow, and quality that of the air: what a flag holds must show it, too."""
        if not field.flag:
            return False
        sure = isinstance(cell, Flag) or (isinstance(cell, str) and is_flag_word(cell))
        if field.flag["sure"] and not (sure or field.kind == NUMBER or isinstance(cell, float)):
            # Beside its channel it is a flag from the start, even if its first code is a bad one.
            sure = field.flag["base"] in cells and isinstance(cell, int)
            sure |= bool(self._settings.good) or word(cell) in ("true", "false", "ok", "192")
        if sure:
            field.kind = FLAG
        return field.kind == FLAG

    def value(self, field: Field, cell: Any, left_out: dict[str, str]) -> float | None:
        """Return a cell's number, NaN if it is missing, or None if it is left out."""
        if field.place is None:
            left_out[field.name] = field.why_not or ""
            return None
        if field.worded:
            return code(cell)
        text = isinstance(cell, str)
        if text and field.kind != NUMBER:
            _, unit = quantity(cell, self._settings.decimal or ".") or (0, "")
            if unit:
                field.unit = settle_unit(self._units, field.machine, field.place[1], unit)
                field.kind = NUMBER
        value = parse_value(cell, self._settings, unit=field.unit)
        if value is None:
            if field.kind == NUMBER:
                unit = field.unit and f" in {field.unit}"
                raise InputError(f"{field.name}: {str(cell)[:40]!r} is not a number{unit}")
            if field.kind == STATE:
                return math.nan
            field.kind, left_out[field.name] = TEXT, "text"
        elif not math.isnan(value):
            field.kind = STATE if text and word(cell) in STATES else NUMBER
        elif field.kind == TEXT:
            return None
        return value
