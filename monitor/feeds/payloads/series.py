"""Measurements with tags and fields, as in line protocol and Telegraf's JSON."""

from dataclasses import dataclass, field
from typing import Any

from monitor.feeds.payloads.point import Point

MOST_REMEMBERED = 100_000


def tagged(
    measurement: str, tags: dict[str, Any], fields: dict[str, Any], point: Point, split: str | None
) -> Point:
    """Fill in a point. A field called `value` is named after its measurement."""
    point.cells = {measurement if name == "value" else name: cell for name, cell in fields.items()}
    point.loose = "value" in fields
    series = [measurement]
    for name, tag in sorted(tags.items()):
        if name == split:
            point.key = str(tag)
        elif name.lower() == "quality":
            point.cells[name] = tag
        else:
            series.append(str(tag))
    if split and split in point.cells:
        point.key = str(point.cells.pop(split))
    point.series = tuple(series)
    return point


@dataclass(slots=True)
class _Use:
    series: tuple[str, ...]
    time: Any
    switches: int = 0
    shared: bool = False


@dataclass(slots=True)
class Series:
    """Keeps apart the series of one stream that have a field in common, such as two CPUs.

    A tag that merely changes, such as the sender's host name, must not rename any channel. So a
    field is shared only once two series give it at the same time, or keep taking turns.
    """

    uses: dict[tuple[str | None, str], _Use] = field(default_factory=dict)
    first_series: dict[str | None, tuple[str, ...]] = field(default_factory=dict)
    # The streams that are fed by several series, each at its own pace.
    several: set[str | None] = field(default_factory=set)

    def note(self, point: Point) -> None:
        if len(self.uses) > MOST_REMEMBERED:
            for memory in (self.uses, self.first_series, self.several):
                memory.clear()
        other = self.first_series.setdefault(point.key, point.series) != point.series
        for name in point.cells:
            if (use := self.uses.get((point.key, name))) is None:
                self.uses[point.key, name] = _Use(point.series, point.time)
                if other:
                    self.several.add(point.key)
                continue
            use.switches = use.switches + 1 if use.series != point.series else 0
            together = use.switches and point.time is not None and use.time == point.time
            if (together or use.switches > 2) and name.lower() != "quality":
                use.shared = True
                self.several.add(point.key)
            use.series, use.time = point.series, point.time

    def is_sole(self, point: Point) -> bool:
        """Say whether the point's stream has so far been fed by its series alone."""
        first = self.first_series.get(point.key, point.series)
        return first == point.series and point.key not in self.several

    def qualify(self, point: Point) -> None:
        """Put the series before the name of each shared field."""
        if point.key in self.several:
            point.loose = True
            point.cells = {self._name(point, name): cell for name, cell in point.cells.items()}

    def _name(self, point: Point, name: str) -> str:
        use = self.uses.get((point.key, name))
        if not (use and use.shared):
            return name
        return ".".join(point.series if name == point.series[0] else (*point.series, name))
