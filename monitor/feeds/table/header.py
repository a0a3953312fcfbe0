"""Finds the header and the first row of data among titles, comments and units."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

from monitor.errors import InputError
from monitor.feeds.names import tidy
from monitor.feeds.reading import ReadSettings
from monitor.feeds.times import is_stamp
from monitor.feeds.values import parse_value, quantity

HEAD_ROWS = 300
MAX_COLUMNS = 10_000
# The column that carries line numbers beside the cells. No tidy name begins with a space.
LINE = " line"
TIME_NAME = re.compile(
    r"[_@]?(t|ts|t_?stamp|epoch|zeit|datum"
    r"|(unix|utc|local)?[ _]?(date|time|date[ _/]?time)[ _]?(stamp)?)"
    r"([ _]?(utc|[mun]?s)| ?[\[(].*)?",
    re.IGNORECASE,
)
_UNIT = re.compile(r"[\[(].*|.*[°%/].*|[kmMh]?(V|A|W|Wh|Pa|bar|Hz|m|s|g|K|C|N)|rpm|psi|unit.?|-")
_DIGITS = re.compile(r"-?[0-9]{1,20}(\.[0-9]*)?")
_PLAIN = ReadSettings()


@dataclass(frozen=True)
class Header:
    """Unique column names, the header's cells as written, and the index of the first data row."""

    names: list[str]
    cells: list[str]
    start: int


@lru_cache(maxsize=16_384)
def kind(cell: str) -> str:
    """Class a cell as "empty", "missing", "number", "time" or "text"."""
    if _DIGITS.fullmatch(cell):
        return "number"
    if not cell.strip():
        return "empty"
    if (value := parse_value(cell, _PLAIN)) is not None:
        return "number" if value == value else "missing"
    if is_stamp(cell):
        return "time"
    return "number" if quantity(cell, ".") or quantity(cell, ",") else "text"


def filled(row: list[str]) -> int:
    """Count a row's cells without the empty ones at its end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].lstrip().startswith(("#", "//")) and row[0][:4] != "#N/A"


def column_name(text: str) -> str:
    """Tidy a name, and bracket the few that Polars would take for a pattern."""
    name = tidy(text)
    return f"({name})" if re.fullmatch(r"\*|\^.*\$", name) else name


def names_time(name: str) -> bool:
    """Say whether a name can only mean time. A lone T, or TS, is as often a measurement."""
    return bool(TIME_NAME.fullmatch(name)) and not re.match(r"ts?(?![a-z])", name, re.IGNORECASE)


def is_record(row: list[str]) -> bool:
    """Say whether a row could be data, taken by itself."""
    kinds = set(map(kind, row))
    if "time" not in kinds and ("number" not in kinds or any(map(names_time, row))):
        return False
    return not is_comment(row)


def find_header(rows: list[list[str]], inherited: list[str] | None = None) -> Header | None:
    """Return None if no row looks like data. `inherited` names a table without a header."""
    rows = _first_table(rows)
    kinds = [[] if is_comment(row) else [kind(cell) for cell in row] for row in rows]
    body = [i for i, row in enumerate(rows) if is_record(row)]
    if not body:
        return None
    body = body[len(body) // 2 :][-20:]
    width = max(Counter(filled(rows[i]) for i in body).items(), key=lambda item: item[::-1])[0]
    if width > MAX_COLUMNS:
        raise InputError(f"has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    columns = [Counter(kinds[i][j] for i in body if j < len(kinds[i])) for j in range(width)]
    times = [j for j, seen in enumerate(columns) if 2 * seen["time"] >= len(body)][:1]
    numbers = [j for j, seen in enumerate(columns) if seen["number"] > seen["text"]]
    first = next((i for i, row in enumerate(kinds) if _is_data(row, times, numbers)), body[0])
    room = max(len(rows[i]) for i in body)
    ranks = {i: _rank(rows[i], room, times) for i in range(first) if filled(rows[i])}
    # Among equals the last paragraph wins. In it, units come after the header, and metadata, which
    # is two cells wide, before.
    paragraph = list(accumulate(not filled(row) for row in rows))
    best = max(ranks, key=lambda i: (ranks[i], paragraph[i], -i if width > 2 else i), default=None)
    if first == 0 and _is_numbering(rows):
        return Header([f"c{j}" for j in range(len(rows[0]))], rows[0], 1)
    if best is None or 2 * filled(rows[best]) < width or ranks[best][0] < 1:
        if inherited and len(inherited) >= width:
            return Header(inherited, [], first)
        return Header([f"c{j}" for j in range(max(filled(rows[i]) for i in body))], [], first)
    if len(rows[best]) < width:
        raise InputError(
            f"the header has {len(rows[best])} names, but the rows have {width} cells; "
            "numbers with a decimal comma need quotes, or another separator"
        )
    start = next(
        (i for i in range(best + 1, first) if width > 1 and _is_damaged_data(kinds[i])), first
    )
    cells = rows[best][: max(width, filled(rows[best]))]
    return Header(_names(cells, rows[best - 1] if best else []), cells, start)


def _first_table(rows: list[list[str]]) -> list[list[str]]:
    """Stop where a header comes again below data, since its columns may differ."""
    headers = [i for i, row in enumerate(rows) if row and names_time(row[0]) and not is_record(row)]
    for above, below in pairwise(headers):
        if rows[above][0] == rows[below][0] and any(map(is_record, rows[above:below])):
            return rows[:below]
    return rows


def _is_numbering(rows: list[list[str]]) -> bool:
    """Data frames write 0, 1, 2... above columns that have no names."""
    cells = rows[0][1:] if rows[0][:1] == [""] else rows[0]
    return len(rows[0]) > 2 and len(rows) > 1 and cells == list(map(str, range(len(cells))))


def _is_data(row: list[str], times: list[int], numbers: list[int]) -> bool:
    kinds = dict(enumerate(row))
    values = {kinds.get(j, "empty") for j in numbers}
    if times:
        return kinds.get(times[0]) == "time" and values != {"empty"}
    return "number" in values and not values & {"text", "time"}


def _is_damaged_data(row: list[str]) -> bool:
    """A row of units has several cells, and hardly a number."""
    return row == ["text"] or "time" in row or row.count("number") >= max(1, row.count("text"))


def _rank(row: list[str], room: int, times: list[int]) -> tuple[float, bool, int]:
    """A header has the most different names, calls the time a time, and is not a row of units."""
    cells = [tidy(cell) for cell in row]
    names = {cell for cell in cells if cell and kind(cell) != "time"}
    timed = any(TIME_NAME.fullmatch(cell) for j, cell in enumerate(cells) if j in (times or [0]))
    numeric = sum(kind(cell) == "number" for cell in names)
    # Its last columns may be empty in every row, but a title may be of any length.
    surplus = max(0, filled(row) - room)
    score = len(names) - numeric / 2 - 1.5 * surplus + 2 * timed
    if is_comment(row) and len(row) != room:
        score = 0
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    return max(score, not is_comment(row)), not is_comment(row), -units


def _names(cells: list[str], above: list[str]) -> list[str]:
    """Tell repeated names apart by the row above, or else by number."""
    names = [column_name(cell) for cell in cells]
    if is_comment(names):
        names[0] = names[0].lstrip("#/ ")
    counts, group = Counter(names), ""
    unique: dict[str, None] = {}
    for j, name in enumerate(names):
        if j < len(above) and filled(above) > 1:
            group = tidy(above[j]) or group
        if name and counts[name] > 1 and group:
            name = f"{group} {name}"
        name = name or f"c{j}"
        unique[f"{name} ({j + 1})" if name in unique else name] = None
    return list(unique)
