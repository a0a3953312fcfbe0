"""The rows that a stream has lately scored, kept on disk so that they can be accepted as normal."""

from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from monitor.engine.packing import pack, unpack
from monitor.stream.block import Block, Pile, join
from monitor.stream.outputs import Verdicts

# The values kept of each stream, and of each of a split source. As many again are kept of alarms.
KEPT_VALUES, KEPT_VALUES_IF_SPLIT = 500_000, 100_000


class Stretch(msgspec.Struct, frozen=True):
    """Scored rows and their numbers, as stored. Fields may be added, with defaults."""

    rows: Block
    numbers: np.ndarray


class Recent:
    """Gathers the rows scored since the last checkpoint."""

    def __init__(self) -> None:
        self._rows, self._numbers, self._alarm = Pile(), Pile(), False

    def add(self, verdicts: Iterable[Verdicts]) -> None:
        for part in verdicts:
            if not part.rows:
                continue
            self._rows.add(part.rows)
            self._numbers.add(Block((), part.first_row + np.arange(len(part.rows))))
            self._alarm |= bool(part.alarm.any())
            if len(self._rows) > 2 * (kept := KEPT_VALUES // len(part.rows.channels)):
                for pile in (self._rows, self._numbers):
                    pile.add(pile.take()[-kept:])

    def take(self) -> tuple[int, bool, int, bytes] | None:
        """Remove the rows, and return them as `Checkpoint.stretch`."""
        if not self._rows:
            return None
        rows, numbers = self._rows.take(), self._numbers.take().values
        alarm, self._alarm = self._alarm, False
        return int(numbers[0]), alarm, rows.values.size, pack(Stretch(rows, numbers))


def pick(
    bodies: Iterable[bytes],
    wanted: Callable[[Stretch], np.ndarray],
    current: Callable[[Block], Block],
) -> Block | None:
    """Return the wanted rows of stored stretches, under `current` names, with joins marked."""
    stretches = [unpack(body, Stretch) for body in bodies]
    found = [(each, keep) for each in stretches if (keep := wanted(each)).any()]
    if not found:
        return None
    numbers = np.concatenate([each.numbers[keep] for each, keep in found])
    rows = join([current(each.rows[keep]) for each, keep in found])
    return msgspec.structs.replace(rows, joins=np.diff(numbers, prepend=numbers[0]) > 1)
