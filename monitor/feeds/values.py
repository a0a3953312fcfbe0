"""What one cell or field means: a number, a state, a missing reading, or a quality flag."""

import math
import re
import unicodedata

from monitor.feeds.reading import ReadSettings
from monitor.stream.blank import BLANK
from monitor.stream.condition import STATES

_ABSENT = re.compile(
    r"-+|\?+|#.*|null|none|nil|nan|n/?a|n\.a\.|unavailable|unknown|undefined|no data|bad\b.*"
    r"|i/o timeout|error|[-+]?inf(inity)?"
)
# OPC DA's good codes, with their limit bits and local override; OPC UA's have the top two bits 0.
_GOOD = re.compile(r"(.*status)?good.*|ok\b.*|true|19[2-5]|21[6-9]|.*\(0x[0-3]?[0-9a-f]{1,7}\)")
_FLAG_WORD = re.compile(r"(good|bad|uncertain|questionable).*|.*\(0x(0|[048][0-9a-f]{7})\)")
# A flag for the channel `base`, or for its whole row. A status is less `sure` to be one.
FLAG_NAME = re.compile(
    r"(?P<base>.*?)[\W_]*(?:(?P<sure>quality|validity|(?<![a-z])(?:qual|qc|q))|status|flag)"
    r"(?:[ _]?(?:code|flag))?\)?(?: \(\d+\))?",
    re.IGNORECASE,
)
_PREFIXES = {"": 1.0, "n": 1e-9, "μ": 1e-6, "m": 1e-3, "h": 1e2, "k": 1e3, "M": 1e6, "G": 1e9}
_MOST_UNITS = 10_000
_DASHES = str.maketrans("−–—‐", "----")
# Two digits together make a tag such as 10FT101, and no unit.
_UNIT = r"(?:[^\W\d_]|[°%‰$€£/])(?:[^\W\d_]|[°%/^·*-]|(?<!\d)\d(?!\d)){0,11}"
_QUANTITY = {
    point: re.compile(
        rf"([-+]?)((?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        rf"([eE][-+]?\d+)?(-?) ?({_UNIT})?"
    )
    for point, group in (".,", ",.")
}


def word(cell: object) -> str:
    """Spell a cell for comparison, so that 192, 192.0 and " 192" are alike."""
    return str(cell).strip().casefold().removesuffix(".0")


def quantity(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """Split text such as "1,020.5 kW" into its number and its unit, which may be empty."""
    text = unicodedata.normalize("NFKC", text).strip().translate(_DASHES)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    if not (match := _QUANTITY[decimal].fullmatch(text)):
        return None
    sign, digits, exponent, minus, unit = match.groups("")
    digits = re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".")
    return float(f"{sign or minus}{digits}{exponent}"), unit


def unit_factor(unit: str, target: str) -> float | None:
    """Return what turns `unit` into `target`, if they differ by no more than an SI prefix."""
    if unit in (target, ""):
        return 1.0
    if not target or any(c.isdigit() for c in unit):
        return None  # A prefix on an area or a volume is raised to its power.
    for prefix, size in _PREFIXES.items():
        for other, other_size in _PREFIXES.items():
            base = unit[len(prefix) :]
            if base and (unit, target) == (prefix + base, other + base):
                return size / other_size
    return None


def settle_unit(units: dict[str, str], machine: str | None, channel: str, unit: str) -> str:
    """Return the unit to read a channel in: its first. Machines may differ in the kind of unit."""
    if len(units) < _MOST_UNITS:
        units.setdefault(channel, unit)
    known = units.get(channel, unit)
    if machine and unit_factor(unit, known) is None:
        return settle_unit(units, None, f"{machine}/{channel}", unit)
    return known


def parse_value(
    cell: object, settings: ReadSettings, decimal: str | None = None, unit: str = ""
) -> float | None:
    """Return a cell's number (in `unit`), NaN for a missing reading, or None for other text."""
    if cell is None:
        return BLANK
    if isinstance(cell, str):
        if not (text := cell.strip()):
            return BLANK
        if text in settings.missing or _ABSENT.fullmatch(text.casefold()):
            return math.nan
        if (state := STATES.get(text.casefold())) is not None:
            return state
        found = quantity(text, decimal or settings.decimal or ".")
        if found is None or (factor := unit_factor(found[1], unit)) is None:
            return None
        cell = found[0] * factor
    if not isinstance(cell, int | float):
        return None
    return float(cell) if abs(cell) < 1e308 and cell not in settings.missing else math.nan


def is_good(flag: object, settings: ReadSettings) -> bool:
    """Say whether a quality flag vouches for its reading. No flag at all does."""
    if flag is None or flag == "":
        return True
    if settings.good:
        return word(flag) in map(word, settings.good)
    return bool(_GOOD.fullmatch(word(flag)))


def is_flag_word(cell: str) -> bool:
    """Say whether text can only be a quality flag, as "Bad (0x80000000)" can."""
    return bool(_FLAG_WORD.fullmatch(word(cell)))
