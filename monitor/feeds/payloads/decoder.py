"""One feed's messages, as batches."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.errors import InputError
from monitor.feeds.names import tidy
from monitor.feeds.payloads.cells import NUMBER, Cells
from monitor.feeds.payloads.collector import Collector
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.payloads.line import is_line, parse_line
from monitor.feeds.payloads.machines import Machines
from monitor.feeds.payloads.point import UNNAMED, Origin, Point
from monitor.feeds.payloads.series import Series
from monitor.feeds.payloads.shapes import MAX_FIELDS, TOO_WIDE, Shapes, parse_json
from monitor.feeds.payloads.stamps import one_time
from monitor.feeds.payloads.uniform import Uniform
from monitor.feeds.payloads.uniform_lines import UniformLines
from monitor.feeds.reading import NAMES_MACHINES, ReadSettings
from monitor.feeds.source import Batch
from monitor.feeds.times import Clock

if TYPE_CHECKING:
    from monitor.feeds.payloads.tables import PostedTables

MAX_MESSAGE = 16 * 2**20
# Each costs far more memory and time than its bytes, so that the size alone is no bound.
MAX_RECORDS = 500_000
_TOO_MANY = f"a message holds at most {MAX_RECORDS:,} lines or objects; send it in parts"
_NOWHERE = Origin()

# A body, where it is from, and the time to give it if it has none of its own.
Message = tuple[bytes, Origin, int | None]


class Decoder:
    """Reads the messages of one feed, in order. `split` names the key that picks the stream."""

    def __init__(self, settings: ReadSettings, split: str | None = None) -> None:
        self._settings, self._split = settings, split
        self._cells, self._clock, self._series = Cells(settings), Clock(settings), Series()
        self._shapes = Shapes(settings.time_column, split)
        self._uniform = Uniform(settings, split, self._shapes, self._cells, self._clock)
        self._uniform_lines = UniformLines(split, self._series, self._uniform)
        self._machines = Machines(settings, self._shapes)
        self._plain = not settings.missing and settings.decimal != ","

    def decode(self, body: bytes, format: str = "json", precision: str | None = None) -> Decoded:
        """Decode a message, or raise InputError if none of it can be read."""
        out = Collector()
        self._message((body, _NOWHERE, None), format, precision, out)
        return out.finish()

    def decode_all(self, messages: Iterable[Message], format: str) -> Decoded:
        """Decode many messages together. One that cannot be read is rejected by itself."""
        out = Collector()
        rejected, bare = out.decoded.rejected, format in ("auto", "value")
        for message in messages:
            if bare and self._number(message, out):
                continue
            before = len(rejected)
            try:
                self._message(message, format, None, out)
            except InputError as error:
                rejected.append((0, str(error)))
            place = " of ".join(filter(None, [message[1].name, message[1].key]))
            rejected[before:] = [(at, f"on {place!r}: {why}") for at, why in rejected[before:]]
        return out.finish()

    def _number(self, message: Message, out: Collector) -> bool:
        """Take the commonest message quickly: a plain number on a topic that has had one."""
        body, origin, time = message
        field = self._cells.field(UNNAMED, origin)
        if field.kind != NUMBER or not (field.place and self._plain) or b"_" in body:
            return False
        try:
            value = float(body)
        except ValueError:
            return False
        if not abs(value) < 1e308:
            return False
        out.reading(origin.key or field.place[0] or None, field.place[1], value, time, 0)
        return True

    def _message(
        self, message: Message, format: str, precision: str | None, out: Collector
    ) -> None:
        body = message[0]
        if len(body) > MAX_MESSAGE:
            raise InputError(f"a message is at most {MAX_MESSAGE >> 20} MiB")
        if len(body) > MAX_RECORDS and _most_records(body) > MAX_RECORDS + 1:
            raise InputError(_TOO_MANY)
        if format == "auto":
            format = _format_of(body)
        if format == "csv":
            self._table(message, out)
        elif format == "value":
            point = Point({UNNAMED: _text(body).strip().strip('"')}, loose=True)
            self._collect(point, 0, message, out)
        elif format == "line":
            self._lines(message, precision, out)
        else:
            self._json(message, format == "jsonl", out)

    def _lines(self, message: Message, precision: str | None, out: Collector) -> None:
        def parse(line: str) -> list[Point]:
            return [parse_line(line, self._split, precision)]

        lines = [line.strip() for line in _text(message[0]).rstrip().split("\n")]
        if not self._uniform_lines.collect(lines, precision, message[1], out):
            numbered = ((at, line) for at, line in enumerate(lines) if line and line[0] != "#")
            self._records(numbered, parse, message, out)

    def _json(self, message: Message, by_line: bool, out: Collector) -> None:
        body, origin, time = message
        records = _json_lines(body) if by_line else self._uniform.parse(body) or _json_records(body)
        if len(records) > MAX_RECORDS:
            raise InputError(_TOO_MANY)
        needs_time = time is not None and not (records and self._has_time(records[0]))
        if not (self._split or origin.key or origin.prefix):
            self._machines.note(records)
        if key := self._machines.key:
            out.decoded.left_out[key] = NAMES_MACHINES
        if not (needs_time or key) and self._uniform.collect(records, origin, out):
            return
        numbered = ((index, record) for index, record in enumerate(records) if record is not ...)
        self._records(numbered, self._points, message, out)

    def _has_time(self, record: Any) -> bool:
        return isinstance(record, dict) and bool(self._shapes.time_keys(record))

    def _points(self, record: Any) -> list[Point]:
        if isinstance(record, InputError):
            raise record
        key = self._machines.key
        machine = record.pop(key, None) if key and isinstance(record, dict) else None
        points = self._shapes.points(record)
        for point in points if machine is not None else ():
            point.cells = {f"{machine}.{name}": cell for name, cell in point.cells.items()}
            point.loose = True
        return points

    def _records(
        self,
        records: Iterable[tuple[int, Any]],
        parse: Callable[[Any], list[Point]],
        message: Message,
        out: Collector,
    ) -> None:
        parsed, rejected = [], out.decoded.rejected
        for index, record in records:
            try:
                parsed.append((index, parse(record)))
            except InputError as error:
                rejected.append((index, str(error)))
        # Every series is noted before any is named, so that a whole message is named alike.
        for point in (point for _, points in parsed for point in points if point.series):
            point.key = point.key or message[1].key
            self._series.note(point)
        for index, points in parsed:
            taken, before = False, len(rejected)
            for point in points:
                try:
                    taken |= self._collect(point, index, message, out)
                except InputError as error:
                    rejected.append((index, str(error)))
            # A subscription may well take in topics of text, but a sender expects an answer.
            if not taken and len(rejected) == before and message[1] is _NOWHERE:
                rejected.append((index, "the row holds no number"))

    def _collect(self, point: Point, record: int, message: Message, out: Collector) -> bool:
        _, origin, time = message
        if len(point.cells) > MAX_FIELDS:
            raise InputError(TOO_WIDE)
        if point.series:
            self._series.qualify(point)
        numbers = self._cells.numbers(point.cells, origin, out.decoded.left_out)
        out.decoded.left_out |= {tidy(name): "beside a named value" for name in point.unused}
        key = point.key or origin.key
        if numbers and point.time is not None:
            series = f"{key}/{next(iter(numbers))}"
            time = one_time(point.time, self._clock, series, point.unit)
        rows: dict[str | None, dict[str, float]] = {}
        for (stream, channel), value in numbers.items():
            if point.loose or origin.prefix:
                out.reading(key or stream or None, channel, value, time, record)
            else:
                rows.setdefault(key or stream or None, {})[channel] = value
        for owner, cells in rows.items():
            out.row(owner, cells, time, record)
        return bool(numbers)

    @cached_property
    def _tables(self) -> "PostedTables":
        from monitor.feeds.payloads.tables import PostedTables

        return PostedTables(self._settings, self._split)

    def _table(self, message: Message, out: Collector) -> None:
        body, origin, _ = message
        table = self._tables.decode(body)
        out.decoded.rejected += table.rejected
        out.decoded.left_out |= table.left_out
        for batch, records in zip(table.batches, table.records, strict=True):
            out.batch(Batch(batch.data, batch.key or origin.key), records)


def _most_records(body: bytes) -> int:
    octets = np.frombuffer(body, np.uint8)  # Many times quicker than `bytes.count`.
    return max(int(np.count_nonzero(octets == mark)) for mark in b"\n{[")


def _text(body: bytes) -> str:
    return body.decode("utf-8-sig", errors="replace")


def _format_of(body: bytes) -> str:
    start = _text(body[:4096]).lstrip()
    if start.startswith(("{", "[")):
        return "json"
    return "line" if is_line(start) else "value"


def _json_records(body: bytes) -> list[Any]:
    try:
        parsed = parse_json(body)
    except InputError:
        # JSON Lines often comes under the name of JSON.
        records = _json_lines(body) if body.lstrip().startswith(b"{") else []
        if not (records and isinstance(records[0], dict)):
            raise
        return records
    return parsed if isinstance(parsed, list) else [parsed]


def _json_lines(body: bytes) -> list[Any]:
    """Return each line's record: an InputError for a bad line, and Ellipsis for an empty one."""
    records: list[Any] = []
    for line in body.rstrip().splitlines():
        try:
            records.append(parse_json(line) if line.strip() else ...)
        except InputError as error:
            records.append(InputError(str(error)))
    return records
