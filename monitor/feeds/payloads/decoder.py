"""One feed's messages, as batches."""

from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from monitor.errors import InputError
from monitor.feeds.names import Names
from monitor.feeds.payloads.decoded import Decoded
from monitor.feeds.reading import ReadSettings
from monitor.feeds.source import Batch
from monitor.feeds.times import Clock
from monitor.feeds.values import parse_value
from monitor.stream.rows import Rows


class Decoder:
    """Reads the messages of one feed, in order. `split` names the key that picks the stream."""

    def __init__(self, settings: ReadSettings, split: str | None = None) -> None:
        self._settings, self._split = settings, split
        self._names, self._clock = Names(settings), Clock(settings)

    def decode(self, body: bytes, format: str = "json", precision: str | None = None) -> Decoded:
        """Decode a message, or raise InputError if none of it can be read."""
        try:
            records = msgspec.json.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(str(error)) from None
        decoded, rows = Decoded(), []
        for index, record in enumerate(records if isinstance(records, list) else [records]):
            try:
                rows.append((index, *self._row(record, decoded)))
            except InputError as error:
                decoded.rejected.append((index, str(error)))
        for (untimed, channels), run in groupby(rows, lambda row: (row[1] is None, tuple(row[2]))):
            indices, times, cells = zip(*run, strict=True)
            values = np.array([list(row.values()) for row in cells])
            stamps = None if untimed else np.array(times, np.int64)
            decoded.batches.append(Batch(Rows(channels, values, stamps)))
            decoded.records.append(np.array(indices))
        return decoded

    def _row(self, record: Any, decoded: Decoded) -> tuple[int | None, dict[str, float]]:
        if not isinstance(record, dict):
            raise InputError('a row is an object such as {"flow": 3.2}')
        stamp = record.pop(self._settings.time_column or "time", None)
        cells = {}
        for name, cell in record.items():
            place, value = self._names.place(name), parse_value(cell, self._settings)
            if place is None or value is None:
                decoded.left_out[name] = self._names.why_not(name) or "text"
            else:
                cells[place[1]] = value
        if not cells:
            raise InputError("the row holds no number")
        return None if stamp is None else self._clock.parse(stamp), cells
