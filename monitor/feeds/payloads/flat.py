"""JSON records that all have the same keys, held as tuples: a dict for each takes twice as long."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from monitor.stream.blank import BLANK

# Keys in an unexpected order are searched for one by one, which is slow among more than this many.
_MOST_KEYS = 512


class Flat(Sequence[dict[str, Any]]):
    def __init__(self, keys: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
        self.keys, self._rows = keys, rows

    @classmethod
    def of(cls, records: Sequence[Any]) -> "Flat | None":
        """Return the records, if they are objects with the same keys, two at least."""
        if isinstance(records, Flat):
            return records
        if set(map(type, records)) == {dict} and set(map(len, records)) == {len(records[0])}:
            with suppress(KeyError):
                if len(keys := tuple(records[0])) > 1:
                    return cls(keys, list(map(itemgetter(*keys), records)))
        return None

    @classmethod
    def parse(cls, body: bytes, keys: tuple[str, ...]) -> "Flat | None":
        """Read an array of objects, if each has just these keys."""
        if len(keys) <= _MOST_KEYS:
            with suppress(ValueError, RecursionError):
                return cls(keys, list(map(msgspec.structs.astuple, _decoder(keys).decode(body))))
        return None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return dict(zip(self.keys, self._rows[index], strict=True))

    def column(self, key: str) -> list[Any]:
        return list(map(itemgetter(self.keys.index(key)), self._rows))

    def numbers(self, wanted: dict[str, Any]) -> np.ndarray:
        """Return these columns. Raise `struct.error` at a cell that is neither number nor null."""
        # Any cell at all can be packed as a truth value.
        pack = struct.Struct("".join("d" if key in wanted else "?7x" for key in self.keys)).pack
        try:
            packed = b"".join(starmap(pack, self._rows))
        except struct.error:
            rows = ([BLANK if cell is None else cell for cell in row] for row in self._rows)
            packed = b"".join(starmap(pack, rows))
        table = np.frombuffer(packed).reshape(len(self), -1)
        return table.compress([key in wanted for key in self.keys], axis=1)


@lru_cache(maxsize=64)
def _decoder(keys: tuple[str, ...]) -> "msgspec.json.Decoder[list[Any]]":
    names = {f"cell{number}": key for number, key in enumerate(keys)}
    record = msgspec.defstruct("Record", names, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[record])  # type: ignore[valid-type]
