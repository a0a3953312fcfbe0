"""What every payload format is parsed into, and how a message says where it belongs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Format = Literal["auto", "json", "jsonl", "line", "csv", "value"]
# The name of a cell that is the message's own value, such as a bare number.
UNNAMED = ""


@dataclass(slots=True)
class Point:
    """Cells that share a time and a machine, as they were written."""

    cells: dict[str, Any]
    time: Any = None
    key: str | None = None
    # Whether each cell is a reading at its own pace, rather than part of a row.
    loose: bool = False
    # The measurement and the values of its tags, in the formats that have them.
    series: tuple[str, ...] = ()
    # Nanoseconds in one unit of `time`, if the sender said.
    unit: int | None = None
    # The other numbers in an object that is one named reading.
    unused: Sequence[str] = ()


class Origin(NamedTuple):
    """What a transport knows of a message: its machine, and the names that its topic gives."""

    key: str | None = None
    # The channel of a bare value.
    name: str = "value"
    # Put before the names in the payload, where several topics feed one stream.
    prefix: str = ""


class Flag(NamedTuple):
    """A cell that can only be a quality flag, by its place beside one value."""

    code: Any
