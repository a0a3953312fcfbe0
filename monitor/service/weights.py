"""How much work the entries of a log are."""

from monitor.stream.log import Data, Entry, Joined
from monitor.stream.rows import select

# Work is weighed in values. An entry's own overhead, in memory and time, is worth about this many.
ENTRY_WEIGHT = 64
# The most that the scoring thread takes from one stream before it turns to the next.
SLICE_WEIGHT = 65_536


def weigh(entry: Entry) -> int:
    if isinstance(entry, Data):
        return ENTRY_WEIGHT + entry.batch.values.size
    if isinstance(entry, Joined):
        return ENTRY_WEIGHT * len(entry.arrivals) + entry.batch.values.size
    return ENTRY_WEIGHT


def count(entry: Entry) -> int:
    return len(entry.batch) if isinstance(entry, (Data, Joined)) else 0


def parts(entry: Data) -> list[Data]:
    """Cut a large batch into entries of at most one slice."""
    if weigh(entry) <= SLICE_WEIGHT:
        return [entry]
    batch = entry.batch
    size = max(1, SLICE_WEIGHT // batch.values[0].size)
    cuts = (slice(start, start + size) for start in range(0, len(batch), size))
    return [Data(select(batch, cut), entry.arrival, entry.recorded) for cut in cuts]
