"""The fast way through line protocol whose lines all have a time and the same numeric fields."""

import re
from itertools import chain

import numpy as np

from monitor.errors import InputError
from monitor.feeds.payloads.collector import Collector
from monitor.feeds.payloads.line import UNITS, parse_line
from monitor.feeds.payloads.point import Origin, Point
from monitor.feeds.payloads.series import Series
from monitor.feeds.payloads.stamps import epoch_unit
from monitor.feeds.payloads.uniform import FEWEST, Uniform

# More fields than this make the expression slow to compile.
WIDEST = 512


class UniformLines:
    """Gives what the general rules would give, or declines."""

    def __init__(self, split: str | None, series: Series, uniform: Uniform) -> None:
        self._split, self._series, self._uniform = split, series, uniform

    def collect(
        self, lines: list[str], precision: str | None, origin: Origin, out: Collector
    ) -> bool:
        if len(lines) < FEWEST or origin.prefix or not (rows := _columns(lines)):
            return False
        try:
            values = np.array(list(chain.from_iterable(row[1:-1] for row in rows)), np.float64)
            examples = {row[0]: line for row, line in zip(rows, lines, strict=True)}
            points = {head: parse_line(line, self._split, None) for head, line in examples.items()}
        except (ValueError, InputError):
            return False
        counts = [int(row[-1]) for row in rows]
        unit = UNITS[precision] if precision else epoch_unit(min(counts), max(counts))
        for point in points.values():
            point.key = point.key or origin.key
        if not unit or max(counts) * unit >= 2**63:
            return False
        if not self._are_rows(list(points.values()), len(rows[0]) - 2):
            return False
        names, keys = list(points[rows[0][0]].cells), [points[row[0]].key for row in rows]
        times = np.array(counts, np.int64) * unit
        if not self._uniform.table(names, values.reshape(len(rows), -1), times, keys, origin, out):
            return False
        for point in points.values():
            self._series.note(point)
        return True

    def _are_rows(self, points: list[Point], width: int) -> bool:
        """Say whether each stream has one series, and its cells are just the fields."""
        return len({point.key for point in points}) == len(points) and all(
            self._series.is_sole(point)
            and not point.loose
            and len(point.cells) == width
            and point.cells.keys() == points[0].cells.keys()
            for point in points
        )


def _columns(lines: list[str]) -> list[tuple[str, ...]]:
    """Cut each line into its head, its values and its time, if all are shaped like the first."""
    fields = re.findall(r"(?<=[ ,])([^ ,=]+)=[^ ,]+?([iu]?)(?=[ ,])", " " + _after_head(lines[0]))
    if not 0 < len(fields) <= WIDEST:
        return []
    body = ",".join(
        re.escape(name) + (rf"=(-?[0-9]{{1,300}}+){whole}" if whole else "=([-+.0-9eE]++)")
        for name, whole in fields
    )
    rows = re.findall(rf"^([^#\s][^ \n]*+) {body} ([0-9]{{1,19}})$", "\n".join(lines), re.MULTILINE)
    return rows if len(rows) == len(lines) else []


def _after_head(line: str) -> str:
    return line.partition(" ")[2]
